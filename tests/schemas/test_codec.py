"""One value, one encoding. Each case is something that cbor2 accepts, or mishandles, when left to itself."""

import decimal
from decimal import Decimal

import cbor2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from planchain_schemas import Malformed, TooLarge
from planchain_schemas.cbor import decode, encode
from planchain_schemas.details import Call
from planchain_schemas.stamps import Stamp
from planchain_schemas.values import normalise

values = st.recursive(
    st.booleans() | st.integers(-(10**40), 10**40) | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner | st.none(), max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=6,
)


def call_with(value_hex):
    """A call whose one argument has these bytes."""
    return bytes.fromhex("a2 6461726773 a1 6178" + value_hex + "64746f6f6c 6174")


@given(values)
def test_a_value_survives_the_round_trip(value):
    data = Call(tool="t", args={"x": normalise(value)}).to_bytes()
    assert Call.from_bytes(data).args == {"x": normalise(value)}
    assert Call.from_bytes(data).to_bytes() == data


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1.0, "01"),
        (-0.0, "00"),
        (Decimal("1E+2"), "1864"),
        (0.1, "c4822001"),
        (Decimal("12.50"), "c48220187d"),
        (2**63 - 1, "1b7fffffffffffffff"),
        (2**63, "c482001b8000000000000000"),
        (10**30, "c482181e01"),
        (2**64 + 1, "c48200c249010000000000000001"),
    ],
)
def test_each_number_has_one_form(value, expected):
    with decimal.localcontext(prec=2):  # the host's context must not matter
        assert encode(normalise(value)).hex() == expected
        assert Call.from_bytes(call_with(expected)).args["x"] == Decimal(str(value))


TRAPS = {
    "duplicate keys": "a2 616101 616102",
    "an indefinite list": "9f01ff",
    "indefinite text": "7f6161ff",
    "deep nesting": "81" * 300 + "01",
    "a long integer": "1801",
    "a long length": "780161",
    "unsorted keys": "a2 616201 616101",
    "keys sorted by text and not by length": "a2 62616101 616201",
    "a date": "c1 01",
    "a regex": "d823 6161",
    "a MIME message": "d824 6161",
    "a cyclic list": "d81c 81 d81d 00",
    "a set": "d90102 8101",
    "the self-describing tag": "d9d9f7 01",
    "a nested envelope tag": "d2 80",
    "an unknown tag": "d9ffff 01",
    "a bare bignum": "c2 49 010000000000000000",
    "a float": "f93c00",
    "undefined": "f7",
    "a simple value": "f0",
    "an integer key": "a1 0101",
    "a float key": "a1 f93c00 01",
    "a boolean key": "a1 f5 01",
    "an integer beyond 63 bits": "1b8000000000000000",
    "a whole number as a decimal": "c4 82 0001",
    "a decimal with a trailing zero": "c4 82 21 0a",
    "a huge exponent": "c4 82 1a3b9aca00 01",
    "a short mantissa as a bignum": "c4 82 20 c24101",
    "bytes that are no digest": "41 00",
    "null in a map": "f6",
}


@pytest.mark.parametrize("trap", TRAPS)
def test_what_cbor2_accepts_and_we_refuse(trap):
    data = call_with(TRAPS[trap])
    cbor2.loads(data)
    with pytest.raises(Malformed):
        Call.from_bytes(data)


def test_trailing_bytes():
    with pytest.raises(Malformed):
        decode(b"\x01\x01")


@pytest.mark.parametrize(
    "data",
    ["", "18", "ff", "61ff", "63eda080", "5b7fffffffffffffff", "9b7fffffffffffffff", "c401", "c48101", "81" * 9999],
)
def test_every_decoding_error_is_ours(data):
    with pytest.raises(Malformed):
        decode(bytes.fromhex(data))


def test_a_lone_surrogate_is_refused_on_encoding():
    for refuse in (encode, normalise):
        with pytest.raises(Malformed):
            refuse({"a": "\ud800"})


@given(st.sets(st.text(max_size=30), max_size=8))
def test_keys_are_in_the_order_of_rfc_8949(keys):
    expected = b"".join(key + b"\x00" for key in sorted(map(encode, keys)))
    assert encode(dict.fromkeys(keys, 0))[1:] == expected


@pytest.mark.parametrize("index", [True, 1.0, Decimal("1.5"), "1", -1])
def test_a_count_is_an_integer_and_nothing_equal_to_one(index):
    fields = {"index": 1, "seq": 0, "time": 0, "verdict": "allow", "code": "ok"}
    assert Stamp.from_bytes(encode(fields)).index == 1
    with pytest.raises(Malformed, match=r"stamp\.index"):
        Stamp.from_bytes(encode(fields | {"index": index}))


def test_values_past_the_limits_are_too_large():
    cyclic, shared = [], [0] * 100
    cyclic.append(cyclic)
    for value in (cyclic, [[[shared] * 100] * 100] * 100, 10**401 + 1, "x" * (32 * 2**20 + 1)):
        with pytest.raises(TooLarge):
            normalise(value)


def test_the_deepest_value_that_is_accepted_can_be_read_back():
    value = 1
    for _ in range(64):
        value = [value]
    args = normalise({"x": value})
    assert Call.from_bytes(Call(tool="t", args=args).to_bytes()).args == args
    with pytest.raises(TooLarge):
        normalise({"x": [value]})
