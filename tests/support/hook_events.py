"""Hook events as the runtimes send them, judged in this process, and a view of the log that they leave."""

import datetime
import itertools
import json

from planchain import Ledger
from planchain._runtimes.hooks.exchange import Options
from planchain._runtimes.hooks.respond import respond
from planchain._writer.stores import Query
from planchain_schemas.details import Detail
from planchain_verifier import Trust, audit
from planchain_verifier.log import open_record

PLAN = """\
goal: Tidy the deployment
allow:
  read: ["**"]
  write: ["deploy/**"]
  shell: [echo, cat, cd, "true", "false", touch, rm, grep]
  call: {"{Agent,spawn_agent,invoke_agent}": any}
ask:
  write: ["notes/**"]
  shell: [git push]
deny:
  write: ["deploy/prod/**"]
"""
STEPS = """\
steps:
  edit: {write: ["**"]}
  test: {shell: [grep], reset_by: edit}
  ship: {shell: [echo ship], after: test}
"""


def entries(home, *kinds):
    """Each entry's row and record, once the whole log has passed an audit."""
    with Ledger(home) as ledger:
        rows = list(ledger._backend.rows(Query()))
        assert audit(b"".join(ledger._backend.export()), Trust.parse(ledger.trust())).entries == len(rows)
    return [(row, open_record(row.envelope).record) for row in rows if not kinds or row.kind in kinds]


def story(home):
    """The log without model use and the user's words, as "kind" or, for an action, its verdict."""
    rows = (row for row, _ in entries(home) if row.kind not in ("usage", "hearing"))
    return [row.verdict if row.kind == "action" else row.kind for row in rows]


def heard(home):
    return [row.detail and Detail.from_bytes(row.detail).heard for row, _ in entries(home, "hearing")]


class Chat:
    def __init__(self, folder, runtime="claude-code", plan=PLAN, **options):
        self.home, self.workspace, self.transcript = folder / "ledger", folder / "project", folder / "chat.jsonl"
        self.workspace.mkdir(exist_ok=True)
        self.plan = self.workspace / "plan.yaml"
        self.plan.write_text(plan)
        defaults = Options(runtime, "plan.yaml", str(self.home), str(self.workspace), None, {}, False)
        self.options, self._ids = defaults._replace(**options), itertools.count()

    def event(self, name, **fields):
        common = {"session_id": "s1", "cwd": str(self.workspace), "transcript_path": str(self.transcript)}
        return {**common, "permission_mode": "default", "hook_event_name": name, **fields}

    def send(self, name, **fields):
        self.reply = respond(self.options, json.dumps(self.event(name, **fields)).encode())
        self.output = json.loads(self.reply.stdout or "{}")
        return self.output

    def call(self, tool, args, **fields):
        """The verdict that the runtime is given: "pass" leaves it to the runtime's own rules."""
        gemini = self.options.runtime == "gemini"
        self.last = {"tool_name": tool, "tool_input": args, **fields}
        self.last |= {} if gemini else {"tool_use_id": f"call-{next(self._ids)}"}
        output = self.send("BeforeTool" if gemini else "PreToolUse", **self.last)
        specific = output.get("hookSpecificOutput", {})
        self.reason = output.get("reason") or specific.get("permissionDecisionReason")
        verdict = output.get("decision") or specific.get("permissionDecision") or "pass"
        assert self.reply.status == (2 if verdict == "deny" else 0), self.reply.stderr
        assert verdict != "deny" or self.reason in self.reply.stderr
        return verdict

    def shell(self, command, **fields):
        tool = "run_shell_command" if self.options.runtime == "gemini" else "Bash"
        return self.call(tool, {"command": command}, **fields)

    def report(self, response=None, call=None, **fields):
        name = "AfterTool" if self.options.runtime == "gemini" else "PostToolUse"
        output = self.send(name, **(call or self.last) | fields, tool_response=response)
        assert self.reply.status == 0, self.reply.stderr
        return output

    def write_line(self, **line):
        with self.transcript.open("a") as file:
            print(json.dumps({"timestamp": datetime.datetime.now(datetime.UTC).isoformat(), **line}), file=file)
