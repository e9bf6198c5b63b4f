"""`init`, `check`, `test` and `diff`, as a person runs them."""

import json

import pytest

from support.plans import EXAMPLES, TEMPLATES, planchain_cli, write

PLAN = """\
goal: Deploy
expires: 1h
tools: {bash: {shell: command}}
allow:
  read: ["**"]
  write: ["deploy/**"]
  shell: [cd, terraform, grep, echo]
  call: {pay: {amount: {min: 0, max: 50}}, lookup: any}
ask: {shell: [git push]}
deny:
  read: ["**/.env"]
  shell: [terraform destroy]
steps: {runs: {shell: terraform, max_calls: 5}}
budget: {usd: 5}
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, PLAN, "deploy.yaml")
    return tmp_path


def as_json(*words):
    result = planchain_cli(*words, "--json")
    return result.exit_code, json.loads(result.stdout)


@pytest.mark.parametrize("plan", [plan for plan in EXAMPLES + TEMPLATES if "  #: " not in plan.read_text()], ids=str)
def test_our_plans_pass_their_tests_and_lint(plan):
    status, report = as_json("test", plan)
    assert [test for test in report["tests"] if test["failure"]] == []
    assert status == 0
    assert report["passed"] >= 3
    status, report = as_json("lint", plan)
    assert {remark["code"] for remark in report["remarks"]} <= {"interpreter"}


@pytest.mark.parametrize("options", [(), ("--template", "coding"), ("--template", "Read-Only")])
def test_init_writes_a_plan_and_never_overwrites(workspace, options):
    assert planchain_cli("init", *options).exit_code == 0
    assert planchain_cli("test", "plan.yaml").exit_code == 0
    assert planchain_cli("init", "-", *options).stdout == (workspace / "plan.yaml").read_text()
    refused = planchain_cli("init", "deploy.yaml", *options)
    assert (refused.exit_code, (workspace / "deploy.yaml").read_text()) == (2, PLAN)
    assert "already exists" in refused.stderr


def test_check_explains_each_effect():
    command = "terraform plan > deploy/out && git push; terraform destroy; make"
    status, answer = as_json("check", "deploy.yaml", "bash", json.dumps({"command": command}))
    assert (status, answer["code"]) == (1, "denied")
    assert {e["effect"]: (e["verdict"], e["line"], e["steps"]) for e in answer["effects"]} == {
        "terraform plan": ("allow", 7, ["runs"]),
        "write deploy/out": ("allow", 6, []),
        "git push": ("ask", 9, []),
        "terraform destroy": ("deny", 12, ["runs"]),
        "make": ("deny", None, []),
    }


def test_check_names_the_file_beneath_a_folder(workspace):
    write(workspace, "", ".env")
    shown = planchain_cli("check", "deploy.yaml", "bash", '{"command": "grep -r x ."}').stdout
    assert "deploy.yaml:11: for read .env, deny.read: **/.env" in shown


@pytest.mark.parametrize(
    ("call", "status"),
    [
        (("lookup",), 0),
        (("pay", '{"amount": 50.0}'), 0),
        (("pay", '{"amount": 50.00000000000000000001}'), 1),
        (("bash", '{"command": "echo x > deploy.yaml"}'), 1),
        (("bash", '{"command": "git push"}'), 3),
        *((("pay", bad), 2) for bad in ("[1]", "{", '{"amount": 1, "amount": 99}', "{amount:1}")),
    ],
)
def test_checks_exit_status(call, status):
    assert planchain_cli("check", "deploy.yaml", *call).exit_code == status


def test_check_prints_text_as_text_and_opens_no_ledger(workspace, monkeypatch):
    monkeypatch.setenv("PLANCHAIN_HOME", str(workspace / "home"))
    shown = planchain_cli("check", "deploy.yaml", "[red]\x1b[2J").stdout
    assert "[red]\\x1b[2J" in shown
    assert "\x1b" not in shown
    assert not (workspace / "home").exists()


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_wrong_test_fails_with_its_line(workspace, mode):
    tests = """\
tests:
  - {deny: pay, args: {amount: 51}}
  - {allow: pay, args: {amount: 51}}
  - {deny: pay, args: {amount: 51}, code: denied}
"""
    status, report = as_json("test", write(workspace, f"{PLAN}mode: {mode}\n{tests}"))
    assert (status, [test["line"] for test in report["tests"] if test["failure"]]) == (1, [18, 19])


def test_a_plan_without_tests_does_not_pass():
    assert planchain_cli("test", "deploy.yaml").exit_code == 2


def test_a_given_call_must_be_allowed(workspace):
    result = planchain_cli("test", write(workspace, PLAN + "tests: {given: {call: wipe}, allow: lookup}"))
    assert result.exit_code == 1
    assert "under `given` was not allowed" in result.stdout


def test_diff_lists_what_is_dropped(workspace):
    child = "allow: {read: inherit, write: deploy/a/**, call: inherit}\ndeny: {read: b}\nbudget: {usd: 1}\nkeep: x"
    status, report = as_json("diff", "deploy.yaml", write(workspace, child))
    assert status == 0
    assert [(change["action"], change["key"], change["text"]) for change in report["changes"]] == [
        ("dropped", "allow.write", "deploy/**"),
        *(("dropped", "allow.shell", program) for program in ("cd", "terraform", "grep", "echo")),
        ("dropped", "ask.shell", "git push"),
        ("narrows", "allow.write", "deploy/a/**"),
        ("restricts", "deny.read", "b"),
        ("restricts", "budget.usd", "1 (was 5)"),
    ]


def test_diff_gives_a_true_example_of_each_widening(workspace):
    child = write(workspace, "allow: {write: '**', call: {pay: {amount: {min: 0, max: 60}}}}\nexpires: 2h\ndelegate: 4")
    status, report = as_json("diff", "deploy.yaml", child)
    examples = {change["key"]: change["example"] for change in report["changes"] if change["action"] == "widens"}
    assert (status, report["code"]) == (1, "widens")
    assert examples.keys() == {"allow.write", "allow.call", "expires", "delegate"}
    assert not examples["allow.write"]["write"].startswith("deploy/")
    assert 50 < examples["allow.call"]["args"]["amount"] <= 60
    assert "+ widens     allow.write: **  (such as {write: " in planchain_cli("diff", "deploy.yaml", child).stdout


def test_diff_reads_a_delegation_as_one(workspace):
    child = write(workspace, "delegate: 3")
    assert planchain_cli("diff", "deploy.yaml", child).exit_code == 0
    assert planchain_cli("diff", "deploy.yaml", child, "--delegation").exit_code == 1


@pytest.mark.parametrize("words", [("check", "plan.yaml", "t"), ("test", "plan.yaml"), ("lint", "plan.yaml")])
def test_a_malformed_plan_is_bad_input(workspace, words):
    write(workspace, "goal: g\nalow: {}")
    result = planchain_cli(*words)
    assert (result.exit_code, result.stderr) == (2, "error: plan.yaml:2: `alow`: did you mean `allow`?\n")
