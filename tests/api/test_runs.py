import os
import pickle
import stat
from decimal import Decimal

import pytest

from planchain import Denied, Ledger, LedgerError, PlanchainError, PlanError, Refused
from planchain._keys.folder import LocalKey
from planchain._writer.drafts import draft
from planchain._writer.stores import Query
from planchain_schemas.details import Detail
from planchain_schemas.records import Action, Revocation
from planchain_verifier.log import open_record
from support.ledgers import audited, open_ledger

LOOK = {"call": {"look": "any"}}


def refusal(work):
    with pytest.raises(Refused) as caught:
        work()
    return caught.value


def signed_action(run, signer=None, parent=None):
    fields = {"agent": run.id, "parent": parent or run._lineage().agent.head}
    return draft(Action, signer or run._signer(), {"call": {"tool": "look", "args": {}}}, **fields)


def test_keys_and_database_are_private(ledger, start):
    start(allow=LOOK)
    files = [path for path in ledger._folder.rglob("*") if path.is_file()]
    assert {"owner.pem", "log.pem", "ledger.db"} <= {path.name for path in files}
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_reasons_are_recorded(ledger, start):
    run = start(allow=LOOK)
    first = run.authorize("look")
    source = {"uri": "https://docs.example/a", "digest": "sha256:00", "date": "2027-01-01"}
    second = run.authorize("look", why="Because", evidence=[first, source], context={"model": "m", "trace_id": 7})
    row = ledger._backend.find(second.id)
    detail = Detail.from_bytes(row.detail)
    assert (detail.why, detail.evidence[0].hex(), detail.evidence[1].model_dump()) == ("Because", first.id, source)
    assert open_record(row.envelope).record.context == {"model": "m", "trace_id": "7"}


class Hostile(dict):
    def __iter__(self):
        raise RuntimeError

    keys = items = __iter__


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


CYCLE = []
CYCLE.append(CYCLE)


@pytest.mark.parametrize(
    ("args", "code"),
    [
        ({"a": nested(32), "b": "x" * 17_000_000, "c": b"bytes", "d": 10**300, "e": 5e-324}, "ok"),
        ({"a": float("nan")}, "unreadable"),
        ({"a": object()}, "unreadable"),
        ({(1, 2): 2}, "unreadable"),
        ({"a": "\ud800"}, "unreadable"),
        ({"a": Hostile(a=1)}, "unreadable"),
        ("text", "unreadable"),
        ([1], "unreadable"),
        ({"a": CYCLE}, "too_large"),
        ({"a": nested(65)}, "too_large"),
        ({"a": 10**5000}, "too_large"),
        ({"a": Decimal("1e999999999")}, "too_large"),
        ({"a": "x" * 34_000_000}, "too_large"),
        ({"a": [[0] * 2000] * 2000}, "too_large"),
    ],
    ids=range(14),
)
def test_any_arguments_get_a_logged_answer(ledger, start, args, code):
    run = start(allow=LOOK)
    decision = run.authorize("look", args)
    assert (decision.code, run.check("look", args).code) == (code, code)
    assert ledger._backend.find(decision.id).kind == "action"


@pytest.mark.parametrize("tool", [None, 7, "", "a\0b", "\ud800"])
def test_a_bad_tool_name_is_unreadable(start, tool):
    assert start(allow={"call": {"*": "any"}}).authorize(tool, {}).code == "unreadable"


def test_check_neither_logs_nor_charges(ledger, start):
    run = start(allow=LOOK, budget={"calls": 1})
    assert run.check("look") and run.check("look")
    assert audited(ledger).entries == 1
    assert refusal(lambda: run.finish(run.check("look"))).code == "missing_parent"


def test_a_record_sent_again_gets_its_first_answer_and_charges_nothing(ledger, start):
    run = start(allow=LOOK, budget={"calls": 2})
    action = signed_action(run)
    first, again = ledger._backend.submit(action), ledger._backend.submit(action)
    assert (again.stamp, first.replayed, again.replayed) == (first.stamp, False, True)
    assert run.authorize("look")


def test_nobody_acts_under_a_superseded_plan(ledger, start):
    run = start(allow=LOOK)
    stale = signed_action(run)
    ledger.resume(run.id).refine({"goal": "Narrower"})
    assert ledger._backend.submit(stale).stamp.code == "superseded"
    assert run.authorize("look")


def test_strangers_are_refused_and_not_logged(ledger, start):
    run = start(allow=LOOK)
    child = run.delegate("child")
    upward = draft(Revocation, child._signer(), agent=run.id, parent=run._lineage().agent.first)
    for submission, code in (
        (signed_action(run, LocalKey()), "wrong_signer"),
        (signed_action(run, child._signer()), "wrong_signer"),
        (signed_action(child, parent=run._lineage().agent.head), "missing_parent"),
        (upward, "wrong_signer"),
    ):
        assert refusal(lambda: ledger._backend.submit(submission)).code == code  # noqa: B023
    assert audited(ledger).entries == 2


def test_another_owner_has_no_say_in_a_run(ledger, start, clock):
    run = start(ask=LOOK)
    waiting = run.authorize("look")
    with open_ledger(ledger._folder, clock, owner=LocalKey()) as other:
        other.start({"goal": "Theirs"})
        assert refusal(lambda: other.approve(waiting.id)).code == "wrong_signer"
        assert refusal(lambda: other.revoke(run.id)).code == "wrong_signer"


def test_ids_names_and_keys_are_never_reused(ledger, start):
    run, key = start(allow=LOOK), LocalKey()
    assert refusal(lambda: ledger.start({"goal": "Again"}, id=run.id)).code == "name_taken"
    run.delegate("a", to=key.key_id)
    for taken in (key.key_id, run._signer().key_id, ledger._owner().key_id):
        assert refusal(lambda: run.delegate("b", to=taken)).code == "name_taken"  # noqa: B023
    assert len(list((ledger._folder / "keys/agents").iterdir())) == 1


def test_a_delegate_elsewhere_acts_with_its_own_key(ledger, start):
    key = LocalKey()
    remote = start(allow=LOOK).delegate("remote", to=key.key_id)
    assert "is not on this machine" in remote.authorize("look").message
    assert ledger.resume(remote.id, key=key).authorize("look")
    assert refusal(lambda: ledger.resume(remote.id, key=LocalKey())).code == "wrong_signer"


def test_a_signer_that_lies_about_its_key_signs_nothing(tmp_path):
    class Liar:
        key_id, sign = LocalKey().key_id, LocalKey().sign

    with open_ledger(tmp_path / "own", owner=Liar()) as ledger, pytest.raises(PlanchainError, match="signature"):
        ledger.start({"goal": "Test"})


def test_a_widening_is_logged_and_shows_an_example(ledger, start):
    run = start(allow={"call": {"refund": {"amount": {"min": 0, "max": 50}}}})
    refused = refusal(lambda: run.refine({"allow": {"call": {"refund": {"amount": {"min": 0, "max": 60}}}}}))
    assert (refused.code, refused.example) == ("widens", {"call": "refund", "args": {"amount": 51}})
    assert [row.verdict for row in ledger._backend.rows(Query(kinds=("refinement",)))] == ["deny"]
    assert pickle.loads(pickle.dumps(refused)).example == refused.example


def test_keep_must_name_a_delegate(start):
    with pytest.raises(PlanError, match="not a delegate"):
        start(allow=LOOK).refine({"keep": ["nobody"]})


def test_a_refinement_binds_the_depth_and_time_of_earlier_delegates(start, clock):
    run = start(allow=LOOK)
    child = run.delegate("child")
    run.refine({"delegate": 1, "expires": "1m"})
    assert refusal(lambda: child.delegate("deeper")).code == "too_deep"
    clock.now += 60
    assert child.authorize("look").code == "expired"


def test_a_lineage_has_at_most_256_records(start):
    run = start(allow=LOOK)
    for _ in range(255):
        run.refine({})
    assert refusal(lambda: run.refine({})).code == "too_large"
    assert run.authorize("look")


def test_closing_and_revoking_end_a_branch_but_outcomes_still_count(start):
    run = start(allow=LOOK)
    first, second = run.delegate("first"), run.delegate("second")
    deep, running = first.delegate("deep"), first.authorize("look")
    first.close("done")
    run.revoke("second")
    assert [agent.check("look").code for agent in (first, deep, second, run)] == ["revoked"] * 3 + ["ok"]
    first.finish(running)
    assert refusal(lambda: first.finish(running)).code == "superseded"
    assert refusal(first.close).code == "revoked"


def test_time_never_runs_backwards(ledger, start, clock):
    run = start(allow=LOOK, expires="1h")
    clock.now -= 59
    assert run.authorize("look")
    clock.now -= 2
    assert "clock is 61 seconds behind" in run.authorize("look").message
    clock.now += 61 + 3600
    assert run.authorize("look").code == "expired"
    clock.now -= 30
    assert run.authorize("look").code == "expired"
    clock.now -= 7200
    ledger.revoke(run.id)


@pytest.mark.parametrize(
    "usage", [{"tokens": -1}, {"usd": -0.01}, {"usd": float("nan")}, {"tokens": "5"}, {"tokens": 1.5}]
)
def test_spend_takes_only_real_amounts(start, usage):
    with pytest.raises(PlanchainError, match=r"tokens|usd"):
        start().spend(**usage)


def test_spend_adds_exactly(start):
    run = start(allow=LOOK, budget={"usd": 0.3, "tokens": 100})
    run.spend(usd=0.1, tokens=99)
    run.spend(usd=0.1)
    assert run.check("look")
    run.spend(usd=0.1)
    assert run.check("look").code == "over_limit"


def test_bad_input_names_its_cause(ledger, start, tmp_path):
    start()
    for work, cause in (
        (lambda: ledger.resume("nobody"), "no run 'nobody'"),
        (lambda: ledger.approve("0" * 64), "no record has the id"),
        (lambda: ledger.approve("xyz"), "is not an id"),
        (lambda: ledger.start({"goal": "x"}, id="a/b"), "cannot name a run"),
        (lambda: ledger.start({"goal": "x"}, workspace=tmp_path / "absent"), "is not a folder"),
        (lambda: ledger.export(tmp_path / "absent/file"), "cannot write"),
        (lambda: open_ledger("ftp://host"), "ftp://"),
        (lambda: open_ledger("127.0.0.1:8750"), "write http://127.0.0.1:8750"),
    ):
        with pytest.raises(PlanchainError, match=cause):
            work()


def test_a_file_that_is_no_ledger_is_left_alone(tmp_path):
    (tmp_path / "ledger.db").write_text("notes " * 100)
    with pytest.raises(LedgerError, match="not a database"):
        open_ledger(tmp_path)
    assert (tmp_path / "ledger.db").read_text() == "notes " * 100


def test_a_failing_clock_denies(tmp_path):
    readings = [1_800_000_000]
    with open_ledger(tmp_path, lambda: readings[0]) as ledger:
        look = ledger.start({"goal": "Test", "allow": LOOK}).guard(name="look")(lambda: pytest.fail("ran"))
        readings.clear()
        with pytest.raises(Denied, match="clock failed"):
            look()


def paying(most):
    return {"allow": {"call": {"pay": {"amount": {"min": 0, "max": most}}}}}


def test_a_pattern_that_was_kept_unchanged_does_not_vouch_for_narrower_ones(start):
    run = start(**paying(100))
    worker = run.delegate("worker", paying(80))
    run.refine(paying(10))
    worker.refine(paying(80))
    with pytest.raises(Refused, match="11"):
        worker.refine(paying(50))


def test_what_a_parent_asks_about_must_still_be_in_scope_above_it(start):
    worker = start(**paying(100)).delegate("worker", {**paying(10), "ask": {"call": {"wire": "any"}}})
    with pytest.raises(Refused) as refused:
        worker.refine({"allow": {"call": {"wire": "any"}}})
    assert refused.value.code == "widens"


def test_a_path_that_cannot_be_used_is_named(ledger):
    with pytest.raises(PlanchainError, match="~no-such-user"):
        Ledger("~no-such-user/ledger")
    with pytest.raises(PlanchainError, match="~no-such-user"):
        ledger.start({"goal": "Test", "allow": LOOK}, workspace="~no-such-user")


def test_an_export_never_replaces_a_pipe(ledger, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(PlanchainError, match="not an ordinary file"):
        ledger.export(pipe)
    assert pipe.is_fifo()
