"""What became of a conversation's calls, by their results and by the transcript."""

from collections.abc import Callable
from pathlib import Path

from planchain._api.run import Run
from planchain._errors import Refused
from planchain._runtimes.gate import Gate
from planchain._writer.stores import Query
from planchain_verifier.rules import State, finished_key

from . import prompts, subagents
from .confining import Confinement
from .notes import Notes, OpenCall
from .runs import Runs
from .runtime import Ended, HookInput, Runtime
from .transcripts import read_news


class Outcomes:
    def __init__(
        self, runtime: Runtime, runs: Runs, root: Gate, notes: Notes, confinement: Confinement, for_user: list[str]
    ) -> None:
        self._runtime, self._runs, self._root, self._notes = runtime, runs, root, notes
        self._confinement, self.for_user = confinement, for_user
        self.questions: list[str] = []  # that confined commands have raised by connecting to a host

    def take_result(self, event: HookInput) -> None:
        for call in self._notes.calls:
            call.reported |= call.call_id == event.call_id
        if ended := self._runtime.result(event):
            self._end(ended, event)

    def catch_up(self) -> None:
        notes = self._notes
        for path, place in notes.transcripts.items():
            news = read_news(self._runtime, Path(path), place, notes.began)
            for ended in news.ended:
                self._end(ended)
            for model, tokens in news.tokens.items():
                notes.calls_since_tokens = 0
                notes.model = model if not place.agent else notes.model
                subagents.gate_of(self._root, notes.agents, place.agent).run.spend(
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
        report = self._confinement.report(call, ended, self.for_user)
        # A ticket runs the line that was judged, whatever became of the words around it.
        edited = event if event and event.digest != call.digest and not (report and report.started) else None
        self.questions += report.questions if report else ()
        changed = report.changed if report else ()
        ok = None if report and not report.started and ended.ok else ended.ok
        try:
            if call.prompt is None:  # another call's success must not complete this one's step
                gate.run.finish(call.record, None if edited else ok, result, changed=changed)
            elif ended.ran or (report and report.started):
                gate.run.finish(prompts.log_yes(gate, call, call.prompt, edited), ok, result, changed=changed)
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

    def give_up(self, event: HookInput) -> None:
        """A call that never reports would keep every step that it resets from being done again."""
        for call in list(filter(self._is_over(event), self._notes.calls)):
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
