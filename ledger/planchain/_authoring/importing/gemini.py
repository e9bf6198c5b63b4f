"""Gemini CLI's policies, after its docs/reference/policy-engine.md. The draft stands for its default, interactive mode.

There the highest priority wins, and in a plan the strictest rule does. So a restriction holds even where it was
outranked, unless it only says what happens to the rest, which `otherwise` can say.
"""

import re
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from planchain_verifier.patterns import escape_glob

from .commands import around, carry_command
from .draft import ANY_COMMAND, Draft, Pattern, Section

_SHELL = "run_shell_command"
_SECTIONS: dict[str, Section] = {"allow": "allow", "ask_user": "ask", "deny": "deny"}
_STRICTNESS = ("allow", "ask", "deny")
_EFFECTS: dict[str, Pattern] = {
    _SHELL: ANY_COMMAND,
    "read_file": ("read", "**"),
    "write_file": ("write", "**"),
    "replace": ("write", "**"),
}
_WITHOUT_EFFECT = ("denyMessage", "deny_message", "allowRedirection", "allow_redirection", "name", "description")
_PLAIN = r"[\w /=:,@~-]|\\[./-]"
_PIECE = re.compile(
    rf"(?:(?P<space>\\s\+?| \+)|(?P<plain>{_PLAIN})|\((?:\?:)?(?P<choice>(?:{_PLAIN}|\|)+)\))(?![*+?{{])"
)
_WORD_END = re.compile(r"\((\?:)?( |\\s)\|\$\)$")
_MAX_CHOICES = 256


class _Stated(BaseModel, extra="allow", strict=True):
    decision: Literal["allow", "ask_user", "deny"]
    priority: int = 0
    toolName: str | list[str] | None = None
    mcpName: str | None = None
    commandPrefix: str | list[str] | None = None
    commandRegex: str | None = None
    argsPattern: str | None = None
    modes: list[str] = []
    interactive: bool = True


class _Rule(NamedTuple):
    section: Section
    priority: int
    tool: str  # a glob
    prefix: str | None = None
    regex: str | None = None  # of a command
    conditions: tuple[str, ...] = ()  # that no pattern can say

    def __str__(self) -> str:
        return " ".join(filter(None, (f"{self.section}:", self.tool, self.prefix, self.regex, *self.conditions)))

    def concerns(self, other: "_Rule") -> bool:
        return fnmatchcase(other.tool, self.tool) or fnmatchcase(self.tool, other.tool)


_BUILT_IN = _Rule("allow", -1, "read_file")


def read(text: str, path: Path) -> Draft:
    policy, draft = tomllib.loads(text), Draft("gemini", path)
    if not isinstance(policy.get("rule"), list):
        raise ValueError("it has no [[rule]], as a Gemini policy does")
    rules = [_BUILT_IN, *(rule for fields in policy.pop("rule") for rule in _rules(draft, fields))]
    for key in policy:
        draft.omit("deny", key, "a plan has no such setting; it holds only while Gemini's policy keeps it")
    defaults = [rule for rule in rules if _is_default(rule, rules)]
    if any(rule.section == "deny" for rule in defaults):
        draft.otherwise = "deny"
    for rule in rules:
        if beaten := next((default for default in defaults if _beats(default, rule)), None):
            draft.omit("allow", str(rule), f"`{beaten}` outranks it")
        elif rule not in defaults and not (draft.otherwise == "ask" and _only_asks_about_the_rest(rule, rules)):
            _carry(draft, rule)
    return draft


def _rules(draft: Draft, fields: Any) -> Iterator[_Rule]:
    try:
        stated = _Stated.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"a rule's {first['loc'][0] if first['loc'] else 'form'}: {first['msg']}") from None
    conditions = [f"{key}={value}" for key, value in (stated.model_extra or {}).items() if key not in _WITHOUT_EFFECT]
    regex, pattern = stated.commandRegex, stated.argsPattern or ""
    if not regex and pattern.startswith('"command":"') and "|" not in re.sub(r"\([^()]*\)", "", pattern):
        regex = pattern.removeprefix('"command":"')
    elif pattern:
        conditions.append(f"argsPattern={pattern}")
    tools = _listed(stated.toolName) or [_SHELL if stated.commandPrefix or regex else "*"]
    for tool in tools:
        name = f"mcp_{stated.mcpName}_{tool}".replace("*_*", "*") if stated.mcpName else tool
        for prefix in _listed(stated.commandPrefix) or [None]:
            rule = _Rule(_SECTIONS[stated.decision], stated.priority, name, prefix, regex, tuple(conditions))
            if not stated.interactive or (stated.modes and "default" not in stated.modes):
                draft.omit(rule.section, str(rule), "it holds only in some of Gemini's modes, which a plan cannot see")
            else:
                yield rule


def _listed(value: str | list[str] | None) -> list[Any]:
    return [value] if isinstance(value, str) and value else value or []


def _is_weaker(rule: _Rule, than: _Rule) -> bool:
    return _STRICTNESS.index(rule.section) < _STRICTNESS.index(than.section) and than.concerns(rule)


def _is_default(rule: _Rule, rules: list[_Rule]) -> bool:
    """A denial of whole tools to which other rules make exceptions."""
    whole = rule.section == "deny" and not (rule.prefix or rule.regex or rule.conditions)
    return whole and any(
        _is_weaker(other, rule) and other.priority > rule.priority and fnmatchcase(other.tool, rule.tool)
        for other in rules
    )


def _beats(default: _Rule, rule: _Rule) -> bool:
    return _is_weaker(rule, default) and rule.priority <= default.priority


def _only_asks_about_the_rest(rule: _Rule, rules: list[_Rule]) -> bool:
    allowing = [other.priority for other in rules if rule.section == "ask" and _is_weaker(other, rule)]
    return bool(allowing) and min(allowing) > rule.priority


def _carry(draft: Draft, rule: _Rule) -> None:
    section, text = rule.section, "Gemini reads the workspace unasked" if rule is _BUILT_IN else str(rule)
    starts, whole = ([rule.prefix], True) if rule.prefix else _starts(rule.regex or "", section)
    of_commands = bool(rule.prefix or rule.regex)
    if section == "allow" and (rule.regex or "").startswith("^"):
        draft.omit(section, text, "it matches nothing in Gemini, where `^` is not the command's start")
    elif rule.conditions or not whole or (of_commands and rule.tool != _SHELL):
        near = [pattern for start in starts for pattern in around(f"{start}*")]
        is_shell = rule.tool == _SHELL and of_commands
        draft.omit(section, text, "no pattern says the same", near if is_shell else _by_name(rule.tool))
    elif of_commands:
        for start in starts:
            if section == "allow" and "*" in start:
                draft.omit(section, text, "its `*` is no wildcard in Gemini")
            else:  # a final space wants a further word, and a regular expression may end inside one
                more = start.endswith(" ") if section == "allow" else not rule.prefix
                carry_command(draft, section, text, start + "*" * more, prefix=True)
    elif section != "allow":
        draft.carry(section, text, _by_name(rule.tool))
    elif "*" in rule.tool and not re.fullmatch(r"mcp_([^*]+_)?\*", rule.tool):
        draft.omit(section, text, "the same wildcard would allow more in a plan")
    else:
        draft.carry(section, text, [_EFFECTS[rule.tool]] if rule.tool in _EFFECTS else _by_name(rule.tool)[:1])


def _by_name(tool: str) -> list[Pattern]:
    """With the name that a tool has now, if the policy has an older one."""
    renamed = "grep_search" if tool == "search_file_content" else re.sub(r"^(?!mcp_)(.+?)__", r"mcp_\1_", tool)
    return [("call", "*".join(map(escape_glob, name.split("*")))) for name in dict.fromkeys((tool, renamed))]


def _starts(regex: str, section: Section) -> tuple[list[str], bool]:
    """The texts that a matching command starts with, and whether the expression says no more than that."""
    rest, starts = regex.removeprefix("^").removesuffix(".*"), [""]
    if section != "allow":  # it may hold for more than it did
        rest = re.sub(r"\(([^()]+)\)\?", r"(\1|)", _WORD_END.sub(" ", rest))
    if "|" in re.sub(r"\([^()]*\)", "", rest):
        return starts, False
    while (piece := _PIECE.match(rest)) and len(starts) <= _MAX_CHOICES:
        choices = [" "] if piece["space"] else (piece["plain"] or piece["choice"]).replace("\\", "").split("|")
        rest, starts = rest[piece.end() :], [start + choice for start in starts for choice in choices]
    return starts, not rest and (not regex or all(map(str.strip, starts)))
