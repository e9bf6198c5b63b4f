"""The rules. `judge` gives a record its stamp, `decide` answers a call, and `apply` changes a run's state."""

from ._admission import admit
from ._apply import apply
from ._cells import ANSWER_LIFETIME, Agent, Question, agent_key, finished_key, questions_key, spent_key
from ._decide import decide, run_time, stopped
from ._findings import Finding
from ._hiding import LONG_TEXT, hide
from ._judge import Details, Judgement, attempt_of, clock_of, judge, open_details
from ._lineage import CompiledPlan, Lineage, amend
from ._narrowing import Proof, limits, prove
from ._reach import can_ever_run
from ._state import SCOPED_KINDS, Cell, Past, State
from ._survey import Attempt, Survey

__all__ = [
    "ANSWER_LIFETIME", "LONG_TEXT", "SCOPED_KINDS", "Agent", "Attempt", "Cell", "CompiledPlan", "Details", "Finding",
    "Judgement", "Lineage", "Past", "Proof", "Question", "State", "Survey", "admit", "agent_key", "amend", "apply",
    "attempt_of", "can_ever_run", "clock_of", "decide", "finished_key", "hide", "judge", "limits", "open_details",
    "prove", "questions_key", "run_time", "spent_key", "stopped",
]  # fmt: skip
