"""Codex skips a hook, without a word, until its hash is trusted. Its own app server computes and stores that."""

import contextlib
import json
import os
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from planchain._errors import PlanchainError

from .runtime import Json
from .settings import is_ours

_SECONDS = 60


class CodexConfig:
    def __init__(self, process: "subprocess.Popen[str]", file: Path) -> None:
        self._process, self._file = process, file
        self._call("initialize", clientInfo={"name": "planchain", "version": "1"})

    def hooks(self) -> list[Json]:
        """Those of our file that Codex sees: none, in a project that it does not trust."""
        (listing,) = self._call("hooks/list", cwds=[os.getcwd()])["data"]
        return [hook for hook in listing["hooks"] if Path(hook["sourcePath"]).resolve() == self._file.resolve()]

    def trust_project(self) -> None:
        self._write([_edit("projects", os.getcwd(), {"trust_level": "trusted"}, "upsert")])

    def trust_ours(self, before: list[Json], project: str | None) -> None:
        """Trust is kept by a hook's position, so the user's own hooks must take theirs along when they move."""
        states: dict[str, Json | None] = dict.fromkeys(hook["key"] for hook in before)
        earlier = {hook["currentHash"]: hook for hook in before}
        for hook in self.hooks():
            if is_ours(hook.get("command"), "codex", project):
                states[hook["key"]] = {"trusted_hash": hook["currentHash"]}
            elif (old := earlier.get(hook["currentHash"])) is None or old["key"] == hook["key"]:
                states.pop(hook["key"], None)
            else:
                trust = {"trusted_hash": hook["currentHash"]} if old["trustStatus"] == "trusted" else {}
                states[hook["key"]] = trust | {"enabled": old["enabled"]}
        self._write([_edit("hooks.state", key, state, "replace") for key, state in states.items()])

    def will_run_ours(self, project: str | None) -> bool:
        ours = [hook for hook in self.hooks() if is_ours(hook.get("command"), "codex", project)]
        return bool(ours) and all(hook["enabled"] and hook["trustStatus"] == "trusted" for hook in ours)

    def _write(self, edits: list[Json]) -> None:
        if edits:
            self._call("config/batchWrite", edits=edits)

    def _call(self, method: str, **params: object) -> Any:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(OSError, ValueError):
            print(json.dumps({"id": method, "method": method, "params": params}), file=self._process.stdin, flush=True)
            for message in map(json.loads, self._process.stdout):
                if message.get("id") == method:
                    if "error" in message:
                        raise PlanchainError(f"Codex refused {method}: {message['error'].get('message')}")
                    return message["result"]
        raise PlanchainError(f"`codex app-server` did not answer {method}; check that `codex` starts")


@contextlib.contextmanager
def codex_config(program: str, file: Path) -> Iterator[CodexConfig]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [program, "app-server"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
    ) as run:
        watchdog = threading.Timer(_SECONDS, run.terminate)
        watchdog.start()
        try:
            yield CodexConfig(run, file)
        finally:
            with contextlib.suppress(OSError, ValueError):
                run.communicate()  # it ends with its input
            watchdog.cancel()


def _edit(table: str, key: str, value: Json | None, strategy: str) -> Json:
    quoted = key.replace("\\", "\\\\").replace('"', '\\"')
    return {"keyPath": f'{table}."{quoted}"', "value": value, "mergeStrategy": strategy}
