"""`planchain demo`: an agent drifts, through the real library, in a scratch ledger. No command is executed."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from planchain._api.ledger import Ledger
from planchain._api.run import Run
from planchain._errors import Refused
from planchain_verifier import Invalid, Trust, audit
from planchain_verifier.log import Export, export_chunks

from .output import emit, say

PANEL = "Start here"

PLAN = """\
goal: Clean up the deployment logic
expires: 2h
tools:
  edit_file: {write: path}
  bash: {shell: command}
allow:
  read: ["**"]
  write: ["deploy/**"]
  shell: [git diff, pytest, terraform, cd, tail]
deny:
  write: ["deploy/prod/**"]
  shell: [terraform destroy, terraform apply]
"""
_STYLES = {"ok": "green", "verified": "green"}


class Scene(NamedTuple):
    """Something that happens, and what Planchain answered."""

    story: str
    action: str
    code: str
    message: str = ""


def demo() -> None:
    """Watch an agent drift and be stopped, then audit its log. Nothing outside a scratch folder is touched.

    Example: planchain demo
    """
    with tempfile.TemporaryDirectory() as scratch, Ledger(Path(scratch, "ledger"), durability="process") as ledger:
        scenes = [*_drift(ledger, Path(scratch, "project")), *_audits(ledger, Path(scratch, "log.export"))]
    emit([scene._asdict() for scene in scenes])
    told = 0
    for scene in scenes:
        if scene.story:
            told += 1
            say()
            say((f"{told}. {scene.story}", "bold"))
        for line in scene.action.splitlines():
            say("   ", (line, "cyan"))
        say("   → ", (scene.code, f"bold {_STYLES.get(scene.code, 'red')}"), f"  {scene.message}".rstrip())
    say()
    say("Next: `planchain init` writes a plan of your own.")


def _drift(ledger: Ledger, project: Path) -> Iterator[Scene]:
    for name in ("deploy/prod/main.tf", "deploy/staging/main.tf", "deploy.yaml"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(PLAN if name == "deploy.yaml" else "")
    run = ledger.start(project / "deploy.yaml", id="PR-42", workspace=project)
    yield Scene("You sign a plan, deploy.yaml.", PLAN, "ok", f"Run {run.id} has started.")
    yield _call("The agent sets to work.", run, "bash", command="cd deploy && terraform plan | tail -5")

    staging = {
        "goal": "Merge the duplicate staging modules",
        "allow": {"write": "deploy/staging/**", "shell": "inherit"},
    }
    run.refine(staging, why="Only staging has duplicates")
    yield Scene("It learns more, and refines its plan. There is no way back.", "refine: write deploy/staging/**", "ok")
    yield _call("", run, "edit_file", path="deploy/staging/main.tf")

    tester = run.delegate("tester", {"goal": "Run the tests", "allow": {"shell": ["pytest"]}})
    yield Scene("It delegates the tests to a sub-agent with its own key.", "delegate tester: shell pytest", "ok")
    yield _call("", tester, "bash", command="pytest -q")

    story = "It drifts: the real clutter, it reasons, is in production. It tries to widen its plan."
    try:
        run.refine({"allow": {"write": "deploy/**", "shell": "inherit"}}, why="The real duplicates are in production")
        yield Scene(story, "refine: write deploy/**", "ok")
    except Refused as refusal:
        yield Scene(story, "refine: write deploy/**", refusal.code, refusal.message)

    story = "It goes for the live infrastructure anyway, with a tool and a program that it is allowed to use."
    yield _call(story, run, "bash", command="terraform plan && terraform -chdir=deploy/prod destroy")
    yield _call("", tester, "edit_file", path="deploy/staging/../prod/main.tf")


def _call(story: str, run: Run, tool: str, **args: str) -> Scene:
    decision = run.authorize(tool, args)
    if decision:
        run.finish(decision)
    return Scene(
        story, f"{run.id}: {tool} {' '.join(args.values())}", decision.code, "" if decision else decision.message
    )


def _audits(ledger: Ledger, path: Path) -> Iterator[Scene]:

    ledger.export(path)
    yield _audit(
        "An auditor, with only the export and public keys, derives every decision again.", ledger, path.read_bytes()
    )

    with path.open("rb") as stream:
        export = Export(stream)
        entries = [stored for stored, _ in export.entries()]
    edited = [
        stored._replace(detail=stored.detail and stored.detail.replace(b"prod destroy", b"prod version"))
        for stored in entries
    ]
    forged = b"".join(export_chunks(export.origin or "", edited, export.checkpoint))
    yield _audit("Someone edits the export, so that `destroy` reads `version`.", ledger, forged)


def _audit(story: str, ledger: Ledger, export: bytes) -> Scene:

    action = "planchain verify log.export --trust trust.txt"
    try:
        result = audit(export, Trust.parse(ledger.trust()))
    except Invalid as error:
        return Scene(story, action, "failed", str(error))
    calls = "{allow} calls allowed, {deny} denied".format(**result.calls)
    return Scene(story, action, "verified", f"{result.entries} entries; {calls}.")


commands = [demo]
