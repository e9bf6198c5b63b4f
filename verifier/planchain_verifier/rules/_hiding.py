"""Arguments that are kept as digests: secrets, and long values that no rule reads.

A digest fits only an unconstrained argument when granting and anything when restricting, so hiding never allows more.
The salt is the root plan's id, so a retry gives the same digest and a tool's host can compute it too.
"""

import hashlib
import hmac
from collections.abc import Mapping
from typing import cast

from planchain_schemas import cbor
from planchain_schemas.errors import Malformed
from planchain_schemas.values import Value, normalise

from ._attempt import Attempt
from ._decide import plan_objections
from ._lineage import Lineage, ToolView
from ._origins import plain_values
from ._steps import steps_used
from ._tasks import tasks_left

LONG_TEXT = 1024  # characters
MAX_SUSPECTS = 16  # arguments that may hold a missing secret: each costs an scrypt


def argument_values(lineage: Lineage, tool: str, args: Mapping[str, object]) -> dict[str, Value]:
    """A caller's own objects as values, with pydantic's secrets hidden already. Raises `Malformed`."""
    root, named = lineage.plans[0].id, lineage.tool(tool).fields_named
    return cast("dict[str, Value]", normalise(args, lambda value: digest(root, value, secret=True), named))


def hide(lineage: Lineage, tool: str, args: dict[str, Value]) -> dict[str, Value]:
    """The arguments as they are stored. Raises `Malformed` for a call that can be neither stored nor shown."""
    view = lineage.tool(tool)
    if not (view.secret or lineage.secret_names) and args.keys() <= view.arguments_read:
        return args
    stored, secret = args, secret_arguments(lineage, tool, args)
    suspects = secret.difference(view.secret) if view.secret else ()
    # No source may take a value that the run has sent, and nothing could tell that of a hidden one.
    if len(suspects) > (0 if lineage.root.sources else MAX_SUSPECTS):
        raise _lacks_secret(view, args)
    for name, value in args.items():
        if name in secret or (name not in view.arguments_read and _need_not_be_kept(lineage, value)):
            stored = dict(args) if stored is args else stored
            stored[name] = digest(lineage.plans[0].id, value, secret=name in secret)
    if stored is not args and not view.has_effects and _may_ask(lineage, tool, stored):
        # A person must see what they approve, or one long item would hide a whole list of recipients.
        if suspects:
            raise _lacks_secret(view, args)
        return {name: stored[name] if name in secret else value for name, value in args.items()}
    return stored


def secret_arguments(lineage: Lineage, tool: str, args: Mapping[str, Value]) -> frozenset[str]:
    """Those that the contract names and, if the call lacks one of them, those that could hold it under another name."""
    view = lineage.tool(tool)
    if not view.secret:
        return _misdirected(lineage, tool, args)
    missing = {name for name in view.secret if name not in args}
    if not (missing and lineage.version.suspects_secrets):
        return frozenset(view.secret)
    # A rule that names the secret too shows that it is spelled as meant, and that the others it names are not it.
    known = view.arguments_read | (view.arguments_named if missing <= view.arguments_named else set())
    return frozenset((*view.secret, *(name for name in args if name not in known and type(args[name]) is not bool)))


def _misdirected(lineage: Lineage, tool: str, args: Mapping[str, Value]) -> frozenset[str]:
    """Other tools' secrets in a call that the plan refuses, as when a model writes `Login` for `login`."""
    if not (lineage.secret_names and lineage.version.suspects_secrets):
        return frozenset()
    if not (named := lineage.secret_names.intersection(args)) or lineage.contract(tool):
        return frozenset()
    is_refused = any(not finding.asks for finding in plan_objections(lineage, Attempt(tool, dict(args))))
    return named - lineage.tool(tool).arguments_read if is_refused else frozenset()


def _lacks_secret(view: ToolView, args: Mapping[str, Value]) -> Malformed:
    name = next(name for name in view.secret if name not in args)
    return Malformed(
        f"the call lacks the secret `{name}`, which may be in another argument. Send it under that name. If it is "
        "optional, the plan must name it beside the tool's other arguments"
    )


def _need_not_be_kept(lineage: Lineage, value: Value) -> bool:
    """A source must be able to tell that the run has sent a short value, even beside a long one."""
    return is_long(value) and not (lineage.root.sources and any(True for _ in plain_values(value)))


def _may_ask(lineage: Lineage, tool: str, args: dict[str, Value]) -> bool:
    attempt = Attempt(tool, args)
    if any(finding.asks for finding in plan_objections(lineage, attempt)) or any(tasks_left(lineage, attempt)):
        return True
    used = steps_used(lineage, attempt)
    return any(step.step.ask and step.key in used for step in lineage.steps)


def digest(root: bytes, value: Value, *, secret: bool) -> bytes:
    data = cbor.encode(value)
    if secret:  # it may be short enough to guess, so it is kept as a password would be
        return hashlib.scrypt(hashlib.sha256(data).digest(), salt=root, n=2**14, r=8, p=1, dklen=32)
    return hmac.digest(root, data, "sha256")


def is_long(value: Value) -> bool:
    if type(value) is str:
        return len(value) > LONG_TEXT
    if type(value) is list:
        return any(map(is_long, value))
    return type(value) is dict and any(map(is_long, value.values()))
