"""Both directions: an accepted narrowing allows nothing new, and each example is really a widening."""

import shlex
from collections import Counter
from itertools import product
from random import Random

import pytest

from planchain_verifier.kinds import find_widening
from planchain_verifier.narrowing import CallIndex, Unprovable, Work, maps_overlap, names_overlap, names_within
from support import patterns as p


def subject_of(example):
    if "call" in example:
        return p.called(example["args"], example["call"])
    [(kind, text)] = example.items()
    return {"read": p.path, "fetch": p.url, "shell": lambda line: p.command(*shlex.split(line))}[kind](text)


def some_url(random):
    origin = random.choice(["https://*", "https://*.x", "https://*.x", "https://a.x", "https://*.a.x", "http://a.x:81"])
    return f"{origin}/{p.some_path_glob(random)}"


def some_command(random):
    words = [random.choice(["a", "*", p.some_glob(random)]) for _ in range(random.randint(1, 2))]
    return " ".join(random.choice([[], [], [], ["A=*"], ["A=a"]]) + words + random.choice([[], ["$"]]))


def one_argument(generate):
    def wrap(random):
        inner = generate(random)
        shapes = [inner, inner, {"not": inner}, {"not": generate(random)} | inner, [inner, generate(random)]]
        return p.call({"x": random.choice(shapes)})

    return wrap


def some_times(random):
    return {key: random.choice(TIME_BOUNDS) for key in random.choice([["min"], ["max"], ["min", "max"]])}


def some_text_key(random):
    key, options = random.choice(list(TEXT_KEYS.items()))
    return {key: random.choice(options)}


def as_argument(values):
    return [p.called({} if value is None else {"x": value}) for value in values]


TIME_BOUNDS = ["2027-01-10", "2027-01-11", "2027-01-10T12:00", "2027-01-11T00:00Z", "2027-01-11T03:00+05:30"]
CLOCKS = ["00:00", "02:00", "09:59:59.5", "12:00", "14:00", "21:30", "23:59:59"]
TIMES = [f"2027-01-{day:02}" for day in range(8, 14)]
TIMES += [f"{day}T{clock}{zone}" for day in TIMES for clock in CLOCKS for zone in ("", "Z", "+09:00", "-12:00")]
EMAILS = ["*@a.x", "*@*.x", "a*@a.x", "A@a.x", "*", "{a@a.x,*@b.x}", "?@*"]
ADDRESSES = [f"{local}@{domain}" for local in ("a", "A", "ab", "b", "") for domain in ("a.x", "A.x", "b.x", "c.x", "y")]
TEXT_KEYS = {
    "path": ["a/**", "**", "a/*", "/**", "A/**", "**/b"],
    "url": ["https://*/**", "https://a.x/**", "https://*.x/a/**", "http://a.x/**"],
    "glob": ["*", "a/*", "https://a.x/*", "{a/b,b}", "*@a.x"],
    "regex": ["a.*", "a/b|b", ".*"],
    "email": ["*@a.x"],
    "equals": ["a/b", "https://a.x/a", "a@a.x"],
    "min": ["2027-01-10"],
}
HOSTS = ["https://x", "https://a.x", "https://b.x", "https://b.a.x", "https://y", "http://a.x:81"]
URLS = [host + effect.path[2:] for host in HOSTS for effect in p.PATHS[:60]]
MIXED = ["", "a", "b", "a/b", "A/b", "a/../b", "a/b/c", "/w/a/b", "/etc", "a@a.x", "a@A.x", "2027-02-01", *URLS[::30]]
WORDS = ["", "a", "b", "c", "ab", "baa"]
FEW = [None, 0, 1, 2, 3, "a", "c", "ab", True, [], [1], {}]

# For each kind: a generator of rules, and the subjects on which an acceptance is checked.
KINDS = {
    "paths": (lambda random: p.read(p.some_path_glob(random)), p.PATHS),
    "exceptions": (lambda random: p.read(random.choice(["", "", "!"]) + p.some_path_glob(random)), p.PATHS),
    "urls": (lambda random: p.fetch(some_url(random)), [*map(p.url, URLS)]),
    "commands": (
        lambda random: p.shell(some_command(random)),
        [p.command(*a, *w) for a in ([], ["A=a"], ["A=b"]) for n in (1, 2, 3) for w in product(WORDS, repeat=n)],
    ),
    "values": (lambda random: p.call({"x": p.some_constraint(random, 3)}), as_argument(p.VALUES)),
    "maps": (
        lambda random: p.call(p.some_map(random, 1), random.choice(["a", "a", "*", "a*", "{a,b}"])),
        [
            p.called({name: value for name, value in zip("xyz", values, strict=True) if value is not None}, tool)
            for tool in ("a", "ab", "b", "c")
            for values in product(FEW, FEW, [None, 1])
        ],
    ),
    "times": (one_argument(some_times), as_argument([*TIMES, "soon", TIMES[:1], TIMES[-1:]])),
    "emails": (one_argument(lambda random: {"email": random.choice(EMAILS)}), as_argument([*ADDRESSES, ADDRESSES[:1]])),
    "mixed": (one_argument(some_text_key), as_argument(MIXED)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_acceptances_add_nothing_and_examples_are_real(kind, seed=0, rounds=150):
    some_rule, subjects = KINDS[kind]
    random, outcomes = Random(seed), Counter()
    for _ in range(rounds):
        child = p.rules(*(some_rule(random) for _ in range(random.choice([1, 1, 2]))))
        within = [p.rules(*(some_rule(random) for _ in range(random.randint(0, 5))), open_args=ask) for ask in (0, 1)]
        case = (child.rules, [parent.rules for parent in within])
        try:
            example = find_widening(child.rules, within, p.WORKSPACE, Work())
        except Unprovable as error:
            assert kind == "mixed" or "binary data" in str(error), case
            outcomes["unprovable"] += 1
            continue
        outcomes["widens" if example else "narrows"] += 1
        if example:
            subject = subject_of(example)
            assert child.strict(subject) and not any(parent.strict(subject) for parent in within), (example, case)
        else:
            for subject in filter(child.strict, subjects):
                assert any(parent.strict(subject) for parent in within), (subject, case)
    assert min(outcomes["widens"], outcomes["narrows"]) > rounds / 10 > outcomes["unprovable"] / 2, outcomes


@pytest.mark.parametrize("kind", KINDS)
def test_every_rule_is_within_itself_and_any_company(kind, seed=0, rounds=100):
    some_rule, random = KINDS[kind][0], Random(seed)
    for _ in range(rounds):
        rule = some_rule(random)
        within = [p.rules(some_rule(random), some_rule(random)), p.rules(rule)]
        assert find_widening([rule], within, p.WORKSPACE, Work()) is None, rule


def test_maps_that_share_a_value_overlap():
    random, apart = Random(0), 0
    for _ in range(300):
        first, second = p.some_constraint(random), p.some_constraint(random)
        if maps_overlap(p.constraints({"x": first}), p.constraints({"x": second}), p.WORKSPACE) is False:
            apart += 1
            shared = [value for value in p.VALUES if all(p.value_fits(each, value, True) for each in (first, second))]
            assert shared in ([], [[]]), (first, second)
    assert apart > 100


@pytest.mark.parametrize("kind", ["times", "emails", "mixed"])
def test_maps_that_share_a_text_overlap(kind):
    (some_rule, subjects), random, apart = KINDS[kind], Random(0), 0
    for _ in range(150):
        first, second = some_rule(random), some_rule(random)
        if maps_overlap(first.args, second.args, p.WORKSPACE) is False:
            apart += 1
            assert not any(map(p.rules(first).strict, filter(p.rules(second).strict, subjects))), (first, second)
    assert apart > 10


TEXTS = [
    *("a", "É", "ab@X.example", "../w/a/b.py", "//w/a", "/", "https://a.x.example", "https://A.x.example/b"),
    *("2027-01-01", "2027-01-02T00:00+14:00", "2027-01-01T23:00-14:00", "2027-01-05T12:00", "09:00"),
    *({"glob": glob} for glob in ("a*", "*.example", "*É", "2027-*", "https://*")),
    *({"regex": regex} for regex in ("(?i)é", "a.*", "(?i)A+", "[2-3].*", ".*b", "(ab)*")),
    *({"email": email} for email in ("*@x.example", "ab@X.*", "b*@*")),
    *({"path": path} for path in ("a/**", "**/*.py", "/**", "/", "b/*", "{a,b}")),
    *({"url": f"https://{url}"} for url in ("*/**", "*.x.example/**", "a.x.example/b", "x.example/**")),
    *({"max": "2027-01-01"}, {"min": "2027-01-02T00:00Z"}, {"min": "2027-01-05T12:00"}, {"max": "10:00"}),
]


@pytest.mark.parametrize("kind", ["values", "mixed", "texts"])
def test_the_index_leaves_out_only_rules_that_share_no_call(kind, seed=0):
    random, left_out = Random(seed), 0
    rules = {
        "values": [p.call({"x": p.some_constraint(random)}) for _ in range(60)],
        "mixed": [KINDS["mixed"][0](random) for _ in range(60)],
        "texts": [p.call({"x": text}) for text in TEXTS],
    }[kind]
    index = CallIndex(rules, p.WORKSPACE)
    for ours in rules:
        near = {id(rule) for rule in index.near(ours.tool, ours.args)}
        for theirs in (rule for rule in rules if id(rule) not in near):
            left_out += 1
            assert not maps_overlap(ours.args, theirs.args, p.WORKSPACE), (ours, theirs)
    assert left_out > 20


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        (lambda n: {"glob": f"{n}-*"}, lambda n: f"{n}-1"),
        (lambda n: {"regex": f"{n}-[0-9]+"}, lambda n: f"{n}-1"),
        (lambda n: {"email": f"*@{n}.example"}, lambda n: f"a@{n.upper()}.example"),
        (lambda n: {"path": f"{n}/**"}, lambda n: f"x/../{n}"),
        (lambda n: {"path": f"**/*.{n}"}, lambda n: {"path": f"src/*.{n}"}),
        (lambda n: {"url": f"https://*.{n}.example/**"}, lambda n: f"https://a.{n}.example/b"),
        (lambda n: {"min": f"20{n[1:]}-02-01", "max": f"20{n[1:]}-03-01"}, lambda n: f"20{n[1:]}-02-01T00:00Z"),
        (lambda n: {"fields": {"id": [n, f"{n}a"]}}, lambda n: {"fields": {"id": n}}),
        (lambda n: {"each": {"min": int(n[1:]), "max": int(n[1:])}}, lambda n: {"each": int(n[1:])}),
    ],
)
def test_the_index_finds_the_one_map_among_many(wide, narrow):
    names = [f"n{number}" for number in range(10, 60)]
    rules = [p.call({"x": wide(name)}) for name in names]
    index = CallIndex(rules, p.WORKSPACE)
    for name, rule in zip(names, rules, strict=True):
        assert list(index.near("t", p.constraints({"x": narrow(name)}))) == [rule]


def test_tool_names_are_compared_as_sets():
    random, names = Random(0), p.all_texts("abc", 6)[1:]
    globs = sorted({p.some_glob(random) for _ in range(25)} - {""})
    globs = [glob for glob in globs if len(glob) < 9]
    fitting = {glob: {name for name in names if p.text_fits(glob, name)} for glob in globs}
    for first, second in product(globs, globs):
        assert names_within(first, second) == (fitting[first] <= fitting[second]), (first, second)
        assert names_overlap(first, second) == bool(fitting[first] & fitting[second]), (first, second)
