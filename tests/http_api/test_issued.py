"""An owner signs a plan once. Workers start runs from it, directly or through a server, and can start nothing wider."""

import contextlib
import json
import re

import pytest

from planchain import Ledger, PlanchainError, PlanError, Refused
from planchain._api.starting import repeated_fields
from planchain._approvals.answer_files import open_question, question_file
from planchain._keys.folder import KeyFolder, LocalKey
from planchain._writer.drafts import send
from planchain._writer.stores import Query
from planchain_schemas.records import Close, Outcome, Plan
from planchain_schemas.scope import CallRule, PathRule
from planchain_verifier import Invalid, Trust, check_chain, check_receipt
from support.audits import audit
from support.commands import run as command
from support.postgres import new_database
from support.servers import ThreadServer, home_keys

PLAN = {
    "goal": "Settle one ticket",
    "expires": "1h",
    "params": {"customer": "text"},
    "allow": {"call": {"refund": {"customer": {"param": "customer"}, "amount": {"min": 0, "max": 200}}, "note": "any"}},
    "ask": {"call": {"refund": {"amount": {"min": 100}}}},
    "steps": {"all": {"call": "refund", "max_total": {"amount": 150}, "shared": "refunds"}},
}
CALL = ("refund", {"customer": "c-1041", "amount": 20})


class Fleet:
    """An owner and a worker, each with a key folder of their own."""

    def __init__(self, place, store, clock, elsewhere):
        self.place, self.store, self.clock, self.owner_keys = place, store, clock, home_keys()
        self.owner = Ledger(place, clock=clock)
        self.keys = KeyFolder(elsewhere() / "keys")
        self.key = self.keys.named("worker", create=True)
        self.worker = Ledger(place, clock=clock)
        self.owner.issue(PLAN, name="support", starters=[self.key.key_id])

    def start(self, **options):
        return self.worker.start_from("support", params={"customer": "c-1041"}, subject="c-1041", **options)

    def trust(self):
        return Trust.parse(self.owner.trust())

    def audited(self, run=None):
        return audit(b"".join(self.owner._backend.export(run)), self.trust())

    def key_files(self):
        own = {"worker.pem", self.keys.holder_path(self.trust().origin, "support").name}
        return {path.name for path in self.keys.folder.rglob("*") if path.is_file()} - own


@pytest.fixture(params=["database", "server"])
def fleet(request, tmp_path, clock, elsewhere):
    with contextlib.ExitStack() as stack:
        store = new_database() if request.param == "database" else str(tmp_path / "server")
        place = store if request.param == "database" else stack.enter_context(ThreadServer(store, clock=clock)).url
        fleet = Fleet(place, store, clock, elsewhere)
        with fleet.owner, fleet.worker:
            yield fleet
            fleet.audited()


def test_a_worker_runs_the_plan_and_the_owner_answers_for_it(fleet, tmp_path):
    run = fleet.start()
    assert run.authorize(*CALL) and not run.authorize("refund", {"customer": "c-2", "amount": 1})
    asked = run.authorize("refund", CALL[1] | {"amount": 120})
    with pytest.raises(PlanchainError):
        fleet.worker.approve(asked.id, approver=fleet.key)
    (pending,) = fleet.owner.pending()
    (question := tmp_path / "question").write_bytes(question_file(fleet.owner._backend, pending))
    assert open_question(question)[2].owner == pending.owner == fleet.owner._owner().key_id
    fleet.owner.approve(asked.id)
    assert run.authorize("refund", CALL[1] | {"amount": 120})
    assert fleet.start().authorize(*CALL).code == "over_limit"
    with pytest.raises(PlanError, match="missing"):
        fleet.worker.start_from("support")
    with pytest.raises(PlanchainError, match="no plan was issued"):
        fleet.worker.start_from("suport")
    with pytest.raises(PlanchainError, match="is a run"):
        fleet.worker.start_from(run.id)
    run.close()
    alone = fleet.audited(run.id)
    assert (alone.runs, alone.entries, fleet.audited().runs) == (1, 8, 2) and "withdrawal" in alone.unchecked
    with pytest.warns(UserWarning, match="still open"):
        assert fleet.owner.erase(subject="c-1041")
    assert b"c-1041" not in b"".join(fleet.owner._backend.export())


def test_a_worker_can_start_nothing_else(fleet):
    backend, stranger = fleet.worker._backend, LocalKey()
    fields = repeated_fields(fleet.worker._issued("support", fleet.key), fleet.keys.folder.parent, backend.now())
    scope, issued = fields["scope"], fields["issued"]

    def begin(signer=fleet.key, **change):
        own = {"agent": "mine", "holder": LocalKey().key_id}
        send(backend, Plan, signer, {"params": {"customer": "c-1"}}, **{**fields, **own, **change})

    wider_scopes = (
        {"allow": (CallRule(kind="call", tool="*"),)},
        {"ask": ()},
        {"steps": None},
        {"expires": None},
        {"expires": scope.expires + 61_000},
        {"lifetime": None},
        {"marked": True},
    )
    for change in (
        *({"scope": scope.model_copy(update=wider)} for wider in wider_scopes),
        {"observe": True},
        {"approvers": (fleet.key.key_id,)},
        {"workspace": "/"},
        {"protected": fields["protected"][1:]},
        {"protected": (*fields["protected"], PathRule(kind="write", glob="/**", exception=True))},
        {"starters": (stranger.key_id,)},
        {"rules": 1},
        {"issued": None},
        {"issued": issued.model_copy(update={"owner": fleet.key.key_id})},
    ):
        with pytest.raises(PlanchainError):
            begin(**change)
    for attempt in (
        lambda: fleet.start(key=stranger),
        lambda: fleet.worker.start(PLAN, params={"customer": "c-1"}),
        lambda: fleet.worker.issue(PLAN, name="mine", starters=[stranger.key_id]),
        lambda: send(backend, Close, fleet.key, agent="support", parent=issued.id, disposition="withdrawn"),
    ):
        with pytest.raises(PlanchainError):
            attempt()
    assert not fleet.worker.resume("support", key=fleet.owner._owner()).authorize("note")
    assert fleet.audited().entries == 1
    begin()


@pytest.mark.parametrize("stop_runs", [False, True])
def test_a_withdrawn_plan_starts_no_more_runs(fleet, stop_runs):
    run = fleet.start()
    child = run.delegate("clerk")
    assert run.authorize("refund", CALL[1] | {"amount": 120}).verdict == "ask"
    for _ in range(2):
        fleet.owner.withdraw("support", stop_runs=stop_runs, why="A newer one is out")
    with pytest.raises(Refused, match="has been withdrawn"):
        fleet.start()
    assert {run.authorize(*CALL).code, child.authorize(*CALL).code} == {"revoked" if stop_runs else "ok"}
    assert bool(fleet.owner.pending()) != stop_runs
    fleet.owner.withdraw("support", stop_runs=True)
    assert "withdrawn the plan" in (last := run.authorize(*CALL)).message and "withdrawn" in child.brief()
    assert fleet.audited(run.id).calls["deny"] == 1 + 2 * stop_runs
    fleet.owner.export(export := fleet.keys.folder.parent / "export", run=run.id)
    assert "withdrawn" in command("explain", last.id, "--export", export)


def test_a_run_has_its_time_from_its_own_start_and_a_day_by_default(fleet):
    fleet.owner.issue({"goal": "Look", "allow": {"call": "look"}}, name="endless", starters=fleet.key.key_id)
    fleet.clock.now += 10 * 86_400
    run, other = fleet.start(), fleet.worker.start_from("endless")
    fleet.clock.now += 3599
    assert run.authorize(*CALL)
    fleet.clock.now += 1
    assert run.authorize(*CALL).code == "expired" and other.authorize("look")
    fleet.clock.now += 86_400
    assert other.authorize("look").code == "expired"


def test_no_key_file_outlasts_its_run(fleet):
    closed = fleet.start()
    closed.delegate("clerk").delegate("helper")
    assert fleet.key_files()
    closed.close()
    assert not fleet.key_files() and closed.authorize(*CALL).code == "revoked"
    assert fleet.owner.resume(closed.id).authorize(*CALL).code == "revoked"

    abandoned, extended = fleet.start(id="abandoned"), fleet.start()
    with pytest.raises(Refused, match="already a run"):
        fleet.start(id="abandoned")
    abandoned.delegate("clerk")
    fleet.owner.revoke(fleet.start().id)
    fleet.owner.approve(extended.request({"expires": "5h"}).id)
    with (
        contextlib.suppress(KeyboardInterrupt),
        fleet.worker._session.agent_keys.new("unborn", fleet.trust().origin, 0, None),
    ):
        raise KeyboardInterrupt
    for hours, kept in ((3, 1), (4, 0)):
        fleet.clock.now += hours * 3600
        with Ledger(fleet.place, clock=fleet.clock) as fleet.worker:
            fleet.start().close()
            assert sum(name.endswith(".pem") for name in fleet.key_files()) == kept
            assert not kept or fleet.worker.resume(extended.id).authorize(*CALL)
    assert not fleet.key_files()


def test_the_owner_reports_for_a_closed_run_whose_key_is_gone_and_for_no_open_one(fleet):
    run = fleet.owner.start(PLAN, params={"customer": "c-1041"})
    first, second = run.authorize(*CALL), run.delegate("clerk").authorize(*CALL)
    with pytest.raises(Refused, match="no right"):
        send(fleet.owner._backend, Outcome, fleet.owner._owner(), agent=run.id, parent=bytes.fromhex(first.id))
    run.close()
    fleet.owner.resume(run.id).finish(first.id, result="done")
    (clerk := fleet.owner.resume(f"{run.id}/clerk")).finish(second.id, ok=False, undone=True)
    clerk.spend(tokens=5)
    assert [row.verdict for row in fleet.owner._backend.rows(Query(kinds=("outcome", "usage")))] == ["allow"] * 3
    assert not list((fleet.owner_keys.folder / "agents").iterdir())


def test_receipts_and_chains_lead_back_to_the_owner(fleet):
    run, now = fleet.start(), fleet.clock()
    receipt = fleet.owner.resume(run.id).receipt(decision := run.authorize(*CALL))
    assert check_receipt(receipt, CALL, fleet.trust(), now) == decision.id
    strangers = Trust.parse(fleet.owner.trust().replace(fleet.owner._owner().key_id, LocalKey().key_id))
    with pytest.raises(Invalid, match="not a trusted owner"):
        check_receipt(receipt, CALL, strangers, now)
    chain = [row.envelope for row in fleet.owner._backend.rows(Query(kinds=("plan",)))]
    assert check_chain(chain, ("note", {}), fleet.trust(), now)
    assert check_chain(chain, ("note", {}), fleet.trust(), now + 3600).code == "expired"
    with pytest.raises(Invalid, match="no such issued plan"):
        check_chain(chain[1:], ("note", {}), fleet.trust(), now)


def test_a_plan_outlasts_a_rotation_of_the_owners_key_but_not_its_theft(tmp_path):
    worker, owner = (command("keys", "new", name).strip().splitlines()[0] for name in ("worker", "owner"))
    (plan := tmp_path / "plan.json").write_text(json.dumps(PLAN))
    assert "is an owner's key" in command("issue", plan, "--name", "a", "--starter", owner, status=2)
    assert "not a did:key" in command("issue", plan, "--name", "a", "--starter", "worker", status=2)
    command("issue", plan, "--name", "support", "--starter", worker)
    start = ("start", "--from", "support", "--param", "customer=c-1041")
    command("keys", "rotate", "owner")
    command(*start, "--id", "one")
    command("authorize", "one", "note")
    assert "support" in command("show") and command("show", "one") and command("log")
    assert "support" in command("keys", "distrust", owner, "--from", "0")
    assert "no longer trusted" in command(*start, status=1) + command("authorize", "one", "note", status=1)
    command("withdraw", "support", "--stop-runs")
    assert re.search(r"one .* revoked .*\nsupport .* withdrawn", command("show")) and "revoked" in command(
        "show", "one"
    )
    assert "give either" in command(*start, plan, status=2)


def test_what_is_no_key_is_refused_by_name(fleet):
    for starters, cause in ((None, "at least one key"), (5, "not a did:key"), ([["a"]], "not a did:key")):
        with pytest.raises(PlanchainError, match=cause):
            fleet.owner.issue(PLAN, name="other", starters=starters)
    run = fleet.start()
    for attempt in (
        lambda: fleet.start(key=fleet.key.key_id),
        lambda: fleet.worker.resume(run.id, key="text"),
        lambda: fleet.owner.approve("0" * 12, approver="text"),
        lambda: Ledger(fleet.place, owner="text"),
    ):
        with pytest.raises(PlanchainError, match="must be a signer"):
            attempt()


def test_a_delegate_is_found_by_the_name_that_it_was_given(fleet):
    run = fleet.start()
    child, given = run.delegate("for-c-1041"), f"{run.id}/for-c-1041"
    assert child.id != given and fleet.worker.resume(given).id == child.id
    fleet.owner.revoke(given)
    assert child.authorize("note").code == "revoked" and run.authorize("note")
    with pytest.raises(PlanchainError, match="for-c-2077"):
        fleet.owner.resume(f"{run.id}/for-c-2077")


def test_a_stolen_workers_key_stops_the_runs_that_it_started_since(tmp_path):
    worker = command("keys", "new", "worker").strip().splitlines()[0]
    (plan := tmp_path / "plan.json").write_text(json.dumps(PLAN))
    command("issue", plan, "--name", "support", "--starter", worker)
    for run in ("before", "since"):
        command("start", "--from", "support", "--param", "customer=c-1041", "--id", run)
    assert "planchain revoke since" in command("keys", "distrust", worker, "--from", "2")
    assert "no longer trusted" in command("authorize", "since", "note", status=1)
    command("authorize", "before", "note")
