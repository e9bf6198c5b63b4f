"""Walks a line's tree in reading order, following where the shell may be and what its exit status proves."""

import posixpath
from dataclasses import replace
from itertools import takewhile

from planchain._effects.files import Files
from planchain._effects.findings import Unreadable, shown
from planchain._effects.limits import Work, check_nesting
from planchain_schemas.effects import ShellEffect, Unknown, Word

from .builtins import CHECKED, MOVING, check_variables
from .contracts import contract_of
from .invocation import Context, Outcome, Site, Spot, Spots, union
from .programs import apply_contract
from .redirects import apply_redirect, descriptor_of
from .scan import RESERVED, parse
from .syntax import Background, Chain, Command, Conditional, Group, Node, Pipeline, Redirect, Sequence, Spelling
from .words import Value, as_word, expand, is_assignment, known, unsplit

_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin")


def read_lines(lines: list[str], directories: list[str], files: Files, home: str | None) -> None:
    walk = _Walk(files)
    findings = files.findings
    spots = union(Spot(directory) for directory in directories)
    before = len(findings.effects)
    for line in lines:
        with findings.attempt():
            for spot in spots:
                files.changes.enter(files.locate(spot.directory).real)
        # Several lines may share one shell or have one each, and one result does not speak for them all.
        outcome = walk.script(line, Context(spots, home, vouched=len(lines) == 1, depth=-1))
        spots = union(spots, outcome.either)
    if len(findings.effects) == before and findings.fault is None:
        findings.refuse("the shell line has no command; give one", in_shell=False)


class _Walk:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.may_have_ended = False
        self._findings = files.findings
        self._parts = 0

    def script(self, text: str, context: Context) -> Outcome:
        context = replace(context, depth=context.depth + 1, piped=False, heredoc=None)
        return self._node(parse(text, self._findings, depth=context.depth, posix=context.posix), context)

    def run(self, values: list[Value], context: Context) -> Outcome:
        """A command that another one starts."""
        check_nesting(context.depth + 1)
        self._findings.meter.spend(Work.COMMANDS)
        self._findings.meter.spend(Work.WORDS, len(values))
        self._parts += 1
        return self._invoke(values, replace(context, depth=context.depth + 1), self._parts)

    def _node(self, node: Node, context: Context) -> Outcome:
        match node:
            case Command():
                return self._command(node, context)
            case Sequence():
                outcome = context.unmoved
                for step in node.steps:
                    outcome = self._from(outcome.either, step, context, vouched=step is node.steps[-1])
                return outcome
            case Background():
                with self.files.changes.overlapping(outlasts=True):
                    self._node(node.body, replace(context, vouched=False))
                return context.unmoved
            case Chain():
                return self._chain(node, context)
            case Pipeline():
                return self._pipeline(node, context)
            case Group():
                self._redirects(node.redirects, context, self._parts + 1)
                outcome = self._node(node.body, replace(context, piped=False, depth=context.depth + 1))
                if node.subshell:
                    return context.unmoved
                return outcome._replace(failed=union(outcome.failed, context.spots if node.redirects else ()))
            case Conditional():
                return self._conditional(node, context)

    def _from(self, spots: Spots, node: Node, context: Context, *, vouched: bool) -> Outcome:
        # What follows an `exit` is still listed, as if it ran where this list began.
        outcome = self._node(node, replace(context, spots=spots or context.spots, vouched=context.vouched and vouched))
        return outcome if spots else Outcome((), ())

    def _chain(self, chain: Chain, context: Context) -> Outcome:
        last_or = max((index for index, (operator, _) in enumerate(chain.rest) if operator == "||"), default=-1)
        outcome = self._from(context.spots, chain.first, context, vouched=last_or < 0)
        for index, (operator, node) in enumerate(chain.rest):
            if operator == "&&":
                after = self._from(outcome.succeeded, node, context, vouched=index > last_or)
                outcome = Outcome(after.succeeded, union(outcome.failed, after.failed))
            else:
                # After `cd a ||` the directory is uncertain.
                after = self._from(outcome.failed and outcome.either, node, context, vouched=False)
                outcome = Outcome(union(outcome.succeeded, after.succeeded), after.failed)
        return outcome

    def _pipeline(self, pipeline: Pipeline, context: Context) -> Outcome:
        last = replace(context, vouched=False) if pipeline.negated else context
        if len(pipeline.stages) == 1:
            outcome = self._node(pipeline.stages[0], last)
            return Outcome(outcome.failed, outcome.succeeded) if pipeline.negated else outcome
        with self.files.changes.overlapping():
            for index, stage in enumerate(pipeline.stages[:-1]):
                self._node(stage, replace(context, vouched=False, piped=index > 0))
            outcome = self._node(pipeline.stages[-1], replace(last, piped=True))
        spots = union(context.spots, outcome.either)  # some shells run the last stage themselves
        return Outcome(spots, spots)

    def _conditional(self, node: Conditional, context: Context) -> Outcome:
        remaining = context.spots
        ends = []
        for condition, body in node.branches:
            tested = self._from(remaining, condition, context, vouched=False)
            ends.append(self._from(tested.succeeded, body, context, vouched=False))
            remaining = tested.failed
        ends.append(self._from(remaining, node.otherwise, context, vouched=False))
        return Outcome(union(*(end.succeeded for end in ends)), union(*(end.failed for end in ends)))

    def _command(self, command: Command, context: Context) -> Outcome:
        if not command.words and not command.redirects:
            return context.unmoved
        self._parts += 1
        part = self._parts
        for word in command.words:
            self._substitutions(word, context)
        assigned = list(takewhile(is_assignment, command.words))
        words = command.words[len(assigned) :]
        program = words[0].bare if words else None
        values: list[Value] = []
        for word in words:
            if program == "[[" or (program == "export" and is_assignment(word)):
                values.append("=~" if word.bare == "=~" else unsplit(word))
            else:
                values += self._expand(word, context)
        context = self._redirects(command.redirects, context, part)
        context = replace(context, assignments=(*context.assignments, *map(unsplit, assigned)))
        outcome = self._invoke(values, context, part) if values or assigned else context.unmoved
        # A redirection that fails keeps even `exit` from running.
        return outcome._replace(failed=union(outcome.failed, context.spots)) if command.redirects else outcome

    def _expand(self, word: Spelling, context: Context) -> list[Value]:
        with self._findings.attempt():
            return expand(word, self._findings.meter, home=context.home, posix=context.posix)
        return [Unknown(text=word.source, splits=True)]

    def _substitutions(self, word: Spelling, context: Context) -> None:
        for piece in word.pieces:
            if piece.script is None:
                continue
            inner = replace(context, vouched=False, piped=False, heredoc=None, depth=context.depth + 1)
            if piece.kind == "stream":
                with self.files.changes.overlapping(outlasts=True):
                    self._node(piece.script, inner)
            else:
                self._node(piece.script, inner)

    def _redirects(self, redirects: list[Redirect], context: Context, part: int) -> Context:
        """Adds their effects, and returns the context with the standard input that they give."""
        for redirect in redirects:
            self._substitutions(redirect.target, context)
            is_text = redirect.operator.startswith("<<")
            if descriptor_of(redirect) == 0:
                context = replace(context, piped=False, heredoc=unsplit(redirect.target) if is_text else None)
            if is_text:
                continue
            self._begin(part, context)
            for target in self._expand(redirect.target, context):
                for directory in context.directories:
                    with self._findings.attempt():
                        apply_redirect(redirect, target, Site(self.files, directory))
        return context

    def _begin(self, part: int, context: Context) -> None:
        self.files.part = part
        self.files.vouched = self._vouches(context) and len(context.directories) == 1

    def _vouches(self, context: Context) -> bool:
        return context.vouched and not self.may_have_ended

    def _invoke(self, values: list[Value], context: Context, part: int) -> Outcome:
        self._begin(part, context)
        with self._findings.attempt():
            name = known(values[0], "the program") if values else None
            self._add_command(tuple(map(as_word, values)), context)
            if name is None:
                check_variables(context.assignments)
            else:
                return self._open(name, values[1:], context)
        return context.unmoved

    def _add_command(self, words: tuple[Word, ...], context: Context) -> None:
        assignments = context.assignments
        texts = (word if isinstance(word, str) else word.prefix + word.suffix for word in (*assignments, *words))
        self._findings.meter.spend(Work.TEXT, sum(map(len, texts)))
        self._findings.meter.spend(Work.WORDS, len(assignments))
        part, vouched = self.files.part, self._vouches(context)
        self._findings.add(ShellEffect(kind="shell", assignments=assignments, words=words, part=part, vouched=vouched))

    def _open(self, name: str, values: list[Value], context: Context) -> Outcome:
        """Add what the command does besides running, if that is known."""
        program = contract_of(name)
        if name in RESERVED or name.startswith("%") or ("[" in name and name not in CHECKED):
            raise Unreadable(f"{shown(name)} is not understood as a program; write a plain command")
        if program or name in MOVING or name in CHECKED or name == ":":
            with self._findings.attempt():
                check_variables(context.assignments)
        if name in CHECKED:
            CHECKED[name](values)
        elif name in MOVING:
            outcome = MOVING[name](values, context, self)
            if not context.builtins:  # after the keyword `time` it is the builtin; elsewhere it is not
                raise Unreadable(f"`{name}` is a builtin of the shell; run it by itself, not through another command")
            return outcome
        elif program:
            is_standard = posixpath.dirname(name) in _SYSTEM_FOLDERS
            apply_contract(program, values, context if is_standard else replace(context, vouched=False), self)
        return context.unmoved
