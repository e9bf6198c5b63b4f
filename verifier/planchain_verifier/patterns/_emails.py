"""Globs over exactly one plain mail address."""

import re
from functools import lru_cache

from planchain_schemas.errors import Malformed

from ._globs import split_glob
from ._patterns import Char, Pattern, Repeat, either, joined, matcher, respell, shown

# Left out: what separates, quotes or comments addresses, and `%`, `!` and `?`, by which one can carry another.
_LABEL = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
_LOCAL = _LABEL + "._+'=#&$/~"

_local, _label = Char(_LOCAL, only=True), Char(_LABEL, only=True)
ADDRESS: Pattern = (_local, Repeat(_local), "@", _label, Repeat(_label), Repeat(".", _label, Repeat(_label)))
_ADDRESS = re.compile(rf"[{re.escape(_LOCAL)}]++@[{_LABEL}]++(?:\.[{_LABEL}]++)*+")


def is_address(text: str) -> bool:
    return _ADDRESS.fullmatch(text) is not None


class EmailGlob:
    def __init__(self, glob: str) -> None:
        if not glob.isascii():
            raise Malformed(f"the email pattern {shown(glob)} is not ASCII. Write its domain in the `xn--` form")
        self.source = glob
        self.halves: list[tuple[Pattern, Pattern]] = []  # before and after the `@`
        for parts in split_glob("*@*" if glob == "*" else glob, "@"):
            if len(parts) != 2 or not all(parts):
                raise Malformed(f"{shown(glob)} is not an email pattern. Write it like `*@example.com`")
            self.halves.append((parts[0], respell(parts[1], str.lower)))
        pattern = either([joined([*local, "@", *domain]) for local, domain in self.halves])
        self._matches, self._resembles = matcher(pattern), matcher(respell(pattern, str.lower))

    def strict(self, text: str) -> bool:
        return is_address(text) and self.fits(text)

    def loose(self, text: str) -> bool:
        return not is_address(text) or self.resembles(text)

    def fits(self, address: str) -> bool:
        local, at, domain = address.rpartition("@")
        return self._matches(local + at + domain.lower())

    def resembles(self, address: str) -> bool:
        """Most mail servers ignore case before the `@` too."""
        return self._resembles(address.lower())


email_glob = lru_cache(maxsize=1024)(EmailGlob)
