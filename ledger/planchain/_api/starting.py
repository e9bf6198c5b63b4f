"""Root plans as they are signed: for one run, issued for many, or repeated by a worker that starts one of those."""

import os
import secrets
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from planchain._errors import PlanchainError, PlanError
from planchain._home import full_path
from planchain._plans import RootPlan
from planchain._plans.masks import Masks
from planchain._plans.mistakes import on_disk, refuse
from planchain._writer.drafts import check_name
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import check_key
from planchain_schemas.records import RULES_VERSION
from planchain_schemas.scope import Scope
from planchain_verifier.log import Trust
from planchain_verifier.rules import Lineage

from .protected import git_settings, own_installation, protected_rules

_RUN_LIFETIME = 86_400_000


def new_run_id(given: str | None, masks: Masks) -> str:
    if given is None:
        return f"run-{secrets.token_hex(6)}"
    if found := masks.spelled_in(check_name(given, "a run")):
        problem = f"the run's id spells out {found}, and an id is never erased"
        raise PlanError(problem, hint="leave it out, or use another")
    return given


def root_fields(root: RootPlan, workspace: str | os.PathLike[str] | None, ledger: Path, masks: Masks) -> dict[str, Any]:
    """The fields of a `Plan` that come from its file and from this machine."""
    folder = full_path(workspace or ".")
    if not folder.is_dir():
        raise PlanchainError(f"the workspace {folder} is not a folder")
    refuse(on_disk(root.scope, str(folder), str(root.path) if root.path else None))
    for path in filter(None, (folder, root.path)):
        if found := masks.spelled_in(str(path), certainly=True):
            raise PlanError(f"the path {path} spells out {found}, which could then never be erased; rename it")
    roles = {argument.role for contract in root.contracts.values() for argument in contract.arguments}
    if roles - {"fetch"} and ledger.is_relative_to(folder):
        warnings.warn(
            f"the ledger's folder {ledger} lies in the workspace, where code that the agent runs can "
            "reach it; keep it elsewhere",
            stacklevel=3,
        )
    for_sandbox = (*git_settings(root.scope, folder), *own_installation(folder)) if root.scope.confines else ()
    return {
        "scope": masks.terms(root.scope),
        "rules": RULES_VERSION,
        "workspace": str(folder),
        "home": str(Path.home()),
        "contracts": root.contracts or None,
        "protected": protected_rules(ledger, folder, root.path, (*root.protected, *for_sandbox)),
        "approvers": root.approvers,
        "quorum": root.quorum,
        "names": root.names,
        "owner_name": root.owner_name,
        "wait": root.wait,
        "ask_unreadable": root.ask_unreadable,
        "observe": root.observe,
        "sources": root.sources or None,
    }


def for_many_runs(scope: Scope) -> Scope:
    """A duration counts from the start of each run. With none, a run whose worker has died would never end."""
    if scope.expires is not None and scope.lifetime is None:
        return scope
    return scope.model_copy(update={"expires": None, "lifetime": scope.lifetime or _RUN_LIFETIME})


def check_starters(starters: Iterable[str], trust: Trust) -> tuple[str, ...]:
    keys: list[Any] = (
        list(starters) if isinstance(starters, Iterable) and not isinstance(starters, str | bytes) else [starters]
    )
    if not keys or starters is None:
        raise PlanchainError("name at least one key that may start runs; `planchain keys new NAME` makes one")
    for key in keys:
        try:
            check_key(key if isinstance(key, str) else "")
        except Malformed:
            raise PlanchainError(f"{key!r:.100} is not a did:key, which `planchain keys new NAME` prints") from None
        if trust.name_of(key) is not None:
            raise PlanchainError(f"{key} is an owner's key, so it can start anything; give each worker its own")
    return tuple(dict.fromkeys(keys))


def repeated_fields(issued: Lineage, ledger: Path, now: int) -> Mapping[str, Any]:
    """The fields of a run's `Plan` that come from the issued one. The worker's own keys are protected as well."""
    plan = issued.root
    fields = {name: value for name, value in plan if name not in ("detail", "starters")}
    known = {rule.identity() for rule in plan.protected}
    own = (rule for rule in protected_rules(ledger, Path(plan.workspace), None) if rule.identity() not in known)
    expires = plan.scope.expires if plan.scope.lifetime is None else now + plan.scope.lifetime
    return fields | {
        "issued": plan.as_issued(issued.plans[0].id, issued.owner),
        "protected": (*plan.protected, *own),
        "scope": plan.scope.model_copy(update={"expires": expires}),
    }
