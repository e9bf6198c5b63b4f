"""Runs the examples on each page, in order, in a scratch folder. See docs/architecture.md for the conventions."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def steps(page):
    for language, options, body in BLOCK.findall(page.read_text()):
        if file := re.search(r"file=(\S+)", options):
            yield f"pathlib.Path({file[1]!r}).parent.mkdir(parents=True, exist_ok=True)"
            yield f"pathlib.Path({file[1]!r}).write_text({body!r})"
        elif "tested=" in options:
            continue
        elif language == "python":
            yield f"exec(compile({body!r}, {page.name!r}, 'exec'), namespace)"
        elif language == "sh":
            yield f"subprocess.run(['bash', '-e', '-c', {body!r}], check=True)"


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=name)
def test_the_examples_run(page, tmp_path, tmp_path_factory):
    script = "\n".join(["import pathlib, subprocess", "namespace = {'__name__': '__main__'}", *steps(page)])
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment["HOME"] = str(tmp_path_factory.mktemp("user"))  # `planchain install` writes the user's settings
    for moved in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        environment.pop(moved, None)
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        input="",
        capture_output=True,
        text=True,
        timeout=600,
    )
    if missing := re.search(r"pip install '?planchain\[[\w-]+\]'?", done.stderr) if done.returncode else None:
        pytest.skip(f"needs {missing[0]}")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_and_named_tests_exist(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", text))
    assert [link for link in links if not (page.parent / link).exists()] == []
    assert [
        path for path in re.findall(r"^```.*tested=([^\s:]+)", text, re.MULTILINE) if not (ROOT / path).exists()
    ] == []
