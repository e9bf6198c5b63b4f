"""Tools through which a model sees its plan, narrows it and asks for more, in a form that any framework can wrap."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from planchain._approvals.pending import Pending
from planchain._errors import PlanchainError, PlanError

_PATTERNS = (
    'Patterns by kind, for example {"read": ["src/**"], "write": ["src/api/**"], "shell": ["pytest", "git diff"], '
    '"fetch": ["docs.example"], "call": {"lookup": "any", "refund": {"order": 7, "amount": {"min": 0, "max": 20}}}}.'
)


@dataclass(frozen=True, slots=True)
class PlanTool:
    """Call it with the model's arguments. It returns text for the model, and a refusal is such a text too."""

    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema
    _work: Callable[[Mapping[str, Any]], str] = field(repr=False, compare=False)

    def __call__(self, arguments: Mapping[str, Any] | None = None, /, **named: Any) -> str:
        try:
            if arguments is not None and not isinstance(arguments, Mapping):
                raise PlanchainError("the arguments must be a JSON object")
            stated = {name: value for name, value in {**(arguments or {}), **named}.items() if value is not None}
            if unknown := stated.keys() - self.parameters["properties"].keys():
                known = ", ".join(self.parameters["properties"]) or "none"
                raise PlanError(f"there is no argument {min(map(str, unknown))!r}", hint=f"the arguments are: {known}")
            if missing := [name for name in self.parameters["required"] if not stated.get(name)]:
                raise PlanError(f"`{missing[0]}` is required")
            return self._work(stated)
        except PlanchainError as error:
            return f"Not done: {error}"


def plan_tools(brief: Callable[[], str], narrow: Callable[..., None], ask: Callable[..., Pending]) -> list[PlanTool]:
    def refine(arguments: Mapping[str, Any]) -> str:
        narrow(_plan(arguments), why=arguments["why"])
        return f"The plan is refined.\n{brief()}"

    def request(arguments: Mapping[str, Any]) -> str:
        pending = ask(_plan(arguments), why=arguments["why"])
        return (
            f"Request {pending.id[:12]} waits for the owner (`planchain approve {pending.id[:12]}`). It would: "
            f"{'; '.join(pending.changes) or 'change nothing'}. Nothing is granted yet. Tell the user, and go on "
            "with what the plan already allows."
        )

    why = _text("Your reason, in a sentence. It is logged, and a person may read it.")
    return [
        PlanTool(
            "plan_show",
            "Show your plan: the original goal, what you may do now, what is done and what is left.",
            _schema(),
            lambda _: brief(),
        ),
        PlanTool(
            "plan_refine",
            "Narrow your plan to what the work needs. This cannot be undone, and it can never add anything.",
            _schema(
                why=why,
                goal=_text("What you now set out to do."),
                allow=_map(
                    f'All that stays allowed; a kind that you leave out is dropped, and "inherit" in place of '
                    f"its patterns keeps them. {_PATTERNS}"
                ),
                deny=_map("Patterns to forbid, in the same form as `allow`."),
                expires=_text("A shorter time, such as 30m."),
            ),
            refine,
        ),
        PlanTool(
            "plan_request",
            "Ask the owner for more than your plan allows. State only the difference. What is denied stays denied.",
            _schema(
                why=why,
                allow=_map(f"What to add. {_PATTERNS}"),
                steps=_map('Higher numbers for named steps, such as {"refunds": {"max_total": {"amount": 300}}}.'),
                budget=_map('Higher numbers for calls, denials, tokens or usd, such as {"calls": 800}.'),
                expires=_text("A longer time, counted from now, such as 4h."),
            ),
            request,
        ),
    ]


def _plan(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Always a mapping, so that a model can never name a file to be read."""
    return {name: value for name, value in arguments.items() if name != "why"}


def _schema(**properties: dict[str, Any]) -> dict[str, Any]:
    required = ["why"] if properties else []
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _text(description: str) -> dict[str, Any]:
    return {"type": "string", "description": description}


def _map(description: str) -> dict[str, Any]:
    return {"type": "object", "description": description, "additionalProperties": True}
