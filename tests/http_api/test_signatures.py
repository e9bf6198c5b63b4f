"""A busy server has another process check signatures, and answers the same whatever becomes of that process."""

import json
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from planchain._http.wire import RECORDS, SignedRecord
from planchain_schemas.envelope import seal
from planchain_verifier.log import open_record
from support.servers import action, body_of

MODULE = "planchain._http.server"


@pytest.fixture
def checked_here(monkeypatch):
    """The envelopes whose signatures the server has checked itself."""
    envelopes = []
    monkeypatch.setattr(f"{MODULE}.service.open_record", lambda data: (envelopes.append(data), open_record(data))[1])
    return envelopes


@pytest.fixture
def code_of(server, run):
    return lambda body: json.loads(server.ask((run._signer(), run.id), RECORDS, body)[1])["code"]


@pytest.fixture
def checker(monkeypatch, run, code_of, checked_here):
    """The other process, once it has vouched for a record."""
    started, start, deadline = [], subprocess.Popen, time.monotonic() + 60
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: (started.append(start(*a, **k)), started[-1])[1])
    monkeypatch.setattr(f"{MODULE}.service._BUSY", 1)
    monkeypatch.setattr(f"{MODULE}.service._CORES", 2)
    while code_of(body_of(sent := action(run))) != "ok" or sent.signed.envelope in checked_here:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return started[-1]


def forged(run):
    sent = action(run)
    *rest, last = sent.signed.envelope
    return SignedRecord(record=bytes([*rest, last ^ 1]), detail=sent.detail_bytes).encoded()


def test_each_record_gets_the_answer_about_its_own_signature(checker, run, code_of, checked_here):
    no_record = SignedRecord(record=seal(b"\x01", run._signer()).data).encoded()
    no_envelope = SignedRecord(record=b"").encoded()
    bodies = [body for _ in range(10) for body in (body_of(action(run)), forged(run), no_record, no_envelope)]
    checked_here.clear()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(code_of, bodies)) == ["ok", "bad_signature", "malformed", "malformed"] * 10
    assert len(checked_here) == 20


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_process_that_dies_or_hangs_vouches_for_nothing(checker, run, code_of, monkeypatch, fate):
    monkeypatch.setattr(f"{MODULE}.signatures.QUIET_SECONDS", 0.5)
    assert code_of(body_of(action(run))) == "ok"  # after which it waits for the shorter time
    checker.send_signal(fate)
    assert [code_of(forged(run)), code_of(body_of(action(run)))] == ["bad_signature", "ok"]
    assert checker.wait(30) == -signal.SIGKILL


def test_it_ends_with_the_server(checker, server, ledger):
    ledger.close()
    server.close()
    assert checker.returncode is not None
