"""What the contracts say of flags and subcommands, against what each program's own help or manual says."""

import os

import pytest

from planchain._effects.shell.contracts import contract_of
from support.manuals import aliases_of, flags_of, is_installed, subcommands_of

PLAIN = """cat chmod cp curl cut date diff du env file grep head jq ln ls make mkdir mv nice nl prettier rg
rm rmdir sed sort stat stdbuf tail tee timeout touch tree uniq uvx watch wc wget xargs"""
# `.ci/setup/programs.sh` fixes the versions of these, so nothing that they list may be missing.
COMPLETE = "docker gh git helm kubectl npm pnpm terraform uv"
WITH_SUBCOMMANDS = f"{COMPLETE} cargo go pip ruff"
# Where the help does not show what the program does.
MISLEADING = {
    *("sort -c", "sort --check"),  # only the long name takes a value, and that is optional
    *("file -P", "file --parameter", "tree --timefmt", "tree --filelimit", "tree --compress"),  # they take a value
    *("jq --arg", "jq --argjson", "jq --rawfile", "jq --slurpfile"),  # they take two
    *("wget --max-redirect", "pnpm --filter", "pnpm --package", "xargs -i"),  # so do these
    *("git --format", "terraform -chdir"),  # the value must be attached
}
LIKE_GIT_LOG = ("diff", "show", "whatchanged", "stash list", "stash show")


def contract(name):
    if "PLANCHAIN_TEST_PROGRAMS" not in os.environ or not is_installed(name):
        pytest.skip(f"{name} is not installed by .ci/setup/programs.sh")
    return contract_of(name, 2)


def disagreements(program, *command):
    for documented in flags_of(*command):
        known = [program.own_flags[name] for name in documented if name in program.own_flags]
        if not known or not MISLEADING.isdisjoint(f"{command[0]} {name}" for name in documented):
            continue
        if not all(set(flag.names) >= set(documented) for flag in known):
            yield f"{' '.join(command)}: {'|'.join(documented)} are not one flag"
        elif any(program.own_flags[name].takes != takes for name, takes in documented.items()):
            yield f"{' '.join(command)}: the help says {documented}"


def subcommands(program, path=()):
    yield path, program
    for name, child in program.subcommands.items():
        if child.name == f"{program.name} {name}":  # not by an alias
            yield from subcommands(child, (*path, name))


def has_own_help(name, path):
    """Others answer with their parent's help or with a manual page, or pass the request on."""
    if name in ("go", "npm", "terraform") or path[-1:] in (("help",), ("completion",)):
        return not path
    if name == "git":
        return " ".join(path) not in LIKE_GIT_LOG and path[:1] not in (("bisect",), ("submodule",), ("subtree",))
    return path not in (("recursive",), ("fmt",), ("clippy",), ("miri",))


@pytest.mark.parametrize("name", PLAIN.split())
def test_flags_are_as_the_help_says(name):
    program = contract(name)
    assert any(flag in program.own_flags for documented in flags_of(name) for flag in documented)
    assert list(disagreements(program, name)) == []


@pytest.mark.parametrize("name", PLAIN.split())
def test_no_real_flag_is_taken_for_the_start_of_another(name):
    program = contract(name)
    real = [flag for documented in flags_of(name) for flag in documented]
    assert [flag for flag in real if program.flag(flag) and flag not in program.flag(flag).names] == []


@pytest.mark.parametrize("name", WITH_SUBCOMMANDS.split())
def test_subcommands_and_their_flags_are_as_the_help_says(name):
    root = contract(name)
    wrong = []
    for path, program in subcommands(root):
        has_flags = program.own_flags != root.own_flags and program.own_flags
        if has_own_help(name, path) and (has_flags or not path):
            wrong += disagreements(program, name, *path)
            pairs = (
                flag for flag in flags_of(name, *path) if len(flag) > 1 and not {"--help", "--version"} & set(flag)
            )
            if name in COMPLETE.split() and name != "pnpm" and not program.rewrites:
                wrong += (f"{path}: {flag} is missing" for flag in pairs if not set(flag) <= set(program.own_flags))
    assert wrong == []


@pytest.mark.parametrize("name", COMPLETE.split())
def test_every_subcommand_is_known_by_each_of_its_names(name):
    root = contract(name)
    assert len(subcommands_of(name)) > 10
    wrong = []
    for path, program in subcommands(root):
        for first, *others in subcommands_of(name, *path) if program.subcommands else ():
            ways = {(*path, word) for word in (first, *others)}
            ways.update(aliases_of(name, *path, first) if name in ("docker", "gh", "helm", "kubectl") else ())
            if first not in program.subcommands or not ways <= set(program.subcommands[first].paths):
                wrong.append(sorted(ways))
    assert wrong == []
