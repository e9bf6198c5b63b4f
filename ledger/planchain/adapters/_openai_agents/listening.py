"""Hearing the user. The SDK gives input guardrails a run's input, and what is added to a state, but no mere resume."""

import weakref
from typing import Any

from agents import Agent, GuardrailFunctionOutput, InputGuardrail, RunContextWrapper, TResponseInputItem

from planchain._api.threads import in_thread
from planchain._runtimes.gate import Gate
from planchain.adapters._shared import hear, words_in

# From a handoff to its target's first response. A setting runs the target's guardrails on the history in between.
handing_over: weakref.WeakSet[RunContextWrapper[Any]] = weakref.WeakSet()


def listening(root: Gate) -> InputGuardrail[Any]:
    """It hears as the first agent, since a conversation may go on with the target of a handoff."""

    async def listen(
        context: RunContextWrapper[Any], agent: Agent[Any], given: str | list[TResponseInputItem]
    ) -> GuardrailFunctionOutput:
        if context not in handing_over and (words := _last_words(given)) is not None:
            await in_thread(hear, root, words)
        return GuardrailFunctionOutput(output_info=None, tripwire_triggered=False)

    return InputGuardrail(listen, name="planchain", run_in_parallel=False)


def _last_words(given: str | list[Any]) -> str | None:
    if isinstance(given, str):
        return given
    last: Any = next((item for item in reversed(given) if item.get("role") not in ("system", "developer")), {})
    return words_in(last.get("content")) if last.get("role") == "user" else None
