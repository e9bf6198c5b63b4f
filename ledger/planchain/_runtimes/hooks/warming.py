"""Work that a conversation's first call would wait for, done while the user types or the model thinks."""

import contextlib

from planchain._api.run import Run
from planchain._errors import PlanchainError
from planchain._sandbox import tickets
from planchain._sandbox.availability import obstacle

from .open_ledgers import OpenLedgers

# Calls with these are only checked: nothing runs, and nothing is logged or charged.
_SAMPLES = {"shell": "cd . && git status | head -5 > a.txt", "read": "a.txt", "write": "a.txt"}


def warm_up(ledgers: OpenLedgers, location: str, run_id: str) -> None:
    """Whatever fails here fails again for the call that needs it, which is then told why."""
    with contextlib.suppress(PlanchainError, OSError):
        with ledgers.lent(location) as ledger:
            run = ledger.resume(run_id)
            confines = run._lineage().confines
            _check_samples(run, can_confine=confines)
        if confines and obstacle() is None:  # slow, so the ledger has been given back for a call that comes meanwhile
            tickets.start_sandbox(location, run_id)


def _check_samples(run: Run, *, can_confine: bool) -> None:
    """Parsers are loaded, and a plan's patterns are compiled, by their first use."""
    tools = {
        argument.role: (tool, {argument.name: _SAMPLES[argument.role]})
        for tool, contract in (run._lineage().root.contracts or {}).items()
        for argument in contract.arguments
        if argument.role in _SAMPLES and not any(other.recursive for other in contract.arguments)
    }
    for role, (tool, args) in tools.items():
        run.check(tool, args, can_confine=can_confine and role == "shell")
