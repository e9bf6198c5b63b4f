"""What only LangChain's callbacks see: every model call, whoever makes it, and tools that no guarded node runs."""

import uuid
import weakref
from contextvars import ContextVar
from typing import Any, NamedTuple

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import ensure_config
from langchain_core.tracers.context import register_configure_hook

from planchain._runtimes.costs import Tokens
from planchain._runtimes.gate import Gate

from ._langchain_input import hear_input
from ._langgraph_calls import GraphCall
from ._shared import acting, running
from ._unjudged import check_hosted, check_unjudged

GRAPH_KEY = "planchain_graph"  # in the metadata of a guarded graph's nodes

_SCHEMA_KEYS = {"function", "function_declarations", "input_schema", "parameters", "toolSpec"}


class Use(NamedTuple):
    model: str | None
    tokens: Tokens | None


# Set around an agent's own model call. Whose use it is shows only in the message that comes back.
collected: ContextVar[list[Use] | None] = ContextVar("planchain_collected", default=None)


class GuardedGraph:
    """How a callback finds its gate: `key` is in a node's metadata, or names a field of the agent's state."""

    def __init__(self, gate: Gate, name: str | None = None) -> None:
        self.key, self.gate, self.name = f"planchain_{uuid.uuid4().hex}", gate, name
        _graphs[self.key] = self


_graphs: weakref.WeakValueDictionary[str, GuardedGraph] = weakref.WeakValueDictionary()


class _Callbacks(BaseCallbackHandler):
    """One for the process, since a middleware can give no callback to the others, such as the one that summarizes."""

    raise_error = ignore_chain = True

    def __init__(self) -> None:
        self._models: dict[uuid.UUID, tuple[Gate | list[Use], str | None]] = {}

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **details: Any) -> None:
        judged, tool, call_id = running.get(), serialized["name"], details.get("tool_call_id")
        # Without an id and inside a judged call, it is a part of that tool's own work.
        if judged and (not call_id or (judged.tool, judged.call_id) == (tool, call_id)):
            return
        graph = _graphs.get((details.get("metadata") or {}).get(GRAPH_KEY, ""))
        if gate := judged.gate if judged else graph and acting(graph.gate, graph.name):
            cause = "it is called by a nested agent or a node that is not guarded"
            check_unjudged(gate, tool, cause, "Guard that agent, or put `@run.guard` on the tool's function")

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: uuid.UUID, **details: Any) -> None:
        metadata = details.get("metadata") or {}
        if graph := _graphs.get(metadata.get(GRAPH_KEY, "")):
            hear_input(graph.gate, ensure_config())
        if (uses := collected.get()) is not None:
            self._models[run_id] = uses, metadata.get("ls_model_name")
        elif gate := _spender(metadata):
            check_hosted(gate, hosted((details.get("invocation_params") or {}).get("tools") or ()))
            self._models[run_id] = gate, metadata.get("ls_model_name")

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: uuid.UUID, **details: Any) -> None:
        self.on_llm_start(serialized, messages, run_id=run_id, **details)

    def on_llm_end(self, response: LLMResult, *, run_id: uuid.UUID, **details: Any) -> None:
        if (started := self._models.pop(run_id, None)) is None:
            return
        spender, asked_for = started
        for choices in response.generations:
            model, tokens = use_of(getattr(choices[0], "message", None))
            if isinstance(spender, list):
                spender.append(Use(model or asked_for, tokens))
            else:
                spender.spend(model or asked_for, tokens)

    def on_llm_error(self, error: BaseException, *, run_id: uuid.UUID, **details: Any) -> None:
        self._models.pop(run_id, None)


register_configure_hook(ContextVar("planchain_callbacks", default=_Callbacks()), inheritable=True)  # noqa: B039


def _spender(metadata: dict[str, Any]) -> Gate | None:
    """The agent whose node makes this model call. A tool's own use, and an unguarded agent's in it, is its caller's."""
    task, outer = ensure_config().get("configurable", {}), running.get()
    tool = outer.source if outer and isinstance(outer.source, GraphCall) else None
    fields = task["__pregel_read"].args[1] if "__pregel_read" in task else ()
    if graph := next(filter(None, map(_graphs.get, fields)), None):
        name = metadata.get("lc_agent_name")
        # A tool that passes its config on gives a nested agent its caller's name.
        if outer and (name is None or (tool and name == tool.agent_label)):
            return outer.gate
        return acting(graph.gate, name)
    if (graph := _graphs.get(metadata.get(GRAPH_KEY, ""))) and not (tool and tool.own is graph.gate):
        return acting(graph.gate, graph.name)
    return outer.gate if outer else None


def use_of(message: object) -> Use:
    if not isinstance(message, AIMessage):
        return Use(None, None)
    model = message.response_metadata.get("model_name")
    if not (usage := message.usage_metadata):
        return Use(model, None)
    cached = usage.get("input_token_details", {}).get("cache_read") or 0
    return Use(model, Tokens(usage["total_tokens"], usage["total_tokens"] - usage["input_tokens"], cached))


def hosted(tools: Any) -> list[str]:
    """A tool that the application runs comes with a schema. The provider's own are named by their type."""
    return [
        str(tool.get("name") or tool.get("type") or next(iter(tool), ""))
        for tool in tools
        if isinstance(tool, dict) and tool.get("type") != "custom" and not _SCHEMA_KEYS & tool.keys()
    ]
