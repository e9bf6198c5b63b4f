"""Claude Code's `permissions`, after https://code.claude.com/docs/en/permissions."""

import os
import re
from pathlib import Path
from typing import Any

from planchain._plans.document import parse_document
from planchain_verifier.patterns import escape_glob

from .commands import carry_command
from .draft import ANY_COMMAND, Draft, Pattern, Section

_RULE = re.compile(r"\s*([\w*.:-]+)(?:\((.*)\))?\s*", re.DOTALL)
_SECTIONS: tuple[Section, ...] = ("allow", "ask", "deny")
_READERS, _WRITERS = ("Read", "Glob", "Grep", "LS"), ("Edit", "Write", "MultiEdit", "NotebookEdit")
_WHOLE_KIND: dict[str, Pattern] = {"Bash": ANY_COMMAND, "Read": ("read", "/**"), "Edit": ("write", "/**")}
_ONLY_ALLOWED: dict[str, Pattern] = {"Write": ("write", "/**"), "WebFetch": ("fetch", "*")}
_NAMED_BY = {"Agent": "subagent_type", "Skill": "skill"}
_PARAMETER = re.compile(r"(model|isolation|run_in_background|dangerouslyDisableSandbox)\s*:")
_ALWAYS_ASKED: Pattern = ("write", "**/.{git,claude,vscode,idea}/**")
_ABOUT_MODES = ("disableBypassPermissionsMode", "disableAutoMode")
_OTHER_RESTRICTIONS = ("sandbox", "ignorePatterns", "disallowedTools", "deniedMcpServers", "disabledMcpjsonServers")
_STAYS = "a plan has no such setting; it holds only while Claude Code's settings keep it"


def read(text: str, path: Path) -> Draft:
    settings = parse_document(text, str(path)).data()
    if not isinstance(settings, dict) or not isinstance(permissions := settings.get("permissions"), dict):
        raise ValueError("it has no `permissions`, as Claude Code's settings do")
    draft, mode = Draft("claude-code", path), permissions.get("defaultMode", "default")
    folders = ["**", *(f"{escape_glob(it).rstrip('/')}/**" for it in _texts(permissions, "additionalDirectories"))]
    draft.carry("allow", "Claude Code reads its working folders unasked", [("read", it) for it in folders])
    if mode == "acceptEdits":
        draft.carry("allow", "defaultMode: acceptEdits", [("write", folder) for folder in folders])
    elif mode == "dontAsk":
        draft.otherwise = "deny"
    elif mode not in ("default", "manual"):
        draft.omit("deny" if mode == "plan" else "allow", f"defaultMode: {mode}", _STAYS)
    for section in _SECTIONS:
        for rule in _texts(permissions, section):
            _carry(draft, draft.otherwise if section == "ask" else section, rule)
    if mode == "acceptEdits" or any(rule.startswith(_WRITERS) for rule in _texts(permissions, "allow")):
        draft.carry(draft.otherwise, "Claude Code asks before it writes here", [_ALWAYS_ASKED])
    unread = [key for key in permissions if key not in (*_SECTIONS, "defaultMode", "additionalDirectories")]
    for key in unread:
        draft.omit("allow" if key in _ABOUT_MODES else "deny", f"permissions.{key}", _STAYS)
    for key in (*_OTHER_RESTRICTIONS, *_SECTIONS, "hooks"):
        if settings.get(key):
            draft.omit("allow" if key in ("allow", "hooks") else "deny", key, _STAYS)
    return draft


def _texts(permissions: dict[str, Any], key: str) -> list[str]:
    items = permissions.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError(f"`permissions.{key}` must be a list of texts")
    return items


def _carry(draft: Draft, section: Section, rule: str) -> None:
    if (parts := _RULE.fullmatch(rule)) is None:
        return draft.omit(section, rule, "it is not of the form Tool or Tool(…), so Claude Code skips it too")
    tool = "Agent" if parts[1] == "Task" else parts[1]
    what = re.sub(r"\\([()\\])", r"\1", parts[2] or "").strip()
    if what in ("", "*"):
        return _carry_tool(draft, section, rule, tool)
    start, prefix = re.subn(r"(:| +)\*$", "", what)
    if _PARAMETER.match(what):
        return draft.omit(section, rule, "it names a parameter", [("call", _names(tool))])
    if tool == "Bash":
        more = section == "allow" and prefix and "*" in start  # only a rule's sole star may stand for nothing
        return carry_command(draft, section, rule, f"{start} *" if more else start, prefix=bool(prefix))
    if tool in (*_READERS, *_WRITERS):
        return _carry_path(draft, section, rule, tool, what)
    if tool == "WebFetch" and what.startswith("domain:"):
        return draft.carry(section, rule, [("fetch", what.removeprefix("domain:").strip())])
    if tool in _NAMED_BY:
        name = {"glob": _stars(start)} if "*" in start else {"equals": start}
        free = {"*": "any"} if section == "allow" and (prefix or tool == "Agent") else {}
        return draft.carry(section, rule, [("call", {_names(tool): {_NAMED_BY[tool]: name, **free}})])
    return draft.omit(section, rule, f"a plan cannot say this of {tool}", [("call", _names(tool))])


def _carry_tool(draft: Draft, section: Section, rule: str, tool: str) -> None:
    whole = _WHOLE_KIND | _ONLY_ALLOWED if section == "allow" else _WHOLE_KIND
    if tool in whole:
        draft.carry(section, rule, [whole[tool]])
    elif section == "allow" and "*" in tool and not re.match(r"mcp__[^*]+__", tool):
        draft.omit(section, rule, "Claude Code allows nothing by a wildcard that names no server")
    else:
        draft.carry(section, rule, [("call", _names(tool))])


def _names(tool: str) -> str:
    if tool.startswith("mcp__") and tool.count("__") == 1 and "*" not in tool:
        return f"{tool}__*"
    return "{Agent,Task}" if tool == "Agent" else tool


def _stars(text: str) -> str:
    return "*".join(map(escape_glob, text.split("*")))


def _carry_path(draft: Draft, section: Section, rule: str, tool: str, path: str) -> None:
    """The patterns are those of .gitignore. Where versions differ on how deep one reaches, the stricter wins."""
    kind = "read" if tool in _READERS else "write"
    if path.startswith("!"):
        return draft.omit("allow", rule, "it is an exception, and the draft is stricter without it")
    if section != "allow":
        kinds = ("read", "write") if (tool, section) == ("Read", "deny") else (kind,)  # an edit shows a file too
        path = re.sub(r"\[[^\]/]+\]", "?", re.sub(r"^\$\{?HOME\}?/", "~/", path))
        globs = [glob.rstrip("/").removesuffix("/**") + "/**" for glob in _restricted(draft, path)]
        return draft.carry(section, rule, [(kind, glob) for kind in kinds for glob in globs])
    if tool not in ("Read", "Edit"):
        return draft.omit(section, rule, "Claude Code reads a path only in Read(…) and Edit(…)")
    if re.search(r"[\[\\]", path):
        return draft.omit(section, rule, "a plan's globs have no `[…]`, and other escapes")
    return draft.carry(section, rule, [(kind, re.sub(r"([{},])", r"\\\1", _anchored(draft, path)))])


def _restricted(draft: Draft, path: str) -> list[str]:
    if path.startswith(("//", "~", "../", "**/")):
        return [_anchored(draft, path)]
    if path.startswith("/"):  # it starts at the settings' own folder, but is often meant to be absolute
        return [_anchored(draft, path), *[path] * os.path.isdir("/".join(path.split("/")[:2]))]
    return [f"**/{path.removeprefix('./')}"]


def _anchored(draft: Draft, path: str) -> str:
    if path.startswith("//"):
        return path[1:]
    if not path.startswith("/"):
        return path
    is_users = draft.source.absolute().parent == Path.home() / ".claude"
    return f"~/.claude{path}" if is_users else f".{path}"
