"""An agent's lineage: every plan that judges it, amended by its re-anchorings and compiled for matching."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar, cast

from planchain_schemas.errors import Malformed
from planchain_schemas.limits import MAX_LINEAGE
from planchain_schemas.records import Delegation, Link, Plan, Record
from planchain_schemas.scope import Argument, Budget, Contract, Grant, PathRule, Rule, Scope, Step, StepRef
from planchain_schemas.values import Number

from .._versions import RulesVersion
from ..kinds._call import REMEMBERED_TOOLS
from ..kinds._kind import Subject
from ..kinds._rule_set import RuleSet
from ..log import Signed
from ..narrowing._opaque import opaque_keys
from ..patterns._constraints import PRESENT, READ_KINDS, texts_to_read
from ..patterns._globs import glob_matcher
from ._cells import Agent, Turn, step_key
from ._params import Params, bind

_Limit = TypeVar("_Limit", bound=Number)

# Planchain's own calls: a line that it runs itself, and a request or a connection that a confined command makes.
SHELL_TOOL, REQUEST_TOOL, CONNECT_TOOL = "planchain.shell", "planchain.request", "planchain.connect"
_FETCHES = Contract(arguments=(Argument(name="url", role="fetch"),))
OWN_CONTRACTS = {
    SHELL_TOOL: Contract(arguments=(Argument(name="command", role="shell"),)),
    REQUEST_TOOL: _FETCHES,
    CONNECT_TOOL: _FETCHES,
}


class Referred(NamedTuple):
    """A step that another one names."""

    key: str
    name: str
    reset_by: tuple[str, ...]  # keys


class CompiledStep(NamedTuple):
    plan: "CompiledPlan"
    name: str
    key: str
    step: Step
    rules: RuleSet
    after: tuple[Referred, ...]
    reset_by: tuple[Referred, ...]
    until: tuple[Referred, ...]


class CompiledPlan:
    """One plan, ready to judge. Building it raises `Malformed` for a bad pattern or step name."""

    def __init__(
        self,
        signed: Signed[Record],
        grants: Sequence[Grant],
        workspace: str,
        version: RulesVersion,
        find: Callable[[bytes], Signed[Record]],
        params: Params | None,
    ) -> None:
        link = cast("Link", signed.record)
        self.id, self.parent = signed.id, None if isinstance(link, Plan) else link.parent
        self.agent = f"{link.agent}/{link.name}" if isinstance(link, Delegation) else link.agent
        scope, self.params = bind(link.scope, params), params
        self.gaps = sum(terms.own_params is not None for terms in (link.scope, *grants))  # without their own values
        for grant in grants:
            scope = amend(scope, bind(grant, params))
        self.scope, self.workspace, self._version = scope, workspace, version
        self.budget = {name: limit for name, limit in scope.budget or () if limit is not None}
        self.allow = granting(scope.allow, workspace, version)
        self.ask = RuleSet(scope.ask, workspace, version, open_args=True)
        self.deny = RuleSet(scope.deny, workspace, version)
        otherwise = () if scope.otherwise == "ask" else scope.otherwise
        self.otherwise = RuleSet(otherwise, workspace, version, open_args=True)

        self.covered = RuleSet(
            scope.task.covers if scope.task and scope.task.covers != "any" else (), workspace, version
        )

        def refer(ref: StepRef) -> Referred:
            plan = ref.plan or self.id
            declaring = scope if ref.plan is None else getattr(find(plan).record, "scope", None)
            if declaring is None or (step := (declaring.steps or {}).get(ref.name)) is None:
                raise Malformed(f"there is no step {ref.name!r}")
            resets = tuple(step_key(reset.plan or plan, reset.name) for reset in step.reset_by)
            return Referred(step_key(plan, ref.name), ref.name, resets)

        self.steps = tuple(
            CompiledStep(
                self,
                name,
                step_key(self.id, name),
                step,
                RuleSet(step.rules, workspace, version),
                after=tuple(map(refer, step.after)),
                reset_by=tuple(map(refer, step.reset_by)),
                until=tuple(map(refer, step.until)),
            )
            for name, step in sorted((scope.steps or {}).items())
        )

    @cached_property
    def ask_of_dry_runs(self) -> RuleSet:
        """Beside `confined`, a plain rule of just a program and a verb is about doing it, and not about a dry run."""

        def is_spared(rule: Rule) -> bool:
            if rule.kind != "shell" or rule.confined or len(rule.words) != 2:
                return False
            return "=" not in rule.words[0] and set(rule.words[1]).isdisjoint("-*?[")

        if not self.scope.confines:
            return self.ask
        rules = [rule for rule in self.scope.ask if not is_spared(rule)]
        return RuleSet(rules, self.workspace, self._version, open_args=True)

    def covers(self, effect: Subject) -> bool:
        """Whether this plan holds the effect to a task."""
        return self.scope.task is not None and (self.scope.task.covers == "any" or bool(self.covered.loose(effect)))

    @cached_property
    def allowed(self) -> dict[bytes, Rule]:
        """The rules of `allow`, by identity."""
        return {rule.identity(): rule for rule in self.scope.allow}


class CompiledTask(NamedTuple):
    """One declaration. Once erased it allows nothing, and with its detail absent it has no `allow` at all."""

    id: bytes
    seq: int
    agent: str
    workspace: str
    goal: str
    allow: RuleSet | None


class ToolView:
    """What an agent's plans say of one tool, worked out once for all its calls."""

    def __init__(self, lineage: "Lineage", tool: str) -> None:
        self.contract = contract = lineage.contract(tool)
        self.has_effects = contract is not None and contract.gives_effects
        self.secret = contract.secret if contract else ()
        tests = [call.args for rules in lineage.rule_sets for call in rules.calls.for_tool(tool)]
        self.need_readings = [test for test in tests if any(part.kind in READ_KINDS for part in test.walk())]
        self.asks_origins = any(opaque_keys(test) for test in tests)
        self.arguments_named = {name for test in tests for name in test.data.named}
        self.fields_named = {
            name for test in tests for part in test.walk() if part.kind == "fields" for name in part.data.named
        }
        self.allowed_by = [(plan, plan.allow.calls.strict_test(tool)) for plan in reversed(lineage.plans)]
        fed = (
            (name, [path for glob, paths in tools.items() if glob_matcher(glob)(tool) for path in paths])
            for name, tools in sorted((lineage.root.sources or {}).items())
        )
        self.feeds = {name: paths for name, paths in fed if paths}  # by source: the paths into this tool's result
        # The arguments whose values can change the answer.
        self.arguments_read = {
            name for test in tests for name, inner in test.data.named.items() if inner.present is not PRESENT
        }
        self.arguments_read.update(argument.name for argument in (contract.arguments if contract else ()))
        self.arguments_read.update(filter(None, (contract.stores, contract.loads)) if contract else ())
        for step in (compiled.step for compiled in lineage.steps):
            self.arguments_read.update(step.max_total or (), filter(None, (step.once_per, step.per)))

    def texts_to_read(self, args: dict[str, Any]) -> dict[str, list[str]]:
        """The texts among the arguments that some constraint reads, by the kind of reading."""
        found: dict[str, list[str]] = {}
        for kind, text in sorted({pair for test in self.need_readings for pair in texts_to_read(test, args)}):
            found.setdefault(kind, []).append(text)
        return found

    def needs_reading(self, args: dict[str, Any]) -> bool:
        return self.has_effects or bool(self.need_readings and self.texts_to_read(args))


class Lineage:
    def __init__(
        self,
        agent: Agent,
        root: Signed[Plan],
        plans: tuple[CompiledPlan, ...],
        version: RulesVersion,
        turn: Turn | None,
        tasks: tuple[CompiledTask, ...],
        lacks_params: bool,
    ) -> None:
        # The values are None once erased. If they are absent and not erased yet, no call can be judged.
        self.params, self.lacks_params = plans[0].params, lacks_params
        self.version, self.turn, self.tasks = version, turn, tasks
        self.agent, self.root, self.owner, self.plans = agent, root.record, root.record.owner(root.signer), plans
        self.own = {plan.id: plan for plan in plans if plan.agent == agent.id}
        self.head = self.own[agent.head]
        self.deadline = min((plan.scope.expires for plan in plans if plan.scope.expires is not None), default=None)
        depth = agent.id.count("/")
        self.levels = max(0, min(plan.scope.delegate - depth + plan.agent.count("/") for plan in plans))
        self.length = len(plans) + len(agent.judges[0].grants)  # every re-anchoring amends the root
        # Tells this lineage from every other that the agent has had, since plans and tasks are only ever added.
        self.revision = self.length + 2 * MAX_LINEAGE * max((task.seq for task in tasks), default=0)
        self.needing_task = tuple(plan for plan in plans if plan.scope.task)
        self.denying = tuple(plan for plan in plans if plan.scope.deny)
        self.asking = tuple(plan for plan in plans if plan.scope.ask)
        self.budgeted = tuple(plan for plan in plans if plan.scope.budget)
        self.steps = tuple(step for plan in plans for step in plan.steps)
        self.tool = lru_cache(REMEMBERED_TOOLS)(lambda name: ToolView(self, name))

    @cached_property
    def protected(self) -> RuleSet:
        return RuleSet(self.root.protected, self.root.workspace, self.version)

    @property
    def rule_sets(self) -> list[RuleSet]:
        """Every list of rules that has a say in a verdict."""
        lists = (
            rules for plan in self.plans for rules in (plan.allow, plan.ask, plan.deny, plan.otherwise, plan.covered)
        )
        tasks = (task.allow for task in self.tasks if task.allow)
        return [self.protected, *lists, *(step.rules for step in self.steps), *tasks]

    @cached_property
    def remembers(self) -> bool:
        return has_memory(self.root)

    @cached_property
    def secret_names(self) -> frozenset[str]:
        return frozenset(name for contract in (self.root.contracts or {}).values() for name in contract.secret or ())

    @cached_property
    def _steps_by_name(self) -> dict[tuple[bytes, str], CompiledStep]:
        return {(step.plan.id, step.name): step for step in self.steps}

    def step(self, plan: bytes, name: str) -> CompiledStep:
        return self._steps_by_name[plan, name]

    def contract(self, tool: str) -> Contract | None:
        if self.version.has_sandbox and tool in OWN_CONTRACTS:
            return OWN_CONTRACTS[tool]
        return self.root.contracts.get(tool) if self.root.contracts else None

    @cached_property
    def confines(self) -> bool:
        return any(plan.scope.confines for plan in self.plans)

    def has_expired(self, now: int) -> bool:
        return self.deadline is not None and now >= self.deadline

    def not_allowing(self, effect: Subject) -> list[CompiledPlan]:
        """The plans whose `allow` lacks the effect. The latest is first, as the one that the agent will recognise."""
        if effect.kind == "call":
            args = effect.args
            return [plan for plan, fits in self.tool(effect.tool).allowed_by if not fits(args, effect)]
        return [plan for plan in reversed(self.plans) if not plan.allow.strict(effect)]

    @cached_property
    def asks_about_unreadable(self) -> bool:
        """A plan that gave up the shell does not get it back by writing a line that cannot be read."""
        return self.root.ask_unreadable and all(
            plan.scope.otherwise == "ask"
            or any("shell" in rules.kinds for rules in (plan.allow, plan.ask, plan.otherwise))
            for plan in self.plans[1:]
        )


def has_memory(plan: Plan) -> bool:
    return any(contract.stores or contract.loads for contract in (plan.contracts or {}).values())


def granting(rules: Sequence[Rule], workspace: str, version: RulesVersion, *, open_args: bool = False) -> RuleSet:
    # An exception here could be undone by a child that copies the other patterns unchanged.
    if any(isinstance(rule, PathRule) and rule.exception for rule in rules):
        raise Malformed("`allow` cannot hold a `!` exception")
    return RuleSet(rules, workspace, version, open_args=open_args)


def amend(scope: Scope, grant: Grant) -> Scope:
    """A grant adds to `allow` and raises the numbers that the plan has. It never sets or lifts a restriction."""
    changed: dict[str, object] = {"allow": (*scope.allow, *_unplaced(grant.allow))}
    if scope.expires is not None and grant.expires is not None and grant.expires > scope.expires:
        changed.update(expires=grant.expires, lifetime=grant.lifetime)
    if scope.budget and grant.budget:
        raised = {name: _raised(limit, getattr(grant.budget, name)) for name, limit in scope.budget}
        changed["budget"] = Budget(**raised)
    if scope.steps and grant.steps:
        changed["steps"] = steps = dict(scope.steps)
        for name in steps.keys() & grant.steps.keys():
            step, limits = steps[name], grant.steps[name]
            asked = limits.max_total or {}
            totals = step.max_total and {arg: max(limit, asked.get(arg, 0)) for arg, limit in step.max_total.items()}
            steps[name] = step.model_copy(
                update={"max_calls": _raised(step.max_calls, limits.max_calls), "max_total": totals}
            )
    return scope.model_copy(update=changed)


def _raised(limit: _Limit | None, asked: _Limit | None) -> _Limit | None:
    return limit if limit is None or asked is None else max(limit, asked)


def _unplaced(rules: Iterable[Rule]) -> Iterable[Rule]:
    """A granted rule stands on no line of the plan's file."""
    return (rule.model_copy(update={"line": None}) for rule in rules)
