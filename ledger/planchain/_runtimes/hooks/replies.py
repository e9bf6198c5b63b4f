"""Questions that the user answers in the conversation itself, where the runtime has no prompt that a hook can open.

The hook shows the question, and the user's next message is the answer. Only what `hearing` takes for a person's words
counts, so no model can give one. The word is not `yes`, which could be meant for a question of the model's own.
"""

import re
from collections.abc import Iterator

from planchain._api.ledger import Ledger
from planchain._approvals.answers import question_row
from planchain._approvals.pending import Pending, describe_pending
from planchain._errors import PlanchainError
from planchain._runtimes.gate import Gate, reason_in
from planchain_verifier.explain import flow, printable

from .always import RuleOffer, offer_rule
from .notes import Asked, Notes
from .runtime import salted

FOR_MODEL = " The user is being asked in this conversation: do what else you can, then end your turn."
_REPLY = re.compile(r"\W*(approve|always|reject)((?:[\s,]+[0-9]{1,3})*)\W*", re.IGNORECASE)
_SHOWN = 600  # characters of a call


class Replies:
    def __init__(self, ledger: Ledger, gate: Gate, notes: Notes, for_user: list[str]) -> None:
        self._ledger, self._gate, self._notes, self._for_user = ledger, gate, notes, for_user

    def ask(self, action_id: str, remark: str = "") -> None:
        question = question_row(self._ledger._backend, action_id).id.hex()
        if all(asked.record != question for asked in self._notes.asked):
            self._notes.asked.append(Asked(record=question, remark=remark))
        self._show(question)

    def repeat(self) -> None:
        """At the end of a turn, so that the questions are the last thing that the user reads."""
        self._notes.asked = [asked for asked in self._notes.asked if self._waiting(asked)]
        self._show(None)

    def take(self, words: str | None) -> str | None:
        """What to tell the model, if the user's message is an answer. Any other message leaves the questions behind."""
        asked = self._notes.asked
        if not asked or (reply := _REPLY.fullmatch(words or "")) is None:
            asked.clear()
            return None
        verb, numbers = reply[1].lower(), {int(number) for number in re.findall("[0-9]+", reply[2])}
        if (not numbers and len(asked) > 1) or not numbers <= set(range(1, len(asked) + 1)):
            self._for_user.append(f"Nothing was answered. Say which question you mean, as in `{verb} 1`.")
            return "The user's message answered none of Planchain's questions. End your turn."
        return " ".join(self._answer(asked[number - 1], verb) for number in sorted(numbers or {1}))

    def _answer(self, asked: Asked, verb: str) -> str:
        if (pending := self._waiting(asked)) is None:
            self._for_user.append("That question no longer waited.")
            return "The question has lapsed or was answered elsewhere. Make the call again."
        call, offer = _call(pending), self.offer(asked.record) if verb == "always" else None
        if verb == "always" and (offer is None or salted(self._notes.salt, offer.rules) != asked.rule):
            self._for_user.append(f"Nothing was answered: no such rule was shown for {call}.")
            return "The user's message answered none of Planchain's questions. End your turn."
        if not self._gate.answer(asked.record, approved=verb != "reject", via=f"a reply in {self._gate.runtime}"):
            raise PlanchainError(f"the answer could not be signed; run `planchain approve {asked.record[:12]}`")
        if verb == "reject":
            self._for_user.append(f"Rejected: {call}.")
            return f"The user rejected {call}. Do not repeat it."
        if offer:
            offer.save()
        self._for_user.append(f"Added to {offer.path}: {_rules(offer)}." if offer else f"Approved, once: {call}.")
        return f"The user approved {call}. Make exactly that call again now, or the one that led to it, and go on."

    def _show(self, only: str | None) -> None:
        for number, asked in enumerate(self._notes.asked, 1):
            if only in (None, asked.record) and (pending := self._waiting(asked)):
                which = f" {number}" if len(self._notes.asked) > 1 else ""
                self._for_user += self._question(asked, pending, which)

    def _question(self, asked: Asked, pending: Pending, which: str) -> Iterator[str]:
        call, message = _call(pending), self._ledger._backend.find(asked.record).message
        why = reason_in(message).removeprefix(f"{call}. ") if message else pending.rule or ""
        yield f"Question{which}: run {call}? {why}{asked.remark}"
        yield f"Reply `approve{which}` or `reject{which}`, and nothing else."
        if offer := self.offer(asked.record):
            asked.rule = salted(self._notes.salt, offer.rules)
            yield f"`always{which}` also adds {_rules(offer)} to the plan."

    def _waiting(self, asked: Asked) -> Pending | None:
        return describe_pending(self._ledger._backend, self._ledger._backend.find(asked.record))

    def offer(self, action_id: str) -> RuleOffer | None:
        """None where it could not be shown whole."""
        try:
            offer = offer_rule(self._ledger, action_id, similar=True, path=self._notes.plan_path)
        except (PlanchainError, OSError):
            return None
        return offer if sum(map(len, offer.rules)) <= _SHOWN else None


def _call(pending: Pending) -> str:
    line = (pending.args or {}).get("command") if pending.tool in ("Bash", "run_shell_command") else None
    text = (
        line if isinstance(line, str) else "; ".join(pending.effects) or f"{pending.tool} {flow(pending.args, 2**20)}"
    )
    whole = f" (`planchain pending {pending.id[:12]}` shows it whole)" if len(text) > _SHOWN else ""
    return f"`{printable(text, _SHOWN)}`{whole}"


def _rules(offer: RuleOffer) -> str:
    return " and ".join(f"`{rule}`" for rule in offer.rules)
