"""`planchain exec`, and the client by which a hook runs a line that it has judged."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from planchain._sandbox import tickets
from support.sandbox import eventually, python


@pytest.fixture
def location(tmp_path):
    yield str(tmp_path / "ledger")
    tickets.stop(str(tmp_path / "ledger"))


@pytest.fixture
def issue(confined, location):
    run = confined(task={"covers": {"write": "**"}})

    def issue(line):
        decision = run.authorize("planchain.shell", {"command": line}, can_confine=True)
        return tickets.issue(run, decision, line, location)

    return issue


def test_exec_runs_a_command_where_the_plan_says(confined, location, project):
    run = confined()

    def exec_(*words):
        command = [sys.executable, "-m", "planchain", "exec", run.id, "--ledger", location, "--", *words]
        environment = os.environ | {"A_TOKEN": "t"}
        done = subprocess.run(command, cwd=project / "src", input="in", capture_output=True, text=True, env=environment)
        return done.returncode, done.stdout, done.stderr

    assert exec_("sh", "-c", 'cat - app.py; echo "[$A_TOKEN]" >&2; exit 5') == (5, "inANSWER = 42\n", "[]\n")
    assert exec_("printenv A_TOKEN") == (0, "t\n", "")
    status, output, errors = exec_("cat", "../.env")
    assert (status, output, "Denied by" in errors) == (1, "", True)


def test_a_file_given_as_input_is_read_and_cannot_be_written(issue, project):
    (locked := project / "deploy/prod/main.tf").write_text(text := "locked\n" * 50_000)
    line = python("import sys; print(len(sys.stdin.read())); open('/proc/self/fd/0', 'w').write('changed')")
    with locked.open() as given:
        done = subprocess.run(issue(line).words, cwd=project, stdin=given, capture_output=True, text=True)
    assert (done.stdout, locked.read_text() == text) == (f"{len(text)}\n", True)


def test_a_ticket_runs_its_line_once_as_the_shell_would(issue, location, project):
    ticket = issue(f"echo out; echo err >&2; umask; cd docs; {python('open(chr(97), chr(119))')}; exit 3")
    done = subprocess.run(
        ticket.words, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, umask=0o027
    )
    assert (done.returncode, done.stdout.split()[:4]) == (3, ["out", "err", "0027", "planchain:"])
    assert Path(ticket.last_directory).resolve() == project / "docs"
    assert subprocess.run(ticket.words, cwd=project, capture_output=True).returncode == 126
    report = tickets.collect(location, ticket.id)
    assert (report.started, report.changed) == (True, [f"{project}/docs/a"])
    assert "docs/a" in report.notes[0]

    unused = issue("touch /tmp/never")
    assert not tickets.collect(location, unused.id).started
    assert subprocess.run(unused.words, cwd=project, capture_output=True).returncode == 126

    def started(line):
        process = subprocess.Popen(issue(line).words, cwd=project, stdout=subprocess.PIPE, text=True)
        assert process.stdout.readline() == "ready\n"
        return process

    def printed(line):
        return subprocess.run(issue(line).words, cwd=project, capture_output=True, text=True).stdout

    handles = "from signal import *; signal(SIGTERM, lambda *_: exit(9)); print('ready', flush=True); pause()"
    for line, number, status in (
        (python(handles), signal.SIGTERM, 9),
        ("echo ready; sleep 99", signal.SIGTERM, -signal.SIGTERM),
        ("echo ready; sleep 99; true", signal.SIGKILL, -signal.SIGKILL),
    ):
        with started(line) as process:
            process.send_signal(number)
            assert (process.wait(30), process.stdout.read()) == (status, "")
    eventually(lambda: "sleep" not in printed("cat /proc/*/comm"))

    with started("(echo ready; until [ -e /tmp/go ]; do sleep 0.05; done; echo later) &") as process:
        assert process.wait(30) == 0
        printed("touch /tmp/go")
        assert process.stdout.read() == "later\n"
