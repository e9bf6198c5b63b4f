"""OpenTelemetry `execute_tool` spans, for a host that has loaded OpenTelemetry itself. Arguments never go in one."""

import contextlib
import sys
from typing import Any

from planchain._decision import Decision


class ToolSpan:
    """Does nothing without OpenTelemetry. A fault in the host's tracing changes no decision and no result."""

    def __init__(self, tool: str, agent: str, decision: Decision, call_id: str | None) -> None:
        self._trace: Any = sys.modules.get("opentelemetry.trace")
        self._span: Any = None
        if self._trace is None:
            return
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.agent.name": agent,
            "planchain.record.id": decision.id,
            "planchain.verdict": decision.verdict,
            "planchain.code": decision.code,
        }
        with contextlib.suppress(Exception):
            known = {name: value for name, value in attributes.items() if value}
            self._span = self._trace.get_tracer("planchain").start_span(f"execute_tool {tool}", attributes=known)

    def current(self) -> contextlib.AbstractContextManager[object]:
        """Make it the parent of the spans that the tool starts."""
        if self._span is None:
            return contextlib.nullcontext()
        scope: contextlib.AbstractContextManager[object] = self._trace.use_span(
            self._span, record_exception=False, set_status_on_exception=False
        )
        return scope

    def end(self, error: str | None) -> None:
        if self._span is None:
            return
        with contextlib.suppress(Exception):
            if error:
                self._span.set_attribute("error.type", error)
                self._span.set_status(self._trace.StatusCode.ERROR)
            self._span.end()
