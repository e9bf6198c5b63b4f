"""A rule on a path holds for the programs that people use every day."""

import os
import subprocess

import pytest

from planchain import Ledger
from planchain._authoring.drafting import read_template
from planchain._effects.limits import Meter
from planchain._effects.shell.builtins import CHECKED, MOVING
from planchain._effects.shell.contracts import contract_of
from planchain._effects.shell.routes import routes
from planchain._plans import load_root
from support.effects import HOME, make_files, shell

SRC = "src src/app.py src/.env"


@pytest.mark.parametrize(
    ("line", "reads", "writes"),
    [
        ("sort -k2 -o c a.txt b.txt; cut -d= -f2 d; file e", "a.txt b.txt d e", "c"),
        ("sort --out=c a.txt; uniq -c -f 1 d e", "a.txt d", "c e"),
        ("diff -U 3 a.txt src; diff --from-file=b.txt c", f"a.txt b.txt c {SRC}", ""),
        ('jq -r --arg a "$X" --rawfile b b.txt . a.txt; jq -nf c', "a.txt b.txt c", ""),
        ("tree -L 2 -o c src; date -f a.txt; ls secrets $X; stat b.txt; du -sh *", "a.txt", "c"),
        ("chmod +x a.txt; chmod -x b.txt; chmod -R u+w src", "", f"a.txt b.txt {SRC}"),
        ("curl -b @a=b -b c=d https://a.example/", "a=b", ""),
        ("find x -fprint - -fprintf c %p", "x", "- c"),
        ("bash -c cat a.txt", "a.txt", ""),
        ("git status; git diff main..topic; git log -p origin/main; git stash; git add -A; git reset -- a.txt", "", ""),
        ("git diff /dev/null a.txt; git diff --output=c HEAD -- d", "a.txt d", "c"),
        ("git diff --no-index x src", f"x x/settings.json {SRC}", ""),
        (
            "git show HEAD:src/.env; git log -L1,2:a.txt; git blame --contents b.txt c.py",
            "src/.env a.txt b.txt c.py",
            "",
        ),
        ("git -C src show :.env @:./app.py", "src .env src/app.py", ""),
        ("git grep a.txt -- b.txt; git grep --no-index a src", f"b.txt {SRC}", ""),
        ("git add x; git add -f src; git commit -F a.txt b.txt", f"x a.txt b.txt {SRC}", ""),
        ("git rm -r src; git rm --cached a.txt; git rm -n --no-dry-run b.txt", "", f"b.txt {SRC}"),
        ("git rm '*.json'", "", "*.json x/settings.json"),
        ("cd x && git rm :/a.txt ':!b.txt'", "", "a.txt"),
        ("git mv a.txt src", "a.txt", "a.txt src/a.txt"),
        ("git restore src; git restore --staged a.txt; git restore -SW b.txt", "", f"b.txt {SRC}"),
        ("git checkout main; git checkout -b a.txt; git checkout main src; git checkout alias", "", f"alias {SRC}"),
        ("git checkout .; git restore :/", "", "."),
        ("git clean -n; git clean -fd src; git stash push -m x a.txt", "", f"a.txt {SRC}"),
        ("git config user.name; git config --list; git config -f a.txt a.b c", "", "a.txt"),
        ("git config a.b c; git config --global --unset a.b", "", f".git/config {HOME}/.gitconfig"),
        ("git apply --check a.txt", "a.txt", ""),
    ],
)
def test_file_effects(workspace, line, reads, writes):
    make_files(workspace, {".git/": ""})
    result = shell(workspace, line)
    assert result.fault is None
    assert (result.names("read"), result.names("write")) == (set(reads.split()), set(writes.split()))


@pytest.mark.parametrize(
    "line",
    [
        *("sort $X", "sort --compress-program=a b", "du --files0-from=a", "jq 'import \"a\" as $a; .'", "tree -R"),
        *("git apply a", "git am a", "git diff $X", "git -c alias.a=push a", "git --work-tree=x checkout -f"),
        *("git add --pathspec-from-file=a", "git rm ':(icase)A'", "git -C $X status", "git grep -Oa b"),
        *("ln -s src/.env c && base64 c", "parallel ::: a"),
    ],
)
def test_uncertain_effects_are_unreadable(workspace, line):
    assert shell(workspace, line).fault.code == "unreadable"


@pytest.mark.parametrize(
    "line",
    [
        *("git stash -u", "git stash --all", "git stash save -u a", "git clean -fdx", "git rm -rf .", "git mv d g"),
        *("git checkout HEAD~1 -- .", "git restore -s HEAD~1 '*.md'", "git checkout a.md", "git -C d rm -f :/a.md"),
        *("git stash push d", "git sparse-checkout set e", "git -C d clean -f", "git diff --output a.md"),
    ],
)
def test_no_file_that_git_changes_is_missed(tmp_path, line):
    def run(command):
        identity = {f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **identity}
        subprocess.run(["bash", "-c", command], cwd=root, env=environment, check=True, capture_output=True)

    def files():
        found = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
        return {(str(path.relative_to(root)), path.read_text()) for path in found}

    make_files(root := tmp_path.resolve() / "repository", {"a.md": "1", "d/b.md": "1", "d/c": "1", "f/g": "1"})
    run("git init -q && git add -A && git commit -qm 1 && echo 2 | tee a.md d/b.md && git commit -qam 2")
    make_files(root, {"a.md": "3", "d/c": "3", "new": "3", "d/new": "3"})
    writes, before = shell(root, line).names("write"), files()
    run(line)
    changed = {name for name, _ in before ^ files()}
    assert changed
    assert changed <= writes


def test_a_word_that_names_a_denied_file_is_refused_and_needs_no_grant(start, workspace):
    run = start(allow={"shell": "*"}, deny={"read": ["**/.env", "secrets/**", "**/*.key"], "write": "x/**"})
    refused = [
        *("base64 src/.env", "dd if=src/.env", "tool --file=src/.env", "tool -fsrc/.env", "base64 src/.e*"),
        *("base64 linked/key", "tar c secrets", 'base64 "$PWD/src/.env"', "docker run -v ./src/.env:/a b"),
        *("python a.py src/.env", "bash -x src/.env", "uv run cat src/.env", "cd src && git hash-object .env"),
        *("black x/settings.json", "npx prettier --write x/*", "python -m pytest --junitxml x/a", "uv run rm -r x"),
    ]
    allowed = [
        *("base64 a.txt", "pytest src", "ls -l src/.env", "echo src/.env", "test -f src/.env", "yq .tls.key a.txt"),
        *("black --check x/settings.json", "prettier x/settings.json", "git check-ignore src/.env", "tool /dev/fd/3"),
    ]
    codes = {line: run.check("bash", {"command": line}).code for line in refused + allowed}
    assert codes == dict.fromkeys(refused, "denied") | dict.fromkeys(allowed, "ok")


def test_programs_that_change_or_pack_files_obey_restrictions(start, workspace):
    make_files(workspace, {"prod/main.tf": ""})
    deny = {"read": "**/.env", "write": ["prod/**", "x/a.txt"]}
    run = start(allow={"read": "**", "write": "**", "shell": "*"}, deny=deny)
    denied = """truncate -s0 prod/main.tf; unlink prod/main.tf; shred -u prod/*; gzip prod/main.tf; dd of=prod/new
        perl -pi.bak -e s/a/b/ prod/main.tf; yq -i .a=1 prod/main.tf; install -m 644 a.txt prod; rsync a.txt x/
        tar czf c.tgz src; zip -r c.zip .; scp -r src host:; base64 $PWD/src/.env; base64 $(pwd)/src/.env"""
    allowed = """gzip -c prod/main.tf; dd if=prod/main.tf of=c; perl -ne print prod/main.tf; yq .a prod/main.tf
        rsync -a prod/ src; tar czf c.tgz prod; tar -xf c.tgz -C .; base64 $PWD/a.txt"""
    for code, lines in {"denied": denied, "ok": allowed}.items():
        for line in lines.replace("\n", ";").split(";"):
            assert run.check("bash", {"command": line}).code == code, line


def test_a_formatter_counts_for_its_languages_beneath_a_folder(start, workspace):
    make_files(workspace, {"lib/old/a.py": "", "lib/old/b.tf": "", "web/a.ts": "", "web/node_modules/old/a.js": ""})
    run = start(allow={"read": "**", "write": "**", "shell": "*"}, deny={"write": "**/old/*"})
    denied = "black lib; black .; ruff format; ruff check --fix lib; python -m black lib; terraform fmt -recursive"
    allowed = "black --check lib; black web; ruff format web; ruff check; prettier -w lib web; eslint --fix"
    allowed += "; terraform fmt -check"
    for code, lines in {"denied": denied, "ok": allowed}.items():
        for line in lines.split(";"):
            assert run.check("bash", {"command": line}).code == code, line


def test_a_word_is_looked_up_where_the_program_runs(start):
    run = start(allow={"read": "**", "write": "**", "shell": "*"}, deny={"read": "src/.env", "shell": "git push"})
    denied = """make -C src -f .env; uv run --directory src cat .env; uv --directory=src run python .env
        yarn --cwd src run show .env; direnv exec . git push; nodemon -x 'git push'"""
    allowed = "make -C x -f .env; uv run --directory x cat .env; direnv exec . git status"
    for code, lines in {"denied": denied, "ok": allowed}.items():
        for line in lines.replace("\n", ";").split(";"):
            assert run.check("bash", {"command": line}).code == code, line


def test_a_glob_may_match_a_file_whose_name_is_not_utf8(workspace):
    name = os.fsdecode(b"caf\xe9")
    make_files(workspace, {f"x/{name}": "", f"src/{name}": "-> .env", f"deep/{name}/f": ""})
    assert shell(workspace, "cat x/*; cat x/**").fault is None
    assert shell(workspace, "cat x/*").names("read") == {"x/settings.json", "x/caf\ufffd"}
    assert all(shell(workspace, line).fault for line in ("cat src/*", "cat src/**", "rm -r deep/*", "cat deep/**/f"))


def spelt_out(word):
    start, brace, rest = word.partition("{")
    choices, _, end = rest.partition("}")
    return [text for choice in choices.split(",") for text in spelt_out(start + choice + end)] if brace else [word]


@pytest.mark.parametrize("template", ["coding", "read-only"])
def test_every_program_that_a_template_allows_has_a_contract(tmp_path, template):
    (plan := tmp_path / "plan.yaml").write_text(read_template(template))
    rules = [rule for rule in load_root(plan, 0).scope.allow if rule.kind == "shell"]
    lines = [line.split() for rule in rules for line in spelt_out(" ".join(rule.words))]
    missing = []
    for name, *words in lines:
        if name not in CHECKED and name not in MOVING and name != "./tests/*":  # the project's own scripts
            program = contract_of(name, 2)
            if program is None:
                missing.append(name)
            elif template == "read-only":  # there, what a subcommand does with its files must be known too
                missing += [name, *words] * (not all(r[-1].program.acts for r in routes(program, words, Meter())))
    assert len(lines) > 40
    assert missing == []


@pytest.fixture
def coding(tmp_path):
    names = ".env .env.example src/app.py .git/HEAD .claude/settings.json tls.key .npmrc infra/terraform.tfstate"
    make_files(root := tmp_path.resolve() / "project", dict.fromkeys(names.split(), ""))
    (root / "plan.yaml").write_text(read_template("coding"))
    with Ledger(tmp_path / "ledger", durability="process") as ledger:
        run = ledger.start(root / "plan.yaml", workspace=root)
        run.task({"goal": "Work anywhere", "allow": {"write": "**"}})
        yield run


VERDICTS = {
    "deny": """sort .env | diff .env .env.example | git diff /dev/null .env | sort -o plan.yaml x | git stash -u
        | git rm -f .claude/settings.json | git clean -fd | git checkout HEAD~1 -- . | git mv plan.yaml a | cat tls.key
        | cat .npmrc | jq . infra/terraform.tfstate | cat a/secrets.auto.tfvars | python a.py .env
        | git push -uf o t | git clone a .codex | git worktree add .gemini""",
    "ask": """git restore src | git switch -f main | git checkout src/app.py | git branch -df a | git checkout .
        | git switch --discard-changes a | git reset --har | git checkout -fb a | git config core.hooksPath a
        | git apply a.patch | git -C /etc status""",
    "allow": """cat .env.local.example | git restore --staged src | git checkout -b a | git switch main | git stash
        | git branch -d a | git add . | git rm --cached .env | git -C src status | git reset --soft HEAD~1 | pytest .
        | cat .venv/lib/site-packages/certifi/cacert.pem""",
}


def test_the_coding_template(coding):
    expected = {line.strip(): verdict for verdict, lines in VERDICTS.items() for line in lines.split("|")}
    assert {line: coding.check("Bash", {"command": line}).verdict for line in expected} == expected


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("Grep", {"pattern": "a", "path": ".env "}),
        ("Read", {"file_path": "\ufeff.env\n"}),
        ("run_shell_command", {"command": "bash -c cat .env"}),
        ("run_shell_command", {"command": "sh -c 'bash -c cat .env'"}),
    ],
)
def test_a_call_is_read_as_its_agent_will_run_it(coding, tool, args):
    assert coding.check(tool, args).code == "denied"


def test_the_read_only_template_serves_for_a_delegate(coding, tmp_path):
    (plan := tmp_path / "reader.yaml").write_text(read_template("read-only"))
    reader = coding.delegate("reader", plan)
    lines = ("git log -3", "sort src/app.py", "sort -o a src/app.py", "git diff --output=a", "python a.py")
    assert [reader.check("Bash", {"command": line}).verdict for line in lines] == ["allow"] * 2 + ["deny"] * 3
