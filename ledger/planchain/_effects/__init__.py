"""What a call would do: its paths, URLs and shell commands, derived from its arguments and facts about the disk."""

from ._call import Derived, read_call
from ._disk import Disk, LiveDisk, RecordedDisk
from ._urls import read_url

__all__ = ["Derived", "Disk", "LiveDisk", "RecordedDisk", "read_call", "read_url"]
