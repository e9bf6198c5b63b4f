"""What a call would do: its paths, URLs and shell commands, derived from its arguments and facts about the disk."""

from .call import Derived, read_call
from .disk import Disk, LiveDisk, RecordedDisk
from .shell.project_code import runs_project_code
from .urls import read_url

__all__ = ["Derived", "Disk", "LiveDisk", "RecordedDisk", "read_call", "read_url", "runs_project_code"]
