"""A search's filters, held against the real programs. Each file holds its name, so the output shows what was read."""

import os
import random
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

from planchain._effects.searches import programs
from planchain_schemas.scope import Argument
from support.effects import Result, make_files, shell

FILES = [
    *(".env", ".env.local", "a.py", "B.PY", "b.c", "app.env", "é.py", "a b.py", "x,y", "[a].py", "Makefile"),
    *("src/.env", "src/a.py", "src/t.h", "src/deep/a.py", "src/deep/key.pem", "src/deep/src/b.c", "src/a.py.d/.env"),
    *("secrets/a.py", "secrets/token", ".hidden/a.py", "test/.env", "test/test_a.py"),
]
GLOBS = [
    *("*.py", "*.PY", ".env", ".env*", "*env", "*.env*", "*", "a*", "?.py", "??.py", "*.[ch]", "[!a]*", "[a-z].py"),
    *(
        "*[!v]",
        "*.{py,c}",
        "{.env,*.pem}",
        "{,a}.py",
        "src",
        "src/",
        "/src",
        "src/*",
        "src/**",
        "src/*.py",
        "./src/a.py",
    ),
    *("**/.env", "**/deep/**", "src/**/*.py", "*/a.py", "/a.py", "deep", "secrets", "*test*", "[a].py", "\\[a].py"),
    *("x,y", "a b.py", "a.py ", "#a", "", "!*.py", "^*.py", "**", "s**t", "./*", "*/deep/*", "./src/*", ".", "*.d"),
]
ROOTS = [".", ".", "src", "./src", "src/", "src/..", "src/deep/../deep", "HERE", "HERE/src"]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched").resolve()
    make_files(folder, {name: f"KEY:{name}\n" for name in FILES})
    return folder


def real(name):
    """The program's file, and the words that start it. The coding agents bring all but the system's own."""
    if name in ("grep", "find", "git"):
        return name, [name]
    if not (tools := os.environ.get("PLANCHAIN_TEST_AGENTS")):
        pytest.skip(f"needs the {name} that .ci/setup/coding-agents.sh installs")
    if name == "codex rg":
        return next(Path(tools).parent.glob("@openai/*/vendor/*/*/rg")), ["rg"]
    return f"{tools}/claude", [name, *(["-G", "--hidden", "-I"] if name == "ugrep" else [])]


def read_by(name, words, folder):
    file, start = real(name)
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8" if len(words) % 2 else "C"}
    options = {"cwd": folder, "env": environment, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    lines = subprocess.run([*start, *words], executable=file, **options).stdout.splitlines()
    return {line.partition("KEY:")[2] for line in lines if "KEY:" in line}


def counted(program, words, folder):
    result = shell(folder, shlex.join([program, *words]))
    assert result.fault is None, words
    return result.names("read").intersection(FILES)


def grep_words(draw, root):
    flags = [f"--{draw.choice(['include', 'exclude', 'exclude-dir'])}={draw.choice(GLOBS)}" for _ in range(3)]
    return [draw.choice(["-r", "-r", "-R", "-n", "-2"]), "KEY", *flags[: draw.randint(1, 3)], root]


def rg_words(draw, root):
    flags = [
        f"{draw.choice(['--glob', '--glob', '--iglob'])}={draw.choice(['', '!'])}{draw.choice(GLOBS)}" for _ in "abc"
    ]
    more = draw.choice([[], [], [], ["-tpy"], ["-tc", "-Tpy"], ["--max-depth=2"], ["--glob-case-insensitive"]])
    return ["KEY", "--hidden", *flags[: draw.randint(0, 3)], *more, root]


def find_words(draw, root):
    def expression(depth):
        if depth and draw.random() < 0.7:
            left, right = expression(depth - 1), expression(depth - 1)
            return draw.choice([[*left, *right], [*left, "-o", *right], ["!", *left], ["(", *left, "-o", *right, ")"]])
        test = [draw.choice(["-name", "-name", "-iname", "-path"]), draw.choice(GLOBS)]
        return draw.choice([test, test, test, [*test, "-prune"], ["-type", draw.choice("fd")], ["-size", "-2"]])

    start = draw.choice([[], [], [], ["-maxdepth", "2"], ["-mindepth", "2"], ["-depth"]])
    action = draw.choice([["cat"], ["cat"], ["grep", "-r", "KEY"]])
    return [root, *start, *expression(2), *draw.choice([[], ["-o"]]), "-exec", *action, "{}", "+"]


ROUNDS = int(os.environ.get("PLANCHAIN_SEARCH_ROUNDS", 40))


@pytest.mark.parametrize(
    ("name", "program", "words"),
    [
        ("grep", "grep", grep_words),
        ("ugrep", "grep", grep_words),
        ("rg", "rg", rg_words),
        ("codex rg", "rg", rg_words),
        ("find", "find", find_words),
        ("bfs", "find", find_words),
    ],
)
def test_every_file_that_a_program_reads_is_counted(tree, name, program, words):
    draw, narrowed = random.Random(name), 0
    for _ in range(ROUNDS):
        given = words(draw, draw.choice(ROOTS).replace("HERE", str(tree)))
        read, predicted = read_by(name, given, tree), counted(program, given, tree)
        assert read <= predicted, given
        narrowed += bool(read) and len(predicted) < len(FILES)
    assert narrowed > ROUNDS // 8


@pytest.fixture
def repository(tmp_path):
    """It tracks all but the `.env` files and `b.c`."""
    make_files(tmp_path, {name: f"KEY:{name}\n" for name in FILES} | {".gitignore": ".env\nb.c"})
    for words in (["init"], ["add", "-A"]):
        read_by("git", words, tmp_path)
    return tmp_path.resolve()


def test_every_file_that_git_grep_reads_is_counted(repository):
    draw, narrowed = random.Random(0), 0
    magic = ["", "", "", ":!", ":^", ":(exclude)", ":(glob)", ":(exclude,glob)", ":(literal)", ":(icase)", ":(top)"]
    for _ in range(ROUNDS * 2):
        pathspecs = [draw.choice(magic) + draw.choice([*GLOBS, ".."]) for _ in range(draw.randint(1, 2))]
        start = [*draw.choice([[], ["-C", "src"]]), "grep", *draw.choice([[], ["--no-index"]])]
        words = [*start, "KEY", *draw.choice([[], ["--"]]), *pathspecs]
        read, result = read_by("git", words, repository), shell(repository, shlex.join(["git", *words]))
        assert result.fault or read <= result.names("read"), words
        narrowed += bool(read) and not result.fault and len(result.names("read")) < len(FILES)
    assert narrowed > ROUNDS // 4


def test_git_grep_counts_what_git_tracks_where_that_is_known(repository):
    for words in (["grep", "KEY"], ["-C", "src", "grep", "KEY"], ["grep", "KEY", "src", ":!*.pem"]):
        assert counted("git", words, repository) == read_by("git", words, repository)
    for line in ("git grep KEY v1.x", "git add -A && git grep KEY", "git grep --untracked KEY"):
        assert "b.c" in shell(repository, line).names("read")
    (repository / "src/.git").mkdir()
    assert "src/a.py" in counted("git", ["-C", "src", "grep", "KEY"], repository)
    for change in (["--split-index"], ["--no-split-index", "--index-version=4"]):
        read_by("git", ["update-index", *change], repository)
        assert counted("git", ["grep", "KEY"], repository) == set(FILES)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("grep", "grep -rn KEY --include=*.py ."),
        ("grep", "grep -rn KEY --include=*.py --include=*.c --exclude-dir=deep src test"),
        ("grep", "grep -Rn KEY --exclude=.env* --exclude-dir=secrets"),
        ("grep", "grep -r KEY --exclude=*.c --include=*.py ."),
        ("ugrep", "grep KEY src"),
        ("ugrep", "grep -9 KEY src"),
        ("ugrep", "grep -r KEY --exclude=.env ."),
        ("rg", "rg KEY --hidden -g *.{py,c} -g !deep"),
        ("rg", "rg KEY --hidden -g src/**/*.py"),
        ("rg", "rg KEY --hidden -g !/src/deep/ -g !**/.env src"),
        ("codex rg", "rg KEY --hidden -t py"),
        ("codex rg", "rg KEY --hidden --max-depth 1 -g !.env*"),
        ("find", "find . -name *.py -type f -exec cat {} +"),
        ("find", "find . -path ./src -prune -o -type f ! -name .env* -exec grep KEY {} +"),
        ("bfs", "find src -maxdepth 2 ( -name *.h -o -name *.pem ) -exec cat {} +"),
    ],
)
def test_everyday_filters_count_no_more_than_is_read(tree, name, line):
    program, *words = line.split()
    assert counted(program, words, tree) == read_by(name, words, tree) != set()


@pytest.mark.parametrize("name", ["rg", "codex rg"])
def test_each_known_type_has_every_glob_that_rg_gives_it(tmp_path, name):
    file, start = real(name)
    listed = subprocess.run([*start, "--type-list"], executable=file, capture_output=True, text=True).stdout
    theirs = {kind: set(globs.split(", ")) for kind, _, globs in (line.partition(": ") for line in listed.splitlines())}
    ours = tomllib.loads(Path(programs.__file__).with_name("rg_types.toml").read_text())
    assert {kind: missing for kind, globs in ours.items() if (missing := theirs[kind] - set(globs.split()))} == {}


@pytest.mark.parametrize(
    "line",
    [
        "rg KEY",  # an ignore file can bring a hidden file back
        "rg KEY -t py --type-add py:.env",
        'rg KEY -g "$GLOB"',
        "grep -r KEY --exclude=.env --exclude-from=x,y .",
        "POSIXLY_CORRECT=1 grep -r KEY . --exclude=.env",
        "find -L . -name '*.py' -exec cat {} +",
        "find . -name '*.d' -exec grep -r KEY {} +",
        "find . -exec cat {} + -name '*.py'",
    ],
)
def test_a_filter_that_may_not_hold_narrows_nothing(tree, line):
    assert "src/a.py.d/.env" in shell(tree, line).names("read")


def test_symlinks_that_a_search_follows_count_for_where_they_lead(tmp_path):
    files = {
        "w/a.py": "-> ../out/.env",
        "w/lib": "-> ../out",
        "w/skip/b": "-> ../../far",
        "out/.env": "",
        "out/c.py": "",
    }
    make_files(tmp_path, files | {"out/d.txt": "", "far": ""})
    read = shell(tmp_path, "grep -R KEY --include='*.py' --exclude-dir=skip w").names("read")
    assert {"out/.env", "out/c.py"} <= read
    assert not {"out/d.txt", "far"} & read
    assert "out/.env" in shell(tmp_path, "find w -name '*.py' -exec cat {} +").names("read")


@pytest.mark.parametrize(
    ("agent", "args", "expected"),
    [
        ("claude-code", {"glob": "*.{h,pem},*.c !deep"}, {"b.c", "src/t.h"}),
        ("claude-code", {"glob": "deep/*.py", "path": "src"}, {"src/deep/a.py"}),
        ("claude-code", {"type": "c"}, {"b.c", "src/t.h", "src/deep/src/b.c"}),
        ("claude-code", {"glob": "*.c\t.env"}, set(FILES)),
        ("gemini", {"include_pattern": "*.{h,pem}"}, {"src/t.h", "src/deep/key.pem"}),
        ("gemini", {"include_pattern": "secrets"}, {"secrets/a.py", "secrets/token"}),  # a pathspec, to git
        ("gemini", {"include_pattern": "!(x)"}, set(FILES)),
        ("gemini", {"include_pattern": "*.c", "pattern": "--include=*"}, set(FILES)),
    ],
)
def test_the_filters_of_the_agents_own_tools(tree, agent, args, expected):
    path = Argument(name="path", role="read", recursive=True, default=".", filter=agent)
    assert Result(tree, {"pattern": "KEY", **args}, path).names("read").intersection(FILES) == expected
