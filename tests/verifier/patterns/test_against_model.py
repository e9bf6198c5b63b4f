"""The matcher agrees with a slow and obvious model, on random patterns and every small subject."""

from random import Random

import pytest

from planchain_verifier.patterns import escape_glob
from support import patterns as p

SEEDS = range(4)


@pytest.mark.parametrize("seed", SEEDS)
def test_text_globs(seed):
    random = Random(seed)
    for _ in range(30):
        glob = p.some_glob(random) + random.choice(["", "/", "a" + p.some_glob(random)])
        rules = p.rules(p.call({"x": {"glob": glob}}))
        for text in p.all_texts("ab/\n", 4):
            assert p.verdict(rules, p.called({"x": text})) == ("strict" if p.text_fits(glob, text) else "no"), glob


@pytest.mark.parametrize("seed", SEEDS)
def test_path_globs(seed):
    random = Random(seed)
    for _ in range(30):
        glob = random.choice(["", "", "./", "../w/", "/w/"]) + p.some_path_glob(random)
        rules = p.rules(p.read(glob))
        for effect in p.PATHS:
            fits = p.path_fits(glob, effect.path)
            assert p.verdict(rules, effect) == ("strict" if fits else "no"), (glob, effect.path)
            assert p.verdict(rules, p.path(effect.path.upper())) == ("loose" if fits else "no"), (glob, effect.path)


@pytest.mark.parametrize("seed", SEEDS)
def test_constraints(seed):
    random = Random(seed)
    for _ in range(100):
        written = p.some_constraint(random, 3)
        rules = p.rules(p.call({"x": written}))
        for value in p.VALUES:
            strict, loose = (p.value_fits(written, value, strict) for strict in (True, False))
            subject = p.called({} if value is None else {"x": value})
            assert p.verdict(rules, subject) == ("strict" if strict else "loose" if loose else "no"), (written, value)


def test_an_escaped_text_matches_only_itself():
    texts = p.all_texts("a*?{},\\![", 2)
    for text in texts:
        rules = p.rules(p.call({"x": {"glob": escape_glob(text)}}))
        assert [other for other in texts if rules.strict(p.called({"x": other}))] == [text]
