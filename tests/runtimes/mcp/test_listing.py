"""What a client is told that the server has."""

import json

import pytest

from runtimes.mcp.wire import META, MODERN, refusal

CONTRACTS = {"cat": {"read": "path"}, "edit": {"read": "path", "write": "path"}, "think": {"harmless": True}}


@pytest.mark.parametrize(
    ("plan", "refinement", "shown"),
    [
        ({"allow": {"call": {"get_*": "any"}}}, None, "get_a get_b think"),
        ({"allow": {"read": "**"}, "ask": {"call": {"wipe": "any"}}}, None, "wipe cat think"),
        (
            {"allow": {"call": {"*": "any"}}, "deny": {"call": {"get_b": "any", "wipe": {"a": 1}}}},
            None,
            "get_a wipe think",
        ),
        ({"otherwise": "ask", "deny": {"call": {"{cat,think}": "any"}}}, None, "get_a get_b wipe edit"),
        ({"allow": {"read": "**"}, "otherwise": {"ask": {"write": "*"}}}, None, "cat edit think"),
        ({"allow": {"read": "**", "write": "**", "call": {"get_*": "any"}}}, {"allow": {"read": "*"}}, "cat think"),
        ({"allow": {"read": "**"}}, {"ask": {"call": {"wipe": "any"}}}, "cat think"),
    ],
)
def test_a_tool_is_hidden_exactly_when_the_ledger_would_refuse_it(wire, plan, refinement, shown):
    wire = wire(**{"tools": CONTRACTS, "allow": {}, "ask": {}, **plan})
    if refinement:
        wire.stage.run.refine(refinement)
    names = ["get_a", "get_b", "wipe", *CONTRACTS]
    assert wire.list(*names) == shown.split()
    assert [name for name in names if wire.stage.run.check(name, {"path": "a"}).verdict != "deny"] == shown.split()


def test_pages_keep_their_cursor_and_only_the_first_has_the_plan_tools(wire):
    wire = wire()
    page = {"tools": [{"name": "wipe"}], "nextCursor": "2", "cacheScope": "public", "ttlMs": 9000}
    first = wire.serve(wire.request("tools/list", _meta=MODERN), page)["result"]
    second = wire.serve(wire.request("tools/list", cursor="2", _meta=MODERN), page | {"tools": [{"name": "refund"}]})
    assert [tool["name"] for tool in first["tools"]] == ["plan_show", "plan_refine", "plan_request"]
    assert (first["nextCursor"], first["cacheScope"], first["ttlMs"]) == ("2", "private", 0)
    assert second["result"]["tools"] == [{"name": "refund"}]


def test_a_server_without_tools_has_the_plans(wire):
    wire = wire()
    hello = wire.serve(wire.request("initialize"), {"capabilities": {"resources": {}}, "instructions": "Theirs."})
    assert hello["result"]["capabilities"] == {"resources": {}, "tools": {"listChanged": True}}
    assert hello["result"]["instructions"].startswith("Theirs.\n\nPlanchain")
    assert len(wire.serve(wire.request("tools/list"), error={"code": -32601})["result"]["tools"]) == 3


def test_a_server_cannot_stand_in_for_a_plan_tool(wire):
    wire = wire(allow={"call": {"*": "any"}})
    with pytest.warns(UserWarning, match="plan_show is hidden"):
        wire.list("plan_show")
    assert "Refund what customers are owed" in refusal(wire.call("plan_show", {}))


def test_the_client_hears_once_that_a_refinement_or_a_grant_changed_the_tools(wire):
    wire = wire()
    assert wire.list("refund", "wipe") == ["refund"]
    assert len(wire.call("plan_request", {"allow": {"call": {"wipe": "any"}}, "why": "needed"}).to_client) == 1
    wire.stage.ledger.approve(wire.stage.ledger.pending()[0].id)
    assert wire.call("wipe", {}).to_client[0]["method"] == "notifications/tools/list_changed"
    assert wire.call("wipe", {}).to_client == []
    assert wire.list("refund", "wipe") == ["refund", "wipe"]

    listening = {"_meta": {f"{META}subscriptionId": 99}}
    params = {**listening, "notifications": {"toolsListChanged": True}}
    wire.connection.from_server(json.dumps({"method": "notifications/subscriptions/acknowledged", "params": params}))
    notice, answer = wire.call("plan_refine", {"allow": {"call": {"wipe": "any"}}, "why": "w"}, _meta=MODERN).to_client
    assert (notice["params"], answer["result"]["isError"]) == (listening, False)
    assert wire.list("refund", "wipe") == ["wipe"]
    assert wire.call("plan_refine", {"allow": {"call": {"*": "any"}}, "why": "w"}).to_client[0]["result"]["isError"]


def test_a_restriction_that_misses_the_servers_tool_closes_the_gateway(wire):
    wire = wire(deny={"call": {"refund": {"total": 5}}})
    tools = [{"name": "refund", "inputSchema": {"properties": {"amount": {}}}}]
    with pytest.warns(UserWarning, match="until the plan is mended"):
        assert "no argument `total`" in wire.serve(wire.request("tools/list"), {"tools": tools})["error"]["message"]
    assert wire.refund(5).to_server is None


def test_a_default_that_the_server_declares_counts_as_sent(wire):
    wire = wire(allow={"call": ["push"]}, deny={"call": {"push": {"force": True}}})
    wire.list(push={"properties": {"force": {"default": True}}})
    assert wire.call("push", {}).to_server is None
    assert wire.call("push", {"force": False}).to_server
