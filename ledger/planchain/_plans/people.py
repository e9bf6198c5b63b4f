"""Who answers a run's questions, what they are called, and how long they have."""

from collections.abc import Iterator

from planchain_schemas.errors import Malformed
from planchain_schemas.keys import check_key
from planchain_schemas.limits import MAX_WAIT
from planchain_verifier.log import check_person

from .expiry import read_duration
from .node import Node

_WAIT = "write a duration of at most 30 days, such as 15 min or 8h"


def read_approvers(node: Node | None) -> dict[str, str | None]:
    """By key, with the name of each that has one."""
    approvers: dict[str, str | None] = {}
    for name, item in _listed(node) if node else ():
        try:
            key = check_key(item.text("a key"))
        except Malformed as error:
            raise item.error(str(error), "`planchain keys` prints a person's key") from None
        if key in approvers:
            raise item.error("this approver appears twice", "a quorum counts different keys")
        if name and name.casefold() in (other.casefold() for other in approvers.values() if other):
            raise item.key_error("two approvers have this name", "give each key a name of its own")
        approvers[key] = name
    return approvers


def _listed(node: Node) -> Iterator[tuple[str | None, Node]]:
    for item in node.items():
        if isinstance(item.value, dict):
            yield from ((read_name(key.at_key(), name), key) for name, key in item.value.items())
        else:
            yield None, item


def read_name(node: Node, name: str | None = None) -> str:
    try:
        return check_person(" ".join((node.text("a person's name") if name is None else name).split()))
    except Malformed as error:
        raise node.error(str(error)) from None


def read_quorum(node: Node, approvers: int) -> int:
    quorum, most = node.count(), approvers or 1
    if not 1 <= quorum <= most:
        raise node.error(f"a quorum of {quorum} cannot work", f"use 1 to {most}, or list more `approvers`")
    return quorum


def read_wait(node: Node) -> int:
    wait = read_duration(node)
    if wait > MAX_WAIT:
        raise node.error("a question cannot wait so long", _WAIT)
    return wait
