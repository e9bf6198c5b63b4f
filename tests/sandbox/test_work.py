"""Ordinary work succeeds in the sandbox, and leaves nothing of the sandbox behind."""

import asyncio
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from planchain import AsyncRun, Denied
from planchain._sandbox import availability
from support.effects import make_files
from support.sandbox import PLAN, PYTHON, SECRET, eventually, needs, python


def succeeds(run, line, **options):
    done = run.shell(line, **options)
    assert done.returncode == 0, done
    assert "planchain:" not in done.stderr
    return done.stdout


def git(project, *words):
    return subprocess.run(["git", *words], cwd=project, capture_output=True, text=True, check=True).stdout


def wheel():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("greeting.py", "TEXT = 'hello'\n")
        archive.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        archive.writestr(
            "greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr("greeting-1.0.dist-info/RECORD", "")
    return data.getvalue()


def test_a_virtual_environment_installs_from_an_index_that_the_plan_names(confined, server):
    name = "greeting-1.0-py3-none-any.whl"
    server.pages = {"/simple/greeting/": f'<a href="/{name}">{name}</a>'.encode(), f"/{name}": wheel()}
    run = confined(fetch=[server.url])
    succeeds(run, f"{PYTHON} -m venv .venv")
    install = f"PIP_CONFIG_FILE=/dev/null pip --isolated install --disable-pip-version-check -q -i {server.url}/simple"
    succeeds(run, f"source .venv/bin/activate && {install} greeting")
    assert succeeds(run, ".venv/bin/python -c 'import greeting; print(greeting.TEXT)'") == "hello\n"


def test_pytest_runs_from_a_toolchain_on_the_path(confined, project, monkeypatch):
    make_files(project, {"test_app.py": "def test_it(tmp_path):\n    (tmp_path / 'a').write_text('a')\n"})
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    assert "1 passed" in succeeds(confined(), "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q")


@needs("npm")
def test_npm_runs_a_script(confined, project):
    build = "mkdir -p build && node -p '6 * 7' > build/out && cat build/out"
    make_files(project, {"package.json": json.dumps({"scripts": {"build": build}})})
    assert succeeds(confined(), "npm run --silent --no-update-notifier build") == "42\n"


def test_git_adds_commits_and_stashes_around_hidden_files(confined, project):
    run = confined()
    make_files(project, {"config/prod/.env": "the user's own edit\n"})
    before = sorted(path.name for path in project.iterdir())
    assert succeeds(run, "git status --short") == ""
    succeeds(run, "echo 'B = 1' > src/b.py && git add -A && git commit -qm Second")
    assert git(project, "show", "--format=%an", "--name-only").split() == ["A", "Person", "src/b.py"]
    assert succeeds(run, "echo 'B = 2' > src/b.py; touch c; git stash -qu && cat src/b.py") == "B = 1\n"
    assert "+B = 2" in succeeds(run, "git stash pop -q && rm c && git diff")
    succeeds(run, "git checkout -qb other && git commit -qam Third")
    assert git(project, "status", "--short") == " M config/prod/.env\n?? .env\n"
    assert "S " not in git(project, "ls-files", "-t")
    assert SECRET in (project / ".env").read_text()
    assert sorted(path.name for path in project.iterdir()) == before


def test_a_new_repository_leaves_hidden_files_out(confined, project):
    shutil.rmtree(project / ".git")
    succeeds(confined(), "git init -q -b main && git add -A && git commit -qm First")
    assert ".env" not in git(project, "ls-files")


def test_git_works_in_a_linked_worktree(confined, sandboxes, project, tmp_path):
    git(project, "worktree", "add", "-q", tmp_path / "linked")
    run = sandboxes.start(PLAN, workspace=tmp_path / "linked")
    succeeds(run, "touch new && git add -A && git commit -qm New")
    assert git(project, "show", "--format=", "--name-only", "linked") == "new\n"
    assert run.shell(python(f"open('{project}/.git/config', 'a')")).returncode != 0
    assert run.shell(python(f"open('{project}/src/app.py')")).returncode != 0


def test_a_line_keeps_its_output_status_input_and_directory(confined, project):
    run = confined()
    done = run.shell("for w in $(cat); do X=$w sh -c 'echo $X'; done; pwd >&2; exit 7", input="a b", directory="src")
    assert (done.returncode, done.stdout, done.stderr) == (7, "a\nb\n", f"{project}/src\n")
    assert len(succeeds(run, "head -c 3000000 /dev/zero")) == 3_000_000
    assert succeeds(run, "yes | head -1; echo a > /dev/stdout") == "y\na\n"
    assert succeeds(run, "mkdir -p ~/.cache/tool && echo kept > ~/.cache/tool/a".replace("~", "$HOME")) == ""
    assert succeeds(confined(), "cat $HOME/.cache/tool/a") == "kept\n"


def test_a_time_limit_ends_the_line_and_what_it_started(confined):
    run = confined()
    with pytest.raises(subprocess.TimeoutExpired):
        run.shell("sleep 100 | sleep 101", timeout=1)
    eventually(lambda: "sleep" not in run.shell("cat /proc/*/comm").stdout)


def test_a_background_process_outlives_its_line_but_not_its_run(confined, project):
    run = confined()
    process = succeeds(run, "sleep 100 & echo $!")
    succeeds(run, f"kill {process}")
    succeeds(run, "mkfifo build; sleep 100 > build &")
    with open(project / "build") as held:
        run.close()
        assert held.read() == ""
    assert not (project / ".claude").exists()


def test_an_awaited_line_can_be_cancelled(confined, project):
    run = AsyncRun(confined())

    async def main():
        assert (await run.shell("echo a")).stdout == "a\n"
        task = asyncio.create_task(run.shell("touch begun; sleep 100"))
        await asyncio.to_thread(eventually, (project / "begun").exists)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert "sleep" not in (await run.shell("cat /proc/*/comm")).stdout

    asyncio.run(main())


def test_with_no_sandbox_a_confined_rule_matches_nothing_and_says_why(project, tmp_path, monkeypatch):
    from planchain import Ledger

    monkeypatch.setattr(availability, "program", lambda: None)
    with Ledger(tmp_path / "ledger") as ledger:
        run = ledger.start(PLAN, workspace=project)
        with pytest.raises(Denied, match=r"No sandbox starts here: .* run `.*(bubblewrap|sandbox-runtime)`"):
            run.shell("touch made")
        assert run.shell("printenv HOME").stdout == f"{tmp_path}/home\n"
    assert not (project / "made").exists()
