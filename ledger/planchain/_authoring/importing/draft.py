"""The rules that were carried over, and those that were not. The loader and `lint` say what a plan can hold."""

import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from planchain._authoring.drafting import as_text, comment
from planchain._authoring.lint import lint_plan
from planchain._errors import PlanError
from planchain._plans import load_root
from planchain._plans.kinds import NOTATIONS
from planchain._plans.render import render_rules, yaml_flow
from planchain_schemas.scope import ShellRule

Section: TypeAlias = Literal["allow", "ask", "deny"]
Pattern: TypeAlias = tuple[str, Any]  # a kind, and one item of its list in a plan file

ANY_COMMAND: Pattern = ("shell", "*")
ANY_CALL: Pattern = ("call", "*")
_NEVER_APPLIES = ("never_applies", "always_asks")


class Omission(NamedTuple):
    rule: str
    reason: str
    restricts: bool


class _Carried(NamedTuple):
    section: Section
    pattern: Pattern
    rule: str  # as its source wrote it


def command(words: Sequence[str], *, exact: bool = False) -> Pattern:
    """Each word is a glob."""
    return "shell", render_rules([ShellRule(kind="shell", words=tuple(words), exact=exact)])["shell"][0]


class Draft:
    def __init__(self, runtime: str, source: Path) -> None:
        self.runtime, self.source = runtime, source
        self.otherwise: Section = "ask"
        self.omissions: list[Omission] = []
        self._carried: list[_Carried] = []

    def carry(self, section: Section, rule: str, patterns: Sequence[Pattern]) -> None:
        for pattern in patterns:
            if problem := self._problem(section, pattern):
                self.omit(section, rule, problem, [(pattern[0], NOTATIONS[pattern[0]].everything[0])])
            else:
                self._carried.append(_Carried(section, pattern, rule))

    def omit(self, section: Section, rule: str, reason: str, around: Sequence[Pattern] = ()) -> None:
        """Without a restriction, the rules that it cut into would be wider. So all that is `around` it asks."""
        if section != "allow" and around:
            if any(self._problem(self.otherwise, pattern) for pattern in around):
                around = [ANY_CALL]
            self._carried += (_Carried(self.otherwise, pattern, f"in place of {rule}") for pattern in around)
            listed = ", ".join(f"{kind}: {yaml_flow(item)}" for kind, item in around)
            reason += f". In its place the draft has under `{self.otherwise}`: {listed}"
        if (omission := Omission(rule, reason, section != "allow")) not in self.omissions:
            self.omissions.append(omission)

    def drop_what_cannot_apply(self) -> None:
        """Such as an allowed command that a denial covers."""
        with tempfile.TemporaryDirectory() as folder:
            path, now = Path(folder, "plan.yaml"), int(time.time() * 1000)
            path.write_text(self.text(), encoding="utf-8")
            remarks = lint_plan(path, str(Path.cwd()), now)
        lines = [carried for _, carried in self._lines()]
        for remark in remarks:
            if remark.code in _NEVER_APPLIES and remark.line and (dead := lines[remark.line - 1]):
                for same in [carried for carried in self._carried if carried[:2] == dead[:2]]:
                    self._carried.remove(same)
                    self.omit("deny" if same.section == "deny" else "allow", same.rule, remark.message)

    def text(self) -> str:
        return as_text(line for line, _ in self._lines())

    def _problem(self, section: Section, pattern: Pattern) -> str | None:
        try:
            load_root({"goal": "Try one pattern", "use": self.runtime, section: {pattern[0]: [pattern[1]]}}, 0)
        except PlanError as error:
            return re.sub(r"^[\w.]+\[0\]\S*: ", "", error.problem)  # its place here means nothing to the reader
        return None

    def _lines(self) -> Iterator[tuple[str, _Carried | None]]:
        heading = [
            comment(f"A draft from {self.source.name}. Read every line before you use it."),
            comment("A command is also judged by the files and URLs that it uses, so it may need rules for those."),
            *self._listed("RESTRICTIONS THAT WERE NOT CARRIED OVER. Write each as a pattern yourself:", restricts=True),
            "goal: Work on the code in this repository",
            "expires: 24h",
            f"use: [{self.runtime}]",
            f"otherwise: {self.otherwise}",
            f"unreadable: {self.otherwise}",
        ]
        yield from ((line, None) for line in heading)
        for section in ("allow", "ask", "deny"):
            listed = {yaml_flow(it.pattern): it for it in self._carried if it.section == section}.values()
            yield from [("", None), (f"{section}:", None)] if listed else ()
            for kind in NOTATIONS:
                if own := [carried for carried in listed if carried.pattern[0] == kind]:
                    yield f"  {kind}:", None
                    yield from ((f"    - {yaml_flow(it.pattern[1])}{comment(it.rule, '  ')}", it) for it in own)
        yield from ((line, None) for line in self._listed("Not carried over:", restricts=False))

    def _listed(self, title: str, *, restricts: bool) -> Iterator[str]:
        if omissions := [omission for omission in self.omissions if omission.restricts == restricts]:
            yield from ("", comment(title))
            for omission in omissions:
                yield from (comment(f"  {omission.rule}"), comment(f"    {omission.reason}"))
            yield from [""] * restricts
