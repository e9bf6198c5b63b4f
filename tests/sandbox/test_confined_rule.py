"""Which lines a `confined` rule admits, and which run outside beside it. No line here is executed."""

import os
import subprocess

import pytest

from planchain import Ledger, PlanError, Refused
from planchain._authoring.lint import lint_plan
from planchain._effects.attempts import observe
from support.effects import make_files

PLAIN = [
    "git {fetch,pull,status,reset}",
    "kubectl get",
    "gh pr view",
    "cd",
    "head",
    "python3",
    "./tool.sh",
    "cp",
    "export",
]
PLAN = {
    "goal": "Work",
    "tools": {"bash": {"shell": "command"}},
    "allow": {"read": "**", "write": "**", "shell": [{"confined": "*"}, *PLAIN]},
    "ask": {"shell": ["git push", {"confined": "git reset --hard"}]},
    "deny": {"read": "**/.env", "write": "tool.sh", "shell": "sudo"},
}


@pytest.fixture
def work(tmp_path):
    make_files(work := tmp_path / "work", {".env": "A=1", "src/a.py": "", "tool.sh": ""})
    subprocess.run(["git", "init", "-q", work], check=True)
    return work


@pytest.fixture
def start(tmp_path, work):
    with Ledger(tmp_path / "ledger") as ledger:
        yield lambda **changes: ledger.start(PLAN | changes, workspace=work)


def judged(run, line, can_confine=True):
    decision = run.authorize("bash", {"command": line}, can_confine=can_confine)
    assert run.check("bash", {"command": line}, can_confine=can_confine).confined == decision.confined
    return decision.code, "confined" if decision.confined else "outside"


@pytest.mark.parametrize(
    "line",
    [
        "make",
        "CI=1 npm test",
        "for f in src/*; do wc -l $f; done",
        "$TOOL $(cat list) | xargs rm",
        "grep -r A .",
        "head /etc/os-release",
        "prettier --write .",
        "cat /etc/os-release > /tmp/os",
        "curl -s http://127.0.0.1:8000/health",
        "git fetch && make",
        "git fetch --upload-pack=./x origin",
        "git fetch --upl ./x origin",
        "git fetch helper::origin",
        'git fetch "$REMOTE"',
        "git pull -s mine",
        "kubectl get pods --kubeconfig=mine.yaml",
        "kubectl get pods -s https://other.example",
        "export GIT_SSH=./x; git fetch",
        "python3 src/a.py",
        "cp src/a.py HEAD && git status",
        "cp src/a.py src/config && cd src && git status",
        "git pull && git -C src status",
    ],
)
def test_a_line_with_no_sure_plain_rule_runs_confined_or_not_at_all(start, line):
    run = start()
    assert judged(run, line) == ("ok", "confined")
    assert judged(run, line, can_confine=False)[0] in ("out_of_scope", "unreadable", "denied")


@pytest.mark.parametrize(
    "line", ["git fetch origin", "cd src && git pull", "kubectl get pods -n a | head -3", "gh pr view 1", "./tool.sh"]
)
def test_a_line_of_plain_commands_runs_outside(start, line):
    assert judged(start(), line) == judged(start(), line, can_confine=False) == ("ok", "outside")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("git push", ("needs_approval", "outside")),
        ("git reset --hard", ("needs_approval", "confined")),
        ("for b in a b; do git push origin $b; done", ("needs_approval", "confined")),
        ("while true; do sudo id; done", ("denied", "confined")),
        ("base64 .env", ("denied", "confined")),
        ("planchain approve 1234", ("denied", "confined")),
        ("curl https://other.example", ("out_of_scope", "confined")),
    ],
)
def test_restrictions_hold_for_what_can_be_read(start, line, expected):
    assert judged(start(), line) == expected


@pytest.mark.parametrize(
    ("files", "line"),
    [
        ({"src/.git/config": ""}, "cd src && git fetch"),
        ({"src/.git/config": ""}, "git -C src fetch"),
        ({"src/HEAD": "ref: refs/heads/main"}, "cd src && gh pr view"),
        ({".git/commondir": "../src"}, "git fetch"),
        ({".git/config": "[core]\n\thooksPath = .husky/_\n"}, "git fetch"),
        ({".git/hooks/post-merge": "make"}, "git pull"),
        ({"bin/git": ""}, "git fetch"),
        ({"bin/ssh": ""}, "git fetch"),
    ],
)
def test_a_file_that_chooses_what_runs_keeps_a_line_inside(start, work, monkeypatch, files, line):
    monkeypatch.setenv("PATH", f"{work}/bin:{os.environ['PATH']}")
    run = start()
    assert judged(run, line) == ("ok", "outside")
    make_files(work, files)
    for name in files:
        (work / name).chmod(0o755)
    assert judged(run, line) == ("ok", "confined")
    assert "outside the sandbox, and " in run.check("bash", {"command": line}).message


@pytest.mark.parametrize(
    ("variable", "value", "line"),
    [
        ("KUBECONFIG", "/absent:{}/config.yml", "kubectl get pods"),
        ("AWS_CONFIG_FILE", "{}/config.yml", "kubectl get pods"),  # which may log in through `aws`
        ("GH_CONFIG_DIR", "{}", "gh pr view"),
    ],
)
def test_settings_that_the_agent_may_write_keep_a_line_inside(start, work, monkeypatch, variable, value, line):
    run = start()
    for folder, place in ((work.parent / "home", "outside"), (work / "src", "confined")):
        make_files(folder, {"config.yml": ""})
        monkeypatch.setenv(variable, value.format(folder))
        assert judged(run, line) == ("ok", place)


def test_a_repository_in_the_index_keeps_git_inside(start, work):
    make_files(work, {"src/.git/config": ""})
    subprocess.run(["git", "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},src"], cwd=work, check=True)
    assert judged(start(), "git status") == ("ok", "confined")


def test_a_narrower_confined_rule_admits_only_its_commands(start):
    run = start(allow={"shell": [{"confined": ["pytest", {"exact": "make"}]}]})
    codes = [judged(run, line)[0] for line in ("pytest -q", "make", "make clean", "for a in b; do pytest; done")]
    assert codes == ["ok", "ok", "out_of_scope", "unreadable"]


def test_a_child_cannot_take_a_command_out_of_the_sandbox(start):
    run = start()
    with pytest.raises(Refused, match="pytest") as refused:
        run.delegate("a", {"allow": {"shell": "pytest"}})
    assert refused.value.code == "widens"
    child = run.delegate("b", {"allow": {"shell": [{"confined": ["pytest", "git fetch"]}]}})
    assert judged(child, "git fetch") == ("ok", "confined")
    assert judged(child, "make")[0] == "out_of_scope"
    with pytest.raises(Refused):
        child.refine({"allow": {"shell": {"confined": "*"}}})


@pytest.mark.parametrize(
    "changes",
    [
        {"deny": {"shell": {"confined": "rm"}}},
        {"allow": {"shell": {"confined": []}}},
        {"allow": {"shell": {"confined": "*", "env": "$A"}}},
        {"allow": {"shell": {"exact": "a", "env": "A"}}},
    ],
)
def test_a_misplaced_confined_is_an_error(start, changes):
    with pytest.raises(PlanError):
        start(**changes)


def test_a_grant_for_a_confined_line_keeps_it_confined(tmp_path, work):
    with Ledger(tmp_path / "ledger") as ledger:
        run = ledger.start(PLAN | {"allow": {"shell": {"confined": "pytest"}}, "otherwise": "ask"}, workspace=work)
        ledger.grant(run.authorize("bash", {"command": "tflint"}, can_confine=True).id)
        assert judged(run, "tflint") == ("ok", "confined")


def test_lint_warns_only_of_the_interpreter_that_cannot_run_outside(work):
    remarks = lint_plan(PLAN, str(work), 0)
    assert [remark.code for remark in remarks if "python" in remark.message] == ["always_confined"]
    assert not any(remark.level == "error" for remark in remarks)


@pytest.mark.parametrize("line", ["git status | head src/a.py", "head /etc/hosts", "cp -r src /tmp/copy", "cd /usr"])
def test_a_line_that_runs_outside_is_read_as_if_there_were_no_sandbox(start, line):
    lineage = start(
        allow=PLAN["allow"] | {"read": "/**", "write": ["**", "/tmp/copy/**"]}, deny={"shell": "sudo"}
    )._lineage()
    offered, plain = (observe(lineage, "bash", {"command": line}, can_confine=offer) for offer in (True, False))
    assert (offered.facts, offered.reading.effects) == (plain.facts, plain.reading.effects)
