"""Steps, observing and what every root protects: the corners that the random histories do not reach."""

import pytest

from planchain._writer.drafts import draft_action
from planchain._writer.stores import Query
from planchain_schemas.effects import Fault
from planchain_verifier.rules import Attempt
from support.ledgers import open_ledger

SHELL = {"bash": {"shell": "command"}, "edit": {"write": "path"}, "open": {"read": "path"}}
TESTED = {
    "tools": SHELL,
    "allow": {"write": "**", "shell": ["pytest", "ship", "echo", "tail", "deploy"]},
    "steps": {
        "edit": {"write": "**"},
        "test": {"shell": "pytest", "reset_by": "edit"},
        "ship": {"shell": "ship", "after": "test"},
        "deploys": {"shell": "deploy", "max_calls": 2},
    },
}


def bash(run, command, ok=True):
    if decision := run.authorize("bash", {"command": command}):
        run.finish(decision, ok)
    return decision.code


@pytest.mark.parametrize("line", ["pytest | tail", "pytest; echo", "pytest &", "pytest && echo > a"])
def test_a_step_is_done_only_if_the_exit_status_vouches_for_it(start, line):
    run = start(**TESTED)
    assert [bash(run, line), bash(run, "ship")] == ["ok", "out_of_order"]


def test_an_unknown_outcome_is_not_success(start):
    run = start(**TESTED)
    assert [bash(run, "pytest", ok=None), bash(run, "ship")] == ["ok", "out_of_order"]


def test_a_call_undoes_a_step_before_its_own_order_is_judged(start):
    run = start(**TESTED)
    assert [bash(run, line) for line in ("pytest", "echo > a && ship", "ship")] == ["ok", "out_of_order", "ok"]


def test_tests_that_overlap_an_edit_do_not_count(start):
    run = start(**TESTED)
    edit = run.authorize("edit", {"path": "a"})
    bash(run, "pytest")
    assert "has yet to report its outcome" in run.check("bash", {"command": "ship"}).message
    run.finish(edit)
    assert [bash(run, line) for line in ("ship", "pytest", "ship")] == ["out_of_order", "ok", "ok"]


def test_each_matching_effect_counts(start):
    run = start(**TESTED)
    lines = ("deploy a && deploy b && deploy c", "deploy a && deploy b", "deploy c")
    assert [bash(run, line) for line in lines] == ["over_limit", "ok", "over_limit"]


def test_until_holds_within_one_call(start):
    steps = {"secrets": {"read": "secret"}, "send": {"shell": "send", "until": "secrets"}}
    run = start(tools=SHELL, allow={"read": "**", "shell": ["cat", "send"]}, steps=steps)
    assert [bash(run, line) for line in ("cat secret | send", "cat other | send")] == ["closed", "ok"]


def test_once_per_sees_through_spellings_and_lists(start):
    run = start(allow={"call": {"pay": "any"}}, steps={"pay": {"call": {"pay": "any"}, "once_per": "order"}})
    orders = [1, 1.0, "1", " 1.0", [2, 1], [3, 3], [2, 3], 3, None, [], "a", "b"]
    expected = ["ok", *["over_limit"] * 5, "ok", "over_limit", "unreadable", "unreadable", "ok", "ok"]
    assert [run.authorize("pay", {"order": order}).code for order in orders] == expected


@pytest.mark.parametrize("amount", [None, -1, "5", True, [5], 1e-300, 1e300])
def test_no_approval_lets_an_amount_go_uncounted(start, amount):
    step = {"call": {"pay": "any"}, "max_total": {"amount": 10}, "otherwise": "ask"}
    assert (
        start(allow={"call": {"pay": "any"}}, steps={"pay": step}).check("pay", {"amount": amount}).code == "unreadable"
    )


LOOP = "for x in a b; do echo $x; done"


def test_an_approved_unreadable_line_uses_every_step(ledger, start):
    run = start(**TESTED, unreadable="ask", deny={"shell": "wipe"})
    bash(run, "pytest")
    ledger.approve(run.authorize("bash", {"command": LOOP}).id)
    lines = (LOOP, "ship", "deploy a && deploy b", "deploy a")
    assert [bash(run, line) for line in lines] == ["ok", "out_of_order", "over_limit", "ok"]
    assert bash(run, "for x in a; do wipe; done") == "denied"
    assert bash(run.delegate("writer", {"allow": {"write": "inherit"}}), LOOP) == "unreadable"
    assert run.check("edit", {"path": "a\0"}).code == "unreadable"


def test_observing_logs_the_code_that_a_call_would_have_had(start):
    run = start(mode="observe", allow={}, deny={"call": {"wipe": "any"}}, ask={"call": {"pay": "any"}})
    decisions = [run.authorize(tool) for tool in ("wipe", "pay", "other")]
    assert all(decisions)
    assert [decision.observed for decision in decisions] == ["denied", "needs_approval", "out_of_scope"]


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_every_root_protects_the_ledger_the_plan_and_the_hooks(ledger, workspace, mode):
    plan = workspace / "plan.yaml"
    plan.write_text(
        f"goal: Anything\nmode: {mode}\ntools: {{bash: {{shell: command}}}}\n"
        'allow: {read: "/**", write: "/**", shell: "*", call: {upload: {file: {path: "/**"}}}}\n'
    )
    (workspace / "link").symlink_to(ledger._folder)
    (workspace / "mine").mkdir()
    (workspace / "mine/settings.json").touch()
    run = ledger.start(plan, workspace=workspace)
    for line in (
        f"cat {ledger._folder}/keys/owner.pem",
        "cat link/ledger.db",
        f"rm -r {ledger._folder.parent}",
        "echo > plan.yaml",
        "echo > .claude/settings.local.json",
        "echo > ~/.codex/hooks.json",
        "mv mine .gemini",
        "planchain approve 12345678",
        "/usr/bin/planchain --json start wide.yaml",
        "python3 -m planchain approve 12345678",
        "uv run planchain grant 12345678",
        "env planchain $WHAT",
    ):
        assert bash(run, line) == "denied", line
    assert run.authorize("upload", {"file": "link/keys/log.pem"}).code == "denied"
    for line in ("cat plan.yaml", "planchain show", "planchain test plan.yaml", "echo > .claude/notes.md"):
        assert bash(run, line) == "ok", line


def test_a_ledger_in_the_workspace_is_warned_of(tmp_path):
    with open_ledger(tmp_path) as ledger:
        with pytest.warns(UserWarning, match="lies in the workspace"):
            run = ledger.start({"goal": "Test", "tools": SHELL, "allow": {"read": "**"}}, workspace=tmp_path)
        codes = [run.check("open", {"path": path}).code for path in ("notes", "ledger.db-wal", "keys/owner.pem")]
        assert codes == ["ok", "denied", "denied"]


def test_secrets_and_long_unread_values_are_not_stored(ledger, start):
    run = start(
        tools={"login": {"secret": "password"}, "edit": {"write": "path"}},
        allow={"write": "**", "call": {"post": "any"}},
        ask={"call": {"login": "any"}},
        deny={"call": {"post": {"text": {"glob": "*forbidden*"}}}},
    )
    ledger.approve(run.authorize("login", {"password": "swordfish"}).id)
    assert run.authorize("login", {"password": "other"}).code == "needs_approval"
    assert run.authorize("login", {"password": "swordfish"})
    assert run.authorize("edit", {"path": "a", "content": "lengthy " * 2000})
    assert run.authorize("post", {"text": "x" * 5000 + "forbidden"}).code == "denied"
    stored = repr(list(ledger._backend.rows(Query())))
    assert "swordfish" not in stored and "lengthy" not in stored


def test_a_denial_says_what_stopped_it_and_what_to_do(ledger, workspace):
    plan = workspace / "deploy.yaml"
    plan.write_text(
        "goal: Clean up the deployment logic\ntools: {bash: {shell: command}}\n"
        "allow:\n  shell: [terraform plan, pytest]\n  call: {refund: {amount: {max: 50}}}\n"
        "deny:\n  shell: [terraform destroy]\n"
    )
    run = ledger.start(plan, workspace=workspace)
    assert run.check("bash", {"command": "terraform plan && terraform destroy"}).message == (
        'Not run: `terraform destroy` (part 2 of 2). Denied by "Clean up the deployment logic", deploy.yaml:7, '
        "rule `shell: terraform destroy`. Nothing was executed. You may run: terraform plan, pytest."
    )
    assert "refund {amount: {max: 50}}" in run.check("refund", {"amount": 51}).message
    message = run.check("\x1b[2J\u202e", {"a": "\n" * 5000}).message
    assert message.isprintable() and len(message) < 600


def test_the_brief_shows_the_goal_the_scope_and_what_is_left(start, clock):
    run = start(**TESTED, goal="Ship it", expires="2h", budget={"calls": 10}, deny={"shell": "wipe"})
    run.refine({"goal": "Only test", "allow": {"shell": ["pytest", "ship"]}})
    bash(run, "pytest")
    clock.now += 1800
    assert run.brief().splitlines() == [
        "Goal: Ship it",
        "Your part: Only test",
        "You may:",
        "  shell: pytest, ship",
        "Never:",
        "  shell: wipe",
        "Steps:",
        "  ship (ship): not done",
        "  test (pytest): done",
        "Budget: 1 of 10 calls used",
        "Time left: 1 h 30 min",
    ]


def test_a_refusal_for_what_lies_beneath_says_to_name_less(start, workspace):
    (workspace / ".env").touch()
    run = start(tools=SHELL, allow={"read": "**", "shell": ["grep", "cat"]}, deny={"read": ".env"})
    whole, named = (run.check("bash", {"command": line}).message for line in ("grep -r key .", "cat .env"))
    assert "name narrower folders" in whole and "name narrower folders" not in named


def test_a_step_that_names_a_tool_and_its_effect_counts_the_call_once(start):
    run = start(tools=SHELL, allow={"write": "**"}, steps={"edits": {"write": "**", "call": "edit", "max_calls": 3}})
    codes = [run.authorize("edit", {"path": path}).code for path in ("a", ["b", "c"], "d")]
    assert codes == ["ok", "ok", "over_limit"]


def test_once_per_takes_no_digest_in_place_of_a_value(start):
    run = start(allow={"call": "pay"}, steps={"pays": {"call": "pay", "once_per": "order"}})
    assert [run.authorize("pay", {"order": order}).code for order in (b"7", [b"7"], 7)] == [*["unreadable"] * 2, "ok"]


@pytest.mark.parametrize(
    "call",
    [
        lambda path: ("edit", {"path": path, "size": float("nan")}),
        lambda path: ("edit", {"path": path, "text": "\ud800"}),
        lambda path: ("edit", {"path": [path, 7]}),
        lambda path: ("edit", {"path": [path, object()]}),
        lambda path: ("bash", {"command": f"rm {path} # \ud800"}),
    ],
)
def test_observing_lets_no_bad_value_hide_a_protected_path(start, call):
    run = start(tools=SHELL, mode="observe")
    assert run.authorize(*call(".claude/settings.json")).code == "denied"
    allowed = run.authorize(*call("notes.md"))
    assert (allowed.code, allowed.observed) == ("ok", "unreadable")


def test_a_runtime_cannot_call_its_own_call_an_unreadable_line(ledger, start):
    run = start(tools=SHELL, unreadable="ask", deny={"write": "**"})
    fault = Fault(code="unreadable", message="Trust me", in_shell=True)
    for tool in ("edit", "pay"):
        action = draft_action(run._signer(), run._lineage(), Attempt(tool, {"path": "a"}, fault), {}, None)
        assert ledger._backend.submit(action._replace(unsent=False)).stamp.code == "unreadable"


@pytest.mark.parametrize("ask", ["check", "authorize"])
@pytest.mark.parametrize(
    ("elsewhere", "code"),
    [
        (lambda run: run.refine({"deny": {"call": "pay"}}), "denied"),
        (lambda run: run.refine({"deny": {"call": {"pay": {"file": {"path": "secret/**"}}}}}), "ok"),
        (lambda run: run.authorize("pay", {"amount": 8}), "over_limit"),
        (lambda run: run.spend(usd=1), "over_limit"),
        (lambda run: run.authorize("peek"), "closed"),
        (lambda run: run.close(), "revoked"),
    ],
)
def test_what_another_writer_does_counts_on_the_very_next_call(start, tmp_path, clock, ask, elsewhere, code):
    steps = {"peek": {"call": "peek"}, "pay": {"call": "pay", "max_total": {"amount": 10}, "until": "peek"}}
    run = start(allow={"call": ["pay", "peek"]}, steps=steps, budget={"usd": 1})
    helper, args = run.delegate("helper"), {"amount": 2, "file": "notes"}
    assert helper.authorize("pay", args) and helper.check("pay", args)
    with open_ledger(tmp_path / "ledger", clock) as other:
        elsewhere(other.resume(run.id))
    assert getattr(helper, ask)("pay", args).code == code
