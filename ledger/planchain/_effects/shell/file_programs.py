"""The ways in which programs use files. `programs.toml` says which program acts in which way."""

import posixpath
import re
from collections.abc import Callable

from planchain._effects.findings import Unreadable, shown
from planchain._effects.patch import read_patch
from planchain._effects.resolve import Place
from planchain._effects.searches.filters import AllNames

from .arguments import Arguments, check_single
from .invocation import Context, Site
from .search_programs import SEARCH_ACTS
from .sed import check_script
from .words import Found, Unordered, Value, as_word, known

_JQ_DIRECTIVE = re.compile(r"\s*(#|(import|include|module)\b)")


def _read(arguments: Arguments, site: Site, context: Context) -> None:
    for operand in _files(arguments.operands):
        site.use("read", operand)


def _write(arguments: Arguments, site: Site, context: Context) -> None:
    for operand in arguments.operands:
        site.use("write", operand)


def _uniq(arguments: Arguments, site: Site, context: Context) -> None:
    for place, operand in enumerate(arguments.operands):
        is_either = isinstance(operand, Unordered) or (isinstance(operand, Found) and operand.word.splits)
        if operand != "-" and (place == 0 or is_either):
            site.use("read", operand)
        if operand != "-" and (place > 0 or is_either):
            site.use("write", operand)


def _diff(arguments: Arguments, site: Site, context: Context) -> None:
    for operand in _files([*arguments.operands, *arguments.values("compared")]):
        # It compares a folder's files without `-r` too.
        site.use("read", operand, recursive=True, through_links=True, by=AllNames())


def _jq(arguments: Arguments, site: Site, context: Context) -> None:
    operands = arguments.operands
    if operands and not arguments.has("filter_file"):
        check_single(operands[0])
        word, operands = as_word(operands[0]), operands[1:]
        directive = _JQ_DIRECTIVE.match(word if isinstance(word, str) else word.prefix)
        if directive and (not isinstance(word, str) or "import" in word or "include" in word):
            site.files.findings.refuse("this jq filter may load other files; give them with `--slurpfile`")
    for operand in _files(operands):
        site.use("read", operand)


def _chmod(arguments: Arguments, site: Site, context: Context) -> None:
    operands = arguments.operands
    if operands and not arguments.has("mode", "model"):
        check_single(operands[0])
        operands = operands[1:]
    for operand in operands:
        site.use("write", operand, recursive=arguments.has("recursive"))


def _mkdir(arguments: Arguments, site: Site, context: Context) -> None:
    for operand in arguments.operands:
        path = site.path(operand)
        segments = path.split("/")
        for index in (index for index, segment in enumerate(segments) if segment == ".."):
            detour = "/".join(segments[:index]) or "/"  # `mkdir -p a/../b` also makes a
            if not site.files.disk.is_folder(site.files.locate(detour).real):
                _make_folder(detour, site)
        _make_folder(path, site)


def _make_folder(path: str, site: Site) -> None:
    site.files.make_folder(path)


def _remove(arguments: Arguments, site: Site, context: Context) -> None:
    for operand in arguments.operands:
        site.remove(operand, recursive=arguments.has("recursive"))


def _sed(arguments: Arguments, site: Site, context: Context) -> None:
    operands, scripts = arguments.operands, arguments.values("script")
    suffixes = [known(suffix, "the suffix") for suffix in arguments.values("in_place")]
    # BSD's `-i ''`. To GNU sed that is an empty script, which changes nothing unless `-n` is given.
    if suffixes and operands[:1] == [""] and (scripts or not arguments.has("quiet")):
        operands = operands[1:]
    if not scripts:
        scripts, operands = operands[:1], operands[1:]
    for operand in operands if suffixes else _files(operands):
        site.use("read", operand)
        if suffixes:
            _edit_in_place(operand, suffixes[-1], site)
    check_script("\n".join(known(script, "the sed script") for script in scripts), site.files.findings.meter)


def _edit_in_place(operand: Value, suffix: str, site: Site) -> None:
    if isinstance(operand, Found) and not suffix:
        site.use("write", operand)
        return
    path = site.path(operand)
    entry, place = site.files.locate(path, follow=False), site.files.locate(path)
    site.files.replace(path)
    if "*" in suffix or "/" in suffix:
        raise Unreadable(f"the backup name {shown(suffix)} is not understood; use a plain suffix such as `.bak`")
    if suffix:
        site.files.replace(path + suffix)
        if entry.real != place.real:  # the backup is the symlink itself, or lies beside its target
            site.files.replace(place.real + suffix)
            site.files.changes.relink(entry.real + suffix)


def _move(arguments: Arguments, site: Site, context: Context) -> None:
    files = site.files
    for source, landings in _transfers(arguments, site):
        origin = files.locate(source, follow=False)
        is_link = files.disk.target(origin.real) is not None
        contents = None if is_link else origin.real
        files.add("read", origin, contents_of=contents)  # it can be read under its new name
        files.add("write", origin, contents_of=contents)
        _land([files.locate(landing, follow=False) for landing in landings], contents, site, is_link=is_link)
        files.changes.check_contents(origin.real)
        files.changes.remove(origin.real)
        files.changes.move(origin.real)


def _copy(arguments: Arguments, site: Site, context: Context) -> None:
    files = site.files
    recursive = arguments.has("recursive")
    for source, landings in _transfers(arguments, site, slash_spills=recursive):
        origin = files.locate(source)
        is_link = recursive and _is_link(source, site)
        site.use("read", source, recursive=recursive)
        places = [files.locate(landing, follow=follow) for landing in landings for follow in (True, False)]
        if recursive and files.disk.is_folder(origin.real):
            for place in places[::2]:
                _check_no_link_is_overwritten(origin.real, place, site)
        _land(list(dict.fromkeys(places)), origin.real if recursive else None, site, is_link=is_link)
        if recursive:
            files.changes.check_contents(origin.real)


def _check_no_link_is_overwritten(source: str, destination: Place, site: Site) -> None:
    files = site.files
    files.changes.check_links_beneath(destination.real)
    links = files.links(destination.real) if files.disk.is_folder(destination.real) else ()
    overwritten = set(links).intersection(files.disk.beneath(source)).difference(files.links(source)) if links else ()
    if overwritten:
        name = shown(destination.child(min(overwritten)).real)
        raise Unreadable(f"the copy would write through the symlink {name}; remove that first, in a call of its own")


def _link(arguments: Arguments, site: Site, context: Context) -> None:
    files = site.files
    if len(arguments.operands) == 1 and not arguments.has("into"):
        arguments.operands.append(".")
    for source, landings in _transfers(arguments, site):
        is_link = arguments.has("symbolic")
        if not is_link:  # a hard link reads and changes the file under another name
            is_link = _is_link(source, site)
            files.use("read", source)
            files.use("write", source)
        _land([files.locate(landing, follow=False) for landing in landings], None, site, is_link=is_link)


def _transfers(arguments: Arguments, site: Site, *, slash_spills: bool = False) -> list[tuple[str, list[str]]]:
    """Each source, with the places where it may land."""
    sources, folders = arguments.operands, arguments.values("into")
    if not folders and len(sources) < 2:
        return []
    destination = site.path(known(folders[-1] if folders else sources[-1], "the destination"))
    sources = sources if folders else sources[:-1]
    into = False if arguments.has("onto") else True if folders or len(sources) > 1 else None
    transfers = []
    for source in map(site.path, sources):
        landings = site.files.landings(source, destination, into=into)
        # BSD's `cp -r a/ b` copies what is in a; `ln -n` replaces a symlink to a folder.
        if (slash_spills and source.endswith("/")) or (arguments.has("either") and _is_link(destination, site)):
            landings.append(destination)
        transfers.append((source, landings))
    return transfers


def _is_link(path: str, site: Site) -> bool:
    return site.files.disk.target(site.files.locate(path, follow=False).real) is not None


def _land(places: list[Place], contents: str | None, site: Site, *, is_link: bool) -> None:
    files = site.files
    files.vouched &= len(places) == 1
    listings = [files.add("write", place, contents_of=contents) for place in places]
    for place, listing in zip(places, listings, strict=True):
        files.changes.make(place.real)
        if contents and files.changes.may_be_new_folder(contents):
            files.changes.make_folder(place.real)
        if is_link or files.disk.target(place.real) is not None:
            files.changes.relink(place.real)
        if listing:
            files.changes.fill(place.real)
            for name in files.links(listing):
                files.changes.relink(posixpath.join(place.real, name))


def _patch(arguments: Arguments, site: Site, context: Context) -> None:
    if not arguments.operands and not isinstance(context.heredoc, str):
        raise Unreadable("the patch is not known until the line runs; give it in a quoted heredoc: <<'EOF'")
    for patch in arguments.operands or [context.heredoc or ""]:
        read_patch(known(patch, "the patch"), site.directory, site.files)


def _files(values: list[Value]) -> list[Value]:
    return [value for value in values if value != "-"]


FILE_ACTS: dict[str, Callable[[Arguments, Site, Context], None]] = {
    "read": _read,
    "write": _write,
    "uniq": _uniq,
    "diff": _diff,
    "jq": _jq,
    "chmod": _chmod,
    "mkdir": _mkdir,
    "remove": _remove,
    **SEARCH_ACTS,
    "sed": _sed,
    "move": _move,
    "copy": _copy,
    "link": _link,
    "patch": _patch,
}
TRANSFERS = ("move", "copy", "link")
