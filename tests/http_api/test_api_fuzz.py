"""Schemathesis makes requests from /openapi.json, for a server of the test's own on loopback."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from planchain._http.wire import body_digest

schemathesis = pytest.importorskip("schemathesis")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
both_stores = pytest.mark.parametrize("location", ["sqlite", "postgresql"], indirect=True)


@pytest.mark.parametrize("location", ["postgresql"], indirect=True)
def test_no_server_error_for_an_auditor(server, run, tmp_path):
    run.authorize("refund", {"amount": 60})
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", CHECKS]
    command += ["--header", f"Authorization: Bearer {server.token('auditor')}", "--max-examples", "25", "--seed", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr


@both_stores
def test_no_server_error_for_an_agent(server, run):
    schema, statuses = schemathesis.openapi.from_url(f"{server.url}/openapi.json"), set()

    def signed(request):
        if "/v1/check" in request.url:
            body = request.body.encode() if isinstance(request.body, str) else request.body or b""
            request.url = f"{server.url}/v1/check?sha256={body_digest(body)}"
        request.headers["Authorization"] = server.pass_for(run._signer(), "shop", request.method, request.path_url)
        return request

    @settings(max_examples=250, suppress_health_check=list(HealthCheck))
    @given(st.one_of([schema.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]))
    def check(case):
        response = case.call(auth=signed)
        statuses.add(response.status_code)
        assert response.status_code < 500, response.text

    check()
    assert {200, 400, 404, 409} <= statuses and 401 not in statuses
