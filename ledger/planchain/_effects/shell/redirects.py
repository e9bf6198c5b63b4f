"""The file effects of redirections."""

import re

from planchain._effects.files import Kind
from planchain._effects.findings import Unreadable

from .globs import expand_globs
from .invocation import Site
from .syntax import Redirect
from .words import Glob, Value

_DUPLICATE = re.compile(r"([0-9]{1,9})-?")
_PLAIN = re.compile(r"(?![0-9]+-?$)[\w./-]*[\w./]")
_SOCKET = ("/dev/tcp/", "/dev/udp/")


def descriptor_of(redirect: Redirect) -> int:
    return redirect.descriptor if redirect.descriptor is not None else 0 if redirect.operator.startswith("<") else 1


def apply_redirect(redirect: Redirect, target: Value, site: Site) -> None:
    descriptor = descriptor_of(redirect)
    if redirect.operator in ("<&", ">&"):
        if target == "-":
            return
        if isinstance(target, str) and (source := _DUPLICATE.fullmatch(target)):
            # /dev/stdin and /dev/stdout reopen a descriptor's file, so input and output must not trade places.
            if (descriptor == 0) != (int(source[1]) == 0):
                raise Unreadable("copying a descriptor to or from standard input is not understood; name the file")
            return
        # bash expands the word after `>&` a second time.
        if (descriptor, redirect.operator) != (1, ">&") or not isinstance(target, str) or not _PLAIN.fullmatch(target):
            raise Unreadable(f"`{redirect.operator}` is not understood before this word; write `> file 2>&1`")
    kinds: list[Kind] = []
    if redirect.operator.startswith("<") or descriptor == 0:
        kinds.append("read")
    if redirect.operator != "<" or descriptor != 0:
        kinds.append("write")
    values = expand_globs([target], site.directory, site.files)
    if isinstance(target, Glob):  # `sh` does not expand it here
        values.append(target.text)
    for value in values:
        if isinstance(value, str) and value.startswith(_SOCKET):
            raise Unreadable("a redirection to /dev/tcp or /dev/udp opens a connection; use `curl`")
        for kind in kinds:
            site.use(kind, value)
