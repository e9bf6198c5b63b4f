import pytest
from typer.main import get_command

from planchain._cli import build_app

EVERYTHING = {"read": "/**", "write": "/**", "shell": "*"}
ONLY_PRINT = {"brief", "check", "checkpoint", "demo", "diff", "explain", "learn", "lint", "log", "pending", "report"}
ONLY_PRINT |= {"show", "test", "trust", "verify"}


def allowed(run, lines):
    return {line for line in lines if run.check("bash", {"command": line})}


def test_only_commands_that_print_are_left_to_the_agent(start):
    lines = {f"planchain {name}" for name in get_command(build_app()).commands}
    assert allowed(start(allow=EVERYTHING), lines) == {f"planchain {name}" for name in ONLY_PRINT}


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
