"""Short ways to write rules and effects, a slow and obvious model of matching, and generators for both."""

import fnmatch
import posixpath
import re
from decimal import Decimal
from itertools import product
from urllib.parse import urlsplit

from planchain_schemas.effects import FetchEffect, PathEffect, ShellEffect
from planchain_schemas.scope import CallRule, Constraint, FetchRule, PathRule, ShellRule
from planchain_verifier.kinds import RuleSet
from planchain_verifier.patterns import CallEffect

WORKSPACE = "/w"
ANY = Constraint(optional=True)


def constraint(written):
    """Read a constraint as a plan file has it."""
    if written == "any":
        return ANY
    if isinstance(written, list):
        return Constraint(any_of=tuple(map(constraint, written)))
    if not isinstance(written, dict):
        return Constraint(equals=written)
    keys = {{"not": "negated"}.get(key, key): value for key, value in written.items()}
    keys |= {key: constraint(keys[key]) for key in ("negated", "each") if key in keys}
    if "any_of" in keys:
        keys["any_of"] = tuple(map(constraint, keys["any_of"]))
    if "fields" in keys:
        keys["fields"] = constraints(keys["fields"])
    return Constraint(**keys)


def constraints(written):
    return {name: constraint(value) for name, value in written.items()}


def read(glob):
    return PathRule(kind="read", glob=glob.removeprefix("!"), exception=glob.startswith("!"))


def fetch(url):
    return FetchRule(kind="fetch", url=url)


def shell(line):
    return ShellRule(kind="shell", words=tuple(line.removesuffix(" $").split(" ")), exact=line.endswith(" $"))


def call(args, tool="t"):
    return CallRule(kind="call", tool=tool, args=None if args == "any" else constraints(args))


def rules(*listed, **options):
    return RuleSet(listed, WORKSPACE, **options)


def verdict(rule_set, subject):
    strict, loose = rule_set.strict(subject), rule_set.loose(subject)
    assert loose or not strict
    return "strict" if strict else "loose" if loose else "no"


def path(text, *written):
    return PathEffect(kind="read", path=posixpath.normpath(posixpath.join(WORKSPACE, text)), written=written)


def url(text):
    parts = urlsplit(text)
    return FetchEffect(kind="fetch", scheme=parts.scheme, host=parts.hostname, port=parts.port, path=parts.path or "/")


def command(*words):
    named = 0
    while named < len(words) and re.match(r"[A-Z]+=", getattr(words[named], "prefix", words[named])):
        named += 1
    return ShellEffect(kind="shell", assignments=words[:named], words=words[named:])


def called(args, tool="t"):
    texts = list(_texts(args))
    paths = {text: path(text) for text in texts if text}
    return CallEffect(tool, args, paths, {text: url(text) for text in texts if re.match(r"https?://\w", text)})


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def expand(glob):
    group = re.search(r"\{([^{}]+)\}", glob)
    if group is None:
        return [glob]
    return [each for option in group[1].split(",") for each in expand(glob.replace(group[0], option, 1))]


def text_fits(glob, text):
    return any(fnmatch.fnmatchcase(text, spelling) for spelling in expand(glob))


def path_fits(glob, absolute):
    names = absolute.split("/")[1:] if absolute != "/" else []
    return any(_names_fit(path(spelling).path.split("/")[1:], names) for spelling in expand(glob))


def _names_fit(globs, names):
    if not globs:
        return not names
    if globs[0] == "**":
        return any(_names_fit(globs[1:], names[skip:]) for skip in range(len(names) + 1))
    return bool(names) and text_fits(globs[0], names[0]) and _names_fit(globs[1:], names[1:])


def value_fits(written, value, strict):
    """For literals, lists, `any`, and the keys min, max, glob, not, each, fields and optional."""
    if written == "any":
        return True
    keys = written if isinstance(written, dict) else {"any_of" if isinstance(written, list) else "equals": written}
    if value is None:
        return keys.get("optional", False) or any(value_fits(each, None, strict) for each in keys.get("any_of", ()))
    if _unconstrained(written):
        return True
    if isinstance(value, bytes):
        return not strict
    if isinstance(value, list) and not strict and not _has_each(written):
        return any(item is not None and value_fits(written, item, strict) for item in value)
    return all(_key_fits(key, inner, value, strict) for key, inner in keys.items() if key != "optional")


def _unconstrained(written):
    return written == "any" or (isinstance(written, list) and any(map(_unconstrained, written)))


def _has_each(written):
    if isinstance(written, list):
        return any(map(_has_each, written)) and not _unconstrained(written)
    return isinstance(written, dict) and ("each" in written or _has_each(written.get("not")))


def _type(value):
    return int if isinstance(value, Decimal) else type(value)


def _key_fits(key, inner, value, strict):
    if key == "any_of":
        return any(value_fits(option, value, strict) for option in inner)
    if key == "not" and strict and isinstance(value, list) and not _has_each(inner):
        return bool(value) and all(value_fits({"not": inner}, item, True) for item in value)
    if key == "not":
        return not value_fits(inner, value, not strict)
    if _type(value) is not {"equals": _type(inner), "glob": str, "each": list, "fields": dict}.get(key, int):
        return not strict
    if key == "each":
        fits = [value_fits(inner, item, strict) for item in value]
        return all(fits) or (not strict and any(fits))
    if key == "fields":
        named = all(value_fits(each, value.get(name), strict) for name, each in inner.items() if name != "*")
        return named and (not strict or "*" in inner or set(value) <= set(inner))
    if key == "glob":
        return text_fits(inner, value)
    return value == inner if key == "equals" else value >= inner if key == "min" else value <= inner


def all_texts(alphabet, longest):
    return ["".join(chars) for length in range(longest + 1) for chars in product(alphabet, repeat=length)]


def some_glob(random):
    """Two stars never meet, as only a written `**` is one."""
    parts = random.choices(["a", "b", "a", "*", "*", "?", "{a,b}", "{a,b*a}", "{b,{ab,?}}"], k=random.randint(1, 3))
    return re.sub(r"\*+", "*", "".join(parts))


def some_path_glob(random):
    shapes = ["**", "**", "*", "a", "b", "{a,b/**}", "{**/a,*/*}"]
    count = random.randint(1, 3)
    return "/".join(random.choice(shapes) if random.random() < 0.7 else some_glob(random) for _ in range(count))


def some_constraint(random, depth=2):
    def inner():
        return some_constraint(random, depth - 1)

    low = random.randint(0, 2)
    plain = [
        lambda: "any",
        lambda: random.choice([0, 1, 2, "a", "ab", True]),
        lambda: {random.choice(["min", "max"]): low},
        lambda: {"min": low, "max": low + random.randint(0, 1)},
        lambda: {"glob": some_glob(random)},
    ]
    nested = [
        lambda: [inner() for _ in range(random.randint(0, 3))],
        lambda: {"not": inner()},
        lambda: {"each": inner()},
        lambda: {"fields": some_map(random, depth - 1)},
        lambda: {"not": inner(), random.choice(["each", "not"]): inner()},
        lambda: {"not": inner(), "glob": some_glob(random)},
    ]
    written = random.choice(plain + nested * (depth > 0))()
    return written | {"optional": True} if isinstance(written, dict) and random.random() < 0.15 else written


def some_map(random, depth):
    named = {name: some_constraint(random, depth) for name in "xy" if random.random() < 0.7}
    return named | {"*": "any"} if random.random() < 0.3 else named


PATHS = [path("/".join(names)) for n in range(4) for names in product(["a", "b", "c", "ab", "baa"], repeat=n)]
SCALARS = [-1, 0, Decimal("0.5"), 1, Decimal("1.5"), 2, Decimal("2.5"), 3, 4, True, False, *all_texts("abc", 2), "baa"]
_FEW = [0, 1, 3, "a", "c", "ab", True]
_MAPS = [{}, {"z": 1}, {"x": 1, "z": 1}, {"x": []}, {"x": [1]}, *({name: value} for name in "xy" for value in _FEW)]
VALUES = [
    *(None, bytes(32), *SCALARS, *_MAPS, *({"x": x, "y": y} for x, y in product(_FEW, _FEW))),
    *([], [None], [[]], [[1]], [["a"], 0], [None, 1], [bytes(32)], *([value] for value in SCALARS + _MAPS)),
    *map(list, product(_FEW, _FEW)),
]
