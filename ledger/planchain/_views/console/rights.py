"""What the viewer's key could sign. Each record is drafted under a key that is thrown away, and put to the verifier."""

import functools

from planchain._approvals.answered import Choice
from planchain._approvals.answers import sign_answer
from planchain._keys.folder import LocalKey
from planchain._writer.backend import Backend, Submission
from planchain._writer.drafts import draft
from planchain_schemas.records import Reanchor, Revocation
from planchain_schemas.scope import Grant
from planchain_schemas.values import MAX_INT
from planchain_verifier.log import Invalid, unsafe_reopen
from planchain_verifier.rules import State, admit, open_details, own_digest

_KEPT = 4096


class Rights:
    """Lists ask again every few seconds, so answers are kept. The ledger judges whatever is really signed."""

    def __init__(self, backend: Backend, key_id: str) -> None:
        self._backend, self._key_id, self._stand_in = backend, key_id, LocalKey()
        self.may_answer = functools.lru_cache(_KEPT)(self._may_answer)
        self.may_stop = functools.lru_cache(_KEPT)(self._may_stop)

    def may_grant(self, agent: str, action: bytes) -> bool:
        head = self._backend.lineage(agent).agent.head
        return self._admitted(draft(Reanchor, self._stand_in, agent=agent, parent=head, grant=Grant(), answers=action))

    def _may_answer(self, question: str, choice: Choice) -> bool:
        row = self._backend.find(question)
        asked = unsafe_reopen(row.envelope)
        if (detail := open_details(asked.record, row.detail, None).detail) is None and own_digest(asked.record):
            return choice == "rejected" and self._admitted(sign_answer(asked, self._stand_in, choice))
        return self._admitted(sign_answer(asked, self._stand_in, choice, asked_detail=detail))

    def _may_stop(self, agent: str) -> bool:
        first = self._backend.lineage(agent).agent.first
        return self._admitted(draft(Revocation, self._stand_in, agent=agent, parent=first))

    def _admitted(self, drafted: Submission) -> bool:
        theirs = drafted.signed._replace(signer=self._key_id)

        def look(state: State) -> bool:
            try:
                admit(state, theirs, state.lineage(theirs.record.agent), MAX_INT)
            except Invalid:
                return False
            return True

        return self._backend.inspect(theirs.record.agent, look)
