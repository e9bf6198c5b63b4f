"""Message by message, with the test playing both the client and the server."""

import itertools
import json

from planchain._runtimes.gate import Gate
from planchain._runtimes.mcp.connection import Connection, Outgoing
from planchain._runtimes.mcp.gateway import Gateway
from planchain._runtimes.mcp.messages import Rejected, parse

META = "io.modelcontextprotocol/"
MODERN = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {"elicitation": {}}}
DONE = {"content": [{"type": "text", "text": "done"}]}
NEEDS_INPUT = {"resultType": "input_required", "requestState": "the server's"}
YES = {"action": "accept", "content": {"approve": True}}
CALL = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund","arguments":{"amount":5}}}'


class Wire:
    def __init__(self, stage, **options):
        self.stage, self.ids = stage, itertools.count(1)
        self.gateway = Gateway(Gate(stage.run, "mcp"), **options)
        self.connection = Connection(self.gateway)

    def send(self, message):
        try:
            data = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", **message}).encode()
            return self.connection.from_client(parse(data))
        except Rejected as rejected:
            return Outgoing([self.connection.reject(rejected)])

    def request(self, method, **params):
        return self.send({"id": next(self.ids), "method": method, "params": params})

    def call(self, tool, arguments, **params):
        return self.request("tools/call", name=tool, arguments=arguments, **params)

    def refund(self, amount, **params):
        return self.call("refund", {"amount": amount}, **{"_meta": MODERN, **params})

    def serve(self, outgoing, result=None, **more):
        response = {"jsonrpc": "2.0", "id": outgoing.to_server["id"], **(more or {"result": result})}
        return json.loads(self.connection.from_server(json.dumps(response).encode()))

    def list(self, *names, **schemas):
        tools = [{"name": name, "inputSchema": schemas.get(name, {})} for name in (*names, *schemas)]
        listed = self.serve(self.request("tools/list"), {"tools": tools})["result"]["tools"]
        return [tool["name"] for tool in listed if not tool["name"].startswith("plan_")]


def refusal(outgoing):
    assert outgoing.to_server is None
    return json.dumps(outgoing.to_client[-1])


def state_of(outgoing):
    assert outgoing.to_server is None
    return outgoing.to_client[0]["result"]["requestState"]
