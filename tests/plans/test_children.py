"""What a refinement, a delegation or a request takes from its parent."""

import pytest

from planchain import Ledger, PlanError, Refused
from planchain._plans import inherit as _inherit
from planchain._plans import load_child, load_grant, render
from support.plans import NOW, write

HOUR = 3_600_000
ROOT = {
    "goal": "Settle",
    "expires": "1h",
    "tools": {"edit": {"write": "path"}, "log_in": {"secret": "password"}},
    "allow": {
        "write": ["src/**"],
        "call": {
            "{get,search}_*": "any",
            "pay": [{"to": "a", "amount": {"min": 0, "max": 50}}, {"to": "b", "amount": {"min": 0, "max": 5}}],
        },
    },
    "ask": {"write": ["**/.env*", "!**/.env.example"], "call": {"pay": {"amount": {"min": 51}}}},
    "otherwise": {"ask": {"call": {"pay": "any", "mail": "any"}}},
    "deny": {"write": ["src/key"]},
    "steps": {"pays": {"call": {"pay": "any"}, "max_total": {"amount": 100}}},
    "budget": {"calls": 10},
}


@pytest.fixture
def ledger(tmp_path):
    with Ledger(tmp_path / "ledger", clock=lambda: NOW / 1000, durability="process") as ledger:
        yield ledger


@pytest.fixture
def run(ledger):
    return ledger.start(ROOT)


def child(run, plan, *, later=0, delegation=False):
    return load_child(plan, run._lineage(), NOW + later, delegation=delegation)[0]


def granted(scope):
    return {key: value for key, value in render(scope).items() if key in ("allow", "ask", "otherwise")}


def test_no_plan_is_the_parents_without_its_restrictions(ledger, tmp_path):
    run = ledger.start(
        write(tmp_path, "goal: g\nuse: codex\nexpires: 1h\nallow: {read: a}\ndeny: {read: b}\nbudget: {usd: 1}")
    )
    scope = child(run, None, later=5, delegation=True)
    assert render(scope) == {"goal": "g", "expires": "2027-01-15T09:00:00Z", "delegate": 2, "allow": {"read": ["a"]}}
    assert (scope.source, scope.allow[0].line, scope.lifetime) == (None, None, HOUR)
    assert child(run, None).delegate == 3


def test_without_allow_all_three_are_kept(run):
    assert granted(child(run, {"goal": "Less"})) == {key: ROOT[key] for key in ("allow", "ask", "otherwise")}


def test_an_empty_allow_is_nothing(run, tmp_path):
    for plan in ({"allow": {}}, write(tmp_path, "allow:\n  # write: inherit\n")):
        assert granted(child(run, plan)) == {"allow": {}}


def test_inherit_takes_from_all_three(run):
    assert granted(child(run, {"allow": {"call": {"pay": "inherit", "get_*": "inherit"}}})) == {
        "allow": {"call": {"pay": ROOT["allow"]["call"]["pay"], "get_*": "any"}},
        "ask": {"call": ROOT["ask"]["call"]},
        "otherwise": {"ask": {"call": {"pay": "any"}}},
    }
    assert granted(child(run, {"allow": {"write": ["inherit", "docs/a"], "read": "inherit"}})) == {
        "allow": {"write": ["src/**", "docs/a"]},
        "ask": {"write": ROOT["ask"]["write"]},
    }


def test_inherit_keeps_one_kind_of_asking_about_everything(ledger):
    run = ledger.start({"goal": "g", "tools": ROOT["tools"], "otherwise": "ask"})
    run.refine({"allow": {"write": "inherit"}})
    assert (run.check("edit", {"path": "/a"}).code, run.check("mail").code) == ("needs_approval", "out_of_scope")


def test_ask_adds_and_otherwise_replaces(run):
    scope = granted(child(run, {"ask": {"write": "src/*.py"}, "otherwise": "deny"}))
    assert scope["ask"]["write"] == [*ROOT["ask"]["write"], "src/*.py"]
    assert "otherwise" not in scope


def test_an_inherited_exception_cannot_cancel_a_stated_ask(run):
    assert run.check("edit", {"path": "src/.env.example"}).code == "ok"
    run.refine({"ask": {"write": "src/**"}})
    assert run.check("edit", {"path": "src/.env.example"}).code == "needs_approval"


@pytest.mark.parametrize(
    ("stated", "filled"),
    [
        ({"pay": {"to": "b"}}, {"pay": {"to": "b", "amount": {"min": 0, "max": 5}}}),
        ({"pay": {"amount": 3}}, {"pay": [{"to": "a", "amount": 3}, {"to": "b", "amount": 3}]}),
        ({"pay": {"amount": {"min": 9}}}, {"pay": {"to": "a", "amount": {"min": 9}}}),
        ({"pay": {"to": "c"}}, {"pay": {"to": "c"}}),
        ({"pay": "any"}, {"pay": "any"}),
        ({"get_a": {"id": 1}}, {"get_a": {"*": "any", "id": 1}}),
        ({"p*": {"to": "b"}}, {"pay": {"to": "b", "amount": {"min": 0, "max": 5}}, "p*": {"to": "b"}}),
    ],
)
def test_unstated_arguments(run, stated, filled):
    assert render(child(run, {"allow": {"call": stated}}))["allow"]["call"] == filled


@pytest.mark.parametrize(
    ("stated", "filled"),
    [
        ({"{a,b}": {"x": 1}}, {"a": {"x": 1, "n": 1}, "b": {"x": 1, "n": 2}}),
        ({"{get,set}_*": {"x": 1}}, {"get_*": {"x": 1, "n": 3}, "set_*": {"x": 1, "n": 4}}),
        ({"{a,c}": {"x": 1}}, {"a": {"x": 1, "n": 1}, "c": {"x": 1, "n": 5}}),
        ({"{a,c}": "inherit"}, {"a": {"x": "any", "n": 1}, "c": {"x": "any", "n": 5}}),
        ({"r": {"x": {"regex": ".*a"}}}, {"r": {"x": {"regex": ".*a"}, "n": 1}}),
    ],
)
def test_each_tool_of_a_pattern_is_filled_in_from_its_own_maps(ledger, stated, filled):
    calls = {tool: {"x": "any", "n": n} for n, tool in enumerate(["a", "b", "get_*", "set_*", "{c,d}"], 1)}
    calls["r"] = [{"x": {"regex": ".*a"}, "n": 1}, {"x": {"regex": ".*b"}, "n": 2}]
    run = ledger.start({"goal": "g", "allow": {"call": calls}})
    run.refine({"allow": {"call": stated}})
    assert render(run._lineage().head.scope)["allow"]["call"] == filled


def test_an_agents_own_step_is_nearer_than_an_ancestors_later_one(ledger):
    run = ledger.start({"goal": "g", "allow": {"call": ["own", "theirs", "ship"]}})
    helper = run.delegate("helper", {"steps": {"test": {"call": "own"}}})
    run.refine({"steps": {"test": {"call": "theirs"}}})
    helper.refine({"steps": {"ship": {"call": "ship", "after": "test"}}})
    helper.finish(helper.authorize("theirs"))
    assert helper.check("ship").code == "out_of_order"
    helper.finish(helper.authorize("own"))
    assert helper.check("ship")


@pytest.mark.parametrize(
    ("stated", "expires"),
    [("10m", HOUR // 2 + HOUR // 6), ("1h", HOUR), ("61m", HOUR // 2 + 61 * 60_000), ("2027-01-15T10:00Z", 2 * HOUR)],
)
def test_a_duration_within_the_parents_is_cut_to_its_deadline(run, stated, expires):
    assert child(run, {"expires": stated}, later=HOUR // 2).expires == NOW + expires


def test_a_delegate_inherits_the_deadline_of_a_later_refinement(ledger):
    run = ledger.start({"goal": "g"})
    helper = run.delegate("helper")
    run.refine({"expires": "10m"})
    assert child(helper, None).expires == child(helper, {"expires": "10m"}, later=5).expires == NOW + 600_000


def test_a_step_name_means_the_nearest(run):
    root = run._lineage().head.id
    mail = {"call": "mail", "after": "pays"}
    assert child(run, {"steps": {"mail": mail}}).steps["mail"].after[0].plan == root
    run.refine({"steps": {"pays": {"max_calls": 1}}})
    assert render(run._lineage().head.scope)["steps"] == {"pays": {"call": {"pay": "any"}, "max_calls": 1}}
    assert child(run, {"steps": {"mail": mail}}).steps["mail"].after[0].plan == run._lineage().head.id != root
    assert child(run, {"steps": {"mail": mail, "pays": {"call": "x"}}}).steps["mail"].after[0].plan is None


@pytest.mark.parametrize("plan", [{"delegate": 4}, {"budget": {"calls": 11}}, {"allow": {"write": "**"}}])
def test_what_widens_is_left_for_the_verifier(run, plan):
    with pytest.raises(Refused) as caught:
        run.refine(plan)
    assert caught.value.code == "widens"


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        *(
            ({key: "codex"}, "only a root plan")
            for key in ("tools", "use", "approvers", "quorum", "unreadable", "mode")
        ),
        ({"keep": ["a"]}, "only a refinement"),
        ({"allow": {"call": {"edit": "inherit"}}}, "has a contract"),
        ({"allow": {"call": {"*_mail": "inherit"}}}, "name each tool"),
        ({"deny": {"call": {"log_in": {"password": "x"}}}}, "is secret"),
    ],
)
def test_mistakes_in_a_delegation(run, plan, cause):
    with pytest.raises(PlanError, match=cause):
        child(run, plan, delegation=True)


def test_filling_in_gives_up_when_its_time_is_spent(run, monkeypatch):
    monkeypatch.setattr(_inherit, "MAX_SECONDS", -1)
    with pytest.raises(PlanError, match="too much work"):
        child(run, {"allow": {"call": {"pay": {"to": "a"}}}})


def test_a_request_holds_the_difference_as_written(run):
    more = {
        "expires": "2027-01-15T11:00:00Z",
        "allow": {"call": {"pay": {"to": "c"}}},
        "steps": {"pays": {"max_total": {"amount": 150}}},
        "budget": {"calls": 20},
    }
    assert render(load_grant(more, run._lineage(), NOW)) == more


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        *((same, "nothing more") for same in ({}, {"allow": {}}, {"budget": {"calls": 10}}, {"expires": "30m"})),
        ({"deny": {}}, "cannot change `deny`"),
        ({"delegate": 5}, "cannot change `delegate`"),
        ({"allow": {"write": "inherit"}}, "cannot `inherit`"),
        ({"budget": {"usd": 5}}, "no plan has a budget of `usd`"),
        ({"steps": {"pay": {"max_calls": 1}}}, "did you mean `pays`"),
        ({"steps": {"pays": {"max_calls": 1}}}, "no `max_calls` to raise"),
        ({"steps": {"pays": {"max_total": {"amont": 1}}}}, "did you mean `amount`"),
        ({"steps": {"pays": {"after": "pays"}}}, "cannot change a step's `after`"),
    ],
)
def test_mistakes_in_a_request(run, more, cause):
    with pytest.raises(PlanError, match=cause):
        load_grant(more, run._lineage(), NOW)
