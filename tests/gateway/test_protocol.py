"""Message by message, with the test playing both the client and the server."""

import itertools
import json

import pytest

from planchain._gate import Gate
from planchain._gateway import connection, listing, outcomes
from planchain._gateway.connection import Connection, Passage
from planchain._gateway.gateway import Gateway
from planchain._gateway.messages import Rejected, parse

META = "io.modelcontextprotocol/"
MODERN = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {"elicitation": {}}}
DONE = {"content": [{"type": "text", "text": "done"}]}
NEEDS_INPUT = {"resultType": "input_required", "requestState": "the server's"}
YES = {"action": "accept", "content": {"approve": True}}
FILES = {"tools": {"resources/file": {"read": "path"}}, "allow": {"read": ["**"]}, "deny": {"read": ["private/**"]}}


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
            return Passage([self.connection.reject(rejected)])

    def request(self, method, **params):
        return self.send({"id": next(self.ids), "method": method, "params": params})

    def call(self, tool, arguments, **params):
        return self.request("tools/call", name=tool, arguments=arguments, **params)

    def refund(self, amount, **params):
        return self.call("refund", {"amount": amount}, **{"_meta": MODERN, **params})

    def serve(self, passage, result=None, **more):
        response = {"jsonrpc": "2.0", "id": passage.to_server["id"], **(more or {"result": result})}
        return json.loads(self.connection.from_server(json.dumps(response).encode()))

    def list(self, *names, **schemas):
        tools = [{"name": name, "inputSchema": schemas.get(name, {})} for name in (*names, *schemas)]
        listed = self.serve(self.request("tools/list"), {"tools": tools})["result"]["tools"]
        return [tool["name"] for tool in listed if not tool["name"].startswith("plan_")]

    def outcomes(self):
        return [outcome.ok for outcome in self.stage.records("outcome")]


@pytest.fixture
def wire(staged):
    return lambda **plan: Wire(staged(**plan))


def refusal(passage):
    assert passage.to_server is None
    return json.dumps(passage.to_client[-1])


def state_of(passage):
    assert passage.to_server is None
    return passage.to_client[0]["result"]["requestState"]


CALL = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund","arguments":{"amount":5}}}'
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
    passage = wire().send(CALL.replace(b":5", b":50.00000000000000000001"))
    assert json.dumps(passage.to_server["params"]["arguments"]) == '{"amount": 50.0}'


def test_a_key_in_another_case_cannot_slip_past_a_deny_rule(wire):
    deny = {"call": {"push": [{"force": True}, {"options": {"fields": {"mirror": True}}}]}}
    wire = wire(allow={"call": {"push": "any"}}, deny=deny)
    assert "letter case" in refusal(wire.call("push", {"Force": True}))
    wire.list(push={"properties": {"options": {"$ref": "#/$defs/o"}}, "$defs": {"o": {"properties": {"mirror": {}}}}})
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
        assert wire.send(message) == Passage(to_server={"jsonrpc": "2.0", **message})
    for data in (b'{"id": 1, "method": "roots/list"}', b'{"id": 1, "result": {"exact": 0.10000000000000000001}}'):
        assert wire.connection.from_server(data) == data
    assert wire.stage.rows("action") == []


def test_prompts_pass_with_a_warning(wire):
    wire = wire()
    wire.serve(wire.request("prompts/list"), {"prompts": []})
    with pytest.warns(UserWarning, match="prompts, which pass through"):
        assert wire.serve(wire.request("prompts/list"), {"prompts": [{"name": "p"}]})["result"]["prompts"]


@pytest.mark.parametrize("key", ["claudecode/toolUseId", "callId"])
def test_the_clients_own_call_id_is_logged(wire, key):
    wire = wire()
    wire.refund(5, _meta={key: "call_7"})
    assert wire.stage.records("action")[0].context == {"runtime": "mcp", "call_id": "call_7"}


def test_a_fault_of_ours_blocks(wire, monkeypatch):
    wire = wire()
    monkeypatch.setattr("planchain._gateway.gateway.tool_subject", lambda *_: 1 / 0)
    assert "Not run" in refusal(wire.refund(5))
    monkeypatch.setattr(listing, "can_ever_run", lambda *_: 1 / 0)
    assert "error" in wire.serve(wire.request("tools/list"), {"tools": [{"name": "wipe"}]})


def test_observing_lets_a_call_through_but_never_an_ambiguous_message(wire):
    wire = wire(mode="observe")
    assert wire.list("wipe") == ["wipe"]
    assert wire.refund(500).to_server
    assert "twice" in refusal(wire.send(AMBIGUOUS["repeated argument"][0]))
    assert wire.outcomes() == [False]


# Listing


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


# Resources


def test_a_resource_is_judged_by_its_uri(wire):
    wire = wire(allow={"call": {"resources/read": {"uri": {"glob": "memo://public/*"}}}})
    wire.serve(wire.request("resources/read", uri="memo://public/a"), {"contents": []})
    assert wire.outcomes() == [True]
    for uri in ("memo://private/a", "memo://public/../private/a", "memo://public/%2E%2e/private/a", "/etc/hosts", 7):
        assert wire.request("resources/read", uri=uri).to_client[0]["error"]["message"].startswith("Not run")


def test_a_file_resource_is_a_read(wire):
    wire = wire(**FILES | {"allow": {"read": "/**", "call": {"*": "any"}}})
    work = wire.stage.workspace
    (work / "link").symlink_to("private")
    assert wire.request("resources/read", uri=f"file://{work}/a%20b").to_server
    for uri in (
        f"file://{work}/private/a",
        f"FILE://{work}/%70rivate/a",
        f"file://{work}/link/a",
        f"file://{work}/a?/private/a",
        f"file://{work}/private%2Fa",
        f"fi\tle://{work}/private/a",
        f" file://{work}/private/a",
        "file://private/a",
        "file:private/a",
        f"file://{wire.stage.home}/keys/owner.pem",
    ):
        assert "Not run" in refusal(wire.request("resources/read", uri=uri))


def test_a_joined_run_must_know_that_a_file_resource_is_a_read(wire):
    wire = wire(allow={"call": {"*": "any"}})
    assert "{resources/file: {read: path}}" in refusal(wire.request("resources/read", uri="file:///a"))


# Rounds of input, and questions


def test_rounds_of_input_are_one_action_with_one_outcome(wire):
    wire = wire(budget={"calls": 1})
    passage = wire.refund(50)
    for _ in range(2):
        state = wire.serve(passage, NEEDS_INPUT)["result"]["requestState"]
        passage = wire.refund(50, requestState=state, inputResponses={"why": YES})
        assert passage.to_server["params"]["requestState"] == "the server's"
        assert passage.to_server["params"]["inputResponses"] == {"why": YES}
    assert wire.outcomes() == []
    wire.serve(passage, DONE)
    assert (len(wire.stage.rows("action")), wire.outcomes()) == (1, [True])
    assert "Not run" in refusal(wire.refund(50, requestState=state))


def test_a_round_with_other_arguments_is_a_new_call(wire):
    wire = wire()
    state = wire.serve(wire.refund(5), NEEDS_INPUT)["result"]["requestState"]
    assert "Not run" in refusal(wire.refund(500, requestState=state))
    assert wire.outcomes() == [None]
    params = wire.refund(5, requestState="the server's", inputResponses={}).to_server["params"]
    assert params.keys() == {"name", "arguments", "_meta"}


def test_a_revocation_stops_a_call_between_rounds(wire):
    wire = wire()
    state = wire.serve(wire.refund(5), NEEDS_INPUT)["result"]["requestState"]
    wire.stage.ledger.revoke("shop")
    assert "revoked" in refusal(wire.refund(5, requestState=state))


def test_a_round_that_nobody_returns_to_ends_unknown(wire, monkeypatch):
    wire = wire()
    monkeypatch.setattr(outcomes, "MAX_OPEN", 1)
    wire.serve(wire.refund(1), NEEDS_INPUT)
    wire.serve(wire.refund(2), NEEDS_INPUT)
    assert wire.outcomes() == [None]
    wire.gateway.close()
    monkeypatch.setattr(outcomes, "INPUT_SECONDS", -1)
    wire.serve(wire.refund(3), NEEDS_INPUT)
    assert wire.outcomes() == [None] * 3


def test_our_question_and_then_the_servers_use_one_approval(wire):
    wire = wire()
    asked = wire.refund(80)
    assert '{"amount": 80}' in asked.to_client[0]["result"]["inputRequests"]["planchain"]["params"]["message"]
    passage = wire.refund(80, requestState=state_of(asked), inputResponses={"planchain": YES})
    assert passage.to_server["params"].keys() == {"name", "arguments", "_meta"}
    state = wire.serve(passage, NEEDS_INPUT)["result"]["requestState"]
    wire.serve(wire.refund(80, requestState=state), DONE)
    assert (len(wire.stage.rows("action", "allow")), wire.outcomes()) == (1, [True])
    assert state_of(wire.refund(80, requestState=state_of(asked), inputResponses={"planchain": YES}))


@pytest.mark.parametrize(
    ("amount", "state", "answer"),
    [
        (90, None, YES),
        (80, "planchain-guessed", YES),
        (80, None, {"action": "accept", "content": {}}),
        (80, None, {"action": "accept", "content": {"approve": "true"}}),
        (80, None, {"action": "cancel", "content": {"approve": True}}),
    ],
)
def test_only_a_plain_yes_to_this_very_question_approves(wire, amount, state, answer):
    wire = wire()
    given = state_of(wire.refund(80))
    assert refusal(wire.refund(amount, requestState=state or given, inputResponses={"planchain": answer}))
    assert wire.stage.rows("approval") == []


def test_no_form_is_shown_where_it_cannot_be_or_is_not_wanted(staged):
    stage = staged()
    only_urls = MODERN | {f"{META}clientCapabilities": {"elicitation": {"url": {}}}}
    assert "planchain approve" in refusal(Wire(stage).refund(80, _meta=only_urls))
    assert "planchain approve" in refusal(Wire(stage, elicit=False).refund(80))


def test_a_yes_after_the_call_was_cancelled_runs_nothing(wire):
    wire = wire()
    wire.request("initialize", capabilities={"elicitation": {}})
    question = wire.refund(80, _meta={}).question
    wire.send({"method": "notifications/cancelled", "params": {"requestId": 2}})
    assert wire.send({"id": question, "result": YES}) == Passage()
    assert wire.stage.rows("approval") == []


# Outcomes


@pytest.mark.parametrize(
    ("response", "ok"),
    [
        ({"result": DONE}, True),
        ({"result": DONE | {"isError": True}}, False),
        ({"error": {"code": -32602, "message": "no"}}, False),
        ({"result": {"resultType": "vendor/later"}}, None),
        ({"result": None}, None),
    ],
)
def test_the_outcome_is_what_the_server_said(wire, response, ok):
    wire = wire()
    assert wire.serve(wire.refund(5), **response).items() >= response.items()
    assert wire.outcomes() == [ok]


def test_another_request_with_the_same_id_cannot_supply_the_outcome(wire):
    wire = wire()
    wire.refund(5)
    for twin in (1, "1"):
        assert "still in use" in refusal(wire.send({"id": twin, "method": "ping"}))
    assert wire.send({"method": "notifications/cancelled", "params": {"requestId": 1}}).to_server
    assert wire.outcomes() == [None]


def test_the_late_answer_to_a_cancelled_request_cannot_supply_an_outcome(wire):
    wire = wire()
    ping = wire.request("ping")
    wire.send({"method": "notifications/cancelled", "params": {"requestId": 1}})
    assert "still in use" in refusal(wire.send(CALL))
    wire.serve(ping, {})
    assert wire.send(CALL).to_server
    assert wire.outcomes() == []


def test_too_many_requests_under_way_are_refused_uncharged(wire, monkeypatch):
    wire = wire()
    monkeypatch.setattr(connection, "MAX_OPEN", 1)
    first = wire.refund(1)
    assert "under way" in refusal(wire.refund(2))
    wire.serve(first, DONE)
    assert wire.refund(3).to_server
    assert len(wire.stage.rows("action")) == 2


@pytest.mark.parametrize("pushed", [False, True])
@pytest.mark.parametrize(
    ("end", "ok"),
    [
        ({"status": "completed", "result": DONE}, True),
        ({"status": "completed", "result": DONE | {"isError": True}}, False),
        ({"status": "failed", "error": {"code": 1}}, False),
        ({"status": "cancelled"}, False),
    ],
)
def test_a_task_has_its_outcome_when_it_ends(wire, end, ok, pushed):
    wire = wire()
    wire.serve(wire.refund(5), {"resultType": "task", "taskId": "t", "status": "working"})
    wire.serve(wire.request("tasks/get", taskId="t"), {"taskId": "t", "status": "input_required"})
    wire.serve(wire.request("tasks/update", taskId="t"), {"resultType": "complete"})
    wire.serve(wire.request("tasks/cancel", taskId="t"), {"resultType": "complete"})
    assert wire.outcomes() == []
    for _ in range(2):
        if pushed:
            wire.connection.from_server(json.dumps({"method": "notifications/tasks", "params": {"taskId": "t", **end}}))
        else:
            wire.serve(wire.request("tasks/get", taskId="t"), {"taskId": "t", **end})
    assert wire.outcomes() == [ok]


def test_an_earlier_task_is_a_success_only_once_its_result_says_so(wire):
    wire = wire()
    assert "Not run" in wire.refund(500, task={}, _meta={}).to_client[0]["error"]["message"]
    wire.serve(wire.refund(5, task={}, _meta={}), {"task": {"taskId": "t", "status": "working"}})
    wire.serve(wire.request("tasks/get", taskId="t"), {"taskId": "t", "status": "completed"})
    assert wire.outcomes() == []
    wire.serve(wire.request("tasks/result", taskId="t"), DONE | {"isError": True})
    wire.serve(wire.refund(6, task={}, _meta={}), {"task": {"taskId": "u", "status": "working"}})
    wire.gateway.close()
    assert wire.outcomes() == [False, None]


def test_a_span_joins_the_clients_trace(wire, spans):
    pytest.importorskip("opentelemetry.propagate")
    wire = wire()
    wire.serve(wire.refund(5, _meta={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}), DONE)
    (span,) = spans()
    assert (span.context.trace_id, span.parent.span_id) == (int("ab" * 16, 16), int("cd" * 8, 16))
