"""Find paths and URLs that could really be the reading of a call, and read the texts that need no disk or parser."""

import re
import string
from collections.abc import Sequence
from itertools import chain, count

from planchain_schemas.effects import FetchEffect, PathEffect

from ..patterns._paths import PathGlob
from ..patterns._patterns import Char, Choice, Pattern, Repeat, shown
from ..patterns._urls import DEFAULT_PORTS, UrlGlob
from ._languages import find_text, language
from ._search import Atom
from ._work import Undecided, Work

_URL_CHARS = string.ascii_letters + string.digits + "-_~!$&'()*+,;=:@%[]|"
_PLAIN_URL = re.compile(
    r"(https?)://((?:[a-z0-9-]++\.)*+[a-z][a-z0-9-]*+)(?::([1-9][0-9]{0,3}))?"
    r"(/[\w.~!$&()*+,;=:@/-]*+)?(?:[?#][\w.~!$&()*+,;=:@/?#%-]*+)?",
    re.ASCII,
)
_DOTS = re.compile(r"/\.\.?(?:[/;]|\Z)")  # a parser removes these segments, and a ledger refuses `..;`
_LONGEST_HOST = 253  # as in DNS. A ledger does not read a URL whose host is far longer


def _name(char: Char, not_a_dot: Char) -> Pattern:
    """Any name but `.` and `..`."""
    return (Choice((not_a_dot,), (".", not_a_dot), ("..", char)), Repeat(char))


def _is_resolved(path: str) -> bool:
    return not {".", ".."} & set(path.split("/"))


_FILE_PATHS = language(
    "file paths",
    (Repeat("/", *_name(Char("/\0"), Char("/\0."))),),
    lambda path: _is_resolved(path) and "//" not in path + "/" and "\0" not in path,
)
_URL_SEGMENT = ("/", Choice((), _name(Char(_URL_CHARS + ".", only=True), Char(_URL_CHARS, only=True))))
_URL_PATHS = language(
    "URL paths",
    (*_URL_SEGMENT, Repeat(*_URL_SEGMENT)),
    lambda path: path.startswith("/") and _is_resolved(path) and set(path) <= set(_URL_CHARS + "./"),
)


def path_language(glob: PathGlob) -> Atom:
    return language(glob.source, glob.pattern, glob.matches)


def find_path(inside: Sequence[Atom], outside: Sequence[Atom], work: Work) -> str | None:
    """In the form that `PathGlob` matches."""
    return find_text(inside or [_FILE_PATHS], outside, work, _FILE_PATHS)


def path_text(name: str, workspace: str) -> str:
    """Write a path as a person would: relative if it is inside the workspace."""
    folder = workspace.rstrip("/")
    if name == folder:
        return "."
    if not name.startswith(folder + "/"):
        return name or "/"
    relative = name[len(folder) + 1 :]
    return "./" + relative if relative.startswith("~") else relative


def find_url(
    inside: Sequence[UrlGlob], outside: Sequence[UrlGlob], work: Work, unlike: Sequence[UrlGlob] = ()
) -> FetchEffect | None:
    """A URL that all of `inside` match and none of `outside` do, nor of `unlike` at any scheme or port."""
    for glob in inside:
        origin = (glob.scheme, typical_host(glob, [*outside, *unlike]), glob.port)
        if all(other.serves(*origin) for other in inside):
            rivals = [other for other in outside if other.serves(*origin)]
            rivals += [other for other in unlike if other.resembles(origin[1])]
            path = find_text([*map(_url_language, inside)], [*map(_url_language, rivals)], work, _URL_PATHS)
            if path is not None:
                return FetchEffect(kind="fetch", scheme=glob.scheme, host=origin[1], port=glob.port, path=path)
    return None


def _url_language(glob: UrlGlob) -> Atom:
    return language(glob.source, glob.pattern, glob.matches)


def typical_host(glob: UrlGlob, others: Sequence[UrlGlob]) -> str:
    """A host of the pattern that the others match only if they match all its hosts."""
    if not glob.host.startswith("*"):
        return glob.host
    taken = {label for other in others for label in other.host.split(".")}
    labels = chain(string.ascii_lowercase, (f"a{number}" for number in count()))
    fresh = next(label for label in labels if label not in taken)
    if glob.host != "*":
        return fresh + glob.host[1:]
    return f"{fresh}.{fresh if 'example' in taken else 'example'}"


def url_text(url: FetchEffect) -> str:
    return f"{url.scheme}://{url.host}{'' if url.port is None else f':{url.port}'}{url.path}"


class PathReadings:
    """Reads text as if no symlink were on its way. Each plan in a lineage still judges the real path of each call."""

    def __init__(self, workspace: str) -> None:
        self.workspace = workspace

    def get(self, text: str) -> PathEffect | None:
        if not text or "\0" in text or text.startswith("~"):
            return None
        names: list[str] = []
        for name in (text if text.startswith("/") else f"{self.workspace}/{text}").split("/"):
            if name == "..":
                del names[-1:]
            elif name not in ("", "."):
                names.append(name)
        return PathEffect(kind="read", path="/" + "/".join(names))


class UrlReadings:
    """Reads only URLs that WHATWG leaves as they are written, and those that were written from a reading."""

    def __init__(self) -> None:
        self.written: dict[str, FetchEffect] = {}

    def write(self, url: FetchEffect) -> str:
        self.written[text := url_text(url)] = url
        return text

    def get(self, text: str) -> FetchEffect | None:
        if ":" not in text or text in self.written:
            return self.written.get(text)
        found = _PLAIN_URL.fullmatch(text)
        if found is None or "xn--" in found[2] or len(found[2]) > _LONGEST_HOST or _DOTS.search(found[4] or ""):
            raise Undecided(f"{shown(text)} cannot be compared with a `url` pattern. Write it as {{url: …}}")
        scheme, host, port, path = found.groups()
        explicit = int(port) if port and int(port) != DEFAULT_PORTS[scheme] else None
        return FetchEffect(kind="fetch", scheme=scheme, host=host, port=explicit, path=path or "/")
