"""One conversation: judging its calls, and logging what became of them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from planchain._api.run import Run
from planchain._effects import runs_project_code
from planchain._effects.attempts import observe
from planchain._effects.tree import one_look
from planchain._errors import Denied, Refused
from planchain._runtimes.gate import Gate
from planchain._writer.stores import Query
from planchain_schemas.errors import Malformed
from planchain_verifier.rules import State, finished_key

from . import declaring, hearing, prompts, replies, rewriting, subagents, written
from .notes import Notes, OpenCall, Transcript
from .runs import Runs
from .runtime import Ended, HookInput, Json, Runtime
from .transcripts import TranscriptCosts, has_transcript, read_news

_PREFACE = "Planchain checks each of your tool calls against this plan, which the user has signed.\n"
_MOST_UNCOUNTED_CALLS = 64  # more than one response makes
_NEVER_HEARD = "No prompt of yours has reached the hooks, so this task cannot end. Run `planchain install`."
GRANTED = "The plan allows it."


class Conversation:
    def __init__(self, runtime: Runtime, runs: Runs, notes: Notes, *, unaccepted: str | None, auto_allow: bool) -> None:
        """`unaccepted` tells the user of a plan file that is not what is in force."""
        self._runtime, self._runs, self._notes, self._unaccepted = runtime, runs, notes, unaccepted
        self._root, self._auto_allow = runs.gate(notes.successors), auto_allow
        self.for_user: list[str] = []
        self._replies = replies.Replies(runs.ledger, self._root, notes, self.for_user)
        self.waits = False  # the call was refused until someone approves it in the ledger

    def answer(self, event: HookInput) -> Json:
        if event.kind in ("spawn", "turn") and event.agent in self._notes.finished:
            self._resume(event.agent)
        if event.kind == "spawn":  # the runtime has yet to note who its parent is, so it is delegated to later
            return self._brief(event)
        self._meet(event)
        for_model = self._listen(event)
        if event.kind == "result":
            note = rewriting.follow_up(self._notes, event, self.for_user) or for_model
            if ended := self._runtime.result(event):
                self._end(ended, event)
            return self._runtime.context(event, note) if note else {}
        self._catch_up()
        if event.kind == "call":
            return self._judge(event)
        if event.kind == "compaction":
            self._notes.briefed = False
            return {}
        self._give_up_on(self._is_over(event))
        if event.kind == "stop" and event.agent:
            self._notes.finished = list(dict.fromkeys((*self._notes.finished, event.agent)))
        elif event.kind == "stop":
            self.for_user += written.summary(self._root.run, self._notes.writes)
            self._notes.writes = []
            self._replies.repeat()
        if event.kind in ("start", "turn") and not event.agent:
            self._runs.keep_in_step(self._root.run, None)
            advice = self._advice() or ""
            if advice and (event.kind == "start" or advice != self._notes.announced or self._runs.stop()):
                self.for_user.append(advice)
            self._notes.announced = advice
            if event.kind == "start" or not self._notes.briefed:
                self._notes.briefed = True
                return self._brief(event, for_model)
        return self._runtime.context(event, for_model) if for_model else {}

    def allowing(self, event: HookInput) -> Json:
        """The answer for a call that the plan has allowed."""
        skip = self._auto_allow and self._runtime.may_skip_prompt(event) and self._needs_no_prompt(event)
        return self._runtime.verdict(event, "allow", GRANTED) if skip else {}

    def _listen(self, event: HookInput) -> str:
        """What to tell the model if the user has spoken. An answer to a question leaves the task as it is."""
        if (speech := hearing.from_user(self._runtime, self._notes, event, self.for_user)) is None:
            return ""
        if answered := self._replies.take(speech.words):
            return answered
        hearing.hear(self._runtime, self._root.run, speech.words, self.for_user)
        return declaring.instruction(self._root.run._lineage())

    def _judge(self, event: HookInput) -> Json:
        runtime, gate = self._runtime, self._gate(event.agent)
        if gate.refusal is None:
            self._runs.keep_in_step(gate.run, gate.planned(event.text("agent_type")) if event.agent else None)
            if (words := declaring.words_of(gate.run, event)) is not None:
                return self._declare(event, gate, words)
        if not self._counts_tokens(gate, event):
            gate.costs = TranscriptCosts(reports=())
        with one_look():
            if (rewrite := rewriting.for_call(runtime, gate, event)) is None:
                return self._decide(event, gate)
            if not rewriting.would_run(runtime, self._notes, event):
                return self._decide(event, gate, instead=rewrite.advice)
            open_calls = len(self._notes.calls)
            changed = replace(event, fields={**event.fields, "tool_input": rewrite.args})
            output = self._decide(changed, gate, {"rewritten": rewrite.purpose})
        for call in self._notes.calls[open_calls:]:  # it may run
            call.original, call.note = event.digest, "" if runtime.notes_before_call else rewrite.note
            return runtime.rewritten(event, output, rewrite.args, rewrite.note)
        return output

    def _declare(self, event: HookInput, gate: Gate, words: list[str]) -> Json:
        """The line never runs. Where nothing can take its place without a prompt, the refusal carries the answer."""
        runtime = self._runtime
        if event.fields.get("review_only") is True:
            return {}
        context = {"runtime": runtime.name, "model": event.text("model") or self._notes.model}
        try:
            answer = declaring.declare(gate.run, words, context, self.for_user)
        except declaring.NotDeclared as error:
            return runtime.verdict(event, "deny", str(error))
        if not self._notes.gets_prompts:
            self.for_user.append(_NEVER_HEARD)
        if runtime.runs_stand_ins and rewriting.would_run(runtime, self._notes, event):
            return runtime.rewritten(event, runtime.verdict(event, "allow", GRANTED), declaring.STAND_IN, answer)
        return runtime.verdict(event, "deny", f"{answer} Planchain took this line in place of the shell.")

    def _decide(self, event: HookInput, gate: Gate, labels: dict[str, str] | None = None, instead: str = "") -> Json:
        runtime, tool, directory = self._runtime, event.required("tool_name"), event.text("cwd")
        doubt = runtime.doubt(event)
        if instead and (folder := runtime.unstated_folder(event)):
            doubt = f"without `{folder}` this search may cover folders that are not known"
        args = Malformed(doubt) if doubt else event.args
        args = subagents.untraceable(self._root, self._notes.agents, runtime, event) or args
        if event.fields.get("review_only") is True:  # Codex only wants an opinion, and will run nothing
            opinion = gate.check(tool, args, directory=directory)
            return {} if opinion else runtime.verdict(event, "deny", opinion.message)
        if prompts.must_wait(gate.run, event, [call for call in self._notes.calls if call.prompt]):
            return runtime.verdict(event, "deny", prompts.HELD)
        gate.model = event.text("model") or self._notes.model
        decision = gate.ask(tool, args, call_id=event.text("tool_use_id"), directory=directory, context=labels).decision
        if decision.code == "unavailable":
            raise Denied(decision)
        call = OpenCall(call_id=event.call_id, digest=event.digest, agent=event.agent, record=decision.id)
        call.run = self._notes.successors
        if decision:
            self._open(call, gate, tool)
            return self.allowing(event)
        if decision.verdict == "ask" and runtime.can_ask(event) and gate.can_approve():
            call.prompt = f"{runtime.title}'s permission prompt, in {event.text('permission_mode')} mode"
            call.counted = prompts.touches_a_step(gate.run, event)
            self._open(call, gate, tool)
            lasting = f" To allow it for good: `planchain grant {decision.id[:12]} --always`."
            reason = prompts.wording(decision) + (lasting if self._replies.offer(decision.id) else "")
            return runtime.verdict(event, "ask", reason)
        if decision.verdict == "ask" and self._notes.gets_prompts and not event.nested and gate.can_approve():
            self._replies.ask(decision.id)
            instead += replies.FOR_MODEL
        elif decision.verdict == "ask":
            self.waits = True
            self.for_user.append(f"A call waits: see `planchain pending`, then `planchain approve {decision.id[:12]}`.")
        if advice := self._advice():
            self.for_user.append(advice)
        reason = decision.message + instead + declaring.advice(gate.run, event, decision)
        return runtime.verdict(event, "deny", reason + (f" Tell the user: {advice}" if advice else ""))

    def _open(self, call: OpenCall, gate: Gate, tool: str) -> None:
        self._notes.calls.append(call)
        self._notes.writes += written.writes_of(gate.run, call, tool)

    def _counts_tokens(self, gate: Gate, event: HookInput) -> bool:
        """False where a budget needs them, and the transcript is missing or has a format that gives none."""
        if all("tokens" not in plan.budget for plan in gate.run._lineage().budgeted):
            return True
        self._notes.calls_since_tokens += 1
        return has_transcript(self._runtime, event) and self._notes.calls_since_tokens <= _MOST_UNCOUNTED_CALLS

    def _needs_no_prompt(self, event: HookInput) -> bool:
        """Granted by a rule that someone wrote, and with no effect beyond those that were judged."""
        lineage, tool = self._root.run._lineage(), event.required("tool_name")
        contract = lineage.contract(tool)
        if lineage.root.observe or (contract and contract.harmless):
            return False
        if not contract or all(argument.role != "shell" for argument in contract.arguments):
            return True
        reading = observe(lineage, tool, event.args, event.text("cwd")).reading
        if reading is None or reading.fault:
            return False
        return not any(effect.kind == "shell" and runs_project_code(effect) for effect in reading.effects)

    def _brief(self, event: HookInput, more: str = "") -> Json:
        run = self._root.run
        more = more or declaring.instruction(run._lineage())
        return self._runtime.context(event, f"{_PREFACE}{run.brief()}\n{more}".strip())

    def _advice(self) -> str | None:
        """What only the user can put right."""
        if (stop := self._runs.stop()) is None:
            return self._unaccepted
        mend = f"To renew it, run {self._runs.accept_command(self._notes.plan_path)}"
        if stop.code != "expired":
            mend = f"To sign {self._notes.plan_path} again, start a new conversation ({self._runtime.new_conversation})"
        return f"The run {self._root.run.id} can do no more. {stop.note}. {mend}."

    def _meet(self, event: HookInput) -> None:
        subagents.meet(self._notes.agents, self._runtime, event)
        for path in self._runtime.transcripts(event):
            self._notes.transcripts.setdefault(str(path), Transcript(agent=event.agent))

    def _resume(self, agent: str) -> None:
        self._notes.finished.remove(agent)
        if (gate := self._gate(agent)).refusal is None:
            self._runs.keep_in_step(gate.run, None)
            subagents.resume(self._root, self._notes.agents, agent)

    def _gate(self, agent: str) -> Gate:
        return subagents.gate_of(self._root, self._notes.agents, agent)

    def _catch_up(self) -> None:
        notes = self._notes
        for path, place in notes.transcripts.items():
            news = read_news(self._runtime, Path(path), place, notes.began)
            for ended in news.ended:
                self._end(ended)
            for model, tokens in news.tokens.items():
                notes.calls_since_tokens = 0
                notes.model = model if not place.agent else notes.model
                self._gate(place.agent).run.spend(
                    tokens=tokens.total, context={"runtime": self._runtime.name, "model": model}
                )
            notes.transcripts[path] = news.place

    def _end(self, ended: Ended, event: HookInput | None = None) -> None:
        if call := next((call for call in self._notes.calls if call.call_id == ended.call_id), None):
            self._close(call, ended, event)

    def _close(self, call: OpenCall, ended: Ended, event: HookInput | None = None) -> None:
        root = self._root if call.run == self._notes.successors else self._runs.gate(call.run)
        gate = subagents.gate_of(root, self._notes.agents, call.agent)
        result = event.fields.get("tool_response") if event else None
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
