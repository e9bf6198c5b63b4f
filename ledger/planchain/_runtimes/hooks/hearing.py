"""Telling what a person typed from the other turns that a runtime reports as prompts."""

from planchain._api.run import Run
from planchain_schemas.limits import MAX_HEARD

from .notes import Notes
from .runtime import HookInput, Runtime, Speech, salted

_START = 200  # characters by which a scheduled prompt is known again, since a runtime may cut a long one
_NESTED = "This prompt came from an agent's shell, so it does not count as your words and ends no task."
_TOO_LONG = f"Your message has over {MAX_HEARD:,} characters. It ends the task, but its words are not kept."


def from_user(runtime: Runtime, notes: Notes, event: HookInput, for_user: list[str]) -> Speech | None:
    """None unless the user has spoken or accepted a plan."""
    notes.gets_prompts |= event.kind == "turn"
    notes.scheduled = list(dict.fromkeys((*notes.scheduled, *(_digest(notes, it) for it in runtime.schedules(event)))))
    if event.agent or (speech := runtime.speech(event)) is None:
        return None
    if event.nested:
        for_user.append(_NESTED)
        return None
    is_scheduled = speech.words and not speech.certain and _digest(notes, speech.words) in notes.scheduled
    return None if is_scheduled else speech


def hear(runtime: Runtime, run: Run, words: str | None, for_user: list[str]) -> None:
    """It ends the task."""
    if not run._lineage().version.has_tasks:
        return
    if words and len(words) > MAX_HEARD:
        for_user.append(_TOO_LONG)
        words = None
    run.hear(words, context={"runtime": runtime.name})


def known_by(prompt: str) -> str:
    return prompt.strip()[:_START]


def _digest(notes: Notes, prompt: str) -> str:
    return salted(notes.salt, known_by(prompt))
