"""A server of both eras that starts at once. It appends each refund to the file that it is given."""

import json
import os
import sys

REFUND = {"name": "refund", "inputSchema": {"type": "object", "properties": {"amount": {"type": "number"}}}}
KEPT = {"cacheScope": "public", "ttlMs": 60_000}


def call(name, arguments):
    if name == "crash":
        sys.exit(7)
    if name == "surroundings":
        print("a stray line", flush=True)
        return json.dumps({"folder": os.getcwd(), "variables": sorted(os.environ), "pid": os.getpid()})
    with open(sys.argv[1], "a") as effects:
        effects.write(f"{arguments['amount']}\n")
    return f"refunded {arguments['amount']}"


def answer(method, params):
    if method == "initialize":
        about = {"name": "till", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **KEPT}
    if method == "tools/list":
        return {"tools": [REFUND], **KEPT}
    return {"content": [{"type": "text", "text": call(params["name"], params.get("arguments"))}]}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = {"resultType": "complete", **answer(request["method"], request.get("params"))}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
