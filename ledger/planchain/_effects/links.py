"""The hosts that a text leads to, for the constraints `host` and `links`. Whatever might be a link counts as one."""

import html
import re
import unicodedata
from collections.abc import Iterator

from planchain_schemas import Malformed

from .urls import read_url

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
# Browsers take `https:a.example` and `\\a.example` for links too. What follows the host is part of the same link.
_LINK = re.compile(
    r"(?:\b(?:https?|ftp|wss?):[/\\]*+|[/\\]{2,}+)(?P<authority>[^\s/?#<>\"]++)(?:(?![/\\]{2}|https?:)[^\s<>\"'`()\[\]|])*+",
    re.IGNORECASE,
)
_NAME = re.compile(r"[\w.-]++")
_AFTER_A_HOST = re.compile(r"[()\[\]{}'`*,;!|]")
_IPV4 = re.compile(r"[0-9]{1,3}(\.[0-9]{1,3}){3}")
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[.:-])")
_WIDE_DOT = re.compile(r"\u3002(?=[A-Za-z])")
# Endings of files that are no top-level domain. `md`, `py`, `sh` and `zip` are, so `notes.md` may be a link.
_FILE_ENDINGS = re.compile(
    r"cfg|css|csv|docx?|exe|gif|gz|html?|ini|ipynb|jpe?g|js|json|log|mp[34]|pdf|png|pptx?|svg|tar|toml|ts|tsv|txt|wav"
    r"|xlsx?|xml|ya?ml"
)


def host_of(url: str) -> tuple[str]:
    """Raises `Malformed` unless the text is one URL, with or without its scheme."""
    return (read_url(url if _SCHEME.match(url) else f"https://{url}").host.rstrip("."),)


def hosts_of_links(text: str) -> tuple[str, ...]:
    """Raises `Malformed` if a link has no certain host."""
    shown = _as_shown(text)
    authorities = [_authority(link["authority"]) for link in _LINK.finditer(shown)]
    # A host ends at a bracket, so what follows one is looked at again.
    rest = _LINK.sub(
        lambda link: (
            " " + link[0][link.start("authority") - link.start() :] if _AFTER_A_HOST.search(link["authority"]) else " "
        ),
        shown,
    )
    names = {name.rstrip(".:") for name in (*authorities, *_bare_names(rest))}
    return tuple(sorted({host_of(f"https://{name}")[0] for name in names if name}))


def _as_shown(text: str) -> str:
    text = _MARKDOWN_ESCAPE.sub("", html.unescape(text))
    if text.isascii():
        return text
    visible = "".join(unicodedata.normalize("NFKC", char) for char in text if unicodedata.category(char) != "Cf")
    return _WIDE_DOT.sub(".", visible)


def _authority(written: str) -> str:
    if "@" in written:
        raise Malformed("a link has credentials before its host")
    return written if written.startswith("[") else _AFTER_A_HOST.split(written, maxsplit=1)[0]


def _bare_names(text: str) -> Iterator[str]:
    for found in _NAME.finditer(text):
        start, end = found.span()
        is_mailbox = text[end : end + 1] == "@"
        is_mail_domain = (
            start > 1 and text[start - 1] == "@" and text[start - 2].isalnum() and text[end : end + 1] not in ("/", ":")
        )
        if not (is_mailbox or is_mail_domain):
            yield from filter(_could_be_host, (name.strip("._-") for name in found[0].split("..")))


def _could_be_host(name: str) -> bool:
    _, dot, ending = name.rpartition(".")
    is_domain = len(ending) > 1 and ending[0].isalpha() and not _FILE_ENDINGS.fullmatch(ending.lower())
    return bool(dot and (is_domain or _IPV4.fullmatch(name)))
