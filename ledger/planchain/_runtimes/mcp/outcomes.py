"""How a call ended, which a server may say at once, after asking the client for input, or through a task."""

import math
import threading
import time
from typing import NamedTuple

from planchain._api.call import Call
from planchain._runtimes.returned import from_mcp

from .messages import Json, member

MAX_OPEN = 4096  # of each: one client's requests under way, calls that wait for input, and tasks
INPUT_SECONDS = 3600


class Paused(NamedTuple):
    """A request that the client is to repeat, with input for the server or with the answer to our question."""

    fingerprint: bytes
    call_id: str
    call: Call
    server_state: object = None


class OpenCalls:
    """Calls that wait, by a key that counts once. One that is given up is logged with an unknown outcome."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._seconds, self._lock = seconds, threading.RLock()
        self._calls: dict[tuple[str, str], tuple[float, Paused]] = {}  # the oldest comes first

    def add(self, key: str, paused: Paused, session: str = "") -> None:
        with self._lock:
            if earlier := self.take(key, session):
                earlier.call.finish(None)
            self._calls[session, key] = (time.monotonic() + self._seconds, paused)
            self._trim()

    def take(self, key: object, session: str = "") -> Paused | None:
        with self._lock:
            self._trim()
            found = self._calls.pop((session, str(key)), None)
        return found[1] if found else None

    def close(self, session: str | None = None) -> None:
        with self._lock:
            for key in [key for key in self._calls if session in (None, key[0])]:
                self._calls.pop(key)[1].call.finish(None)

    def _trim(self) -> None:
        """A call that never reports would keep every step that it resets from being done again."""
        while (oldest := next(iter(self._calls), None)) is not None:
            if len(self._calls) <= MAX_OPEN and self._calls[oldest][0] >= time.monotonic():
                return
            self._calls.pop(oldest)[1].call.finish(None)


class Tasks(OpenCalls):
    """Calls that the server has turned into tasks, by task id."""

    def note_status(self, session: str, task: Json) -> None:
        """A completed task may hold a tool's error. The earlier era keeps that for `tasks/result`."""
        if task.get("status") in ("failed", "cancelled"):
            if paused := self.take(task.get("taskId"), session):
                paused.call.finish(False, task.get("error"), error=f"task_{task['status']}")
        elif task.get("status") == "completed" and "result" in task:
            self.note_result(session, task, task)

    def note_result(self, session: str, task: Json, response: Json) -> None:
        if paused := self.take(task.get("taskId"), session):
            finish(paused.call, response)


def task_in(request: Json, result: Json) -> Json:
    """The task that stands in for a call's result, if there is one."""
    if result.get("resultType") == "task":
        return result
    return member(result, "task") if member(request, "params").get("task") is not None else {}


def finish(call: Call, response: Json) -> None:
    result = response.get("result")
    if "error" in response:
        call.finish(False, response["error"])
    elif isinstance(result, dict) and result.get("resultType", "complete") == "complete":
        call.finish(not result.get("isError"), result, unwrap=from_mcp if "content" in result else None)
    else:
        call.finish(None, result)
