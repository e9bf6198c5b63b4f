"""A runtime's own rules against commands. It holds them against the rewritten line, in which they would see nothing."""

import ast
import re
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path

from planchain._errors import PlanchainError

from .settings import Settings, all_settings_files

_Rule = list[list[str]]  # for each of its words, the choices


def own_rule(runtime: str, line: str, folders: Collection[str]) -> str | None:
    """The file with a rule that may refuse the line or ask about it. A file that cannot be read may hold one."""
    words = re.sub(r"""['"\\]""", "", line)
    for settings in all_settings_files(runtime, folders):
        beside = settings.parent.glob("rules/*.rules" if runtime == "codex" else "policies/*.toml")
        for file in (settings, *beside):
            try:
                rules = list(_READERS.get(file.suffix, _in_settings)(file, runtime))
            except (PlanchainError, OSError, ValueError, SyntaxError, TypeError, AttributeError):
                return str(file)
            if any(all(any(_holds(words, word) for word in choices) for choices in rule) for rule in rules):
                return str(file)
    return None


def _holds(line: str, word: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(word)}", line) is not None


def _words(text: str) -> _Rule:
    return [[word] for word in re.split(r"""(?::\*|[\s*'"\\])+""", text) if word]


def _in_settings(file: Path, runtime: str) -> Iterator[_Rule]:
    fields = Settings(file, runtime).fields
    permissions, tools = fields.get("permissions", {}), fields.get("tools", {})
    for rule in (*permissions.get("deny", ()), *permissions.get("ask", ()), *tools.get("exclude", ())):
        if found := re.fullmatch(r"(?:Bash|run_shell_command|ShellTool)\((.+)\)", rule, re.DOTALL):
            yield _words(found[1])


def _in_codex_rules(file: Path, _: str) -> Iterator[_Rule]:
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8-sig"))):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "prefix_rule":
            given = {keyword.arg: keyword.value for keyword in node.keywords}
            if "decision" in given and ast.literal_eval(given["decision"]) != "allow":
                pattern = ast.literal_eval(given.get("pattern") or "[]")
                yield [[word] if isinstance(word, str) else word for word in pattern]


def _in_gemini_policy(file: Path, _: str) -> Iterator[_Rule]:
    for rule in tomllib.loads(file.read_text(encoding="utf-8-sig")).get("rule", ()):
        if rule.get("decision") == "allow":
            continue
        prefixes = rule.get("commandPrefix", ())
        yield from map(_words, [prefixes] if isinstance(prefixes, str) else prefixes)
        if start := re.match(r"\^?([\w -]*)", rule["commandRegex"]) if "commandRegex" in rule else None:
            yield [] if "|" in rule["commandRegex"].split("(")[0] else _words(start[1][:-1])


_READERS = {".rules": _in_codex_rules, ".toml": _in_gemini_policy}
