"""Arguments that are kept as digests: secrets, and long values that no rule reads.

A digest fits only an unconstrained argument when granting and anything when restricting, so hiding never allows more.
The salt is the root plan's id, so a retry gives the same digest and a tool's host can compute it too.
"""

import hashlib
import hmac

from planchain_schemas import _cbor
from planchain_schemas._values import Value

from ._standing import Standing

LONG_TEXT = 1024  # characters


def hide(standing: Standing, tool: str, args: dict[str, Value]) -> dict[str, Value]:
    """The arguments as they are stored."""
    contract = standing.contract(tool)
    secret = contract.secret if contract else ()
    long = [name for name, value in args.items() if _is_long(value)]
    if not secret and not long:
        return args
    root = standing.plans[0].id
    hidden = {*secret, *(set(long) - standing.arguments_read(tool))} & args.keys()
    return args | {name: digest(root, args[name], secret=name in secret) for name in hidden}


def digest(root: bytes, value: Value, *, secret: bool) -> bytes:
    data = _cbor.encode(value)
    if secret:  # it may be short enough to guess, so it is kept as a password would be
        return hashlib.scrypt(hashlib.sha256(data).digest(), salt=root, n=2**14, r=8, p=1, dklen=32)
    return hmac.digest(root, data, "sha256")


def _is_long(value: Value) -> bool:
    if type(value) is str:
        return len(value) > LONG_TEXT
    if type(value) is list:
        return any(map(_is_long, value))
    return type(value) is dict and any(map(_is_long, value.values()))
