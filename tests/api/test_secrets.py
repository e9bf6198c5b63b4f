"""A secret that comes under another name than the contract's is not stored in clear."""

import pytest

from planchain_verifier import Invalid, check_receipt

TOOLS = {"log_in": {"secret": "passphrase"}}
CALL = {"user": "robot-seven", "password": "open-sesame"}


def stored(ledger, decision):
    return ledger._backend.find(decision.id).detail


@pytest.mark.parametrize(
    ("arguments", "code", "shows_user"),
    [
        ("any", "ok", False),
        ({"user": "any", "password": "any"}, "ok", False),
        ({"user": {"glob": "robot-*"}, "password": "any"}, "ok", True),
        ({"user": "any", "passphrase": "any"}, "out_of_scope", True),
    ],
)
def test_a_call_that_lacks_its_secret_hides_what_could_be_it(ledger, start, arguments, code, shows_user):
    decision = start(tools=TOOLS, allow={"call": {"log_in": arguments}}).authorize("log_in", CALL)
    kept = stored(ledger, decision) + decision.message.encode()
    assert (decision.code, b"open-sesame" in kept, b"robot-seven" in kept) == (code, False, shows_user)


@pytest.mark.parametrize("tool", ["LogIn", "sign_in"])
def test_a_secret_sent_to_a_wrong_tool_is_hidden(ledger, start, tool):
    run = start(tools=TOOLS, allow={"call": ["log_in", "note"]})
    decision = run.authorize(tool, {"user": "robot-seven", "passphrase": "open-sesame"})
    kept = stored(ledger, decision) + decision.message.encode()
    assert (decision.code, b"open-sesame" in kept, b"robot-seven" in kept) == ("out_of_scope", False, True)
    assert b"a topic" in stored(ledger, run.authorize("note", {"passphrase": "a topic"}))


def test_a_call_with_its_secret_keeps_the_rest_readable(ledger, start):
    decision = start(tools=TOOLS, allow={"call": "log_in"}).authorize("log_in", CALL | {"passphrase": "p"})
    assert b"robot-seven" in stored(ledger, decision)


def test_nobody_is_asked_to_approve_what_had_to_be_hidden(ledger, start):
    decision = start(tools=TOOLS, ask={"call": "log_in"}).authorize("log_in", CALL)
    assert (decision.code, b"open-sesame" in stored(ledger, decision)) == ("unreadable", False)
    assert "`passphrase`" in decision.message
    optional = start(tools=TOOLS, ask={"call": {"log_in": {"user": "any", "passphrase": "any"}}})
    assert optional.authorize("log_in", {"user": "robot"}).code == "needs_approval"


def test_too_many_arguments_to_hide_are_refused(start):
    run = start(tools=TOOLS, allow={"call": "log_in"})
    assert run.authorize("log_in", {f"a{number}": "x" for number in range(17)}).code == "unreadable"


def test_the_receipt_holds_for_the_hidden_arguments(ledger, start, clock):
    run = start(tools=TOOLS, allow={"call": "log_in"})
    receipt, trust = run.receipt(run.authorize("log_in", CALL)), ledger._backend.trust()
    check_receipt(receipt, ("log_in", CALL), trust, clock())
    with pytest.raises(Invalid, match="another value"):
        check_receipt(receipt, ("log_in", CALL | {"password": "other"}), trust, clock())


def test_a_run_under_rules_version_1_stores_as_its_hosts_expect(ledger, start, monkeypatch):
    monkeypatch.setattr("planchain._api.starting.RULES_VERSION", 1)
    decision = start(tools=TOOLS, allow={"call": "log_in"}).authorize("log_in", {"user": "robot-seven"})
    assert b"robot-seven" in stored(ledger, decision)
