"""One conversation's run: judging its calls, and logging what became of them."""

from collections.abc import Callable
from pathlib import Path

from planchain._api.run import Run
from planchain._errors import Denied, Refused
from planchain._runtimes.gate import Gate
from planchain._writer.stores import Query
from planchain_schemas.errors import Malformed
from planchain_verifier.rules import State, finished_key, stopped

from . import prompts, subagents
from .notes import Notes, OpenCall, Transcript
from .runtime import Ended, HookInput, Json, Runtime
from .transcripts import read_news

_PREFACE = "Planchain checks each of your tool calls against this plan, which the user has signed.\n"


class Conversation:
    def __init__(self, runtime: Runtime, gate: Gate, notes: Notes, *, changed: str | None, auto_allow: bool) -> None:
        """`changed` is the digest of the plan file, if that is no longer what was signed."""
        self._runtime, self._root, self._notes = runtime, gate, notes
        self._changed, self._auto_allow = changed, auto_allow
        self.for_user: list[str] = []
        self.waits = False  # the call was refused until someone approves it in the ledger

    def hear(self, event: HookInput) -> Json:
        if event.kind == "spawn":  # the runtime has yet to note who its parent is, so it is delegated to later
            return self._brief(event)
        self._meet(event)
        if event.kind == "result":
            if ended := self._runtime.result(event):
                self._end(ended, event)
            return {}
        self._catch_up()
        if event.kind == "call":
            return self._judge(event)
        if event.kind == "compaction":
            self._notes.briefed = False
            return {}
        self._give_up_on(self._is_over(event))
        if event.kind in ("start", "turn") and not event.agent:
            if advice := self._advice(once=True):
                self.for_user.append(advice)
            if event.kind == "start" or not self._notes.briefed:
                self._notes.briefed = True
                return self._brief(event)
        return {}

    def _judge(self, event: HookInput) -> Json:
        runtime, gate, tool = self._runtime, self._gate(event.agent), event.required("tool_name")
        args = Malformed(doubt) if (doubt := runtime.doubt(event)) else event.args
        args = subagents.untraceable(self._root, self._notes.agents, runtime, event) or args
        if event.fields.get("review_only") is True:  # Codex only wants an opinion, and will run nothing
            opinion = gate.check(tool, args, directory=event.text("cwd"))
            return {} if opinion else runtime.verdict(event, "deny", opinion.message)
        if prompts.must_wait(gate.run, event, [call for call in self._notes.calls if call.prompt]):
            return runtime.verdict(event, "deny", prompts.HELD)
        gate.model = event.text("model") or self._notes.model
        decision = gate.ask(tool, args, call_id=event.text("tool_use_id"), directory=event.text("cwd")).decision
        if decision.code == "unavailable":
            raise Denied(decision)
        call = OpenCall(call_id=event.call_id, digest=event.digest, agent=event.agent, record=decision.id)
        if decision:
            self._notes.calls.append(call)
            skip = self._auto_allow and runtime.may_skip_prompt(event) and self._is_granted(gate, tool)
            return runtime.verdict(event, "allow", "The plan allows it.") if skip else {}
        if decision.verdict == "ask" and runtime.can_ask(event) and gate.can_approve():
            call.prompt = f"{runtime.title}'s permission prompt, in {event.text('permission_mode')} mode"
            call.counted = prompts.touches_a_step(gate.run, event)
            self._notes.calls.append(call)
            return runtime.verdict(event, "ask", prompts.wording(decision))
        if decision.verdict == "ask":
            self.waits = True
            self.for_user.append(f"A call waits: see `planchain pending`, then `planchain approve {decision.id[:12]}`.")
        if advice := self._advice(once=False):
            self.for_user.append(advice)
        return runtime.verdict(event, "deny", decision.message + (f" Tell the user: {advice}" if advice else ""))

    def _is_granted(self, gate: Gate, tool: str) -> bool:
        """By a rule that someone wrote: an observed run allows anything, and a harmless tool needs no rule."""
        lineage = gate.run._lineage()
        return not lineage.root.observe and not ((contract := lineage.contract(tool)) and contract.harmless)

    def _brief(self, event: HookInput) -> Json:
        return self._runtime.context(event, _PREFACE + self._root.run.brief())

    def _advice(self, *, once: bool) -> str | None:
        """What only the user can put right."""
        run, notes = self._root.run, self._notes
        anew = f"start a new conversation ({self._runtime.new_conversation})"
        now = run._backend.now()
        if stop := run._backend.inspect(run.id, lambda state: stopped(state, state.lineage(run.id), now)):
            return f"The run {run.id} can do no more. {stop.note}. To sign {notes.plan_path} again, {anew}."
        if self._changed is None or (once and notes.announced_digest == self._changed):
            return None
        notes.announced_digest = self._changed
        kept = "this conversation keeps the plan that it began with"
        return f"{notes.plan_path} has changed, but {kept}. To use the new one, {anew}."

    def _meet(self, event: HookInput) -> None:
        subagents.meet(self._notes.agents, self._runtime, event)
        for path in self._runtime.transcripts(event):
            self._notes.transcripts.setdefault(str(path), Transcript(agent=event.agent))

    def _gate(self, agent: str) -> Gate:
        return subagents.gate_of(self._root, self._notes.agents, agent)

    def _catch_up(self) -> None:
        notes = self._notes
        for path, place in notes.transcripts.items():
            news = read_news(self._runtime, Path(path), place, notes.began)
            for ended in news.ended:
                self._end(ended)
            for model, tokens in news.tokens.items():
                notes.model = model if not place.agent else notes.model
                self._gate(place.agent).run.spend(
                    tokens=tokens, context={"runtime": self._runtime.name, "model": model}
                )
            notes.transcripts[path] = news.place

    def _end(self, ended: Ended, event: HookInput | None = None) -> None:
        if call := next((call for call in self._notes.calls if call.call_id == ended.call_id), None):
            self._close(call, ended, event)

    def _close(self, call: OpenCall, ended: Ended, event: HookInput | None = None) -> None:
        gate, result = self._gate(call.agent), event.fields.get("tool_response") if event else None
        edited = event if event and event.digest != call.digest else None
        try:
            if call.prompt is None:  # another call's success must not complete this one's step
                gate.run.finish(call.record, None if edited else ended.ok, result)
            elif ended.ran:
                gate.run.finish(prompts.log_yes(gate, call, call.prompt, edited), ended.ok, result)
            elif ended.declined:
                prompts.log_no(gate, call, call.prompt)
        except prompts.RanAnyway as error:
            self.for_user.append(str(error))
        except Refused as error:
            if error.code != "superseded":  # it has an outcome already
                raise
        self._notes.calls.remove(call)

    def _is_over(self, event: HookInput) -> Callable[[OpenCall], bool]:
        """Which calls cannot still be running, now that this has happened."""
        if event.kind == "batch":
            batch = {call.get("tool_use_id") for call in event.fields.get("tool_calls", ())}
            return lambda call: call.call_id in batch
        if event.kind == "start" and event.text("source") == "compact":
            return lambda call: False
        nothing_runs = event.name == "Stop" and event.fields.get("background_tasks") == []
        if event.kind in ("start", "end") or nothing_runs:
            return lambda call: True
        return lambda call: call.agent == event.agent

    def _give_up_on(self, is_over: Callable[[OpenCall], bool]) -> None:
        """A call that never reports would keep every step that it resets from being done again."""
        for call in list(filter(is_over, self._notes.calls)):
            self._close(call, Ended(call.call_id))
        run = self._root.run

        def any_running(state: State) -> bool:
            return any(state.step_use(step.key).running for step in state.lineage(run.id).steps)

        if not self._notes.calls and run._backend.inspect(run.id, any_running):
            self._close_unnoted()

    def _close_unnoted(self) -> None:
        """A hook can die between logging a call and noting it."""
        run = self._root.run
        rows = run._backend.rows(Query(run=run.id, kinds=("action",), verdict="allow"))
        agents = {row.id: row.agent for row in rows}

        def unfinished(state: State) -> list[bytes]:
            return [action for action in agents if not state.is_used(finished_key(action))]

        for action in run._backend.inspect(run.id, unfinished):
            Run(run._session, agents[action]).finish(action.hex(), None)
