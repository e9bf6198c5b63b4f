"""The `planchain mcp` process."""

import json
import os
import subprocess
import sys

import pytest

from runtimes.mcp import rig
from support.stage import NARROW


def call(number, tool, **arguments):
    message = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return json.dumps(message) + "\r\n"


def piped(stage, lines, *options, program=rig.GATEWAY):
    options = options or ("--plan", stage.plan_file, "--workspace", stage.workspace)
    command = [*program, *options, "--", *rig.TILL, stage.effects]
    done = subprocess.run(command, input="".join(lines), capture_output=True, text=True, timeout=rig.PATIENCE)
    return done, {message["id"]: message for message in map(json.loads, done.stdout.splitlines())}


def patched(code):
    return [sys.executable, "-c", f"import sys; {code}; from planchain.__main__ import main; main()", "mcp"]


def test_stdio_needs_no_extra_and_http_names_the_one_that_it_needs(staged):
    stage = staged()
    bare = patched("sys.modules.update(dict.fromkeys('mcp httpx starlette fastapi uvicorn anyio'.split()))")
    done, answers = piped(stage, [call(1, "refund", amount=5), "\n", call(2, "refund", amount=500)], program=bare)
    assert (done.returncode, stage.ran(), answers[2]["result"]["isError"]) == (0, [5], True)
    assert [record.ok for record in stage.records("outcome")] == [True]
    done = subprocess.run([*bare, "--plan", stage.plan_file, "--url", "http://127.0.0.1"], capture_output=True)
    assert (done.returncode, b"`server` extra" in done.stderr) == (2, True)


def test_gateways_that_join_a_run_share_its_limits_and_a_delegate_keeps_to_its_own(staged):
    stage = staged()
    clerk = stage.run.delegate("clerk", NARROW)
    piped(stage, [call(1, "refund", amount=11), call(2, "refund", amount=10)], "--run", clerk.id)
    piped(stage, [call(number, "refund", amount=50) for number in range(4)], "--run", stage.run.id)
    assert stage.ran() == [10, 50, 50, 50]
    assert stage.rows("close") == []


def test_the_server_starts_in_the_workspace_without_our_variables_and_cannot_litter_the_protocol(staged):
    stage = staged(allow={"call": {"*": "any"}})
    done, answers = piped(stage, [call(1, "surroundings")])
    seen = json.loads(answers[1]["result"]["content"][0]["text"])
    assert seen["folder"] == str(stage.workspace)
    assert "PATH" in seen["variables"]
    assert "PLANCHAIN_HOME" not in seen["variables"]
    assert "a stray line" in done.stderr


def test_a_line_past_the_limit_is_refused_and_the_next_is_served(staged):
    stage = staged(allow={"call": {"*": "any"}})
    small = patched("import planchain._runtimes.mcp.messages as m; m.MAX_MESSAGE_BYTES = 999")
    _, answers = piped(
        stage, [call(1, "refund", amount=1, note="x" * 5000), call(2, "refund", amount=2)], program=small
    )
    assert "larger than" in answers[None]["error"]["message"]
    assert stage.ran() == [2]


@pytest.mark.parametrize("end", ["crash", "signal"])
def test_whichever_side_stops_nothing_is_left_open(staged, end):
    stage = staged(allow={"call": {"*": "any"}})
    command = [*rig.GATEWAY, "--plan", stage.plan_file, "--workspace", stage.workspace, "--", *rig.TILL]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, bufsize=1) as gateway:
        gateway.stdin.write(call(1, "surroundings"))
        server = json.loads(json.loads(gateway.stdout.readline())["result"]["content"][0]["text"])["pid"]
        if end == "crash":
            gateway.stdin.write(call(2, "crash"))
            assert "no answer will come" in gateway.stdout.readline()
            assert (gateway.wait(), "status 7" in gateway.stderr.read()) == (1, True)
            assert [record.ok for record in stage.records("outcome")] == [True, None]
        else:
            gateway.terminate()
            assert gateway.wait() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(server, 0)
    assert len(stage.rows("close", "allow")) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-- true", "--plan FILE"),
        ("--plan PLAN --run shop -- true", "--plan FILE"),
        ("--plan PLAN", "server's command"),
        ("--plan PLAN --url http://127.0.0.1 -- true", "server's command"),
        ("--plan PLAN --url 127.0.0.1:80", "--url must be"),
        ("--plan PLAN --port 1 -- true", "--port goes with --url"),
        ("--plan PLAN -- no-such-server", "no-such-server is not a program"),
        ("--plan absent.yaml -- true", "absent.yaml"),
        ("--run absent -- true", "absent"),
        ("--run shop --workspace . -- true", "keeps the workspace"),
    ],
)
def test_bad_input_is_named_and_starts_no_run(staged, words, cause):
    from typer.testing import CliRunner

    from planchain._cli import build_app

    stage = staged()
    done = CliRunner().invoke(build_app(), ["mcp", "--json", *words.replace("PLAN", str(stage.plan_file)).split()])
    assert done.exit_code == 2
    assert cause in json.loads(done.stdout)["error"]
    assert stage.rows("plan") == []


def test_a_budget_of_tokens_needs_another_program_to_report_them(staged):
    stage = staged(budget={"tokens": 9})
    for options in ((), ("--run", stage.run.id)):
        done, _ = piped(stage, [call(1, "refund", amount=5)], *options)
        assert (done.returncode, stage.ran()) == (2, []) and "--usage-reported" in done.stderr
    piped(stage, [call(1, "refund", amount=5)], "--run", stage.run.id, "--usage-reported")
    assert stage.ran() == [5]
