"""Parameters: values that lie in a root plan's detail, and that its run's records only refer to.

They are bound when a plan is compiled, so every other rule sees plain values. Once they are erased, a constraint on one
fits nothing when granting and anything when restricting, and a limit that was one is zero.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeAlias, TypeVar

from planchain_schemas.errors import Malformed
from planchain_schemas.limits import MAX_PARAM_TEXT
from planchain_schemas.scope import CallRule, Constraint, Grant, ParamType, ParamValue, Rule, Scope, ShellRule
from planchain_schemas.values import is_amount

from .._versions import LATEST
from ._digests import keyed, trimmed

Params: TypeAlias = Mapping[str, ParamValue]
Terms = TypeVar("Terms", Scope, Grant)

_MARK = re.compile("⟨([^⟨⟩]*)⟩")
OWN_MARK = re.compile(r"⟨(@goal|@[0-9]+)⟩")  # a whole text, in terms that have `own_params`
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_TYPES = {"text": (str,), "number": (int, Decimal), "boolean": (bool,)}
_PATTERNS = ("glob", "regex", "path", "url", "email")
_EVERY_CALL = CallRule(kind="call", tool="*")


def check_params(declared: Mapping[str, ParamType], given: Mapping[str, object]) -> None:
    """Raises `Malformed`. No message quotes a value."""
    if missing := sorted(declared.keys() - given.keys()):
        raise Malformed(f"the parameter `{missing[0]}` is missing")
    if extra := sorted(given.keys() - declared.keys()):
        raise Malformed(f"the plan has no parameter `{extra[0]}`")
    for name, value in given.items():
        if type(value) not in _TYPES[declared[name]]:
            wanted = {"text": "text", "number": "a number", "boolean": "true or false"}[declared[name]]
            raise Malformed(f"the parameter `{name}` must be {wanted}, not {type(value).__name__}")
        if isinstance(value, str) and len(value) > MAX_PARAM_TEXT:
            raise Malformed(f"the parameter `{name}` is longer than {MAX_PARAM_TEXT:,} characters")


def subject_digest(key: bytes, subject: str) -> bytes:
    """Under the run's key, so it tells nothing once that has been erased."""
    return keyed(key, "subject", LATEST.unicode.forms[1](trimmed(subject)))


def mark(name: str) -> str:
    """What stands in a text where a parameter's value was."""
    return f"⟨{name}⟩"


def as_text(value: ParamValue) -> str:
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def filled(text: str, params: Params | None) -> str:
    if not params:
        return text
    return _MARK.sub(lambda found: as_text(params[found[1]]) if found[1] in params else found[0], text)


def bind(terms: Terms, params: Params | None) -> Terms:
    """With the values in place of the references. None means erased. Raises `Malformed` where a value cannot stand.

    Terms whose own parameters have not been put back count as erased too.
    """
    if terms.own_params and _lacks_a_pattern(terms):
        return _allowing_nothing(terms)
    if params is None or terms.own_params:
        return _allowing_nothing(terms) if terms.marked else terms
    if not (params or terms.limit_params):
        return terms
    marked = terms.marked
    terms = with_rules(terms, lambda rule: bind_rule(rule, params, marked=marked))
    for name, places in (terms.limit_params or {}).items():
        for place in places:
            terms = with_limit(terms, place, _limit(name, place, params))
    shown: dict[str, str] = {"goal": filled(terms.goal, params)} if isinstance(terms, Scope) else {}
    return terms.model_copy(update={"marked": False, "limit_params": None, **shown})


def bind_rule(rule: Rule, params: Params, *, marked: bool = False) -> Rule:
    def bound(constraint: Constraint, is_host: bool) -> Constraint:
        values: dict[str, ParamValue] = {key: _value(name, params) for key, name in (constraint.params or {}).items()}
        for key, name in (constraint.params or {}).items():
            if getattr(constraint, key) is not None or (key != "equals" and isinstance(values[key], bool)):
                raise Malformed(f"the parameter `{name}` cannot stand for `{key}` here")
            # Hosts are compared as a URL parser gives them, so a restriction on another spelling would never bite.
            if is_host and not _HOST.fullmatch(str(values[key])):
                raise Malformed(f"the parameter `{name}` must be a host's name alone, in lower-case ASCII")
        return constraint.model_copy(update={"params": None, **values}) if values else constraint

    return with_constraints(with_texts(rule, lambda text: filled(text, params)) if marked else rule, bound)


def with_rules(terms: Terms, change: Callable[[Rule], Rule]) -> Terms:
    return _with_lists(terms, lambda rules: tuple(map(change, rules)))


def with_constraints(rule: Rule, change: Callable[[Constraint, bool], Constraint]) -> Rule:
    """`change` gets each constraint at any depth, and whether it is of a host."""

    def changed(it: Constraint, is_host: bool) -> Constraint:
        inner = {
            "any_of": it.any_of and tuple(changed(option, is_host) for option in it.any_of),
            "fields": it.fields and {name: changed(field, is_host) for name, field in it.fields.items()},
            "negated": it.negated and changed(it.negated, is_host),
            "each": it.each and changed(it.each, is_host),
            "host": it.host and changed(it.host, True),
            "links": it.links and changed(it.links, True),
        }
        return change(it.model_copy(update=inner) if any(inner.values()) else it, is_host)

    if not isinstance(rule, CallRule) or not rule.args:
        return rule
    return rule.model_copy(update={"args": {name: changed(it, False) for name, it in rule.args.items()}})


def with_texts(rule: Rule, change: Callable[[str], str]) -> Rule:
    """`change` gets each pattern and each text to equal, but no name of a tool or an argument."""

    def changed(part: Any, keys: Iterable[str]) -> Any:
        texts = {key: change(text) for key in keys if isinstance(text := getattr(part, key, None), str)}
        return part.model_copy(update=texts) if texts else part

    if isinstance(rule, ShellRule):
        return rule.model_copy(update={"words": tuple(map(change, rule.words))})
    return with_constraints(changed(rule, _PATTERNS), lambda it, _: changed(it, ("equals", *_PATTERNS)))


def with_limit(terms: Terms, place: tuple[str, ...], limit: object) -> Terms:
    def put(part: Any, keys: tuple[str, ...]) -> Any:
        if not keys:
            return limit
        fields = part if isinstance(part, dict) else vars(part)
        if fields.get(keys[0]) is None:
            raise Malformed(f"there is no limit `{'.'.join(place)}`")
        changed = {keys[0]: put(fields[keys[0]], keys[1:])}
        return part | changed if isinstance(part, dict) else part.model_copy(update=changed)

    match place:
        case ("budget", _) | ("steps", _, "max_calls") | ("steps", _, "max_total", _):
            changed: Terms = put(terms, place)
            return changed
    raise Malformed(f"`{'.'.join(place)}` is not a limit")


def _with_lists(terms: Terms, change: Callable[[tuple[Rule, ...]], tuple[Rule, ...]]) -> Terms:
    changed: dict[str, object] = {"allow": change(terms.allow)}
    if isinstance(terms, Scope):
        changed |= {"ask": change(terms.ask), "deny": change(terms.deny)}
        if terms.otherwise != "ask":
            changed["otherwise"] = change(terms.otherwise)
        if terms.task and terms.task.covers != "any":
            changed["task"] = terms.task.model_copy(update={"covers": change(terms.task.covers)})
        if steps := terms.steps:
            changed["steps"] = {name: it.model_copy(update={"rules": change(it.rules)}) for name, it in steps.items()}
    return terms.model_copy(update=changed)


def _lacks_a_pattern(terms: Terms) -> bool:
    texts: list[str] = []

    def noted(text: str) -> str:
        texts.append(text)
        return text

    with_rules(terms, lambda rule: with_texts(rule, noted))
    return any(map(OWN_MARK.fullmatch, texts))


def _allowing_nothing(terms: Terms) -> Terms:
    """Nothing says what a pattern with a gap in it would have matched."""
    emptied = _with_lists(terms, lambda _: ())
    return emptied.model_copy(update={"deny": (_EVERY_CALL,)}) if isinstance(terms, Scope) else emptied


def _value(name: str, params: Params) -> ParamValue:
    if name not in params:
        raise Malformed(f"the root plan has no parameter `{name}`")
    return params[name]


def _limit(name: str, place: tuple[str, ...], params: Params) -> ParamValue:
    value, is_count = _value(name, params), len(place) < 4 and place != ("budget", "usd")
    if isinstance(value, bool | str) or not is_amount(value) or (is_count and not isinstance(value, int)):
        kind = "a whole number" if is_count else "a number"
        raise Malformed(f"the parameter `{name}` sets `{'.'.join(place)}`, so it must be {kind} of zero or more")
    return value
