"""An approver's and an owner's day, in Chromium."""

import pytest
from fastapi.responses import PlainTextResponse

from planchain import Ledger
from planchain._http.server.tokens import revoke_token
from planchain._keys.folder import LocalKey
from planchain._writer.stores import Query
from support.browser import fits
from support.hook_events import PLAN, Chat
from support.servers import ThreadServer

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
BIG = {"order": "A-2", "amount": 120}


def logged(ledger, kind):
    return len(list(ledger._backend.rows(Query(kinds=(kind,)))))


def click(page, name):
    with page.expect_navigation():
        page.locator("main :is(a, button)", has_text=name).first.click()


def send_twice(page, name):
    """As a double click does on a slow line: the first request arrives, and the answer to the second is shown."""
    page.get_by_role("button", name=name, exact=True).evaluate(
        """it => fetch(it.form.action, {method: 'POST', body: new URLSearchParams(new FormData(it.form, it))})"""
    )
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()
    return page.inner_text("main")


def keys(page, *names):
    page.wait_for_function("() => document.activeElement.autofocus")
    with page.expect_navigation():
        for name in names:
            page.keyboard.press(name)
    return len(names)


@pytest.fixture
def quorum(ledger, plan, tmp_path):
    dana, eli = LocalKey(), LocalKey()
    people = {"approvers": {"Dana": dana.key_id, "Eli": eli.key_id}, "quorum": 2}
    return ledger.start(plan | people, id="support", workspace=tmp_path), dana, eli


def test_thirty_questions_take_two_keys_each(visit, ledger, plan, tmp_path):
    runs = [ledger.start(plan | {"steps": {}}, id=f"ticket-{number}", workspace=tmp_path) for number in range(3)]
    asked = [runs[number % 3].authorize("refund", {"order": number, "amount": 60}) for number in range(30)]
    page = visit(ledger)
    presses = keys(page, "Enter")
    for number, question in enumerate(asked):
        assert question.id in page.url
        presses += keys(page, "r" if number % 10 == 9 else "Tab", "Enter")
    assert presses == 61
    assert "Nothing is waiting" in page.inner_text("main")
    codes = [runs[number % 3].check("refund", {"order": number, "amount": 60}).code for number in range(30)]
    assert codes == (["ok"] * 9 + ["rejected"]) * 3
    assert page.problems == []


def test_typing_in_the_wrong_window_signs_nothing_and_a_question_can_be_skipped(visit, run, ledger):
    first, second = (run.authorize("refund", {"amount": amount}) for amount in (60, 70))
    page = visit(ledger)
    keys(page, "Enter")
    page.keyboard.type("a yes ok\n\n")
    keys(page, "n")
    assert second.id in page.url
    keys(page, "Tab", "Enter")
    assert [item.id for item in ledger.pending()] == [first.id]
    assert first.id in page.url


def test_the_next_question_is_one_that_still_waits(visit, run, ledger):
    helper = run.delegate("helper", {"goal": "Help"})
    asked = [agent.authorize("refund", {"amount": 60 + n}) for n, agent in enumerate((run, run, helper, run))]
    page = visit(ledger)
    keys(page, "Enter")
    ledger.reject(asked[1].id)
    ledger.revoke(helper.id)
    keys(page, "Tab", "Enter")
    assert asked[3].id in page.url
    assert "1 waiting for you" in page.inner_text(".headline")


def test_a_double_click_signs_once_and_says_what_was_answered(visit, run, ledger):
    call, request = run.authorize("refund", BIG), run.request({"allow": {"call": {"lookup": "any"}}})
    refused, page = run.authorize("voucher", {"amount": 5}), visit(ledger)
    for path, button, said in (
        (f"entry?id={call.id}", "Approve once", 'Approved refund {order: "A-2", amount: 120} for support'),
        (f"entry?id={request.id}", "Grant", "Granted allow call: lookup for support"),
        (f"similar?id={refused.id}", "Grant", "Granted allow call: voucher {amount: 5} for support"),
        ("stop?id=support", "Stop the run", "Stopped support"),
    ):
        page.goto(path)
        assert said in send_twice(page, button)
        assert "nothing more was logged" in page.inner_text("#notice")
    assert [logged(ledger, kind) for kind in ("approval", "reanchor", "revocation")] == [1, 2, 1]


def test_a_double_click_after_the_agent_has_used_the_approval_still_says_approved(visit, run, ledger):
    asked, page = run.authorize("refund", BIG), visit(ledger)
    page.goto(f"entry?id={asked.id}")
    ledger.approve(asked.id)
    assert run.authorize("refund", BIG)
    click(page, "Approve once")
    assert page.inner_text("#notice strong") == "Approved"


def test_the_second_half_of_a_double_click_cannot_reach_the_next_question(visit, run, ledger):
    first, _ = (run.authorize("refund", {"amount": amount}) for amount in (60, 70))
    page = visit(ledger)
    page.goto(f"entry?id={first.id}")
    page.context.new_cdp_session(page).send("Animation.setPlaybackRate", {"playbackRate": 0})
    click(page, "Approve once")
    button = page.get_by_text("Approve once")
    hit = """it => { const box = it.getBoundingClientRect();
        return document.elementFromPoint(box.x + 9, box.y + 9) === it }"""
    assert not button.evaluate(hit)
    page.evaluate("document.getAnimations().forEach(animation => animation.finish())")
    assert button.evaluate(hit)


def test_a_rejection_carries_its_reason_and_is_not_green(visit, run, ledger):
    asked, page = run.authorize("refund", BIG), visit(ledger)
    page.goto(f"entry?id={asked.id}")
    page.get_by_label("Why you reject it").fill("Offer a voucher")
    click(page, "Reject")
    assert 'Rejected refund {order: "A-2", amount: 120} for support. Offer a voucher' in page.inner_text("#notice")
    red, green, _ = page.locator("#notice strong").evaluate(
        "it => getComputedStyle(it).color.match(/\\d+/g).map(Number)"
    )
    assert red > 2 * green
    assert "Offer a voucher" in run.authorize("refund", BIG).message


def test_someone_elses_answer_is_named_when_it_came_first(visit, quorum, ledger):
    run, dana, eli = quorum
    asked, page = run.authorize("refund", BIG), visit(ledger, dana)
    page.goto(f"entry?id={asked.id}")
    ledger.reject(asked.id, approver=eli)
    click(page, "Approve once")
    assert "Rejected by Eli" in page.inner_text("[role=alert]")


def test_an_unused_approval_is_withdrawn(visit, run, ledger):
    asked, page = run.authorize("refund", BIG), visit(ledger)
    page.goto(f"entry?id={asked.id}")
    click(page, "Approve once")
    assert "not yet used" in page.inner_text("#notice")
    click(page, "Review or withdraw")
    assert "Approval withdrawn" in send_twice(page, "Withdraw my approval")
    assert run.check("refund", BIG).code == "needs_approval"
    click(page, "Approve once")
    assert run.authorize("refund", BIG)
    page.goto(f"entry?id={asked.id}")
    assert page.locator("button").count() == 0


def test_a_quorum_is_counted_and_an_approver_sees_what_they_answered(visit, quorum, ledger):
    run, dana, eli = quorum
    asked, page = run.authorize("refund", BIG), visit(ledger, dana)
    click(page, "Answer 1 question")
    click(page, "Approve once")
    assert "1 of 2 approvals, still waiting" in page.inner_text("#notice")
    assert "Nothing is waiting for you" in page.inner_text("main")
    click(page, "you approved")
    assert page.locator("button").all_inner_texts() == ["Withdraw my approval", "Reject"]
    assert "Dana (did:key:" in page.inner_text(".facts")
    page.goto("answered")
    page.get_by_text("1 of 2").wait_for()
    ledger.approve(asked.id, approver=eli)
    page.get_by_text("not yet used").wait_for()
    assert run.authorize("refund", BIG)
    page.get_by_text("and used").wait_for()
    assert page.locator("main .card").count() == 1


def test_a_lapsed_question_is_marked_and_offers_nothing(visit, plan, tmp_path):
    now = [1_900_000_000]
    with Ledger(clock=lambda: now[0], durability="process") as ledger:
        asked = ledger.start(plan, id="support", workspace=tmp_path).authorize("refund", BIG)
        now[0] += 3601
        page = visit(ledger)
        for path in (f"entry?id={asked.id}", "run?id=support"):
            page.goto(path)
            assert ("lapsed" in page.inner_text("main").lower(), page.locator("button").count()) == (True, 0)
        page.close()


def test_each_key_is_offered_only_what_it_can_sign(visit, quorum, ledger):
    run, dana, _ = quorum
    run.delegate("helper", {"goal": "Help"})
    entries = run.authorize("refund", BIG), run.request({"budget": {"calls": 30}}), run.authorize("lookup")
    paths = [*(f"entry?id={entry.id}" for entry in entries), "run?id=support"]

    def offered(signer):
        page, found = visit(ledger, signer), []
        for path in paths:
            page.goto(path)
            found.append(page.locator("button, a[href*='/stop'], a[href*='/similar']").all_inner_texts())
        return found

    assert offered(dana) == [["Approve once", "Reject"], [], [], []]
    assert offered(None) == [["Reject"], ["Grant", "Reject"], ["Allow calls like this…"], ["Stop this run…", "Stop…"]]
    assert offered(LocalKey()) == [[], [], [], []]


def test_a_sub_agent_is_stopped_alone(visit, run, ledger):
    helper, other = (run.delegate(name, {"goal": f"Work as {name}"}) for name in ("helper", "helper-2"))
    page = visit(ledger)
    page.goto("run?id=support")
    page.get_by_label("Stop support/helper", exact=True).click()
    page.get_by_label("Reason").fill("It loops")
    assert "helper-2" not in page.inner_text("main")
    click(page, "Stop the sub-agent")
    assert "Stopped support/helper" in page.inner_text("#notice")
    assert [agent.check("refund", {"amount": 1}).code for agent in (run, helper, other)] == ["ok", "revoked", "ok"]
    assert page.get_by_label("Stop support/helper", exact=True).count() == 0


def test_stopping_an_issued_plan_says_that_it_stops_all_its_runs(visit, ledger, plan, tmp_path):
    worker = LocalKey()
    ledger.issue(plan, name="desk", starters=[worker.key_id], workspace=tmp_path)
    run, page = ledger.start_from("desk", key=worker, id="ticket"), visit(ledger)
    page.goto("run?id=desk")
    click(page, "Stop this plan and its runs")
    assert "every run that has started from it" in page.inner_text("main")
    click(page, "Stop the plan")
    assert run.check("refund", {"amount": 1}).code == "revoked"
    for path in ("run?id=ticket", "./"):
        page.goto(path)
        assert (page.locator(".badge.open").count(), page.locator("a.danger").count()) == (0, 0)


@pytest.mark.parametrize("ledger", ["folder", "server"], indirect=True)
def test_a_call_that_a_limit_would_deny_says_so_first(visit, run, ledger):
    first, second = (run.authorize("refund", {"order": order, "amount": 300}) for order in (1, 2))
    page = visit(ledger)
    page.goto(f"entry?id={second.id}")
    assert page.get_by_role("alert").count() == 0
    ledger.approve(first.id)
    click(page, "Approve once")
    assert "changed since it was shown" in page.inner_text("main")
    click(page, "Look at it again")
    assert "already approved. Once those have run: Step `refunds`" in page.get_by_role("alert").inner_text()

    assert run.authorize("refund", {"order": 1, "amount": 300})
    page.goto("inbox")
    click(page, "would be denied anyway")
    assert "Approving will not let it run. Step `refunds`" in page.inner_text(".sheet > :first-child")
    assert page.locator("button").all_inner_texts() == ["Approve anyway", "Reject"]


def test_a_shared_limit_counts_what_is_approved_in_other_runs(visit, ledger, plan, tmp_path):
    plan = plan | {"steps": {"refunds": plan["steps"]["refunds"] | {"shared": "refunds", "window": "24h"}}}
    first, second = (ledger.start(plan, workspace=tmp_path).authorize("refund", {"amount": 300}) for _ in range(2))
    ledger.approve(first.id)
    page = visit(ledger)
    page.goto(f"entry?id={second.id}")
    assert "already approved" in page.get_by_role("alert").inner_text()
    assert "over all runs" in page.inner_text(".facts")


def test_the_owner_edits_a_grant_beside_the_call_and_signs_only_what_was_checked(visit, run, ledger):
    refused, page = run.authorize("voucher", {"order": 7012, "amount": 15}), visit(ledger)
    page.goto(f"entry?id={refused.id}")
    click(page, "Allow calls like this")
    assert page.locator("pre.exact").all_inner_texts() == ["voucher", "7012", "15"]
    for text, said in (
        ("allow: {call: [", "the grant:1"),
        ("allow:\n  call: {voucher: {order: any, amount: {min: 0, max: 10}}}", "has to let this call through"),
    ):
        page.get_by_label("The grant").fill(text)
        click(page, "Check my edit")
        assert said in page.get_by_role("alert").inner_text()
        assert page.get_by_label("The grant").input_value().strip() == text
    page.get_by_label("The grant").fill(text.replace("10", "90"))
    click(page, "Check my edit")
    page.get_by_label("The grant").fill(text.replace("10", "20"))
    click(page, "Grant")
    assert "not signed yet" in page.get_by_role("alert").inner_text()
    assert (logged(ledger, "reanchor"), "max: 20" in page.inner_text("ins")) == (0, True)
    assert "Granted" in send_twice(page, "Grant")
    assert [bool(run.check("voucher", {"order": 1, "amount": amount})) for amount in (20, 21)] == [True, False]


def test_an_answer_becomes_a_rule_in_the_plan_file_once_its_change_is_shown(visit, tmp_path):
    chat = Chat(tmp_path, "codex", f"# Mine.\n{PLAN}otherwise: ask\n")
    assert chat.shell("cargo tree") == "deny"
    with Ledger(chat.home) as ledger:
        page = visit(ledger)
        click(page, "Answer 1 question")
        click(page, "Always allow")
        assert "cargo tree" in page.inner_text(".added")
        assert "cargo" not in chat.plan.read_text()
        assert "Always allowed" in send_twice(page, "Save the rule")
        assert (chat.plan.read_text().count("cargo tree"), ledger.pending()) == (1, [])
        page.close()
    assert [chat.shell("cargo tree") for _ in range(2)] == ["pass", "pass"]


def test_the_inbox_is_filtered_by_run_and_the_runs_that_wait_come_first(visit, ledger, plan, tmp_path):
    early, late, _ = (ledger.start(plan, id=name, workspace=tmp_path) for name in ("early", "late", "quiet"))
    for amount in (60, 70):
        for run in (early, late):
            run.authorize("refund", {"amount": amount})
    page = visit(ledger)
    click(page, "late")
    assert page.locator(".row .run-name").all_inner_texts() == ["late", "late"]
    keys(page, "Enter")
    keys(page, "Tab", "Enter")
    keys(page, "Tab", "Enter")
    assert [item.agent for item in ledger.pending()] == ["early", "early"]
    page.goto("./")
    assert page.locator(".run-name").all_inner_texts() == ["early", "quiet", "late"]
    assert "2 questions waiting" in page.inner_text("a.waiting")


def test_a_question_tells_what_was_asked_and_declared_and_draws_text_as_it_reads(visit, ledger, tmp_path):
    pay = {"to": {"from": "user"}, "note": "any"}
    plan = {"goal": "Pay bills", "allow": {"call": {"pay": pay}}, "otherwise": "ask", "task": {"covers": "any"}}
    run = ledger.start(plan, id="bills", workspace=tmp_path)
    run.hear("Pay the rent")
    run.task({"goal": "Pay the landlord", "allow": {"call": {"pay": "any"}}})
    asked = run.authorize("pay", {"to": "שלום", "note": "a   b 👩‍💻 \u202eevil"}, why="First line\nsecond line")
    page = visit(ledger)
    page.goto(f"entry?id={asked.id}")
    shown = page.inner_text(".facts")
    for expected in ("Pay the rent", "Pay the landlord", "from the user's own words", "a   b 👩‍💻", "\\u202eevil"):
        assert expected in shown
    assert "First line\nsecond line" in shown
    lefts = page.get_by_text("שלום").evaluate(
        """it => [0, 3].map(skip => {
            const range = new Range(), node = it.firstChild, start = node.data.indexOf('ש') + skip;
            range.setStart(node, start); range.setEnd(node, start + 1);
            return range.getBoundingClientRect().left })"""
    )
    assert lefts[0] > lefts[1]


def test_a_question_says_which_part_of_a_command_asks_and_where_it_would_run(visit, ledger, tmp_path):
    shell = {"allow": {"shell": [{"confined": "*"}]}, "ask": {"shell": ["git push", {"confined": "git reset"}]}}
    run = ledger.start({"goal": "Work", "tools": {"sh": {"shell": "line"}}} | shell, workspace=tmp_path)
    page = visit(ledger)
    for line, place in (("git push", "outside the sandbox"), ("echo one && git reset", "in the sandbox")):
        page.goto(f"entry?id={run.authorize('sh', {'line': line}, can_confine=True).id}")
        assert place in page.inner_text("dt:text-is('Runs') + dd")
    assert page.inner_text("dt:text-is('At issue') + dd").startswith("git reset")


def test_a_run_reads_as_a_story_on_screen_and_on_paper(visit, ledger, tmp_path):
    plan = {"goal": "Keep the site", "tools": {"Write": {"write": "path"}}, "allow": {"write": "**"}}
    run = ledger.start(plan | {"deny": {"write": "prod/**"}, "task": {"covers": "any"}}, id="site", workspace=tmp_path)
    run.hear("Mend the docs")
    run.task({"goal": "Edit the pages", "allow": {"write": "docs/**"}})
    for number in range(20):
        run.authorize("Write", {"path": f"docs/{number}.md"})
    strayed = run.authorize("Write", {"path": "src/app.py"})
    run.authorize("Write", {"content": "x" * 900, "path": "prod/key"})
    page = visit(ledger)
    page.goto(f"entry?id={strayed.id}")
    assert "This goes beyond that. Approving adds this file to the task." in page.inner_text(".facts")
    page.goto("run?id=site")
    story = page.inner_text(".long")
    told = ("Mend the docs", "Edit the pages", "docs/0.md", "src/app.py", "write prod/key", "prod/**")
    assert sorted(told, key=story.index) == list(told)
    page.emulate_media(media="print")
    assert page.locator(".long").evaluate("it => it.scrollHeight <= it.clientHeight")
    assert not page.get_by_text("Stop this run").is_visible()


def test_every_target_on_a_phone_is_big_enough_for_a_thumb(visit, run, ledger, plan, tmp_path):
    run.delegate("helper", {"goal": "Help"})
    ledger.start(plan, workspace=tmp_path).authorize("refund", BIG)
    asked, refused, approved = (
        run.authorize("refund", BIG),
        run.authorize("lookup"),
        run.authorize("refund", {"amount": 99}),
    )
    answer = ledger.approve(approved.id)
    page = visit(ledger, **PHONE)
    entries = [f"entry?id={entry.id}" for entry in (asked, refused, approved)]
    others = [
        f"inbox?done={answer.id}",
        "answered",
        "./",
        "run?id=support",
        "stop?id=support",
        f"similar?id={refused.id}",
    ]
    for path in (*entries, *others):
        assert page.goto(path).ok
        small = page.locator("a, button, input, textarea, summary").evaluate_all(
            """all => all.filter(it => { const box = it.getBoundingClientRect();
                return it.checkVisibility() && Math.min(box.width, box.height) < 44 }).map(it => it.outerHTML)"""
        )
        assert (small, fits(page)) == ([], True)


def test_news_arrives_without_taking_the_selection_or_moving_a_scrolled_list(visit, ledger, tmp_path):
    run = ledger.start({"goal": "Take notes", "allow": {"call": {"note": "any"}}}, id="notes", workspace=tmp_path)
    for number in range(-80, 60):  # so many that each new call pushes an old one off the top
        run.authorize("note", {"text": f"number {number}."})
    page = visit(ledger)
    page.goto("run?id=notes")
    run.authorize("note", {"text": "the latest"})
    page.get_by_text("the latest").wait_for()
    assert page.locator(".long").evaluate(
        "it => it.scrollTop > 0 && it.scrollHeight - it.scrollTop - it.clientHeight < 2"
    )
    read = page.get_by_text("number 30.")
    read.scroll_into_view_if_needed()
    read.select_text()
    before = read.bounding_box()["y"], page.evaluate("getSelection().toString()")
    for number in range(5):
        run.authorize("wire", {"text": f"new {number}."})
    page.get_by_text("new 4.").first.wait_for()
    assert (read.bounding_box()["y"], page.evaluate("getSelection().toString()")) == pytest.approx(before, abs=1)
    assert "number 30." in before[1]
    assert page.problems == []


def test_a_scrolled_inbox_stays_in_place_when_questions_above_are_answered(visit, run, ledger):
    asked = [run.authorize("refund", {"order": f"A-{number}.", "amount": 60}) for number in range(40)]
    page = visit(ledger)
    row = page.locator("a.row", has_text="A-20.")
    row.focus()
    before = row.bounding_box()["y"]
    for question in asked[:3]:
        ledger.reject(question.id)
    page.get_by_text("Answer 37 questions").wait_for()
    assert row.bounding_box()["y"] == pytest.approx(before, abs=1)
    assert row.evaluate("it => it === document.activeElement")


def test_a_server_that_returns_is_followed_again_and_a_revoked_token_is_named(visit, plan, tmp_path, monkeypatch):
    away, approver = [], LocalKey()

    def unless_away(app):
        async def answer(scope, receive, send):
            await (PlainTextResponse("", 500) if away else app)(scope, receive, send)

        return answer

    with ThreadServer(tmp_path / "served", wrap=unless_away) as server, Ledger(server.url) as ledger:
        ledger.start(plan | {"approvers": [approver.key_id]}, id="support", workspace=tmp_path).authorize("refund", BIG)
        monkeypatch.setenv("PLANCHAIN_HOME", str(tmp_path / "laptop"))
        monkeypatch.setenv("PLANCHAIN_TOKEN", server.token("approver", approver.key_id))
        with Ledger(server.url, owner=approver) as remote:
            page = visit(remote)
            away.append(True)
            page.get_by_text("This page is out of date").wait_for()
            away.clear()
            page.get_by_text("This page is out of date").wait_for(state="detached")

            click(page, "needs approval")
            away.append(True)
            click(page, "Approve once")
            assert "may not have been logged" in page.inner_text("main")
            click(page, "Look at it again")
            assert page.inner_text("h1") == "The ledger cannot be used"
            away.clear()
            page.get_by_text("Approve this call?").wait_for()
            page.goto("inbox")

            revoke_token(server.service.keeper, "approver")
            page.get_by_text("expired or revoked. Ask the server's operator for a new token").wait_for()
            page.reload()
            assert page.inner_text("h1") == "The server no longer lets you in"
            page.close()
