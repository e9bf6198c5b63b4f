"""Whether a flag or a file chooses what a command runs, so that a rule for its words does not say what it does."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from planchain._effects.files import Files
from planchain._effects.findings import Unreadable, shown
from planchain._effects.resolve import absolute, tidy

from .arguments import Given, split
from .builtins import CHECKED, MOVING
from .invocation import Context, Site
from .named_files import is_there
from .routes import Route, grammar
from .syntax import Spelling
from .words import as_written

_RUNS_THE_PROJECT = re.compile(
    r"(py|python|pypy|node|ruby|perl|php|lua)[\d.]*( .*)?|rscript|java|[gm]?awk|source|\.|deno.*|bun.*|npx|pnpx|uvx"
    r"|make|just|rake|gradlew?|mvnw?|tox|nox|pytest|mypy|pylint|flake8|sphinx-build|eslint|prettier|jest|vitest"
    r"|(cargo|go|dotnet|uv|poetry|pdm|hatch|pipenv|pipx|bundle|composer|rails|alembic|cdk|pulumi|direnv|mise)( .*)?"
    r"|(p?npm|yarn) (?!(view|info|search|outdated|audit|whoami)$).*|yarn|pip[\d.]* (install|download|wheel)"
    r"|(terraform|tofu|terragrunt)( .*)?|git (rebase|bisect|submodule|difftool|mergetool).*|gh extension.*"
)
_CLUSTER = "--kubeconfig --kuberc --server --cache-dir --profile-output --kustomize --output-directory"
_FLAGS = {
    "git": "--strategy --ext-diff --template --config --upload-pack --open-files-in-pager",
    "gh": "--web --editor",
    "kubectl": _CLUSTER,
    "oc": _CLUSTER,
    "helm": "--kubeconfig --kube-apiserver --post-renderer --registry-config --repository-config",
    "docker": "--config --host",
    "npm": "--userconfig --globalconfig --registry --git --script-shell --node-options",
    "aws": "--endpoint-url --debug",  # which prints the session's token
    "gcloud": "--flags-file",
    "ssh": "-F -o",
    "scp": "-F -o -S",
    "rsync": "-e --rsh",
}
_ROLES = ("script", "setting", "refused", "uncertain", "repository", "inline")
_GIT_HELPERS = ("git", "ssh", "gh", "git-lfs")
_CLUSTER_HELPERS = ("aws", "gcloud", "gke-gcloud-auth-plugin", "kubelogin")
_HELPERS = {
    "git": _GIT_HELPERS,
    "gh": _GIT_HELPERS,
    "kubectl": _CLUSTER_HELPERS,
    "helm": _CLUSTER_HELPERS,
    "npm": ("node",),
    "pnpm": ("node",),
}
_CHECKS_OUT = frozenset(
    ("am", "apply", "checkout", "cherry-pick", "clone", "download", "merge", "pull", "rebase", "reset", "restore",
     "revert", "stash", "switch", "sync", "worktree")
)  # fmt: skip
_OWN_HOOKS = {"pre-commit": "git commit", "post-commit": "git commit", "pre-push": "git push"}
_PUBLIC_VARIABLES = ("HOME", "PATH", "PWD", "USER")
_JQ_ENVIRONMENT = re.compile(r"(?<![\w.])(env|ENV)\b")


def may_expand_credential(word: Spelling) -> bool:
    """Outside the sandbox every variable is set, and even `echo` would show one."""
    return any(piece.variable and piece.variable.strip("${}") not in _PUBLIC_VARIABLES for piece in word.pieces)


def steering(name: str, found: list[Route], context: Context, files: Files, *, after_variables: bool) -> dict[str, Any]:
    """The fields of a command's effect."""
    if name in MOVING or (name in CHECKED and name not in ("source", ".")):
        return {}
    if after_variables:
        return {"steered": "the line has set a variable"}
    try:
        return _of_program(name, found, context, files)
    except Unreadable as error:
        return {"steered": str(error).partition(";")[0]}


def _of_program(name: str, found: list[Route], context: Context, files: Files) -> dict[str, Any]:
    program = posixpath.basename(name).lower()
    places = [absolute(name, folder) for folder in context.directories] if "/" in name else []
    for looked_up in dict.fromkeys((*([] if places else [name]), *_HELPERS.get(program, ()))):
        places += (absolute(it, folder) for it in files.disk.candidates(looked_up) for folder in context.directories)
    existing = places if "/" in name or _git_has_written(files) else _existing(places, files)
    real = (files.locate(path, follow=follow).real for path in existing for follow in (False, True))
    reasons = (reason for route in found for reason in _reasons(program, route, context, files))
    return {"steered": next(reasons, None), "program_files": tuple(dict.fromkeys(real))}


def _existing(places: list[str], files: Files) -> list[str]:
    """They lie in the few folders of PATH, each of which is followed once."""
    parts = {path: posixpath.split(path) for path in places}
    real = {folder: files.locate(folder).real for folder in dict.fromkeys(folder for folder, _ in parts.values())}
    return [path for path, (folder, name) in parts.items() if is_there(tidy(f"{real[folder]}/{name}"), files)]


def _reasons(program: str, route: Route, context: Context, files: Files) -> Iterator[str]:
    last = route[-1].program
    command = " ".join([program, *last.paths[0]])
    if _RUNS_THE_PROJECT.fullmatch(command) or last.acts in ("launch", "repeat", "parallel"):
        yield f"{shown(command)} runs code that the agent may have written"
    givens = [given for step in route for given in split(grammar(step.program, route), step.values)]
    if last.acts == "shell" and not any(given.role == "command" for given in givens):
        yield f"{shown(program)} runs a script"
    if program in _FLAGS:
        yield from filter(None, (_flag_reason(program, given) for given in givens))
    if program == "jq" or (program == "gh" and any({"-q", "--jq"} & {*given.names} for given in givens)):
        yield from ("its jq filter may read the environment" for given in givens if _may_read_environment(given))
    if program in ("kubectl", "oc"):
        yield from _manifest_reasons(last.paths[0], givens, context, files)
    if program in ("git", "gh"):
        for directory in context.directories:
            for given in givens:
                if given.role == "directory" and isinstance(given.value, str) and given.value:
                    directory = Site(files, files.locate(directory).real).path(given.value)
            real, workspace = files.locate(directory).real, files.findings.confining or "/"
            has_written = any(effect.kind == "write" and effect.part != files.part for effect in files.findings.effects)
            if files.changes.may_be_new(f"{real}/HEAD") or (
                real != workspace and (has_written or _git_has_written(files))
            ):
                yield "the line may first make a repository there"
            for extra in files.disk.git_extras(real, workspace):
                if _OWN_HOOKS.get(extra, command) == command:
                    yield f"git would use {shown(extra)}"


def _may_read_environment(given: Given) -> bool:
    if given.role == "filter_file":
        return True
    if given.value is None or given.role in ("text", "read"):
        return False
    return not isinstance(given.value, str) or _JQ_ENVIRONMENT.search(given.value) is not None


def _manifest_reasons(verbs: tuple[str, ...], givens: list[Given], context: Context, files: Files) -> Iterator[str]:
    """kubectl fetches a manifest from any host, follows the symlinks in a folder, and quotes what it cannot use."""
    for value in (given.value for given in givens if "--filename" in given.names):
        if verbs[:1] == ("get",):
            yield "a file chooses what it shows, which may be a secret"
        elif not isinstance(value, str) or "://" in value or '"' in value:  # the value is a line of CSV
            yield f"{as_written(value or '')} may name a file or a host that is not judged"
        else:
            paths = (Site(files, folder).path(it) for folder in context.directories for it in value.split(",") if it)
            for real in (files.locate(path).real for path in paths):
                if files.changes.may_be_new(real) or (files.disk.is_folder(real) and files.disk.links(real)):
                    yield f"{shown(value)} may hold a symlink"


def _git_has_written(files: Files) -> bool:
    """Whether an earlier command of the line may have checked files out, which no effect names."""
    meanings = (meaning for effect in files.findings.effects if effect.kind == "shell" for meaning in effect.meanings)
    of_git = (meaning for meaning in meanings if not {"git", "gh"}.isdisjoint(meaning.programs))
    return any(not _CHECKS_OUT.isdisjoint(words) for meaning in of_git for words in meaning.subcommands)


def _flag_reason(program: str, given: Given) -> str | None:
    steering_flags = _FLAGS[program].split()
    if given.role in _ROLES or (given.role == "directory" and not isinstance(given.value, str)):
        return f"{shown(given.names[-1]) if given.names else as_written(given.value or '')} may choose what runs"
    for name in given.names:  # many programs take the start of a long flag for all of it
        if any(
            flag == name or (given.role == "unknown" and name[2:] and flag.startswith(name)) for flag in steering_flags
        ):
            return f"{shown(name)} chooses what runs"
    if program == "git" and not given.names and isinstance(given.value, str) and re.match(r"[\w+.-]+::", given.value):
        return f"{shown(given.value)} names a program"
    return None
