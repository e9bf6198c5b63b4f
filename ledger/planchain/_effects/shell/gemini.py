"""Gemini CLI drops a leading `bash -c` and runs the whole rest, so there `bash -c cat .env` reads the file."""

import re
from collections.abc import Iterator

_MOST_DROPPED = 5
# Before a quoted script it does what bash would do.
_WRAPPER = re.compile(r"""[\s\ufeff]*(?:[^\s'"\\]*/)?(?:ba|z)?sh\s+-c\s+(?![\s'"+-])""", re.IGNORECASE)
_QUOTED_WRAPPER = re.compile(r"""\s*(?:[^\s'"\\]*/)?(?:ba|z)?sh\s+-c\s+(['"])(.*)\1\s*\Z""", re.IGNORECASE | re.DOTALL)


def stripped_lines(line: str) -> Iterator[str]:
    """What it may run in place of the line, where that is not what a shell would run."""
    for _ in range(_MOST_DROPPED):
        if wrapper := _WRAPPER.match(line):
            line = line[wrapper.end() :]
            if len(line.split(maxsplit=1)) > 1:
                yield line
        elif quoted := _QUOTED_WRAPPER.match(line):
            line = quoted[2]
        else:
            return
