"""One conversation: answering each of its events."""

from planchain._decision import Decision
from planchain._effects import runs_project_code
from planchain._effects.attempts import observe
from planchain._effects.tree import one_look
from planchain._errors import Denied
from planchain._runtimes.gate import Gate
from planchain_schemas.errors import Malformed

from . import declaring, hearing, prompts, replies, rewriting, subagents, written
from .confining import Confinement
from .exchange import Options
from .notes import Notes, OpenCall, Transcript
from .outcomes import Outcomes
from .rewriting import Rewrite
from .runs import Runs
from .runtime import HookInput, Json, Runtime
from .transcripts import TranscriptCosts, has_transcript

_PREFACE = "Planchain checks each of your tool calls against this plan, which the user has signed.\n"
_MOST_UNCOUNTED_CALLS = 64  # more than one response makes
_NEVER_HEARD = "No prompt of yours has reached the hooks, so this task cannot end. Run `planchain install`."
GRANTED = "The plan allows it."


class Conversation:
    def __init__(
        self,
        runtime: Runtime,
        runs: Runs,
        notes: Notes,
        options: Options,
        event: HookInput,
        unaccepted: str | None = None,
    ) -> None:
        """`unaccepted` tells the user of a plan file that is not what is in force."""
        self._runtime, self._runs, self._notes, self._unaccepted = runtime, runs, notes, unaccepted
        self._root, self._auto_allow = runs.gate(notes.successors), options.auto_allow
        self.for_user: list[str] = []
        self._replies = replies.Replies(runs.ledger, self._root, notes, self.for_user)
        self._confinement = Confinement(runtime, notes, options.ledger, event)
        self._outcomes = Outcomes(runtime, runs, self._root, notes, self._confinement, self.for_user)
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
            self._outcomes.take_result(event)
            self._raise_questions(event)
            return self._runtime.context(event, note) if note else {}
        self._outcomes.catch_up()
        self._raise_questions(event)
        if event.kind == "call":
            return self._judge(event)
        if event.kind == "compaction":
            self._notes.briefed = False
            return {}
        self._outcomes.give_up(event)
        if event.kind == "stop" and event.agent:
            self._notes.finished = list(dict.fromkeys((*self._notes.finished, event.agent)))
        elif event.kind == "stop":
            self.for_user += written.summary(self._root.run, self._notes.writes)
            self._notes.writes = []
            self._replies.repeat()
        if event.kind in ("start", "turn") and not event.agent:
            self._runs.keep_in_step(self._root.run, None)
            self._confinement.forget_unstarted()
            advice = self._advice() or ""
            if advice and (event.kind == "start" or advice != self._notes.announced or self._runs.stop()):
                self.for_user.append(advice)
            self._notes.announced = advice
            if event.kind == "start" or not self._notes.briefed:
                self._notes.briefed = True
                return self._brief(event, for_model)
        return self._runtime.context(event, for_model) if for_model else {}

    def allowing(self, event: HookInput, *, confined: bool = False) -> Json:
        """The answer for a call that the plan has allowed."""
        skip = self._auto_allow and self._runtime.may_skip_prompt(event)
        skip = skip and (self._needs_no_prompt(event) or (confined and not self._root.run._lineage().root.observe))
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
            rewrite = rewriting.for_call(runtime, gate, event)
            if rewrite and not rewriting.would_run(runtime, self._notes, event):
                return self._decide(event, gate, instead=rewrite.advice)
            return self._decide(event, gate, rewrite)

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

    def _decide(self, sent: HookInput, gate: Gate, rewrite: Rewrite | None = None, instead: str = "") -> Json:
        event = sent.with_args(rewrite.args) if rewrite else sent
        runtime, tool, directory = self._runtime, event.required("tool_name"), event.text("cwd")
        doubt = runtime.doubt(event)
        if instead and (unstated := runtime.unstated_folder(event)):
            doubt = f"without a folder in `{unstated[0]}` this search may cover folders that are not known"
        args = Malformed(doubt) if doubt else event.args
        args = subagents.untraceable(self._root, self._notes.agents, runtime, event) or args
        can_confine, no_sandbox = self._confinement.offer(gate)
        if event.fields.get("review_only") is True:  # Codex only wants an opinion, and will run nothing
            opinion = gate.check(tool, args, directory=directory, can_confine=can_confine)
            return {} if opinion else runtime.verdict(event, "deny", opinion.message)
        if prompts.must_wait(gate.run, event, [call for call in self._notes.calls if call.prompt]):
            return runtime.verdict(event, "deny", prompts.HELD)
        gate.model = event.text("model") or self._notes.model
        decision = gate.ask(
            tool,
            args,
            call_id=event.text("tool_use_id"),
            directory=directory,
            context={"rewritten": rewrite.purpose} if rewrite else None,
            can_confine=can_confine,
        ).decision
        if decision.code == "unavailable":
            raise Denied(decision)
        if no_sandbox and (decision or not gate.check(tool, args, directory=directory, can_confine=True).confined):
            no_sandbox = ""  # it has no bearing on this line
        if decision or (decision.verdict == "ask" and runtime.can_ask(event) and gate.can_approve()):
            return self._let_run(sent, gate, decision, rewrite, no_sandbox)
        return self._refuse(event, gate, decision, instead, no_sandbox)

    def _let_run(self, sent: HookInput, gate: Gate, decision: Decision, rewrite: Rewrite | None, remark: str) -> Json:
        """At once, or after a yes at the runtime's prompt."""
        runtime, event = self._runtime, sent.with_args(rewrite.args) if rewrite else sent
        call = OpenCall(call_id="", digest="", agent=event.agent, record=decision.id, run=self._notes.successors)
        if decision:
            output = self.allowing(event, confined=decision.confined)
        else:
            call.prompt = f"{runtime.title}'s permission prompt, in {event.text('permission_mode')} mode"
            call.counted = prompts.touches_a_step(gate.run, event)
            if self._replies.offer(decision.id):
                remark += f" To allow it for good: `planchain grant {decision.id[:12]} --always`."
            output = runtime.verdict(event, "ask", prompts.wording(decision) + remark)
        if decision.confined:
            event = event.with_args(self._confinement.confine(gate.run, decision, call, event.args))
        call.call_id, call.digest = event.call_id, event.digest
        self._notes.calls.append(call)
        self._notes.writes += written.writes_of(gate.run, call, event.required("tool_name"))
        if event is sent:
            return output
        note = rewrite.note if rewrite else ""
        call.original, call.note = sent.digest, "" if runtime.notes_before_call else note
        return runtime.rewritten(sent, output, event.args, note)

    def _refuse(self, event: HookInput, gate: Gate, decision: Decision, for_model: str, remark: str) -> Json:
        if decision.verdict == "ask" and self._ask(event, gate, decision.id, remark):
            for_model += replies.FOR_MODEL
        if advice := self._advice():
            self.for_user.append(advice)
        reason = decision.message + remark + for_model + declaring.advice(gate.run, event, decision)
        return self._runtime.verdict(event, "deny", reason + (f" Tell the user: {advice}" if advice else ""))

    def _raise_questions(self, event: HookInput) -> None:
        while self._outcomes.questions:
            self._ask(event, self._root, self._outcomes.questions.pop(0))

    def _ask(self, event: HookInput, gate: Gate, question: str, remark: str = "") -> bool:
        """Tell the user of a question. True if they can answer it in the conversation."""
        if self._notes.gets_prompts and not event.nested and gate.can_approve():
            self._replies.ask(question, remark)
            return True
        self.waits = True
        self.for_user.append(
            f"A call waits: see `planchain pending`, then `planchain approve {question[:12]}`.{remark}"
        )
        return False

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
