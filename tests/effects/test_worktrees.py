"""Path rules in the other worktrees of the workspace's repository, which the real git makes."""

import os
import subprocess
import time

import pytest

from support.effects import make_files
from support.ledgers import audited, open_ledger

PLAN = """\
goal: Work
tools: {bash: {shell: command}, edit: {write: path}}
allow:
  read: "**"
  write: ["src/**", "deploy/**", plan.yaml]
  shell: [git, python, rm, grep]
  call: {upload: {file: {path: "src/**"}}}
ask: {write: "src/schema/**"}
deny:
  read: ["config/**", "!config/README"]
  write: deploy/prod/**
steps:
  edits: {write: "src/limited/**", max_calls: 1}
"""


class Repository:
    def __init__(self, folder, ledger):
        self.top, self.ledger = folder / "main", ledger
        make_files(self.top, {"src/a.py": "", "deploy/prod/main.tf": "", "config/key": "", "plan.yaml": PLAN})
        self.git("init")
        self.git("add", ".")
        self.git("-c", "user.name=Ada", "-c", "user.email=ada@mail.example", "commit", "-m", "Begin")

    def git(self, *words):
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        subprocess.run(["git", *words], cwd=self.top, env=environment, check=True, capture_output=True)
        time.sleep(0.02)  # the clock that dates files is coarse

    def add(self, path):
        self.git("worktree", "add", "--detach", path)
        return (self.top / path).resolve()

    def start(self, workspace=None):
        return self.ledger.start((workspace or self.top) / "plan.yaml", workspace=workspace or self.top)


@pytest.fixture
def repository(tmp_path):
    with open_ledger(tmp_path / "ledger") as ledger:
        yield Repository(tmp_path.resolve(), ledger)
        audited(ledger)


def edits(run, tree, *names):
    return [run.authorize("edit", {"path": f"{tree}/{name}"}).code for name in names]


def bash(run, line):
    return run.authorize("bash", {"command": line})


@pytest.mark.parametrize("place", ["../beside", ".claude/worktrees/topic"])
@pytest.mark.parametrize("starts_there", [False, True])
def test_a_worktree_that_the_user_made_has_the_workspaces_rules(repository, place, starts_there):
    added = repository.add(place)
    run, other = (repository.start(added), repository.top) if starts_there else (repository.start(), added)
    names = ["src/a.py", "src/schema/a", "deploy/prod/main.tf", "plan.yaml", "docs/a"]
    expected = ["ok", "needs_approval", "denied", "denied", "out_of_scope"]
    assert edits(run, other, *names) == edits(run, ".", *names) == expected
    assert edits(run, ".", "src/limited/a") + edits(run, other, "src/limited/b") == ["ok", "over_limit"]
    assert [bash(run, f"grep x {other}/config/{name}").code for name in ("key", "README")] == ["denied", "ok"]
    assert [run.authorize("upload", {"file": f"{other}/{name}"}).code for name in ("src/a", "a")] == [
        "ok",
        "out_of_scope",
    ]


def test_a_folder_above_a_worktree_counts_for_what_is_restricted_in_it(repository):
    repository.add("src/trees/topic")
    run = repository.start()
    assert bash(run, "rm -r src/trees").code == bash(run, "grep -r x src").code == "denied"
    assert bash(run, "grep -r x src --exclude-dir=config").code == "ok"


def test_a_workspace_in_a_subfolder_has_its_rules_in_the_same_subfolder(repository):
    added = repository.add("../beside")
    (repository.top / "src/plan.yaml").write_text(PLAN)
    run = repository.start(repository.top / "src")
    assert edits(run, added, "src/src/a", "src/deploy/prod/a", "src/a") == ["ok", "denied", "out_of_scope"]


@pytest.mark.parametrize(
    ("line", "in_background"),
    [("git worktree add ../own", False), ("git worktree add ../own", True), ("python x", False)],
)
def test_a_worktree_that_a_command_made_gets_no_grant_even_in_a_later_run(repository, line, in_background):
    run = repository.start()
    decision = bash(run, line)
    if in_background:
        run.finish(decision)
        time.sleep(0.02)
    own = repository.add("../own")
    if not in_background:
        run.finish(decision)
    time.sleep(0.02)
    users = repository.add("../users")
    for each in (run, repository.start()):
        assert edits(each, own, "src/a.py", "deploy/prod/a") == ["out_of_scope", "denied"]
        assert edits(each, users, "src/a.py") == ["ok"]


def test_one_link_restricts_a_folder_and_never_grants_it(repository, tmp_path):
    added, run = repository.add("../beside"), repository.start()
    claims = {"claims/.git": (added / ".git").read_text(), "main/.git/worktrees/x/gitdir": f"{tmp_path}/claimed/.git"}
    make_files(tmp_path, claims)
    for folder in ("claims", "claimed"):
        assert edits(run, tmp_path / folder, "src/a.py", "deploy/prod/a") == ["out_of_scope", "denied"]
    (added / "deploy/.git").write_text(claims["claims/.git"])
    assert edits(run, added, "deploy/prod/a") == ["denied"]


def test_another_repository_is_no_worktree(repository, tmp_path):
    repository.git("clone", ".", "../clone")
    assert edits(repository.start(), tmp_path / "clone", "src/a.py", "deploy/prod/a") == ["out_of_scope"] * 2


def test_a_worktree_cannot_be_used_by_the_line_that_makes_it(repository):
    repository.add("src/old")
    run = repository.start()
    for line in (
        "git worktree add -b topic src/new && cd src/new && rm deploy/prod/main.tf",
        "git worktree move src/old src/new && grep a src/new/config/key",
    ):
        assert run.check("bash", {"command": line}).code == "unreadable", line
    assert run.check("bash", {"command": "git worktree add -b topic src/new main && git log topic main"})
