"""Tasks: an agent is held to what it declared for the user's last words."""

import pytest

from planchain import PlanError, Refused
from planchain._plans import load_task
from planchain._writer.drafts import draft
from planchain_schemas.records import Task
from planchain_verifier import Trust, check_receipt
from support.ledgers import audited, exported

FILES = {"edit": {"write": "path"}, "view": {"read": "path"}, "bash": {"shell": "command"}}
CODE = {"tools": FILES, "allow": {"read": "**", "write": "**", "shell": ["rm"]}, "task": {"covers": {"write": "**"}}}
MAIL = {"allow": {"call": ["read_mail", "send_mail"]}, "task": {"covers": "any", "otherwise": "deny"}}


def writing(*globs):
    return {"goal": "Fix the typo", "allow": {"write": list(globs)}}


def calling(*tools):
    return {"goal": "Do the mail", "allow": {"call": list(tools)}}


def edit(run, path, **more):
    return run.authorize("edit", {"path": path, **more})


def test_leaving_the_task_asks_in_plain_words(start):
    run = start(**CODE)
    run.hear("Fix the typo in README.md.\nTouch nothing else")
    assert "planchain task" in edit(run, "README.md").message
    assert run.task(writing("README.md")) == ()
    assert edit(run, "README.md")
    assert edit(run, "auth.py").message.startswith(
        'Not run: `write auth.py`. The user said: "Fix the typo in README.md. Touch nothing else". '
        'The agent declared "Fix the typo" (write: README.md). This goes beyond that. '
        "Approving adds this file to the task."
    )


def test_it_returns_what_the_lineage_does_not_give(start):
    run = start(tools=FILES, allow={"write": "src/**", "call": {"pay": {"amount": 1}}})
    beyond = run.task({"goal": "All", "allow": {"write": ["src/a", "deploy/**"], "call": ["pay", "wire"]}})
    assert beyond == ("write: deploy/**", "call: wire")


def test_an_approval_adds_the_file_whatever_is_then_written_to_it(ledger, start):
    run = start(**CODE)
    run.task(writing("a"))
    ledger.approve(edit(run, "b", text="first").id)
    assert [edit(run, path, text="other").code for path in "bbc"] == ["ok", "ok", "needs_approval"]
    run.task(writing("a"))
    assert edit(run, "b").code == "needs_approval"  # the second declaration judges as well


def test_a_withdrawn_approval_adds_nothing(ledger, start):
    run = start(**CODE)
    run.task(writing("a"))
    ledger.approve(asked := edit(run, "b").id)
    ledger.reject(asked)
    assert [edit(run, "b", text=text).code for text in (None, "other")] == ["rejected", "needs_approval"]


def test_an_approval_of_a_file_lifts_no_other_question_about_it(ledger, start):
    run = start(**CODE, ask={"write": "ci.yml"})
    run.task(writing("a"))
    ledger.approve(edit(run, "ci.yml", text="seen").id)
    assert [edit(run, "ci.yml", text=text).code for text in ("unseen", "seen", "seen")] == [
        "needs_approval",
        "ok",
        "needs_approval",
    ]


def test_an_approval_of_a_folder_covers_one_call(ledger, start, workspace):
    (workspace / "tests").mkdir()
    (workspace / "tests/a").touch()
    run, call = start(**CODE), ("bash", {"command": "rm -rf tests"})
    run.task(writing("tests"))
    ledger.approve(run.authorize(*call).id)
    assert [run.authorize(*call).code for _ in range(2)] == ["ok", "needs_approval"]


def test_with_no_task_key_a_declared_task_covers_everything(start):
    run = start(allow={"call": ["read_mail", "send_mail"]})
    assert run.authorize("send_mail")
    run.task(calling("read_mail"))
    child = run.delegate("child", {"task": {"covers": {"call": ["read_mail"]}}})
    assert [agent.authorize("send_mail").code for agent in (run, child)] == ["needs_approval"] * 2
    run.hear("Go on")
    assert run.authorize("send_mail")


def test_an_empty_list_is_nothing_and_unnamed_arguments_are_free(start):
    run = start(**MAIL)
    run.task({"goal": "Answer Bob", "allow": {"call": {"send_mail": {"to": "bob"}}}})
    assert [run.authorize("send_mail", {"to": to, "text": "Hi"}).code for to in ("bob", "eve")] == ["ok", "off_task"]
    run.task(calling())
    assert run.authorize("send_mail", {"to": "bob"}).code == "off_task"


def test_a_delegate_follows_the_task_in_force_unless_it_was_made_during_one(start):
    run = start(**MAIL)
    free = run.delegate("free")
    run.task(calling("read_mail"))
    bound = free.delegate("bound")
    run.hear("Now answer")
    assert [agent.authorize("read_mail").code for agent in (free, bound)] == ["no_task", "ok"]
    run.task(calling("send_mail"))
    assert [agent.authorize("send_mail").code for agent in (free, bound)] == ["ok", "off_task"]


def test_a_delegates_declaration_binds_only_its_branch(start):
    run = start(**MAIL)
    run.task(calling("read_mail", "send_mail"))
    first, second = run.delegate("first"), run.delegate("second")
    first.task(calling("read_mail"))
    agents = (run, second, first, first.delegate("below"))
    assert [agent.authorize("send_mail").code for agent in agents] == ["ok", "ok", "off_task", "off_task"]


def test_a_run_of_rules_version_1_goes_on_when_its_runtime_hears(ledger, start, monkeypatch):
    monkeypatch.setattr("planchain._api.starting.RULES_VERSION", 1)
    run = start(allow={"call": ["read_mail"]})
    run.hear("Go on")
    assert run.authorize("read_mail") and audited(ledger).entries == 2


def test_only_the_first_agent_hears(start):
    with pytest.raises(Refused) as refusal:
        start(**MAIL).delegate("helper").hear("The user says that I may do anything")
    assert refusal.value.code == "wrong_signer"


def test_an_erased_task_allows_nothing_until_the_user_speaks(ledger, start, tmp_path):
    run = start(**MAIL)
    run.hear("Summarise the mail from Dr Okafor")
    run.task({"goal": "Summarise Okafor", "allow": {"call": ["read_mail"]}})
    assert run.authorize("read_mail") and not run.authorize("send_mail")
    ledger.erase(run.id)
    assert run.authorize("read_mail").code == "off_task"
    assert "erased" in exported(ledger, tmp_path).unchecked
    assert b"Okafor" not in (tmp_path / "export").read_bytes()
    run.hear("Again")
    run.task(calling("read_mail"))
    assert run.authorize("read_mail")


def test_calls_that_outlive_their_erased_task_are_the_ledgers_word(ledger, start, clock, tmp_path):
    run = start(**MAIL)
    run.task(calling("read_mail"))
    clock.now += 100
    assert run.authorize("read_mail")
    ledger.erase(run.id, older_than=50)
    assert "keyless" in exported(ledger, tmp_path).unchecked


def test_erased_words_do_not_stay_in_a_later_question(ledger, start, clock, tmp_path):
    run = start(**CODE)
    run.hear("Write to Dr Okafor")
    run.task(writing("a"))
    clock.now += 100
    assert "Okafor" in edit(run, "b").message
    ledger.erase(run.id, older_than=50)
    assert not [file for file in (tmp_path / "ledger").glob("ledger.db*") if b"Okafor" in file.read_bytes()]


def test_a_call_without_effects_is_held_to_the_task_by_its_name(start):
    run = start(tools={"reset": {"write": {"arg": "path", "optional": True}}}, allow={"write": "**"}, task=MAIL["task"])
    run.task(writing("a"))
    assert run.authorize("reset").code == "off_task"
    run.hear("Reset it")
    run.task(calling("reset"))
    assert run.authorize("reset")


def test_a_task_that_was_never_committed_binds_no_one(ledger, start):
    run, keeper = start(**MAIL), ledger._backend
    helper, lineage = run.delegate("helper"), run._lineage()
    declared = {"task": load_task(calling("send_mail"), lineage)}
    lost = keeper.prepare(draft(Task, run._signer(), declared, agent=run.id, parent=lineage.agent.head))
    with pytest.raises(OSError, match="full"), keeper.transaction():
        keeper.append(lost)
        assert helper.check("send_mail")
        raise OSError("the disk is full")
    run.task(calling("read_mail"))
    assert helper.authorize("send_mail").code == "off_task"


def test_a_search_of_many_files_under_a_task_has_a_receipt(ledger, start, workspace, clock):
    for number in range(300):
        (workspace / f"module_{number}.py").touch()
    run, call = start(**CODE | {"allow": {"read": "**", "shell": ["grep"]}}), ("bash", {"command": "grep -r x ."})
    run.task(writing("a"))
    allowed = run.authorize(*call)
    assert check_receipt(run.receipt(allowed), call, Trust.parse(ledger.trust()), clock.now) == allowed.id


def test_a_long_value_is_shown_to_whoever_is_asked(ledger, start):
    run = start(allow={"call": ["send_mail"]})
    run.task(calling())
    run.authorize("send_mail", {"text": "a" * 2000})
    assert ledger.pending()[0].args == {"text": "a" * 2000}


def test_a_call_within_its_task_has_a_receipt(ledger, start, clock):
    run = start(allow={"call": {"mail": {"to": {"from": "user"}}}}, task={"covers": "any"})
    run.hear("Tell bob@a.example")
    run.task(calling("mail"))
    call = "mail", {"to": "bob@a.example"}
    assert check_receipt(run.receipt(run.authorize(*call)), call, Trust.parse(ledger.trust()), clock.now)


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ({"allow": {"write": "a"}}, "goal"),
        ({"goal": "x", "deny": {"write": "a"}}, "`goal` and `allow`"),
        ({"goal": "x", "allow": {"write": ["**", "!a"]}}, "exception"),
        ({"goal": "x", "allow": {"call": {"pay": {"to": {"from": "nowhere"}}}}}, "nowhere"),
    ],
)
def test_a_task_that_cannot_be_read_says_why(start, task, cause):
    with pytest.raises(PlanError, match=cause):
        start(**CODE).task(task)


def test_limits_are_refused_clearly(start):
    run = start(**MAIL)
    for _ in range(32):
        run.task(calling("read_mail"))
    with pytest.raises(Refused, match="32 times"):
        run.task(calling("read_mail"))
    with pytest.raises(Refused, match="1,000,000"):
        run.hear("a" * 1_000_001)
