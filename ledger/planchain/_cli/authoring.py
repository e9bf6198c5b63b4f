"""Commands for a plan's author. Only `learn` opens a ledger."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer

from planchain._authoring.changes import Change
from planchain._authoring.compare import compare_roots
from planchain._authoring.drafting import read_template
from planchain._authoring.from_tools import draft_from_tools, real_tools
from planchain._authoring.importing import Draft, draft_from_permissions
from planchain._authoring.learn import check_kept, draft_from_calls, relocated
from planchain._authoring.lint import lint_plan
from planchain._authoring.trial import explain, run_tests, try_child
from planchain._errors import PlanchainError, PlanError, Refused
from planchain._plans import load_root
from planchain._plans.load import needs_a_parent
from planchain._views.history.terminal import VERDICT_STYLES
from planchain._writer.backend import Backend
from planchain._writer.stores import Query
from planchain_schemas.details import Call, Detail
from planchain_schemas.effects import Reading
from planchain_schemas.records import Plan
from planchain_schemas.stamps import Stamp
from planchain_verifier.explain import flow
from planchain_verifier.rules import Lineage, bind

from .inputs import Params, json_object, param_texts, plan_source
from .locations import Location, open_ledger
from .output import NO, STATUS, YES, done, emit, note, print_file, say, warn

PANEL = "Write a plan"

PlanFile = Annotated[Path, typer.Argument(metavar="PLAN", help="A plan file, in YAML or JSON.")]
Workspace = Annotated[Path, typer.Option(metavar="FOLDER", help="Where the plan's relative paths start.")]

_CHANGES = {
    "dropped": ("-", "cyan"),
    "narrows": ("=", "green"),
    "restricts": ("!", "green"),
    "widens": ("+", "red"),
    "unprovable": ("?", "yellow"),
}


def init(
    path: Annotated[str, typer.Argument(metavar="FILE", help="Where to write it; - prints it.")] = "plan.yaml",
    template: Annotated[
        Literal["coding", "read-only"] | None,
        typer.Option(case_sensitive=False, help="A starter plan for a coding agent: coding or read-only."),
    ] = None,
    from_tools: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draft it from MCP, OpenAI or Anthropic tool schemas.")
    ] = None,
    permissions: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="FILE", help="Draft it from Claude Code's settings, Codex's rules or a Gemini policy."
        ),
    ] = None,
) -> None:
    """Write a first plan, with comments. It never overwrites a file. Exits with 1 if --from lost a restriction.

    Example: planchain init --template coding
    """
    if sum(source is not None for source in (template, from_tools, permissions)) > 1:
        raise PlanchainError("give only one of --template, --from and --from-tools")
    if permissions:
        _deliver_carried(draft_from_permissions(permissions), path)
    elif template == "coding":
        _deliver_coding(path)
    else:
        _deliver(draft_from_tools(from_tools) if from_tools else read_template(template or "first"), path)


def _deliver_coding(path: str) -> None:
    from planchain._authoring.stacks import stacks_in
    from planchain._sandbox.availability import obstacle

    stacks, no_sandbox = stacks_in(Path()), obstacle()
    _deliver(read_template("coding", (*stacks, "outside" if no_sandbox else "sandbox")), path, stacks=stacks)
    note(f"The plan is for: {', '.join(stacks)}.")
    if no_sandbox:
        warn(f"{no_sandbox} This plan runs tests and builds with your rights; write it again once a sandbox starts")


def _deliver_carried(draft: Draft, path: str) -> None:
    _deliver(draft.text(), path, omitted=[omission._asdict() for omission in draft.omissions])
    for omission in sorted(draft.omissions, key=lambda omission: omission.restricts):
        if omission.restricts:
            warn(f"A RESTRICTION WAS NOT CARRIED OVER. {omission.rule}: {omission.reason}")
        else:
            note(f"Not carried over. {omission.rule}: {omission.reason}")
    if any(omission.restricts for omission in draft.omissions):
        raise typer.Exit(NO)


def check(
    plan: PlanFile,
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name.")],
    args: Annotated[str, typer.Argument(metavar="ARGS_JSON", help="Its arguments; - reads them from stdin.")] = "{}",
    heard: Annotated[str | None, typer.Option(metavar="TEXT", help="What the user has said.")] = None,
    task: Annotated[str | None, typer.Option(metavar="PLAN", help="The declared task, as a file or JSON.")] = None,
    param: Params = None,
    workspace: Workspace = Path(),
) -> None:
    """Explain what a plan says of one call, effect by effect. Nothing runs, and nothing is logged.

    Example: planchain check plan.yaml bash '{"command": "git status"}'
    """
    declared = None if task is None else plan_source(task)
    decision, effects = explain(
        plan, tool, json_object(args, "the arguments"), workspace, heard, declared, param_texts(param)
    )
    answer = {name: getattr(decision, name) for name in ("verdict", "code", "message", "observed")}
    emit(answer | {"effects": [effect._asdict() for effect in effects]})
    for effect in effects:
        say((f"{effect.verdict:5}", VERDICT_STYLES[effect.verdict]), f"  {effect.effect}")
        steps = f"; counts for {', '.join(effect.steps)}" if effect.steps else ""
        say((f"       {_place(plan, effect.line) if effect.line else ''}{effect.reason}{steps}", "dim"))
    say((f"{decision.verdict} ({decision.code})", f"bold {VERDICT_STYLES[decision.verdict]}"), f": {decision.message}")
    raise typer.Exit(STATUS[decision.verdict])


def test(plan: PlanFile, param: Params = None, workspace: Workspace = Path()) -> None:
    """Run the plan's `tests`. Exits with 1 if one fails.

    Example: planchain test plan.yaml
    """
    results = list(run_tests(plan, workspace, param_texts(param)))
    failed = sum(result.failure is not None for result in results)
    tests = [{"name": result.title, "line": result.test.line, "failure": result.failure} for result in results]
    emit({"passed": len(results) - failed, "failed": failed, "tests": tests})
    for result in results:
        say(("FAIL" if result.failure else "ok  ", "red" if result.failure else "green"), f"  {result.title}")
        if result.failure:
            say(f"      {_place(plan, result.test.line)}{result.failure}")
    say((f"{len(results) - failed} passed, {failed} failed", "bold"))
    raise typer.Exit(NO if failed else YES)


def lint(
    plan: PlanFile,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False,
    tools: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check names against MCP, OpenAI or Anthropic tool schemas.")
    ] = None,
    workspace: Workspace = Path(),
) -> None:
    """Look for likely mistakes. Exits with 1 if a rule can never apply.

    Example: planchain lint plan.yaml
    """
    remarks = lint_plan(plan, str(workspace.resolve()), int(time.time() * 1000), real_tools(tools) if tools else None)
    errors = sum(remark.level == "error" for remark in remarks)
    emit({"errors": errors, "warnings": len(remarks) - errors, "remarks": [r._asdict() for r in remarks]})
    for remark in remarks:
        level = (f"{remark.level}: ", "red" if remark.level == "error" else "yellow")
        say(_place(plan, remark.line), level, remark.message)
    say((f"errors: {errors}, warnings: {len(remarks) - errors}", "bold"))
    raise typer.Exit(NO if errors or (strict and remarks) else YES)


def expand(
    plan: PlanFile,
    sets: Annotated[
        list[str] | None, typer.Argument(metavar="[SET]...", help="Names under `use`; by default, every set of rules.")
    ] = None,
) -> None:
    """Copy shipped sets of rules into the plan file, to read or change them. The plan means the same afterwards.

    Example: planchain expand plan.yaml git
    """
    from planchain._authoring.expanding import expand_file

    lines = expand_file(plan, sets or ())
    emit({"path": str(plan), "changes": lines})
    for line in lines:
        say(line)
    if not lines:
        note(f"{plan} uses no set of rules, and is left as it is.")


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="A root plan.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="A plan to replace it, or a refinement of it.")],
    refinement: Annotated[bool, typer.Option("--refinement", help="Read NEW as a refinement of OLD.")] = False,
    delegation: Annotated[bool, typer.Option("--delegation", help="Read NEW as a delegation from OLD.")] = False,
    param: Params = None,
    workspace: Workspace = Path(),
) -> None:
    """Show what one plan drops from another, and what it adds. Exits with 1 unless it stays within the other.

    Example: planchain diff plan.yaml new-plan.yaml
    """
    if refinement and delegation:
        raise PlanchainError("give --refinement or --delegation, not both")
    if refinement or delegation or needs_a_parent(new):
        role = "delegation" if delegation else "refinement"
        refusal, changes = try_child(old, new, workspace, param_texts(param), delegation=delegation)
    else:
        role, (refusal, changes) = "root plan", _try_root(old, new, workspace)
    refused = {"code": refusal.code, "message": refusal.message, "example": refusal.example} if refusal else {}
    emit({"narrows": not refusal, "as": role, "code": "ok", **refused, "changes": [item._asdict() for item in changes]})
    for change in changes:
        sign, style = _CHANGES[change.action]
        effect = "loses" if change.action == "dropped" else "such as"
        shown = change.example and change.key.startswith("allow.")
        example = f"  ({effect} {flow(change.example, 200)})" if shown else ""
        say((f"{sign} {change.action:10}", style), f" {change.key}: {change.text}", (example, "dim"))
    if refusal:
        say((f"{refusal.code}: ", "bold red"), refusal.message)
    else:
        say((f"As a {role}, {new} stays within {old}.", "bold green"))
    raise typer.Exit(NO if refusal else YES)


def _try_root(old: Path, new: Path, workspace: Path) -> tuple[Refused | None, list[Change]]:
    now, otherwise = int(time.time() * 1000), f"If {new} is to go beneath {old}, give --refinement or --delegation."
    before = load_root(old, now)
    try:
        changes = compare_roots(before, load_root(new, now), str(workspace.resolve()))
    except PlanError:
        note(otherwise)
        raise
    if (first := next((change for change in changes if change.loosens), None)) is None:
        return None, changes
    message = f"As a root plan, {new} is not as tight as {old}. {otherwise}"
    return Refused(first.action, message, example=first.example), changes


def learn(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Runs or delegates, by id.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="Write it to a new file.")] = "-",
    similar: Annotated[
        bool, typer.Option("--similar", help="Also allow each URL's folder, and other operands for each command.")
    ] = False,
    location: Location = None,
) -> None:
    """Draft a plan that allows what these runs did. Run them under `mode: observe` first.

    Example: planchain learn PR-42 --output plan.yaml
    """
    with open_ledger(location) as ledger:
        roots = {agent: _as_written(ledger.resume(agent)._lineage()) for agent in runs}
        first = roots[runs[0]]
        for agent, root in roots.items():
            check_kept(first, root, runs[0], agent)
        seen = (
            (call, reading and relocated(reading, root.workspace, first.workspace), denied)
            for agent, root in roots.items()
            for call, reading, denied in _allowed_calls(ledger._backend, agent)
        )
        _deliver(draft_from_calls(first, seen, "similar" if similar else "files"), output)


def _as_written(lineage: Lineage) -> Plan:
    """A plan file cannot hold the marks that stand for a value in a pattern."""
    root = lineage.root
    return root.model_copy(update={"scope": bind(root.scope, lineage.params)}) if root.scope.marked else root


def _allowed_calls(backend: Backend, agent: str) -> Iterator[tuple[Call, Reading | None, bool]]:

    erased = 0
    for row in backend.rows(Query(run=agent.partition("/")[0], kinds=("action",), verdict="allow")):
        if not f"{row.agent}/".startswith(f"{agent}/"):
            continue
        if row.detail and (call := Detail.from_bytes(row.detail).call):
            denied = Stamp.from_bytes(row.stamp).observed == "denied"
            yield call, Reading.from_bytes(row.reading) if row.reading else None, denied
        else:
            erased += 1
    if erased:
        warn(f"{erased} calls of {agent} have been erased, so the draft does not know them")


def _deliver(draft: str, path: str, **more: object) -> None:
    if path == "-":
        print_file(draft, path=None, plan=draft, **more)
    else:
        if Path(path).suffix.lower() == ".json":
            raise PlanchainError(f"a draft has comments, so it is YAML: write it to {Path(path).with_suffix('.yaml')}")
        try:
            with open(path, "x", encoding="utf-8") as file:
                file.write(draft)
        except FileExistsError:
            raise PlanchainError(f"{path} already exists; name another file, or - to print the draft") from None
        done(f"Wrote {path}. Edit it, then look it over with `planchain lint {path}`.", path=path, plan=draft, **more)


def _place(plan: Path, line: int | None) -> str:
    return f"{plan}:{line}: " if line else f"{plan}: "


commands = [init, check, test, lint, expand, diff, learn]
