"""What a call would do: its paths, URLs and shell commands, derived from its arguments and facts about the disk."""

from planchain_schemas.effects import ShellEffect

from .call import Derived, read_call
from .disk import Disk, LiveDisk
from .urls import read_url

__all__ = ["Derived", "Disk", "LiveDisk", "read_call", "read_url", "runs_project_code"]


def runs_project_code(effect: ShellEffect) -> bool:
    """True unless the program is known not to. What a wrapper runs is an effect of its own, to be asked about too."""
    from .shell.project_code import may_run_project_code  # most calls need no shell reader

    return may_run_project_code(effect)
