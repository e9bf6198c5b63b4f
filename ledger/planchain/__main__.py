"""The `planchain` command."""


def main() -> None:
    from ._cli import main as run_cli

    run_cli()


if __name__ == "__main__":
    main()
