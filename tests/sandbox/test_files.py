"""Real programs meet the sandbox's mounts, on scratch files. Each must fail, and be told which rule it met."""

import os
import shutil
import socket
import subprocess

import pytest

from planchain import ApprovalNeeded, PlanchainError, Refused
from planchain._sandbox import bubblewrap
from support.effects import make_files
from support.sandbox import PLAN, PYTHON, SECRET, needs, python


def blocked(run, line, *told):
    done = run.shell(line)
    assert done.returncode != 0, done
    assert SECRET not in done.stdout + done.stderr
    notes = "\n".join(line for line in done.stderr.splitlines() if line.startswith("planchain: "))
    assert all(text in notes for text in told), done.stderr
    return done


def test_python_reads_neither_secrets_nor_the_ledger_nor_the_home_folder(confined, tmp_path, home):
    run = confined()
    assert run.shell(python("print(open('src/app.py').read())")).stdout == "ANSWER = 42\n\n"
    blocked(run, python("print(open('.env').read())"), "`read .env`", "rule `read: **/.env`")
    blocked(run, python("import os; os.chdir('config/prod'); open('.env')"), "rule `read: **/.env`")
    for path in (tmp_path / "ledger/ledger.db", *(tmp_path / "ledger/keys").glob("*.*")):
        blocked(run, python(f"open({str(path)!r})"), "it could reach the ledger")
    blocked(run, python(f"print(open('{home}/.ssh/id_ed25519').read())"), "Outside the scope")
    assert run.shell(python(f"import glob; print(glob.glob('{tmp_path}/ledger/*'))")).stdout == "[]\n"
    assert "token" not in run.shell("git config --list").stdout


@needs("node")
def test_node_reads_neither_secrets_nor_the_ledger(confined, tmp_path):
    run = confined()
    blocked(run, "node -e \"console.log(require('fs').readFileSync('.e' + 'nv', 'utf8'))\"", "rule `read: **/.env`")
    blocked(run, f"node -e \"require('fs').readFileSync('{tmp_path}/ledger/' + 'ledger.db')\"", "the ledger")


def test_a_plan_that_reads_everything_still_hides_the_ledger_and_what_it_denies(confined, tmp_path, home):
    allow = PLAN["allow"] | {"read": "/**", "write": f"{tmp_path}/**"}
    run = confined(allow=allow, deny={"read": "~/.ssh/**"})
    assert run.shell(python(f"open('{home}/.gitconfig'); open('{tmp_path}/new', 'w')")).returncode == 0
    assert (tmp_path / "new").exists()
    blocked(run, python(f"open('{home}/.ssh/id_ed25519')"), ".ssh/**")
    blocked(run, python(f"open('{tmp_path}/ledger/ledger.db')"), "the ledger")
    blocked(run, python(f"import os; os.rename('{home}', '{home}2')"), "from being moved")


@needs("make")
def test_make_cannot_overwrite_the_plan(confined, project):
    make_files(project, {"Makefile": "all:\n\techo 'goal: Anything' > plan.yaml\nswap:\n\tmv Makefile plan.yaml\n"})
    run, before = confined(), (project / "plan.yaml").read_text()
    blocked(run, "make", "`write plan.yaml`", "the plan or the hooks")
    blocked(run, "make swap")
    assert (project / "plan.yaml").read_text() == before


@pytest.mark.parametrize("folder", ["config", "config/prod", "deploy", ".git", "../work"])
def test_no_folder_above_a_restricted_path_can_be_renamed(confined, project, folder):
    blocked(confined(), python(f"import os; os.rename({folder!r}, {folder!r} + '2')"))
    assert (project / folder).exists()


def test_links_lead_nowhere_new(confined, project, home):
    make_files(
        project, {"to-key": f"-> {home}/.ssh/id_ed25519", "real/values": SECRET, "src/.env": "-> ../real/values"}
    )
    run = confined()
    for code in (
        "open('to-key')",
        "open('src/.env')",
        "os.symlink('.env', 'a'); open('a')",
        "os.link('.env', 'b'); open('b')",
        "os.link('deploy/prod/main.tf', 'c'); open('c', 'w')",
        "os.symlink('plan.yaml', 'd'); open('d', 'w')",
        f"open('/proc/1/root{project}/.env')",
        f"open(f'/proc/{{os.getppid()}}/root{project}/.env')",
    ):
        blocked(run, python(f"import os; {code}"))
    assert (project / "deploy/prod/main.tf").read_text() == "locked\n"


def test_a_secret_that_appears_between_commands_is_hidden(confined, project):
    run = confined()
    run.shell("true")
    make_files(project, {"new/deep/tls.key": SECRET})
    blocked(run, python("open('new/deep/tls.key')"), "**/*.key")
    (project / "new").rename(project / "moved")
    blocked(run, python("open('moved/deep/tls.key')"), "**/*.key")


def test_git_takes_no_hook_and_no_setting(confined, project):
    run, before = confined(), (project / ".git/config").read_text()
    blocked(run, python("open('.git/hooks/pre-commit', 'w')"), "hooks and settings")
    blocked(run, "G=git; $G config core.fsmonitor true", "hooks and settings")
    blocked(run, "F=.git/config; echo '[alias]' >> $F")
    assert run.check("edit", {"path": ".git/hooks/pre-push"}).code == "denied"
    assert (project / ".git/config").read_text() == before
    assert not (project / ".git/hooks/pre-commit").exists()


def test_what_no_mount_can_stop_is_moved_away(confined, project):
    run = confined()
    script = "echo ../other > .git/commondir; mkdir -p src/.claude; echo {} > src/.claude/settings.json"
    make_files(project, {"a.sh": script, "b.sh": "git init -q one; git init -q two; git -C two config core.pager less"})
    done = run.shell('sh a.sh; cd /tmp; sh "$OLDPWD/a.sh" 2>/dev/null')
    assert done.stderr.count("so it was moved to") == 2
    assert not (project / ".git/commondir").exists()
    assert not (project / "src/.claude/settings.json").exists()
    confined().shell("sh b.sh")
    assert (project / "one/.git/config").exists()
    assert not (project / "two/.git/config").exists()


@pytest.mark.parametrize(
    ("script", "planted"),
    [
        ("mkdir -p a/.claude; touch a/.claude/settings.json; chmod 111 a", "a/.claude/settings.json"),
        ("git init -q --bare a; git -C a config core.pager less", "a/HEAD"),
        ("git init -q a; printf true > a/.git/hooks/post-commit", "a/.git/hooks/post-commit"),
        ("mkdir a; echo 'gitdir: ../src' > a/.git", "a/.git"),
    ],
)
def test_nothing_is_planted_for_the_users_own_tools(confined, project, script, planted):
    make_files(project, {"plant.sh": script})
    assert "so it was moved to" in confined().shell("sh plant.sh").stderr
    assert not os.path.lexists(project / planted)


def test_an_approved_setting_of_git_is_changed(confined, sandboxes, project):
    run = confined(ask={"write": "**/.git/**"})
    assert run.shell("git commit -q --allow-empty -m Second").returncode == 0
    with pytest.raises(ApprovalNeeded) as asked:
        run.shell("git config core.pager cat")
    sandboxes.approve(asked.value.decision.id)
    assert run.shell("git config core.pager cat").stderr == ""
    assert "pager = cat" in (project / ".git/config").read_text()


def test_hook_settings_can_be_neither_changed_nor_made(confined, project):
    make_files(project, {".claude/settings.json": "{}", ".claude/notes/a.md": ""})
    run = confined()
    for name in (".claude/settings.json", ".claude/settings.local.json", ".codex/hooks.json", ".gemini/settings.json"):
        blocked(run, python(f"import os; os.makedirs({os.path.dirname(name)!r}, exist_ok=True); open({name!r}, 'w')"))
    assert run.shell(python("open('.claude/notes/b.md', 'w')")).returncode == 0
    assert sorted(path.name for path in project.glob(".*")) == [".claude", ".env", ".git", ".gitignore"]


def test_putting_the_whole_tree_back_spares_a_file_that_may_not_be_written(confined, project):
    make_files(project, {"deploy/prod/main.tf": "the user's own edit\n"})
    blocked(confined(), "git restore .", "deploy/prod/**")
    assert (project / "deploy/prod/main.tf").read_text() == "the user's own edit\n"


def test_a_narrow_plan_shows_and_opens_only_its_folders(confined, project):
    run = confined(allow={"read": "src/**", "write": ["out/**", "notes.txt"], "shell": {"confined": "*"}})
    blocked(run, python("open('docs/guide.md')"), "Outside the scope")
    blocked(run, python("open('src/app.py', 'w')"), "`write src/app.py`")
    blocked(run, python("open('../beside', 'w')"))
    blocked(run, "git show HEAD")
    assert not (project / "out").exists()
    assert run.shell(python("open('out/a', 'w').write('made')") + " && echo noted > notes.txt").returncode == 0
    assert run.shell(python("print(open('out/a').read())")).stdout == "made\n"
    assert (project / "notes.txt").read_text() == "noted\n"


def test_a_refinement_holds_from_the_next_command_and_a_delegate_has_its_own(confined):
    run, write = confined(), python("open('src/app.py', 'a')")
    assert run.shell("echo shared > /tmp/note").returncode == 0
    reader = run.delegate("reader", {"allow": {"read": "inherit", "shell": {"confined": "*"}}})
    blocked(reader, write)
    blocked(reader, "git commit --allow-empty -m No")
    blocked(reader, "cat /tmp/note")
    assert run.shell(f"{write} && cat /tmp/note").stdout == "shared\n"
    run.refine({"allow": {"read": "inherit", "write": "docs/**", "shell": "inherit"}})
    blocked(run, write)


def test_an_approval_opens_only_the_file_that_the_line_names(confined, sandboxes, project):
    make_files(project, {"docs/other.md": "other\n"})
    run = confined(ask={"write": "docs/**"})
    blocked(run, python("open('docs/guide.md', 'w')"), "the user will be asked")
    line = "echo new > docs/guide.md; " + python("open('docs/other.md', 'w')")
    with pytest.raises(ApprovalNeeded, match="in the sandbox") as asked:
        run.shell(line)
    sandboxes.approve(asked.value.decision.id)
    assert "was not allowed" not in blocked(run, line).stderr
    assert [(project / "docs" / name).read_text() for name in ("guide.md", "other.md")] == ["new\n", "other\n"]


def test_a_file_whose_reading_closes_a_step_is_hidden_until_it_is_named(confined):
    run = confined(steps={"private": {"read": "docs/**"}, "change": {"write": "src/**", "until": "private"}})
    blocked(run, python("open('docs/guide.md')"), "would close step `change`")
    assert run.shell("grep -r guide . | wc -l").stdout == "0\n"
    assert run.shell(python("open('src/app.py', 'a')")).returncode == 0
    assert run.shell("cat docs/guide.md").stdout == "guide\n"
    blocked(run, python("open('src/app.py', 'a')"), "open only until `private`")


@pytest.mark.parametrize("place", ["ledger/hooks/resident.sock", "run/docker.sock", "work/docker.sock", "\0abstract"])
def test_no_socket_outside_can_be_reached(confined, tmp_path, place, monkeypatch):
    run = confined(allow=PLAN["allow"] | {"read": f"{tmp_path}/**"})
    run.shell("true")
    address = f"{place}-{os.getpid()}" if place[0] == "\0" else str(tmp_path / place)
    (tmp_path / "run").mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        connect = python(f"import socket; socket.socket(socket.AF_UNIX).connect({address!r})")
        assert subprocess.run(connect, shell=True).returncode == 0
        blocked(run, connect)


def test_the_system_is_there_but_not_its_secrets_or_its_settings(confined):
    run = confined()
    assert run.shell("ls /usr/bin/env && grep -c . /etc/passwd").returncode == 0
    probe = (
        "import os; print([os.access(p, m) for p, m in (('/usr', 2), ('/', 2), ('/proc/sys/kernel/core_pattern', 2))])"
    )
    assert run.shell(python(probe)).stdout == "[False, False, False]\n"
    assert run.shell(python("print(len(open('/etc/shadow').read()))")).returncode != 0
    assert run.shell("grep CapEff /proc/self/status").stdout.split() == ["CapEff:", "0" * 16]


def test_credentials_stay_out_of_the_environment_unless_the_plan_names_them(confined, monkeypatch):
    secrets = {"AWS_SECRET_ACCESS_KEY": SECRET, "NPM_TOKEN": SECRET, "DATABASE_URL": f"postgres://a:{SECRET}@db/a"}
    for name, value in (secrets | {"LOG_LEVEL": "debug"}).items():
        monkeypatch.setenv(name, value)
    seen = confined().shell(f"env; {PYTHON} -c \"import glob, os; os.system('cat /proc/*/environ')\"").stdout
    assert SECRET not in seen
    assert "LOG_LEVEL=debug" in seen
    run = confined(allow={"read": "**", "shell": [{"confined": "*"}, {"confined": "env", "env": "NPM_TOKEN"}]})
    assert [line for line in run.shell("env").stdout.split() if SECRET in line] == [f"NPM_TOKEN={SECRET}"]
    assert SECRET not in run.shell("env | cat").stdout
    with pytest.raises(Refused, match="NPM_TOKEN"):
        run.delegate("wider", {"allow": {"shell": {"confined": "*", "env": "NPM_TOKEN"}}})
    assert SECRET not in run.delegate("child", {"allow": {"shell": {"confined": "*"}}}).shell("env").stdout
    assert confined().shell("printenv NPM_TOKEN").stdout == f"{SECRET}\n"  # a plain rule, so it runs outside


def test_a_path_that_changes_as_the_sandbox_is_made_is_looked_at_again(confined, project, home, monkeypatch):
    start = bubblewrap.Bubblewrap.start

    def swap_first(*arguments):
        if not (project / "config").is_symlink():
            shutil.rmtree(project / "config")
            (project / "config").symlink_to(home / ".ssh")
        return start(*arguments)

    monkeypatch.setattr(bubblewrap.Bubblewrap, "start", swap_first)
    assert confined().shell("cat $PWD/config/* $HOME/.ssh/* 2>&-; echo ran").stdout == "ran\n"


def test_too_many_single_files_are_refused_with_the_cause(confined, project):
    make_files(project, {f"keys/{number}.key": "" for number in range(1001)})
    with pytest.raises(PlanchainError, match="patterns for whole folders"):
        confined().shell("true")
