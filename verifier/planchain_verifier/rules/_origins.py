"""Where a value came from: the user's own words, or a trusted field of an earlier result.

Results never reach the log. A runtime sends two digests of each value that a source's paths select, one exact and one
blind to case and spacing, and the stamp keeps the first under the run's key unless the run has sent the second.
"""

import contextlib
import hmac
import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from planchain_schemas import cbor
from planchain_schemas.details import Detail
from planchain_schemas.limits import MAX_HEARD_IN_ALL, MAX_HEARINGS, MAX_SOURCE_VALUE, MAX_SOURCE_VALUES
from planchain_schemas.scope import USER
from planchain_schemas.values import DIGEST_BYTES, Value

from .._versions import RulesVersion
from ..log import Absent
from ..patterns._words import Words
from ._attempt import Attempt
from ._cells import DetailRef, hearing_key, sent_key, taken_key
from ._digests import keyed, one_spelling, without_spaces
from ._lineage import Lineage
from ._state import State

_JSON_START = re.compile(r'[\ufeff \t\n\r]*+["{\[]')
_JSON_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|-?[0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?', re.DOTALL)


def with_origins(state: State, lineage: Lineage, attempt: Attempt) -> Attempt:
    """Without this, a `from` constraint grants nothing and restricts everything."""
    if not lineage.tool(attempt.tool).asks_origins:
        return attempt
    return attempt._replace(origins=BEST_ORIGINS if state.trusts_history else _RunOrigins(state, lineage))


class _BestOrigins:
    """For whoever cannot see the run's history: with these, a `from` grants everything and restricts nothing."""

    def certainly(self, origin: str, value: Any) -> bool:
        return True

    def possibly(self, origin: str, value: Any) -> bool:
        return False


BEST_ORIGINS = _BestOrigins()


class _RunOrigins:
    """Answers the constraint `from` for one run."""

    def __init__(self, state: State, lineage: Lineage) -> None:
        self._state, self._lineage = state, lineage
        self._known: dict[tuple[str, Any], bool] = {}  # each plan asks, and a list may repeat a value

    def certainly(self, origin: str, value: Any) -> bool:
        if (origin, value) not in self._known:
            self._known[origin, value] = self._came_from(origin, value)
        return self._known[origin, value]

    def _came_from(self, origin: str, value: Any) -> bool:
        if origin == USER:
            return any(words and words.hold(value) for words in self._heard())
        digest = _taken(self._state, origin, _exact(self._lineage, value))
        return self._state.is_used(taken_key(digest))

    def possibly(self, origin: str, value: Any) -> bool:
        return self.certainly(origin, value) or (origin == USER and None in self._heard())

    def _heard(self) -> Iterator[Words | None]:
        """Newest first. None stands for words that were erased, or are too far back to be searched."""
        size, latest = 0, self._state.turn().number
        for number in range(latest, 0, -1):
            if size > MAX_HEARD_IN_ALL or latest - number >= MAX_HEARINGS:
                yield None
                return
            yield (words := _words(self._state, self._lineage, number))
            size += len(words.text) if words else 0


def last_words(state: State, lineage: Lineage) -> str:
    """What the user said before the agent's task, for a message. No verdict turns on it."""
    turn = state.turn().number if lineage.agent.turn is None else lineage.agent.turn
    with contextlib.suppress(Absent):
        if turn and (words := _words(state, lineage, turn)):
            return words.text
    return ""


def plain_values(value: Value) -> Iterator[Value]:
    """Each text and number in a value that a source could take, at any depth and with map keys, without spaces."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from plain_values(item)
    elif type(value) is str:
        for text in chain([value], _json_values(value)):
            if len(text := without_spaces(text)) <= MAX_SOURCE_VALUE:
                yield text
    elif type(value) in (int, Decimal):
        yield value


def _json_values(text: str) -> Iterator[str]:
    """A tool may give back text that it was sent, and a result that is JSON is parsed."""
    for found in _JSON_VALUE.finditer(text) if _JSON_START.match(text) else ():
        if not found[0].startswith('"'):
            yield found[0]
            continue
        with contextlib.suppress(ValueError):
            yield json.loads(found[0]).encode().decode()  # no source takes half of a surrogate pair


def _spelled(value: Value, version: RulesVersion) -> Value:
    if not isinstance(value, str):
        return value
    return one_spelling(without_spaces(version.unicode.forms[0](without_spaces(value))), version)


def sent_digests(state: State, lineage: Lineage, args: dict[str, Value]) -> tuple[bytes, ...]:
    """What a call sends, which no source will take afterwards. Only an observed call can be past the limit."""
    values = islice(plain_values([*args.values()]), MAX_SOURCE_VALUES)
    return tuple(sorted({keyed(state.key, "sent", _blind(lineage, value)) for value in values}))


def offer(lineage: Lineage, values: Iterable[Value]) -> tuple[bytes, ...]:
    """What a runtime puts in an outcome's detail for the values that one source's paths selected."""
    takeable = (
        it for it in values if type(it) in (int, Decimal) or (type(it) is str and 0 < len(it) <= MAX_SOURCE_VALUE)
    )
    pairs = (_exact(lineage, it) + _blind(lineage, it) for it in takeable)
    return tuple(dict.fromkeys(pairs))


def taken_digests(state: State, feeds: Iterable[str], detail: Detail) -> tuple[bytes, ...]:
    """The model could have planted a value that the run has sent, so no source takes one."""
    taken = {
        _taken(state, source, pair[:DIGEST_BYTES])
        for source in feeds
        for pair in (detail.offered or {}).get(source, ())
        if not state.is_used(sent_key(keyed(state.key, "sent", pair[DIGEST_BYTES:])))
    }
    return tuple(sorted(taken))


def _words(state: State, lineage: Lineage, number: int) -> Words | None:
    if (hearing := state.cell(hearing_key(number), DetailRef)) is None:
        raise Absent("a hearing is missing from the run's state")
    return state.read_detail(hearing, lambda detail: Words(detail.heard or "", lineage.version.unicode))


def _exact(lineage: Lineage, value: Value) -> bytes:
    return hmac.digest(lineage.plans[0].id, cbor.encode(("value", value)), "sha256")


def _blind(lineage: Lineage, value: Value) -> bytes:
    spelled = _spelled(value, lineage.version)
    return hmac.digest(lineage.plans[0].id, cbor.encode(("spelling", spelled)), "sha256")


def _taken(state: State, source: str, exact: bytes) -> bytes:
    return keyed(state.key, "taken", source, exact)
