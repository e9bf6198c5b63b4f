"""The `planchain` command."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["hook"]:
        # An agent waits for this before every call, and importing the rest would take longer than the decision.
        from ._runtimes.hooks.client import main as run_hook

        sys.exit(run_hook(sys.argv[2:]))
    from ._cli import main as run_cli

    run_cli()


if __name__ == "__main__":
    main()
