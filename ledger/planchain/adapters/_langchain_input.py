"""The message that the application gave the outermost graph. One in a graph's state may be a node's or a summary."""

import contextlib
import threading
import uuid
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage, SystemMessage, convert_to_messages
from langchain_core.tracers.context import register_configure_hook
from langgraph.types import Command

from planchain._runtimes.gate import Gate

from ._shared import hear, words_in


class _Invocation:
    def __init__(self, name: str | None, words: str) -> None:
        self._name, self._words, self._lock = name, words, threading.Lock()
        self._heard_by: set[str] = set()

    def hear(self, own: Gate) -> None:
        with self._lock:  # parallel calls wait for the first
            if own.run.id not in self._heard_by and not own.delegates.listed(self._name):
                self._heard_by.add(own.run.id)
                hear(own, self._words)


class _Inputs(BaseCallbackHandler):
    """Keeps, for each running part of a graph, the invocation that it belongs to."""

    run_inline = ignore_llm = ignore_chat_model = ignore_agent = True

    def __init__(self) -> None:
        self.invocations: dict[uuid.UUID | None, _Invocation] = {}

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: uuid.UUID, parent_run_id: uuid.UUID | None = None, **details: Any
    ) -> None:
        if parent_run_id in self.invocations:
            self.invocations[run_id] = self.invocations[parent_run_id]
        elif parent_run_id is None and (words := _last_words(inputs)) is not None:
            self.invocations[run_id] = _Invocation(details.get("name"), words)

    def on_chain_end(self, outputs: Any, *, run_id: uuid.UUID, **details: Any) -> None:
        self.invocations.pop(run_id, None)

    def on_chain_error(self, error: BaseException, *, run_id: uuid.UUID, **details: Any) -> None:
        self.invocations.pop(run_id, None)


_inputs = _Inputs()
register_configure_hook(ContextVar("planchain_inputs", default=_inputs), inheritable=True)


def hear_input(own: Gate, config: Mapping[str, Any]) -> None:
    """From inside a node, whose `config` this is. However often it is called, an invocation is heard once."""
    if invocation := _inputs.invocations.get(getattr(config.get("callbacks"), "parent_run_id", None)):
        invocation.hear(own)


def _last_words(given: Any) -> str | None:
    state = given.update if isinstance(given, Command) else given
    if not isinstance(state, list):
        state = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    with contextlib.suppress(Exception):  # any chain of the process comes here, with any input
        for item in reversed(state if isinstance(state, list) else [state]):
            (message,) = convert_to_messages([item])
            if not isinstance(message, SystemMessage):
                is_typed = isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs
                return words_in(message.content) if is_typed else None
    return None
