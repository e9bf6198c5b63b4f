"""Where a shell line runs: in the sandbox, or outside it with the user's credentials."""

from collections.abc import Iterator

from planchain_schemas.effects import Effect, PathEffect, ShellEffect
from planchain_schemas.scope import ShellRule

from ..kinds._kind import Subject
from ..kinds._rule_set import RuleSet
from ..kinds._shell import Confined
from ._lineage import Lineage


def placed(lineage: Lineage, effect: Effect, *, confined: bool) -> Effect:
    """A command, with what `confined` rules and the plain ones beside them need to know of it."""
    if not isinstance(effect, ShellEffect):
        return effect
    if confined:
        return Confined.model_construct(**dict(effect))
    for path in () if effect.steered else effect.program_files:
        if _may_write(lineage, PathEffect(kind="write", path=path)):
            return effect.model_copy(update={"steered": f"the agent may write {path}"})
    return effect


def runs_outside(lineage: Lineage, effects: tuple[Effect, ...]) -> bool:
    """Whether every plan has a plain rule for every command. One under `ask` counts, as a person then decides.

    A `confined` rule under `ask` keeps whatever it asks about inside.
    A steered dry run stays there too, as nobody is asked about it.
    """
    commands = [placed(lineage, effect, confined=False) for effect in effects if effect.kind == "shell"]
    for plan in lineage.asking:
        kept = RuleSet([*_confined(plan.scope.ask)], plan.workspace, lineage.version)
        if any(map(kept.loose, commands)):
            return False
    if any(it.kind == "shell" and it.dry_run and it.steered for it in commands):
        return False
    return all(plan.allow.strict(it) or plan.ask.strict(it) for plan in lineage.plans for it in commands)


def is_harmless_dry_run(effect: Subject) -> bool:
    """One that runs the project's code is harmless only in the sandbox."""
    return effect.kind == "shell" and effect.dry_run and (type(effect) is Confined or not effect.steered)


def confines_any_line(lineage: Lineage) -> bool:
    """Whether a confined line is admitted whatever it holds, so that it need not be understood."""
    return all(any(rule.admits_any_line for rule in _confined(plan.scope.allow)) for plan in lineage.plans)


def named_variables(lineage: Lineage, effects: tuple[Effect, ...], *, understood: bool) -> set[str]:
    """The credentials that a confined line may have. Any of its commands could read them, so each needs the rule."""
    commands = [placed(lineage, effect, confined=True) for effect in effects if effect.kind == "shell"]

    def named_by(rules: tuple[object, ...]) -> set[str]:
        names: set[str] = set()
        for rule in _confined(rules):
            own = RuleSet([rule], lineage.root.workspace, lineage.version)
            if rule.admits_any_line or (understood and commands and all(map(own.strict, commands))):
                names.update(rule.env)
        return names

    first, *others = (named_by((*plan.scope.allow, *plan.scope.ask)) for plan in lineage.plans)
    return first.intersection(*others)


def _confined(rules: tuple[object, ...]) -> Iterator[ShellRule]:
    return (rule for rule in rules if isinstance(rule, ShellRule) and rule.confined)


def _may_write(lineage: Lineage, write: PathEffect) -> bool:
    restricted = (lineage.protected, *(plan.deny for plan in lineage.denying))
    return not lineage.not_allowing(write) and not any(rules.loose(write) for rules in restricted)
