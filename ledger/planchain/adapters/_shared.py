"""What the adapters share: whose call it is, what its tool will be given, and what escapes."""

import contextlib
import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from planchain._errors import PlanchainError
from planchain._runtimes.gate import Gate
from planchain_schemas.errors import Malformed
from planchain_verifier.explain import printable


class Running(NamedTuple):
    """An allowed call whose tool is running. An agent that the tool starts is a delegate of the caller."""

    gate: Gate
    tool: str
    call_id: str
    source: object = None  # what judged it, in the adapter's own terms
    may_pause: bool = False  # whether such an agent can be stopped for a question, and resumed


running: ContextVar[Running | None] = ContextVar("planchain_running", default=None)


@contextlib.contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def caller(own: Gate) -> Running | None:
    """The tool that started this agent, if that tool acts under the same plan or a narrower one."""
    outer = running.get()
    if outer is None or not f"{outer.gate.run.id}/".startswith(f"{own.run.id}/"):
        return None
    above = outer.gate.run  # it may have been resumed from another `Ledger` of the same log
    return outer if above._backend is own.run._backend or above._lineage().root == own.run._lineage().root else None


def acting(own: Gate, name: str | None) -> Gate:
    """The gate of the agent `name`: a delegate if a tool started it or `delegates` names it, and otherwise `own`."""
    if (outer := caller(own)) is None:
        return own.delegate(name) if name and own.delegates.listed(name) else own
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


def check_hosted(gate: Gate, tools: Iterable[str]) -> None:
    """No call of these reaches a hook, so the only choice is whether the model is offered them."""
    for tool in tools:
        if not (decision := gate.check(tool, {})):
            raise PlanchainError(
                f"`{printable(tool, 100)}` runs where its calls cannot be judged, and the plan does not allow it "
                f"({decision.code}). Remove the tool, or accept every call of it with `{printable(tool, 100)}: any` "
                "under `allow.call`"
            )
        warn_unjudged(tool, "it runs outside the framework's tool hooks")


def warn_unjudged(tool: str, cause: str) -> None:
    warnings.warn(f"Planchain does not judge or log `{printable(tool, 100)}`: {cause}", stacklevel=2)
