"""What confined code leaves behind, or does meanwhile, must not get out through a line of plain commands."""

import os
import subprocess
import time

import pytest

from planchain import PlanchainError
from planchain._api.shell import sandbox_of
from planchain._effects.running import has_confined_process
from planchain._sandbox.sandbox import Line
from support.effects import make_files
from support.sandbox import PLAN, SECRET, eventually, python

PLAIN = ["git {add,branch,checkout,commit,diff,fetch,log,merge,pull,stash,status,switch}", "{cat,cd,echo,gh,sleep}"]
ALLOW = PLAN["allow"] | {"shell": [{"confined": "*"}, *PLAIN]}
WAIT = "until [ -e go ]; do sleep 0.05; done"


@pytest.fixture
def run(confined, project):
    git(project, "remote add origin https://git.example/a")
    return confined(allow=ALLOW, ask={"shell": "git push"}, otherwise="ask")


def git(project, words):
    return subprocess.run(f"git {words}", shell=True, cwd=project, check=True, capture_output=True, text=True).stdout


def place(run, line):
    decision = run.check("planchain.shell", {"command": line}, can_confine=True)
    return decision.verdict, "inside" if decision.confined else "outside"


@pytest.mark.parametrize(
    "line",
    [
        "git status",
        "git diff",  # the tracked secret is as git has it
        "git commit -am Second",
        "git checkout -b new",
        "git switch -c new",
        "git stash list",
        "git fetch origin main",
        "git pull",
        "cat src/app.py",
        "sleep 1 && gh run list",
    ],
)
def test_what_nothing_can_have_prepared_runs_outside(run, line):
    assert place(run, line) == ("allow", "outside")


@pytest.mark.parametrize(
    "line",
    [
        "git stash",
        "git stash pop",
        "git switch other",
        "git checkout -b new other",
        "git merge other",
        "git pull . other",
        "git branch -u other && git pull",
        "git fetch ../beside",
        "git fetch src",
        "git add -A",
        "sleep 1; cat src/app.py",
    ],
)
def test_what_confined_code_could_have_prepared_runs_inside(run, line):
    assert place(run, line) == ("allow", "inside")


def test_a_pull_from_a_branch_of_the_same_repository_runs_inside(run, project):
    git(project, "branch other && git branch -u other")
    assert place(run, "git pull") == ("allow", "inside")


def test_a_commit_made_inside_cannot_be_checked_out_over_a_locked_file(run, project):
    run.shell(
        "G=git; $G update-index --cacheinfo 100644,$(echo open | $G hash-object -w --stdin),deploy/prod/main.tf;"
        "$G branch other $($G commit-tree -m Other $($G write-tree)); $G reset -q"
    )
    assert "deploy/prod/**" in run.shell("git switch other").stderr
    assert (project / "deploy/prod/main.tf").read_text() == "locked\n"


def test_a_remote_branch_is_checked_out_inside(run, project):
    git(project, "update-ref refs/remotes/origin/topic HEAD")
    assert run.shell("git switch topic").returncode == 0
    assert git(project, "branch --show-current") == "topic\n"


def test_a_secret_entered_in_the_index_is_not_shown(run):
    run.shell("G=git; $G update-index --add --cacheinfo 100644,$(echo | $G hash-object -w --stdin),.env")
    assert SECRET not in run.shell("git diff").stdout


def test_a_secret_that_is_no_longer_ignored_is_not_added(run, project):
    make_files(project, {".gitignore": "/.env\n"})
    assert place(run, "git add -A") == ("allow", "outside")
    run.shell("echo > .gitignore && git add -A")
    run.shell("git add -A")
    assert ".env" not in git(project, "ls-files").split()


def test_git_writes_through_no_symlink(run, project, home):
    told = run.shell(f"L=ln; $L -sf {home}/a .git/COMMIT_EDITMSG; $L -sf {home}/b .git/logs/HEAD").stderr
    assert "COMMIT_EDITMSG, so it was moved" in told
    run.shell("git commit --allow-empty -m Second")
    assert not {"a", "b"} & set(os.listdir(home))


@pytest.mark.parametrize(
    ("name", "text"),
    [(".git/remotes/up", "URL: https://other.example\n"), (".git/config", '[filter "a"]\nclean = python -m strip\n')],
)
def test_an_address_or_a_program_that_git_would_take_up_keeps_it_inside(run, project, name, text):
    make_files(project, {name: text})
    assert place(run, "git fetch") == ("allow", "inside")


@pytest.mark.parametrize(
    ("script", "planted"),
    [
        ("git init -q --bare .git/objects/own; mkdir a; echo 'gitdir: ../.git/objects/own' > a/.git", "a/.git"),
        ("echo ../../../other/.git/objects > .git/objects/info/alternates", ".git/objects/info/alternates"),
        ("rmdir .git/objects/pack; ln -s ../../../other/.git/objects/pack .git/objects/pack", ".git/objects/pack"),
        (
            f"mkdir -p a/.claude/plugins; cd a/.claude; touch plugins/{'a' * 255} settings.json",
            "a/.claude/settings.json",
        ),
        ("git init -q a; ln a/.git/config a/other", "a/.git/config"),
    ],
)
def test_nothing_is_planted_where_it_would_go_unseen(run, project, script, planted):
    make_files(project, {"plant.sh": script})
    assert "so it was moved to" in run.shell("sh plant.sh").stderr
    assert not os.path.lexists(project / planted)


def test_while_a_confined_process_runs_no_file_is_used_outside_unasked(run, confined, project):
    other = confined(allow=ALLOW)
    assert "no credentials" in other.shell(f"({WAIT}) & gh --help >/dev/null 2>&1 && false").stderr
    assert place(run, "cat src/app.py") == place(run, "git status") == ("allow", "inside")
    assert place(run, "cd src && gh pr list") == ("allow", "outside")
    assert place(run, "git commit -m Second && git push") == ("ask", "outside")
    asked = run.authorize("planchain.shell", {"command": "git fetch"}, can_confine=True)
    assert (asked.verdict, asked.confined, "a confined process" in asked.message) == ("ask", False, True)
    make_files(project, {"go": ""})
    eventually(lambda: place(run, "git fetch") == ("allow", "outside"))


def test_a_replaced_file_ends_the_processes_from_which_it_was_hidden(run, project):
    run.shell(f"({WAIT}) &")
    make_files(project, {"saved": SECRET})
    (project / "saved").rename(project / ".env")  # as an editor saves
    eventually(lambda: not has_confined_process(str(project)))
    assert ".env was replaced" in run.shell("true").stderr


@pytest.mark.parametrize(("setting", "stays"), [("branch.main.remote origin", True), ("core.pager less", False)])
def test_a_program_that_gets_into_replaced_settings_is_taken_out(run, project, setting, stays):
    run.shell(f"({WAIT}) &")
    git(project, f"config {setting}")
    eventually(lambda: not has_confined_process(str(project)))
    assert ("put back" not in run.shell("true").stderr) == stays
    assert (setting.replace(" ", "=") in git(project, "config --list")) == stays
    assert git(project, "remote") == "origin\n"


def test_only_a_narrower_view_ends_a_background_process(run, project):
    run.shell(f"({WAIT}) &")
    run.refine({"allow": {"read": "inherit", "write": "inherit", "shell": {"confined": "*"}}})
    assert run.shell("true").stderr == ""
    assert has_confined_process(str(project))
    run.refine({"allow": {"read": "inherit", "write": "docs/**", "shell": "inherit"}})
    eventually(lambda: not has_confined_process(str(project)))
    assert "the plan now allows less" in run.shell("true").stderr


def test_a_line_that_was_judged_does_not_start_once_its_run_has_ended(run, project):
    sandbox = sandbox_of(run)
    run.close()
    with open(os.devnull, "r+") as nothing, pytest.raises(PlanchainError, match="was not run"):
        sandbox.start(Line("touch late", None, str(project), os.environ, [nothing.fileno()] * 3, 0o22))
    assert not (project / "late").exists()


def test_planchains_own_environment_in_the_project_cannot_be_changed(confined, project, monkeypatch):
    make_files(project, {".venv/pyvenv.cfg": "home = /usr/bin\n", ".venv/bin/python": "-> /usr/bin/python3"})
    with monkeypatch.context() as patch:
        patch.setattr("sys.prefix", str(project / ".venv"))
        run = confined()
    for code in ("open('.venv/pyvenv.cfg', 'w')", "import os; os.remove('.venv/bin/python')"):
        assert "Read-only" in run.shell(python(code)).stderr


def test_the_folder_of_a_killed_sandbox_is_removed(confined, tmp_path):
    confined().shell("true")
    (running := tmp_path / "ledger/hooks/sandbox/running").joinpath("killed").mkdir()
    before = set(running.iterdir())
    for folder in before:
        os.utime(folder, (time.time() - 3600,) * 2)
    confined().shell("true")
    assert before - set(running.iterdir()) == {running / "killed"}
