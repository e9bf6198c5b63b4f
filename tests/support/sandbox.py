"""A small project and a loopback server, for tests that run real programs in the sandbox."""

import http.server
import shlex
import shutil
import socket
import sys
import threading
import time

import pytest

PYTHON = shlex.quote(sys._base_executable)
SECRET = "hunter2"
FILES = {
    ".env": f"PASSWORD={SECRET}\n",
    ".gitignore": "build/\n.venv/\n__pycache__/\n.pytest_cache/\nnode_modules/\nplan.yaml\n*.key\n",
    "config/prod/.env": f"PASSWORD={SECRET}\n",
    "deploy/prod/main.tf": "locked\n",
    "docs/guide.md": "guide\n",
    "src/app.py": "ANSWER = 42\n",
}
PLAN = {
    "goal": "Work on the code",
    "tools": {"edit": {"write": "path"}, "view": {"read": "path"}},
    "allow": {"read": "**", "write": "**", "shell": [{"confined": "*"}, "printenv"]},
    "deny": {"read": ["**/.env", "**/*.key"], "write": ["**/.env", "**/*.key", "deploy/prod/**"]},
}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def python(code):
    """A line in which the ledger sees no file, so that only the sandbox can stop it."""
    return f"{PYTHON} -c {shlex.quote(code)}"


def get(url):
    return python(f"import urllib.request as u; print(u.urlopen({url!r}, timeout=20).read().decode())")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(look):
    deadline = time.monotonic() + 30
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Server(http.server.ThreadingHTTPServer):
    """Serves `pages`, and notes every request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Pages)
        self.pages, self.seen, self.port = {}, [], self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Pages(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.seen.append(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = self.server.pages.get(self.path, sent or b"served")
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def do_CONNECT(self):
        """As a proxy, it leads a tunnel to itself, and stays connected after a refusal."""
        self.server.seen.append(self.path)
        self.send_response(200 if self.path in self.server.pages else 403)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
