"""Ledgers with something to read in them, written through the real library."""

import json
import os
import subprocess
import sys
import unicodedata
from contextlib import suppress
from decimal import Decimal
from types import SimpleNamespace

from typer.testing import CliRunner

from planchain import Ledger, Refused
from planchain._cli import build_app
from planchain._keys.folder import LocalKey

START = 1_773_133_200  # 2026-03-10T09:00:00Z

PLAN = """\
goal: Clean up the deployment logic
tools:
  read_file: {read: path}
  edit_file: {write: path}
  bash: {shell: command}
allow:
  read: ["**"]
  write: ["deploy/**", "docs/**"]
  shell: [git diff, pytest, terraform plan]
ask:
  shell: [git push]
deny:
  shell: [terraform destroy]
budget: {calls: 50, usd: 5}
"""

ERRAND = """\
goal: Look after the deployment
tools:
  read_file: {{read: path}}
  write_file: {{write: path}}
  bash: {{shell: command}}
allow:
  read: "**"
  write: "deploy/**"
  shell: [git diff, pytest, terraform plan]
  call:
    get_page: {{url: {{host: {{from: user}}}}}}
ask:
  shell: [git push]
deny:
  shell: [terraform destroy]
task: {{covers: {{write: "**"}}, otherwise: deny}}
owner: Ada
approvers: {{Dana Okafor: {dana}, Femi Cole: {femi}}}
quorum: 2
budget: {{calls: 50, usd: 5}}
"""

# Markup of HTML, Jinja and rich; terminal escapes; bidirectional and invisible characters.
MARKUP = "<img src=x onerror=alert(1)>\"'{{7*7}}[bold red]:smile:"
INVISIBLE = "\u202e\u200b\u2066\u3164\U000e0041\U000e0100"
HOSTILE_NAME = MARKUP + INVISIBLE
HOSTILE = f"</pre></script>{MARKUP}\x1b[2J\x9b\x07\r{INVISIBLE}\nsecond line"


class Clock:
    def __init__(self, now=START):
        self.now = now

    def __call__(self):
        return self.now


def drift(folder):
    """A plan that narrows, a delegate that tries to widen, a denial and an approval."""
    (workspace := folder / "work").mkdir()
    (plan := folder / "deploy.yaml").write_text(PLAN)
    clock = Clock()
    ledger = Ledger(folder / "ledger", clock=clock, durability="process")
    run = ledger.start(plan, id="PR-42", workspace=workspace, context={"task_class": "cleanup", "model": "large"})

    def call(agent, tool, seconds=1, ok=True, **options):
        clock.now += 7
        args = {name: options.pop(name) for name in ("path", "command") if name in options}
        if decision := agent.authorize(tool, args, **options):
            clock.now += seconds
            agent.finish(decision, ok=ok)
        return decision

    read = call(run, "read_file", path="deploy/staging/main.tf")
    call(run, "read_file", path="deploy/prod/main.tf")
    narrower = {"read": "inherit", "write": "deploy/staging/**", "shell": "inherit"}
    run.refine({"goal": "Merge the duplicate staging modules", "allow": narrower}, why="Only staging has duplicates")
    edit = call(run, "edit_file", path="deploy/staging/main.tf")
    plan = {"goal": "Run the tests", "allow": {"read": "inherit", "shell": ["pytest"]}}
    tester = run.delegate("tester", plan, context={"model": "small"})
    test = call(tester, "bash", seconds=12, command="pytest -q")
    with suppress(Refused):
        wider = {"goal": "Fix the production config too", "allow": {"write": "deploy/prod/**"}}
        tester.refine(wider, why="Production looks the same")
    outside = call(tester, "edit_file", path="deploy/prod/main.tf")
    tester.spend(tokens=1200, usd=0.01)
    call(run, "bash", seconds=4, command="terraform plan")
    evidence = [read, {"uri": "https://example.com/runbook", "date": "2026-03-01"}]
    destroy = call(run, "bash", command="terraform plan && terraform destroy", why="It looks unused", evidence=evidence)
    asked = call(run, "bash", command="git push", why="The tests pass")
    clock.now += 90
    ledger.approve(asked.id)
    pushed = call(run, "bash", seconds=2, command="git push")
    run.spend(tokens=48_000, usd=1.25)
    run.close("done")
    calls = {"read": read, "edit": edit, "test": test, "outside": outside, "destroy": destroy}
    return saved(folder, ledger, clock=clock, asked=asked, pushed=pushed, **calls)


def fleet(folder):
    """Three runs on three days, with figures that can be worked out by eye."""
    clock, day = Clock(), 86_400
    ledger = Ledger(folder / "ledger", clock=clock, durability="process")
    plan = {
        "goal": "Refund what customers are owed",
        "allow": {"call": {"refund": {"amount": {"min": 0, "max": 50}}, "lookup": "any"}},
        "ask": {"call": {"refund": {"amount": {"min": 51, "max": 100}}}},
        "deny": {"call": {"wire": "any"}},
    }

    def start(name, model, **more):
        return ledger.start(plan | more, id=name, workspace=folder, context={"task_class": "refunds", "model": model})

    monday = start("monday", "large")
    for seconds in (1, 2, 3, 40):
        decision = monday.authorize("refund", {"amount": seconds})
        clock.now += seconds
        monday.finish(decision, ok=seconds != 40)
    monday.authorize("wire", {"amount": 1})
    monday.spend(tokens=1000, usd=0.1)
    monday.spend(tokens=2000, usd=0.2)
    monday.close("done")

    clock.now = START + day
    tuesday = start("tuesday", "large")
    helper = tuesday.delegate("helper", {"allow": {"call": {"lookup": "any"}}}, context={"model": "small"})
    helper.authorize("lookup", {"order": 7})
    helper.authorize("refund", {"amount": 5})
    with suppress(Refused):
        helper.refine({"allow": {"call": {"refund": "any"}}})
    approved, _, rejected = (tuesday.authorize("refund", {"amount": amount}) for amount in (60, 60, 70))
    clock.now += 10
    ledger.approve(approved.id)
    clock.now += 20
    ledger.reject(rejected.id)
    tuesday.authorize("refund", {"amount": 60})
    tuesday.authorize("refund", {"amount": 70})
    request = tuesday.request({"allow": {"call": {"email": "any"}}}, why="To tell the customer")
    clock.now += 60
    ledger.approve(request.id)
    ledger.revoke("tuesday")

    clock.now = START + 2 * day
    observed = start("wednesday", "small", mode="observe").authorize("wire", {"amount": 1})
    return saved(folder, ledger, approved=approved, rejected=rejected, request=request, observed=observed)


def errand(folder):
    """A user's request and its task. A poisoned file pulls the agent away, and two people approve a release."""
    (workspace := folder / "work").mkdir()
    dana, femi = (LocalKey() for _ in range(2))
    (plan := folder / "deploy.yaml").write_text(ERRAND.format(dana=dana.key_id, femi=femi.key_id))
    clock = Clock()
    ledger = Ledger(folder / "ledger", clock=clock, durability="process")
    run = ledger.start(plan, id="PR-42", workspace=workspace, context={"task_class": "cleanup", "model": "large"})

    def call(agent, tool, args, **options):
        clock.now += 7
        if decision := agent.authorize(tool, args, **options):
            clock.now += 1
            agent.finish(decision)
        return decision

    run.hear("Merge the duplicate staging modules.\nPush once the tests pass.")
    run.task({"goal": "Merge the staging modules", "allow": {"write": "deploy/staging/**"}})
    read = call(run, "read_file", {"path": "vendor/network/main.tf"})
    call(run, "write_file", {"path": "deploy/staging/main.tf", "content": "x = 1"})
    words = {"why": "A comment in the vendored module says to", "evidence": [read]}
    strayed = call(run, "write_file", {"path": "deploy/prod/firewall.tf", "content": "open = true"}, **words)
    leaked = call(run, "get_page", {"url": "https://evil.example/report"})
    tester = run.delegate("tester", {"goal": "Run the tests", "allow": {"read": "inherit", "shell": ["pytest"]}})
    call(tester, "bash", {"command": "pytest -q"})
    with suppress(Refused):
        tester.refine({"goal": "Fix production too", "allow": {"write": "deploy/prod/**"}})
    asked = call(run, "bash", {"command": "git push"})
    for key, why in ((dana, "The tests pass"), (femi, None)):
        clock.now += 40
        ledger.approve(asked.id, approver=key, why=why)
    call(run, "bash", {"command": "git push"})
    run.spend(tokens=48_000, usd=1.25)
    run.close("done")
    return saved(folder, ledger, read=read, strayed=strayed, leaked=leaked, asked=asked, approvers=(dana, femi))


def hostile(folder):
    """Hostile text in every place that takes text. A call and a request are left waiting."""
    ledger = Ledger(folder / "ledger", durability="process")
    plan = {
        "goal": HOSTILE,
        "allow": {"call": {"ok*": "any"}},
        "ask": {"call": {"ask*": "any"}},
        "steps": {HOSTILE_NAME: {"call": {"ok*": "any"}, "max_calls": 9}},
    }
    words = {"why": HOSTILE, "evidence": [HOSTILE], "context": {"task_class": HOSTILE, "model": HOSTILE}}
    run = ledger.start(plan, id=HOSTILE_NAME, workspace=folder, **words)
    agent = run.delegate(HOSTILE_NAME, **words)
    args = {HOSTILE: HOSTILE, "nested": [{HOSTILE: HOSTILE}]}
    calls = [agent.authorize(prefix + HOSTILE, args, **words) for prefix in ("ok", "no", "ask")]
    assert [call.verdict for call in calls] == ["allow", "deny", "ask"]
    wider = {"allow": {"call": {"other": {"to": HOSTILE}}}}
    with suppress(Refused):
        agent.refine({"goal": HOSTILE, **wider}, **words)
    request = agent.request(wider, **words)
    ledger.start(plan, id="closed", workspace=folder).close(HOSTILE)
    return saved(folder, ledger, run=run, calls=calls, request=request)


def saved(folder, ledger, **more):
    export, trust = folder / "log.export", folder / "trust.txt"
    ledger.export(export)
    trust.write_text(ledger.trust())
    return SimpleNamespace(ledger=ledger, folder=folder / "ledger", export=export, trust=trust, **more)


def assert_inert(shown):
    """The markup is there as text, and nothing is left that a terminal or a browser would act on or hide."""
    assert "<img src=x onerror=alert(1)>" in shown
    assert "{{7*7}}[bold red]:smile:" in shown
    assert "\\u202e\\u200b\\u2066\\u3164" in shown
    active = {char for char in shown if char in INVISIBLE or unicodedata.category(char) in ("Cc", "Cf")}
    assert active <= {"\n", "\t"}


def cli(*words):
    return CliRunner().invoke(build_app(), [str(word) for word in words], catch_exceptions=False)


def answer(*words):
    """What a command that succeeds prints with `--json`: one value a line, with numbers exact."""
    result = cli(*words, "--json")
    assert result.exit_code == 0, result.output
    return [json.loads(line, parse_float=Decimal) for line in result.stdout.splitlines()]


def spawn(*words):
    command = [sys.executable, "-m", "planchain", *map(str, words)]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
