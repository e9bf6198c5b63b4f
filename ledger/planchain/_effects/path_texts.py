"""Some tools tidy a path after Planchain has seen it, so each text that it may become counts."""

import re
from urllib.parse import unquote

_OUTER_SPACE = re.compile(r"\A[\s\ufeff]+|(?<![\s\ufeff])[\s\ufeff]+\Z")  # what JavaScript's `trim` removes
_BEFORE_A_PATH = re.compile(r"\A(@[/\\]*|file://(localhost)?)")


def as_tools_read(text: str, *, decoded: bool) -> list[str]:
    texts = [text, _OUTER_SPACE.sub("", text) or "."] if text else [text]
    if decoded:
        texts += [_BEFORE_A_PATH.sub("", text) or text for text in texts]
        texts += [unquote(text) for text in texts]
    return list(dict.fromkeys(texts))
