"""Expands globs on disk, one segment at a time, counting the names that the line itself may have made."""

import posixpath
from collections.abc import Iterable
from glob import escape

from planchain._effects.disk import fits
from planchain._effects.files import Files
from planchain._effects.findings import Unreadable, shown
from planchain._effects.limits import Work
from planchain._effects.resolve import absolute

from .words import Glob, Unordered, Value


def expand_globs(values: Iterable[Value], directory: str, files: Files) -> list[Value]:
    expanded: list[Value] = []
    for value in values:
        if not isinstance(value, Glob):
            expanded.append(value)
            continue
        paths = _matches(value, directory, files)
        if any(path.startswith("-") for path in paths):
            raise Unreadable(f"{shown(value.text)} matches a name that would be read as a flag; start it with `./`")
        if all(_may_be_absent(absolute(path, directory), files) for path in paths):
            paths = list(dict.fromkeys([*paths, value.text]))  # a glob that matches nothing stays as it is
        expanded += [Unordered(path) for path in paths] if len(paths) > 1 else paths
    return expanded


def _may_be_absent(path: str, files: Files) -> bool:
    real = files.locate(path, follow=False).real
    folder, name = posixpath.split(real)
    return files.changes.may_be_gone(real) or not files.disk.matches(folder, escape(name))


def _matches(glob: Glob, directory: str, files: Files) -> list[str]:
    prefixes = [""]
    past_wildcard = False
    for text, pattern in zip(glob.text.split("/"), glob.pattern.split("/"), strict=True):
        past_wildcard |= pattern != escape(text)
        files.findings.meter.spend(Work.LOOKUPS, len(prefixes))
        if not past_wildcard:
            prefixes = [f"{prefixes[0]}{text}/"]
            continue
        longer: list[str] = []
        for prefix in prefixes if text else filter(None, prefixes):  # `**/` is not the root
            folder = files.locate(absolute(prefix or ".", directory)).real
            longer += [f"{prefix}{name}/" for name in _names(folder, text, pattern, files)]
            if pattern == "**":  # as `*` in bash, and any number of folders in zsh or with `globstar`
                longer += [prefix, *(f"{prefix}{name}/" for name in _descendants(folder, files))]
        prefixes = list(dict.fromkeys(longer))
    return [prefix[:-1] or "/" for prefix in prefixes if prefix]


def _descendants(folder: str, files: Files) -> list[str]:
    files.changes.check_contents(folder)
    names = files.disk.beneath(folder) if files.disk.is_folder(folder) else ()
    files.findings.meter.spend(Work.NAMES, len(names))
    if any("\ufffd" in name for name in names):
        files.links(folder)  # which fails for a symlink that could not be followed by that name
        if any("\ufffd" in posixpath.dirname(name) for name in names):
            raise Unreadable(f"the name of a folder under {shown(folder)} is not UTF-8; name the files without `**`")
    return [name for name in names if "/." not in f"/{name}"]


def _names(folder: str, text: str, pattern: str, files: Files) -> list[str]:
    new = files.changes.new_names(folder)
    if text in ("", ".", ".."):
        return [text] if files.disk.is_folder(folder) or files.changes.may_be_new_folder(folder) else []
    present = files.disk.matches(folder, pattern)
    files.findings.meter.spend(Work.LOOKUPS, len(present) + len(new))
    # Before bash 5.2, `.*` also matches the parent folder.
    return sorted({*present, *(name for name in (*new, posixpath.pardir) if fits(name, pattern))})
