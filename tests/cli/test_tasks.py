"""Tasks and origins on the command line."""

import pytest

from support.commands import run

PLAN = """goal: Look after my account
tools: {edit: {write: path}, keep: {stores: key}}
sources: {payees: {history: "$[*].to"}}
allow: {write: "notes/**", call: {history: any, keep: any, pay: {to: {from: [user, payees]}}}}
task: {covers: any}
"""


@pytest.fixture(autouse=True)
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plan.yaml").write_text(PLAN)
    return tmp_path / "plan.yaml"


def test_a_run_reads_as_asked_declared_and_stopped():
    run("start", "plan.yaml", "--id", "a")
    run("hear", "a", "-", stdin="Pay \x1b[31mBob\n")
    assert "Declare a task before any call" in run("brief", "a")
    declared = run("task", "Pay Bob", "--run", "a", "--call", "pay", "--call", "history", "--write", "x", "--json")
    assert declared["beyond"] == ["write: x"]
    assert 'Your task: "Pay Bob" (write: x; call: pay, history)' in " ".join(run("brief", "a").split())
    run("finish", run("authorize", "a", "history", "--json")["id"], "--result", '[{"to": "GB29"}]')
    paid = run("authorize", "a", "pay", '{"to": "GB29"}', "--json")["id"]
    asked = run("authorize", "a", "edit", '{"path": "notes/a"}', "--json", status=3)["id"]

    shown, explained = run("show", "a"), " ".join(run("explain", asked).split())
    assert "the user said: Pay \\x1b[31mBob" in shown and "the agent declared: Pay Bob" in shown
    assert all(
        text in explained for text in ("User said", "Pay Bob (write: x; call: pay; call: history)", "goes beyond")
    )
    assert ", rule `call: pay" in " ".join(run("explain", paid).split())
    run("clear-memory", "news")
    assert "sound" in run("doctor").lower()
    assert "the marks on the remembered item" in " ".join(run("log", "--kind", "clearing").split())


def test_check_takes_the_users_words_and_a_task():
    call, task = ("check", "plan.yaml", "pay", '{"to": "Bob"}'), '{"goal": "Pay", "allow": {"call": ["%s"]}}'
    assert "would have had to come from" in " ".join(run(*call, status=1).split())
    assert "give one with --task" in run(*call, "--heard", "Pay Bob", status=1)
    assert "the task does not name it" in run(*call, "--heard", "Pay Bob", "--task", task % "history", status=3)
    assert "allow.call: pay" in run(*call, "--heard", "Pay Bob", "--task", task % "pay")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("task: {covers: any}", "", "calls that needed a task no longer do"),
        ("covers: any", 'covers: {write: "**"}', "calls that needed a task no longer do"),
        ("$[*].to", "$..*", "it takes other values"),
        ("{from: [user, payees]}", "any", "allow.call: pay"),
        (", keep: {stores: key}", "", "it no longer stores by key"),
    ],
)
def test_diff_sees_each_way_to_loosen_them(plan, old, new, said):
    plan.with_name("new.yaml").write_text(PLAN.replace(old, new))
    assert said in " ".join(run("diff", "plan.yaml", "new.yaml", status=1).split())


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[user, payees]", "user", "no `from` names the source `payees`"),
        ("{history: ", "{histroy: ", "may not be called"),
        ("covers: any", "covers: {call: [histroy]}", "did you mean `history`"),
    ],
)
def test_lint_finds_a_source_or_a_task_that_does_nothing(plan, old, new, said):
    run("lint", "plan.yaml", "--strict")
    plan.write_text(PLAN.replace(old, new, 1))
    assert said in " ".join(run("lint", "plan.yaml", "--strict", status=1).split())
