"""The server gets what was judged, and nothing that it could read another way."""

import json

import pytest

from planchain._runtimes.mcp import listing
from planchain._runtimes.mcp.connection import Outgoing
from runtimes.mcp.wire import CALL, refusal

AMBIGUOUS = {
    "batch": (b"[" + CALL + b"]", "batches"),
    "two messages": (CALL + b"\r" + CALL, "not JSON"),
    "utf-16": (CALL.decode().encode("utf-16"), "UTF-8"),
    "repeated argument": (CALL.replace(b'"amount":5', b'"amount":500,"amount":5'), "twice"),
    "repeated by escape": (CALL.replace(b'"amount":5', b'"amount":500,"\\u0061mount":5'), "twice"),
    "repeated method": (CALL[:-1] + b',"method":"ping"}', "twice"),
    "Method": (CALL.replace(b'"method"', b'"method":"ping","Method"'), "letter case"),
    "Method beside a result": (CALL.replace(b'"method"', b'"result":{},"Method"'), "letter case"),
    "method beside a result": (CALL.replace(b'"method"', b'"result":{},"method"'), "JSON-RPC"),
    "long s": (CALL.replace(b'"params"', '"param\u017f"'.encode()), "letter case"),
    "Name": (CALL.replace(b'"name"', b'"Name":"wipe","name"'), "letter case"),
    "Amount": (CALL.replace(b'"amount":5', b'"amount":5,"AMOUNT":500'), "letter case"),
    "Tools/Call": (CALL.replace(b"tools/call", b"Tools/Call"), "letter case"),
    "notification": (CALL.replace(b'"id":1,', b""), "needs an id"),
    "null id": (CALL.replace(b'"id":1', b'"id":null'), "needs an id"),
    "NaN": (CALL.replace(b":5", b":NaN"), "NaN"),
    "overflow": (CALL.replace(b":5", b":1e999"), "infinity"),
    "positional": (CALL.replace(b'{"name":"refund","arguments":{"amount":5}}', b'["refund"]'), "an object"),
    "arguments as text": (CALL.replace(b'{"amount":5}', b'"{}"'), "JSON object"),
    "name as a list": (CALL.replace(b'"refund"', b'["refund"]'), "must be text"),
    "a resource's name": (CALL.replace(b'"refund"', b'"resources/read"'), "kept for resources"),
    "deep": (CALL.replace(b":5", b":" + b"[" * 100_000 + b"]" * 100_000), "not JSON"),
}


@pytest.mark.parametrize(("data", "cause"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_what_two_servers_could_read_differently_reaches_none(wire, data, cause):
    wire = wire(allow={"call": {"*": "any"}})
    assert cause in refusal(wire.send(data))
    assert wire.stage.rows("action", "allow") == []
    assert wire.send(CALL).to_server == json.loads(CALL)


def test_an_unreadable_call_is_logged_and_explained_to_the_model(wire):
    wire = wire()
    (answer,) = wire.send(AMBIGUOUS["repeated argument"][0]).to_client
    assert (answer["id"], answer["result"]["isError"]) == (1, True)
    assert [row.tool for row in wire.stage.rows("action", "deny")] == ["refund"]


def test_the_server_gets_the_number_that_was_judged(wire):
    outgoing = wire().send(CALL.replace(b":5", b":50.00000000000000000001"))
    assert json.dumps(outgoing.to_server["params"]["arguments"]) == '{"amount": 50.0}'


def test_a_key_in_another_case_cannot_slip_past_a_deny_rule(wire):
    deny = {"call": {"push": [{"force": True}, {"options": {"fields": {"mirror": True}}}]}}
    wire = wire(allow={"call": {"push": "any"}}, deny=deny)
    assert "letter case" in refusal(wire.call("push", {"Force": True}))
    wire.list(
        push={
            "properties": {"force": {}, "options": {"$ref": "#/$defs/o"}},
            "$defs": {"o": {"properties": {"mirror": {}}}},
        }
    )
    assert "letter case" in refusal(wire.call("push", {"options": {"Mirror": True}}))
    assert wire.call("push", {"env": {"http_proxy": "a", "HTTP_PROXY": "a"}}).to_server


def test_text_that_a_server_may_unpack_is_refused_only_where_the_plan_reads_it(wire):
    wire = wire(allow={"call": {"mail": "any"}}, deny={"call": {"mail": {"to": "eve"}}})
    for text in ('["eve"]', ' {"a": 1}', "null"):
        assert "holds JSON" in refusal(wire.call("mail", {"to": text}))
    assert wire.call("mail", {"to": "[ann]", "body": '["eve"]'}).to_server
    wire.list(mail={"properties": {"to": {"type": "string"}}})
    assert wire.call("mail", {"to": '["eve"]'}).to_server


def test_each_path_that_the_plan_reads_is_forwarded_in_full(wire):
    tools = {
        "copy": {"read": "sources", "write": {"arg": "to", "default": "out"}},
        "add": {"directory": "repo", "read": "files"},
    }
    wire = wire(tools=tools, allow={"read": "**", "write": "**", "call": {"log": {"repo": {"path": "."}, "*": "any"}}})
    work = str(wire.stage.workspace)

    def forwarded(tool, **arguments):
        return wire.call(tool, arguments).to_server["params"]["arguments"]

    assert forwarded("copy", sources=["a", f"{work}/b"]) == {"sources": [f"{work}/a", f"{work}/b"], "to": f"{work}/out"}
    assert forwarded("add", repo="lib", files=["a"]) == {"repo": f"{work}/lib", "files": ["a"]}
    assert forwarded("log", repo=".", grep=".") == {"repo": work, "grep": "."}
    assert "full path" in refusal(wire.call("copy", {"sources": "~/a"}))


def test_everything_else_passes_through_untouched(wire):
    wire = wire()
    for message in (
        {"id": 1, "method": "completion/complete", "params": {"ref": {}}},
        {"id": "two", "method": "vendor/custom"},
        {"method": "notifications/progress", "params": {"progress": 1}},
        {"id": 1, "result": {"roots": []}},
    ):
        assert wire.send(message) == Outgoing(to_server={"jsonrpc": "2.0", **message})
    for data in (b'{"id": 1, "method": "roots/list"}', b'{"id": 1, "result": {"exact": 0.10000000000000000001}}'):
        assert wire.connection.from_server(data) == data
    assert wire.stage.rows("action") == []


@pytest.mark.parametrize("key", ["claudecode/toolUseId", "callId"])
def test_the_clients_own_call_id_is_logged(wire, key):
    wire = wire()
    wire.refund(5, _meta={key: "call_7"})
    assert wire.stage.records("action")[0].context == {"runtime": "mcp", "call_id": "call_7"}


def test_a_fault_of_ours_blocks(wire, monkeypatch):
    wire = wire()
    monkeypatch.setattr("planchain._runtimes.mcp.gateway.tool_subject", lambda *_: 1 / 0)
    assert "Not run" in refusal(wire.refund(5))
    monkeypatch.setattr(listing, "can_ever_run", lambda *_: 1 / 0)
    assert "error" in wire.serve(wire.request("tools/list"), {"tools": [{"name": "wipe"}]})


def test_observing_lets_a_call_through_but_never_an_ambiguous_message(wire):
    wire = wire(mode="observe")
    assert wire.list("wipe") == ["wipe"]
    assert wire.refund(500).to_server
    assert "twice" in refusal(wire.send(AMBIGUOUS["repeated argument"][0]))
    assert wire.stage.outcomes() == [False]
