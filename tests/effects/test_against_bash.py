"""Generated lines run in real bash, where the only programs are stubs that log their arguments."""

import random
import shutil
import subprocess

import pytest

from support.effects import shell

STUB = """#!/bin/sh
line=${0##*/}
for word; do line="$line^$word"; done
status=0
[ "${0##*/}" = no ] && status=1
printf '%s\\0' "$line" >>"$LOG"
exit $status
"""
PROGRAMS = ["one", "two", "no", "o''ne", '"two"', "t\\wo", "o\\\nne", "$'\\x6eo'", "{one,two}", "A=b one"]
WORDS = [
    *("a", "'b; no'", '"c | d"', "e\\ f", "g#h", "''", "{i,j}k", "{1..2}", "$V", '"$V"', "${V:-l}", "'$(no)'"),
    *('"\\$(no)"', '"m\\n\\"o"', "$'p\\'q'", "if", "}", "!", "*.none", "r\\\ns", "{}", "t=u", "$", "{a,'b,c'}{,d}"),
    *("{09..11}", "{2..001}", "{0..10}", "{c..a}"),
]
FILES = ["f", "'g h'", "sub/i", "./j", '"k"l', "sub/../m"]
REDIRECTIONS = [">", ">>", "2>", "&>", ">|", "3>", "<>", "> ", ">&"]
SCRAPS = [
    *" \t\n'\"\\$`(){}[]#;&|<>!=*-,:2",
    *(" ", " two ", " two ", "$(two)", "`two`", "\\\n", "${V", "${V:-", "${V#", "$'", "<<E", "\nE\n", "E", " >f", "&&"),
]
SETTINGS = [
    *(("", ""), ("one ", ""), ("one ", " two"), ('one "', '"'), ("one $(one ", ")"), ('one "$(one ', ')"')),
    *(("one `one ", "`"), ("one ${V:-", "}"), ('one "${U:-', '}"'), ("one <<E\n", "\nE"), ("one <<-E\n", "\nE")),
    *(("one $(one <<E\n", "\nE\n)"), ("one <<E ", "\ntwo\nE"), ("[[ a ", " ]]"), ("{ one ", "\n}"), ("A=", " one")),
]


class Lines:
    """Lines are built only from the constants above, so none can name a real program or leave its folder."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.serial = 0

    def list(self, depth):
        line = self.command(depth)
        for _ in range(self.random.randrange(3)):
            operator = self.random.choice([" && ", " || ", "; ", "\n", " | ", "&&\n", " # no\n", " & ", " && ! "])
            line += operator + self.command(depth)
        return line

    def command(self, depth):
        form = self.random.randrange(22) if depth else None
        if form is None or form > 11:
            return self.simple(depth)
        if form == 0:
            return "cd " + self.random.choice(["sub", "missing"])
        if form == 1:
            return self.random.choice(["env B=c ", "timeout 9 ", "command ", "time "]) + self.call("one", depth)
        body = self.list(depth - 1)
        quoted = "'" + body.replace("'", "'\\''") + "'"
        inner, other = self.simple(0), self.simple(0)
        return {
            2: f"( {body} ){self.redirection()}",
            3: f"{{ {body}; }}{self.redirection()}",
            4: f"if {body}; then {inner}; else {other}; fi",
            5: f"if {inner}; then {body}\nelif no; then {other}; fi{self.redirection()}",
            6: f"bash -c {quoted}",
            7: f"eval {quoted}",
            8: f"{{ {inner} <<EOF\n'$({other})' `two here` \\$(no)\nEOF\n}}",
            9: f"{{ {inner} <<'EOF' && {other}\n$(no) '\nEOF\n}}",
            10: f"{{ {inner} <<-EOF\n\t$({other})\n\tEOF\n}}",
            11: f"{{ {inner} || exit {self.random.randrange(2)}; }}",
        }[form]

    def simple(self, depth):
        return self.call(self.random.choice(PROGRAMS), depth)

    def call(self, program, depth):
        self.serial += 1
        words = [f"id{self.serial}"]
        for _ in range(self.random.randrange(3)):
            if depth and self.random.random() < 0.2:
                words.append(self.random.choice(["$( {})", '"x$( {})"', "<( {})"]).format(self.list(depth - 1)))
            else:
                words.append(self.random.choice(WORDS) + self.redirection())
        return " ".join([program, *words])

    def redirection(self):
        if self.random.random() < 0.7:
            return ""
        return f" {self.random.choice(REDIRECTIONS)}{self.random.choice(FILES)}"


def describes(effect, words):
    certain = next((index for index, word in enumerate(effect.words) if not isinstance(word, str)), None)
    return list(effect.words[:certain]) == words[:certain]


@pytest.fixture(scope="module")
def stubs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    for name in ("bash", "env", "timeout"):
        if not shutil.which(name):
            pytest.skip(f"needs {name}")
        (folder / name).symlink_to(shutil.which(name))
    for name in ("one", "two", "no"):
        (folder / name).write_text(STUB)
        (folder / name).chmod(0o755)
    return folder


def agrees_with_bash(line, folder, stubs):
    """Runs the line, if it is readable, and says whether it was."""
    workspace, log = folder / "workspace", folder / "log"
    (workspace / "sub/sub").mkdir(parents=True, exist_ok=True)
    result = shell(workspace, line)
    if result.fault:
        return False
    log.touch()
    environment = {"PATH": str(stubs), "LOG": str(log), "V": "v w"}
    bash = [stubs / "bash", "-c", "--", line]
    ran = subprocess.run(bash, cwd=workspace, env=environment, input=b"", capture_output=True, timeout=60)
    calls = [call.split("^") for call in log.read_text().split("\0")[:-1]]
    commands = [effect for effect in result.of("shell") if effect.words]
    for call in calls:
        assert any(describes(effect, call) for effect in commands), (line, call)
    made = {str(path.relative_to(workspace)) for path in workspace.rglob("*") if path.is_file()}
    assert made <= result.names("write"), line
    for effect in commands:
        if ran.returncode == 0 and effect.vouched and effect.words[0] in ("one", "two", "no"):
            assert effect.words[0] != "no" and any(describes(effect, call) for call in calls), (line, effect)
    return True


@pytest.mark.parametrize("seed", range(3))
def test_nothing_that_bash_does_is_missed(tmp_path, stubs, seed):
    lines = Lines(seed)
    assert sum(agrees_with_bash(lines.list(2), tmp_path.resolve() / str(n), stubs) for n in range(100)) >= 85


def jumbled(generator):
    """Syntax in no sensible order. With no slash, dot or tilde, it cannot reach outside its folder."""
    opening, closing = generator.choice(SETTINGS)
    return opening + "".join(generator.choices(SCRAPS, k=generator.randrange(1, 8))) + closing


def test_nor_is_anything_in_jumbled_syntax(tmp_path, stubs):
    generator = random.Random(0)
    assert sum(agrees_with_bash(jumbled(generator), tmp_path.resolve() / str(n), stubs) for n in range(600)) >= 150
