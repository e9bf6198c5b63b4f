"""Fuzz the glob parser, in every place where a plan can put a glob, with the matcher and containment behind it.

python tests/fuzz/globs.py -max_total_time=600 -timeout=20
"""

import sys

import atheris

with atheris.instrument_imports(include=["planchain_verifier"]):
    from planchain_schemas.effects import FetchEffect, PathEffect, ShellEffect
    from planchain_schemas.errors import Malformed
    from planchain_schemas.scope import CallRule, Constraint, FetchRule, PathRule, ShellRule
    from planchain_verifier.kinds import RuleSet, find_widening
    from planchain_verifier.narrowing import Unprovable, Work
    from planchain_verifier.patterns import CallEffect, escape_glob

WORKSPACE = "/w{s*"
PLACES = [
    (lambda glob: PathRule(kind="read", glob=glob), lambda text: PathEffect(kind="read", path=f"{WORKSPACE}/{text}")),
    (
        lambda glob: FetchRule(kind="fetch", url=f"https://a.example/{glob}"),
        lambda text: FetchEffect(kind="fetch", scheme="https", host="a.example", path=f"/{text}"),
    ),
    (
        lambda glob: ShellRule(kind="shell", words=tuple(glob.split(" "))),
        lambda text: ShellEffect(kind="shell", words=tuple(text.split(" "))),
    ),
    (lambda glob: CallRule(kind="call", tool=glob), lambda text: CallEffect(text, {}, {}, {})),
    (
        lambda glob: CallRule(kind="call", tool="t", args={"a": Constraint(email=glob)}),
        lambda text: CallEffect("t", {"a": text}, {}, {}),
    ),
    (
        lambda glob: CallRule(kind="call", tool="t", args={"a": Constraint(glob=glob)}),
        lambda text: CallEffect("t", {"a": text}, {}, {}),
    ),
]


def check(data):
    first, second, text = [*data[1:].decode(errors="ignore").split("\n", 2), "", ""][:3]
    rule_for, subject_for = PLACES[data[0] % len(PLACES) if data else 0]
    try:
        child, parent = (RuleSet([rule_for(glob)], WORKSPACE) for glob in (first, second))
    except Malformed:
        return
    subject = subject_for(text)
    for rules in (child, parent):
        assert not rules.strict(subject) or rules.loose(subject)

    rule_for, subject_for = PLACES[-1]
    assert RuleSet([rule_for(escape_glob(text))], WORKSPACE).strict(subject_for(text))

    try:
        example = find_widening(child.rules, [parent], WORKSPACE, Work(20_000))
    except Unprovable:
        return
    # Paths and URLs from the fuzzer are not ones that the ledger would have resolved.
    if example is None and isinstance(subject, CallEffect | ShellEffect) and text and "\0" not in text:
        assert not child.strict(subject) or parent.strict(subject)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
