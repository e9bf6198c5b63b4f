"""The tool calls in a Chat Completions, Responses or Messages result, and the form that each wants its answers in."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from planchain._errors import PlanchainError
from planchain._runtimes.costs import Tokens
from planchain._runtimes.gate import read_arguments
from planchain_schemas.errors import Malformed

from ._unjudged import warn_unjudged

Json = dict[str, Any]
_BUILT_IN = "it is one of the provider's built-in tools, which this loop does not run"


class Result(NamedTuple):
    text: str
    failed: bool = False


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Json | Malformed
    kind: str

    def reply(self, result: Result) -> Json:
        if self.kind == "tool_use":
            return {"type": "tool_result", "tool_use_id": self.id, "content": result.text, "is_error": result.failed}
        if self.kind.endswith("_call"):
            return {"type": f"{self.kind}_output", "call_id": self.id, "output": result.text}
        return {"role": "tool", "tool_call_id": self.id, "content": result.text}


class Turn(NamedTuple):
    model: str | None
    tokens: Tokens
    calls: list[ToolCall]

    def reply(self, results: list[Result]) -> list[Json]:
        items = [call.reply(result) for call, result in zip(self.calls, results, strict=True)]
        return [{"role": "user", "content": items}] if items and self.calls[0].kind == "tool_use" else items


def read_turn(response: Any) -> Turn:
    fields = response.model_dump(warnings=False) if hasattr(response, "model_dump") else response
    kind = (fields.get("object") or fields.get("type")) if isinstance(fields, Mapping) else None
    read = {"chat.completion": _chat, "response": _responses, "message": _messages}.get(str(kind))
    if read is None:
        raise PlanchainError(
            f"give a whole Chat Completions, Responses or Messages result, not {type(response).__name__}; "
            "of a stream, give its final result"
        )
    try:
        return read(fields)
    except (LookupError, TypeError, AttributeError) as error:
        raise PlanchainError(f"this {kind} is not in the form that its API documents: {error!r}") from error


def _chat(response: Json) -> Turn:
    if len(response["choices"]) != 1:
        raise PlanchainError(f"the completion has {len(response['choices'])} choices; keep the one whose calls to run")
    message = response["choices"][0]["message"]
    if message.get("function_call"):
        raise PlanchainError("the completion has a `function_call`; offer the functions as `tools`")
    calls = [_openai_call(call["id"], call[call["type"]], call["type"]) for call in message.get("tool_calls") or ()]
    return Turn(response.get("model"), _openai_tokens(response), calls)


def _responses(response: Json) -> Turn:
    calls = []
    for item in response["output"]:
        if item["type"] in ("function_call", "custom_tool_call"):
            calls.append(_openai_call(item["call_id"], item, item["type"]))
        elif item["type"].endswith(("_call", "_approval_request")) and item["type"] != "tool_search_call":
            warn_unjudged(item.get("name") or item["type"], _BUILT_IN)
    return Turn(response.get("model"), _openai_tokens(response), calls)


def _messages(response: Json) -> Turn:
    calls = []
    for block in response["content"]:
        if block["type"] == "tool_use":
            cut = response.get("stop_reason") == "max_tokens" and block is response["content"][-1]
            # Half of a call's input still parses, and would run.
            arguments = Malformed("the call was cut off by `max_tokens`") if cut else _copied(block["input"])
            calls.append(ToolCall(block["id"], block["name"], arguments, block["type"]))
        elif block["type"].endswith("_tool_use"):
            warn_unjudged(block["name"], _BUILT_IN)
    usage = response.get("usage") or {}
    cached, output = usage.get("cache_read_input_tokens") or 0, usage.get("output_tokens") or 0
    uncached = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0)
    tokens = Tokens(uncached + cached + output, output, cached)
    return Turn(response.get("model"), tokens, calls)


def _openai_tokens(response: Json) -> Tokens:
    usage = response.get("usage") or {}
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    output = usage.get("completion_tokens", usage.get("output_tokens"))
    return Tokens(usage.get("total_tokens") or 0, output, details.get("cached_tokens") or 0)


def _openai_call(call_id: str, call: Json, kind: str) -> ToolCall:
    name = ".".join(filter(None, (call.get("namespace"), call["name"])))
    arguments = {"input": call["input"]} if kind.startswith("custom") else read_arguments(call["arguments"])
    return ToolCall(call_id, name, arguments, kind)


def _copied(arguments: object) -> Json | Malformed:
    """The caller keeps the response, and a tool must not change it."""
    return read_arguments(json.dumps(arguments))
