import json
import os
import pty
import subprocess
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from planchain._cli import build_app
from support import ROOT
from support.ledgers import CLI, planchain

APP = build_app()
PLAN = {
    "goal": "Refund",
    "allow": {"call": {"refund": {"amount": {"min": 0, "max": 50}}}},
    "ask": {"call": {"refund": {"amount": {"min": 51, "max": 500}}}},
}


def run(*words, status=0, stdin=None):
    result = CliRunner().invoke(APP, [str(word) for word in words], input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in words else result.output


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def started():
    run("start", json.dumps(PLAN), "--id", "r")


def ask(amount=120, *more):
    return run("authorize", "r", "refund", json.dumps({"amount": amount}), "--json", *more, status=3)["id"]


def every_command(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from every_command(command, (*path, name))
        elif not command.hidden:
            yield " ".join((*path, name)), command


def test_the_demo_tells_the_whole_story():
    scenes = run("demo", "--json")
    stopped = ["off_task", "out_of_scope", "ok", "off_task", "off_task"]
    assert [scene["code"] for scene in scenes] == [*["ok"] * 7, *stopped, "verified", "failed"]
    assert 'The user said: "Merge the duplicate staging modules' in run("demo")
    assert not list(Path(os.environ["PLANCHAIN_HOME"]).iterdir())


def test_a_run_from_start_to_audit(started):
    allowed = run("authorize", "r", "refund", "-", "--json", stdin='{"amount": 50.0}')
    run("finish", allowed["id"][:8])
    assert "already reported" in run("finish", allowed["id"], status=1)
    assert (
        run("authorize", "r", "refund", '{"amount": 500.0000000000000001}', "--json", status=1)["code"]
        == "out_of_scope"
    )
    assert run("delegate", "r", "helper") == "r/helper\n"
    refused = run("refine", "r", '{"allow": {"read": "a"}}', "--json", status=1)
    assert (refused["code"], refused["example"]) == ("widens", {"read": "a"})
    run("spend", "r", "--tokens", 5, "--usd", "0.1")
    run("revoke", "r/helper")
    assert "has been revoked" in run("brief", "r/helper")
    run("close", "r")
    Path("trust").write_text(run("trust"))
    Path("head").write_text(run("checkpoint"))
    run("export", "log")
    result = run("verify", "log", "--trust", "trust", "--checkpoint", "head", "--json")
    assert (result["ok"], result["entries"], result["unchecked"]) == (True, 10, {})
    assert "Not checked: No earlier checkpoint" in planchain("verify", "log", "--trust", "trust", "--jobs", 2).stdout
    Path("log").write_bytes(Path("log").read_bytes().replace(b"helper", b"hacker", 1))
    assert run("verify", "log", "--trust", "trust", "--json", status=1)["entry"] == 5


def test_pending_shows_what_an_approver_needs(started):
    waiting = ask(120, "--why", "\x1b[2J[red]fine")
    shown = run("pending")
    for expected in (waiting[:12], "amount: 120", 'required by "Refund"', r"unverified) \x1b[2J[red]fine"):
        assert expected in shown
    assert "amount: 120" in run("approve", waiting[:12])
    run("authorize", "r", "refund", '{"amount": 120}')
    run("reject", ask())
    assert "A person rejected" in run("authorize", "r", "refund", '{"amount": 120}', status=1)
    assert run("pending", "--json") == []


def test_a_refusal_says_what_could_be_asked_for(started):
    refusal = run("authorize", "r", "refund", '{"amount": 900}', "--json", status=1)["message"]
    allowed, asked = "refund {amount: {min: 0, max: 50}}", "refund {amount: {min: 51, max: 500}}"
    assert f"{allowed}. With a person's approval, you may call: {asked}." in refusal
    assert "approval, you may" not in run("authorize", "r", "mail", status=1)


def test_a_ledger_is_empty_between_install_and_the_first_conversation(tmp_path):
    assert "`planchain install`" in run("log", status=2)
    run("init", "--template", "coding")
    run("install", "claude-code", "--scope", "project")
    assert (run("show"), run("pending", "--json"), run("log")) == ("No run has started.\n", [], "No entry matches.\n")
    (Path(os.environ["PLANCHAIN_HOME"]) / "ledger.db").unlink()
    assert "there is no ledger in" in run("log", status=2)


def test_requests_and_grants(started):
    asked = run("request", "r", '{"allow": {"call": {"mail": "any"}}}', "--json", status=3)
    assert "allow call: mail" in run("approve", asked["id"])
    refused = run("authorize", "r", "look", '{"folder": "inbox"}', "--json", status=1)
    assert "look {folder: inbox}" in run("grant", refused["id"])
    run("authorize", "r", "mail")
    run("authorize", "r", "look", '{"folder": "inbox"}')


def test_a_grant_is_widened_only_as_asked(started):
    refused = run("authorize", "r", "pay", '{"order": 7012, "amount": 20}', "--json", status=1)["id"]
    assert "NAME=VALUE" in run("grant", refused, "--widen", "amount", status=2)
    granted = run("grant", refused, "--widen", "amount={min: 0, max: 20}", "--json")
    assert granted["changes"] == ["allow call: pay {order: 7012, amount: {min: 0, max: 20}}"]


def test_a_person_at_a_terminal_is_asked_even_for_json(started):
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    answer = subprocess.run([CLI, "approve", ask(), "--json"], stdin=theirs, capture_output=True, text=True)
    assert (json.loads(answer.stdout)["code"], "amount: 120" in answer.stderr) == ("rejected", True)
    assert len(run("pending", "--json")) == 1


@pytest.mark.parametrize("words", [("--run", "r", "--ledger", ""), ("--older-than", "0m")])
def test_a_slip_erases_nothing(started, words):
    ask()
    run("erase", *words, status=2)
    assert run("pending", "--json")[0]["args"] == {"amount": 120}


def test_a_file_is_replaced_only_by_one_of_its_kind(started):
    allowed = run("authorize", "r", "refund", '{"amount": 1}', "--json")["id"]
    writers = [("export",), ("backup",), ("prove", allowed, "-o"), ("report", "--html"), ("pending", ask(), "--save")]
    writers.append(("sign", "4", "-o"))
    run("init", "plan.yaml")
    for number, words in enumerate(writers):
        run(*words, number)
        run(*words, number)
        for other in ("plan.yaml", *map(str, range(number))):
            before = Path(other).read_bytes()
            assert "would overwrite" in run(*words, other, status=2)
            assert Path(other).read_bytes() == before


def test_an_approver_signs_on_another_machine(tmp_path):
    key = run("keys", "new", "approver", "--ledger", tmp_path / "laptop", "--json")
    assert run("keys", "--ledger", tmp_path / "laptop", "--json") == {"approver": key["key"]}
    run("start", json.dumps(PLAN | {"approvers": key["key"]}), "--id", "r")
    run("refine", "r", '{"goal": "Only order 7"}')
    run("pending", waiting := ask(), "--save", "question")
    assert "has no right" in run("approve", waiting, status=1)
    shown = planchain("sign", "question", "--key", key["file"], env={**os.environ, "PLANCHAIN_HOME": "/nowhere"}).stdout
    assert "amount: 120" in shown and "Refund → Only order 7" in shown
    assert "holds an approval" in run("reject", "question.answer", status=2)
    run("approve", "question.answer")
    run("authorize", "r", "refund", '{"amount": 120}')
    assert "Already approved by" in run("approve", "question.answer")
    ask()  # the same file approves nothing a second time


def test_a_question_file_cannot_show_one_call_and_sign_another(started):
    for name, amount in (("small", 60), ("large", 500)):
        run("pending", ask(amount), "--save", name)
    forged = json.loads(Path("large").read_text()) | {"detail": json.loads(Path("small").read_text())["detail"]}
    Path("forged").write_text(json.dumps(forged))
    assert "not the one that its record commits to" in run("sign", "forged", status=2)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["start", "absent.yaml"], "absent.yaml"),
        (["start", '{"goal": "x", "alow": {}}'], "did you mean `allow`"),
        (["authorize", "nobody", "refund"], "no run 'nobody'"),
        (["authorize", "r", "refund", "{"], "valid JSON"),
        (["authorize", "r", "refund", "[]"], "JSON object"),
        (["authorize", "r", "refund", '{"amount": 1, "amount": 99}'], "appears twice"),
        (["authorize", "r", "refund", "--context", "model"], "NAME=VALUE"),
        (["spend", "r", "--usd", "ten"], "--usd"),
        (["spend", "r", "--usd", "NaN"], "usd must be"),
        (["export", "log", "--ledger", "typo"], "there is no ledger in"),
        (["verify", "absent", "--trust", "absent"], "No such file"),
        (["approve", "12345678", "--key", "absent.pem"], "cannot read the key"),
        (["learn", "r", "--ledger", "typo"], "there is no ledger in"),
        (["trust", "--ledger", "typo"], "there is no ledger in"),
        (["log", "--bogus"], "No such option"),
        (["install", "claude"], "'RUNTIME': 'claude' is not one of"),
        (["explain", "2"], "give --entry 2"),
        (["pending", "--ledger", "127.0.0.1:8750"], "write http://127.0.0.1:8750,"),
        (["keys", "new", "worker", "--ledger", "ledger.example:8750"], "write https://ledger.example:8750,"),
        (["start", '{"goal": "x", "params": {"customer": "text"}}'], "--param NAME=VALUE"),
        (["verify", "log"], "Missing option"),
        (["keys", "new"], "Missing argument"),
        (["keys", "new", "../x"], "cannot name a key"),
        (["keys", "new", "owner"], "already a key"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(started, words, cause):
    assert cause in run(*words, status=2)
    assert cause in run(*words, "--json", status=2)["error"]


@pytest.mark.parametrize("content", [b"", b"\xff\xfe#\x00", b"hello\n"])
def test_a_file_of_the_wrong_kind_is_named(started, content):
    Path("trust").write_text(run("trust"))
    Path("odd").write_bytes(content)
    run("export", "log")
    for words in (["--trust", "odd"], ["--trust", "trust", "--checkpoint", "odd"]):
        assert run("verify", "log", *words, "--json", status=2)["error"].startswith("odd")


def test_an_export_in_place_of_the_trust_file_is_named(started):
    Path("trust").write_text(run("trust"))
    run("export", "log")
    assert "log is an export" in run("verify", "trust", "--trust", "log", status=2)


@pytest.mark.parametrize("field", [{"quorum": 1e999}, {"lapses": "0001-01-01T00:00:00+23:00"}])
def test_a_question_file_with_a_number_out_of_range(started, field):
    run("pending", ask(), "--save", "question")
    Path("question").write_text(json.dumps(json.loads(Path("question").read_text()) | field))
    assert "not a whole question" in run("sign", "question", status=2)


def test_no_output_takes_the_place_of_a_key_a_ledger_or_a_pipe(started):
    allowed, waiting = run("authorize", "r", "refund", '{"amount": 1}', "--json")["id"], ask()
    run("pending", waiting, "--save", "question")
    key = Path(run("keys", "new", "spare", "--ledger", "laptop", "--json")["file"])
    Path("link").symlink_to(key)
    os.mkfifo("pipe")
    before, database = key.read_bytes(), Path(os.environ["PLANCHAIN_HOME"]) / "ledger.db"
    writers = (["export"], ["prove", allowed, "-o"], ["pending", waiting, "--save"], ["sign", "question", "-o"])
    for words in (*writers, ["report", "--html"]):
        for target in (key, "link", database, "pipe", "-", "absent/file"):
            assert str(target) in run(*words, target, "--json", status=2)["error"]
    assert key.read_bytes() == before and Path("pipe").is_fifo()


def test_an_option_before_a_keys_command_is_not_dropped(started):
    before = run("trust")
    assert "after `rotate`" in run("keys", "--ledger", "other", "rotate", "owner", status=2)
    assert run("trust") == before


def test_check_reads_arguments_as_authorize_does():
    Path("plan.json").write_text(json.dumps({"goal": "g", "allow": {"call": {"look": "any"}}}))
    run("check", "plan.json", "look", "-", stdin='{"a": 1}')
    assert run("check", "plan.json", "look", '{"a": NaN}', "--json", status=1)["code"] == "unreadable"


def test_every_command_has_an_example_and_is_documented():
    manual = (ROOT / "docs/cli.md").read_text()
    for name, command in every_command(get_command(APP)):
        assert f"planchain {name}" in command.help, name
        assert f"`{name}" in manual, name
