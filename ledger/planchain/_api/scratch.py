"""A run in a ledger that is thrown away: how a plan is tried without touching the user's own."""

import contextlib
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping

from planchain._plans import PlanSource, RootPlan

from .ledger import Ledger
from .run import Run


@contextlib.contextmanager
def scratch_run(
    plan: PlanSource | RootPlan,
    workspace: str | os.PathLike[str] | None = None,
    params: Mapping[str, object] | None = None,
) -> Iterator[Run]:
    with tempfile.TemporaryDirectory() as folder, Ledger(folder, durability="process") as ledger:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a ledger in the workspace
            run = ledger.start(plan, id=None if params else "scratch", workspace=workspace, params=params)
        yield run
