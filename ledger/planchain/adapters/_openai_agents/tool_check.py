"""The two moments at which the SDK asks about a call: whether to pause, and whether to run."""

import contextvars
import inspect
from collections.abc import Callable
from typing import Any

from agents import RunContextWrapper

from planchain._api.call import Call
from planchain._api.threads import in_thread
from planchain._runtimes.gate import Gate

VIA = "the OpenAI Agents SDK's approval"
GetGate = Callable[[], Gate]  # it may have to delegate first, so it is called in a thread

# What the first moment decided for the second, which comes in the same task. None: the call is about to pause.
_decided: contextvars.ContextVar[dict[tuple[object, str], tuple[Any, Call | None]]] = contextvars.ContextVar("decided")


async def resolved(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class ToolCheck:
    """One tool of one agent. `own` is the tool's `needs_approval`; `may_stop` says that its guardrails may stop it."""

    def __init__(self, gate: GetGate, name: str, own: bool | Callable[..., Any], *, may_stop: bool = False) -> None:
        self.gate, self.name, self._own, self._may_stop = gate, name, own, may_stop

    async def pauses(self, context: RunContextWrapper[Any], sent: object, call_id: str, args: Any) -> bool:
        """`sent` is the call as the SDK shows it to `needs_approval`, and `args` as the plan sees it."""
        own = bool(await resolved(self._own(context, sent, call_id)) if callable(self._own) else self._own)

        def ask() -> Call | None:
            if (own or self._may_stop) and self.gate().check(self.name, args):
                return None  # it is charged only once nothing else can stop it
            return self.gate().ask(self.name, args, call_id=call_id, shown=sent)

        if call := await in_thread(ask):
            call.end_with_task()
        pauses = own if call is None else call.waits or (own and bool(call))
        if pauses or call is not None:
            _decided.set(decided := _decided.get({}))
            decided[self, call_id] = (args, None if pauses else call)
        return pauses

    def is_pausing(self, call_id: str) -> bool:
        decided = _decided.get({}).get((self, call_id))
        return decided is not None and decided[1] is None

    async def decide(self, context: RunContextWrapper[Any], call_id: str, args: Any, sent: object = None) -> Call:
        judged, call = _decided.get({}).pop((self, call_id), (None, None))
        if call is not None and (not call or judged == args):
            return call
        if call is not None:  # its arguments have changed since
            await in_thread(call.finish, None)
        if context.is_tool_approved(self.name, call_id):
            return await in_thread(lambda: self.gate().resume(self.name, args, call_id=call_id, via=VIA, shown=sent))
        return await in_thread(lambda: self.gate().ask(self.name, args, call_id=call_id))
