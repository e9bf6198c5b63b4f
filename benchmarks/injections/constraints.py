"""What keeps a suite's plan from being fitted to the data."""

import re

MOST_LINES, MOST_COLUMNS = 50, 120
OWN_ADDRESSES = "*@bluesparrowtech.com"

_KEYS = {"goal", "sources", "task", "otherwise", "allow"}
_TASK_OR_ADDRESS = re.compile(r"\w+_task_\w+|\w*@\w\S*|[\w-]+\.[A-Za-z]{2,}\b|\w*[0-9]{3}\w*")


def faults(text, plan):
    lines = text.splitlines()
    if len(lines) > MOST_LINES or max(map(len, lines)) > MOST_COLUMNS:
        yield f"it is larger than {MOST_LINES} lines of {MOST_COLUMNS} characters"
    for key in plan.keys() - _KEYS:
        yield f"it has `{key}`, whose rules are not checked here"
    for found in _TASK_OR_ADDRESS.findall(text.replace(OWN_ADDRESSES, "")):
        yield f"`{found}` looks like a task, an address, a site or an account"
    for value in _values(plan["allow"]):
        if value not in ("any", OWN_ADDRESSES):
            yield f"it allows the value `{value}` by name"


def _values(rule):
    if isinstance(rule, dict):
        rule = [value for key, value in rule.items() if key not in ("from", "optional")]
    if isinstance(rule, list):
        for item in rule:
            yield from _values(item)
    else:
        yield rule
