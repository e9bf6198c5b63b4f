"""Scans one word: its quotes, escapes and expansions. What is not understood is noted, and scanning goes on."""

import re
from abc import ABC, abstractmethod
from itertools import groupby

from planchain._effects.findings import Findings, shown
from planchain._effects.limits import Work

from .syntax import Node, Piece, Spelling

_BARE = re.compile(r"[^ \t\n|&;()<>'\"\\$`]+")
_IN_DOUBLE_QUOTES = re.compile(r'(?:[^"\\$`]+|\\.?)++', re.DOTALL)
_ESCAPE_IN_DOUBLE_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_VARIABLE = re.compile(rf"\$(?:{_NAME}|[0-9@*!?$#-])")
_NAMED = re.compile(rf"\$(?:\{{#?)?{_NAME}")
_WITH_TEXT = r"(?::?[-+?]|[#%/^,])[^'\"`\\(){}\[\n]*"
_SLICE = r":[0-9]+(?::-?[0-9]+)?"
# Other forms assign, evaluate arithmetic (and so the commands in a subscript), or hide quotes and substitutions.
_BRACED = re.compile(rf"\$\{{#?(?:{_NAME}(?:\[[0-9]+\])?|[0-9]+|[?#])(?:{_WITH_TEXT}|{_SLICE})?\}}")
_INERT_IN_HEREDOC = re.compile(rf"(?:[^\\$`]+|\\.?|\$\$|\$(?![({{\[])|{_BRACED.pattern})*+", re.DOTALL)
# These print a number, a commit or the name of a ref, none of which holds a space or a wildcard. What follows `=` or
# `-j` stays a word even if they fail and print nothing.
_ONE_WORD = re.compile(
    r"(?:(?<==)|(?<=-j))\$\((nproc|getconf _NPROCESSORS_ONLN|sysctl -n hw\.(logical|n)cpu|id -[ug]|date \+%s"
    r"|git (rev-parse( --short| --abbrev-ref)? HEAD|describe( --(tags|always|dirty))*|branch --show-current))\)"
)
_ARITHMETIC = re.compile(r"\$\(\([0-9 +*/%-]*\)\)")
_ANSI_C = re.compile(r"(?P<text>[^'\\]+)|\\(?:x(?P<hex>[0-9a-fA-F]{1,2})|(?P<octal>[0-7]{1,3})|(?P<char>.))", re.DOTALL)
_ANSI_C_ESCAPES = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


def merged(pieces: list[Piece]) -> list[Piece]:
    result: list[Piece] = []
    for kind, run in groupby(pieces, key=lambda piece: piece.kind):
        alike = list(run)
        result += [Piece(kind, "".join(piece.text for piece in alike))] if kind in ("bare", "quoted") else alike
    return result


class WordScanner(ABC):
    def __init__(self, text: str, findings: Findings, *, posix: bool) -> None:
        findings.meter.spend(Work.TEXT, len(text))
        self.text = text
        self.at = 0
        self.findings = findings
        self.posix = posix  # for `sh`, which may or may not be bash

    @abstractmethod
    def substitution(self) -> Node:
        """Scan commands from here up to and including the closing parenthesis."""

    @abstractmethod
    def script(self, text: str) -> Node: ...

    def sees(self, *prefixes: str) -> bool:
        return self.text.startswith(prefixes, self.at)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def needs_bash(self, syntax: str) -> None:
        if self.posix:
            self.findings.refuse(f"shells differ in what `{syntax}` means; use `bash -c`")

    def word(self) -> Spelling:
        start = self.at
        pieces: list[Piece] = []
        while self.at < len(self.text):
            self.findings.meter.spend(Work.PIECES)
            if bare := self.take(_BARE):
                if control := _CONTROL.search(bare[0]):
                    self.findings.refuse(f"the line has an unquoted {shown(control[0])}; end lines with a line feed")
                pieces.append(Piece("bare", bare[0]))
            elif self.sees("\\\n"):
                self.at += 2
            elif self.sees("\\"):
                pieces.append(Piece("quoted", self.text[self.at + 1 : self.at + 2] or "\\"))
                self.at += 2
            elif self.sees("'"):
                pieces.append(Piece("quoted", self._until("'")))
            elif self.sees('"'):
                pieces += self._double_quoted()
            elif self.sees("$'"):
                pieces += self._ansi_c()
            elif self.sees("$", "`"):
                pieces.append(self._expansion(quoted=False))
            elif self.sees("<(", ">("):
                self.at += 2
                pieces.append(Piece("stream", script=self.substitution()))
            else:
                break
        return Spelling(self.text[start : min(self.at, start + 200)], merged(pieces))

    def heredoc_expansions(self) -> list[Piece]:
        """The substitutions in a heredoc's body, where quotes mean nothing."""
        names = dict.fromkeys(_NAMED.findall(self.text))
        pieces = [Piece("one"), *(Piece("one", variable=name) for name in names)]
        while self.take(_INERT_IN_HEREDOC) and self.at < len(self.text):
            self.findings.meter.spend(Work.PIECES)
            pieces.append(self._expansion(quoted=True))
        return pieces

    def _until(self, quote: str) -> str:
        start = self.at + 1
        self.at = self.text.find(quote, start)
        if self.at < 0:
            self.at = len(self.text)
        inside = self.text[start : self.at]
        self._close(quote)
        return inside

    def _close(self, quote: str) -> None:
        if not self.sees(quote):
            self.findings.refuse(f"a {quote} is never closed; close it or escape it")
        self.at += 1

    def _double_quoted(self) -> list[Piece]:
        self.at += 1
        pieces = [Piece("quoted")]
        while self.at < len(self.text) and not self.sees('"'):
            self.findings.meter.spend(Work.PIECES)
            if plain := self.take(_IN_DOUBLE_QUOTES):
                pieces.append(Piece("quoted", "".join(filter(None, _ESCAPE_IN_DOUBLE_QUOTES.split(plain[0])))))
            else:
                pieces.append(self._expansion(quoted=True))
        self._close('"')
        return pieces

    def _ansi_c(self) -> list[Piece]:
        self.needs_bash("$'…'")
        self.at += 2
        pieces = [Piece("quoted")]
        while found := self.take(_ANSI_C):
            self.findings.meter.spend(Work.PIECES)
            code = int(found["hex"], 16) if found["hex"] else int(found["octal"] or "0", 8)
            if text := found["text"] or (chr(code) if 1 < code < 128 else _ANSI_C_ESCAPES.get(found["char"])):
                pieces.append(Piece("quoted", text))
            elif found["char"] and found["char"] not in "xuUc":
                pieces.append(Piece("quoted", found[0]))
            else:  # a NUL cuts the word short, and the rest depend on the locale
                self.findings.refuse(f"the escape {shown(found[0])} is not understood; write the character itself")
        self._close("'")
        return pieces

    def _expansion(self, *, quoted: bool) -> Piece:
        unknown = Piece("one" if quoted else "many")
        if self.sees("`"):
            inside = self._until("`")
            if "\\" in inside:
                self.findings.refuse("a backslash between backticks is not understood; use `$(…)`")
            return unknown._replace(script=self.script(inside))
        if self.take(_ARITHMETIC):
            return Piece("one")
        if self.sees("$("):
            if self.sees("$((", "$(\\\n"):
                self.findings.refuse("arithmetic on anything but plain numbers is not understood; write the result")
            kind = "one" if _ONE_WORD.match(self.text, self.at) else unknown.kind
            self.at += 2
            return Piece(kind, script=self.substitution())
        if variable := self.take(_VARIABLE) or self.take(_BRACED):
            if self.sees("\\\n") and variable[0][-1] != "}":
                self.findings.refuse("a variable's name runs into a line break; put a space before the backslash")
            if variable[0] in ("$?", "$$", "$#"):
                return Piece("one")
            return Piece("many" if variable[0] == "$@" else unknown.kind, variable=variable[0])
        if self.sees("${", "$[", "$\\\n") or (self.sees('$"') and not quoted):
            written = shown(self.text[self.at : self.at + 24].partition("\n")[0])
            self.findings.refuse(f"the expansion at {written} is not understood; use a plain `$NAME`, or quote it")
            self.at += 1
            return unknown
        self.at += 1
        return Piece("quoted" if quoted else "bare", "$")
