"""Reads the flags and subcommands that real programs list in their help. Nothing but help is ever asked for."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

PATH = os.pathsep.join(
    [os.environ.get("PLANCHAIN_TEST_PROGRAMS", ""), str(Path(sys.executable).parent), os.environ["PATH"]]
)
_OFFLINE = {
    "CHECKPOINT_DISABLE": "1",
    "DO_NOT_TRACK": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GH_TELEMETRY": "false",
    "GOTOOLCHAIN": "local",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "COLUMNS": "200",
    "MANWIDTH": "200",
    "LC_ALL": "C",
    "NO_COLOR": "1",
    "PATH": PATH,
}
_RUSTUP_HOME = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
_ASKING = {"curl": "--help all", "git": "--help-all", "terraform": "-help", "rg": "-h"}
_NAME = r"--?(?:\[no-\])?(?!NUM)[A-Za-z0-9#.][\w-]*(?:\.\d\w*)?"
_VALUES = (
    r"\[\S*\]",  # attached, and optional
    r"=(?:'[^']*'|<[^>]*>|[^\s,])*",
    r" ?\[?[<({][^>)}\n]*[>)}][^\s,]*",
    r" [A-Z[][^\sa-z,]*(?=[ ,]|$)",
    r" [\w/:.\[\]=\"'#-]+(?=  |,|$)",  # a word in lower case, unless the description starts with it
)
_FLAG = re.compile(rf"({_NAME})(?:\.\.\.)?({'|'.join(_VALUES)})?")
_FLAG_LINE = re.compile(rf"^ {{0,8}}((?:{_FLAG.pattern},? *)+)", re.MULTILINE)
_LISTED = re.compile(r"^ {2,4}([a-z][\w-]*(?:, [a-z][\w-]*)*)[:*]?(?: +\S|$)", re.MULTILINE)
_SECTION = re.compile(r"^(?=\S)[^\n]*?commands[^\n]*\n\n?((?: +[^\n]*\n)+)", re.MULTILINE | re.IGNORECASE)
_ALIASES = re.compile(r"^aliases:?\n +([^\n]+)", re.MULTILINE | re.IGNORECASE)
_REVISION_WALKERS = ("log", "show", "diff", "whatchanged")


def is_installed(program):
    return shutil.which(program, path=PATH) is not None


@cache
def printed(*words):
    with tempfile.TemporaryDirectory() as home:
        environment = {**_OFFLINE, "HOME": home, "RUSTUP_HOME": _RUSTUP_HOME}
        if words[0] == "git":  # some subcommands give their help only in a repository
            subprocess.run(["git", "init", "-q"], cwd=home, env=environment, check=True)
        ran = subprocess.run(words, cwd=home, env=environment, input="", capture_output=True, text=True)
    return ran.stdout + ran.stderr


def help_of(program, *path):
    if program == "go":
        return printed("go", "help", *path).replace("\t", "    ")
    if program == "npm":
        return "\n".join(_npm_flags(path))
    if (program, *path[:1]) == ("docker", "compose"):
        return printed("docker-compose", *path[1:], "--help")
    if (program, *path) == ("kubectl",):
        return printed("kubectl", "--help") + printed("kubectl", "options")
    if (program, *path) == ("git",):
        return printed("man", "git")
    text = printed(program, *path, *_ASKING.get(program, "--help").split())
    if program == "git" and path[0] in _REVISION_WALKERS:  # their help has only some flags
        # The manual lists related flags on one line, as it does the names of one flag.
        manual = re.sub(r"(--[^ ]+), (?=--)", "\\1\n  ", printed("man", "git-log"))
        return printed("git", "diff", "--no-index", "--help-all") + text + manual
    return text


def _npm_flags(path):
    """npm takes every flag anywhere."""
    listed = () if path else re.findall(r"(-\w)\|(--[\w-]+)( <)?", printed("npm", "-l"))
    return (f"  {short}, {long}{value and ' <value>'}" for short, long, value in listed)


def flags_of(program, *path):
    """Each flag's names, with what each takes: `=` a value, `?` a value only if it is attached, or nothing."""
    found, seen = [], set()
    for line in _FLAG_LINE.finditer(help_of(program, *path)):
        entries = _FLAG.findall(re.split(r"(?<!,)  +(?!--)", line[1])[0])
        last = _takes(entries[-1][1])
        shared = last if last == "=" or program == "git" else ""
        flag = {name.replace("[no-]", ""): _takes(value) or shared for name, value in entries}
        if seen.isdisjoint(flag):  # the first entry counts
            seen.update(flag)
            found.append(flag)
    return found


def _takes(value):
    if value in ("", "=false", "=true", "=false:", "=true:"):
        return ""
    return "?" if value.startswith(("[", " [<", " [N")) or "[=" in value else "="


def subcommands_of(program, *path):
    """Each one's names."""
    if path and program in ("git", "npm", "pnpm", "cargo"):
        return []
    if program == "git":
        return [(name,) for name in printed("git", "--list-cmds=main").split() if "--" not in name]
    if program == "npm":
        entries = re.split(r"^    (?=[a-z][\w-]* )", printed("npm", "-l"), flags=re.MULTILINE)[1:]
        aliases = ("".join(re.findall(r"alias(?:es)?: (.*)", entry)).replace(",", "").split() for entry in entries)
        return [(entry.split()[0], *others) for entry, others in zip(entries, aliases, strict=True)]
    if program == "pnpm":
        listed = re.findall(r"^ {1,6}(?:([a-z]+), )?([a-z][a-z-]*)  +[A-Z]", printed("pnpm", "help", "-a"), re.M)
        return [(name, short) if short else (name,) for short, name in listed]
    if program == "cargo":
        text = printed("cargo", "--list")
        names = re.findall(r"^    ([\w-]+) +[A-Z][a-z]", text, re.M)
        return [(name, *re.findall(rf"(\w+) +alias: {name}$", text, re.M)) for name in names]
    text = help_of(program, *path)
    if program == "go":
        listed = text.partition("commands are:")[2].partition("Use ")[0]
        return [(name,) for name in re.findall(r"^    (\w+) +\w", listed, re.M)]
    sections = (section[1] for section in _SECTION.finditer(text))
    return list(dict.fromkeys(tuple(names.split(", ")) for section in sections for names in _LISTED.findall(section)))


def aliases_of(program, *path):
    """Other ways to write the subcommand, each as its words."""
    listed = _ALIASES.search(help_of(program, *path))
    written = (name.split() for name in listed[1].split(", ")) if listed else ()
    return [tuple(words[1:]) if words[0] == program else (*path[:-1], *words) for words in written]
