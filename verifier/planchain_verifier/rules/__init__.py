"""The rules. `judge` gives a record its stamp, `decide` answers a call, and `apply` changes a run's state."""

from ._access import Access
from ._admission import admit, admit_lineage, outlasts_erasure, owner_may_report
from ._apply import apply
from ._attempt import Attempt
from ._cells import (
    ISSUING_KEY,
    MARKS_KEY,
    TURN_KEY,
    Agent,
    Question,
    Questions,
    agent_key,
    finished_key,
    home_of,
    owner_prefix,
    questions_key,
    spent_key,
    stopped_key,
)
from ._changes import judge_changes
from ._confinement import named_variables, runs_outside
from ._counting import LimitUse, limit_uses, shares_state, shown_tally
from ._decide import decide, effect_objections, fault_objection, plan_objections, strictest
from ._digests import same_value
from ._hiding import LONG_TEXT, argument_values, hide
from ._issued import repeats
from ._judge import Details, attempt_of, judge, open_details
from ._lineage import CONNECT_TOOL, OWN_CONTRACTS, REQUEST_TOOL, SHELL_TOOL, CompiledPlan, Lineage, amend
from ._memory import item_digest
from ._narrowing import Proof, allowed_throughout, limits, prove
from ._origins import offer, with_origins
from ._own_params import own_digest, put_back, restored, with_detail
from ._params import (
    OWN_MARK,
    Params,
    Terms,
    as_text,
    bind,
    bind_rule,
    check_params,
    filled,
    mark,
    subject_digest,
    with_constraints,
    with_limit,
    with_rules,
    with_texts,
)
from ._places import beneath
from ._questions import approves_alone, changes_nothing, unused_approval, waiting_question
from ._reach import can_ever_run
from ._samples import alike, alike_paths
from ._state import SCOPED_KINDS, Past, State, Storage
from ._steps import exhausted_budgets, steps_used
from ._stops import is_stopped_with_plan, stopped
from ._tasks import beyond_lineage, covered_writes, task_objections
from ._verdicts import Finding, verdict_name

__all__ = [
    "CONNECT_TOOL",
    "ISSUING_KEY",
    "LONG_TEXT",
    "MARKS_KEY",
    "OWN_CONTRACTS",
    "OWN_MARK",
    "REQUEST_TOOL",
    "SCOPED_KINDS",
    "SHELL_TOOL",
    "TURN_KEY",
    "Access",
    "Agent",
    "Attempt",
    "CompiledPlan",
    "Details",
    "Finding",
    "LimitUse",
    "Lineage",
    "Params",
    "Past",
    "Proof",
    "Question",
    "Questions",
    "State",
    "Storage",
    "Terms",
    "admit",
    "admit_lineage",
    "agent_key",
    "alike",
    "alike_paths",
    "allowed_throughout",
    "amend",
    "apply",
    "approves_alone",
    "argument_values",
    "as_text",
    "attempt_of",
    "beneath",
    "beyond_lineage",
    "bind",
    "bind_rule",
    "can_ever_run",
    "changes_nothing",
    "check_params",
    "covered_writes",
    "decide",
    "effect_objections",
    "exhausted_budgets",
    "fault_objection",
    "filled",
    "finished_key",
    "hide",
    "home_of",
    "is_stopped_with_plan",
    "item_digest",
    "judge",
    "judge_changes",
    "limit_uses",
    "limits",
    "mark",
    "named_variables",
    "offer",
    "open_details",
    "outlasts_erasure",
    "own_digest",
    "owner_may_report",
    "owner_prefix",
    "plan_objections",
    "prove",
    "put_back",
    "questions_key",
    "repeats",
    "restored",
    "runs_outside",
    "same_value",
    "shares_state",
    "shown_tally",
    "spent_key",
    "steps_used",
    "stopped",
    "stopped_key",
    "strictest",
    "subject_digest",
    "task_objections",
    "unused_approval",
    "verdict_name",
    "waiting_question",
    "with_constraints",
    "with_detail",
    "with_limit",
    "with_origins",
    "with_rules",
    "with_texts",
]  # fmt: skip
