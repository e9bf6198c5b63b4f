"""How a call ended, which a server may say at once, after asking the client for input, or through a task."""

import threading
import time
from collections import OrderedDict
from typing import NamedTuple

from planchain._api.call import Call

from .messages import Json, member

MAX_OPEN = 4096  # of each: one client's requests under way, calls that wait for input, and tasks
INPUT_SECONDS = 3600


class Paused(NamedTuple):
    """A request that the client is to repeat, with input for the server or with the answer to our question."""

    fingerprint: bytes
    call_id: str
    call: Call
    server_state: object = None


class Pauses:
    """By the `requestState` that the client was given, which counts once."""

    def __init__(self) -> None:
        self._paused: OrderedDict[str, tuple[float, Paused]] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, state: str, paused: Paused) -> None:
        with self._lock:
            self._paused[state] = (time.monotonic() + INPUT_SECONDS, paused)
        self._give_up(keep=MAX_OPEN)

    def take(self, state: object) -> Paused | None:
        self._give_up(keep=MAX_OPEN)
        with self._lock:
            found = self._paused.pop(state, None) if isinstance(state, str) else None
        return found[1] if found else None

    def close(self) -> None:
        self._give_up(keep=0)

    def _give_up(self, keep: int) -> None:
        """A call that never reports would keep every step that it resets from being done again."""
        with self._lock:
            while len(self._paused) > keep or (
                self._paused and next(iter(self._paused.values()))[0] < time.monotonic()
            ):
                _, (_, paused) = self._paused.popitem(last=False)
                paused.call.finish(None)


class Tasks:
    """Calls that the server has turned into tasks, by session and task id."""

    def __init__(self) -> None:
        self._calls: OrderedDict[tuple[str, str], Call] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, session: str, task: str, call: Call) -> None:
        with self._lock:
            if earlier := self._calls.pop((session, task), None):
                earlier.finish(None)
            self._calls[session, task] = call
            if len(self._calls) > MAX_OPEN:
                self._calls.popitem(last=False)[1].finish(None)

    def note_status(self, session: str, task: Json) -> None:
        """A completed task may hold a tool's error. The earlier era keeps that for `tasks/result`."""
        if task.get("status") in ("failed", "cancelled"):
            if call := self._take(session, task):
                call.finish(False, task.get("error"), error=f"task_{task['status']}")
        elif task.get("status") == "completed" and "result" in task:
            self.note_result(session, task, task)

    def note_result(self, session: str, task: Json, response: Json) -> None:
        if call := self._take(session, task):
            finish(call, response)

    def close(self, session: str | None = None) -> None:
        with self._lock:
            for key in [key for key in self._calls if session in (None, key[0])]:
                self._calls.pop(key).finish(None)

    def _take(self, session: str, task: Json) -> Call | None:
        with self._lock:
            return self._calls.pop((session, str(task.get("taskId"))), None)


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
        call.finish(not result.get("isError"), result)
    else:
        call.finish(None, result)
