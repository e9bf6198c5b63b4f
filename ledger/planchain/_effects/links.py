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
    r"(?:\b(?:https?|ftp|wss?):[/\\]*+|[/\\]{2}(?![/\\]))(?P<authority>[^\s/?#<>\"]++)"
    r"(?:(?![/\\]{2}|https?:)[^\s<>\"'`()\[\]|])*+",
    re.IGNORECASE,
)
# An HTML attribute, or Markdown's `(<…>)`. Neither ends at white space, and a browser drops line breaks from both.
_QUOTED = re.compile(r"""(?==\s*+(?:"([^"]*+)"|'([^']*+)')|[(:]\s*+<([^<>]*+)>)""")
_BREAKS = re.compile(r"[\t\n\r]")
_CONTROLS = "".join(map(chr, range(33)))
_ENDS_A_BARE_LINK = re.compile(r'[\s<>"]')
_PATH = re.compile(r"(?<=[^:/])[/?#].*")
_NAME = re.compile(r"[\w.-]++")
_AFTER_A_HOST = re.compile(r"[()\[\]{}'`*,;!|\xab\xbb\u2013\u2014\u2018-\u201f\u3001\u3008-\u3011]")
_BEFORE_A_DOMAIN = re.compile(r"@\w")
_AFTER_A_LINKS_HOST = re.compile(r"/|:[0-9]|[?#]\w")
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
    # How a server would read the path is no matter here.
    plain = _PATH.sub(lambda path: path[0].replace("%", "").replace(";", ""), url, count=1)
    return (read_url(plain if _SCHEME.match(url) else f"https://{plain}").host.rstrip("."),)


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
    names = {name.rstrip(".:_~") for name in (*authorities, *_bare_names(rest), *_read_otherwise(text))}
    return tuple(sorted({host_of(f"https://{name}")[0] for name in names if name}))


def _read_otherwise(text: str) -> Iterator[str]:
    """Programs disagree on where a link's host ends, so it counts as far as any of them would read."""
    for link in _LINK.finditer(text):  # by one that undoes no escape
        _authority(link["authority"])
        yield from _bare_names(link["authority"])
    for quoted in _QUOTED.finditer(text):
        value = _BREAKS.sub("", _unescaped(quoted[quoted.lastindex or 0])).strip(_CONTROLS)
        if start := _LINK.match(_ENDS_A_BARE_LINK.sub(",", value)):
            yield from (_authority(start["authority"]), *_bare_names(start["authority"]))


def _unescaped(text: str) -> str:
    try:
        return html.unescape(text)
    except ValueError:
        raise Malformed("a character reference is too long") from None


def _as_shown(text: str) -> str:
    text = _MARKDOWN_ESCAPE.sub("", _unescaped(text))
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
        is_mailbox = _BEFORE_A_DOMAIN.match(text, end)
        is_mail_domain = (
            start > 1
            and text[start - 1] == "@"
            and text[start - 2].isalnum()
            and not _AFTER_A_LINKS_HOST.match(text, end)
        )
        if not (is_mailbox or is_mail_domain):
            yield from filter(_could_be_host, (name.strip("._-") for name in found[0].split("..")))


def _could_be_host(name: str) -> bool:
    _, dot, ending = name.rpartition(".")
    is_domain = len(ending) > 1 and ending[0].isalpha() and not _FILE_ENDINGS.fullmatch(ending.lower())
    return bool(dot and (is_domain or _IPV4.fullmatch(name)))
