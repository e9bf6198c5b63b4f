"""`LocalBackend`: the `Backend` of a log that this process keeps."""

import functools
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from planchain._errors import LedgerError, PlanchainError, Refused
from planchain._writer.backend import Backend
from planchain._writer.keeper import Keeper
from planchain._writer.stores import Query, Row
from planchain_verifier.log import MAX_EXTENSIONS, Hashes, Invalid, export_chunks, run_export_chunks


class LocalBackend(Keeper):
    def checkpoint(self) -> str:
        return self._cosigned_head()[1]

    def receipt(self, record_id: str) -> bytes:
        from planchain_verifier.auditing import build_receipt

        row = self.find(record_id)
        if row.kind == "action" and row.verdict != "allow":
            raise Refused("not_allowed", "only a call that `authorize` allowed has a receipt")
        links = sorted((self.find(link.hex()) for link in self._links(row.agent)), key=lambda link: link.number)
        if self.trust().needed_witnesses:
            from .collecting import cosigned_over

            note = cosigned_over(self, row.number)
        else:
            note = self.signed_head()[1]
        try:
            return build_receipt(row.stored, (link.stored for link in links), note, self._hashes(), trust=self.trust())
        except Invalid as error:
            raise Refused(error.code, error.cause) from None

    def export(self, run: str | None = None, since: Sequence[int] = (), after: int = 0) -> Iterator[bytes]:
        """`since` are the sizes of earlier checkpoints. One run needs a proof for each; a whole log is its own."""
        if run is not None and after:
            raise PlanchainError("a run is exported whole; only the whole log can be exported after an entry")
        issued = None if run is None else self.lineage(run).root.issued  # first, so that the checkpoint has the run
        if len(set(since)) > MAX_EXTENSIONS:
            raise PlanchainError(f"an export has room for {MAX_EXTENSIONS} earlier checkpoints")
        size, note = self._cosigned_head()
        if after > size:
            raise Refused("rolled_back", f"the log has {size} entries; if an audit saw {after}, it was rolled back")
        if (largest := max(since, default=0)) > size:
            raise Refused("rolled_back", f"the log has {size} entries, but it once signed a checkpoint of {largest}")
        rows: Iterable[Row] = self.rows(Query(run=run, start=after, stop=size))
        if run is None:
            yield from export_chunks(self.trust().origin, (row.stored for row in rows), note, start=after)
        else:
            if issued:
                rows = heapq.merge(self.rows(Query(run=issued.name, stop=size)), rows, key=lambda row: row.number)
            entries = ((row.number, row.stored) for row in rows)
            yield from run_export_chunks(run, entries, note, self._hashes(), since=since)
        if any(self.rows(Query(run=run, start=size, kinds=("erasure",)))):
            raise LedgerError("details were erased while the log was being exported; export it again")

    def _cosigned_head(self) -> tuple[int, str]:
        if not self.trust().witnesses:
            return self.signed_head()
        from .collecting import cosigned_head

        return cosigned_head(self)

    def _links(self, agent: str) -> set[bytes]:
        """The plans and re-anchorings of an agent and of those above it, found without reading other entries."""
        names = itertools.accumulate(agent.split("/"), "{}/{}".format)
        judges = (judge for name in names for judge in self.lineage(name).agent.judges)
        links = {link for judge in judges for link in (judge.plan, *judge.grants)}
        return links | {issued.id} if (issued := self.lineage(agent).root.issued) else links

    def _hashes(self) -> Hashes:
        """The proofs of neighbouring entries share nearly all their hashes."""
        return functools.lru_cache(1024)(self.subtree)


def sizes_of(checkpoints: Iterable[str], backend: Backend) -> list[int]:
    from planchain_verifier.auditing import open_earlier_checkpoint

    if not (notes := list(checkpoints)):
        return []
    trust = backend.trust()
    try:
        return sorted({open_earlier_checkpoint(note, trust).size for note in notes})
    except Invalid as error:
        raise PlanchainError(error.cause) from None


def reported(chunks: Iterable[bytes], progress: Callable[[int], object]) -> Iterator[bytes]:
    """The same chunks. `progress` hears the bytes so far, at each megabyte."""
    size = 0
    for chunk in chunks:
        if (size + len(chunk)) >> 20 > size >> 20:
            progress(size + len(chunk))
        size += len(chunk)
        yield chunk
