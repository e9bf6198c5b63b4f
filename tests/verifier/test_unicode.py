"""No verdict depends on the Python that gives it. CI runs this on the oldest and the newest."""

import hashlib

import pytest

from planchain_schemas.scope import Step
from planchain_verifier import audit
from planchain_verifier._versions import V2
from planchain_verifier.rules._digests import one_spelling
from support.forge import Forge, rule, scope

# Every plane that holds letters, with a letter and a mark around each character so that its context counts too.
CHARACTERS = [chr(point) for point in range(0x80, 0x33480) if not 0xD800 <= point < 0xE000]


def digest(results):
    return hashlib.sha256("\0".join(map(str, results)).encode()).hexdigest()[:16]


def test_every_character_folds_as_in_unicode_14():
    text = " ".join(f"A\u03a3{character}\u0323" for character in CHARACTERS)
    assert digest(form(text) for form in V2.unicode.forms) == "389e7df95f75938c"


def test_every_character_counts_as_a_digit_or_a_space_as_in_unicode_14():
    spelled = ((character, one_spelling(f"1{character}", V2)) for character in CHARACTERS)
    assert (
        digest(f"{character}{value}" for character, value in spelled if not isinstance(value, str))
        == "ac68b20a49080fdf"
    )


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" 1_000\u3000", 1000),
        ("\u0967", 1),
        ("+.5E1", 5),
        ("1e1_0", 10**10),
        ("0e9999999999", None),
        ("\U00011f51", None),
        ("1 0", None),
        ("inf", None),
        ("1e", None),
    ],
)
def test_text_that_is_a_number(text, value):
    assert one_spelling(text, V2) == (text if value is None else value)


@pytest.mark.parametrize("version", [1, 2])
def test_a_digit_of_a_later_unicode_is_plain_text(version):
    forge, once = Forge(), Step(rules=(rule("pay"),), once_per="id")
    agent = forge.start("a", scope("pay", steps={"once": once}), rules=version)
    assert [agent.act("pay", {"id": value}).stamp.code for value in ("\U00011f51", 1, "\u0967")] == [
        "ok",
        "ok",
        "over_limit",
    ]
    assert audit(forge.export(), forge.trust).entries == 4
