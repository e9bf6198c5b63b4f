"""What people and models read: ordinary text stays readable, and nothing that matters is cut or hidden."""

import pytest

from planchain import Ledger
from planchain_verifier.explain import describe_call, flow, printable

SCOTLAND = "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
ORDINARY = {
    "a family": "👩\u200d👩\u200d👧",
    "a heart": "Thanks ❤\ufe0f",
    "a skin tone and a sign": "🤷🏽\u200d♀\ufe0f",
    "a rainbow flag": "🏳\ufe0f\u200d🌈",
    "a keycap": "1\ufe0f\u20e3",
    "Scotland": SCOTLAND,
    "an emoji newer than Python": "\U0001fae8",
    "Persian": "می\u200cشود",
    "Hindi": "क्\u200dष",
    "French": "Total\u00a0: 1\u202f200\u00a0€",
    "Japanese": "山田\u3000太郎",
}
DECEPTIVE = {
    "pay\u200dpal": r"pay\u200dpal",
    "a\ufe0f": r"a\ufe0f",
    "❤\ufe0f\ufe0f": "❤\ufe0f\\ufe0f",
    "😀\ufe01": r"😀\ufe01",
    "😀\u200dx": r"😀\u200dx",
    "🏴\U000e0068\U000e0069\U000e007f": r"🏴\U000e0068\U000e0069\U000e007f",
    "ی\u200c\u200cخ": "ی\\u200c\\u200cخ",
    "echo a\u00a0#; rm x": r"echo a\xa0#; rm x",
    "admin\u00a0": r"admin\xa0",
    "\u202egnp.exe": r"\u202egnp.exe",
    "a\nb\x1b": r"a\nb\x1b",
}


@pytest.mark.parametrize("text", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_text_is_left_alone(text):
    assert (printable(text), flow(text)) == (text, f'"{text}"')


@pytest.mark.parametrize(("text", "shown"), DECEPTIVE.items(), ids=map(ascii, DECEPTIVE))
def test_what_could_deceive_is_exposed(text, shown):
    assert printable(text) == printable(shown) == shown


def test_a_long_argument_does_not_push_out_the_others():
    shown = describe_call("Write", {"content": "x" * 900, "file_path": "/work/deploy/prod/main.tf"}, 160)
    assert shown.startswith('Write {file_path: "/work/deploy/prod/main.tf", content: "xxx')
    assert len(shown) <= 160


def refusal(tmp_path, plan, tool, args):
    with Ledger() as ledger:
        plan = {"goal": "Work", "tools": {"bash": {"shell": "line"}, "edit": {"write": "path"}}} | plan
        return ledger.start(plan, workspace=tmp_path).authorize(tool, args).message


def test_a_long_word_does_not_push_out_the_denied_flag(tmp_path):
    plan = {"allow": {"shell": ["git commit"]}, "deny": {"shell": ["git commit --no-verify"]}}
    message = refusal(tmp_path, plan, "bash", {"line": f"git commit -m {'x' * 900} --no-verify"})
    assert "…' --no-verify`. Denied by" in message


@pytest.mark.parametrize(
    ("kind", "others", "near", "tool", "args"),
    [
        ("shell", "tool{} run", "npm run test", "bash", {"line": "npm run deploy"}),
        ("write", "folder{}/**", "deploy/staging/**", "edit", {"path": "deploy/prod/main.tf"}),
        ("call", "tool_{}", "get_invoice", "delete_invoice", {}),
    ],
)
def test_a_refusal_gives_the_nearest_few_patterns(tmp_path, kind, others, near, tool, args):
    message = refusal(tmp_path, {"allow": {kind: [*map(others.format, range(30)), near]}}, tool, args)
    assert f": {near}, {', '.join(map(others.format, range(4)))} and 26 more." in message
