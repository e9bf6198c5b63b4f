"""A real PostgreSQL in a scratch folder, on loopback. `new_database()` gives the URL of an empty database in it."""

import atexit
import functools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PASSWORD = "scratch-password"


def programs():
    """Debian keeps the server's programs off the PATH."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = shutil.which("initdb") or (installed[-1] if installed else None)
    return initdb and Path(initdb).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self):
        self._connect = pytest.importorskip("psycopg", reason="needs the `postgres` extra").connect
        if programs() is None:
            pytest.skip("needs the PostgreSQL server (initdb and pg_ctl)")
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="planchain-postgres-")), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        settings = ["--encoding=UTF8", "--locale=C", "--auth=scram-sha-256", "--pwfile=password", "--no-sync"]
        self._run("initdb", "--username=planchain", *settings)
        self.start()

    def url(self, name):
        return f"postgresql://planchain:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self, options=""):
        name = f"log_{secrets.token_hex(6)}"
        with self._connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def crash(self):
        """Stop with no checkpoint, so that the next start has to recover from the write-ahead log."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def close(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        environment = {"PATH": os.environ["PATH"], "PGDATA": str(self.folder / "data"), "LC_ALL": "C"}
        command = [programs() / program, *arguments]
        done = subprocess.run(
            command, user=self._user, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


@functools.cache
def shared_postgres():
    """One for all the tests of a process. A test that stops the server makes a `Postgres` of its own."""
    postgres, parent = Postgres(), os.getpid()
    atexit.register(lambda: os.getpid() == parent and postgres.close())
    return postgres


def new_database():
    return shared_postgres().new_database()


def connect(url):
    return pytest.importorskip("psycopg", reason="needs the `postgres` extra").connect(url, autocommit=True)


def files_with(text, location):
    folder = Path(location)
    if "://" in location:
        with connect(location) as connection:
            connection.execute("CHECKPOINT")
            (oid,) = connection.execute("SELECT oid FROM pg_database WHERE datname = current_database()").fetchone()
        folder = shared_postgres().folder / "data" / "base" / str(oid)
    found = subprocess.run(["grep", "-rlF", text, folder], capture_output=True, text=True)
    return found.stdout.split()
