"""The files that a Codex `apply_patch` text changes."""

import re

from .files import Files
from .findings import Unreadable, shown

# Codex trims a line before it looks for a header. A context line that looks like one is therefore counted too.
_HEADER = re.compile(r"^[^\S\n]*\*\*\* (Add File|Update File|Delete File|Move to): (.*)", re.MULTILINE)
_OTHER_MARKER = re.compile(r"^\*\*\* (?!(Begin|End) Patch|End of File|(Add|Update|Delete) File: |Move to: ).*", re.M)


def read_patch(text: str, directory: str, files: Files) -> None:
    updated = None
    headers = 0
    for header in _HEADER.finditer(text):
        headers += 1
        action = header[1]
        # Versions differ in whether they trim the name.
        for name in dict.fromkeys([header[2].removesuffix("\r"), header[2].rstrip(), header[2].strip()]):
            for path in files.spellings(name, directory):
                if action == "Delete File":
                    files.remove(path)
                else:
                    files.use("write", path)
        if action == "Move to" and updated is not None:
            for path in files.spellings(updated, directory):
                files.use("read", path)  # its content can be read under the new name
                if files.locate(path, follow=False).real != files.locate(path).real:
                    files.remove(path)
        updated = header[2].rstrip() if action == "Update File" else None
    if marker := _OTHER_MARKER.search(text):
        raise Unreadable(f"the patch line {shown(marker[0])} is not known; use Add File, Update File or Delete File")
    if not headers or "*** Begin Patch" not in text or "*** End Patch" not in text:
        raise Unreadable("a patch must name its files between `*** Begin Patch` and `*** End Patch`")
