"""The verifier's one error."""


class Invalid(Exception):
    """A record, log or proof that no honest party could have made. `code` is stable; `index` is the entry's."""

    def __init__(self, code: str, cause: str, index: int | None = None) -> None:
        super().__init__(code, cause, index)
        self.code, self.cause, self.index = code, cause, index

    def __str__(self) -> str:
        return self.cause if self.index is None else f"entry {self.index}: {self.cause}"


class Absent(Invalid):
    """A verdict needs something that lies beside an earlier entry, and it is gone. An erasure may explain that."""

    def __init__(self, cause: str) -> None:
        super().__init__("missing_detail", cause)
