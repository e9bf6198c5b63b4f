import json

import pytest

from planchain_schemas.effects import Unknown
from support.effects import HOME, shell


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        ("a && b || c; d | e & f\ng |& h", ["a", "b", "c", "d", "e", "f", "g", "h"]),
        ('a $(b `c`) <(d) "$(e)"', ["a ? ? ?", "b ?", "c", "d", "e"]),
        ("if a; then b; elif c\nthen d; else e; fi", ["a", "b", "c", "d", "e"]),
        ("(a; { b; }) && ! { c; }", ["a", "b", "c"]),
        ("a 'b; c' \"d|e\" f\\;g # h; i", ["a b; c d|e f;g"]),
        ("a b#c if } fi", ["a b#c if } fi"]),
        ("a &&\n  b |\n  c \\\n  d", ["a", "b", "c d"]),
        ("a {b,c{d,e}}f {1..3} {} HEAD@{1} '{x,y}'", ["a bf cdf cef 1 2 3 {} HEAD@{1} {x,y}"]),
        ("a {09..11} {2..001} {0..2} {c..a} {a..3}", ["a 09 10 11 002 001 0 1 2 c b a ?"]),
        ("time (a) && time { b; }; c time {", ["time", "a", "time", "b", "c time {"]),
        ("{a,b} c", ["a b c"]),
        ("a ~ ~/b '~' c~ ~other", [f"a {HOME} {HOME}/b ~ c~ ?"]),
        ("set -euo pipefail; export A=$B; [ -f x ]", ["set -euo pipefail", "export ?", "[ -f x ]"]),
        ("[[ -f a && $B == c* ]] && d", ["[[ -f a && ? == c* ]]", "d"]),
        ("a \"$(b <<'EOF'\nit's ) $(c)\nEOF\n)\"", ["a ?", "b"]),
        ("a <<A; b <<'B'\n$(c)\nA\n$(d)\nB\ne", ["a", "c", "b", "e"]),
        ("[[ $? -ne 0 ]] || a", ["[[ ? -ne 0 ]]", "a"]),
        ("a >&-b", ["a b"]),
        ("bash -euo pipefail -lc 'a; b'", ["bash -euo pipefail -lc a; b", "a", "b"]),
        ("sudo -u x env A=b nohup a", ["sudo -u x env A=b nohup a", "env A=b nohup a", "nohup a", "a"]),
        ("time timeout -k 1 5 a -b", ["time timeout -k 1 5 a -b", "timeout -k 1 5 a -b", "a -b"]),
        ("xargs -n1 a b", ["xargs -n1 a b", "a b ?"]),
        ("xargs -I% a x%y", ["xargs -I% a x%y", "a ?"]),
        ("find x -exec a {} \\; -exec b {} +", ["find x -exec a {} ; -exec b {} +", "a ?", "b ?"]),
        ("command a; command -v b; exec c", ["command a", "a", "command -v b", "exec c", "c"]),
        ("eval 'a;' b", ["eval a; b", "a", "b"]),
    ],
)
def test_every_command_is_found(workspace, line, commands):
    result = shell(workspace, line)
    assert (result.fault, result.commands) == (None, commands)


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        ("a <<EOF\n`b`\nEOF", ["a", "b"]),
        ("a <<-EOF\n\t$(b)\n\tEOF", ["a", "b"]),
        ("a <<EOF\n$\\\n(b)\nEOF", ["a", "b"]),
        ("a <<EOF\n$$( '`b`' )\nEOF", ["a", "b"]),
        ("terra\\\nform des\\\ntroy", ["terraform destroy"]),
        ("e''cho", ["echo"]),
        ("$'\\x65cho' $'\\141\\n'", ["echo a\n"]),
        ("echo >f a b", ["echo a b"]),
    ],
)
def test_parser_traps_are_read_as_bash_reads_them(workspace, line, commands):
    result = shell(workspace, line)
    assert (result.fault, result.commands) == (None, commands)


@pytest.mark.parametrize(
    "line",
    [
        "a ${x#$(b)}",
        "a \r# ; b",
        "for x in 1 2; do b; done",
        "for x in $(b); do a; done",
        "while a; do b; done",
        "f() { b; }",
        "function f { b; }",
        "case x in y) b;; esac",
        "$X; b",
        "a $((x + $(b)))",
        "bash <<'EOF'\nb\nEOF",
        "find . -execdir b \\;",
        "b; a 'open",
    ],
)
def test_an_unreadable_line_still_lists_what_it_runs(workspace, line):
    result = shell(workspace, line)
    assert result.fault.in_shell
    assert "b" in result.commands


@pytest.mark.parametrize(
    "line",
    [
        *("$X status", "a* b", "a > $OUT", "cd $X", "cd -", "popd", 'a "b', "a $(b", "a `b", "a &&", "a ;; b", "{ a"),
        *("if a; then b", "a )", "a\0b", "a\r\nb", "a <<EOF\nb", "a <<EOF\nEO\\\nF\nb\nEOF", "a $\\\n(b)"),
        *("a <\\\n<EOF\n'\nEOF\nb #'", "a $(b <<E\nE)\nc\nE\n)", "a <<E $(\nb)\nE", "a `b \\`c\\``", "a $'b\\0c'"),
        *("a ${!x}", "a ${x@P}", "a ${x:y}", "a ${x:=y}", "a $[x]", "((x))", "x=(a)", "a[b]=c", "a {$,}X", "a {x}>f"),
        *("CDPATH=secrets cd key", "export HOME=x", "export $X", "RANDOM=$X", "env BASH_ENV=x bash -c a", "unset HOME"),
        *("[ -v 'a[$(b)]' ]", "[ $X ]", "[[ $X -eq 1 ]]", "printf -v x y", "printf $X", "read x", "let x", "wait -p x"),
        *("trap a EXIT", "alias a=b", "shopt -s dotglob", "set -f", "set -o noglob", "hash -p a b", "coproc a"),
        *(
            "eval $X",
            "source <(a)",
            "a | sh",
            "bash /dev/stdin",
            'bash -c "$X"',
            "bash -O extglob -c a",
            "bash +o x -c a",
        ),
        *("env -S 'a b'", 'env "-Sa b=$X"', "env -C src a", "sudo -s a", "time cd src", "time ! a", "xargs cat"),
        *(
            "sh -c 'a &>f b'",
            "sh -c \"a $'b'\"",
            "a >/dev/tcp/example.invalid/80",
            "a >&'$(b)'",
            "sudo A=b -s a",
            "a 1>&0",
        ),
    ],
)
def test_what_is_not_understood_is_unreadable(workspace, line):
    fault = shell(workspace, line).fault
    assert (fault.code, fault.in_shell) == ("unreadable", True)
    assert "; " in fault.message  # the cause, then what to write instead


@pytest.mark.parametrize("line", ["", " # nothing", ">/dev/null"])
def test_a_line_without_effects_cannot_pass_for_harmless(workspace, line):
    assert shell(workspace, line).fault.code == "unreadable"


@pytest.mark.parametrize(
    ("line", "vouched"),
    [
        *[("a && b", "ab"), ("a; b", "b"), ("a\nb\n", "b"), ("a || b", ""), ("a || b && c", "c"), ("a && b || c", "")],
        *[("! a", ""), ("! a | b", ""), ("a &", ""), ("a | b", "b"), ("a && b | c", "ac"), ("a $(b)", "a")],
        *[("(a && b)", "ab"), ("if a; then b; fi", ""), ("timeout 5 a", "a"), ("bash -c 'a; b'", "b"), ("xargs a", "")],
        *[("cd src && a", "a"), ("cd src; a", "a"), ("cd src || exit 1; a", "a"), ("b || exit 0; a", "")],
        *[("exec b; a", ""), ("timeout --help 5 a", ""), ("./env a", ""), ("find . -exec a \\;", "")],
        *[("bash -nc a", ""), ("time (a && b)", "ab"), ("a || time { b; }", ""), ("! time (a)", "")],
    ],
)
def test_success_vouches_only_for_what_it_proves(workspace, line, vouched):
    effects = shell(workspace, line).of("shell")
    assert "".join(e.words[0] for e in effects if e.vouched and len(e.words[0]) == 1) == vouched


def test_parts_follow_reading_order(workspace):
    effects = shell(workspace, "a $(b) >f && env c").effects
    assert [(e.part, e.kind) for e in effects] == [(1, "write"), (1, "shell"), (2, "shell"), (3, "shell"), (4, "shell")]


def test_assignments_reach_the_wrapped_command(workspace):
    effects = shell(workspace, "A=1 env B=2 a; C=3").effects
    assert [(e.assignments, e.words[:1]) for e in effects] == [
        (("A=1",), ("env",)),
        (("A=1", "B=2"), ("a",)),
        (("C=3",), ()),
    ]


def test_unknown_words_keep_what_is_certain(workspace):
    assert shell(workspace, 'a x"$B"y $C src/*.py "$@"').effects[0].words[1:] == (
        Unknown(text='x"$B"y', prefix="x", suffix="y"),
        Unknown(text="$C", splits=True),
        Unknown(text="src/*.py", prefix="src/", suffix=".py", splits=True),
        Unknown(text='"$@"', splits=True),
    )


def test_real_commands_are_almost_all_readable(shared, tmp_path):
    with (shared / "data/shell/commands.jsonl").open(encoding="utf-8") as file:
        lines = [json.loads(line)["command"] for line in file]
    unreadable = [line for line in lines if shell(tmp_path, line).fault]
    assert len(lines) == 2500
    assert len(unreadable) <= len(lines) // 100
