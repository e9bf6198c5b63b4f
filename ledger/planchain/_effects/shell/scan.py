"""Splits a line into simple commands and the operators and reserved words between them, as bash does."""

import re

from planchain._effects.findings import Findings, shown
from planchain._effects.limits import Work, check_nesting

from .grammar import build_tree
from .quoting import WordScanner
from .syntax import COMMAND, Command, Node, Piece, Redirect, Sequence, Spelling, Token

_BLANKS = re.compile(r"(?:[ \t]+|\\\n|#[^\n]*)++")
_OPERATOR = re.compile(r"&&|\|\||\|&|;;&?|;&|[;|()\n]|&(?!>)")
_REDIRECTION = re.compile(r"&>>?|<<<|<<-?|<[&>]|>[&|>]|[<>](?!\()")
_OPERATOR_GOES_ON = re.compile(r"\\\n[&|;<>(\\-]")
_DESCRIPTOR = re.compile(r"[0-9]{1,9}")
_ESCAPED = re.compile(r"(\\[^\n])|\\\n")
_INDENT = re.compile(r"^\t+", re.MULTILINE)
_DELIMITER = re.compile(r"[^$`(\n\t\x7f]{1,128}")
_FORBIDDEN = re.compile(r"[\x00\x01\ud800-\udfff]")  # bash drops a NUL, and marks quoting with \x01

_OPENING = ("(", "{", "if")
_CLOSING = (")", "}", "fi")
_ENDS_A_COMMAND = (COMMAND, *_CLOSING)
_FOLLOWS_A_LIST = ("then", "elif", "else", "}", "fi")
_HAS_A_HEADING = ("for", "select", "case", "function")
_NOT_UNDERSTOOD = (*_HAS_A_HEADING, "while", "until", "do", "done", "esac", "coproc")
RESERVED = frozenset({"!", "{", "if", *_FOLLOWS_A_LIST, *_NOT_UNDERSTOOD})


def parse(text: str, findings: Findings, *, depth: int, posix: bool) -> Node:
    if forbidden := _FORBIDDEN.search(text):
        findings.refuse(f"the line has the character {shown(forbidden[0])}; remove it")
        text = _FORBIDDEN.sub("", text)
    return _Scanner(text, findings, depth=depth, posix=posix).commands(nested=False)


class _Line:
    """The tokens of one script or substitution."""

    def __init__(self) -> None:
        self.tokens: list[Token] = []
        self.open: Token | None = None  # what a further word or redirection would belong to
        self.heredocs: list[Redirect] = []
        self.negated = False
        self.parentheses = 0
        self.nesting = 0
        self.understood = True

    def push(self, text: str) -> Token:
        if text in _FOLLOWS_A_LIST:
            self.end_list()
        token = Token(text, negated=self.negated)
        self.tokens.append(token)
        self.negated = False
        self.open = token if text in _ENDS_A_COMMAND else None
        self.nesting += (text in _OPENING) - (text in _CLOSING)
        self.parentheses += (text == "(") - (text == ")")
        return token

    def end_list(self) -> None:
        if self.open:
            self.push(";")

    @property
    def command(self) -> Command | None:
        return self.open.command if self.open and self.open.text == COMMAND else None


class _Scanner(WordScanner):
    def __init__(self, text: str, findings: Findings, *, depth: int, posix: bool) -> None:
        super().__init__(text, findings, posix=posix)
        self._depth = depth
        self._heredocs_waiting = 0

    def substitution(self) -> Node:
        self._depth += 1
        tree = self.commands(nested=True)
        self._depth -= 1
        return tree

    def script(self, text: str) -> Node:
        return parse(text, self.findings, depth=self._depth + 1, posix=self.posix)

    def commands(self, *, nested: bool) -> Node:
        depth = self._depth
        check_nesting(depth)
        self.findings.meter.spend(Work.COMMANDS)
        line = _Line()
        while self._skip_blanks():
            if nested and self.sees(")") and line.parentheses <= 0:
                self.at += 1
                break
            if operator := self.take(_OPERATOR):
                self._operator(operator[0], line, nested=nested)
            elif _REDIRECTION.match(self.text, self.at):
                self._redirect(None, line)
            else:
                self._word(line)
            self._depth = depth + max(line.nesting, 0)
            check_nesting(self._depth)
        else:
            if nested:
                self._refuse(line, "a `$(` is never closed; close it")
        self._depth = depth
        if line.heredocs or line.negated:
            self._heredocs_waiting -= len(line.heredocs)
            self._refuse(line, "a heredoc has no body or a `!` has no command; complete it")
        if line.understood:
            with self.findings.attempt():
                return build_tree(line.tokens, depth)
        return Sequence([token.command for token in line.tokens], repeats=True)

    def _skip_blanks(self) -> bool:
        self.findings.meter.spend(Work.PIECES)
        self.take(_BLANKS)
        return self.at < len(self.text)

    def _refuse(self, line: _Line, message: str) -> None:
        line.understood = False
        self.findings.refuse(message)

    def _push(self, text: str, line: _Line) -> Token:
        self.findings.meter.spend(Work.COMMANDS)
        return line.push(text)

    def _operator(self, operator: str, line: _Line, *, nested: bool) -> None:
        if operator != "\n":
            self._check_unbroken(operator)
        if operator == "(":
            self._timed_group(line)
        if line.negated and operator != "(":
            self._refuse(line, "a `!` has no command; put one after it")
        if operator == "\n":
            line.end_list()
            self._heredoc_bodies(line, nested=nested)
        elif operator == "(" and (line.command or self.sees("(")):
            self._refuse(line, "functions, arrays and `((…))` are not understood; write out each command, or quote `(`")
            if line.command and len(line.command.words) == 1:
                line.command.words.clear()
            self._push(operator, line)
        elif operator in (";;", ";;&", ";&") or (operator in (";", "&", "&&", "||", "|", "|&") and not line.open):
            self._refuse(line, f"`{operator}` is out of place; put one operator between two commands")
            line.end_list()
        else:
            self._push("|" if operator == "|&" else operator, line)

    def _check_unbroken(self, operator: str) -> None:
        if operator not in ("&&", "||", ")") and _OPERATOR_GOES_ON.match(self.text, self.at):
            self.findings.refuse(f"a line break splits the operator at `{operator}`; keep it on one line")

    def _word(self, line: _Line) -> None:
        self.findings.meter.spend(Work.WORDS)
        word = self.word()
        bare = word.bare
        if bare and self.sees("<", ">"):
            if _DESCRIPTOR.fullmatch(bare):
                if len(bare) > 1:
                    self.needs_bash(f"{bare}>")
                self._redirect(int(bare), line)
                return
            if bare.isdigit() or (bare.startswith("{") and bare.endswith("}")):
                self._refuse(line, f"the descriptor {shown(bare)} is not understood; use a number from 0 to 9")
        if bare == "{":
            self._timed_group(line)
        if line.command:
            line.command.words.append(word)
        elif bare == "!":
            line.negated = not line.negated
        elif bare in _NOT_UNDERSTOOD:
            self._refuse(line, f"loops, `case` and functions are not understood (`{bare}`); write out each command")
            line.end_list()
            if bare in _HAS_A_HEADING:
                self._heading(line, words=1 if bare == "function" else None)
        elif bare in RESERVED:
            self._push(bare, line)
        else:
            command = self._push(COMMAND, line).command
            command.words.append(word)
            if bare == "[[":
                self._condition(command, line)

    def _timed_group(self, line: _Line) -> None:
        """Read `time (…)` as `time | (…)`, which binds as tightly and has the same exit status."""
        command = line.command
        if command and not command.redirects and len(command.words) == 1 and command.words[0].bare == "time":
            self.needs_bash("time")
            self._push("|", line)

    def _heading(self, line: _Line, *, words: int | None) -> None:
        """Skip what follows `for`, `case` or `function`, keeping only its substitutions."""
        redirects = self._push(COMMAND, line).command.redirects
        while len(redirects) != words and self._skip_blanks() and (word := self.word()).pieces:
            self.findings.meter.spend(Work.WORDS)
            redirects.append(Redirect(None, "<<<", word))
        line.end_list()

    def _condition(self, command: Command, line: _Line) -> None:
        self.needs_bash("[[")
        while self._skip_blanks():
            self.findings.meter.spend(Work.WORDS)
            if self.sees("&&", "||"):
                operator = self.text[self.at : self.at + 2]
                self.at += 2
                command.words.append(Spelling(operator, [Piece("quoted", operator)]))
                continue
            word = self.word()
            if not word.pieces:
                break
            command.words.append(word)
            if word.bare == "]]":
                return
        self._refuse(line, "this `[[ … ]]` is not understood; use `[ … ]`")

    def _redirect(self, descriptor: int | None, line: _Line) -> None:
        found = self.take(_REDIRECTION)
        assert found  # a word never ends at `<(` or `>(`
        operator = found[0]
        self._check_unbroken(operator)
        if operator.startswith("&"):
            self.needs_bash(operator)
        self._skip_blanks()
        self.findings.meter.spend(Work.WORDS)
        if operator in ("<&", ">&") and self.sees("-"):  # a token of its own: `>&-rm x` runs rm
            self.at += 1
            target = Spelling("-", [Piece("bare", "-")])
        else:
            target = self.word()
        if not target.pieces:
            self._refuse(line, f"`{operator}` has no file after it; name one")
            return
        redirect = Redirect(descriptor, operator, target)
        (line.open or self._push(COMMAND, line)).command.redirects.append(redirect)
        if operator in ("<<", "<<-"):
            self.findings.meter.spend(Work.COMMANDS)
            line.heredocs.append(redirect)
            self._heredocs_waiting += 1

    def _heredoc_bodies(self, line: _Line, *, nested: bool) -> None:
        if self._heredocs_waiting > len(line.heredocs):
            self._refuse(line, "a substitution spans lines before a heredoc's body; keep it on one line")
        for redirect in line.heredocs:
            with_tabs = redirect.operator == "<<-"
            redirect.target = Spelling("<<", self._heredoc(redirect.target, line, nested=nested, with_tabs=with_tabs))
        self._heredocs_waiting -= len(line.heredocs)
        line.heredocs.clear()

    def _heredoc(self, word: Spelling, line: _Line, *, nested: bool, with_tabs: bool) -> list[Piece]:
        delimiter = "".join(piece.text for piece in word.pieces)
        if not _DELIMITER.fullmatch(word.source) or not delimiter:
            self._refuse(line, f"the heredoc delimiter {shown(word.source)} is not understood; use <<'EOF'")
            return []
        start_of_line = ("^\t*" if with_tabs else "^") + re.escape(delimiter)
        terminator = re.compile(start_of_line + "$", re.MULTILINE)
        end = terminator.search(self.text, self.at)
        body = self.text[self.at : end.start() if end else None]
        self.at = end.end() + 1 if end else len(self.text)
        if not end:
            self._refuse(line, f"a heredoc is never closed; end it with a line that holds only {shown(delimiter)}")
        expands = all(piece.kind == "bare" for piece in word.pieces)
        if expands and "\\\n" in body:
            body = _ESCAPED.sub(r"\1", body)
            if not body.endswith("\n") or terminator.search(body):
                self._refuse(line, "a backslash joins a heredoc's last line to another; quote the delimiter: <<'EOF'")
        # Inside `$(…)`, bash also ends the body at a line that starts with the delimiter and has a `)`.
        if nested and re.search(start_of_line + r".*\)", body, re.MULTILINE):
            self._refuse(line, f"a line of a heredoc starts with {shown(delimiter)}; choose another delimiter")
        if with_tabs:
            body = _INDENT.sub("", body)
        if not expands or not any(char in body for char in "$`\\"):
            return [Piece("quoted", body)]
        return _Scanner(body, self.findings, depth=self._depth + 1, posix=self.posix).heredoc_expansions()
