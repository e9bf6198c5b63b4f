import pytest

from planchain._authoring.lint import lint_plan
from support.plans import NOW, planchain_cli, write

START = "goal: g\nuse: claude-code\notherwise: {ask: {call: lookup}}\n"


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("allow: {write: a/b/**}\ndeny: {write: a/**}", ["never_applies"]),
        ("allow: {write: a/b/**}\ndeny: {write: [a/**, '!a/b/c']}", []),
        ("allow: {write: a/**}\ndeny: {write: a/b/**}", []),
        ("ask: {shell: git push origin}\ndeny: {shell: git push}", ["never_applies"]),
        ("allow: {call: {pay: {a: 5, b: any}}}\ndeny: {call: {'p*': {a: {min: 1}}}}", ["never_applies"]),
        ("allow: {call: {pay: {a: {min: 5, max: 1}}}}", ["never_applies"]),
        ("allow: {call: {pay: {a: []}}}", ["never_applies"]),
        ("allow: {call: ['{Read,Edit}']}", ["never_applies"]),
        ("allow: {call: ['{Read,pay}', 'R*']}\ndeny: {call: Edit}", []),
        ("deny: {read: '!a'}", ["never_applies"]),
        ("tools: {Bash: {}, Monitor: {}}\ndeny: {shell: rm}", ["never_applies"]),
        ("allow: {shell: git push}\nask: {shell: git}", ["always_asks"]),
        *((f"allow: {{shell: {text}}}", ["interpreter"]) for text in ("python", "bash", "uv", "'*'", "node -e")),
        *((f"allow: {{shell: {text}}}", ["interpreter"]) for text in ("/usr/bin/perl", "CI=1 python3", "python3.12")),
        ("allow: {shell: [python -m pytest, bash -c, uv run pytest, {exact: python}, git]}", []),
        ("allow: {call: {pay: {a: {max: 5}}}}", ["no_lower_bound"]),
        ("allow: {call: {pay: {a: {each: {fields: {b: [x, {max: 5}]}}}}}}", ["no_lower_bound"]),
        ("allow: {call: {pay: {a: {min: 0, max: 5}, b: {max: 2030-01-01}, c: {not: {max: 5}}}}}", []),
        *((f"deny: {{read: '{text}'}}", ["too_literal"]) for text in (".env", "$HOME/.ssh/**", r"a\b/**", "a/[ab]")),
        ("deny: {fetch: 'https://a.example/'}", ["too_literal"]),
        ("deny: {write: 'my\xa0files/**'}", ["too_literal"]),
        ("allow: {read: $HOME/**, call: {t: {to: '*@a.example'}}}", ["too_literal"] * 2),
        ("deny: {shell: 'git push:*'}", ["too_literal"]),
        ("steps: {a: {shell: a, after: b}, b: {shell: b, after: a}}", ["never_applies"] * 2),
        ("steps: {a: {shell: a, until: a}}", ["never_applies"]),
        ("steps: {a: {shell: a}}", ["idle_step"]),
        ("steps: {a: {shell: a}, b: {shell: b, max_calls: 1, reset_by: a}}", ["idle_step"]),
        ("expires: 2020-01-01T00:00Z", ["expired"]),
        ("budget: {denials: 0}", ["zero_budget"]),
        ("mode: observe", ["observe"]),
    ],
)
def test_remarks(tmp_path, text, codes):
    remarks = lint_plan(write(tmp_path, START + text), "/work", NOW)
    assert [remark.code for remark in remarks] == codes


def test_only_an_error_fails_unless_strict(tmp_path):
    plan = write(tmp_path, START + "allow: {shell: python}")
    result = planchain_cli("lint", plan)
    assert (result.exit_code, planchain_cli("lint", plan, "--strict").exit_code) == (0, 1)
    assert result.stdout.startswith(f"{plan}:4: warning: allow.shell `python`")
    assert planchain_cli("lint", write(tmp_path, START + "budget: {calls: 0}")).exit_code == 1
