"""How a call ended, by an answer or a task."""

import json

import pytest

from planchain._runtimes.mcp import connection
from runtimes.mcp.wire import CALL, DONE, refusal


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
    assert wire.stage.outcomes() == [ok]


def test_another_request_with_the_same_id_cannot_supply_the_outcome(wire):
    wire = wire()
    wire.refund(5)
    for twin in (1, "1"):
        assert "still in use" in refusal(wire.send({"id": twin, "method": "ping"}))
    assert wire.send({"method": "notifications/cancelled", "params": {"requestId": 1}}).to_server
    assert wire.stage.outcomes() == [None]


def test_the_late_answer_to_a_cancelled_request_cannot_supply_an_outcome(wire):
    wire = wire()
    ping = wire.request("ping")
    wire.send({"method": "notifications/cancelled", "params": {"requestId": 1}})
    assert "still in use" in refusal(wire.send(CALL))
    wire.serve(ping, {})
    assert wire.send(CALL).to_server
    assert wire.stage.outcomes() == []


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
    assert wire.stage.outcomes() == []
    for _ in range(2):
        if pushed:
            wire.connection.from_server(json.dumps({"method": "notifications/tasks", "params": {"taskId": "t", **end}}))
        else:
            wire.serve(wire.request("tasks/get", taskId="t"), {"taskId": "t", **end})
    assert wire.stage.outcomes() == [ok]


def test_an_earlier_task_is_a_success_only_once_its_result_says_so(wire):
    wire = wire()
    assert "Not run" in wire.refund(500, task={}, _meta={}).to_client[0]["error"]["message"]
    wire.serve(wire.refund(5, task={}, _meta={}), {"task": {"taskId": "t", "status": "working"}})
    wire.serve(wire.request("tasks/get", taskId="t"), {"taskId": "t", "status": "completed"})
    assert wire.stage.outcomes() == []
    wire.serve(wire.request("tasks/result", taskId="t"), DONE | {"isError": True})
    wire.serve(wire.refund(6, task={}, _meta={}), {"task": {"taskId": "u", "status": "working"}})
    wire.gateway.close()
    assert wire.stage.outcomes() == [False, None]


def test_a_span_joins_the_clients_trace(wire, spans):
    pytest.importorskip("opentelemetry.propagate")
    wire = wire()
    wire.serve(wire.refund(5, _meta={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}), DONE)
    (span,) = spans()
    assert (span.context.trace_id, span.parent.span_id) == (int("ab" * 16, 16), int("cd" * 8, 16))
