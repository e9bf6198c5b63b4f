"""Patterns over URLs, which the ledger has already read as WHATWG does."""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from planchain_schemas.effects import FetchEffect
from planchain_schemas.errors import Malformed

from ._globs import from_segments, parse_glob, split_glob
from ._patterns import STARS, Matcher, Pattern, either, matcher, respell, shown

DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}

_FORM = re.compile(
    r"([a-z][a-z0-9+.-]*)://(\*|\[[0-9a-f:.]+\]|(?:\*\.)?[a-z0-9_~!$&'()+;=.-]+)(?::([0-9]{1,5}))?(/.*)", re.DOTALL
)
_SLASHES = re.compile("//+")
_MAPPED_IPV4 = re.compile(r"\[::ffff:([0-9a-f]{1,4}):([0-9a-f]{1,4})\]")


class UrlParts(NamedTuple):
    scheme: str
    host: str  # may be `*`, or start with `*.`
    port: int | None  # None for the scheme's default
    path: str  # a glob


def split_url_pattern(pattern: str) -> UrlParts:
    found = _FORM.fullmatch(pattern)
    if found is None or int(found[3] or 0) > 65535:
        raise Malformed(
            f"{shown(pattern)} is not a URL pattern. Write it like `https://*.example.com/docs/**`:"
            " a host may be `*` or start with `*.`, and has no other wildcard"
        )
    scheme, host, port, path = found.groups()
    parse_glob(path)
    return UrlParts(scheme, host, None if port is None or int(port) == DEFAULT_PORTS.get(scheme) else int(port), path)


class UrlGlob:
    def __init__(self, pattern: str) -> None:
        self.source = pattern
        self.scheme, self.host, self.port, path = split_url_pattern(pattern)
        self._layouts = [segments[1:] for segments in split_glob(path, "/")]
        self.pattern = either([from_segments(segments) for segments in self._layouts])  # of the path
        self.matches = matcher(self.pattern)

    def serves(self, scheme: str, host: str, port: int | None) -> bool:
        """Whether the origin fits strictly."""
        if scheme != self.scheme or port != self.port:
            return False
        if self.host.startswith("*."):
            return host.endswith(self.host[1:]) and not host.startswith(".") and ".." not in host
        return host == self.host or self.host == "*"

    def resembles(self, host: str) -> bool:
        """Whether the host fits loosely."""
        ours, theirs = _plain_host(self.host), _plain_host(host)
        return theirs.endswith(ours[1:]) if ours.startswith("*") else theirs == ours

    def strict(self, effect: FetchEffect) -> bool:
        if not self.serves(effect.scheme, effect.host, effect.port):
            return False
        return [(STARS,)] in self._layouts if effect.every_path else self.matches(effect.path)

    def loose(self, effect: FetchEffect) -> bool:
        if not self.resembles(effect.host):
            return False
        return effect.every_path or self.matches(effect.path) or self._matches_plain(_plain(effect.path))

    @cached_property
    def loose_pattern(self) -> Pattern:
        return respell(either([from_segments(segments, loose=True) for segments in self._layouts]), _plain)

    @cached_property
    def _matches_plain(self) -> Matcher:
        return matcher(self.loose_pattern)


url_glob = lru_cache(maxsize=4096)(UrlGlob)


def _plain_host(host: str) -> str:
    """An IPv4 address that is written as IPv6 reaches the same machine."""
    name = host.rstrip(".").lower()
    if mapped := _MAPPED_IPV4.fullmatch(name):
        return ".".join(str(byte) for half in mapped.groups() for byte in divmod(int(half, 16), 256))
    return name


def _plain(path: str) -> str:
    return _SLASHES.sub("/", unquote(path))
