"""One run's gateway: judges each call of a tool, resource or prompt, puts its questions, and logs how it ended."""

import contextlib
import hashlib
import json
import secrets
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from planchain._api.call import Call
from planchain._decision import Decision
from planchain._errors import PlanError
from planchain._runtimes.arguments import declared_arguments
from planchain._runtimes.gate import Gate, question_of
from planchain_schemas.errors import Malformed
from planchain_verifier.explain import printable

from .messages import CALL, META, PROMPT, READ, Json, answer, is_modern, member, tool_text
from .outcomes import INPUT_SECONDS, OpenCalls, Paused, Tasks, finish, task_in
from .subjects import Subject, other_spellings, prompt_subject, resource_subject, tool_subject

OURS = "planchain-"  # starts each id and state that the gateway makes up
MAX_TOOLS = 16_384  # whose schemas are remembered
MAX_SHOWN = 4000  # characters of a call's arguments, in a question

_QUESTION = "planchain"
_FORM = {  # some clients accept a form without fields on the user's behalf
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve this call, once"}},
    "required": ["approve"],
}
_ALREADY_PAID = ("ok", "needs_approval", "over_limit")  # what a call's own charge or approval can turn its answer into


class Forward(NamedTuple):
    request: Json
    paused: Paused  # the call, and how to know it again if the server asks for input


class Elicitation(NamedTuple):
    """In the earlier era, a request of our own that the client answers while its call stays open."""

    request: Json
    paused: Paused


class Gateway:
    def __init__(self, gate: Gate, *, elicit: bool = True) -> None:
        self.gate, self._elicit = gate, elicit
        self.plan_tools = {tool.name: tool for tool in gate.plan_tools()}
        self.schemas: dict[str, Json] = {}
        self.tasks, self._pauses = Tasks(), OpenCalls(INPUT_SECONDS)  # the second by `requestState`

    def remember(self, tools: list[Json]) -> None:
        for tool in tools:
            if tool["name"] in self.schemas or len(self.schemas) < MAX_TOOLS:
                self.schemas[tool["name"]] = member(tool, "inputSchema")
        try:
            self.gate.check_tools({tool["name"]: declared_arguments(tool.get("inputSchema")) for tool in tools})
        except PlanError as error:  # a client may call tools that it could not list
            message = f"Not run: the plan does not fit this server: {error}. Nothing was executed. Report this."
            self.gate.refusal = Decision("deny", "unavailable", message)
            warnings.warn(f"every call is refused until the plan is mended: {error}", stacklevel=1)
            raise

    def judge(
        self, request: Json, handshake: Json, paused: Paused | None = None, reply: Json | None = None
    ) -> Forward | Elicitation | Json:
        """Forward the request, ask about it, or answer it. `handshake` has the `initialize` parameters, if any.

        `reply` is the client's to the `Elicitation` that `paused` came with.
        """
        given = member(request, "params")
        if request["method"] == CALL and (tool := self.plan_tools.get(str(given.get("name")))):
            text = tool(given.get("arguments"))
            return tool_text(request, text, failed=text.startswith("Not done:"))
        request, subject = self._read(request)
        fingerprint = _fingerprint(subject)
        paused = paused or self._pauses.take(given.get("requestState"))
        if paused and paused.fingerprint == fingerprint and paused.call.waits:
            via = f"a form in the MCP client {_client_name(request, handshake)}"
            with _clients_trace(request):
                decided = self._apply_reply(
                    subject, paused.call_id, reply or member(given, "inputResponses", _QUESTION), via
                )
            if isinstance(decided, str):
                return tool_text(request, decided)
            return Forward(request, paused._replace(call=decided)) if decided else tool_text(request, decided.message)
        if paused and paused.fingerprint == fingerprint and self.gate.check(*subject).code in _ALREADY_PAID:
            resumed = {"requestState": paused.server_state, "inputResponses": given.get("inputResponses")}
            request["params"] |= {name: value for name, value in resumed.items() if value is not None}
            return Forward(request, paused)
        if paused:  # the call has changed, or the plan has: it starts again
            paused.call.finish(None)
        call_id = _call_id(request)
        with _clients_trace(request):
            judged = Paused(fingerprint, call_id, call := self.gate.ask(*subject, call_id=call_id))
        if call.waits and self._elicit and _has_forms(request, handshake) and self.gate.can_approve():
            return self._ask(request, subject, judged)
        return Forward(request, judged) if call else tool_text(request, call.message)

    def refuse(self, request: Json, cause: Malformed) -> Json:
        """A call that could not be read is logged like any other."""
        name = member(request, "params").get("name") if request["method"] == CALL else request["method"]
        if call := self.gate.ask(name if isinstance(name, str) else "?", cause):  # `mode: observe` allows even this
            call.finish(False, error="not_delivered")
        return tool_text(request, f"Not run: {cause}. Nothing was executed." if call else call.message)

    def log_response(self, session: str, forwarded: Forward, response: Json) -> Json:
        """Log what the server answered, before the client can act on it."""
        paused, result = forwarded.paused, member(response, "result")
        if result.get("resultType") == "input_required":
            self._pauses.add(state := _new_id(), paused._replace(server_state=result.get("requestState")))
            return response | {"result": result | {"requestState": state}}
        if task := task_in(forwarded.request, result):
            self.tasks.add(str(task.get("taskId")), paused, session)
            self.tasks.note_status(session, task)
        else:
            finish(paused.call, response)
        return response

    def close(self) -> None:
        self._pauses.close()
        self.tasks.close()

    def _read(self, request: Json) -> tuple[Json, Subject]:
        """The request as it would be forwarded, and what is judged. An earlier round's state is not yet believed."""
        params, lineage = dict(member(request, "params")), self.gate.run._lineage()
        params.pop("requestState", None)
        params.pop("inputResponses", None)
        if request["method"] == PROMPT:
            return request | {"params": params}, prompt_subject(params)
        if request["method"] == READ:
            return request | {"params": params}, self._in_any_spelling(resource_subject(lineage, params), params)
        subject = tool_subject(lineage, params, self.schemas)
        if subject.args and isinstance(subject.args, dict):
            params["arguments"] = subject.args
        return request | {"params": params}, subject

    def _in_any_spelling(self, subject: Subject, params: Json) -> Subject:
        """A restriction holds whichever spelling it names."""
        if subject.tool != READ or isinstance(subject.args, Malformed):
            return subject
        own = self.gate.check(*subject)
        for spelling in sorted(other_spellings(params["uri"])) if own.verdict != "deny" else ():
            code = self.gate.check(READ, {"uri": spelling}).code
            if code in ("denied", "unavailable") or (own and code == "needs_approval"):
                cause = f"the server may take this URI for {printable(spelling, 200)}, which the plan restricts"
                return Subject(READ, Malformed(cause))
        return subject

    def _ask(self, request: Json, subject: Subject, paused: Paused) -> Elicitation | Json:
        shown = json.dumps(subject.args, ensure_ascii=False)
        rest = "\n`planchain pending --json` has the rest." if len(shown) > MAX_SHOWN else ""
        text = f"{question_of(paused.call.decision)}\n{printable(subject.tool)} {printable(shown, MAX_SHOWN)}{rest}"
        elicitation = {"method": "elicitation/create", "params": {"message": text, "requestedSchema": _FORM}}
        if not is_modern(request):
            return Elicitation({"jsonrpc": "2.0", "id": _new_id(), **elicitation}, paused)
        self._pauses.add(state := _new_id(), paused)
        inputs = {"inputRequests": {_QUESTION: elicitation}, "requestState": state}
        return answer(request, {"resultType": "input_required", **inputs})

    def _apply_reply(self, subject: Subject, call_id: str, reply: Json, via: str) -> Call | str:
        ticked = member(reply, "content").get("approve") if reply.get("action") == "accept" else None
        if ticked is True:
            return self.gate.resume(*subject, call_id=call_id, via=via)
        if ticked is False or reply.get("action") == "decline":
            return self.gate.reject(subject.tool, call_id=call_id, via=via)
        return self.gate.ask(*subject, call_id=call_id)  # dismissed, perhaps after `planchain approve`


def _new_id() -> str:
    return OURS + secrets.token_hex(16)


def _fingerprint(subject: Subject) -> bytes:
    return hashlib.sha256(json.dumps(subject, sort_keys=True, default=repr).encode()).digest()


def _call_id(request: Json) -> str:
    """Claude Code and Codex pass on the id that their model gave the call."""
    meta = member(request, "params", "_meta")
    given = meta.get("claudecode/toolUseId") or meta.get("callId")
    return printable(given, 100) if isinstance(given, str) else _new_id()


def _about_client(request: Json, handshake: Json, modern: str, earlier: str) -> Json:
    return member(request, "params", "_meta", META + modern) if is_modern(request) else member(handshake, earlier)


def _client_name(request: Json, handshake: Json) -> str:
    return printable(str(_about_client(request, handshake, "clientInfo", "clientInfo").get("name", "(unnamed)")), 100)


def _has_forms(request: Json, handshake: Json) -> bool:
    modes = _about_client(request, handshake, "clientCapabilities", "capabilities").get("elicitation")
    return isinstance(modes, dict) and (not modes or "form" in modes)


@contextlib.contextmanager
def _clients_trace(request: Json) -> Iterator[None]:
    """Where the host has loaded OpenTelemetry, a call's span joins the trace that the client names."""
    propagate: Any = sys.modules.get("opentelemetry.propagate")
    if propagate is None or not isinstance(parent := member(request, "params", "_meta").get("traceparent"), str):
        yield
        return
    context: Any = sys.modules["opentelemetry.context"]
    token = context.attach(propagate.extract({"traceparent": parent}))
    try:
        yield
    finally:
        context.detach(token)
