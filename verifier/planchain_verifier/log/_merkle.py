"""RFC 6962 trees. Proving reads hashes through `Hashes`; checking needs nothing but the proof."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Self, TypeAlias

from ._errors import Invalid

HASH_BYTES = 32
EMPTY_ROOT = sha256().digest()

# (level, index) → the hash of the complete subtree over the leaves from index·2^level. Its last leaf is
# ((index + 1) << level) - 1, and `Frontier.append` returned the hash for that leaf, at position `level`.
Hashes: TypeAlias = Callable[[int, int], bytes]


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The right edge of a growing tree: one hash for each bit that is set in its size."""

    def __init__(self, size: int = 0, peaks: Iterable[bytes] = ()) -> None:
        self.size, self.peaks = size, list(peaks)  # largest subtree first

    @classmethod
    def load(cls, hashes: Hashes, size: int) -> Self:
        return cls(size, _peaks(hashes, 0, size))

    def append(self, leaf: bytes) -> list[bytes]:
        """Add a leaf hash. Returns the hashes of the complete subtrees that end with it, level 0 first."""
        completed, carry = [leaf], self.size
        while carry & 1:
            completed.append(node_hash(self.peaks.pop(), completed[-1]))
            carry >>= 1
        self.peaks.append(completed[-1])
        self.size += 1
        return completed

    def root(self) -> bytes:
        return _join(self.peaks)


def prove_inclusion(hashes: Hashes, *, index: int, size: int) -> list[bytes]:
    if not 0 <= index < size:
        raise ValueError(f"a tree of {size} leaves has no leaf {index}")
    return [_join(_peaks(hashes, *sibling)) for sibling in reversed(_siblings(index, size))]


def check_inclusion(proof: Sequence[bytes], *, leaf: bytes, index: int, size: int, root: bytes) -> None:
    if implied_root(proof, leaf=leaf, index=index, size=size) != root:
        raise Invalid("bad_proof", "the entry is not in the tree that the checkpoint signs", index)


def implied_root(proof: Sequence[bytes], *, leaf: bytes, index: int, size: int) -> bytes:
    """The root of the only tree of this size in which the proof puts the leaf at this index."""
    if not 0 <= index < size:
        raise Invalid("bad_proof", f"a log of {size} entries has no such entry", index)
    siblings = _siblings(index, size)
    if len(proof) != len(siblings) or not _are_hashes((leaf, *proof)):
        raise Invalid("bad_proof", "the inclusion proof has the wrong length", index)
    node = leaf
    for (start, _), sibling in zip(reversed(siblings), proof, strict=True):
        node = node_hash(sibling, node) if start < index else node_hash(node, sibling)
    return node


def prove_consistency(hashes: Hashes, *, old_size: int, size: int) -> list[bytes]:
    if not 0 <= old_size <= size:
        raise ValueError(f"a tree of {size} leaves cannot extend one of {old_size}")
    if old_size in (0, size):
        return []
    return [_join(_peaks(hashes, *subtree)) for subtree in _consistency_path(old_size, size)]


def check_consistency(proof: Sequence[bytes], *, old_size: int, old_root: bytes, size: int, root: bytes) -> None:
    """Refuses `old_size=0`: every tree extends the empty one, so that check could not fail."""
    if not 0 < old_size <= size:
        raise Invalid("bad_proof", f"no proof leads from a log of {old_size} entries to one of {size}")
    path = [] if old_size == size else _consistency_path(old_size, size)
    if len(proof) != len(path) or not _are_hashes(proof):
        raise Invalid("bad_proof", "the consistency proof has the wrong length")
    old = new = old_root
    for (start, end), node in zip(path, proof, strict=True):
        if end == old_size:
            old = new = node
        elif start < old_size:
            old, new = node_hash(node, old), node_hash(node, new)
        else:
            new = node_hash(new, node)
    if (old, new) != (old_root, root):
        raise Invalid("bad_proof", f"the log of {size} entries does not extend the one of {old_size}")


def _siblings(index: int, size: int) -> list[tuple[int, int]]:
    """The ranges of leaves that hang off the path from the root down to one leaf."""
    start, end, siblings = 0, size, []
    while end - start > 1:
        middle = start + (1 << (end - start - 1).bit_length() - 1)  # the largest power of two below the width
        if index < middle:
            siblings.append((middle, end))
            end = middle
        else:
            siblings.append((start, middle))
            start = middle
    return siblings


def _consistency_path(old_size: int, size: int) -> list[tuple[int, int]]:
    """The old tree's last complete subtree, unless that is all of it, then each sibling on the way up from there."""
    width = old_size & -old_size
    above = _siblings(old_size - 1, size)[::-1][width.bit_length() - 1 :]
    return above if width == old_size else [(old_size - width, old_size), *above]


def _peaks(hashes: Hashes, start: int, end: int) -> Iterator[bytes]:
    while start < end:
        level = (end - start).bit_length() - 1
        yield hashes(level, start >> level)
        start += 1 << level


def _join(peaks: Iterable[bytes]) -> bytes:
    *rest, node = list(peaks) or [EMPTY_ROOT]
    for peak in reversed(rest):
        node = node_hash(peak, node)
    return node


def _are_hashes(values: Iterable[bytes]) -> bool:
    """With other lengths, bytes could be moved from one child of a node to the other."""
    return all(len(value) == HASH_BYTES for value in values)
