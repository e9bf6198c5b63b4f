"""Checks that a sed script only transforms its input: no `r`, `R`, `w`, `W` or `e`, as a command or a flag."""

import re

from planchain._effects.findings import Unreadable, shown
from planchain._effects.limits import Meter, Work

_BETWEEN = re.compile(r"[\s;]*", re.ASCII)
_NUMERIC_ADDRESS = re.compile(r"[ \t]*(?:\$|[+~]?[0-9]+(?:~[0-9]+)?)?[ \t]*")
_ADDRESS_FLAGS = re.compile(r"[IM \t]*")
_NEGATION = re.compile(r"[ \t!]*")
_SIMPLE = re.compile(r"[=dDgGhHnNpPxzF}]|[lqQ][ \t]*[0-9]*")
_LABELLED = re.compile(r"[:btT][ \t]*[\w.-]*(?![^\s;}])", re.ASCII)
_COMMENT = re.compile(r"#[^\n]*")
_END = re.compile(r"[ \t]*(?=[;\n}#]|\Z)")
_SUBSTITUTION_FLAGS = re.compile(r"[gpiImM0-9 \t]*")
_TEXT = re.compile(r"[^\\\n]+|\\.?", re.DOTALL)
_ORDINARY = re.compile(r"[A-Za-z0-9 ]+")
_BRACKET_START = re.compile(r"\[\^?\]?")
_IN_BRACKET = re.compile(r"\[:[a-z]+:\]|[^\[\]\n]+|\[(?![:.=])")


def check_script(script: str, meter: Meter) -> None:
    _Script(script, meter).check()


class _Script:
    def __init__(self, text: str, meter: Meter) -> None:
        self._text = text
        self._meter = meter
        self._at = 0

    def check(self) -> None:
        while self._take(_BETWEEN) and self._at < len(self._text):
            self._address()
            if self._peek() == ",":
                self._at += 1
                self._address()
            self._take(_NEGATION)
            self._command()

    def _address(self) -> None:
        self._take(_NUMERIC_ADDRESS)
        if self._peek() in ("/", "\\"):
            self._at += self._peek() == "\\"
            self._delimited(self._delimiter(), is_regex=True)
            self._take(_ADDRESS_FLAGS)

    def _command(self) -> None:
        letter = self._peek()
        if letter == "{":
            self._at += 1
        elif letter in ("a", "i", "c"):
            while self._take(_TEXT):
                pass
        elif letter in ("s", "y"):
            self._at += 1
            delimiter = self._delimiter()
            self._delimited(delimiter, is_regex=letter == "s")
            self._delimited(delimiter, is_regex=False)
            self._take(_SUBSTITUTION_FLAGS)
            self._expect(_END)
        elif not self._take(_COMMENT) and not self._take(_LABELLED):
            self._expect(_SIMPLE)
            self._expect(_END)

    def _delimiter(self) -> str:
        delimiter = self._peek()
        if not delimiter or delimiter not in "/|#,@!:;%~_+=&^$*?.-'\"`<>":
            raise self._refusal()
        self._at += 1
        return delimiter

    def _delimited(self, delimiter: str, *, is_regex: bool) -> None:
        while (char := self._peek()) != delimiter:
            if not char:
                raise self._refusal()
            if char == "[" and is_regex:
                self._take(_BRACKET_START)
                while self._take(_IN_BRACKET):
                    pass
                if self._peek() != "]":
                    raise self._refusal()
            elif not self._take(_ORDINARY):
                self._at += 2 if char == "\\" else 1
        self._at += 1

    def _peek(self) -> str:
        return self._text[self._at : self._at + 1]

    def _take(self, pattern: re.Pattern[str]) -> bool:
        self._meter.spend(Work.PIECES)
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found is not None

    def _expect(self, pattern: re.Pattern[str]) -> None:
        if not self._take(pattern):
            raise self._refusal()

    def _refusal(self) -> Unreadable:
        rest = self._text[self._at : self._at + 40]
        if self._peek() in tuple("rRwWe"):
            return Unreadable(f"the sed script reads, writes or executes at {shown(rest)}; use `-i` or a redirection")
        return Unreadable(f"the sed script is not understood at {shown(rest) if rest else 'its end'}; simplify it")
