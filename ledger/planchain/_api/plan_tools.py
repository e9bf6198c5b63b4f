"""Tools through which a model sees its plan, declares a task, narrows and asks for more, for any framework to wrap."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from planchain._approvals.pending import Pending
from planchain._errors import PlanchainError, PlanError
from planchain._plans.wording import ALLOW_KEYS, Purpose, by_kind, unpacked
from planchain_verifier.rules import Lineage

Json = dict[str, Any]

TASK_TOOL = "plan_task"
BY_MODEL = {"declared_by": "model"}  # the label of a task that the application did not declare

_WRAPPERS = ("plan", "task", "scope")
_REASONS = ("why", "reason", "justification", "goal", "task", "description")  # each may stand in for the first


class Planner(Protocol):
    """What the tools need of their `Run`."""

    def brief(self) -> str: ...
    def task(self, plan: Json, /, *, context: Mapping[str, str]) -> tuple[str, ...]: ...
    def refine(self, plan: Json, /, *, why: str) -> None: ...
    def request(self, more: Json, /, *, why: str) -> Pending: ...
    def _lineage(self) -> Lineage: ...


@dataclass(frozen=True, slots=True)
class PlanTool:
    """Call it with the model's arguments. It returns text for the model, and a refusal is such a text too."""

    name: str
    description: str
    parameters: Json  # JSON Schema
    _work: Callable[[Json], str] = field(repr=False, compare=False)

    def __call__(self, arguments: Mapping[str, Any] | None = None, /, **named: Any) -> str:
        try:
            if arguments is not None and not isinstance(arguments, Mapping):
                raise PlanchainError("the arguments must be a JSON object")
            stated = _in_place({**(arguments or {}), **named}, self.parameters)
            if unknown := stated.keys() - self.parameters["properties"].keys():
                known = ", ".join(self.parameters["properties"]) or "none"
                raise PlanError(f"there is no argument {min(map(str, unknown))!r}", hint=f"the arguments are: {known}")
            if missing := [name for name in self.parameters["required"] if stated.get(name, "") == ""]:
                hint = self.parameters["properties"][missing[0]]["description"]
                raise PlanError(f"`{missing[0]}` is required", hint=hint)
            return self._work(stated)
        except PlanchainError as error:
            return f"Not done: {error}"


def plan_tools(run: Planner, *, with_task: bool) -> list[PlanTool]:
    def plan(arguments: Json, purpose: Purpose) -> Json:
        """Always a mapping, so that a model can never name a file to be read."""
        stated = {name: value for name, value in arguments.items() if name != "why"}
        for name in stated.keys() & {"allow", "deny"}:
            stated[name] = by_kind(stated[name], run._lineage(), "deny" if name == "deny" else purpose)
        return stated

    def declare(arguments: Json) -> str:
        beyond = run.task(plan(arguments, "task"), context=BY_MODEL)
        lacking = f" It names what the plan does not give: {'; '.join(beyond)}." if beyond else ""
        return f"The task is declared, and holds until the user speaks again.{lacking}\n{run.brief()}"

    def refine(arguments: Json) -> str:
        run.refine(plan(arguments, "refine"), why=arguments["why"])
        return f"The plan is refined.\n{run.brief()}"

    def request(arguments: Json) -> str:
        pending = run.request(plan(arguments, "request"), why=arguments["why"])
        return (
            f"Request {pending.id[:12]} waits for the owner (`planchain approve {pending.id[:12]}`). It would: "
            f"{'; '.join(pending.changes) or 'change nothing'}. Nothing is granted yet. Tell the user, and go on "
            "with what the plan already allows."
        )

    why = _text("Your reason, in a sentence. It is logged, and a person may read it.")
    tools = [
        PlanTool(
            "plan_show",
            "Show your plan: the original goal, what you may do now, what is done and what is left.",
            _schema([]),
            lambda _: run.brief(),
        ),
        PlanTool(
            "plan_refine",
            "Narrow your plan to what the work needs. This cannot be undone, and it can never add anything.",
            _schema(
                ["why"],
                why=why,
                goal=_text("What you now set out to do."),
                allow=_patterns(
                    'All that stays allowed. A kind that you leave out is dropped, and "inherit" in place of its '
                    "patterns keeps them. A tool keeps its present limits."
                ),
                deny=_patterns("What to forbid. Give only this to keep everything else."),
                expires=_text("A shorter time, such as 30m."),
            ),
            refine,
        ),
        PlanTool(
            "plan_request",
            "Ask the owner for more than your plan allows. State only the difference. What is denied stays denied.",
            _schema(
                ["why"],
                why=why,
                allow=_patterns("What to add. Of a tool's arguments, name only those that need more."),
                steps=_map('Higher numbers for named steps, such as {"refunds": {"max_total": {"amount": 300}}}.'),
                budget=_map('Higher numbers for calls, denials, tokens or usd, such as {"calls": 800}.'),
                expires=_text("A longer time, counted from now, such as 4h."),
            ),
            request,
        ),
    ]
    task = PlanTool(
        TASK_TOOL,
        "Declare what the user's last message needs, once after each message and before you act. You are held to it "
        "until the user speaks again, and a second declaration cannot add to it.",
        _schema(
            ["goal", "allow"],
            goal=_text("What the user asked for, in a sentence."),
            allow=_patterns("Every tool, file and command that this needs. Arguments that you leave out are free."),
        ),
        declare,
    )
    return [*tools, task] if with_task else tools


def _in_place(sent: Json, schema: Json) -> Json:
    """The arguments under the schema's names, where a model has wrapped, renamed or unindented them."""
    stated = {name: value for name, value in sent.items() if value is not None}
    if not schema["required"]:
        return stated
    for name in _WRAPPERS:
        if isinstance(inner := unpacked(stated.get(name)), Mapping):
            stated = {**inner, **{key: value for key, value in stated.items() if key != name}}
    reason = next((stated[name] for name in (schema["required"][0], *_REASONS) if name in stated), "")
    stated = {name: value for name, value in stated.items() if name in schema["properties"] or name not in _REASONS}
    stated[schema["required"][0]] = reason
    if beside := {name: stated.pop(name) for name in [*stated] if name in ALLOW_KEYS}:
        under = unpacked(stated.get("allow", []))
        stated["allow"] = [beside, *(under if isinstance(under, list) else [under])]
    return stated | {name: unpacked(stated[name]) for name in ("steps", "budget") if name in stated}


def _schema(required: list[str], **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


def _map(description: str) -> Json:
    return {"type": "object", "description": description, "additionalProperties": True}


def _patterns(description: str) -> Json:
    def listed(of: str, *forms: Json) -> Json:
        return {
            "description": of,
            "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "string"}, *forms],
        }

    kinds = {
        "call": listed(
            'Tools: ["lookup", "refund"], or with limits, {"lookup": "any", "refund": {"amount": {"max": 20}}}.',
            _map("By tool: `any`, or a value, a list of values, `min`, `max` or `glob` for each argument."),
        ),
        "read": listed('Files to read: ["src/**", "README.md"].'),
        "write": listed('Files to write: ["src/api/**"].'),
        "shell": listed('Commands, by their first words: ["pytest", "git diff"].'),
        "fetch": listed('Hosts or URLs: ["docs.example"].'),
    }
    return {"type": "object", "description": description, "properties": kinds}
