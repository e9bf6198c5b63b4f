"""Who holds each key of a run: by name if the plan or the trust file gives one, and else by their part in it."""

from planchain._approvals.people import People, label
from planchain_schemas.records import Delegation, Plan
from planchain_verifier.log import Trust

from .entries import LogEntry


class Names:
    def __init__(self, trust: Trust | None) -> None:
        self._trust, self._people = trust, People(trust)
        self._roles: dict[str, str] = {}

    def add(self, entry: LogEntry) -> None:
        record = entry.record
        if isinstance(record, Plan):
            owner = record.owner(entry.signed.signer)
            self._roles |= {entry.signed.signer: f"a starter of {record.issued.name}"} if record.issued else {}
            self._people = People(self._trust, record, owner)
            self._roles |= dict.fromkeys(record.approvers, "an approver")
            self._roles |= dict.fromkeys((owner, *(self._trust.owners if self._trust else ())), "the owner")
            if not record.starters:
                self._roles[record.holder] = f"the agent {record.agent}"
        elif isinstance(record, Delegation) and entry.stamp.verdict != "deny":
            self._roles[record.holder] = f"the agent {record.agent}/{record.name}"

    def get(self, key: str) -> str | None:
        role, name = self._roles.get(key), self._people.name(key)
        return f"the owner {name}" if name and role == "the owner" else name or role

    def of(self, key: str) -> str:
        return label(key, self.get(key))
