"""One client's messages and the server's answers to them. It touches no socket or pipe, and any thread may call it.

Only tool calls and reads of resources and prompts are judged. Should anything here fail, the request is not forwarded.
"""

import json
import threading
from collections.abc import Sequence
from typing import NamedTuple

from planchain._api.run import unavailable

from . import listing
from .gateway import OURS, Elicitation, Forward, Gateway
from .messages import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    JUDGED,
    META,
    Json,
    Rejected,
    failure,
    is_id,
    is_modern,
    member,
    tool_text,
)
from .outcomes import MAX_OPEN

_LIST_CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}


class Outgoing(NamedTuple):
    to_client: Sequence[Json] = ()  # these go first
    to_server: Json | None = None
    question: str | None = None  # the id of the client's response that the request now waits for


class Connection:
    def __init__(self, gateway: Gateway, session: str = "") -> None:
        self.session, self._gateway = session, gateway
        self._handshake: Json = {}
        self._under_way: dict[str, Forward | Json] = {}  # by id as text: some servers answer 1 with "1"
        self._given_up: dict[str, None] = {}  # the ids of those that the server may still answer, oldest first
        self._questions: dict[str, tuple[Json, Elicitation]] = {}
        self._listeners: set[str | int] = set()  # subscriptions that want to hear when the tools change
        self._listed_under: object = None
        self._lock = threading.Lock()

    def from_client(self, message: Json) -> Outgoing:
        with self._lock:
            if "method" not in message:
                return self._take_response(message)
            if "id" not in message:
                if message["method"] == "notifications/cancelled":
                    self._abandon(member(message, "params").get("requestId"), None)
                return Outgoing(to_server=message)
            key = str(message["id"])
            if key in self._under_way or key in self._given_up:  # the answer to one would pass for the other's
                return Outgoing([failure(message, INVALID_REQUEST, "Planchain: this request id is still in use")])
            if len(self._under_way) >= MAX_OPEN:
                return Outgoing([failure(message, INVALID_REQUEST, f"Planchain: {MAX_OPEN} requests are under way")])
            if message["method"] in JUDGED:
                return self._judge(message)
            if message["method"] == "initialize":
                self._handshake = member(message, "params")
            self._under_way[key] = message
            return Outgoing(to_server=message)

    def reject(self, rejected: Rejected) -> Json:
        message = rejected.message
        if message.get("method") in JUDGED and is_id(message.get("id")):
            return self._gateway.refuse(message, rejected)
        return failure(message, rejected.code, f"Planchain: {rejected}")

    def from_server(self, data: bytes) -> bytes | None:
        """What the client is to see: the same bytes, where nothing changes. None if this is no single message."""
        try:
            message = json.loads(data)
        except (ValueError, RecursionError):
            return None
        if not isinstance(message, dict):
            return None
        shown = self._translate(message)
        return data if shown is message else json.dumps(shown).encode()

    def awaits(self, question: str) -> bool:
        return question in self._questions

    def abandon(self, request_id: object, ok: bool | None = None) -> None:
        """No answer will come. `ok` is false if the request is known not to have run."""
        with self._lock:
            self._abandon(request_id, ok)

    def close(self) -> list[Json]:
        """Give up on the requests that are under way, and return them."""
        with self._lock:
            requests = [_request_of(sent) for sent in self._under_way.values()]
            for request in requests:
                self._abandon(request["id"], None)
        if self.session:
            self._gateway.tasks.close(self.session)
        return requests

    def _judge(self, request: Json, question: Elicitation | None = None, reply: Json | None = None) -> Outgoing:
        try:
            step = self._gateway.judge(request, self._handshake, question.paused if question else None, reply)
        except Exception as error:
            return Outgoing([tool_text(request, unavailable(error).message)])
        if isinstance(step, Forward):
            self._under_way[str(request["id"])] = step
            return Outgoing(self._list_changes(request), step.request)
        if isinstance(step, Elicitation):
            self._under_way[str(request["id"])] = request
            self._questions[step.request["id"]] = (request, step)
            return Outgoing([step.request], question=step.request["id"])
        return Outgoing([*self._list_changes(request), step])

    def _take_response(self, response: Json) -> Outgoing:
        if not is_ours(response):
            return Outgoing(to_server=response)
        if (asked := self._questions.pop(response["id"], None)) is None:  # its call was cancelled meanwhile
            return Outgoing()
        request, question = asked
        self._under_way.pop(str(request["id"]), None)
        return self._judge(request, question, member(response, "result"))

    def _translate(self, message: Json) -> Json:
        with self._lock:
            if "method" in message:
                self._note(message["method"], member(message, "params"))
                return message
            if not is_id(message.get("id")):
                return message
            self._given_up.pop(key := str(message["id"]), None)
            if (sent := self._under_way.pop(key, None)) is None:
                return message
            try:
                return self._answered(sent, message)
            except Exception as error:
                return failure(_request_of(sent), INTERNAL_ERROR, f"Planchain could not pass the answer on: {error}")

    def _answered(self, sent: Forward | Json, response: Json) -> Json:
        gateway = self._gateway
        if isinstance(sent, Forward):
            return gateway.log_response(self.session, sent, response)
        self._listeners.discard(sent["id"])
        if sent["method"] in ("initialize", "server/discover"):
            return listing.introduce(sent, response)
        if sent["method"] == "tools/list":
            gateway.remember(listing.listed(response))
            lineage = gateway.gate.run._lineage()
            self._listed_under = lineage.agent.judges
            return listing.list_tools(sent, response, lineage, gateway.plan_tools)
        if sent["method"] in ("tasks/get", "tasks/cancel"):
            gateway.tasks.note_status(self.session, member(response, "result"))
        elif sent["method"] == "tasks/result":
            gateway.tasks.note_result(self.session, member(sent, "params"), response)
        return response

    def _note(self, method: object, params: Json) -> None:
        if method in ("notifications/tasks", "notifications/tasks/status"):
            self._gateway.tasks.note_status(self.session, params)
        elif method == "notifications/subscriptions/acknowledged":
            listener = member(params, "_meta").get(f"{META}subscriptionId")
            if member(params, "notifications").get("toolsListChanged") and isinstance(listener, str | int):
                self._listeners.add(listener)

    def _list_changes(self, request: Json) -> list[Json]:
        """Tell the client if a refinement or a grant has come since it last listed the tools."""
        try:
            if self._listed_under in (None, self._gateway.gate.run._lineage().agent.judges):
                return []
        except Exception:  # the call is judged already, and the notice can wait for the next one
            return []
        self._listed_under = None
        if not is_modern(request):
            return [_LIST_CHANGED]
        return [{**_LIST_CHANGED, "params": {"_meta": {f"{META}subscriptionId": id}}} for id in self._listeners]

    def _abandon(self, request_id: object, ok: bool | None) -> None:
        if not is_id(request_id) or (sent := self._under_way.pop(str(request_id), None)) is None:
            return
        if ok is None:
            self._given_up[str(request_id)] = None
            if len(self._given_up) > MAX_OPEN:
                del self._given_up[next(iter(self._given_up))]
        if isinstance(sent, Forward):
            sent.paused.call.finish(ok, error="not_delivered")
        self._listeners.discard(_request_of(sent)["id"])
        self._questions = {id: asked for id, asked in self._questions.items() if asked[0] is not sent}


def is_ours(response: Json) -> bool:
    return "method" not in response and str(response.get("id")).startswith(OURS)


def _request_of(sent: Forward | Json) -> Json:
    return sent.request if isinstance(sent, Forward) else sent
