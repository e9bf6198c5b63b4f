"""The `planchain` command."""

import os
import sys


def main() -> None:
    if sys.getfilesystemencoding() == "ascii":  # `LC_ALL=C` with Python's UTF-8 mode off: no accent could be used
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if sys.argv[1:2] == ["hook"]:
        # An agent waits for this before every call, and importing the rest would take longer than the decision.
        from ._runtimes.hooks.client import main as run_hook

        sys.exit(run_hook(sys.argv[2:]))
    from ._cli import main as run_cli

    run_cli()


if __name__ == "__main__":
    main()
