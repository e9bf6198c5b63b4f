"""Whose signatures count. A trust file is all that an auditor needs besides the log, and holds no secret."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from typing import Self

from planchain_schemas.errors import Malformed
from planchain_schemas.keys import check_key
from planchain_schemas.limits import MAX_NAME

from ._errors import Invalid
from ._notes import LOG_KEY, WITNESS_KEY, Checkpoint, NoteKey, open_note, parse_checkpoint

_FORMS = {
    "log": "log VKEY",
    "owner": "owner DID [NAME]",
    "name": "name DID NAME",
    "witness": "witness VKEY [URL]",
    "quorum": "quorum N",
    "distrust": "distrust KEY from N",
}
_COMMENT = re.compile(r"(?:^|\s)#.*")
_JOINERS = re.compile(r"(?<=[^\x00-\x7f])[\u200c\u200d]")  # Persian and Indic names need them
_NOT_IN_A_NAME = re.compile(r'[()\[\]{}<>:;/#"]|z6Mk')


@dataclass
class Trust:
    """The public keys of one log, its owners and its witnesses. Build it with `parse`."""

    logs: list[NoteKey] = field(default_factory=list)
    owners: dict[str, str] = field(default_factory=dict)  # key → name; keys with one name are one owner
    witnesses: dict[NoteKey, str | None] = field(default_factory=dict)  # key → URL
    quorum: int | None = None  # None: every witness
    distrusted: dict[str, int] = field(default_factory=dict)  # key → the first entry for which it does not count
    names: dict[str, str] = field(default_factory=dict)  # key → what views call its holder; no rule reads it

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `Malformed`, naming the line."""
        trust, quorum_line = cls(), 0
        for number, line in enumerate(text.split("\n"), 1):
            # Files that were joined with `cat` can have a byte-order mark on any line.
            if words := _COMMENT.sub("", line.removeprefix("\ufeff")).split():
                keyword = words[0].lower().removesuffix(":")
                quorum_line = number if keyword == "quorum" else quorum_line
                try:
                    trust._add(keyword, words[1:])
                except Malformed as error:
                    raise Malformed(f"line {number} of the trust file: {error}") from None
        if not trust.logs:
            raise Malformed("the trust file has no `log` line; `planchain trust` prints a whole file")
        if trust.needed_witnesses > (listed := len({key.name for key in trust.witnesses})):
            raise Malformed(f"line {quorum_line} of the trust file: the quorum is more than its {listed} witnesses")
        return trust

    def text(self, *, names: bool = True) -> str:
        """The first release cannot read `names`."""
        lines = [
            "# Planchain trust file: the public keys by which a log is audited.",
            *(f"log {key}" for key in self.logs),
            *(f"owner {key}" if name == key else f"owner {key} {name}" for key, name in self.owners.items()),
            *(f"name {key} {name}" for key, name in self.names.items() if names),
            *(f"witness {key} {url}" if url else f"witness {key}" for key, url in self.witnesses.items()),
            *([] if self.quorum is None else [f"quorum {self.quorum}"]),
            *(f"distrust {key} from {index}" for key, index in self.distrusted.items()),
        ]
        return "\n".join(lines) + "\n"

    @property
    def origin(self) -> str:
        """The log's name."""
        return self.logs[0].name

    @property
    def needed_witnesses(self) -> int:
        return len({key.name for key in self.witnesses}) if self.quorum is None else self.quorum

    def owner(self, key_id: str, index: int) -> str | None:
        """The owner's name, if the key may sign as an owner at this entry."""
        return None if self.distrusts(key_id, index) else self.owners.get(key_id)

    def name_of(self, key_id: str) -> str | None:
        return self.owners.get(key_id)

    def first_key(self, key_id: str) -> str:
        """One name for an owner that neither a new key nor a new name changes."""
        name = self.name_of(key_id)
        return next((key for key, other in self.owners.items() if other == name), key_id)

    def distrusts(self, key_id: str, index: int) -> bool:
        return key_id in self.distrusted and index >= self.distrusted[key_id]

    def for_receipts(self) -> Self:
        """Distrust from 0: a thief can sign a tree small enough for `distrust … from N`, with any time in it."""
        return replace(self, distrusted=dict.fromkeys(self.distrusted, 0))

    def open_checkpoint(self, note: str, *, witnessed: bool = True) -> tuple[Checkpoint, tuple[str, ...]]:
        """A checkpoint that this log signed, and the names of its witnesses. `witnessed` demands their quorum."""
        text, signers = open_note(note, (*self.logs, *self.witnesses))
        checkpoint = parse_checkpoint(text)
        if checkpoint.origin != self.origin:
            raise Invalid("wrong_log", f"the checkpoint is of the log {checkpoint.origin!r}, not {self.origin!r}")
        vouching = {key for key in signers if not self.distrusts(key.key_id, checkpoint.size - 1)}
        if signers.isdisjoint(self.logs):
            raise Invalid("bad_checkpoint", "the checkpoint is not signed by a log key of the trust file")
        if vouching.isdisjoint(self.logs):
            raise Invalid("distrusted_key", f"the key that signed the checkpoint of {checkpoint.size} is distrusted")
        names = tuple(sorted({key.name for key in vouching if key in self.witnesses}))
        if witnessed and len(names) < self.needed_witnesses:
            cause = f"the trust file requires {self.needed_witnesses} witnesses, and {len(names)} signed the checkpoint"
            raise Invalid("too_few_witnesses", cause)
        return checkpoint, names

    def _add(self, keyword: str, words: list[str]) -> None:
        match keyword, words:
            case "log", [vkey]:
                key = _note_key(vkey, LOG_KEY)
                if self.logs and key.name != self.origin:
                    raise Malformed(f"this key is of {key.name!r}, but a trust file is for one log, {self.origin!r}")
                if key not in self.logs:
                    self.logs.append(key)
            case "owner", [key_id, *parts]:
                name = " ".join(parts) or key_id
                if self.owners.setdefault(check_key(key_id), name) != name:
                    raise Malformed(f"this key already belongs to the owner {self.owners[key_id]!r}")
            case "name", [key_id, *parts] if parts:
                self.names[check_key(key_id)] = check_person(" ".join(parts))
            case "witness", [vkey, *url] if len(url) <= 1:
                key = _note_key(vkey, WITNESS_KEY)
                if any(other.key_id == key.key_id and other != key for other in self.witnesses):
                    raise Malformed("this key is listed under another name, so one witness would count twice")
                self.witnesses[key] = url[0] if url else self.witnesses.get(key)
            case "quorum", [count]:
                if self.quorum not in (None, quorum := _count(count)):
                    raise Malformed(f"an earlier line sets the quorum to {self.quorum}")
                self.quorum = quorum
            case "distrust", [named, word, start] if word.lower() == "from":
                key_id, index = named_key(named), _count(start)
                self.distrusted[key_id] = min(index, self.distrusted.get(key_id, index))
            case _ if keyword in _FORMS:
                raise Malformed(f"expected `{_FORMS[keyword]}`")
            case _:
                raise Malformed(f"{keyword[:40]!r} is not one of {', '.join(_FORMS)}")


def check_person(name: str) -> str:
    """Views write a name as `NAME (KEY)`, so it must hold nothing that could be read as a key or another person."""
    is_plain = _JOINERS.sub("", name).isprintable() and name.split(" ") == name.split()
    if not is_plain or len(name) > MAX_NAME or _NOT_IN_A_NAME.search(unicodedata.normalize("NFKC", name)):
        raise Malformed(
            f"{name[:40]!r} cannot name a person: use up to {MAX_NAME} characters with single spaces, "
            'and no key, bracket or any of : ; / # "'
        )
    return name


def named_key(word: str) -> str:
    """The `did:key` of a key that is written either so or as a verifier key."""
    return NoteKey.parse(word).key_id if "+" in word else check_key(word)


def _note_key(vkey: str, kind: int) -> NoteKey:
    key = NoteKey.parse(vkey)
    if key.kind != kind:
        raise Malformed(f"this is the key of a {'log' if key.kind == LOG_KEY else 'witness'}")
    return key


def _count(word: str) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", word):
        raise Malformed(f"{word[:40]!r} is not a whole number written in digits alone")
    return int(word)
