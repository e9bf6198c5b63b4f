"""How much one call may ask the reader to do. Work is counted, never timed, so every machine gives the same answer."""

from enum import Enum

from planchain_schemas import TooLarge

MAX_PATH = 4096
MAX_SYMLINKS = 40  # on the way to one file, as in Linux
MAX_URL = 2**20
MAX_AUTHORITY = 1024
MAX_LISTED_NAMES = 1_000_000
MAX_LISTED_TEXT = 60 * 2**20  # with the largest arguments, this still fits a detail
MAX_EFFECTS = 50_000
MAX_SHELL_NESTING = 32
MAX_DIRECTORIES = 64  # that a shell line may be in at one point


class Work(Enum):
    COMMANDS = 10_000, "commands, substitutions and shell operators"
    WORDS = 50_000, "shell words"
    PIECES = 500_000, "quotes, escapes and expansions"
    TEXT = 80 * 2**20, "characters of commands and paths"
    EFFECTS = MAX_EFFECTS, "effects"
    LOOKUPS = 1_000_000, "path segments to look up"
    NAMES = 4 * MAX_LISTED_NAMES, "names beneath folders, each use counted"

    __hash__ = object.__hash__  # an enum's own is slow, and every segment of a path is counted


class Meter:
    def __init__(self) -> None:
        self._spent: dict[Work, int] = {}

    def spend(self, work: Work, amount: int = 1) -> None:
        limit, what = work._value_
        total = self._spent[work] = self._spent.get(work, 0) + amount
        if total > limit:
            raise TooLarge(f"the call has more than {limit:,} {what}; split it into smaller calls")


def check_nesting(depth: int) -> None:
    if depth > MAX_SHELL_NESTING:
        raise TooLarge(f"the shell line is nested more than {MAX_SHELL_NESTING} levels deep; flatten it")
