"""What a project is built with, by the names of its files."""

import os
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

LANGUAGES = ("python", "node", "rust", "go")

_NAMES = {
    "python": r"pyproject\.toml|requirements.*\.txt|pipfile|.*\.(py|ipynb)",
    "node": r"package\.json|.*\.(tsx?|jsx|mjs)",
    "rust": r"cargo\.toml",
    "go": r"go\.(mod|work)",
    "docker": r"(.*\.)?(docker|container)file(\..*)?|(docker-)?compose([.-].*)?\.ya?ml",
    "terraform": r".*\.(tf|tofu)|terragrunt\.hcl",
    "kubernetes": r"(chart|kustomization|skaffold|helmfile)\.ya?ml",
}
_MANIFEST = re.compile(rb"^apiVersion:.*\n(.*\n)*?kind:", re.MULTILINE)
_NOT_ITS_OWN = re.compile(r"\..*|node_modules|venv|site-packages|vendor|target|dist|build|__pycache__")
_MOST_FILES = 50_000


def stacks_in(project: Path) -> list[str]:
    """A project that shows none yet may come to use any language."""
    found: set[str] = set()
    for file in islice(_files(project), _MOST_FILES):
        name = file.name.lower()
        found.update(stack for stack, names in _NAMES.items() if re.fullmatch(names, name))
        if "kubernetes" not in found and name.endswith((".yaml", ".yml")) and _is_manifest(file.path):
            found.add("kubernetes")
    return [stack for stack in _NAMES if stack in found] or list(LANGUAGES)


def _files(project: Path) -> Iterator[os.DirEntry[str]]:
    """The shallowest first."""
    folders = deque([str(project)])
    while folders:
        try:
            entries = list(os.scandir(folders.popleft()))
        except OSError:
            continue
        for entry in entries:
            if entry.is_file(follow_symlinks=False):
                yield entry
            elif entry.is_dir(follow_symlinks=False) and not _NOT_ITS_OWN.fullmatch(entry.name):
                folders.append(entry.path)


def _is_manifest(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return _MANIFEST.search(file.read(2048).removeprefix(b"\xef\xbb\xbf")) is not None
    except OSError:
        return False
