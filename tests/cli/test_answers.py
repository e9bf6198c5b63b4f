import os
import pty
import subprocess

import pytest

from planchain import Ledger
from planchain._keys.folder import LocalKey
from support.commands import run as planchain
from support.ledgers import CLI


@pytest.fixture
def ledger():
    with Ledger(durability="process") as opened:
        yield opened


@pytest.fixture
def run(ledger):
    return ledger.start({"goal": "Pay", "ask": {"call": ["pay"]}})


@pytest.mark.parametrize(("verb", "tool"), [("approve", "pay"), ("grant", "mail")])
def test_piped_input_signs_only_if_it_says_yes(run, verb, tool):
    asked = run.authorize(tool).id
    for typed in ("n\n", "\n", f"{asked}\n"):
        assert "a script can pass --yes" in planchain(verb, asked, stdin=typed, status=1)
    assert not run.check(tool)
    planchain(verb, asked, stdin="Y\r\n")
    assert run.check(tool)
    assert "Already" in planchain(verb, asked)


@pytest.mark.parametrize(("typed", "status"), [(b"n\n", 1), (b"y\n", 0)])
def test_a_person_at_the_terminal_is_asked_though_the_input_is_piped(run, typed, status):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    command = [CLI, "approve", run.authorize("pay").id]
    ended = subprocess.run(command, input=b"", stdout=terminal, stderr=terminal, timeout=300)
    os.close(keyboard), os.close(terminal)
    assert (ended.returncode, bool(run.check("pay"))) == (status, not status)


def test_an_approval_is_listed_by_name_and_withdrawn(ledger, run):
    asked = run.authorize("pay").id
    planchain("keys", "name", ledger._owner().key_id, "Ada Lovelace")
    planchain("keys", "name", LocalKey().key_id, "Ada\nowner x", status=2)
    planchain("approve", asked)
    assert "Approvals  Ada Lovelace (did:key:" in planchain("pending", "--approved")
    assert "Already approved by Ada Lovelace (did:key:" in planchain("approve", asked)
    assert planchain("approve", asked, "--withdraw", "--json")["waiting"]
    assert run.check("pay").verdict == "ask"


def test_a_reason_travels_in_a_signed_file(run, tmp_path):
    planchain("pending", run.authorize("pay").id, "--save", question := tmp_path / "question")
    planchain("sign", question, "--reject", "--why", "Ask Kim first")
    planchain("reject", f"{question}.answer")
    assert "Already rejected" in planchain("reject", f"{question}.answer")
    assert "Ask Kim first" in run.authorize("pay").message
