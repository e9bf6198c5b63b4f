"""The limit on a proof. It is counted, not timed, so that an audit reaches it exactly where the ledger did."""

MAX_WORK = 6_000_000


class Unprovable(Exception):
    """Containment could not be decided. The message says what to write instead."""


class Undecided(Unprovable):
    """One branch of a search has no answer. Another may still give an example."""


class Work:
    def __init__(self, limit: int = MAX_WORK) -> None:
        self.left = limit

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise Unprovable(
                "the patterns are too intricate to compare. Use `inherit`, repeat the parent's patterns unchanged,"
                " or write fewer wildcards and alternatives"
            )
