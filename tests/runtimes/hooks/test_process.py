"""The hook as a process: it fails closed, and its resident process changes no answer."""

import contextlib
import fcntl
import json
import marshal
import os
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time

import pytest

from planchain import Ledger
from planchain._relay import READY, socket_name
from planchain._runtimes.hooks import resident
from planchain._runtimes.hooks.respond import respond
from planchain._runtimes.hooks.settings import hook_command
from planchain._sandbox import tickets
from planchain._sandbox.availability import obstacle
from support import ROOT
from support.hook_events import PLAN, Chat, story


@pytest.fixture
def chat(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))  # so no hook has -E, and all share one resident process
    (folder := tmp_path / ("deep" * 30)).mkdir()  # too long for a socket's address
    chat = Chat(folder)
    monkeypatch.setenv("PLANCHAIN_HOME", str(chat.home))
    monkeypatch.setenv("PLANCHAIN_HOOK_IDLE", "60")
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    yield chat
    resident.stop(str(chat.home))
    tickets.stop(str(chat.home))


def call(chat, command="true", name="PreToolUse"):
    return json.dumps(chat.event(name, tool_name="Bash", tool_input={"command": command}, tool_use_id="c"))


def hook(chat, event, words=("claude-code", "--plan", "plan.yaml"), python=(), by_hand=False):
    """As `install` writes it, or else as a person does, and as the last release did."""
    start = shlex.split(hook_command("RUNTIME", [], str(chat.home)))[1:-1]
    command = [sys.executable, *python, *(["-P", "-m", "planchain", "hook"] if by_hand else start), *words]
    return subprocess.run(command, input=event, cwd=chat.workspace, capture_output=True, text=True)


both_commands = pytest.mark.parametrize("by_hand", [False, True])


def sockets(chat):
    return list((chat.home / "hooks").glob("*.sock"))


def wait_for_its_end(chat):
    deadline = time.monotonic() + 30
    while sockets(chat):
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextlib.contextmanager
def fake_resident(chat, behave):
    chat.send("SessionStart")
    name = socket_name(dict(os.environb))
    with socket.socket(socket.AF_UNIX) as listener, open(chat.home / "hooks" / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with contextlib.chdir(chat.home / "hooks"):
            listener.bind(name)
        listener.listen()

        def serve():
            with contextlib.suppress(OSError):
                while True:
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
    done = hook(chat, call(chat), words, by_hand=True)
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


@both_commands
def test_a_warm_hook_imports_nothing_heavy_and_carries_a_large_call(chat, by_hand):
    hook(chat, call(chat))
    write = {"file_path": "deploy/a", "content": "x" * 10_000_000}
    event = json.dumps(chat.event("PreToolUse", tool_name="Write", tool_input=write))
    # A resident that is still importing is passed over, so ask until it is the one that answers.
    tries = (hook(chat, event, python=["-X", "importtime"], by_hand=by_hand) for _ in range(10))
    done = next(done for done in tries if "pydantic" not in done.stderr)
    assert (done.returncode, done.stdout) == (0, "")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "_socket" in imported and not imported & ({"typer"} if by_hand else {"site", "os", "planchain"})
    assert '"deny"' in hook(chat, call(chat, "ls")).stdout


def test_the_resident_ends_when_idle_and_can_be_switched_off(chat, monkeypatch):
    monkeypatch.setenv("PLANCHAIN_HOOK_IDLE", "0")
    hook(chat, call(chat))
    assert list((chat.home / "hooks").glob("*.sock*")) == []
    monkeypatch.setenv("PLANCHAIN_HOOK_IDLE", "1")
    hook(chat, call(chat))
    assert sockets(chat)
    wait_for_its_end(chat)


def test_the_resident_ends_when_any_of_its_code_changes(chat, tmp_path):
    shutil.copytree(ROOT / "verifier/planchain_verifier", copy := tmp_path / "site/planchain_verifier")
    next(n for n in range(10) if "pydantic" not in hook(chat, call(chat), python=["-X", "importtime"]).stderr)
    with (copy / "rules/__init__.py").open("a") as file:
        file.write("raise ImportError('the new code runs')")
    wait_for_its_end(chat)
    assert "the new code runs" in hook(chat, call(chat)).stderr


@both_commands
def test_a_question_that_stray_output_would_hide_blocks_the_call(chat, tmp_path, monkeypatch, by_hand):
    assert hook(chat, call(chat, "git push")).returncode == 0
    (tmp_path / "noisy").write_text("echo Welcome")
    monkeypatch.setenv("SHLVL", "1")
    monkeypatch.setenv("BASH_ENV", str(tmp_path / "noisy"))
    done = hook(chat, call(chat, "git push"), by_hand=by_hand)
    assert done.returncode == 2 and "'Welcome'" in done.stderr and "planchain approve" in done.stderr
    assert hook(chat, call(chat)).returncode == 0


def test_hooks_with_other_settings_do_not_share_a_resident():
    assert socket_name({}) == socket_name({b"TERM": b"xterm"})
    assert socket_name({}) not in (socket_name({name: b"/elsewhere"}) for name in (b"CODEX_HOME", b"PATH"))


def test_the_resident_goes_by_each_hooks_own_folder_and_variables(chat, tmp_path, monkeypatch):
    hook(chat, call(chat))
    monkeypatch.setenv("CLAUDE_ENV_FILE", str(script := tmp_path / "script"))
    assert hook(chat, call(chat, name="SessionStart")).returncode == 0
    assert "export PLANCHAIN_AGENT_SHELL=1" in script.read_text()
    chat.workspace = tmp_path
    assert f"no plan file {tmp_path}/plan.yaml" in hook(chat, call(chat)).stderr
    assert len(sockets(chat)) == 1


def test_an_open_ledger_sees_what_others_write_and_warming_up_logs_nothing(chat):
    for name in ("SessionStart", "PreToolUse"):
        assert hook(chat, call(chat, name=name)).returncode == 0
    with Ledger(chat.home) as ledger:
        ledger.revoke("claude-code-s1")
    assert "revoked" in hook(chat, call(chat)).stderr
    assert story(chat.home) == ["plan", "allow", "revocation", "deny"]


def test_a_plan_that_confines_has_its_sandbox_started_before_any_call(chat):
    if cause := obstacle():
        pytest.skip(cause.reason)
    for plan, session, started in ((PLAN, "a", 0), (PLAN.replace("[echo,", '[{confined: "*"}, echo,'), "b", 1)):
        (chat.workspace / f"{session}.yaml").write_text(plan)
        start = json.dumps(chat.event("SessionStart", session_id=session))
        assert hook(chat, start, ("claude-code", "--plan", f"{session}.yaml")).returncode == 0
        resident.stop(str(chat.home))  # which waits for it to have warmed up
        assert len(list(chat.home.glob("hooks/sandbox/*.sock"))) == started


def test_an_open_ledger_that_is_removed_gives_way_to_the_next(chat):
    hook(chat, call(chat))
    for file in (*chat.home.glob("ledger.db*"), *chat.home.glob("hooks/*.json")):
        file.unlink()
    assert hook(chat, call(chat)).returncode == 0
    assert story(chat.home) == ["plan", "allow"]


def test_a_relay_that_an_upgrade_left_behind_blocks_and_says_so(chat, tmp_path):
    words = shlex.split(hook_command("claude-code", ["--plan", "plan.yaml"], str(chat.home)))
    (old := tmp_path / "old").mkdir()
    package = os.path.dirname(relay := sys.modules[socket_name.__module__].__file__)
    command = [str(old) if word == package else word for word in words]
    for status in (1, 2):  # what `install` puts around the command makes either block
        done = subprocess.run(command, input=call(chat), cwd=chat.workspace, capture_output=True, text=True)
        assert done.returncode == status and "has moved" in done.stderr and "planchain install" in done.stderr
        shutil.copy(relay, old)


@both_commands
def test_a_resident_that_dies_after_taking_the_event_blocks_and_is_not_judged_again(chat, by_hand):
    def die(connection):
        connection.sendall(READY)
        connection.recv(2**16)

    with fake_resident(chat, die):
        assert hook(chat, call(chat), by_hand=by_hand).returncode == 2
        assert hook(chat, call(chat, name="Stop"), by_hand=by_hand).returncode == 1
    assert story(chat.home) == ["plan"]


def test_a_resident_that_never_gets_ready_is_passed_over(chat):
    with fake_resident(chat, lambda _: None):
        assert hook(chat, call(chat)).returncode == 0
    assert story(chat.home) == ["plan", "allow"]


def test_a_socket_that_others_could_have_made_is_not_believed(chat):
    with fake_resident(chat, lambda connection: connection.sendall(READY + marshal.dumps((0, "", "")))):
        (chat.home / "hooks").chmod(0o777)
        assert '"deny"' in hook(chat, call(chat, "ls")).stdout


def test_a_hook_that_hangs_blocks_before_the_runtime_gives_up(chat):
    program = "from planchain import _relay, __main__; _relay.DEADLINE_SECONDS = 1; __main__.main()"
    command = [sys.executable, "-c", program, "hook", "codex", "--plan", "plan.yaml"]
    reader, writer = os.pipe()  # the event never ends
    done = subprocess.run(command, stdin=reader, capture_output=True, text=True)
    os.close(reader), os.close(writer)
    assert done.returncode == 2
    assert "no answer in 1 seconds" in done.stderr
