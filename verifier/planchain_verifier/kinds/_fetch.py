"""`fetch`: a URL, as WHATWG reads it."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from planchain_schemas.effects import FetchEffect
from planchain_schemas.scope import FetchRule

from .._versions import RulesVersion
from ..narrowing._comparison import Comparison
from ..narrowing._evident import url_within
from ..narrowing._places import find_url, url_text
from ..narrowing._search import NOTHING, Atom, Claim, Formula
from ..narrowing._work import Work
from ..patterns._urls import UrlGlob, url_glob
from ._kind import Example, Kind


class Fetch(Kind[FetchRule, FetchEffect]):
    name = verb = "fetch"
    proof_order = 1

    def __init__(self, rules: Sequence[FetchRule], workspace: str, version: RulesVersion, open_args: bool) -> None:
        self._patterns = [(url_glob(rule.url), rule) for rule in rules]

    def strict(self, effect: FetchEffect) -> FetchRule | None:
        return next((rule for glob, rule in self._patterns if glob.strict(effect)), None)

    def loose(self, effect: FetchEffect) -> FetchRule | None:
        return next((rule for glob, rule in self._patterns if glob.loose(effect)), None)

    def widenings(self, within: Sequence[Self], comparison: Comparison) -> Iterator[Example]:
        outers = [glob for rules in within for glob, _ in rules._patterns]
        hard = [glob for glob, _ in self._patterns if not comparison.covered(glob, outers, url_within)]
        escapes: list[Formula] = [Claim(_atom(glob), False) for glob in outers] if hard else []
        for glob in hard:
            if (url := comparison.search(_find, _atom(glob), escapes)) is not NOTHING:
                yield {self.name: url_text(url)}

    @staticmethod
    def describe_rule(rule: FetchRule, limit: int) -> str:
        return rule.url

    @staticmethod
    def describe_effect(effect: FetchEffect, workspace: str, limit: int) -> str:
        port = "" if effect.port is None else f":{effect.port}"
        return f"fetch {effect.scheme}://{effect.host}{port}{'/**' if effect.every_path else effect.path}"


def _atom(glob: UrlGlob) -> Atom:
    return Atom("url", glob.source, glob, glob.strict)


def _find(inside: list[Atom], outside: list[Atom], work: Work) -> Any:
    return find_url([atom.data for atom in inside], [atom.data for atom in outside], work)
