"""An MCP server for the coding agents' tests: `refund` appends to the file that it is given, and `prompt` plays the
person at Claude Code's permission prompt, with the answer that is kept in a file beside that one."""

import json
import sys
from pathlib import Path

TOOLS = {"refund": {"amount": {"type": "integer"}}, "prompt": {"tool_name": {"type": "string"}, "input": {}}}


def call(name, arguments, effects):
    if name == "refund":
        with effects.open("a") as file:
            file.write(f"{arguments['amount']}\n")
        return f"refunded {arguments['amount']}"
    return json.dumps({"updatedInput": arguments["input"]} | json.loads(effects.with_name("answer").read_text()))


def answer(method, params, effects):
    if method == "initialize":
        server = {"name": "shop", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/list":
        schemas = {name: {"type": "object", "properties": fields} for name, fields in TOOLS.items()}
        return {"tools": [{"name": name, "description": name, "inputSchema": schemas[name]} for name in TOOLS]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": call(params["name"], params["arguments"], effects)}]}
    return None


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answer(request["method"], request.get("params"), Path(sys.argv[1]))
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
