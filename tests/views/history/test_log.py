import json
import signal
from contextlib import ExitStack
from decimal import Decimal

import pytest

from planchain import Ledger
from support.servers import ThreadServer
from support.stories import answer, cli, spawn

MONDAY, TUESDAY, WEDNESDAY = range(13), range(13, 28), range(28, 30)


@pytest.mark.parametrize(
    ("words", "entries"),
    [
        ("", range(30)),
        ("--run tuesday", TUESDAY),
        ("--run tuesday/helper", [15, 16, 17]),
        ("--agent tuesday/helper", [15, 16, 17]),
        ("--agent helper", [15, 16, 17]),
        ("--agent monday", MONDAY),
        ("--run monday --agent helper", []),
        ("--tool wire", [9, 29]),
        ("--tool Wire", []),
        ("--verdict allow", [1, 3, 5, 7, 15, 23, 29]),
        ("--verdict Denied", [9, 16, 17, 24]),
        ("--verdict ask", [18, 19, 20, 25]),
        ("--verdict allow --kind approval", [21, 22]),
        ("--kind plan,close --kind revocation", [0, 12, 13, 27, 28]),
        ("--kind call --verdict deny --tool refund --run tuesday", [16, 24]),
        ("--since 2026-03-11Z", [*TUESDAY, *WEDNESDAY]),
        ("--until 2026-03-11Z", [*MONDAY, *TUESDAY]),
        ("--since 2026-03-10T09:00:01Z --until 2026-03-10T09:00:06Z", [2, 3, 4, 5]),
        ("--last 2 --verdict deny", [17, 24]),
        ("--last 1 --agent helper", [17]),
        ("--last 0", []),
    ],
)
def test_each_filter(place, words, entries):
    assert [line["entry"] for line in answer("log", *place, *words.split())] == list(entries)


def test_a_json_line_has_the_whole_entry(drift):
    (line,) = answer("log", *drift.live, "--verdict", "deny", "--tool", "bash")
    assert line.pop("signer").startswith("did:key:z6Mk")
    assert line == {
        "entry": 16,
        "id": drift.destroy.id,
        "time": "2026-03-10T09:01:08.000Z",
        "run": "PR-42",
        "agent": "PR-42",
        "kind": "action",
        "verdict": "deny",
        "code": "denied",
        "parent": answer("log", *drift.live, "--kind", "refinement")[0]["id"],
        "tool": "bash",
        "args": {"command": "terraform plan && terraform destroy"},
        "why": "It looks unused",
        "evidence": [drift.read.id, {"uri": "https://example.com/runbook", "date": "2026-03-01"}],
    }


def test_json_keeps_numbers_exact_and_marks_hidden_arguments(tmp_path):
    plan = {"goal": "Pay", "tools": {"pay": {"secret": "card"}}, "allow": {"call": {"pay": "any"}}}
    with Ledger() as ledger:
        args = {"amount": Decimal("0.12345678901234567890123"), "card": "4111"}
        ledger.start(plan, workspace=tmp_path).authorize("pay", args)
    shown = answer("log", "--tool", "pay")[0]["args"]
    assert (shown["amount"], list(shown["card"])) == (args["amount"], ["$digest"])


def test_lines_for_people(drift):
    assert cli("log", *drift.live, "--agent", "tester", "--kind", "action").stdout.splitlines() == [
        f'2026-03-10T09:00:31Z  {drift.test.id[:12]}  allow       PR-42/tester  bash {{command: "pytest -q"}}',
        f"2026-03-10T09:00:50Z  {drift.outside.id[:12]}  deny        PR-42/tester  "
        'edit_file {path: "deploy/prod/main.tf"}  [out_of_scope]',
    ]
    nothing = cli("log", *drift.live, "--tool", "none")
    assert (nothing.exit_code, nothing.stdout, nothing.stderr) == (0, "", "No entry matches.\n")


@pytest.mark.parametrize("through", ["folder", "server"])
def test_follow_prints_each_new_match_once_and_ends_quietly(tmp_path, capfd, through):
    with ExitStack() as stack:
        location = tmp_path / "ledger"
        if through == "server":
            location = stack.enter_context(ThreadServer(location)).url
        plan = {"goal": "Count", "allow": {"call": {"ok": "any"}}}
        run = stack.enter_context(Ledger(location, durability="process")).start(plan, workspace=tmp_path)
        for number in (0, 1):
            run.authorize("no", {"number": number})
        # A shell's background job ignores SIGINT, and so would its children.
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        log = stack.enter_context(spawn("log", "--ledger", location, "-f", "-n", 1, "--verdict", "deny", "--json"))
        stack.callback(log.kill)
        for numbers in ([], [2], [3, 4, 5]):
            for number in numbers:
                run.authorize("ok")
                run.authorize("no", {"number": number})
            for number in numbers or [1]:
                assert json.loads(log.stdout.readline())["args"] == {"number": number}
        log.send_signal(signal.SIGINT)
        assert (log.stdout.read(), log.wait()) == ("", 130)
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["log", "--verdict", "maybe"], "write one of allow, ask, deny"),
        (["log", "--verdict", ""], "write one of allow, ask, deny"),
        (["log", "--kind", "calls"], "is not a kind of record"),
        (["log", "--run", "friday"], "there is no run 'friday'"),
        (["log", "--run", ""], "cannot be empty"),
        (["log", "--run", "tuesday/helper", "--agent", "other"], "already names an agent"),
        (["log", "--since", "today", "--until", "2 days ago"], "is later than"),
        (["log", "--follow", "--until", "now"], "--follow reads a live ledger"),
        (["show", "friday"], "there is no run 'friday'"),
        (["show", ""], "there is no run ''"),
        (["report", "--run", ""], "there is no run ''"),
        (["explain"], "give either an ID or --entry"),
        (["explain", "3f9a"], "at least its first 8"),
        (["explain", "00000000"], "no record has the id"),
        (["explain", "--entry", "30"], "there is no entry 30"),
    ],
)
def test_bad_input_names_its_cause(place, words, cause):
    result = cli(*words, *place)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
