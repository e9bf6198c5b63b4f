"""What a confined line changed is found afterwards, and counts as its writes."""

import pytest

from planchain import Ledger
from planchain._sandbox import inotify
from planchain._sandbox.listing import Listing
from planchain_verifier import Trust, audit
from support.effects import make_files
from support.sandbox import PLAN, eventually, get, python

TASK = {"covers": {"write": "**"}}
EDIT = ("edit", {"path": "src/app.py"})


def writes(*names):
    return python(
        f"import pathlib\nfor p in map(pathlib.Path, {names}): p.parent.mkdir(exist_ok=True); p.write_text('new')"
    )


def audited(ledger, tmp_path):
    ledger.export(path := tmp_path / "log.export")
    trust = ledger.trust()
    return audit(path.read_bytes(), Trust.parse(trust) if isinstance(trust, str) else trust)


@pytest.fixture
def tasked(confined):
    run = confined(task=TASK)
    run.task({"goal": "Fix the app", "allow": {"write": "src/**"}})
    return run


def test_a_change_outside_the_task_makes_the_next_covered_call_ask(tasked, sandboxes, tmp_path):
    assert tasked.shell(writes("src/app.py", "src/new.py", "build/out")).stderr == ""
    assert tasked.check(*EDIT)
    done = tasked.shell(f"{writes('docs/guide.md', 'src/app.py')} && git commit -qam Hidden")
    assert "The command changed docs/guide.md, which was not allowed" in done.stderr
    assert tasked.check("view", {"path": "src/app.py"})
    assert tasked.shell("true").returncode == 0
    asked = tasked.authorize(*EDIT)
    assert (asked.verdict, "docs/guide.md" in asked.message) == ("ask", True)
    sandboxes.approve(asked.id)
    assert tasked.authorize(*EDIT)
    assert tasked.authorize("edit", {"path": "src/other.py"})
    before = audited(sandboxes, tmp_path).calls
    tasked.close()
    sandboxes.erase(tasked.id)
    assert audited(sandboxes, tmp_path).calls == before


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (python("import os; os.remove('docs/guide.md')"), "docs/guide.md"),
        (python("import os; os.rename('docs', 'src/docs')"), "docs/guide.md"),
        (python("import os; os.chmod('docs/guide.md', 0o755)"), "docs/guide.md"),
        ("touch -r docs/guide.md /tmp/t; F=docs/guide.md; echo GUIDE > $F; touch -r /tmp/t $F", "docs/guide.md"),
        (writes("build/server.key"), "build/server.key"),  # ignored, but restricted
        (writes("src/.env"), "src/.env"),
        ("D=more; mkdir $D; echo '*' > $D/.gitignore; touch $D/a", "more/a"),
        (writes("build/tracked"), "build/tracked"),
        (python("import os; os.mkdir(b'\\xff'); open(b'\\xff/.env', 'w')"), "/.env"),
    ],
)
def test_no_way_of_changing_a_file_escapes(tasked, project, line, named):
    make_files(project, {"build/tracked": ""})
    tasked.shell("git add -f build/tracked")
    assert named in tasked.shell(line).stderr.partition("The command changed")[2].partition(", which")[0]
    assert tasked.check(*EDIT).verdict == "ask"
    assert tasked.shell("true").returncode == 0


def test_what_others_change_between_commands_is_not_a_commands(tasked, project):
    tasked.shell("sleep 100 &")
    make_files(project, {"docs/guide.md": "the user's own edit", "docs/new.md": ""})
    assert tasked.shell("true").stderr == ""
    assert tasked.check(*EDIT)


def test_a_background_process_cannot_plant_a_file_unseen(tasked, project):
    wait = "until [ -e go ]; do sleep 0.05; done"
    tasked.shell(f"({wait}; {writes('src/.env', '.git/commondir')}; F=src/done; touch $F) &")
    make_files(project, {"go": ""})
    eventually(lambda: (project / "src/done").exists() and not (project / ".git/commondir").exists())
    told = tasked.shell("true").stderr
    assert "so it was moved to" in told
    assert "The command changed src/.env" in told


def test_changed_files_count_for_steps(confined, sandboxes, tmp_path):
    steps = {
        "edit": {"write": "src/**", "max_calls": 3},
        "test": {"shell": "true", "reset_by": "edit"},
        "ship": {"shell": "printenv", "after": "test"},
    }
    run = confined(steps=steps)

    def may_ship():
        return bool(run.check("planchain.shell", {"command": "printenv"}))

    run.shell("true")
    assert may_ship()
    run.shell(f"{writes('src/app.py')} && true")
    assert not may_ship()
    run.shell("echo a > src/a.py")  # which was charged when it was judged
    assert "2 of 3 calls used" in run.brief()
    assert "allows 3 in all" in run.shell(writes("src/b.py", "src/c.py")).stderr
    assert audited(sandboxes, tmp_path).calls["allow"] == 4


@pytest.mark.parametrize("watching", ["watches", "overflows", "cannot watch"])
def test_a_listing_follows_the_disk(tmp_path, monkeypatch, watching):
    make_files(tmp_path, {"a/b/c": "", "a/d": "", "e": ""})
    (listing := Listing(str(tmp_path))).refresh()
    if watching == "overflows":
        monkeypatch.setattr(inotify.Watcher, "_events", lambda _: iter([(-1, inotify._OVERFLOW, b"")]))
    elif watching == "cannot watch":
        listing.close()

    def changed():
        return sorted(path.removeprefix(f"{tmp_path}/") for path in listing.refresh())

    (tmp_path / "a").rename(tmp_path / "f")
    make_files(tmp_path, {"a/b/g": ""})
    assert changed() == ["a/b/c", "a/b/g", "a/d", "f", "f/b", "f/b/c", "f/d"]
    make_files(tmp_path, {"f/b/c": "more", "a/b/h": ""})
    assert changed() == ["a/b/h", "f/b/c"]
    assert changed() == []
    listing.close()


def test_it_all_holds_with_the_ledger_on_a_server(sandboxes, project, server, tmp_path, monkeypatch):
    pytest.importorskip("fastapi")
    from support.servers import ThreadServer

    monkeypatch.setenv("PLANCHAIN_HOME", str(tmp_path / "keys"))
    with ThreadServer(tmp_path / "server") as remote, Ledger(remote.url) as ledger:
        steps = {"private": {"read": "deploy/**"}, "change": {"write": "src/**", "until": "private"}}
        run = ledger.start(PLAN | {"task": TASK, "steps": steps}, workspace=project)
        run.task({"goal": "Fix the app", "allow": {"write": "src/**"}})
        assert run.shell(writes("src/app.py")).stderr == ""
        assert "would close step" in run.shell(python("open('deploy/prod/main.tf')")).stderr
        assert "Outside the scope" in run.shell(get(server.url)).stderr
        assert "The command changed docs/guide.md" in run.shell(writes("docs/guide.md")).stderr
        assert "docs/guide.md" in run.check(*EDIT).message
