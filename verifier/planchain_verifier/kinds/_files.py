"""`read` and `write`: a file, by its real path."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from planchain_schemas.effects import PathEffect
from planchain_schemas.scope import PathRule

from .._versions import RulesVersion
from ..narrowing._comparison import Comparison
from ..narrowing._evident import path_within
from ..narrowing._places import find_path, path_language, path_text
from ..narrowing._search import NOTHING, Claim, Formula, group
from ..patterns._paths import PathGlob, granted_places, name_of, path_glob, restricted_places
from ._kind import Example, Kind


class _Section(NamedTuple):
    """Patterns, and the `!` exceptions that lift them."""

    patterns: list[tuple[PathGlob, PathRule]]
    exceptions: list[PathGlob]

    def lifts(self, effect: PathEffect) -> bool:
        return any(glob.matches(name_of(effect.path)) for glob in self.exceptions)


class Files(Kind[PathRule, PathEffect]):
    proof_order = 0

    def __init__(self, rules: Sequence[PathRule], workspace: str, version: RulesVersion, open_args: bool) -> None:
        self._sections = [_Section([], [])]
        for rule in rules:
            glob = path_glob(rule.glob, workspace, version.unicode)
            if rule.exception:
                for section in self._sections:
                    section.exceptions.append(glob)
            elif version.ordered_exceptions and self._sections[-1].exceptions:
                self._sections.append(_Section([(glob, rule)], []))
            else:
                self._sections[-1].patterns.append((glob, rule))

    @property
    def globs(self) -> list[PathGlob]:
        return [glob for section in self._sections for glob in (*dict(section.patterns), *section.exceptions)]

    def strict(self, effect: PathEffect) -> PathRule | None:
        for place in granted_places(effect):
            name = name_of(place.path)
            for section in self._sections:
                rule = next((rule for glob, rule in section.patterns if glob.matches(name)), None)
                if rule and not section.lifts(place):
                    return rule
        return None

    def loose(self, effect: PathEffect) -> PathRule | None:
        for place in restricted_places(effect):
            for section in self._sections:
                rule = next((rule for glob, rule in section.patterns if glob.resembles(place)), None)
                if rule and not section.lifts(place):
                    return rule
        return None

    def widenings(self, within: Sequence[Self], comparison: Comparison) -> Iterator[Example]:
        outers = [section for rules in within for section in rules._sections]
        plain = [glob for section in outers if not section.exceptions for glob, _ in section.patterns]
        for section in self._sections:
            hard = [glob for glob, _ in section.patterns if not comparison.covered(glob, plain, path_within)]
            if not hard:
                continue
            escapes: list[Formula] = [Claim(path_language(glob), False) for glob in section.exceptions]
            for outer in outers:
                unmatched = group(True, (Claim(path_language(glob), False) for glob, _ in outer.patterns))
                lifted = (Claim(path_language(glob), True) for glob in outer.exceptions)
                escapes.append(group(False, [unmatched, *lifted]))
            for glob in hard:
                if (name := comparison.search(find_path, path_language(glob), escapes)) is not NOTHING:
                    yield {self.name: path_text(name, comparison.workspace)}

    @staticmethod
    def describe_rule(rule: PathRule, limit: int) -> str:
        return "!" * rule.exception + rule.glob

    @staticmethod
    def describe_effect(effect: PathEffect, workspace: str, limit: int) -> str:
        return f"{effect.kind} {'.' if effect.path == workspace else effect.path.removeprefix(workspace + '/')}"


class Read(Files):
    name = verb = "read"


class Write(Files):
    name = verb = "write"
