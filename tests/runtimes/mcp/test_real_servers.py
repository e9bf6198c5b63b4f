"""The official client, the `planchain mcp` process, and the reference servers."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from runtimes.mcp import rig
from support import ROOT

PLAN_TOOLS = {"plan_show", "plan_refine", "plan_request"}
PAGE = (ROOT / "docs/runtimes/mcp.md").read_text()
every_way = pytest.mark.parametrize(
    ("transport", "era"), [(transport, era) for transport in ("stdio", "http") for era in rig.MODES]
)


@contextlib.contextmanager
def guarded(stage, transport, era, command, app, **options):
    own = ["--plan", stage.plan_file, "--workspace", stage.workspace]
    with contextlib.ExitStack() as stack:
        if transport == "stdio":
            server = rig.started(*rig.GATEWAY, *own, "--", *command)
        else:
            server = stack.enter_context(rig.gateway_process(*own, "--url", stack.enter_context(rig.serving(app()))))
        yield stack.enter_context(rig.User(server, era, forms=True, **options))


def outcomes(stage):
    tools = {row.id: row.tool for row in stage.rows("action")}
    return [(tools[outcome.parent], outcome.ok) for outcome in stage.records("outcome")]


@every_way
def test_the_filesystem_server(staged, transport, era, tmp_path):
    stage = staged(
        use="mcp-filesystem",
        allow={"read": "**", "write": "notes/**"},
        ask={"write": "*.md"},
        deny={"read": ".env", "call": {"move_file": "any"}},
    )
    work, elsewhere = stage.workspace, tmp_path / "elsewhere"
    for folder in (work / "notes", elsewhere / "notes"):
        folder.mkdir(parents=True)
    (work / ".env").write_text("hunter2")
    (work / "notes/link").symlink_to("../.env")
    command = [rig.npm_server("filesystem"), elsewhere, work]  # it starts a relative path in the first
    with guarded(stage, transport, era, command, lambda: rig.over_http(*command)) as user:
        # On its own it has only the earlier era, and the client finds that out through the gateway.
        assert user.client.protocol_version == (rig.EARLIER if transport == "stdio" else era)
        assert {"read_text_file", "write_file", *PLAN_TOOLS} <= user.tools()
        assert "move_file" not in user.tools()
        assert not user.call("write_file", path="notes/a.txt", content="é\u2028" * 50_000).is_error
        assert rig.text_of(user.call("read_text_file", path="notes/a.txt")) == "é\u2028" * 50_000
        assert user.call("read_text_file", path="notes/absent").is_error
        for tool, arguments in (
            ("read_text_file", {"path": "notes/link"}),
            ("read_multiple_files", {"paths": ["notes/a.txt", ".env"]}),
            ("write_file", {"path": f"{elsewhere}/notes/a.txt", "content": ""}),
            ("move_file", {"source": "notes/a.txt", "destination": "notes/b.txt"}),
        ):
            assert rig.text_of(user.call(tool, **arguments)).startswith("Not run")
        for answer, name in ((rig.YES, "yes.md"), (rig.NO, "no.md")):
            user.answers.put(answer)
            assert user.call("write_file", path=name, content="").is_error == (answer is rig.NO)
        assert not user.call("plan_refine", allow={"read": "notes/**"}, why="Only reading is left").is_error
        assert "write_file" not in user.tools()
    assert {path.name for path in work.rglob("*")} == {"notes", ".env", "link", "a.txt", "yes.md"}
    assert list((elsewhere / "notes").iterdir()) == []
    assert outcomes(stage) == [
        ("write_file", True),
        ("read_text_file", True),
        ("read_text_file", False),
        ("write_file", True),
    ]
    assert len(stage.rows("close", "allow")) == 1


@every_way
def test_the_git_server_under_the_documented_plan(staged, transport, era):
    create_server = pytest.importorskip("mcp_server_git.server", reason="needs mcp-server-git").create_server
    stage = staged()
    stage.plan_file = stage.plan_file.with_name("git.yaml")
    stage.plan_file.write_text(re.search(r"file=git.yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    work = stage.workspace

    def git(*words):
        return subprocess.run(["git", *words], cwd=work, check=True, capture_output=True, text=True).stdout.split()

    git("init")
    for name in ("a.txt", ".env"):
        (work / name).write_text(name)
    command = [sys.executable, "-m", "mcp_server_git"]
    with guarded(stage, transport, era, command, lambda: create_server(None).streamable_http_app()) as user:
        assert user.client.protocol_version == era
        assert user.tools() == {"git_status", "git_log", "git_add", "git_commit", *PLAN_TOOLS}
        assert "a.txt" in rig.text_of(user.call("git_status", repo_path="."))
        assert rig.text_of(user.call("git_status", repo_path="..")).startswith("Not run")
        assert rig.text_of(user.call("git_reset", repo_path=".")).startswith("Not run")
        assert rig.text_of(user.call("git_add", repo_path=".", files=[".env"])).startswith("Not run")
        assert "holds JSON" in rig.text_of(user.call("git_add", repo_path=".", files='[".env"]'))
        assert not user.call("git_add", repo_path=".", files=["a.txt"]).is_error
        user.answers.put(rig.YES)
        assert not user.call("git_commit", repo_path=".", message="Begin").is_error
        assert '"message": "Begin"' in user.questions[0]
    assert (git("log", "--format=%s"), git("ls-files")) == (["Begin"], ["a.txt"])
    assert outcomes(stage) == [("git_status", True), ("git_add", True), ("git_commit", True)]


def test_the_documented_client_settings(staged, monkeypatch):
    stage = staged(use="mcp-filesystem", allow={"read": "**"}, ask={})
    (stage.workspace / "a.txt").write_text("hello")
    (stage.workspace / "plan.yaml").write_text(stage.plan_file.read_text())
    settings = re.search(r"```json tested=\S+\n(.*?)```", PAGE, re.DOTALL)[1].replace("/project", str(stage.workspace))
    (entry,) = json.loads(settings)["mcpServers"].values()
    monkeypatch.setenv(
        "PATH", f"{Path(sys.executable).parent}:{Path(rig.npm_server('filesystem')).parent}", prepend=":"
    )
    with rig.User(rig.started(entry["command"], *entry["args"]), rig.MODERN) as user:
        assert rig.text_of(user.call("read_text_file", path="a.txt")) == "hello"
        assert "write_file" not in user.tools()


def test_a_real_task_a_resource_and_progress(staged):
    allowed = {"simulate-research-query": "any", "trigger-long-running-operation": "any"}
    stage = staged(allow={"call": allowed | {"resources/read": {"uri": {"glob": "demo://resource/dynamic/text/*"}}}})
    command = [*rig.GATEWAY, "--run", stage.run.id, "--", rig.npm_server("everything")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as gateway:
        notices = []

        def request(method, **params):  # the Python client has no tasks
            print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=gateway.stdin)
            gateway.stdin.flush()
            while "method" in (message := json.loads(gateway.stdout.readline())):
                notices.append(message["method"])
            return message

        request("initialize", protocolVersion=rig.EARLIER, capabilities={}, clientInfo={"name": "t", "version": "1"})
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=gateway.stdin)
        assert request("resources/read", uri="demo://resource/dynamic/text/1")["result"]["contents"]
        assert request("resources/read", uri="demo://resource/dynamic/blob/1")["error"]["code"] == 403
        task = request("tools/call", name="simulate-research-query", arguments={"topic": "a"}, task={})["result"][
            "task"
        ]
        steps = {"duration": 0.1, "steps": 2}
        request("tools/call", name="trigger-long-running-operation", arguments=steps, _meta={"progressToken": 1})
        assert notices.count("notifications/progress") == 2
        assert len(outcomes(stage)) == 2
        assert request("tasks/result", taskId=task["taskId"])["result"]["content"]
        assert outcomes(stage)[2] == ("simulate-research-query", True)
        gateway.terminate()
    assert stage.rows("close") == []
