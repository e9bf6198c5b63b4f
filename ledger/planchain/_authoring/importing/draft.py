"""The rules that were carried over, and those that were not. The loader and `lint` say what a plan can hold."""

import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from planchain._authoring.drafting import as_text, comment
from planchain._authoring.lint import Remark, lint_plan
from planchain._errors import PlanError
from planchain._plans import load_root
from planchain._plans.kinds import NOTATIONS
from planchain._plans.render import render_rules, yaml_flow
from planchain_schemas.scope import ShellRule

Section: TypeAlias = Literal["allow", "ask", "deny"]
Pattern: TypeAlias = tuple[str, Any]  # a kind, and one item of its list in a plan file

ANY_COMMAND: Pattern = ("shell", "*")
ANY_CALL: Pattern = ("call", "*")
_IN_PLACE = "in place of "
_NAME = re.compile(r"[A-Za-z][\w.-]*")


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


def _around(pattern: Pattern) -> list[Pattern]:
    """Its program, which braces mark as spelt right, or else all of its kind."""
    kind, item = pattern
    program = (item["exact"] if isinstance(item, dict) else item).split(" ")[0] if kind == "shell" else ""
    return [(kind, f"{{{program}}}" if _NAME.fullmatch(program) else NOTATIONS[kind].everything[0])]


class Draft:
    def __init__(self, runtime: str, source: Path) -> None:
        self.runtime, self.source = runtime, source
        self.otherwise: Section = "ask"
        self.omissions: list[Omission] = []
        self._carried: list[_Carried] = []
        self._real_tools: list[str] = []

    def carry(self, section: Section, rule: str, patterns: Sequence[Pattern]) -> None:
        for pattern in patterns:
            if problem := self._problem(section, pattern):
                self.omit(section, rule, problem, _around(pattern))
            else:
                self._carried.append(_Carried(section, pattern, rule))

    def omit(self, section: Section, rule: str, reason: str, around: Sequence[Pattern] = ()) -> None:
        """Without a restriction, the rules that it cut into would be wider. So all that is `around` it asks."""
        if section != "allow" and around:
            if any(self._problem(self.otherwise, pattern) for pattern in around):
                around = [ANY_CALL]
            self._carried += (_Carried(self.otherwise, pattern, _IN_PLACE + rule) for pattern in around)
            listed = ", ".join(f"{kind}: {yaml_flow(item)}" for kind, item in around)
            reason += f". In its place the draft has under `{self.otherwise}`: {listed}"
        if (omission := Omission(rule, reason, section != "allow")) not in self.omissions:
            self.omissions.append(omission)

    def mend(self) -> None:
        """Act on what `lint` finds once the rules stand together, such as an allowed command that a denial covers."""
        while found := list(self._remarks()):
            for remark, carried in found:
                self._mend(remark, carried)

    def text(self) -> str:
        return as_text(line for line, _ in self._lines())

    def _remarks(self) -> Iterator[tuple[Remark, _Carried]]:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "plan.yaml")).write_text(self.text(), encoding="utf-8")
            remarks = lint_plan(path, str(Path.cwd()), int(time.time() * 1000))
        lines = [carried for _, carried in self._lines()]
        for remark in remarks:
            carried = lines[remark.line - 1] if remark.line and remark.code != "interpreter" else None
            if carried and (remark.level == "error" or remark.code == "never_applies" or carried.section == "allow"):
                yield remark, carried

    def _mend(self, remark: Remark, carried: _Carried) -> None:
        kind, item = carried.pattern
        if remark.code == "slip" and kind == "call" and _NAME.fullmatch(str(item)) and item not in self._real_tools:
            self._real_tools.append(item)
            return
        same = [other for other in self._carried if other[:2] == carried[:2]]
        self._carried = [other for other in self._carried if other not in same]
        for section, pattern, rule in same:
            if remark.code != "never_applies":
                self.omit(section, rule, remark.message, _around(pattern))
            elif not rule.startswith(_IN_PLACE):  # a question that a denial covers is no loss
                self.omit("deny" if section == "deny" else "allow", rule, remark.message)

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
        if self._real_tools:
            tools = yaml_flow({name: {} for name in self._real_tools})
            heading += [comment("Each is one slip from another name here. Check its spelling."), f"tools: {tools}"]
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
