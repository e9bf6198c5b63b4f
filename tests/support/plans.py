"""What the tests of plan files and of the author's tools share."""

from pathlib import Path

from typer.testing import CliRunner

import planchain._authoring
from planchain._cli import build_app

NOW = 1_800_000_000_000
EXAMPLES = [Path(__file__).parents[2] / "examples" / f"{name}.yaml" for name in ("coding", "research", "support")]
TEMPLATES = sorted(Path(planchain._authoring.__file__).with_name("templates").glob("*.yaml"))


def write(folder, text, name="plan.yaml"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def said(rules):
    """What the rules say, whatever their order and lines."""
    return {rule.identity() for rule in rules}


def planchain_cli(*words):
    return CliRunner().invoke(build_app(), [str(word) for word in words], catch_exceptions=False)
