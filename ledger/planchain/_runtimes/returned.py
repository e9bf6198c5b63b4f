"""A tool's own return value, out of what MCP wraps it in. A source's paths start there."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any


def from_mcp(result: Any) -> object:
    """Takes a whole result, its content, or its structured content as JSON text."""
    if isinstance(result, str) and isinstance(structured := _parsed(result), dict):
        return from_parts(structured, [])
    if isinstance(result, Mapping) and ("content" in result or "structuredContent" in result):
        return from_parts(result.get("structuredContent"), result.get("content"))
    return from_parts(None, result)


def from_parts(structured: object, content: object) -> object:
    """The structured content if there is any, else the text, or a list where there are several texts."""
    blocks = content if isinstance(content, list) else [content]
    texts = [block.get("text") if isinstance(block, Mapping) else block for block in blocks]
    values = [_parsed(text) for text in texts if isinstance(text, str)]
    value = values[0] if len(values) == 1 else values
    # The Python SDKs put what is no object under `result`, and send the value itself as the text.
    if isinstance(structured, Mapping) and structured.keys() == {"result"} and structured != value:
        return structured["result"]
    return value if structured is None else structured


def _parsed(text: str) -> object:
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(text), dict | list):
            return value
    return text
