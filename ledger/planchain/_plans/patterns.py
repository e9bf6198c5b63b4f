"""Path, URL and shell patterns: from what people type to the one form that is signed."""

import os
import re
from urllib.parse import quote

from planchain._effects.limits import MAX_AUTHORITY
from planchain_verifier.patterns import DEFAULT_PORTS, escape_glob

from .node import Node, code

_URL = re.compile(
    r"(?:(?P<scheme>[^:/]*)://)?(?P<host>\[[^/\]]*\]|[^/:]*)(?::(?P<port>[^/]*))?(?P<path>/.*)?", re.DOTALL
)
_KEPT_IN_URL_PATH = "!$%&'()*+,-./:;=?@[\\]_{|}~"  # what WHATWG leaves alone, and the glob's own characters
_SHELL_PIECE = re.compile(
    r"""(?P<space>[ \t]+|\\\n)|\\(?P<escaped>.)|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*+)"|"""
    r"""(?P<operator>[;&|<>\n]+)|(?P<bare>[^ \t\n;&|<>'"\\]+)|(?P<unclosed>.)""",
    re.DOTALL,
)


def path_glob(node: Node, text: str, home: str | None) -> str:
    if not text:
        raise node.error("the pattern is empty", 'write "**" for the whole workspace')
    if text.startswith("~"):
        if text != "~" and not text.startswith("~/"):
            raise node.error(f"{code(text)} names another user's home", "write the whole path, or start it with `./`")
        if home is None:
            raise node.error("the home folder is not known", "write the whole path")
        text = escape_glob(os.path.realpath(home)) + text[1:]
    segments = [segment for segment in text.split("/") if segment not in ("", ".")]
    if text.endswith("/") and segments and segments[-1] != "**":
        segments.append("**")  # as in .gitignore: the folder and all that is in it
    return "/" * text.startswith("/") + "/".join(segments) or "."


def url_pattern(node: Node, text: str) -> str:
    if "#" in text or re.search(r"\?[^?=]*=", text):
        raise node.error(f"{code(text)} has a query or a fragment", "leave it out: any query is allowed")
    parts = _URL.fullmatch(text.strip())
    if parts is None or not parts["host"]:
        raise node.error(f"{code(text)} has no host", "write it as docs.example or https://docs.example/guide/**")
    if "@" in parts["host"] + (parts["port"] or ""):
        raise node.error(f"{code(text)} holds credentials", "leave them out")
    scheme = (parts["scheme"] or "https").lower()
    port = parts["port"] or ""
    if re.fullmatch("[0-9]{1,5}", port):
        port = "" if int(port) == DEFAULT_PORTS.get(scheme) else str(int(port))
    path = quote(parts["path"] or "/**", safe=_KEPT_IN_URL_PATH)
    return f"{scheme}://{_host(node, parts['host'])}{port and ':'}{port}{path}"


def _host(node: Node, host: str) -> str:
    from ada_url import URL

    if host == "*":
        return host
    if len(host) > MAX_AUTHORITY:
        raise node.error(f"{code(host)} is too long to be a host")
    name = host.removeprefix("*.")
    try:
        ascii_name: str = URL(f"https://{name}/").hostname
    except ValueError:
        ascii_name = ""
    if not ascii_name or re.search(r"[*?{}\\,\s]|^\.", name + ascii_name):
        hint = "write one host, `*.` and a domain for its subdomains, or `*` alone for any host"
        raise node.error(f"{code(host)} is not a host", hint)
    return host.removesuffix(name) + ascii_name


def shell_words(node: Node, text: str) -> tuple[str, ...]:
    """Quotes group words, and each word is a glob, so a backslash before a glob's own character has to survive."""
    words: list[list[str]] = [[]]
    for piece in _SHELL_PIECE.finditer(text.strip("\n")):
        kind = piece.lastgroup or ""
        if kind == "space":
            words.append([])
        elif kind == "unclosed":
            raise node.error(f"{code(text)} has a quote or a backslash that nothing closes")
        elif kind == "operator":
            hint = "a pattern is one command: list each command, and give redirections to `read` and `write`"
            raise node.error(f"{code(text)} holds {code(piece[kind])}", hint)
        elif kind == "bare" and not piece[kind].isprintable():
            hint = "type a plain space between words, or put 'quotes' around a word that has this character"
            raise node.error(f"{code(text)} holds a no-break space or another invisible character", hint)
        elif kind == "escaped":
            words[-1].append(piece[0] if piece[kind] in "\\*?{}," else piece[kind])
        else:
            words[-1].append(re.sub(r'(\\\\)|\\(["$`])', r"\1\2", piece[kind]) if kind == "double" else piece[kind])
    if not any(words):
        raise node.error("the pattern is empty", 'write "*" for any command')
    return tuple("".join(pieces) for pieces in words if pieces)
