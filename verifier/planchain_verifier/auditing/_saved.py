"""What an auditor keeps beside a replay's state, so that the next audit can begin where this one ended."""

from planchain_schemas.model import Count, Digest, Many, Model

from ..log import Export, Invalid, Trust

STATE_FORMAT = 1  # raise it with any change to a cell or to the keys of a `Replay`
_START_AGAIN = "delete it, and audit the whole log"


class Saved(Model):
    """It is the auditor's own word, and nothing checks it but its checkpoint."""

    format: Count
    checkpoint: str
    size: Count
    peaks: Many[Digest]  # the right edge of that checkpoint's tree
    trust: str
    counts: dict[str, Count]  # of what the audits so far could not check
    first_missing: Count | None = None

    def check_usable(self, trust: Trust, export: Export) -> None:
        if self.format != STATE_FORMAT:
            raise Invalid("wrong_state", f"the saved state is of another release of Planchain; {_START_AGAIN}")
        if self._past(before := Trust.parse(self.trust), before) != self._past(trust, before):
            cause = "the trust file no longer trusts all that the saved state was audited under"
            raise Invalid("wrong_state", f"{cause}; {_START_AGAIN}")
        if export.run is not None:
            raise Invalid("wrong_state", "a saved state is of a whole log, and this export is of one run")
        if export.start not in (0, self.size):
            cause = f"the saved state is of {self.size} entries, and this export begins after {export.start}"
            raise Invalid("wrong_state", f"{cause}; ask for `planchain export --after {self.size}`")

    def _past(self, trust: Trust, before: Trust) -> object:
        """All that the entries so far were judged by. A new owner or a new name changes none of it."""
        owners = {key: key in trust.owners and trust.first_key(key) for key in before.owners}
        return owners, {key: index for key, index in trust.distrusted.items() if index < self.size}
