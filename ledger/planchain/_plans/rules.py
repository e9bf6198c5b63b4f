"""The patterns under `allow`, `ask`, `deny`, `otherwise` and a step."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Self, get_args

from planchain_schemas.errors import Malformed
from planchain_schemas.scope import USER, CallRule, Constraint, Contract, ParamType, PathRule, Rule, ShellRule
from planchain_verifier.kinds import check_rule
from planchain_verifier.patterns import escape_glob, glob_matcher
from planchain_verifier.rules import Lineage, Params, bind_rule

from .constraints import ABSENT, ANY, named_origins, parts_of
from .kinds import NOTATIONS, Inherit, Placed
from .node import Node, code, suggest
from .params import Declared, check_reference

MAX_RULES = 4096

_BLIND = (ANY, ABSENT, Constraint())  # these ask only whether an argument is sent


class RuleReader:
    def __init__(
        self,
        contracts: Mapping[str, Contract],
        home: str | None,
        sources: Iterable[str] = (),
        params: Declared | None = None,
        values: Params | None = None,
    ) -> None:
        """With the `values` of a run, each parameter is bound as it is read."""
        self.params, self._values = params or {}, values
        self.contracts, self.home, self.count = contracts, home, 0
        self._origins = [USER, *sources]

    @classmethod
    def under(cls, lineage: Lineage) -> Self:
        root = lineage.root
        return cls(root.contracts or {}, root.home, root.sources or (), root.params, lineage.params)

    def stated(self, node: Node) -> tuple[Rule, ...]:
        """A task's, which has no parent to inherit from."""
        rules: list[Rule] = []
        for place, rule in self._read(self._kinds(node)):
            if isinstance(rule, Inherit):
                raise place.error("a task cannot `inherit`", "name only what it needs")
            rules.append(rule)
        return tuple(rules)

    def restricting(self, node: Node | None) -> tuple[Rule, ...]:
        return self.of_kinds(self._kinds(node)) if node else ()

    def of_kinds(self, kinds: Mapping[str, Node]) -> tuple[Rule, ...]:
        rules: list[Rule] = []
        for place, rule in self._read(kinds):
            if isinstance(rule, Inherit):
                hint = "leave it out: the `deny`, `ask` and steps of earlier plans go on applying"
                raise place.error("`inherit` belongs under `allow`", hint)
            rules.append(self._as_meant(rule) if isinstance(rule, ShellRule) else rule)
        return tuple(rules)

    def _as_meant(self, rule: ShellRule) -> ShellRule:
        """A command is judged with its `~` expanded, and `git push *` is meant to stop a bare `git push` too."""
        words = list(rule.words)
        while not rule.exact and words[-1] == "*" and any("=" not in word for word in words[:-1]):
            words.pop()
        if home := self.home:
            words = [escape_glob(home) + word[1:] if word.partition("/")[0] == "~" else word for word in words]
        return rule.model_copy(update={"words": tuple(words)})

    def allowing(self, node: Node) -> Iterator[Rule | Inherit]:
        named = {escape_glob(tool): contract for tool, contract in self.contracts.items() if contract.gives_effects}
        for place, rule in self._read(self._kinds(node)):
            if isinstance(rule, PathRule) and rule.exception:
                raise place.error("`allow` cannot hold a `!` exception", "put the pattern under `deny`, without `!`")
            if isinstance(rule, CallRule | Inherit) and rule.tool and (contract := named.get(rule.tool)):
                roles = dict.fromkeys(a.role.replace("patch", "write") for a in contract.arguments)
                kinds = " and ".join(f"`allow.{role}`" for role in roles if role != "directory")
                hint = f"say what it may do under {kinds}" if kinds else "remove it: a harmless tool needs no rule"
                raise place.key_error(f"{code(rule.tool)} has a contract, so it is judged by its effects", hint)
            yield rule

    def secrets(self, tools: str) -> Iterator[tuple[str, str]]:
        """Each tool that the glob matches, with each of its secret arguments."""
        for tool, contract in self.contracts.items():
            if contract.secret and glob_matcher(tools)(tool):
                yield from ((tool, name) for name in contract.secret)

    def _kinds(self, node: Node) -> dict[str, Node]:
        if node.value == []:
            return {}
        if not node.blank and not isinstance(node.value, dict):
            raise node.expected("patterns by kind", "write, say, {read: [src/**], shell: [git status], call: [lookup]}")
        return node.fields(NOTATIONS)

    def _read(self, kinds: Mapping[str, Node]) -> Placed:
        for kind, node in kinds.items():
            for item in node.items():
                inherits = item.says("inherit")
                for place, rule in (
                    [(item, Inherit(item, kind))] if inherits else NOTATIONS[kind].read(kind, item, self.home)
                ):
                    self.count += 1
                    if self.count > MAX_RULES:
                        raise place.error(f"the plan has more than {MAX_RULES:,} patterns", "join some with `{a,b}`")
                    if not isinstance(rule, Inherit):
                        self._check(place, rule)
                        rule = self._bound(place, rule)
                    elif rule.tool is not None:
                        self._check(place, CallRule(kind="call", tool=rule.tool))
                    yield place, rule

    def _bound(self, place: Node, rule: Rule) -> Rule:
        if not self._values:
            return rule
        try:
            check_rule(bound := bind_rule(rule, self._values))
        except Malformed as error:
            raise place.error(str(error)) from None
        return bound

    def _check(self, place: Node, rule: Rule) -> None:
        try:
            check_rule(rule)
        except Malformed as error:
            raise place.error(str(error)) from None
        if isinstance(rule, CallRule) and rule.args:
            for origin in named_origins(Constraint(fields=rule.args)):
                if origin not in self._origins:
                    raise place.error(f"the root plan has no source {code(origin)}", suggest(origin, self._origins))
            for part in parts_of(Constraint(fields=rule.args)):
                for key, name in (part.params or {}).items():
                    check_reference(
                        place, name, self.params, get_args(ParamType) if key == "equals" else ("number", "text")
                    )
            for tool, name in self.secrets(rule.tool):
                if rule.args.get(name, ANY) not in _BLIND:
                    raise secret_error(place, tool, name)


def secret_error(node: Node, tool: str, name: str) -> Exception:
    problem = f"{code(name)} of {code(tool)} is secret, so no rule can read it"
    return node.error(problem, "write `any` for it, or remove it from `secret`")
