"""Real ledgers that ask real witnesses, and witnesses that fail in each way."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from starlette.responses import Response

from planchain import Ledger, Refused
from planchain_verifier import Trust, audit, check_receipt
from planchain_verifier.log import WITNESS_KEY, verifier_key
from support import ROOT
from support.forge import TRUST_TEXT, Key
from support.ledgers import open_ledger
from support.servers import CLI, PLAN
from support.witnesses import ThreadWitness, cli

everywhere = pytest.mark.parametrize("kept", ["folder", "postgresql", "http"], indirect=True)
REFUND = ("refund", {"amount": 20})


class Front:
    """Stands before a witness. It counts requests, and can hold them or answer in the witness's place."""

    def __init__(self):
        self.requests, self.answer = 0, None
        self.arrived, self.open = threading.Event(), threading.Event()
        self.open.set()

    def __call__(self, app):
        async def front(scope, receive, send):
            if scope["type"] != "http":
                return await app(scope, receive, send)
            self.requests += 1
            self.arrived.set()
            while not self.open.is_set():
                await asyncio.sleep(0.005)
            return await (self.answer or app)(scope, receive, send)

        return front


@pytest.fixture
def run(ledger):
    return ledger.start(PLAN, id="shop")


@pytest.fixture
def witness(ledger, run, store, tmp_path):
    """Start a witness and add it to the ledger. Its `front` stands before it."""
    with contextlib.ExitStack() as stack:

        def start(name="w", timeout=60):
            running = stack.enter_context(ThreadWitness(tmp_path / name, ledger.trust(), wrap=(front := Front())))
            stack.callback(front.open.set)
            running.front = front
            running.serve(store, f"?timeout={timeout}")
            Path("trust").write_text(ledger.trust())
            return running

        yield start


def trust():
    return Trust.parse(Path("trust").read_text())


@everywhere
def test_checkpoints_exports_and_receipts_carry_the_quorum(ledger, run, witness):
    witness("w1"), witness("w2")
    assert check_receipt(run.receipt(run.authorize(*REFUND)), REFUND, trust(), time.time())
    run.authorize("note")
    assert trust().open_checkpoint(ledger.checkpoint())[1] == ("w1", "w2")
    for name in (None, "shop"):
        run.authorize("note")
        ledger.export("log", run=name)
        assert "Witnessed by w2 at 2" in cli("verify", "log", "--trust", "trust")


@pytest.mark.parametrize(
    ("calls", "cause"), [(0, "it was rolled back"), (1, "another history"), (3, "another history")]
)
def test_two_histories_shown_to_two_auditors(ledger, run, store, witness, calls, cause):
    running = witness()
    cli("backup", "backup", "--all-keys", "--db", store)
    cli("restore", "backup", "--db", "second")
    run.authorize(*REFUND)
    ledger.export("first.export")
    assert cli("verify", "first.export", "--trust", "trust", "--json")["witnesses"] == ["w"]
    for _ in range(calls):
        cli("authorize", "shop", "note", "{}", "--ledger", "second")
    refusal = cli("export", "log", "--ledger", "second", "--json", status=1)
    assert (refusal["code"], cause in refusal["error"]) == ("too_few_witnesses", True)
    assert not Path("log").exists()

    # The keeper can drop the witness from its own trust file, but not from the auditor's.
    cli("witness", "remove", "w", "--db", "second")
    cli("export", "log", "--ledger", "second")
    assert cli("verify", "log", "--trust", "trust", "--json", status=1)["code"] == "too_few_witnesses"
    Path("lax").write_text(cli("trust", "--ledger", "second"))
    Path("seen").write_bytes(
        running.send("GET", f"/{hashlib.sha256(trust().origin.encode()).hexdigest()}/checkpoint", {})[1]
    )
    failure = cli("verify", "log", "--trust", "lax", "--checkpoint", "seen", "--json", status=1)
    assert failure["code"] == ("forked" if calls else "rolled_back")


SIZE = {"content-type": "text/x.tlog.size"}
ANSWERS = {
    "does not know this log;": Response("", 404),
    "does not know this log's key": Response("", 403),
    "another history": Response("", 409),
    "answered with status 500": Response("", 500),
    "answered with status 307": Response("", 307, {"location": "/elsewhere"}),
    "gave no cosignature": Response(b"\xff\n\n\xe2\x80\x94 w AAAAAAAA\n"),
    "answered with more than": Response(b"x" * 2**18),
    "has cosigned 9999 entries, but the log has 1": Response("9999\n", 409, SIZE),
}


def test_a_witness_that_fails_is_named_with_the_cause(ledger, witness):
    front = witness().front
    for cause, front.answer in ANSWERS.items():
        with pytest.raises(Refused, match=f"0 of the 1 required witnesses cosigned the checkpoint: w .*{cause}"):
            ledger.checkpoint()


def test_a_cosignature_of_another_checkpoint_is_left_out(ledger, run, store, witness):
    witness("good")
    front = witness("replaying").front
    front.answer = Response(next(line for line in ledger.checkpoint().splitlines(True) if "replaying" in line))
    cli("witness", "quorum", 1, "--db", store)
    run.authorize("note")
    with pytest.warns(match="lacks a witness: replaying gave no cosignature"):
        assert Trust.parse(ledger.trust()).open_checkpoint(ledger.checkpoint())[1] == ("good",)


@pytest.mark.parametrize("kept", ["folder", "http"], indirect=True)
def test_a_silent_or_absent_witness_stops_receipts_but_no_decision(ledger, run, witness):
    running = witness(timeout=0.3)
    running.front.open.clear()
    decision = run.authorize(*REFUND)
    for publish in (ledger.checkpoint, lambda: run.receipt(decision), lambda: ledger.export("log")):
        with pytest.raises(Refused, match=r"w .*did not answer") as refusal:
            publish()
        assert refusal.value.code == "too_few_witnesses"
    running.front.open.set()
    running.close()
    assert run.authorize(*REFUND)
    with pytest.raises(Refused, match="0 of the 1") as refusal:
        ledger.checkpoint()
    assert "127.0.0.1" not in str(refusal.value)


@everywhere
def test_no_lock_is_held_while_a_witness_is_asked(ledger, run, witness):
    front = witness().front
    decision = run.authorize(*REFUND)
    front.open.clear(), front.arrived.clear()
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(ledger.checkpoint), pool.submit(run.receipt, decision)]
        assert front.arrived.wait(60)
        assert run.authorize(*REFUND)
        assert not any(it.done() for it in waiting)
        front.open.set()
        assert all(it.result() for it in waiting)


def test_a_receipt_waits_only_for_its_quorum_and_reuses_a_checkpoint(ledger, run, store, witness):
    quick, silent = witness("quick").front, witness("silent").front
    cli("witness", "quorum", 1, "--db", store)
    silent.open.clear()
    decisions, quick.requests = [run.authorize(*REFUND) for _ in range(3)], 0
    for decision in decisions:
        assert check_receipt(run.receipt(decision), REFUND, Trust.parse(ledger.trust()), time.time())
    assert quick.requests == 1
    cli("witness", "quorum", 0, "--db", store)
    assert run.receipt(run.authorize(*REFUND))
    assert quick.requests == 1


def test_a_kept_checkpoint_is_not_reused_once_it_lacks_the_quorum(ledger, run, store, witness):
    witness("w1"), witness("w2")
    cli("witness", "quorum", 1, "--db", store)
    decision = run.authorize(*REFUND)
    run.receipt(decision)
    cli("witness", "quorum", 2, "--db", store)
    assert check_receipt(run.receipt(decision), REFUND, Trust.parse(ledger.trust()), time.time())


@pytest.mark.parametrize("kept", ["folder", "postgresql"], indirect=True)
def test_keepers_that_race_for_the_witnesses_all_get_their_quorum(ledger, store, witness):
    witness("w1"), witness("w2")

    def work(_):
        with open_ledger(store) as own:
            run = own.resume("shop")
            for _ in range(4):
                assert check_receipt(run.receipt(run.authorize("note")), ("note", {}), trust(), time.time())
                trust().open_checkpoint(own.checkpoint())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert audit(b"".join(ledger._backend.export()), trust()).calls["allow"] == 16


def test_after_the_log_key_is_rotated_the_witness_needs_the_new_trust_file(ledger, run, store, witness):
    running, decision = witness(), run.authorize(*REFUND)
    run.receipt(decision)
    cli("keys", "rotate", "log", "--ledger", store)
    with pytest.raises(Refused, match="give its operator the present trust file"):
        run.receipt(decision)
    rotated = running.witness.logs[trust().origin] = Trust.parse(ledger.trust())
    assert check_receipt(run.receipt(decision), REFUND, rotated, time.time())


def test_setting_the_witnesses(ledger, store, witness):
    def change(*words, status=0):
        return cli("witness", *words, "--db", store, "--json", status=status)

    first, _ = witness("w1"), witness("w2")
    assert change("quorum", 2) == {"witnesses": ["w1", "w2"], "quorum": 2}
    before, stranger = ledger.trust(), verifier_key("w3", Key("w3").key_id, WITNESS_KEY)
    for words, cause in [
        (("quorum", 3), "cannot be met by 2"),
        (("remove", "w1"), "cannot be met by 1"),
        (("remove", "w9"), "no witness named"),
        (("add", "w3", first.url), "NAME+HASH+KEY"),
        (("add", TRUST_TEXT.split()[1], first.url), "the key of a log"),
        (("add", stranger, "witness.example"), "a witness's address"),
        (("add", stranger, f"{first.url}/\nquorum 0"), "a witness's address"),
    ]:
        assert cause in change(*words, status=2)["error"]
    assert ledger.trust() == before
    change("quorum", 1)
    assert [change("remove", name)["quorum"] for name in ("w1", "w2")] == [1, 0]
    assert "a first try failed" in cli("witness", "add", stranger, first.url, "--db", store)


@pytest.mark.parametrize("kept", ["http"], indirect=True)
def test_witnesses_are_not_set_through_a_server(location):
    assert " or postgresql://" in cli("witness", "quorum", 0, "--db", location, status=2)


def test_the_witness_command(ledger, run, store):
    assert "--trust FILE" in cli("witness", status=2)
    Path("trust").write_text(ledger.trust())
    words = [*CLI, "witness", "--trust", "trust", "--port", "0", "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = json.loads(process.stdout.readline())
            cli("backup", "backup", "--all-keys", "--db", store)
            run.authorize("note")
            cli("witness", "add", said["key"], said["url"], "--db", store)
            cli("restore", "backup", "--db", "second")
            with Ledger("second") as second:
                second.resume("shop").authorize(*REFUND)
            assert "another history" in cli("witness", "add", said["key"], said["url"], "--db", "second")
        finally:
            process.terminate()
        events = [json.loads(line) for line in process.stderr]
    assert process.returncode == 0
    assert [event["event"] for event in events] == ["serving", "inconsistent", "stopped"]
    assert Trust.parse(ledger.trust()).open_checkpoint(events[1]["checkpoint"], witnessed=False)[0].size == 2


def test_the_examples_of_the_manual(ledger, run, store, monkeypatch):
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    page = (ROOT / "docs/witnesses.md").read_text()
    start, *uses = re.findall(r"^```sh tested=\S+\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PLANCHAIN_HOME", store)
    monkeypatch.setenv("no_proxy", "*")
    Path("trust.txt").write_text(ledger.trust())
    Path("monday.checkpoint").write_text(ledger.checkpoint())
    (said := Path("witness.txt")).touch()
    with subprocess.Popen(["bash", "-c", f"exec {start.strip()} --port 0"]) as process:
        try:
            while not said.read_text().endswith("\n"):
                assert process.poll() is None
                time.sleep(0.02)
            first, second = (subprocess.check_output(["bash", "-ec", use], text=True) for use in uses)
        finally:
            process.terminate()
    assert "Witnessed by audit.example at" in first
    assert ("Not checked" in first, "Not checked" in second) == (True, False)
