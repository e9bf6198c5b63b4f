"""Runs each page's `python` and `sh` blocks, in order, in a scratch folder. Words after the language change that:

- `file=NAME`: the block is written to that file. With `shared`, so it is for every page of the same folder.
- `tested=PATH`: that test runs the block instead.
- `background`: the block starts a server, which is ready once it prints a line, and is stopped at the page's end.
- `output`: the block before must have printed this text, where `…` stands for anything.
"""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent.name == "guides"]
BLOCK = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SERVER_PORT = "8750"
END_OF_BLOCK = "\0"


def blocks(page):
    return [(language, options.split(), body) for language, options, body in BLOCK.findall(page.read_text())]


def option(options, key):
    return next((word.removeprefix(f"{key}=") for word in options if word.startswith(f"{key}=")), None)


def steps(page):
    """The lines of a program that follows the page, one for each block."""
    for language, options, body in blocks(page):
        if file := option(options, "file"):
            yield f"pathlib.Path({file!r}).write_text({body!r})"
        elif option(options, "tested") or language not in ("python", "sh"):
            yield "pass"
        elif language == "python":
            yield f"exec(compile({body!r}, {page.name!r}, 'exec'), namespace)"
        elif "background" in options:
            yield (
                f"server = subprocess.Popen(['bash', '-c', {'exec ' + body!r}], stdout=subprocess.PIPE, "
                "stderr=open('server.log', 'w')); atexit.register(server.terminate)\n"
                "assert server.stdout.readline(), pathlib.Path('server.log').read_text()"
            )
        else:
            yield f"subprocess.run(['bash', '-e', '-c', {body!r}], check=True)"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def holds(printed, expected):
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in expected.split("…"))
    return re.search(pattern, " ".join(printed.split()))


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if set(steps(page)) - {"pass"}], ids=name)
def test_the_examples_run(page, tmp_path, tmp_path_factory):
    for neighbour in page.parent.glob("*.md"):
        for _, options, body in blocks(neighbour):
            if "shared" in options:
                (tmp_path / option(options, "file")).write_text(body)
    script = "import atexit, pathlib, subprocess\nnamespace = {'__name__': '__main__'}\n"
    script += "".join(f"{step}\nprint({END_OF_BLOCK!r}, flush=True)\n" for step in steps(page))
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment["HOME"] = str(tmp_path_factory.mktemp("user"))  # `planchain install` writes the user's settings
    for moved in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        environment.pop(moved, None)
    done = subprocess.run(
        [sys.executable, "-c", script.replace(SERVER_PORT, free_port())],
        cwd=tmp_path,
        env=environment,
        input="",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    if missing := re.search(r"pip install '?planchain\[[\w-]+\]'?", done.stdout) if done.returncode else None:
        pytest.skip(f"needs {missing[0]}")
    assert done.returncode == 0, done.stdout
    for (_, options, body), printed in zip(blocks(page)[1:], done.stdout.split(END_OF_BLOCK), strict=False):
        assert "output" not in options or holds(printed, body), f"{body}\nis not in\n{printed}"


@pytest.mark.parametrize("page", GUIDES, ids=name)
def test_every_block_of_a_guide_is_run_or_is_text(page):
    for language, options, _ in blocks(page):
        assert option(options, "file") or language == "text" or (language == "sh" and not option(options, "tested"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_and_named_tests_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
    for _, options, _ in blocks(page):
        assert not (test := option(options, "tested")) or (ROOT / test.partition(":")[0]).exists()
