import pytest
from typer.main import get_command

from planchain._cli import build_app

EVERYTHING = {"read": "/**", "write": "/**", "shell": "*"}
# The commands that only print, with each option that takes a value and writes nothing there.
ONLY_PRINT = {
    "brief": "--ledger",
    "calls": "--agent --checkpoint --during --export --ledger --run --since --trust --until --verdict --where",
    "check": "--heard --param --task --workspace",
    "checkpoint": "--ledger",
    "demo": "",
    "diff": "--param --workspace",
    "explain": "--checkpoint --entry --export --ledger --trust",
    "learn": "--ledger",
    "lint": "--tools --workspace",
    "log": "--agent --checkpoint --during --export --kind --last -n --ledger --run --since --tool --trust --until "
    "--verdict",
    "pending": "--ledger",
    "replay": "--checkpoint --during --each --export --ledger --plan --run --since --trust --until",
    "report": "--checkpoint --during --class --export --ledger --model --run --since --trust --until",
    "show": "--checkpoint --export --last -n --ledger --trust",
    "status": "",
    "test": "--param --workspace",
    "trust": "--ledger",
    "verify": "--checkpoint --jobs --trust",
}


def allowed(run, lines):
    return {line for line in lines if run.check("bash", {"command": line})}


def uses(line, command):
    """Every command and sub-command, alone and with each option that takes a value."""
    yield line
    for option in command.params:
        if option.param_type_name == "option" and not option.is_flag:
            yield from (f"{line} {flag}" for flag in option.opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from uses(f"{line} {name}", inner)


def test_only_commands_that_print_are_left_to_the_agent(start):
    printing = {
        f"planchain {name} {flag}".strip() for name, flags in ONLY_PRINT.items() for flag in ("", *flags.split())
    }
    assert allowed(start(allow=EVERYTHING), uses("planchain", get_command(build_app()))) == {"planchain", *printing}


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_other_ways_to_change_the_limits_are_denied(start, mode):
    run = start(allow=EVERYTHING, mode=mode)
    for line in (
        *("planchain report --html=f", "planchain learn run -o f", "planchain learn run --output f"),
        *("python -Im planchain approve 1", "python3.12 -mplanchain.__main__ approve 1", "python -m planchain $X"),
        *("python .venv/bin/planchain revoke a", "uvx planchain@1 start p", "uv run python -m planchain grant 1"),
        *("ln -s x .claude", "mv short .codex", "cp -r x .gemini", "sudo bash -c 'planchain appr*'"),
    ):
        assert run.check("bash", {"command": line}).code == "denied", line


def test_everyday_lines_are_not_mistaken_for_those(start):
    lines = {
        *("python -m pytest $FILES", "python -m pytest tests/*.py", 'python tool.py "$A" "$B"', "uv run pytest $X"),
        *("python $(which tool)", "find . -name '*.py' | xargs python -m black", "python -m planchain log"),
        *("planchain explain $ID", "uv run pytest src/planchain -k init", "mkdir -p .claude/commands"),
    }
    assert allowed(start(allow=EVERYTHING), lines) == lines


def test_settings_that_are_kept_elsewhere_are_protected_there(start, workspace):
    (workspace / ".claude").symlink_to("x")
    run = start(allow=EVERYTHING)
    codes = [run.check("edit", {"path": f"x/{name}"}).code for name in ("settings.json", "settings.local.json", "a")]
    assert codes == ["denied", "denied", "ok"]
