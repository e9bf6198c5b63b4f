"""Walks a line's tree in reading order, following where the shell may be and what its exit status proves."""

import posixpath
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from typing import cast

from planchain._effects.files import Files
from planchain._effects.findings import Unreadable, shown
from planchain._effects.limits import Work, check_nesting
from planchain_schemas.effects import CommandArgument, Meaning, ShellEffect, Unknown, Word

from .builtins import CHECKED, MOVING, check_variables
from .contracts import SYSTEM_FOLDERS, contract_of
from .dry_runs import dry_run
from .gemini import stripped_lines
from .invocation import Context, Outcome, Site, Spot, Spots, union
from .meaning import meanings_of, plain_words, unknown_route
from .programs import apply_contract, has_exact_effects
from .redirects import apply_redirect, descriptor_of
from .routes import Route, routes
from .scan import RESERVED, parse
from .steering import may_expand_credential, steering
from .syntax import Background, Chain, Command, Conditional, Group, Node, Pipeline, Redirect, Sequence, Spelling
from .words import Value, as_word, expand, is_assignment, known, unsplit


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
        for stripped in stripped_lines(line) if findings.rules_version > 1 else ():
            walk.script(stripped, Context(spots, home, vouched=False, depth=-1))
        spots = union(spots, outcome.either)
    if len(findings.effects) == before and findings.fault is None:
        findings.refuse("the shell line has no command; give one", in_shell=False)


class _Walk:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.may_have_ended = False
        self._findings = files.findings
        self._parts = 0
        self._variables: list[Word] = []  # that the line has set so far
        self._expands_credential = False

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

    def launch(self, values: list[Value], context: Context) -> None:
        """A program that the command may turn into, such as the `pytest` of `uv run pytest`. They count as one use."""
        if self._findings.rules_version == 1:
            return
        check_nesting(context.depth + 1)
        self._findings.meter.spend(Work.WORDS, len(values))
        name, arguments = values[0], values[1:]
        found = self._routes(name, arguments) if isinstance(name, str) else [unknown_route(arguments)]
        effect = self._effect(context)
        if isinstance(name, str):
            self._amend(context, (*effect.meanings, *self._meanings(name, found)))
        context = replace(context, depth=context.depth + 1, possible=True, vouched=False, builtins=False)
        self._begin(effect.part, context)
        for route in found:
            with self._findings.attempt():
                apply_contract(route, context, self)

    def imply(self, flag: str, context: Context) -> None:
        """The command does what it would do with this flag."""
        implied = CommandArgument(names=(flag,))
        meanings = self._effect(context).meanings
        self._amend(context, tuple(m.model_copy(update={"arguments": (*m.arguments, implied)}) for m in meanings))

    def _effect(self, context: Context) -> ShellEffect:
        return cast("ShellEffect", self._findings.effects[context.effect])

    def _amend(self, context: Context, meanings: tuple[Meaning, ...]) -> None:
        self._findings.effects[context.effect] = self._effect(context).model_copy(update={"meanings": meanings})

    def _node(self, node: Node, context: Context) -> Outcome:
        match node:
            case Command():
                return self._command(node, context)
            case Sequence():
                context = replace(context, repeats=True) if node.repeats else context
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
        self._expands_credential |= bool(self._findings.confining) and may_expand_credential(word)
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
        self.files.repeats, self.files.possible = context.repeats, context.possible

    def _vouches(self, context: Context) -> bool:
        return context.vouched and not self.may_have_ended

    def _invoke(self, values: list[Value], context: Context, part: int) -> Outcome:
        self._begin(part, context)
        with self._findings.attempt():
            name = known(values[0], "the program") if values else None
            found = [] if name is None else self._routes(name, values[1:])
            context = replace(context, effect=len(self._findings.effects))
            self._add_command(tuple(map(as_word, values)), found, context)
            if name is None:
                self._variables += context.assignments  # which may have been exported before
                check_variables(context.assignments)
            else:
                return self._open(name, values[1:], found, context)
        return context.unmoved

    def _routes(self, name: str, values: list[Value]) -> list[Route]:
        version = self._findings.rules_version
        if program := contract_of(name, version):
            return list(routes(program, values, self._findings.meter))
        return [unknown_route(values)] if version > 1 else []

    def _meanings(self, name: str, found: list[Route]) -> tuple[Meaning, ...]:
        words = [as_word(value) for route in found for step in route for value in step.values]
        self._findings.meter.spend(Work.PIECES, len(words))
        self._findings.meter.spend(Work.TEXT, 2 * _length(words))  # a word may be a flag's value or an operand
        return tuple(meaning for route in found for meaning in meanings_of(name, route))

    def _add_command(self, words: tuple[Word, ...], found: list[Route], context: Context) -> None:
        assignments = context.assignments
        self._findings.meter.spend(Work.TEXT, _length((*assignments, *words)))
        self._findings.meter.spend(Work.WORDS, len(assignments))
        fields = self.files.marks()
        fields["vouched"] = self._vouches(context)
        if found and self._findings.rules_version > 1:
            self._variables += words[1:] if words[0] == "export" else ()
            self._findings.meter.spend(Work.PIECES, len(self._variables))
            self._findings.meter.spend(Work.TEXT, _length(self._variables))
            fields["variables"] = tuple(self._variables)
            fields["meanings"] = self._meanings(str(words[0]), found)
            fields["plain_words"] = plain_words(words, found[0]) if len(found) == 1 else ()
        if found and self._findings.confining:
            fields |= steering(str(words[0]), found, context, self.files, after_variables=bool(self._variables))
            if self._expands_credential:
                fields["steered"] = "the line uses a variable, which may hold a credential"
            fields |= dry_run(words, found)
        self._findings.add(ShellEffect(kind="shell", assignments=assignments, words=words, **fields))

    def _open(self, name: str, values: list[Value], found: list[Route], context: Context) -> Outcome:
        """Add what the command does besides running, if that is known."""
        if name in RESERVED or name.startswith("%") or ("[" in name and name not in CHECKED):
            raise Unreadable(f"{shown(name)} is not understood as a program; write a plain command")
        if any(map(has_exact_effects, found)) or name in MOVING or name in CHECKED or name == ":":
            with self._findings.attempt():
                check_variables(context.assignments)
        if name in CHECKED:
            CHECKED[name](values)
        elif name in MOVING:
            outcome = MOVING[name](values, context, self)
            if not context.builtins:  # after the keyword `time` it is the builtin; elsewhere it is not
                raise Unreadable(f"`{name}` is a builtin of the shell; run it by itself, not through another command")
            return outcome
        elif name != ":":
            is_standard = posixpath.dirname(name) in SYSTEM_FOLDERS
            for route in found:
                with self._findings.attempt():
                    apply_contract(route, context if is_standard else replace(context, vouched=False), self)
        return context.unmoved


def _length(words: Iterable[Word]) -> int:
    return sum(len(word if isinstance(word, str) else word.prefix + word.suffix) for word in words)
