"""A plan's `params`, the `{param: NAME}` that refers to one, and the values that a run is started with."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import TypeAlias, cast, get_args

from planchain._errors import PlanError
from planchain_schemas.errors import Malformed
from planchain_schemas.limits import MAX_NAME, MAX_PARAMS
from planchain_schemas.scope import SUBJECT, ParamType, ParamValue, Rule, Scope
from planchain_schemas.values import normalise, number
from planchain_verifier.kinds import check_rule
from planchain_verifier.rules import Params, bind, check_params, with_rules

from .node import Node, code, suggest

Declared: TypeAlias = Mapping[str, ParamType]

_NAME = re.compile(rf"[^\W\d][\w-]{{0,{MAX_NAME - 1}}}")


def read_params(node: Node | None) -> dict[str, ParamType]:
    entries = node.entries("a map of names to types, such as {customer: text, total: number}") if node else {}
    if node and len(entries) >= MAX_PARAMS:
        raise node.key_error(f"a plan may have {MAX_PARAMS - 1} parameters")
    for name, item in entries.items():
        if not _NAME.fullmatch(name):
            raise item.key_error(f"{code(name)} cannot name a parameter", "use letters, digits, `_` and `-`")
    return {name: cast("ParamType", item.choice(*get_args(ParamType))) for name, item in entries.items()}


def reference(node: Node) -> str | None:
    """The name in `{param: NAME}`."""
    return node.fields(("param",))["param"].text("a parameter's name") if _refers(node) else None


def check_reference(node: Node, name: str, declared: Declared, types: tuple[ParamType, ...]) -> None:
    if name not in declared or name == SUBJECT:
        names = declared.keys() - {SUBJECT}
        hint = suggest(name, names) if names else f"declare it there, as in `params: {{{name[:MAX_NAME]}: text}}`"
        raise node.error(f"the root plan has no parameter {code(name)}", hint)
    if declared[name] not in types:
        raise node.error(f"{code(name)} is declared as {declared[name]}", f"only {' or '.join(types)} can stand here")


def read_limit_params(fields: Mapping[str, Node], declared: Declared) -> dict[str, tuple[tuple[str, ...], ...]] | None:
    """The limits of a plan or a request that parameters set."""
    places: dict[str, tuple[tuple[str, ...], ...]] = {}
    for place, node in _limits(fields):
        if (name := reference(node)) is not None:
            check_reference(node, name, declared, ("number",))
            places[name] = (*places.get(name, ()), place)
    return places or None


def run_params(
    declared: Declared, given: Mapping[str, object] | None, subject: str | int | None, file: str | None
) -> tuple[dict[str, ParamType], dict[str, ParamValue]]:
    """The types that a root plan states and the values for its detail, with the subject among both."""
    if not isinstance(given, Mapping | None):
        raise PlanError(f"`params` is a mapping of names to values, not {type(given).__name__}")
    types, values = dict(declared), {str(name): _plain(name, value) for name, value in (given or {}).items()}
    try:
        check_params(types, values)
    except Malformed as error:
        wanted = ", ".join(f"{name}: {kind}" for name, kind in declared.items())
        hint = f"the plan takes {{{wanted}}}, as `params` or as --param NAME=VALUE" if wanted else None
        raise PlanError(str(error), file=file, hint=hint) from None
    if subject is not None:
        types[SUBJECT], values[SUBJECT] = "text", read_subject(subject)
    return types, cast("dict[str, ParamValue]", values)


def check_values(scope: Scope, values: Params) -> None:
    """Whether each value can stand where the plan puts it, as a date must for a bound."""

    def checked(rule: Rule) -> Rule:
        check_rule(rule)
        return rule

    try:
        if values:
            with_rules(bind(scope, values), checked)
    except Malformed as error:
        raise PlanError(f"with these parameters, {error}", file=scope.source) from None


def read_subject(subject: object) -> str:
    text = _plain("subject", subject)
    if type(text) not in (str, int) or not 0 < len(str(text).strip()) <= 1024:
        raise PlanError("a subject is text of 1 to 1,024 characters, such as a customer's id")
    return str(text).strip()


def typed(declared: Declared, texts: Mapping[str, str]) -> dict[str, object]:
    """Values from a command line, each read as its declared type. One that is not of it stays text."""

    def read(kind: ParamType | None, text: str) -> object:
        if kind == "number" and re.fullmatch(r"\s*-?[0-9]{1,100}(\.[0-9]{1,100})?\s*", text):
            return number(Decimal(text))
        return {"true": True, "false": False}.get(text.strip().lower(), text) if kind == "boolean" else text

    return {name: read(declared.get(name), text) for name, text in texts.items()}


def _plain(name: object, value: object) -> object:
    try:
        return normalise(value)
    except Malformed as error:
        raise PlanError(f"the parameter {code(str(name))} cannot be used: {error}") from None


def _refers(node: Node) -> bool:
    return "param" in (keywords := node.keywords()) and keywords["param"].value is not None


def _limits(fields: Mapping[str, Node]) -> Iterator[tuple[tuple[str, ...], Node]]:
    yield from (
        (("budget", key), it) for key, it in (fields["budget"].keywords() if "budget" in fields else {}).items()
    )
    for name, step in fields["steps"].entries().items() if "steps" in fields else ():
        keys = step.keywords()
        if "max_calls" in keys:
            yield ("steps", name, "max_calls"), keys["max_calls"]
        if "max_total" in keys and isinstance(totals := keys["max_total"].value, dict):
            yield from ((("steps", name, "max_total", argument), item) for argument, item in totals.items())
