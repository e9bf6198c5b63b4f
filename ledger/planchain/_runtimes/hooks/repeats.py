"""One event is one decision, however many hooks of one plan hear it: the plugin beside an install, say."""

import time

from .exchange import DEADLINE_SECONDS, Reply
from .notes import Answered, Notes
from .runtime import HookInput, salted

_KEPT = 16  # of the answers that every known hook has had, for the first event of a hook that is not yet known
_BLOCKED = Reply(2, stderr="Not run: the plan does not allow this call. Nothing was executed.\n")


def earlier_reply(notes: Notes, command: str, event: HookInput) -> Reply | None:
    """If another hook has answered this very event. A hook that hears the same again is asked about a new call."""
    recent = [item for item in notes.answered if time.time() - item.time < DEADLINE_SECONDS]
    awaited = [item for item in recent[:-_KEPT] if not set(item.heard_by) >= set(notes.commands)]
    notes.answered = awaited + recent[-_KEPT:]
    digest = salted(notes.salt, event.fields)
    for item in notes.answered:
        if item.event == digest and command not in item.heard_by:
            item.heard_by.append(command)
            reply = item.reply or (_BLOCKED if item.blocked else Reply(stdout="{}\n"))
            if set(item.heard_by) >= set(notes.commands):
                _forget_text(item)
            return reply
    return None


def note_reply(notes: Notes, command: str, event: HookInput, reply: Reply) -> None:
    """A reply can quote the call, so it is kept only for a hook that is known to be coming, and only for this turn."""
    if event.kind in ("stop", "end"):
        for item in notes.answered:
            _forget_text(item)
    kept = None
    if event.kind != "call" or reply == Reply():  # the brief and the messages are given once
        kept = Reply()
    elif len(notes.commands) > 1:
        kept = reply
    digest = salted(notes.salt, event.fields)
    notes.answered.append(
        Answered(event=digest, time=time.time(), heard_by=[command], blocked=reply.status == 2, reply=kept)
    )


def _forget_text(item: Answered) -> None:
    if item.reply != Reply():
        item.reply = None
