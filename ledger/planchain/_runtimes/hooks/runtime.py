"""What differs between runtimes: the names and fields of events, the form of answers, and the transcript."""

import hmac
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from planchain._errors import PlanchainError

Kind = Literal["start", "turn", "call", "result", "batch", "compaction", "spawn", "stop", "end", "settings"]
Json = dict[str, Any]


@dataclass(frozen=True)
class HookInput:
    """What a runtime writes to a hook's standard input."""

    name: str
    kind: Kind
    fields: Json
    salt: str = ""  # for digests that are written down
    unsteady: str | None = None  # an argument that the tool itself may set, so that its digest leaves it out
    nested: bool = False  # the runtime was started from an agent's shell

    def text(self, field: str) -> str | None:
        value = self.fields.get(field)
        if value is not None and not isinstance(value, str):
            raise PlanchainError(f"the event's `{field}` must be text")
        return value or None

    def required(self, field: str) -> str:
        if (value := self.text(field)) is None:
            raise PlanchainError(f"the event has no `{field}`")
        return value

    @property
    def agent(self) -> str:
        """The runtime's id of a sub-agent; empty for the main one."""
        return self.text("agent_id") or ""

    @property
    def args(self) -> Any:
        return self.fields.get("tool_input")

    def with_args(self, args: Json) -> "HookInput":
        return replace(self, fields={**self.fields, "tool_input": args})

    @property
    def digest(self) -> str:
        args = {**self.args, self.unsteady: None} if self.unsteady and isinstance(self.args, dict) else self.args
        return salted(self.salt, [self.required("session_id"), self.required("tool_name"), args])

    @property
    def call_id(self) -> str:
        return self.text("tool_use_id") or self.digest


def salted(salt: str, value: object) -> str:
    return hmac.digest(salt.encode(), json.dumps(value, sort_keys=True).encode(), "sha256").hex()


class Used(NamedTuple):
    """A model's response, by a transcript, which may repeat it."""

    response: str
    model: str | None
    tokens: int
    output: int | None = None  # as in `Tokens`
    cached: int = 0


class Ended(NamedTuple):
    """A call is over. `ran` and `ok` are None where the runtime does not say."""

    call_id: str
    ok: bool | None = None
    ran: bool | None = None
    declined: bool = False  # by a person, at the runtime's prompt


class Speech(NamedTuple):
    """The user has spoken. There are no words where they only accepted a plan that a model wrote."""

    words: str | None
    certain: bool = False  # the runtime says that a person wrote it


class Runtime:
    name: ClassVar[str]
    title: ClassVar[str]
    events: ClassVar[Mapping[str, Kind]]
    new_conversation: ClassVar[str]  # how a user starts one
    gating_event: ClassVar[str] = "PreToolUse"
    hooks_switch: ClassVar[str] = ""  # the setting that turns all hooks off
    notes_before_call: ClassVar[bool] = True  # the answer to a call can tell the model something
    names_agents: ClassVar[bool] = True  # its events say which sub-agent they are about
    shell_tool: ClassVar[str] = "Bash"
    keeps_directory: ClassVar[bool] = False  # a line starts where the last one ended
    runs_stand_ins: ClassVar[bool] = False  # a hook can swap a shell line for an `echo`, and skip the prompt for it

    def event(self, fields: Json) -> HookInput:
        name = fields.get("hook_event_name")
        if not isinstance(name, str) or name not in self.events:
            raise PlanchainError(f"the event's `hook_event_name` is not one of {self.title}'s {', '.join(self.events)}")
        return HookInput(name, self.events[name], fields)

    def speech(self, event: HookInput) -> Speech | None:
        """None unless the event is a person's prompt, or their yes to a plan."""
        raise NotImplementedError

    def schedules(self, event: HookInput) -> Iterator[str]:
        """Prompts that will come back later, looking like the user's."""
        return iter(())

    def verdict(self, event: HookInput, verdict: Literal["allow", "ask", "deny"], reason: str) -> Json:
        decision = {"permissionDecision": verdict, "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": event.name, **decision}}

    def verdict_in(self, output: Json) -> tuple[str | None, str]:
        decision = output.get("hookSpecificOutput", {})
        return decision.get("permissionDecision"), decision.get("permissionDecisionReason", "")

    def context(self, event: HookInput, text: str) -> Json:
        return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": text}}

    def rewritten(self, event: HookInput, output: Json, args: Json, note: str) -> Json:
        """Adds new arguments to an answer. The runtime's own prompt still follows, unless the answer skips it."""
        answer = {"hookEventName": event.name, **output.get("hookSpecificOutput", {})}
        return {"hookSpecificOutput": {**answer, "updatedInput": args} | ({"additionalContext": note} if note else {})}

    def too_old(self, event: HookInput) -> str | None:
        """Says so if this release may run a call as it came, although a hook has rewritten it."""
        return None

    def shell_line(self, event: HookInput) -> str | None:
        is_shell = event.text("tool_name") in (self.shell_tool, "Monitor") and isinstance(event.args, dict)
        return line if is_shell and isinstance(line := event.args.get("command"), str) else None

    def unstated_folder(self, event: HookInput) -> tuple[str, object] | None:
        """The argument by which this search would cover unseen folders, and a value for the working one alone."""
        return None

    def doubt(self, event: HookInput) -> str | None:
        """Why a call might not run as it would be judged."""
        return None

    def switches_hooks_off(self, settings: Json) -> bool | None:
        """By the content of one settings file. None where it leaves that to another."""
        return None

    def can_ask(self, event: HookInput) -> bool:
        """Whether answering `ask` is sure either to reach a person or to block."""
        return False

    def may_skip_prompt(self, event: HookInput) -> bool:
        return False

    def result(self, event: HookInput) -> Ended | None:
        """None when the transcript will tell more."""
        raise NotImplementedError

    def read_line(self, line: Json) -> Iterator[Used | Ended]:
        """What a line of the transcript reports."""
        raise NotImplementedError

    def transcripts(self, event: HookInput) -> list[Path]:
        """Those of the agent that the event is about."""
        path = event.text("agent_transcript_path") or event.text("transcript_path")
        return [Path(path)] if path else []

    def parent(self, event: HookInput) -> str | None:
        """The id of the agent that started a sub-agent, which may be empty for the main one. None if not noted."""
        return None

    def starts_agent(self, tool: str) -> bool:
        return False
