"""A run is judged and audited by the rules version of its root plan."""

import pytest

from planchain_schemas.effects import PathEffect, ShellEffect
from planchain_verifier import audit
from support.forge import Forge, scope
from support.ledgers import open_ledger
from support.versions import BASH, DIFFERENCES, EVERYTHING, bash, command, second_retry_of_a_rejection, writes


@pytest.mark.parametrize("name", DIFFERENCES)
@pytest.mark.parametrize("rules", [1, 2])
def test_each_version_gives_its_own_verdict(name, rules):
    play, *codes = DIFFERENCES[name]
    forge = Forge(rules=rules)
    assert play(forge).stamp.code == codes[rules - 1]
    assert audit(forge.export(), forge.trust).entries == len(forge.entries)


def test_an_exception_still_lifts_the_patterns_before_it(forge):
    deny = writes("**/*.yaml", "!dev/**", "dev/prod*", "!dev/prod.md")
    agent = forge.start("a", scope(EVERYTHING, deny=deny), contracts=BASH)
    names = ("dev/a.yaml", "dev/prod.md", "a.yaml", "dev/prod.txt")
    codes = [bash(agent, PathEffect(kind="write", path=f"/work/{name}")).stamp.code for name in names]
    assert codes == ["ok", "ok", "denied", "denied"]


def test_a_child_may_allow_what_its_parent_asks_about_after_an_exception(forge):
    agent = forge.start("a", scope(ask=writes("dev/**", "!dev/p*", "dev/prod")))
    assert agent.refine(scope(*writes("dev/pro"))).stamp.code == "widens"
    assert agent.refine(scope(*writes("dev/prod"))).stamp.code == "ok"


def test_a_repeated_command_is_free_where_nothing_counts_it(forge):
    agent = forge.start("a", scope(command("wc")), contracts=BASH)
    assert bash(agent, ShellEffect(kind="shell", words=("wc",), repeats=True)).stamp.code == "ok"


def test_a_rejection_that_is_given_once_is_used_up(forge):
    assert second_retry_of_a_rejection(forge, once=True).stamp.code == "needs_approval"


def test_a_question_names_every_reason_that_its_approval_would_lift(tmp_path):
    plan = {
        "goal": "Work",
        "tools": {"bash": {"shell": "command"}},
        "unreadable": "ask",
        "ask": {"shell": ["git push", "deploy"]},
    }
    with open_ledger(tmp_path / "ledger") as ledger:
        message = ledger.start(plan).authorize("bash", {"command": "git push; deploy prod; $X"}).message
        assert all(part in message for part in ("git push", "`deploy prod`", "$X"))
        assert "`deploy prod`" in ledger.pending()[0].rule


def test_a_refusal_names_the_open_call_that_it_waits_for(tmp_path):
    steps = {
        "edit": {"call": ["edit"]},
        "test": {"call": ["test"], "reset_by": "edit"},
        "ship": {"call": ["ship"], "after": "test"},
    }
    with open_ledger(tmp_path / "ledger") as ledger:
        run = ledger.start({"goal": "Ship", "allow": {"call": ["edit", "test", "ship"]}, "steps": steps})
        run.finish(run.authorize("edit"))
        left_open = run.authorize("edit")
        run.finish(run.authorize("test"))
        assert f"`planchain finish {left_open.id[:12]} --failed`" in run.authorize("ship").message
        run.finish(left_open.id[:12], ok=False)
        run.finish(run.authorize("test"))
        assert run.authorize("ship")
