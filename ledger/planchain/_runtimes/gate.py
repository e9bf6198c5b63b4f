"""The gate between a runtime and a run. Adapters, hooks and the gateway translate for it, and hold no rules.

Only the checks for set-up raise: a failure before a call blocks the call, and one after it is a warning.
Every method does I/O, so async code calls it through `in_thread`.
"""

import contextlib
import copy
import dataclasses
import json
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from decimal import Decimal
from typing import Any

from planchain._api.call import Call, warn_on_failure
from planchain._api.plan_tools import TASK_TOOL, PlanTool, plan_tools
from planchain._api.run import Folder, Run, unavailable
from planchain._approvals.answering import answering
from planchain._approvals.answers import give_answer
from planchain._decision import Decision
from planchain._errors import PlanchainError, Refused
from planchain._plans import PlanSource
from planchain._plans.slips import RealTools, check_tools
from planchain._writer.drafts import Context, labels
from planchain._writer.stores import Query, Row
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer
from planchain_schemas.limits import MAX_NAME
from planchain_schemas.stamps import Stamp
from planchain_verifier.explain import printable, their_reason
from planchain_verifier.log import unsafe_reopen
from planchain_verifier.rules import approves_alone

from .arguments import as_json, is_as_sent
from .costs import Costs, Tokens
from .delegates import DelegatePlans, Delegates, agent_name, present_name
from .hearing import Message, catch_up


def read_arguments(text: str | bytes) -> dict[str, Any] | Malformed:
    """A model's JSON arguments, or what is wrong with them. `Gate.ask` takes either, and logs the second as denied."""
    try:
        arguments = json.loads(text.strip() or "{}", object_pairs_hook=_each_key_once)
    except Malformed as error:
        return error
    except (ValueError, RecursionError) as error:
        return Malformed(f"the arguments are not JSON: {error}")
    return arguments if isinstance(arguments, dict) else Malformed("the arguments must be a JSON object")


def question_of(decision: Decision) -> str:
    """What waits and why, for the person who is asked. The rest of the message speaks to the model."""
    return f"Planchain asks: {reason_in(decision.message)}"


def reason_in(message: str) -> str:
    return message.removeprefix("Not run: ").rsplit(" Nothing was executed.", 1)[0]


@contextlib.contextmanager
def needs_framework(extra: str) -> Iterator[None]:
    """Around an adapter's imports."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{error}; run `pip install 'planchain[{extra}]'`", name=error.name) from error


def _misleads(shown: object, args: object) -> bool:
    return isinstance(shown, Mapping) and not isinstance(args, Malformed) and not is_as_sent(shown, args)


def labels_of(row: Row) -> Mapping[str, str]:
    return unsafe_reopen(row.envelope).record.context or {}


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers disagree on which of two values wins, so a tool could be given the one that was not judged."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise Malformed(f"the key {printable(key, 100)!r} appears twice in the arguments")
        fields[key] = value
    return fields


class Gate:
    """One agent's gate. `delegates` has its sub-agents' plans, and `costs` says what the runtime can count.

    `approver` signs the answers that a person gives through the runtime; by default the owner's key does.
    """

    def __init__(
        self,
        run: Run,
        runtime: str,
        *,
        delegates: Delegates | None = None,
        approver: Signer | None = None,
        costs: Costs | None = None,
    ) -> None:
        if not isinstance(run, Run):
            raise PlanchainError(f"the first argument must be a run, from `Ledger.start`, not {type(run).__name__}")
        self.run, self.runtime, self.costs = run, runtime, costs or Costs()
        self.delegates = DelegatePlans(dict(delegates or {}))
        self.refusal: Decision | None = None  # for a sub-agent that got no delegation: why it can do nothing
        self.model: str | None = None  # the last one reported, which labels the calls that follow
        self._approver = approver
        self._name: str | None = None  # the runtime's own for an agent that acts as `run`
        self._named: dict[str, Gate] = {}
        self._first: str | None = None  # that of the one that made its first call
        self._checked: RealTools = {}
        self._children: dict[str, Gate] = {}
        self._is_for_one_task = False
        self._lock = threading.Lock()

    def check_budget(self) -> None:
        """At set-up. Each call is held to the same, since a later plan or model may bring what cannot be counted."""
        if cause := self.costs.uncounted(self.run._lineage(), self.model):
            raise PlanchainError(cause)

    def check_tools(self, tools: RealTools) -> None:
        """Raises `PlanError` if a restriction misses one of these tools, each given with its arguments' names.

        Where those come as a map to their defaults, a default that the plan reads counts as sent from now on.
        """
        if self.refusal is None and not tools.items() <= self._checked.items():
            check_tools(self.run._lineage(), tools)
            self._checked = {**self._checked, **tools}

    def hear(self, text: str | None, *, beside: Collection[Call] = ()) -> None:
        """The user's message, once, as a turn begins. A sub-agent's gate hears nothing: its prompt is a model's words.

        If it cannot be logged, calls are refused until it is. `beside` has open calls that cannot have written it.
        """
        if self.refusal is None and "/" not in self.run.id:
            Message(self.run, text, self.runtime, for_delegates=self.delegates.need_words).hear(beside)

    def ask(
        self,
        tool: str,
        args: Any,
        *,
        call_id: str | None = None,
        directory: Folder = None,
        context: Context | None = None,
        shown: object = None,
        can_confine: bool = False,
    ) -> Call:
        """Judge, charge and log a call. `call_id` is the runtime's name for it, by which a pause is found again.

        `shown` has the arguments that the runtime's own pause would show. If others would run, it must not pause.
        """
        call = Call(self.run, tool, self._authorize(tool, args, call_id, directory, context, can_confine), call_id)
        if call.waits and _misleads(shown, args):
            received = printable(json.dumps(as_json(args), ensure_ascii=False), 2000)
            message = (
                f"{call.message} The user cannot be asked here, because the tool would get other arguments than "
                f"you sent: {received}"
            )
            call.waits, call.decision = False, dataclasses.replace(call.decision, message=message)
        return call

    def check(self, tool: str, args: Any, *, directory: Folder = None, can_confine: bool = False) -> Decision:
        """What `ask` would decide, neither logged nor charged."""
        if (refusal := self._refusal()) is not None:
            return refusal
        try:
            return self.run.check(tool, self._with_defaults(tool, args), directory=directory, can_confine=can_confine)
        except Exception as error:
            return unavailable(error)

    def resume(
        self, tool: str, args: Any, *, call_id: str, via: str, directory: Folder = None, shown: object = None
    ) -> Call:
        """Ask again, now that a person has said yes in the runtime's own pause. After a mere resume, use `ask`.

        The yes counts once, and only for what this very call was paused on: not for edited arguments or other
        effects, and not for a saved state that is resumed a second time. Otherwise the call goes on waiting.
        """
        if _misleads(shown, args):
            return self.ask(tool, args, call_id=call_id, directory=directory, shown=shown)
        try:
            with self._lock:  # identical calls share a question, and must not take each other's approval
                paused = {Stamp.from_bytes(row.stamp).binding for row in self._pauses(tool, call_id)}
                decision = self._authorize(tool, args, call_id, directory, {"resumed": "yes"})
                if (
                    decision.verdict == "ask"
                    and Stamp.from_bytes(self.run._backend.find(decision.id).stamp).binding in paused
                    and self.answer(decision.id, approved=True, via=via)
                ):
                    decision = self._authorize(tool, args, call_id, directory, {"resumed": "yes"})
        except Exception as error:
            decision = unavailable(error)
        return Call(self.run, tool, decision, call_id)

    def reject(self, tool: str, *, call_id: str, via: str, why: str | None = None) -> str:
        """Log a person's no to a paused call, and return the text for the model."""
        why = why or answering().why
        with warn_on_failure(f"the rejection of {tool} was not logged"):
            if row := next(iter(self._pauses(tool, call_id)), None):
                self.answer(row.id.hex(), approved=False, via=via, why=why)
        return (
            f"Not run: `{printable(tool, 100)}`. A person rejected this call.{their_reason(why)} "
            "Nothing was executed. Do not repeat it; find another way, or report that it is needed."
        )

    def log_rejections(self, is_rejected: Callable[[str, str], bool], *, via: str) -> None:
        """For a runtime that does not announce a person's no. `is_rejected` takes a waiting call's tool and id."""
        backend, own = self.run._backend, self.run.id
        with warn_on_failure("the waiting calls could not be read"):
            since = backend.now() - backend.lineage(own, recent=True).root.wait
            asked = Query(run=own.partition("/")[0], agent=own, kinds=("action",), verdict="ask", since=since)
            for row in list(backend.rows(asked)):
                call_id, question = labels_of(row).get("call_id"), Stamp.from_bytes(row.stamp).question or row.id
                if row.tool and call_id and is_rejected(row.tool, call_id) and self.run._is_waiting(question.hex()):
                    self.reject(row.tool, call_id=call_id, via=via)

    def can_approve(self) -> bool:
        """Whether a yes given here would be enough: the key is at hand, the plan names it, and the quorum is one."""
        try:
            return approves_alone(self.run._backend.trust(), self.run._lineage(), self._signer().key_id)
        except Exception:
            return False

    def answer(self, question: str, *, approved: bool, via: str, why: str | None = None, once: bool = False) -> bool:
        """Sign a person's answer to a waiting call; `via` says where it was given. False if it does not count."""
        if approved and not self.can_approve():
            return False
        # `Refused`: it no longer waits, or is not this key's to answer.
        with warn_on_failure(f"the answer to {question[:12]} was not logged"), contextlib.suppress(Refused):
            person, signer = answering(), self._signer()
            words = {"why": why or person.why, "by": person.name, "via": printable(via, 800)}
            give_answer(self.run._backend, question, signer, "approved" if approved else "rejected", **words, once=once)
            return True
        return False

    def plan_tools(self, *, wanted: bool = True) -> list[PlanTool]:
        """Those to offer the model. Wanted or not, they include `plan_task` where a plan requires a task."""
        with_task = self.delegates.need_task or bool(self.run._backend.lineage(self.run.id, recent=True).needing_task)
        return [tool for tool in plan_tools(self.run, with_task=with_task) if wanted or tool.name == TASK_TOOL]

    def use_plan_tool(self, name: str, args: Mapping[str, Any] | Malformed) -> str:
        """One of `run.tools()`, on this agent's own plan: a sub-agent must not act on its parent's."""
        if self.refusal is not None:
            return self.refusal.message
        if isinstance(args, Malformed):
            return f"Not done: {args}"
        try:
            catch_up(self.run)
            return {tool.name: tool for tool in plan_tools(self.run, with_task=True)}[name](args)
        except Exception as error:
            return f"Not done: {error!r}"

    def spend(self, model: str | None, tokens: Tokens | int | None, usd: float | Decimal | None = None) -> None:
        """Log a response's model use. No response takes no tokens, so zero means that they were not reported."""
        self.model = model or self.model
        used = tokens if isinstance(tokens, Tokens) else Tokens(tokens or 0)
        with warn_on_failure("model use was not logged"):
            cost = self.costs.count(self.model, used if used.total else None, usd)
            if used.total or cost:
                self.run._report_use(used.total, cost, self._labels())

    def planned(self, name: str | None) -> str | None:
        """The key in `delegates` of the plan that narrows a sub-agent, if one does."""
        return self.delegates.narrowing(name)

    def for_agent(self, name: str | None) -> "Gate":
        """The gate of an agent that no tool has started: the main one, or perhaps the target of a handoff.

        Once `delegates` is given, only the first agent to act can be the main one, and none that it nearly names.
        """
        if not name:
            return self
        plans = self.delegates
        doubtful = bool(plans.plans) and not plans.checked
        if plans.listed(name) or (doubtful and (plans.resembles(name) or not self._may_be_first(name))):
            return self.delegate(name)
        named = copy.copy(self)
        named._name = name
        return self._named.setdefault(name, named)

    def _may_be_first(self, name: str) -> bool:
        if self._first is None:
            own = self.run.id
            for row in self.run._backend.rows(Query(run=own.partition("/")[0], agent=own, kinds=("action",))):
                self._first = labels_of(row).get("agent_name", "")
                break
        return not self._first or self._first[:MAX_NAME] == name[:MAX_NAME]

    def delegate(self, name: str, *, role: str | None = None) -> "Gate":
        """The gate of a sub-agent, delegated on first use under the plan that `delegates` has for `role or name`.

        If the delegation is refused, so is every call of the gate that is returned. With a `role`, the name is that of
        one piece of work. Without, the sub-agent is a new delegate once the task that it was made for has ended.
        """
        if (known := self._children.get(name)) and (role or not known._is_for_one_task):
            return known
        child = copy.copy(self)
        child.model, child._name, child._children, child._checked = None, None, {}, {}
        if self.refusal is not None:
            return child
        try:
            plan, own = self.delegates.plan_for(role or name), self.run.id
            present = first = self.run._delegate_name(name)
            catch_up(self.run)
            if not role:
                present = self.run._backend.inspect(own, lambda state: present_name(state, own, first))
            if known and known.run.id == f"{own}/{agent_name(present)}":
                return known
            child.run = self._delegated(agent_name(present), plan)
            child._is_for_one_task = present != first or child.run._lineage().agent.turn is not None
        except Refused as error:
            message = f"Not run: the sub-agent {printable(name, 100)} has no plan. {error} Nothing was executed."
            child.refusal = Decision("deny", error.code, message)
        except Exception as error:
            child.refusal = unavailable(error)
        if child.refusal is not None:
            return child
        if known:
            self._children[name] = child
        return self._children.setdefault(name, child)

    def _delegated(self, name: str, plan: PlanSource | None) -> Run:
        agent = f"{self.run.id}/{name}"
        with self._lock:
            if self.run._backend.inspect(self.run.id, lambda state: state.agent(agent)) is None:
                try:
                    return self.run.delegate(name, plan, context={"runtime": self.runtime})
                except Refused as error:
                    if error.code != "name_taken":  # another process was first
                        raise
        return Run(self.run._session, agent)

    def _authorize(
        self,
        tool: str,
        args: Any,
        call_id: str | None,
        directory: Folder,
        context: Context | None,
        can_confine: bool = False,
    ) -> Decision:
        if (refusal := self._refusal()) is not None:
            return refusal
        try:
            given = {**self._labels(), "call_id": call_id, "agent_name": self._name, **(context or {})}
            return self.run.authorize(
                tool, self._with_defaults(tool, args), directory=directory, context=given, can_confine=can_confine
            )
        except Exception as error:
            return unavailable(error)

    def _with_defaults(self, tool: str, args: Any) -> Any:
        if not isinstance(declared := self._checked.get(tool), Mapping) or not isinstance(args, dict):
            return args
        read = self.run._backend.lineage(self.run.id, recent=True).tool(tool).arguments_read
        return {name: default for name, default in declared.items() if name in read} | args

    def _refusal(self) -> Decision | None:
        """Why no call can be judged at all."""
        if self.refusal is not None:
            return self.refusal
        try:
            catch_up(self.run)
            lineage = self.run._backend.lineage(self.run.id, recent=True)
        except Exception as error:
            return unavailable(error)
        if lineage.root.observe or (cause := self.costs.uncounted(lineage, self.model)) is None:
            return None
        return Decision("deny", "unavailable", f"Not run: {cause}. Nothing was executed. Report this to the user.")

    def _pauses(self, tool: str, call_id: str) -> list[Row]:
        """The questions that this call has raised since it was made, newest first; none once it has been decided."""
        found = []
        for row, context in self._entries(tool, call_id):
            if row.verdict != "ask":
                break
            found.append(row)
            if "resumed" not in context:
                return found
        return []

    def _entries(self, tool: str, call_id: str) -> Iterator[tuple[Row, Mapping[str, str]]]:
        query = Query(run=self.run.id.partition("/")[0], agent=self.run.id, tool=tool, newest_first=True)
        logged = labels({"call_id": call_id})  # a long one is cut, such as one that holds a thought's signature
        for row in self.run._backend.rows(query):
            context = labels_of(row)
            if logged and logged.items() <= context.items():
                yield row, context

    def _labels(self) -> dict[str, str | None]:
        return {"runtime": self.runtime, "model": self.model}

    def _signer(self) -> Signer:
        return self._approver or self.run._session.owner()
