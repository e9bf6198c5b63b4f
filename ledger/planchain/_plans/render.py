"""From the signed form back to a plan file. Loading what is rendered gives the same rules."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from planchain_schemas.scope import Argument, Contract, Grant, Limits, Rule, Scope, Step
from planchain_verifier.explain import duration, flow, moment

from .kinds import NOTATIONS, one_or_many
from .steps import ORDER

WIDTH = 100

_PLAIN = re.compile(r"[A-Za-z_]([\w./-]| (?=[\w./-]))*", re.ASCII)
_NOT_TEXT = ("true", "false", "null", "yes", "no", "on", "off", "y", "n")  # to YAML 1.2, or to editors that know 1.1


def render(plan: Scope | Grant) -> dict[str, Any]:
    """As plain data. A number that is not a 64-bit integer is a `Decimal`."""
    steps: Mapping[str, Limits] = plan.steps or {}
    data: dict[str, Any] = {"goal": plan.goal} if isinstance(plan, Scope) else {}
    if plan.expires is not None:
        data["expires"] = _time(plan.expires)
    if isinstance(plan, Scope):
        data |= {"delegate": plan.delegate, "allow": render_rules(plan.allow)}
        otherwise = plan.otherwise and (
            plan.otherwise if plan.otherwise == "ask" else {"ask": render_rules(plan.otherwise)}
        )
        data |= _stated(ask=render_rules(plan.ask), otherwise=otherwise, deny=render_rules(plan.deny))
        if plan.task:
            covers = plan.task.covers if plan.task.covers == "any" else render_rules(plan.task.covers)
            data["task"] = {"covers": covers, "otherwise": "deny" if plan.task.deny else "ask"}
    else:
        data |= _stated(allow=render_rules(plan.allow))
    data |= _stated(
        steps={name: _step(step) for name, step in steps.items()}, budget=_stated(**dict(plan.budget or ()))
    )
    for name, places in (plan.limit_params or {}).items():
        for place in places:
            data = _with(data, place, {"param": name})
    return data


def _with(data: Any, keys: Sequence[str], value: Any) -> Any:
    if not keys:
        return value
    return (
        data | {keys[0]: _with(data[keys[0]], keys[1:], value)} if isinstance(data, dict) and keys[0] in data else data
    )


def render_rules(rules: Sequence[Rule]) -> dict[str, Any]:
    return _stated(**{kind: form.write([r for r in rules if r.kind == kind]) for kind, form in NOTATIONS.items()})


def render_contract(contract: Contract) -> dict[str, Any]:
    roles: dict[str, list[Any]] = {}
    for argument in contract.arguments:
        roles.setdefault(argument.role, []).append(_argument(argument))
    stated = _stated(**roles, secret=list(contract.secret))
    return {key: one_or_many(items) for key, items in stated.items()} | _stated(
        harmless=contract.harmless or None, stores=contract.stores, loads=contract.loads
    )


def yaml_lines(data: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in data.items():
        start = f"{indent}{yaml_flow(key)}:"
        line = f"{start} {yaml_flow(value)}"
        if not value or not isinstance(value, Mapping | list) or (indent and len(line) <= WIDTH):
            yield line
        else:
            yield start
            if isinstance(value, Mapping):
                yield from yaml_lines(value, indent + "  ")
            else:
                yield from (f"{indent}  - {yaml_flow(item)}" for item in value)


def yaml_flow(value: Any) -> str:
    """One line of YAML in which text stays text: anything that could mean more is quoted, and nothing is cut."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{yaml_flow(key)}: {yaml_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(yaml_flow, value)) + "]"
    if not isinstance(value, str):
        return flow(value)
    if value == "any" or (_PLAIN.fullmatch(value) and value.lower() not in (*_NOT_TEXT, "any")):
        return value
    return '"' + "".join(map(_escaped, value)) + '"'


def _escaped(char: str) -> str:
    if char == '"':
        return '\\"'
    return char if char.isprintable() and char != "\\" else char.encode("unicode_escape").decode()


def _step(step: Limits) -> dict[str, Any]:
    numbers = _stated(max_calls=step.max_calls, max_total=step.max_total)
    if not isinstance(step, Step):
        return numbers
    order = {key: one_or_many([reference.name for reference in getattr(step, key)]) for key in ORDER}
    counting = _stated(per=step.per, window=step.window and duration(step.window), shared=step.shared)
    rest = _stated(once_per=step.once_per, **counting, **order, otherwise="ask" if step.ask else None)
    return render_rules(step.rules) | numbers | rest


def _argument(argument: Argument) -> Any:
    optional = argument.optional != (argument.role == "directory" and argument.default is None)
    more = _stated(
        recursive=argument.recursive or None,
        optional=argument.optional if optional else None,
        default=argument.default,
        filter=argument.filter,
    )
    return {"arg": argument.name, **more} if more else argument.name


def _time(millis: int) -> str:
    whole = moment(millis)
    return f"{whole[:-1]}.{millis % 1000:03}Z" if millis % 1000 else whole


def _stated(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, (), [], {})}
