"""Real servers on loopback: in a thread, where a test can set the clock, or as `planchain serve` itself."""

import contextlib
import http.client
import json
import logging
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from planchain._home import local_folder
from planchain._http.server import telemetry
from planchain._http.server.routes import build_app
from planchain._http.server.serve import configure, listen
from planchain._http.server.service import Service
from planchain._http.server.tokens import Token, create_token
from planchain._http.wire import Pass, SignedRecord
from planchain._keys.folder import KeyFolder
from planchain._writer.drafts import draft
from planchain_schemas.records import Action

CLI = [sys.executable, "-m", "planchain"]
PLAN = {
    "goal": "Refund what customers are owed",
    "allow": {"call": {"refund": {"amount": {"min": 0, "max": 50}}, "note": "any"}},
    "ask": {"call": {"refund": {"amount": {"min": 51, "max": 100}}}},
    "steps": {"refunds": {"call": {"refund": "any"}, "max_total": {"amount": 500}}},
}

# A server in a thread logs after it has answered, when pytest may no longer be capturing its output.
telemetry._write = logging.getLogger("server").info
logging.getLogger("server").setLevel(logging.INFO)


def home_keys():
    return KeyFolder(local_folder("http://") / "keys")


def action(run, tool="note", **args):
    """A signed call that has not been submitted."""
    call = {"call": {"tool": tool, "args": args}}
    return draft(Action, run._signer(), call, agent=run.id, parent=run._lineage().agent.head)


def body_of(submission):
    return SignedRecord(record=submission.signed.envelope, detail=submission.detail_bytes).encoded()


class ThreadApp:
    """An ASGI application, served from a thread."""

    def __init__(self, app):
        listener = listen("127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._server = configure(app)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        while not self._server.started:
            assert self._thread.is_alive()
            time.sleep(0.005)

    def send(self, method, target, headers, body=None):
        with contextlib.closing(http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=60)) as connection:
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def close(self):
        self._server.should_exit = True
        self._thread.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class ThreadServer(ThreadApp):
    """Serves `location`, a folder or a database, and trusts the owner key in $PLANCHAIN_HOME.

    `wrap` may put an ASGI application in front of it.
    """

    def __init__(self, location, *, clock=time.time, rate=100_000, webhooks=None, wrap=lambda app: app):
        self.location = str(location)
        keys = KeyFolder(local_folder(self.location) / "keys")
        self.service = Service(self.location, lambda create: keys.named("log", create=create), clock, webhooks)
        self.service.keeper.enrol(home_keys().named("owner", create=True).key_id)
        super().__init__(wrap(build_app(self.service, rate)))

    def token(self, role, key=None, name=None, expires=None):
        return create_token(
            self.service.keeper, Token(name=name or role, role=role, key=key, created=0, expires=expires)
        )

    def pass_for(self, signer, agent, method, target, *, lifetime=30_000, log=None):
        shown = Pass(signer.key_id, agent, self.service.keeper.now() + lifetime)
        return shown.signed(signer, log or self.service.access.origin, method, target).header()

    def ask(self, who, target, body=None):
        """One request, as a token, a (signer, agent) pair or, with None, a stranger. Returns the status and body."""
        method = "GET" if body is None else "POST"
        shown = f"Bearer {who}" if isinstance(who, str) else who and self.pass_for(*who, method, target)
        return self.send(method, target, {"Authorization": shown} if shown else {}, body)


class ProcessServer:
    """`planchain serve` with these arguments. `events()` is its log so far."""

    def __init__(self, folder, *arguments, port=0, environment=None):
        self._log = Path(folder) / f"server-{os.urandom(4).hex()}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*CLI, "serve", "--port", str(port), *map(str, arguments)],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | (environment or {}),
            )
        with self.process.stdout:
            self.url = self.process.stdout.readline().strip()
        assert self.url, (self.process.wait(), self._log.read_text())
        self.port = int(self.url.rpartition(":")[2])

    def events(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.process.terminate()
        try:
            return self.process.wait(40)
        finally:
            self.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
