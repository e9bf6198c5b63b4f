import os
import time
from pathlib import Path

import pytest

from planchain import Ledger, LedgerError, Refused
from planchain._admin.rotation import changing
from planchain._keys.folder import LocalKey
from planchain._runtimes.gate import Gate
from planchain_verifier import Invalid, Trust, check_receipt
from support.commands import run
from support.postgres import new_database
from support.servers import PLAN, ThreadServer, home_keys


def verify(ledger, *checkpoints, trust=None, status=0):
    ledger.export("log.export")
    Path("trust.txt").write_text(trust or ledger.trust())
    for number, note in enumerate(checkpoints):
        Path(f"{number}.checkpoint").write_text(note)
    earlier = [f"--checkpoint={number}.checkpoint" for number in range(len(checkpoints))]
    return run("verify", "log.export", "--trust", "trust.txt", *earlier, "--json", status=status)


def own(name="owner"):
    return run("keys", "list", "--json")[name]


def approved(ledger, agent, amount=60):
    ledger.approve(agent.authorize("refund", {"amount": amount}).id)
    return agent.authorize("refund", {"amount": amount})


def test_open_runs_and_old_checkpoints_outlast_rotations_of_both_keys(place):
    with Ledger(place) as ledger:
        agent, notes = ledger.start(PLAN, id="shop"), []
        for name in ("owner", "log", "owner", "log"):
            waiting, before = agent.authorize("refund", {"amount": 70}), own(name)
            notes.append(ledger.checkpoint())
            rotated = run("keys", "rotate", name, "--ledger", place, "--json")
            assert before == rotated["old"] != rotated["key"] == own(name)
            ledger.approve(waiting.id)
            receipt = agent.receipt(agent.authorize("refund", {"amount": 70}))
            assert check_receipt(receipt, ("refund", {"amount": 70}), Trust.parse(ledger.trust()), time.time())
        assert Gate(agent, "test").can_approve()
        ledger.start(PLAN, id="later")
        ledger.revoke("shop")
        assert verify(ledger, *notes)["calls"] == {"allow": 4, "ask": 4, "deny": 0}
    assert set(run("keys", "list", "--json")) == {"owner", "log"}
    assert run("doctor", "--db", place, "--json")["ok"]


def test_a_retired_owner_key_signs_nothing_more(place):
    with Ledger(place) as ledger:
        ledger.start(PLAN, id="shop")
    retired = run("keys", "rotate", "owner", "--ledger", place, "--json")["retired"]
    with Ledger(place, owner=LocalKey.load(Path(retired))) as stale:
        with pytest.raises(Refused, match="not a trusted owner"):
            stale.start(PLAN)
        with pytest.raises(Refused, match="no longer trusted"):
            stale.revoke("shop")


def test_a_retired_log_key_signs_no_checkpoint():
    with Ledger() as ledger:
        agent, old_trust = ledger.start(PLAN), ledger.trust()
        retired = run("keys", "rotate", "log", "--json")["retired"]
        assert agent.authorize("note")
        assert verify(ledger, trust=old_trust, status=1)["code"] == "bad_checkpoint"
        os.replace(retired, home_keys().path("log"))
        with pytest.raises(LedgerError, match="distrusted"):
            ledger.checkpoint()


def test_every_ledger_that_shares_a_key_follows_it():
    first, second = new_database(), new_database()
    with Ledger() as folder, Ledger(first) as one, Ledger(second) as other:
        agents = {ledger: ledger.start(PLAN) for ledger in (folder, one, other)}
        for name in ("owner", "log"):
            run("keys", "rotate", name, "--ledger", first, "--ledger", second)
        for ledger, agent in agents.items():
            assert approved(ledger, agent)
            verify(ledger)


def test_each_of_several_owners_answers_only_for_their_own_runs(place):
    other = LocalKey()
    with Ledger(place) as ledger, Ledger(place, owner=other) as theirs:
        ours = ledger.start(PLAN, id="ours")
        run("keys", "trust", other.key_id, "--name", "Payments team", "--db", place)
        agent = theirs.start(PLAN, id="theirs")
        run("keys", "rotate", "owner", "--ledger", place)
        for stranger, foreign in ((ledger, agent), (theirs, ours)):
            with pytest.raises(Refused, match="no right"):
                approved(stranger, foreign)
        assert approved(theirs, agent) and approved(ledger, ours)
        assert f"owner {other.key_id} Payments team\n" in ledger.trust()
        assert verify(ledger)["runs"] == 2


def test_a_stolen_key_is_distrusted_from_a_given_entry(place):
    with Ledger(place) as ledger:
        agent, stolen = ledger.start(PLAN, id="shop"), LocalKey.load(home_keys().path("owner"))
        with Ledger(place, owner=stolen) as thief:
            thief.start(PLAN, id="loot")
            run("keys", "rotate", "owner", "--ledger", place)
            lenient, loot = ledger.trust(), ledger.resume("loot")
            assert loot.authorize("note")
            found = run("keys", "distrust", stolen.key_id, "--from", 1, "--db", place, "--json")
            assert (found["entries"], found["first"], found["open_runs"]) == (1, 1, ["loot"])
            assert "planchain revoke loot" in run("keys", "distrust", stolen.key_id, "--db", place)
        assert all("no longer trusted" in ask("note").message for ask in (loot.authorize, loot.check))
        ledger.revoke("loot")
        assert not ledger.resume("loot").authorize("note") and approved(ledger, agent)
        failure = verify(ledger, status=1)
        assert (failure["code"], failure["entry"]) == ("untrusted_owner", 1)
        verify(ledger, trust=lenient)


def test_a_distrusted_agent_is_stopped_at_its_next_call():
    with Ledger() as ledger:
        agent = ledger.start(PLAN)
        receipt = agent.receipt(agent.authorize("note"))
        assert run("keys", "distrust", agent._signer().key_id, "--json")["entries"] == 0
        assert "no longer trusted" in agent.authorize("note").message
        assert verify(ledger)["entries"] == 2
        run("keys", "distrust", agent._signer().key_id, "--from", 0)
        with pytest.raises(Invalid, match="no longer trusted"):
            check_receipt(receipt, ("note", {}), Trust.parse(ledger.trust()), time.time())


@pytest.mark.parametrize("name", ["owner", "log"])
def test_a_lost_key_gets_a_successor(name):
    with Ledger() as ledger:
        agent, note, lost = ledger.start(PLAN), ledger.checkpoint(), own(name)
        home_keys().path(name).unlink()
        run("keys", "trust", run("keys", "new", name).strip(), "--replaces", lost)
        run("keys", "distrust", lost)
        assert approved(ledger, agent)
        verify(ledger, note)


def test_on_a_server_the_owner_and_the_operator_each_do_their_part(tmp_path):
    with ThreadServer(tmp_path / "server") as server, Ledger(server.url) as ledger:
        agent, note, old = ledger.start(PLAN), ledger.checkpoint(), own()
        asked = run("keys", "rotate", "owner", "--ledger", server.url, "--json", status=3)
        assert own() == old and approved(ledger, agent)
        assert "is not finished" in run("keys", "list")
        assert "rotation first" in run("keys", "encrypt", "owner", status=2)
        command = run("keys", "rotate", "owner", "--ledger", server.url, status=3).split("`")[1]
        run(*command.split()[1:], "--db", server.location)
        assert f"planchain keys distrust {old}" in run("keys", "rotate", "owner", "--ledger", server.url)
        run("keys", "distrust", old, "--db", server.location)
        run("keys", "rotate", "log", "--db", server.location)
        assert own() == asked["key"] and approved(ledger, agent)
        verify(ledger, note)


def test_mistakes_change_nothing(tmp_path):
    with Ledger() as ledger, Ledger(tmp_path / "other", owner=LocalKey()) as other:
        holder, new = ledger.start(PLAN, id="shop")._signer().key_id, LocalKey().key_id
        other.start(PLAN)
        run("keys", "new", "owner", "--ledger", tmp_path / "other")
        run("keys", "trust", LocalKey().key_id, "--name", "taken")
        run("keys", "distrust", banned := LocalKey().key_id)
        before = ledger.trust(), run("keys", "list")
        for words, cause in [
            (["trust", "did:key:z6Mk"], "did:key"),
            (["trust", new, "--name", f"x\ndistrust {own()} from 0"], "cannot name an owner"),
            (["trust", new, "--name", "team #1"], "cannot name an owner"),
            (["trust", new, "--name", "taken"], "--replaces"),
            (["trust", new, "--replaces", holder], "neither"),
            (["trust", holder], "the key of the agent shop"),
            (["trust", banned], "distrusted for good"),
            (["trust", own("log")], "already a key of the log"),
            (["trust", own(), "--replaces", own("log")], "already belongs"),
            (["trust", new, "--db", "https://127.0.0.1:1"], "operator"),
            (["distrust", own("log")], "keys rotate log"),
            (["distrust", own(), "--from", 2], "next entry is number 1"),
            (["rotate", "log", "--ledger", "https://127.0.0.1:1"], "on the server"),
            (["rotate", "owner", "--ledger", tmp_path / "absent"], "no key named owner"),
            (["rotate", "owner", "--ledger", tmp_path / "other"], "does not know"),
            (["rotate", "owner", "--ledger", tmp_path / "other", "--ledger", ledger._folder], "different folders"),
        ]:
            assert cause in run("keys", *words, "--json", status=2)["error"], words
        with changing(home_keys()):
            assert "another process" in run("keys", "rotate", "owner", status=2)
        assert (ledger.trust(), run("keys", "list")) == before
