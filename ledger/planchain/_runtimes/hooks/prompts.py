"""Questions at the runtime's own prompt.

No hook runs between the person's yes and the tool, so the approval and the charge are logged when the call reports.
Until then the call's share of each limit is kept free by holding back the calls that could take it.
"""

from collections.abc import Sequence

from planchain._api.run import Run
from planchain._decision import Decision
from planchain._effects.attempts import observe
from planchain._errors import PlanchainError
from planchain._runtimes.gate import Gate, question_of
from planchain._writer.backend import Answer
from planchain._writer.drafts import draft, labels
from planchain_schemas.details import Detail
from planchain_schemas.records import Action
from planchain_verifier.rules import State, exhausted_budgets, steps_used

from .notes import OpenCall
from .runtime import HookInput

HELD = (
    "Not run: another call that counts towards the same limits of the plan is waiting for the user's answer. "
    "Nothing was executed. Make this call again once that one is over."
)


def wording(decision: Decision) -> str:
    """The user reads this at the prompt. Where the runtime has nobody to ask, the model reads it instead."""
    return (
        f"{question_of(decision)} "
        f"With no prompt to answer, a person runs `planchain approve {decision.id[:12]}` and the call is made again."
    )


def touches_a_step(run: Run, event: HookInput) -> bool:
    lineage = run._lineage()
    if not lineage.steps:
        return False
    attempt = observe(lineage, event.required("tool_name"), event.args, event.text("cwd"))
    return bool(attempt.any_fault or steps_used(lineage, attempt))


def must_wait(run: Run, event: HookInput, prompts: Sequence[OpenCall]) -> bool:
    def rest_is_reserved(state: State) -> bool:
        lineage = state.lineage(run.id)
        return any(exhausted_budgets(state, lineage, reserved=len(prompts))) and not any(
            exhausted_budgets(state, lineage)
        )

    if not prompts:
        return False
    shares_a_step = any(prompt.counted for prompt in prompts) and touches_a_step(run, event)
    return shares_a_step or run._backend.inspect(run.id, rest_is_reserved)


def log_no(gate: Gate, call: OpenCall, via: str) -> None:
    """The rejection is used up at once: the user may well say yes to the same call later."""
    if gate.answer(call.record, approved=False, via=via, once=True):
        _repeat(gate, call.record, call_id=call.call_id)


def log_yes(gate: Gate, call: OpenCall, via: str, edited: HookInput | None) -> str:
    """Approve and charge a call that has run. Gives the id of the allowed action."""
    question = call.record
    if edited:  # the prompt lets the user change the call, and the log must have the one that ran
        gate.answer(question, approved=False, via=f"{via}, where it was edited", once=True)
        _repeat(gate, question, call_id=call.call_id)
        tool, directory = edited.required("tool_name"), edited.text("cwd")
        decision = gate.ask(tool, edited.args, call_id=call.call_id, directory=directory, context={"ran": via}).decision
        if decision:
            return decision.id
        if decision.verdict == "deny":
            raise _unlogged(decision.code)
        question = decision.id
    for _ in range(3):  # meanwhile the question may have lapsed, or been rejected elsewhere
        gate.answer(question, approved=True, via=via)
        answer = _repeat(gate, question, call_id=call.call_id, ran=via)
        if answer.stamp.verdict == "allow":
            return answer.id.hex()
        if answer.stamp.verdict == "ask":
            question = (answer.stamp.question or answer.id).hex()
        elif answer.stamp.code != "rejected":
            break
    raise _unlogged(answer.stamp.code)


class RanAnyway(PlanchainError):
    """The ledger refuses a call that the user's yes has already let run."""


def _unlogged(code: str) -> RanAnyway:
    return RanAnyway(
        f"A call ran on your yes, but the plan did not allow it by then ({code}). It is logged as denied, "
        "with the label `ran`."
    )


def _repeat(gate: Gate, question: str, **context: str) -> Answer:
    """With the facts of that time: the tool has since changed the disk, and an approval is bound to them."""
    run = gate.run
    if (stored := run._backend.find(question).detail) is None:
        raise _unlogged("its details were erased")
    asked = Detail.from_bytes(stored)
    action = draft(
        Action,
        run._signer(),
        {"call": asked.call, "facts": asked.facts},
        agent=run.id,
        parent=run._lineage().agent.head,
        context=labels({"runtime": gate.runtime, "model": gate.model, **context}),
    )
    return run._backend.submit(action)
