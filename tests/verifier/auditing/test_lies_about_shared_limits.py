"""A ledger that holds the log's key lies about a shared count, or a record asks for one where it may not."""

import pytest

from planchain_schemas.scope import Step
from support.audits import audit
from support.forge import ALLOW, Forge, rule, scope
from support.invalid import invalid

ONE_IN_ALL = {"cap": Step(rules=(rule("pay"),), max_calls=1, per="to", shared="pot")}


def test_a_call_past_a_count_that_another_run_used_up():
    forge = Forge()
    paid = forge.start("a", scope("pay", steps=ONE_IN_ALL)).act("pay", {"to": "ann"})
    agent = forge.start("b", scope("pay", steps=ONE_IN_ALL))
    charge = paid.stamp.charges[0].model_copy(update={"plan": forge.states["b"].lineage("b").head.id})
    agent.act("pay", {"to": "ann"}, lie=ALLOW | {"charges": (charge,), "full": ()})
    with invalid("wrong_verdict", len(forge.entries) - 1, "passes a limit"):
        audit(forge.export(), forge.trust)


def test_a_charge_to_another_value():
    forge = Forge()
    agent = forge.start("a", scope("pay", steps=ONE_IN_ALL))
    other = agent.act("pay", {"to": "bob"})
    agent.act("pay", {"to": "ann"}, lie={"charges": other.stamp.charges})
    with invalid("wrong_stamp", len(forge.entries) - 1, "charges"):
        audit(forge.export(), forge.trust)


def test_a_delegate_cannot_name_a_shared_count():
    agent = Forge().start("a", scope("pay", delegate=1))
    with invalid("malformed", None, "only a root plan"):
        agent.delegate("helper", scope("pay", steps=ONE_IN_ALL))


def test_rules_version_1_has_no_such_counts():
    with invalid("malformed", None, "rules version 1"):
        Forge().start("a", scope("pay", steps=ONE_IN_ALL), rules=1)


@pytest.mark.parametrize("ok", [True, None])
def test_only_a_failure_is_undone(ok):
    agent = Forge().start("a", scope("pay"))
    with invalid("malformed", None, "undone"):
        agent.finish(agent.act("pay"), ok=ok, undone=True)
