"""`Ledger`: the owner's side of a log."""

import contextlib
import os
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from planchain._admin.erasure import erase
from planchain._approvals.answered import Answered
from planchain._approvals.answers import give_answer
from planchain._approvals.pending import Pending, list_pending
from planchain._approvals.similar import offer_grant
from planchain._errors import LedgerError, PlanchainError, Refused
from planchain._files import write_whole
from planchain._home import default_location, local_folder
from planchain._keys.folder import KeyFolder
from planchain._plans import PlanSource, RootPlan, load_root
from planchain._plans.masks import Masks
from planchain._plans.params import check_values, run_params
from planchain._publishing.backend import LocalBackend, reported, sizes_of
from planchain._writer.backend import Backend
from planchain._writer.drafts import Context, Evidence, check_name, labels, reasons, send, send_once
from planchain._writer.stores import Query
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer
from planchain_schemas.records import Clearing, Close, Plan, Revocation
from planchain_verifier.rules import Lineage, Params, item_digest

from .agent_keys import AgentKeys
from .locations import open_backend
from .outbox import Outbox
from .run import Run
from .session import Session
from .starting import check_starters, for_many_runs, new_run_id, repeated_fields, root_fields


class Ledger:
    """A log of plans and decisions. One may be shared by threads, and many may be open on one location.

    `location` is a folder (made on first use), `postgresql://…` or `https://…`. `clock()` gives Unix seconds.
    `durability="full"` survives power loss, and `"process"` a killed process. `on_pending` is called with each
    new question or request that is made through this object.
    """

    def __init__(
        self,
        location: str | os.PathLike[str] | None = None,
        *,
        owner: Signer | None = None,
        clock: Callable[[], float] | None = None,
        durability: Literal["full", "process"] = "full",
        on_pending: Callable[[Pending], object] | None = None,
    ) -> None:
        if durability not in ("full", "process"):
            raise PlanchainError(f'durability must be "full" or "process", not {durability!r}')
        place = default_location() if location is None else os.fspath(location)
        self._folder, self._given_owner = local_folder(place), _checked_signer(owner, "owner")
        self._keys = KeyFolder(self._folder / "keys", sync=durability == "full")
        self._backend: Backend = open_backend(
            place, self._keys, clock or time.time, durable=durability == "full", owner=owner
        )
        self._session = Session(
            self._backend,
            self._keys,
            on_pending,
            self._owner,
            Outbox(self._backend),
            set(),
            weakref.WeakValueDictionary(),
            {},
            AgentKeys(self._backend, self._keys),
            {},
        )

    def start(
        self,
        plan: PlanSource | RootPlan,
        *,
        id: str | None = None,
        params: Mapping[str, object] | None = None,
        subject: str | int | None = None,
        workspace: str | os.PathLike[str] | None = None,
        why: str | None = None,
        evidence: Evidence | None = None,
        context: Context | None = None,
    ) -> Run:
        """Sign a plan, from a file or a mapping, as the owner. Relative paths in it start at `workspace`.

        `params` has a value for each of the plan's. `subject` is whom the run concerns, for `erase`.
        """
        root = plan if isinstance(plan, RootPlan) else load_root(plan, self._backend.now())
        types, values = run_params(root.params, params, subject, root.scope.source)
        check_values(root.scope, values)
        fields = root_fields(root, workspace, self._folder, Masks(values)) | {"params": types or None}
        detail, context, owner = reasons(why, evidence), labels(context), self._enrolled_owner()
        return self._begin(owner, fields | {"log": self._backend.trust().origin}, id, values, detail, context)

    def issue(
        self,
        plan: PlanSource,
        *,
        name: str,
        starters: Iterable[str],
        workspace: str | os.PathLike[str] | None = None,
        why: str | None = None,
    ) -> None:
        """Sign a plan once, as the owner. The `starters`, each a `did:key`, can then `start_from` its name.

        A duration under `expires` counts from the start of each run, and is a day unless the plan says otherwise.
        """
        root, name = load_root(plan, self._backend.now()), check_name(name, "an issued plan")
        fields = root_fields(root, workspace, self._folder, Masks({})) | {"scope": for_many_runs(root.scope)}
        owner, trust = self._enrolled_owner(), self._backend.trust()
        fields |= {"params": root.params or None, "starters": check_starters(starters, trust), "log": trust.origin}
        send(self._backend, Plan, owner, reasons(why, None), agent=name, holder=owner.key_id, **fields)

    def start_from(
        self,
        name: str,
        *,
        id: str | None = None,
        params: Mapping[str, object] | None = None,
        subject: str | int | None = None,
        key: Signer | None = None,
        why: str | None = None,
        evidence: Evidence | None = None,
        context: Context | None = None,
    ) -> Run:
        """Start a run from an issued plan. `key` is one of its starters, if that is not among this machine's keys."""
        plan = (issued := self._issued(name, _checked_signer(key, "key"))).root
        types, values = run_params(plan.params or {}, params, subject, name)
        check_values(plan.scope, values)
        if (starter := key or self._keys.among(plan.starters)) is None:
            raise Refused("wrong_signer", f"this machine has none of the keys that may start runs from {name}")
        self._backend.hold(name, starter)
        fields = {**repeated_fields(issued, self._folder, self._backend.now()), "params": types or None}
        return self._begin(starter, fields, id, values, reasons(why, evidence), labels(context))

    def withdraw(self, name: str, *, stop_runs: bool = False, why: str | None = None) -> None:
        """Let no more runs start from an issued plan. With `stop_runs`, those under way can make no more calls."""
        self._issued(name)
        if stop_runs:
            self.revoke(name, why=why)
        elif not (agent := self._backend.lineage(name).agent).ended:
            fields = {"agent": name, "parent": agent.first, "disposition": "withdrawn"}
            send(self._backend, Close, self._owner(), reasons(why, None), **fields)

    def resume(self, id: str, *, key: Signer | None = None) -> Run:
        """The run or delegate with this id. `key` is its signer, if that is not among this machine's keys."""
        run, lineage = self._found(id, _checked_signer(key, "key"))
        holder = lineage.agent.key
        if key is not None and key.key_id != holder:
            raise Refused("wrong_signer", f"{id} is held by {holder}, not by {key.key_id}")
        return run

    def pending(self, *, approved: bool = False) -> list[Pending]:
        """The calls and requests that wait for a person, oldest first; or the `approved` calls that are yet to run."""
        return list_pending(self._backend, approved=approved)

    def approve(
        self, id: str, *, approver: Signer | None = None, why: str | None = None, by: str | None = None
    ) -> Answered:
        """Approve a waiting call, or grant a request. The owner signs, unless `approver` is given.

        `by` names the person for whom the key signs. The same answer twice is logged once.
        """
        return give_answer(
            self._backend, id, _checked_signer(approver, "approver") or self._owner(), "approved", why=why, by=by
        )

    def reject(
        self, id: str, *, approver: Signer | None = None, why: str | None = None, by: str | None = None
    ) -> Answered:
        """Reject a waiting call or a request. The agent reads `why`."""
        return give_answer(
            self._backend, id, _checked_signer(approver, "approver") or self._owner(), "rejected", why=why, by=by
        )

    def withdraw_approval(
        self, id: str, *, approver: Signer | None = None, why: str | None = None, by: str | None = None
    ) -> Answered:
        """Take back this key's approval of a call that has not yet run. The call waits again."""
        return give_answer(
            self._backend, id, _checked_signer(approver, "approver") or self._owner(), "withdrawn", why=why, by=by
        )

    def grant(
        self,
        id: str,
        *,
        widen: Mapping[str, Any] | None = None,
        similar: bool = False,
        confirm: Callable[[tuple[str, ...]], bool] | None = None,
    ) -> tuple[str, ...]:
        """Allow a waiting or refused call for the rest of the run. Returns what was newly granted, in words.

        Its values stay exact, except those for which `widen` gives a constraint. `similar` covers a file's or a URL's
        folder and a command's further words. `confirm` gets the words first, and nothing is signed unless it agrees.
        """
        try:
            offer = offer_grant(self._backend, id, similar=similar, widen=widen)
        except Refused as refusal:
            if refusal.code != "repeated":
                raise
            return ()
        if confirm is not None and confirm(offer.changes) is not True:
            raise Refused("rejected", "Not granted: it was not confirmed.")
        offer.sign(self._backend, self._owner())
        return offer.changes

    def revoke(self, run_id: str, *, why: str | None = None) -> None:
        """End an agent and everything delegated from it."""
        run, lineage = self._found(run_id)
        if lineage.agent.ended != "revoked":
            detail = reasons(why, None)
            send_once(self._backend, Revocation, self._owner(), detail, agent=run.id, parent=lineage.agent.first)
        if run_id == lineage.root.run:
            self._session.agent_keys.sweep_soon(lineage.root)

    def erase(
        self,
        run_id: str | None = None,
        *,
        subject: str | int | None = None,
        older_than: float | None = None,
        why: str | None = None,
        scrub: bool = True,
    ) -> int:
        """Delete for good the details of a run, of a subject's runs, or those older than so many seconds.

        Returns how many entries had any. Parameters, arguments, paths, reasons and evidence go. Records and verdicts
        stay, and the log still verifies.
        Without `scrub`, they may stay in the store's files until a later erasure; on PostgreSQL it pauses decisions.
        """
        count = erase(self._backend, self._owner(), run_id, subject, older_than, why).entries
        if scrub:
            self._backend.scrub()
        return count

    def clear_memory(self, key: str | int | None, *, why: str | None = None) -> None:
        """Take the marks off a remembered item that you have checked or deleted. None is whatever had no key."""
        owner, trust = self._owner(), self._backend.trust()
        for row in self._backend.rows(Query(kinds=("plan",), newest_first=True)):
            lineage = self._backend.lineage(row.run)
            if lineage.remembers and trust.first_key(lineage.owner) == trust.first_key(owner.key_id):
                try:
                    item = item_digest(lineage, key)
                except Malformed as error:
                    raise PlanchainError(f"{key!r} names no remembered item: {error}") from None
                send(self._backend, Clearing, owner, reasons(why, None), agent=row.run, parent=row.id, item=item)
                return
        raise PlanchainError("no run of this owner has a tool that `stores` or `loads`, so nothing is marked")

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        run: str | None = None,
        checkpoints: Iterable[str] = (),
        after: int = 0,
        progress: Callable[[int], object] | None = None,
    ) -> None:
        """Write the whole log, or one run and nothing of the others, as one file for `planchain verify`.

        `checkpoints` are earlier ones that the auditor holds: one run's export needs a proof that it extends each.
        `after` leaves out that many first entries, for an auditor who has saved their state. `progress` is called now
        and then with the bytes written.
        """
        if isinstance(run, str) and "/" in run:
            raise PlanchainError(f"a run is exported whole, with its delegates: name {run.partition('/')[0]}")
        if type(after) is not int or not 0 <= after < 2**53:
            raise PlanchainError(f"`after` must be a number of entries, not {after!r}")
        run = None if run is None else check_name(run, "a run")
        since = sizes_of([checkpoints] if isinstance(checkpoints, str) else checkpoints, self._backend)
        chunks = self._backend.export(run, since, after)
        self._write(Path(path), reported(chunks, progress) if progress else chunks)

    def trust(self) -> str:
        """The public keys that an auditor needs, as the text of a trust file."""
        if not self._backend.trust().owners:
            self._enrolled_owner()
        return self._backend.trust().text()

    def checkpoint(self) -> str:
        """The log's signed head. Keep it elsewhere: a later audit can then tell that nothing was rolled back."""
        return self._backend.checkpoint()

    def close(self) -> None:
        self._session.close_sandboxes()
        self._session.outbox.close()
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _found(self, id: str, key: Signer | None = None) -> tuple[Run, Lineage]:
        """A delegate is also found by the name that it was given, where the log has a reference in its place."""
        run = Run(self._session, id, key)
        try:
            return run, run._lineage()
        except LedgerError:
            raise
        except PlanchainError:
            root, *names = str(id).split("/")
            if names:
                with contextlib.suppress(PlanchainError):
                    masks = Masks.of(self._backend.lineage(root))
                    run = Run(self._session, "/".join((root, *map(masks.text, names))), key)
                    return run, run._lineage()
            raise

    def _issued(self, name: str, starter: Signer | None = None) -> Lineage:
        if starter is not None:
            self._backend.hold(name, starter)
        try:
            lineage = self._backend.lineage(check_name(name, "an issued plan"), recent=True)
        except LedgerError:
            raise
        except PlanchainError as error:  # a server does not say which
            problem = f"no plan was issued as {name!r}, or this machine has no key that it names"
            raise PlanchainError(f"{problem} ({error})") from None
        if not lineage.root.starters:
            raise PlanchainError(f"{name} is a run, and not a plan from `planchain issue`")
        return lineage

    def _begin(
        self,
        signer: Signer,
        fields: dict[str, Any],
        id: str | None,
        params: Params,
        detail: dict[str, Any],
        context: Mapping[str, str] | None,
    ) -> Run:
        run_id, keys = new_run_id(id, masks := Masks(params)), self._session.agent_keys
        with keys.new(run_id, fields["log"], fields["scope"].expires, fields.get("issued")) as key:
            own = {"agent": run_id, "holder": key.key_id, "context": masks.labels(context)}
            send(self._backend, Plan, signer, detail | ({"params": params} if params else {}), **fields | own)
        keys.sweep(fields["log"])
        return Run(self._session, run_id, key)

    def _write(self, path: Path, chunks: Iterable[bytes]) -> None:
        real = Path(os.path.realpath(path))
        if real.is_relative_to(self._keys.folder) or (real.parent == self._folder and real.match("ledger.db*")):
            raise PlanchainError(f"{path} is part of the ledger itself")
        try:
            write_whole(path, chunks)
        except OSError as error:
            raise PlanchainError(f"cannot write {path}: {error.strerror}") from None

    def _owner(self, *, create: bool = False) -> Signer:
        return self._given_owner or self._keys.named("owner", create=create)

    def _enrolled_owner(self) -> Signer:
        if isinstance(self._backend, LocalBackend):
            self._backend.trust()  # fails if the folder is gone, where a new key would stand in a restore's way
        owner = self._owner(create=True)
        self._backend.enrol(owner.key_id)
        return owner


def _checked_signer(given: Signer | None, name: str) -> Signer | None:
    if given is not None and not callable(getattr(given, "sign", None)):
        raise PlanchainError(f"`{name}` must be a signer, with `key_id` and `sign`, not {type(given).__name__}")
    return given
