import jsonschema
import pytest

from planchain import PlanchainError, Refused
from planchain._keys.folder import LocalKey
from planchain._writer.drafts import draft
from planchain_schemas.records import Reanchor
from planchain_schemas.scope import CallRule, Grant
from support.ledgers import open_ledger

PUSH = {"call": {"push": "any"}}


def refusal(work, *args, **options):
    with pytest.raises(Refused) as caught:
        work(*args, **options)
    return caught.value.code


def test_retries_share_one_question_which_is_announced_once(tmp_path):
    announced = []
    with open_ledger(tmp_path, on_pending=announced.append) as ledger:
        steps = {"pay": {"call": {"pay": "any"}, "max_total": {"amount": 500}}}
        run = ledger.start({"goal": "Pay", "ask": {"call": {"pay": "any"}}, "steps": steps}, id="r")
        ids = {run.authorize("pay", {"amount": 120}, why="Trust me").id for _ in range(3)}
        assert announced == ledger.pending()
        (pending,) = announced
        assert ids == {pending.id}
        assert (pending.tool, pending.args, pending.why, pending.lineage) == (
            "pay",
            {"amount": 120},
            "Trust me",
            ("Pay",),
        )
        assert (pending.rule, pending.spent) == (
            'Approval is required by "Pay", rule `call: pay`.',
            ("pay: 0 of 500 amount used",),
        )


def test_a_quorum_needs_different_approvers(ledger, start):
    keys = [LocalKey() for _ in range(3)]
    run = start(ask=PUSH, approvers=[key.key_id for key in keys], quorum=2)
    waiting = run.authorize("push")
    for stranger in (None, LocalKey(), run._signer()):
        assert refusal(ledger.approve, waiting.id, approver=stranger) == "wrong_signer"
    ledger.approve(waiting.id, approver=keys[0])
    ledger.approve(waiting.id, approver=keys[0])
    assert (run.check("push").code, ledger.pending()[0].approvals) == ("needs_approval", 1)
    ledger.approve(waiting.id, approver=keys[1])
    assert run.authorize("push")
    assert refusal(ledger.approve, waiting.id, approver=keys[2]) == "expired"
    assert refusal(run.delegate, "self-approver", to=keys[0].key_id) == "name_taken"


def test_a_rejection_withdraws_an_unused_approval(ledger, start):
    run = start(ask=PUSH)
    waiting = run.authorize("push")
    ledger.approve(waiting.id)
    ledger.reject(waiting.id)
    assert refusal(ledger.approve, waiting.id) == "rejected"
    assert [run.authorize("push").code for _ in range(2)] == ["rejected", "rejected"]


def test_an_approval_is_bound_to_effects_directory_and_rules(ledger, start, workspace):
    (workspace / "a").mkdir()
    (workspace / "link").symlink_to("a")
    run = start(tools={"edit": {"write": "path"}}, ask={"write": "**"})
    call = ("edit", {"path": "link/file"})
    ledger.approve(run.authorize(*call).id)
    assert run.check(*call)
    assert not run.check(*call, directory="a/..")
    run.refine({"goal": "The same rules"})
    assert run.check(*call)
    (workspace / "link").unlink()
    (workspace / "link").symlink_to("b")
    assert not run.check(*call)
    ledger.approve(run.authorize(*call).id)
    run.refine({"ask": {"write": "b/**"}})
    assert not run.check(*call)


def test_pending_questions_are_capped_until_they_lapse(ledger, start, clock):
    run = start(ask=PUSH)
    decisions = [run.authorize("push", {"n": n}) for n in range(65)]
    assert [decision.code for decision in decisions] == ["needs_approval"] * 64 + ["over_limit"]
    assert refusal(run.request, {"allow": {"call": {"pull": "any"}}}) == "over_limit"
    clock.now += 3600
    assert (ledger.pending(), run.authorize("push").code) == ([], "needs_approval")
    assert refusal(ledger.approve, decisions[0].id) == "expired"


def test_only_a_waiting_call_can_be_approved(ledger, start):
    with pytest.raises(PlanchainError, match="its verdict was deny"):
        ledger.approve(start().authorize("push").id)


def test_the_owner_sees_every_limit_that_a_request_moves(ledger, start, clock):
    run = start(goal="Root", allow=PUSH, expires="1h", budget={"calls": 5})
    child = run.delegate("child", {"goal": "Child", "budget": {"calls": 2}})
    pending = child.request({"allow": {"call": {"pull": "any"}}, "budget": {"calls": 4}, "expires": "3h"}, why="More")
    assert pending.changes == (
        "allow call: pull",
        'extend expires from 2027-01-15T09:00:00Z to 2027-01-15T11:00:00Z in "Root"',
        'raise budget.calls from 2 to 4 in "Child"',
        'extend expires from 2027-01-15T09:00:00Z to 2027-01-15T11:00:00Z in "Child"',
    )
    assert not child.wait(pending, 0)
    ledger.approve(pending.id)
    assert child.wait(pending, 0)
    assert ledger.approve(pending.id).repeated
    clock.now += 7200
    assert (child.check("pull").code, run.check("push").code) == ("ok", "expired")


def test_only_the_owner_grants_and_only_what_was_asked(ledger, start):
    approver = LocalKey()
    run = start(allow=PUSH, approvers=approver.key_id)
    pending = run.request({"allow": {"call": {"pull": "any"}}})
    for signer in (approver, run._signer()):
        assert refusal(ledger.approve, pending.id, approver=signer) == "wrong_signer"
    fields = {"agent": run.id, "parent": run._lineage().agent.head, "answers": bytes.fromhex(pending.id)}
    wider = draft(Reanchor, ledger._owner(), grant=Grant(allow=(CallRule(kind="call", tool="*"),)), **fields)
    assert refusal(ledger._backend.submit, wider) == "malformed"
    ledger.reject(pending.id)
    assert (refusal(ledger.approve, pending.id), run.check("pull").code) == ("rejected", "out_of_scope")


REFUNDS = {"call": {"refund": {"order": "any", "amount": {"min": 0, "max": 50}}}}


def test_a_grant_keeps_every_value_exact(ledger, start):
    run = start(allow=REFUNDS, otherwise="ask")
    args = {"order": 7012, "amount": 120, "to": "GB29 NWBK 6016 1331 9268 19", "lines": [{"item": 3}]}
    ledger.grant(run.authorize("refund", args).id)
    assert ledger.pending() == []
    assert run.check("refund", args)
    for change in ({"order": 7011}, {"amount": 119}, {"to": "another"}, {"lines": [{"item": 2}]}, {"more": 1}):
        assert run.check("refund", args | change).code == "needs_approval"


def test_the_owner_widens_a_grant_and_sees_it_first(ledger, start):
    run, shown = start(allow=REFUNDS, otherwise="ask"), []
    waiting, wider = run.authorize("refund", {"order": 7, "amount": 120}), {"amount": {"min": 0, "max": 120}}
    assert refusal(ledger.grant, waiting.id, widen=wider, confirm=shown.append) == "rejected"
    assert shown == [("allow call: refund {order: 7, amount: {min: 0, max: 120}}",)]
    assert refusal(ledger.grant, waiting.id, widen={"amount": {"max": 100}}) == "needs_approval"
    with pytest.raises(PlanchainError, match="no argument ammount"):
        ledger.grant(waiting.id, widen={"ammount": "any"})
    assert run._lineage().length == 1
    ledger.grant(waiting.id, widen=wider, similar=True, confirm=lambda changes: True)
    assert [run.check("refund", {"order": 8, "amount": n}).code for n in (99, 121)] == ["ok", "needs_approval"]


def test_a_value_too_long_to_quote_is_granted_only_when_widened(ledger, start):
    run = start()
    refused = run.authorize("mail", {"to": "a", "body": "b" * 2000})
    assert refusal(ledger.grant, refused.id) == "too_large"
    assert ledger.grant(refused.id, widen={"body": "any"}) == ("allow call: mail {to: a, body: any}",)


@pytest.mark.parametrize(("similar", "code"), [(False, "out_of_scope"), (True, "ok")])
def test_only_a_grant_of_similar_calls_covers_other_effects(ledger, start, similar, code):
    run = start(tools={"bash": {"shell": "command"}}, allow={"shell": ["echo", "curl"]})
    line = "curl https://a.example/orders/7 && terraform plan -out=a > logs/a"
    ledger.grant(run.authorize("bash", {"command": line}).id, similar=similar)
    lines = (line, "terraform plan", "echo > logs/b", "curl https://a.example/orders/8", "terraform destroy")
    assert [run.check("bash", {"command": line}).code for line in lines] == ["ok", code, code, code, "out_of_scope"]


@pytest.mark.parametrize(("section", "code"), [("deny", "denied"), ("ask", "needs_approval")])
def test_a_grant_that_would_not_help_is_not_signed(ledger, start, section, code):
    run = start(**{section: PUSH})
    assert refusal(ledger.grant, run.authorize("push").id) == code
    assert run._lineage().length == 1


def test_a_model_can_correct_itself_from_what_the_plan_tools_say(ledger, start):
    run = start(allow={"read": "src/**"})
    show, refine, request = run.tools()
    for tool in (show, refine, request):
        jsonschema.Draft202012Validator.check_schema(tool.parameters)
    assert show() == run.brief()
    assert "`why` is required" in refine({"allow": {}})
    assert "the arguments are: why, goal, allow" in refine({"why": "x", "alow": {}})
    assert "did you mean `read`" in refine({"why": "x", "allow": {"raed": "src/a"}})
    assert "That plan lets you read: src/**." in refine({"why": "x", "allow": {"read": "**"}})
    assert "read: src/api/**" in refine({"why": "x", "allow": {"read": "src/api/**"}, "goal": None})
    assert "Nothing is granted yet" in request({"why": "Docs too", "allow": {"read": "docs/**"}})
    assert [(item.why, item.changes) for item in ledger.pending()] == [("Docs too", ("allow read: docs/**",))]


def test_a_request_that_has_lapsed_both_ways_is_expired(ledger, start, clock):
    run = start()
    request = run.request({"allow": {"call": "mail"}})
    run.refine({"goal": "Less"})
    clock.now += 3600
    with pytest.raises(Refused) as refusal:
        ledger.approve(request.id)
    assert refusal.value.code == "expired"


@pytest.mark.parametrize(
    "plan",
    [
        {"ask": {"call": "send"}},
        {"otherwise": "ask"},
        {"allow": {"call": "send"}, "steps": {"mail": {"call": "send", "max_calls": 0, "otherwise": "ask"}}},
    ],
)
def test_an_approver_sees_long_values_but_no_secret(ledger, start, plan):
    run = start(tools={"send": {"secret": "token"}}, **plan)
    args = {"to": ["stranger@other.example", "a" * 2000], "token": "hush"}
    waiting = run.authorize("send", args)
    [pending] = ledger.pending()
    assert (pending.args["to"], type(pending.args["token"])) == (args["to"], bytes)
    ledger.approve(waiting.id)
    assert run.authorize("send", args)


def test_a_question_says_when_its_call_has_since_gone_over_a_limit(ledger, tmp_path):
    plan = {"goal": "Pay", "allow": {"call": {"note": "any"}}, "ask": {"call": {"pay": "any"}}, "budget": {"calls": 1}}
    run = ledger.start(plan, workspace=tmp_path)
    run.authorize("pay")
    assert ledger.pending()[0].denial is None
    run.authorize("note")
    assert "The budget of 1 calls is used up" in ledger.pending()[0].denial
