"""Logging the message that starts an agent's turn. Until it is logged, the last task must not go on judging calls."""

import threading
import warnings
from collections.abc import Collection

from planchain._api.call import Call, warn_on_failure
from planchain._api.plan_tools import BY_MODEL
from planchain._api.run import Run
from planchain._plans.constraints import named_origins
from planchain._writer.stores import Query
from planchain_schemas.scope import USER, CallRule, Constraint
from planchain_verifier.log import unsafe_reopen
from planchain_verifier.rules import Lineage


class Message:
    """`for_delegates` says that a sub-agent's plan will need the words, whether or not the run's own does."""

    def __init__(self, run: Run, text: str | None, runtime: str, *, for_delegates: bool) -> None:
        self._run, self._text, self._runtime, self._for_delegates = run, text, runtime, for_delegates
        self._lock = threading.Lock()

    def hear(self, beside: Collection[Call]) -> None:
        """While a call is under way, it may be that tool which wrote the message, in a thread that shows no caller."""
        run = self._run
        if not any(call not in beside for call in run._calls_under_way()):
            run._session.unheard[run.id] = self._log
            with warn_on_failure("the user's message was not logged, and calls are refused until it is"):
                catch_up(run)
        elif self._matters(run._backend.lineage(run.id, recent=True)):
            warnings.warn(
                f"a message was not taken for the user's, because a call of {run.id} is under way; "
                "give `run.delegate(…)` to an agent that a tool starts",
                stacklevel=2,
            )

    def _log(self) -> None:
        run = self._run
        with self._lock:
            if run._session.unheard.get(run.id) != self._log:
                return
            if self._matters(lineage := run._lineage()) and not _application_began_turn(run):
                words = self._text if self._needs_words(lineage) else None
                run.hear(words or None, context={"runtime": self._runtime})
            if run._session.unheard.get(run.id) == self._log:
                del run._session.unheard[run.id]

    def _matters(self, lineage: Lineage) -> bool:
        """Under rules version 1 a run has no turns."""
        return lineage.turn is not None and bool(lineage.turn.declared or self._needs_words(lineage))

    def _needs_words(self, lineage: Lineage) -> bool:
        """A person's words are stored only where a rule reads them, or a question about a task quotes them."""
        return self._for_delegates or bool(lineage.needing_task or tools_naming_user(lineage))


def catch_up(run: Run) -> None:
    """Raises while the user's last message cannot be logged."""
    if log := run._session.unheard.get(run.id.partition("/")[0]):
        log()


def tools_naming_user(lineage: Lineage) -> set[str]:
    rules = (rule for rules in lineage.rule_sets for rule in rules.rules)
    return {rule.tool for rule in rules if isinstance(rule, CallRule) and USER in _origins_of(rule)}


def _origins_of(rule: CallRule) -> set[str]:
    return set(named_origins(Constraint(fields=rule.args))) if rule.args else set()


def _application_began_turn(run: Run) -> bool:
    """It has called `hear` or `task` since the agent last did anything. Hearing now would end that task unused."""
    for row in run._backend.rows(Query(run=run.id, kinds=("hearing", "task", "action", "usage"), newest_first=True)):
        record = unsafe_reopen(row.envelope).record
        is_own = row.agent == run.id and not {"runtime", *BY_MODEL} & (record.context or {}).keys()
        return is_own and record.kind in ("hearing", "task")
    return False
