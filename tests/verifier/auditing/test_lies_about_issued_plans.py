"""A ledger that holds the log's key lets a worker do what no owner signed, and the audit catches it."""

import pytest

from planchain_schemas.records import Close, Issued, Revocation
from support.audits import audit
from support.forge import ALLOW, OWNER, Forge, Key, rule, scope
from support.invalid import invalid

WORKER = Key("worker")
PLAN = scope(rule("pay", to={"params": {"equals": "payee"}}))
TERMS = {"params": {"payee": "text"}}


class Issuing(Forge):
    def __init__(self):
        super().__init__()
        self.start("fleet", PLAN, holder=OWNER.key_id, starters=(WORKER.key_id,), **TERMS)
        self.named = Issued(name="fleet", id=self.states["fleet"].agent("fleet").first, owner=OWNER.key_id)

    def begin(self, plan=PLAN, signer=WORKER, lie=None):
        return self.start("a", plan, signer=signer, lie=lie, issued=self.named, values={"payee": "ann"}, **TERMS)

    def withdraw(self, kind, **fields):
        self.write(kind, "fleet", OWNER, parent=self.named.id, **fields)

    def fails(self, code, cause=""):
        for export in (self.export(), self.export_run("a", list(enumerate(self.entries)))):
            with invalid(code, len(self.entries) - 1, cause):
                audit(export, self.trust)


@pytest.fixture
def forge():
    return Issuing()


def test_a_wider_run(forge):
    forge.begin(scope("pay"), lie=ALLOW)
    forge.fails("widens")


def test_a_run_that_a_stranger_started(forge):
    forge.begin(signer=Key("stranger"), lie=ALLOW)
    forge.fails("wrong_signer")


def test_a_run_from_a_withdrawn_plan(forge):
    forge.withdraw(Close, disposition="withdrawn")
    forge.begin(lie=ALLOW)
    forge.fails("withdrawn")


def test_a_call_after_the_runs_were_stopped(forge):
    agent = forge.begin()
    assert agent.act("pay", {"to": "ann"}).stamp.code == "ok"
    forge.withdraw(Revocation)
    agent.act("pay", {"to": "ann"}, lie=ALLOW)
    forge.fails("wrong_verdict", "revoked")


def test_a_call_for_another_value(forge):
    forge.begin().act("pay", {"to": "bob"}, lie=ALLOW)
    forge.fails("wrong_verdict", "outside the plan")


def test_one_runs_export_needs_both_the_issued_plan_and_the_run(forge):
    forge.begin()
    issued, run = enumerate(forge.entries)
    assert audit(forge.export_run("a", [issued, run]), forge.trust).runs == 1
    with invalid("missing_parent", 1, "no such issued plan"):
        audit(forge.export_run("a", [run]), forge.trust)
    with invalid("missing_entry", None, "no entry of its run"):
        audit(forge.export_run("a", [issued]), forge.trust)


def test_values_that_are_withheld_with_no_erasure(forge):
    forge.begin().act("pay", {"to": "bob"}, lie=ALLOW)
    forge.remove(1, "detail")
    with invalid("missing_detail", 1):
        audit(forge.export(), forge.trust)
