"""What a LangChain tool returned. Its message has only `str()` of a value that is no plain JSON."""

import functools
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from planchain._runtimes.returned import from_parts


class Returned:
    def __init__(self, call_id: str) -> None:
        self._call_id = call_id
        self._noted: object = None

    def noting(self, tool: BaseTool) -> BaseTool:
        """A copy for one call, if the tool is made from a function."""
        function, coroutine = getattr(tool, "func", None), getattr(tool, "coroutine", None)

        def run(*args: Any, **named: Any) -> Any:
            return self._note(tool, function(*args, **named))  # type: ignore[misc]

        async def run_async(*args: Any, **named: Any) -> Any:
            return self._note(tool, await coroutine(*args, **named))  # type: ignore[misc]

        wrappers = {"func": (function, run), "coroutine": (coroutine, run_async)}
        update = {name: functools.wraps(inner)(outer) for name, (inner, outer) in wrappers.items() if inner}
        return tool.model_copy(update=update) if update else tool

    def value(self, result: Any) -> object:
        if isinstance(result, Command):
            updated = result.update.get("messages", []) if isinstance(result.update, dict) else result.update
            answers = (each for each in reversed(updated or ()) if isinstance(each, ToolMessage))
            # A handoff passes on the history, which has the results of other calls.
            result = next((each for each in answers if each.tool_call_id == self._call_id), None)
        if not isinstance(result, ToolMessage):
            return None
        structured = result.artifact.get("structured_content") if isinstance(result.artifact, dict) else None  # MCP
        is_blocks = isinstance(result.content, list) and all(isinstance(each, dict) for each in result.content)
        if is_blocks or structured is not None:
            return from_parts(structured, result.content)
        return result.content if self._noted is None or isinstance(self._noted, Command | ToolMessage) else self._noted

    def _note(self, tool: BaseTool, value: Any) -> Any:
        has_artifact = tool.response_format == "content_and_artifact" and isinstance(value, tuple)
        self._noted = value[0] if has_artifact else value
        return value
