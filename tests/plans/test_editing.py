"""Patterns are added to a plan file however it is laid out, and nothing else in it changes."""

import json
import re

import pytest

from planchain._plans import PlanText, load_root, render
from planchain._plans.editing import with_rules

HEAD = "goal: Work  # why\ntools: {bash: {shell: command}}\n"
ADDED = (
    HEAD
    + """allow:
  shell: ['git {fetch,pull}', {exact: "echo 'a: #b'"}]
  read: "a, b/**"
  call: {refund: {amount: 1.5}, lookup: any}
"""
)
LAYOUTS = [
    "",
    "allow:\n# none yet\n",
    "allow: {}\n",
    "allow: []\n",
    "allow: {shell: ls}  # one",
    "allow:\n  shell:  # none\n  read: []\n  call:\n",
    "ALLOW:\n    Shell: git {diff,log}   # two\n    # trailing\n\nbudget: {calls: 5}\n",
    "allow:\n  shell:\n  # first\n  - ls  # looks\n  - exact: [pwd, date]\n  read:\n    - '**' # all\n",
    "allow:\n  shell: [ls,  # looks\n    pwd,  # too\n  ]\n  call: [other]\n",
    "allow:\n  shell:\n    exact: ls  # only\n  call: other\n",
    "allow:\n  call:\n    refund:\n      # small\n      amount: 1  # one\n      note: any\n    other: any\n",
    "allow:\n  call:\n    refund: [{amount: 1}]\n  shell:\n    - >-\n      ls\n\n# end\n",
    "deny: {write: &some [src/**]}\nallow:\n  read: *some\n",
]


def load(text):
    return load_root(PlanText(text, "plan.yaml"), 0).scope


def check(text):
    old, rules = load(text), load(ADDED).allow
    new = with_rules(text, "allow", rules)
    assert {rule.identity() for rule in load(new).allow} == {rule.identity() for rule in (*old.allow, *rules)}
    assert render(load(new)) | {"allow": None} == render(old) | {"allow": None}
    return new


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_rules_are_added_and_comments_and_line_endings_stay(layout, newline):
    new = check(text := (HEAD + layout).replace("\n", newline))
    assert re.findall(r"# [\w ]+", new) == re.findall(r"# [\w ]+", text)
    assert set(re.findall(r"\r?\n", new)) == {newline}


@pytest.mark.parametrize("allow", [{}, {"shell": "ls", "call": {"refund": {"amount": 2}}}, {"read": ["**"]}])
def test_json_stays_json(allow):
    plan = {"goal": "Work", "tools": {"bash": {"shell": "command"}}, "allow": allow}
    assert json.loads(check(json.dumps(plan, indent=2)))["goal"] == "Work"
