"""What the adapters share: whose call it is, and what its tool will be given."""

import contextlib
import copy
import inspect
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from planchain._api.call import Call
from planchain._api.run import Run
from planchain._plans import PlanText
from planchain._runtimes.arguments import as_json
from planchain._runtimes.costs import Costs
from planchain._runtimes.delegates import Delegates
from planchain._runtimes.gate import Gate
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer


class Running(NamedTuple):
    """An allowed call whose tool is running. An agent that the tool starts is a delegate of the caller."""

    gate: Gate
    tool: str
    call_id: str
    source: object = None  # what judged it, in the adapter's own terms
    may_pause: bool = False  # whether such an agent can be stopped for a question, and resumed


running: ContextVar[Running | None] = ContextVar("planchain_running", default=None)
# An application may guard its agent anew for each message, after the agent has written files.
_plan_files: weakref.WeakKeyDictionary[Run, dict[str, PlanText]] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def open_gate(run: Run, runtime: str, delegates: Delegates | None, approver: Signer | None, costs: Costs) -> Gate:
    gate = Gate(run, runtime, delegates=delegates, approver=approver, costs=costs)
    gate.delegates = gate.delegates.fixed(_plan_files.setdefault(run, {}))
    gate.check_budget()
    return gate


def hear(gate: Gate, words: str | None, *, beside: Collection[Call] = ()) -> None:
    """What an agent is given inside a tool is not the user's, whichever run that tool belongs to."""
    if running.get() is None:
        gate.hear(words, beside=beside)


def words_in(content: object) -> str | None:
    """The text of a message with the user's role. None if it carries a tool's result, as such a message may."""
    parts = content if isinstance(content, list | tuple) else [content]
    if any(str(field(part, "type")).endswith("tool_result") for part in parts):
        return None
    texts = (
        part if isinstance(part, str) else field(part, "text")
        for part in parts
        if isinstance(part, str) or field(part, "type") in (None, "text", "input_text")
    )
    return "\n".join(text for text in texts if isinstance(text, str))


def field(item: object, name: str) -> Any:
    """SDKs take a message as a dict or as an object."""
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def caller(own: Gate) -> Running | None:
    """The tool that started this agent, if that tool acts under the same plan or a narrower one."""
    outer = running.get()
    if outer is None or not f"{outer.gate.run.id}/".startswith(f"{own.run.id}/"):
        return None
    above = outer.gate.run  # it may have been resumed from another `Ledger` of the same log
    return outer if above._backend is own.run._backend or above._lineage().root == own.run._lineage().root else None


def acting(own: Gate, name: str | None) -> Gate:
    """The gate of the agent `name`: if a tool started it, a delegate of that tool's caller."""
    if (outer := caller(own)) is None:
        return own.for_agent(name)
    parent = copy.copy(outer.gate)  # the two may be of different frameworks, and either may hold the plan
    parent.runtime, parent.costs, parent.delegates = own.runtime, own.costs, own.delegates | outer.gate.delegates
    by_tool = parent.delegates.listed(outer.tool) and not parent.delegates.listed(name)
    return parent.delegate(name if name and not by_tool else outer.tool)


def with_defaults(function: Callable[..., Any], args: Mapping[str, Any]) -> dict[str, Any]:
    """Defaults count as sent, because they are what runs."""
    parameters = inspect.signature(function).parameters.values()
    return {**{each.name: each.default for each in parameters if each.default is not each.empty}, **args}


def invalid_arguments(faults: Sequence[Mapping[str, Any]]) -> Malformed:
    """From the `errors()` of pydantic's `ValidationError`."""
    listed = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in faults[:5])
    return Malformed(f"the arguments do not fit the tool ({listed})")


def question(call: Call, args: object) -> dict[str, Any]:
    """What goes with a runtime's pause."""
    return {"planchain": call.decision.id, "args": as_json(args), "message": call.message}


def field_names(model: Any) -> list[str] | None:
    """Those of a pydantic model, by which its values are judged. None if it may have others."""
    config = getattr(model, "model_config", None)
    if config is None or config.get("extra") == "allow":
        return None
    return [*model.model_fields, *model.model_computed_fields]
