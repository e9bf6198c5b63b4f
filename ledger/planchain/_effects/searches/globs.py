"""What a tool reads that is given globs, as Gemini CLI's `read_many_files` is: node-glob's, in any letter case."""

import re
from dataclasses import dataclass

from planchain._effects.findings import Unreadable, shown

from .filters import Entries, Filter, Rule, Rules
from .wildcards import Wildcard, choices

_PLAIN_NAME = re.compile(r"\*\*|(?!.*\*\*)[\w .*?-]+", re.ASCII)
_NOT_UNDERSTOOD = re.compile(r"\.\.|\[\.|\\|\{[^,]*\}|^[/~]")
_SPECIAL = re.compile(r"[*?\[\]{}()\\]")


@dataclass(frozen=True)
class _Globbed(Rules):
    last_names: tuple[str, ...] = ()

    def take(self, prefix: str, entries: Entries) -> list[str]:
        on_the_way = (link for link in entries.links if self.inside(prefix, link))
        return list(dict.fromkeys((*super().take(prefix, entries), *on_the_way)))

    def past_links(self) -> Filter:
        return Rules((Rule(True, Wildcard(self.last_names, any_case=True)),), takes_others=False, follows=True)


def globbed(glob: str, directory: str) -> Filter:
    """The filter for a walk of `directory`. A name with brackets or the like counts as any name."""
    text = glob if _SPECIAL.search(directory) else glob.removeprefix(f"{directory}/")
    if _NOT_UNDERSTOOD.search(text) or not choices(text):
        raise Unreadable(f"the glob {shown(glob)} is not understood; give a plain one within the working folder")
    as_named = re.sub(r"[{},]", "?", text)  # a file may have the braces in its name
    paths = [
        [name if _PLAIN_NAME.fullmatch(name) else "*" for name in each.split("/") if name not in ("", ".")] or ["**"]
        for each in (*choices(text), *([as_named] if "{" in text else []))
    ]
    folders = [path[:end] for path in paths for end in range(1, len(path) + (path[-1] == "**"))]
    entered = (Rule(False, Wildcard(("*",))), *([_taking(folders)] if folders else []))
    return _Globbed((_taking(paths),), entered, takes_others=False, last_names=tuple(path[-1] for path in paths))


def _taking(paths: list[list[str]]) -> Rule:
    return Rule(True, Wildcard(tuple(dict.fromkeys(map("/".join, paths))), by_segment=True, any_case=True), "")
