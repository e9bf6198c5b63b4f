"""JSON-RPC as MCP uses it, in both eras: `initialize` up to 2025-11-25, and `_meta` on each request from 2026-07-28.

A server is sent the message as it was parsed here, never the client's bytes.
"""

import json
from collections.abc import Collection, Iterable
from typing import Any

from planchain._runtimes.gate import read_arguments
from planchain_schemas.errors import Malformed
from planchain_verifier.explain import printable

Json = dict[str, Any]

MAX_MESSAGE_BYTES = 128 * 2**20  # the largest arguments that a ledger takes, with room for JSON's escapes
TOO_LARGE = f"the message is larger than {MAX_MESSAGE_BYTES // 2**20} MiB"

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INTERNAL_ERROR = -32700, -32600, -32601, -32603
HEADER_MISMATCH = -32020
NOT_ALLOWED = 403  # outside the range that JSON-RPC and MCP reserve

CALL, READ, PROMPT = "tools/call", "resources/read", "prompts/get"
JUDGED = (CALL, READ, PROMPT)  # a prompt may hold any of the server's resources
META = "io.modelcontextprotocol/"

_MEMBERS = ("jsonrpc", "id", "method", "params", "result", "error")
_PARAMS = ("name", "arguments", "uri", "task", "requestState", "inputResponses", "_meta")


class Rejected(Malformed):
    """`message` is what could be read all the same: enough to answer and to log, and never to forward."""

    def __init__(self, cause: str, message: Json | None = None, code: int = INVALID_REQUEST) -> None:
        super().__init__(cause)
        self.message, self.code = message or {}, code


def parse(data: bytes) -> Json:
    """A client's message, unless two servers could read it differently."""
    try:
        text = data.decode()
        message = read_arguments(text)
        lenient = json.loads(text) if isinstance(message, Malformed) else message
    except (ValueError, RecursionError) as error:
        raise Rejected(f"the message is not JSON in UTF-8: {error}", code=PARSE_ERROR) from None
    if not isinstance(lenient, dict):
        raise Rejected("a message must be one JSON object, and batches are refused")
    try:
        if isinstance(message, Malformed):
            raise message
        _check_envelope(message)
    except Malformed as error:
        raise Rejected(str(error), lenient) from None
    return message


def _check_envelope(message: Json) -> None:
    check_case(message, _MEMBERS)
    if message.get("jsonrpc") != "2.0" or sum(key in message for key in ("method", "result", "error")) != 1:
        raise Malformed("a message must be a request, a notification or a response of JSON-RPC 2.0")
    if "method" in message:
        method, params = message["method"], message.get("params")
        if not isinstance(method, str) or not isinstance(params, dict | None):
            raise Malformed("`method` must be text, and `params` an object")
        check_case([method], JUDGED)
        if ("id" in message or method in JUDGED) and not is_id(message.get("id")):
            raise Malformed("a request needs an id, which is text or an integer")
        if method in JUDGED:
            check_case(params or (), _PARAMS)
    try:
        encode(message)
    except (ValueError, RecursionError):
        raise Malformed("the message holds NaN or an infinity, or is nested too deeply") from None


def check_case(keys: Iterable[str], known: Collection[str]) -> None:
    """Go's decoder takes `Path` for `path`, so the server would act on a value that nobody judged."""
    spellings = {name.casefold(): name for name in known}
    for key in keys:
        if key not in known and (meant := spellings.setdefault(key.casefold(), key)) != key:
            raise Malformed(f"{printable(key, 100)!r} differs from {printable(meant, 100)!r} only in letter case")


def is_id(value: object) -> bool:
    return type(value) in (str, int)


def encode(message: Json) -> bytes:
    """One line of ASCII."""
    return json.dumps(message, allow_nan=False, separators=(",", ":")).encode()


def member(value: object, *path: str) -> Json:
    """The object at this path, or an empty one."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def is_modern(request: Json) -> bool:
    return f"{META}protocolVersion" in member(request, "params", "_meta")


def answer(request: Json, result: Json) -> Json:
    kind = {"resultType": "complete"} if is_modern(request) else {}
    return {"jsonrpc": "2.0", "id": request["id"], "result": kind | result}


def failure(request: Json, code: int, text: str) -> Json:
    request_id = request.get("id") if "method" in request and is_id(request.get("id")) else None
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}}


def tool_text(request: Json, text: str, *, failed: bool = True) -> Json:
    """Text for the model. A resource or a task has no place for it but the error."""
    if request["method"] != CALL or member(request, "params").get("task") is not None:
        return failure(request, NOT_ALLOWED, text)
    return answer(request, {"content": [{"type": "text", "text": text}], "isError": failed})
