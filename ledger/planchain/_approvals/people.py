"""What to call the holder of a key. A name is someone's text, so it is only ever shown beside the key."""

import contextlib
import unicodedata
from typing import Self

from planchain_schemas.errors import Malformed
from planchain_schemas.records import Plan
from planchain_verifier.explain import printable
from planchain_verifier.log import Trust, check_person
from planchain_verifier.rules import Lineage


class People:
    """The reader chooses the trust file, so a plan can neither rename one of its keys nor borrow one of its names."""

    def __init__(self, trust: Trust | None, root: Plan | None = None, owner: str = "") -> None:
        trusted = _fit_to_show(trust.owners | trust.names if trust else {})
        stated = {**({owner: root.owner_name} if root.owner_name else {}), **(root.names or {})} if root else {}
        taken = set(map(_letters, trusted.values()))
        self._names = {key: name for key, name in _fit_to_show(stated).items() if _letters(name) not in taken} | trusted

    @classmethod
    def of(cls, trust: Trust | None, lineage: Lineage) -> Self:
        return cls(trust, lineage.root, lineage.owner)

    def name(self, key: str) -> str | None:
        return self._names.get(key)

    def label(self, key: str) -> str:
        return label(key, self.name(key))


def label(key: str, name: str | None) -> str:
    """Enough of the key is shown that nobody can make another that looks the same."""
    return f"{printable(name)} ({key[:22]}…{key[-4:]})" if name else key


def _fit_to_show(names: dict[str, str]) -> dict[str, str]:
    """A record may come from any program, and a trust file names a rotated owner by their first key."""
    kept = {}
    for key, name in names.items():
        with contextlib.suppress(Malformed):
            kept[key] = check_person(name)
    return kept


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))
