"""The hook as a process: it fails closed, and its resident process changes no answer."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time

import pytest

from planchain._runtimes.hooks import client, resident
from planchain._runtimes.hooks.exchange import READY
from planchain._runtimes.hooks.respond import respond
from support import ROOT
from support.hook_events import PLAN, Chat, story


@pytest.fixture
def chat(tmp_path, monkeypatch):
    (folder := tmp_path / ("deep" * 30)).mkdir()  # too long for a socket's address
    chat = Chat(folder)
    monkeypatch.setenv("PLANCHAIN_HOME", str(chat.home))
    monkeypatch.setenv("PLANCHAIN_HOOK_IDLE", "60")
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    yield chat
    resident.stop(str(chat.home))


def call(chat, command="true", name="PreToolUse"):
    return json.dumps(chat.event(name, tool_name="Bash", tool_input={"command": command}, tool_use_id="c"))


def hook(chat, event, words=("claude-code", "--plan", "plan.yaml"), python=()):
    command = [sys.executable, *python, "-P", "-m", "planchain", "hook", *words]
    return subprocess.run(command, input=event, cwd=chat.workspace, capture_output=True, text=True)


def sockets(chat):
    return list((chat.home / "hooks").glob("*.sock"))


@contextlib.contextmanager
def fake_resident(chat, behave):
    chat.send("SessionStart")
    with socket.socket(socket.AF_UNIX) as listener:
        with contextlib.chdir(chat.home / "hooks"):
            listener.bind(resident.socket_name(str(chat.home)))
        listener.listen()

        def serve():
            with listener.accept()[0] as connection:
                behave(connection)

        threading.Thread(target=serve, daemon=True).start()
        yield


@pytest.mark.parametrize(
    "words",
    [
        (),
        ("claude-code",),
        ("cursor", "--plan", "plan.yaml"),
        ("claude-code", "--plan", "plan.yaml", "--plna"),
        ("claude-code", "--plan", "plan.yaml", "--delegate", "x"),
        ("claude-code", "--plan", "missing.yaml"),
        ("claude-code", "--plan", "plan.yaml", "--ledger", "plan.yaml/x"),
        ("gemini", "--plan", "plan.yaml"),
    ],
)
def test_a_bad_command_line_blocks_with_a_reason(chat, words):
    done = hook(chat, call(chat), words)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("Not run") and done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "event",
    [
        b"",
        b"\xff\xfe\x00",
        b"[]",
        b"[" * 100_000,
        b'{"hook_event_name": []}',
        b'{"hook_event_name": "PreToolUse"}',
        b'{"hook_event_name": "PreToolUse", "session_id": "s"}',
        b'{"hook_event_name": "PreToolUse", "session_id": 7, "tool_name": "Bash"}',
        b'{"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash", "tool_name": "TodoWrite"}',
    ],
    ids=range(9),
)
def test_garbage_blocks(chat, event):
    reply = respond(chat.options, event)
    assert (reply.status, reply.stdout, reply.stderr[:7]) == (2, "", "Not run")


@pytest.mark.parametrize("args", [None, "ls", ["ls"], {"command": 7}, {"command": "echo \ud800"}])
def test_arguments_that_cannot_be_read_are_denied(chat, args):
    assert chat.call("Bash", args) == "deny"


def test_a_mistake_in_the_plan_blocks_calls_and_names_its_line(chat):
    chat.plan.write_text(PLAN.replace("allow", "alow"))
    done = hook(chat, call(chat))
    assert done.returncode == 2
    assert "plan.yaml:2" in done.stderr


@pytest.mark.parametrize("name", ["Stop", "UserPromptSubmit", "PostToolUse"])
def test_a_failure_does_not_trap_the_agent_where_no_call_waits(chat, name):
    done = hook(chat, call(chat, name=name), ["claude-code"])
    assert (done.returncode, "not have been heard" in done.stdout) == ((0, True) if "Prompt" in name else (1, False))


def test_first_hooks_that_race_start_one_run_and_one_resident(chat):
    chat.plan.write_text(PLAN + "budget: {calls: 3}")
    racers = [threading.Thread(target=hook, args=(chat, call(chat))) for _ in range(5)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert story(chat.home) == ["plan", "allow", "allow", "allow", "deny", "deny"]
    assert len(sockets(chat)) == 1


def test_a_warm_hook_imports_nothing_heavy_and_carries_a_large_call(chat):
    hook(chat, call(chat))
    write = {"file_path": "deploy/a", "content": "x" * 10_000_000}
    event = json.dumps(chat.event("PreToolUse", tool_name="Write", tool_input=write))
    # A resident that is still importing is passed over, so ask until it is the one that answers.
    tries = (hook(chat, event, python=["-X", "importtime"]) for _ in range(10))
    done = next(done for done in tries if "pydantic" not in done.stderr)
    assert (done.returncode, done.stdout) == (0, "")
    assert "typer" not in done.stderr
    assert '"deny"' in hook(chat, call(chat, "ls")).stdout


def test_the_resident_ends_when_idle_and_can_be_switched_off(chat, monkeypatch):
    monkeypatch.setenv("PLANCHAIN_HOOK_IDLE", "0")
    hook(chat, call(chat))
    assert list((chat.home / "hooks").glob("*.sock*")) == []
    monkeypatch.setenv("PLANCHAIN_HOOK_IDLE", "1")
    hook(chat, call(chat))
    assert sockets(chat)
    deadline = time.monotonic() + 60
    while sockets(chat):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_resident_ends_when_any_of_its_code_changes(chat, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "verifier/planchain_verifier", copy := tmp_path / "site/planchain_verifier")
    monkeypatch.setenv("PYTHONPATH", str(copy.parent))
    next(n for n in range(10) if "pydantic" not in hook(chat, call(chat), python=["-X", "importtime"]).stderr)
    with (copy / "rules/__init__.py").open("a") as file:
        file.write("raise ImportError('the new code runs')")
    assert "the new code runs" in hook(chat, call(chat)).stderr
    assert sockets(chat) == []


def test_a_question_that_stray_output_would_hide_blocks_the_call(chat, tmp_path, monkeypatch):
    assert hook(chat, call(chat, "git push")).returncode == 0
    (tmp_path / "noisy").write_text("echo Welcome")
    monkeypatch.setenv("SHLVL", "1")
    monkeypatch.setenv("BASH_ENV", str(tmp_path / "noisy"))
    done = hook(chat, call(chat, "git push"))
    assert done.returncode == 2 and "'Welcome'" in done.stderr and "planchain approve" in done.stderr
    assert hook(chat, call(chat)).returncode == 0


def test_hooks_with_other_settings_do_not_share_a_resident(chat, monkeypatch):
    names = {resident.socket_name("a"), resident.socket_name("b")}
    monkeypatch.setenv("CODEX_HOME", "/elsewhere")
    assert len(names | {resident.socket_name("a")}) == 3


def test_a_resident_that_dies_after_taking_the_event_blocks_and_is_not_judged_again(chat):
    def die(connection):
        connection.sendall(READY)
        connection.recv(2**16)

    with fake_resident(chat, die):
        assert hook(chat, call(chat)).returncode == 2
    assert story(chat.home) == ["plan"]


def test_a_resident_that_never_gets_ready_is_passed_over(chat):
    with fake_resident(chat, lambda _: None):
        assert hook(chat, call(chat)).returncode == 0
    assert story(chat.home) == ["plan", "allow"]


def test_a_socket_that_others_could_have_made_is_not_believed(chat):
    with fake_resident(chat, lambda connection: connection.sendall(READY + b'[0, "", ""]\n')):
        (chat.home / "hooks").chmod(0o777)
        assert '"deny"' in hook(chat, call(chat, "ls")).stdout


def test_a_hook_that_hangs_blocks_before_the_runtime_gives_up(chat):
    program = f"import sys, {client.__name__} as c; c.DEADLINE_SECONDS = 1; sys.exit(c.main([]))"
    reader, writer = os.pipe()  # the event never ends
    done = subprocess.run([sys.executable, "-c", program], stdin=reader, capture_output=True, text=True)
    os.close(reader), os.close(writer)
    assert done.returncode == 2
    assert "no answer in 1 seconds" in done.stderr
