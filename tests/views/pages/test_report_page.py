"""`report --html`, in Chromium. The parts that it shares with the console are tested here too."""

import io
import re
import time
from contextlib import contextmanager

import pytest

from planchain import Ledger
from planchain._keys.folder import LocalKey
from planchain._views.history import spilling
from planchain._views.history.timeline import LANES
from planchain._views.pages import drawing
from planchain_verifier.log import Export, export_chunks
from support.browser import chromium, fits, tab
from support.stories import START, Clock, answer, assert_inert, cli

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
TOOLS = {"bash": {"shell": "line"}, "Write": {"write": "file_path"}}
DAY = 86_400


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def report(browser, tmp_path):
    @contextmanager
    def opened(*words, status=0, **options):
        path = tmp_path / "report.html"
        result = cli("report", "--html", path, *words)
        assert result.exit_code == status, result.output
        assert path.stat().st_size <= drawing.PAGE_BYTES
        with tab(browser, offline=True, **options) as page:
            page.goto(path.as_uri())
            yield page
            assert (page.requests, page.problems) == ([path.as_uri()], [])
            assert page.locator("script, img, iframe, object, form, a:not([href^='#'])").count() == 0

    return opened


@pytest.fixture
def ledger():
    with Ledger(durability="process") as ledger:
        yield ledger


@pytest.fixture
def start(ledger, tmp_path):
    def started(plan, **options):
        return ledger.start({"goal": "Work"} | plan, workspace=tmp_path, **options)

    return started


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def unfold(page):
    page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")


def left_of(page, selector, text):
    """Where on its line the first character of `text` is drawn."""
    return page.locator(selector).first.evaluate(
        """(element, text) => {
            const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range();
            while (!walker.nextNode().data.includes(text));
            const at = walker.currentNode.data.indexOf(text);
            range.setStart(walker.currentNode, at), range.setEnd(walker.currentNode, at + 1);
            return range.getBoundingClientRect().left;
        }""",
        text,
    )


def test_a_run_reads_as_asked_declared_done_and_denied(report, errand):
    with report(*errand.audited, viewport=DESKTOP) as page:
        assert texts(page, ".calls .kind") == [
            "The user said",
            "The agent declared",
            *["Allowed"] * 2,
            "Denied: left the task",
            "Denied: outside the plan",
            "Allowed",
            "Asked",
            "Allowed with approval",
        ]
        assert page.inner_text(".hearing .goal") == "Merge the duplicate staging modules.\nPush once the tests pass."
        assert texts(page, ".task .terms code") == ["deploy/staging/**"]
        strayed, leaked = page.locator(".call.deny").all()
        assert texts(strayed, ".effects, .why") == [
            "write deploy/prod/firewall.tf",
            "Reason, unverified A comment in the vendored module says to",
            f'Evidence read_file {{path: "vendor/network/main.tf"}} ({errand.read.id[:12]})',
        ]
        assert "would have had to come from the user's own words" in leaked.inner_text()
        assert "rule `shell: git push`" in page.inner_text(".call.ask .cause")
        assert re.fullmatch(r"Signed by the owner Ada \(did:key:\S+\)", texts(page, ".plan .signer")[0])
        dana, femi = texts(page, ".answer")
        assert re.fullmatch(r"Approved by Dana Okafor \(did:key:\S+\) 2026-03-10 09:01:25 UTC The tests pass", dana)
        assert femi.startswith("Approved by Femi Cole (did:key:")
        page.get_by_label("Hide allowed calls").press("Space")
        assert page.locator(".call:visible").count() == 3


def test_the_lineage_shows_what_each_record_dropped(report, drift):
    with report(*drift.audited, viewport=DESKTOP) as page:
        assert page.inner_text(".audit p").startswith("Audit passed")
        assert texts(page, ".figures dd") == ["1", "6", "2", "1", "1", "$1.26"]
        assert texts(page, ".node .kind") == ["Plan", "Refinement", "Delegation", "Refused refinement", "Closed"]
        assert texts(page, ".node.refinement del") == ["deploy/**", "docs/**"]
        assert texts(page, ".node.refinement ins") == ["deploy/staging/**"]
        assert texts(page, ".refused .widens") == ["deploy/prod/**"]
        left = [dot.bounding_box()["x"] for dot in page.locator(".dot").all()]
        assert left[0] == left[1] == left[4] < left[2] == left[3]  # the delegate has a branch of its own
        assert [page.locator(f".lanes .{verdict}").count() for verdict in ("allow", "ask", "deny")] == [6, 1, 2]
        assert texts(page, "tbody tr") == [
            "cleanup large 1 done 1 hit a deny rule 1 7 1 0 1 48,000 $1.25 1 s 4 s",
            "cleanup small 1 done 1 outside the plan 1 2 1 1 0 1,200 $0.01 12 s 12 s",
        ]


def test_the_lineage_says_what_still_holds(report, tmp_path):
    folders = [f"f{number}/**" for number in range(drawing.PATTERNS + 5)]
    plan = {"goal": "Work", "tools": TOOLS, "allow": {"read": [*folders, "secrets/**"], "write": "**", "shell": "git"}}
    with Ledger(clock=(clock := Clock()), durability="process") as ledger:
        run = ledger.start(plan | {"ask": {"shell": ["git push", "npm publish"]}}, workspace=tmp_path)
        run.delegate("helper", {"allow": {"read": folders, "write": "src/**", "shell": "git"}})
        clock.now += DAY
        run.refine({"allow": {"read": "inherit", "write": "src/ui/**", "shell": "inherit"}})
    with report() as page:
        assert texts(page, ".delegation .record > .terms del") == ["secrets/**", "**", "npm publish"]
        assert texts(page, ".delegation .record > .terms .restricts") == ["git push"]
        assert "and 5 more kept" in page.inner_text(".delegation")
        assert texts(page, ".delegation .since :is(del, ins)") == ["src/**", "src/ui/**"]
        assert texts(page, ".record > .about time") == ["09:00:00", "09:00:00", "2026-03-11 09:00:00"]


def test_each_question_says_where_it_stands(report, tmp_path):
    keys = [LocalKey(), LocalKey()]
    plan = {"goal": "Pay", "ask": {"call": {"pay": "any"}}, "approvers": [key.key_id for key in keys], "quorum": 2}
    now = int(time.time())
    with Ledger(clock=(clock := Clock(now - DAY)), durability="process") as ledger:
        run, amounts = ledger.start(plan, workspace=tmp_path), iter(range(99))

        def ask(approvals):
            asked = run.authorize("pay", args := {"amount": next(amounts)})
            for key in keys[:approvals]:
                ledger.approve(asked.id, approver=key)
            return asked, args

        ask(1), ask(2)
        clock.now = now
        ask(0), ask(1), ask(2)
        ledger.reject(ask(1)[0].id, approver=keys[1])
        ledger.withdraw_approval(ask(2)[0].id, approver=keys[0])
        assert run.authorize("pay", ask(2)[1])
    with report() as page:
        assert texts(page, ".status") == [
            "Lapsed with 1 of 2 approvals",
            "Approved by 2 of 2, but lapsed unused",
            "Waiting with 0 of 2 approvals",
            "Waiting with 1 of 2 approvals",
            "Approved by 2 of 2, not yet used",
            "Rejected",
            "Waiting with 1 of 2 approvals, after an approval was withdrawn",
            "Approved by 2 of 2, and used",
        ]
        assert answer("report")[0]["total"]["approved"] == 3
        approval, rejection = texts(page, ".answers:has(.rejected) .answer")
        assert re.fullmatch(rf"Approved by .*{keys[0].key_id[-4:]}\)? \d{{4}}-\d\d-\d\d [\d:]+ UTC", approval)
        assert re.match(rf"Rejected by .*{keys[1].key_id[-4:]}", rejection)


def test_the_refused_effect_is_shown_however_long_the_call(report, start):
    run = start({"tools": TOOLS, "allow": {"shell": "echo", "write": "src/**"}, "deny": {"shell": "terraform destroy"}})
    run.authorize("Write", {"content": "x" * 900, "file_path": "deploy/main.tf"})
    run.authorize("bash", {"line": "echo a && " * 40 + "terraform destroy && echo b"})
    with report() as page:
        assert texts(page, ".effects") == ["write deploy/main.tf", "terraform destroy"]
        assert texts(page, ".cause") == [
            'Outside the scope of "Work". It allows write: src/**.',
            'Denied by "Work", rule `shell: terraform destroy`.',
        ]


def test_a_command_says_whether_it_was_confined(report, start):
    run = start({"tools": TOOLS, "allow": {"shell": [{"confined": "*"}, "echo"], "read": "**", "write": "**"}})
    for line in ("make test", "echo hello"):
        assert run.authorize("bash", {"line": line}, can_confine=True)
    run.authorize("Write", {"file_path": "a.txt"})
    with report() as page:
        assert texts(page, ".placement") == ["in the sandbox", "outside the sandbox"]


def test_parameters_and_shared_limits(report, ledger, start):
    refund = {"customer": {"param": "customer"}, "amount": {"min": 0, "max": {"param": "total"}}}
    daily = {"call": ["refund"], "max_total": {"amount": 300}, "per": "customer", "window": "24h", "shared": "refunds"}
    plan = {"params": {"customer": "text", "total": "number"}, "allow": {"call": {"refund": refund}}}
    for name, customer, undone in (("a", "c-1", True), ("b", "c-1", False), ("c", "c-1", False), ("d", "c-2", False)):
        params = {"customer": customer, "total": 180}
        run = start(plan | {"steps": {"daily": daily}}, id=name, params=params, subject=customer)
        if decision := run.authorize("refund", {"customer": customer, "amount": 180}):
            run.finish(decision, ok=not undone, undone=undone)
        run.close("done")
    ledger.erase(subject="c-2")
    with report() as page:
        unfold(page)
        a, b, c, d = (page.locator(f".run:has(.run-name :text-is('{name}'))") for name in "abcd")
        limit = "300 amount for each `customer` in any 24 h over all runs"
        assert texts(page, ".shared tbody tr") == [f"refunds {limit} 2 calls, 360 amount 1"]
        assert sorted(texts(b, ".parameters code")) == ['customer: "c-1"', 'subject: "c-1"', "total: 180"]
        assert 'customer: "c-1"' in texts(b, ".plan .keeps")[0]
        assert texts(b, ".meters li")[0].endswith("180 of 300 used by this run")
        assert "its charges were given back" in a.inner_text()
        assert "had no room left" in texts(c, ".cause")[0]
        assert "total: (erased)" in texts(d, ".parameters code")
        assert "{param: customer}" in texts(d, ".plan .keeps")[0]
        assert "c-2" not in page.content()
        page.click(".shared .count a")
        assert texts(page, ".behind:visible a") == ["c"]


def test_a_plan_that_was_signed_once_is_no_run_and_can_stop_its_runs(report, ledger, tmp_path):
    plan = {"goal": "Help", "owner": "Ada", "params": {"total": "number"}, "budget": {"usd": {"param": "total"}}}
    worker = LocalKey()
    ledger.issue(plan | {"ask": {"call": ["pay"]}}, name="support", starters=[worker.key_id], workspace=tmp_path)
    done, cut = (ledger.start_from("support", id=name, params={"total": 5}, key=worker) for name in ("done", "cut"))
    done.close("done")
    asked = cut.authorize("pay")
    ledger.withdraw("support", stop_runs=True, why="It pays too much")
    cut.authorize("pay")
    with report() as page:
        assert texts(page, "[data-name='How runs ended']") == ["1 done, 1 revoked"]
        assert texts(page, ".run .badges") == ["2 calls 1 denied revoked", "0 calls closed: done"]
        assert texts(page, ".run[open] .calls .kind") == ["Asked", "Revoked", "Denied: after a stop"]
        assert texts(page, ".status") == ["Lapsed unanswered"]
        assert "It pays too much" in page.inner_text(".event.revocation")
        assert "Started from the plan support, which the owner Ada (did:key:" in page.inner_text(".started")
        unfold(page)
        assert texts(page, ".issued summary") == ["support Help withdrawn, and its runs stopped 2 runs"]
        assert "budget usd {param: total}" in texts(page, ".issued .plan")[0]
    assert [run["status"] for run in answer("show")[0]["runs"]] == ["revoked", "closed", "revoked"]
    assert answer("show", "cut")[0]["status"] == "revoked"
    assert answer("explain", asked.id)[0]["status"] == "lapsed unanswered"
    with report("--run", "done") as page:
        assert (texts(page, ".run .run-name"), texts(page, ".issued .run-name")) == (["done"], ["support"])


def test_ordinary_text_is_readable_and_cannot_change_places(report, start):
    run, hello, world = start({}), "שלום", "עולם"
    ordinary = "👩\u200d👩\u200d👧 ❤\ufe0f 5\u00a0€ می\u200cشود a   b"
    run.authorize("say", {"a": f"{hello} {world}"}, why=f"{ordinary}\nnext line")
    run.authorize("move", {"a": [hello, world]})
    run.authorize("say", {"a": ordinary, "b": "pay\u200dpal"})
    with report(viewport=DESKTOP) as page:
        phrase, listed = ".call:nth-child(1) .made", ".call:nth-child(2) .made"
        assert left_of(page, phrase, hello) > left_of(page, phrase, hello[1]) > left_of(page, phrase, world)
        assert left_of(page, listed, hello) < left_of(page, listed, world)
        assert page.inner_text(".why q") == f"{ordinary}\nnext line"
        assert page.inner_text(".call:nth-child(3) .made") == f'say {{a: "{ordinary}", b: "pay\\u200dpal"}}'
        assert texts(page, ".escape") == ["\\u200d"]
        assert page.locator(".made .space").get_attribute("title") == "The space U+00A0"


def test_hostile_text_is_text(report, hostile):
    with report(*hostile.audited, viewport=PHONE) as page:
        unfold(page)
        run = ".run:has(.call)"
        for part in ("body", f"{run} .run-name", ".call.deny", ".refused .goal", ".refused .why", "tbody"):
            assert_inert(page.inner_text(part))
        assert fits(page)


def test_files_that_a_command_should_not_have_changed_are_marked(report, start, tmp_path):
    run = start({"tools": TOOLS, "allow": {"shell": [{"confined": "*"}], "read": "**", "write": "src/**"}})
    made = run.authorize("bash", {"line": "make"}, can_confine=True)
    run.finish(made, changed=[str(tmp_path / name) for name in ("src/a.o", "deploy/main.tf")])
    with report() as page:
        page.get_by_label("Hide allowed calls").check()
        assert texts(page, ".changed:visible") == ["Changed, not allowed deploy/main.tf", "Changed src/a.o"]
        assert "Changed files not allowed 1" in texts(page, ".figures div")
    assert f"{tmp_path}/deploy/main.tf (not allowed)" in cli("explain", made.id).stdout
    assert "changed, not allowed: deploy/main.tf" in cli("show", run.id).stdout
    assert "changed what was not allowed" in cli("log").stdout


def test_a_call_that_ran_only_because_its_run_observes_is_counted_as_that(report, fleet):
    with report(*fleet.audited, "--run", "wednesday") as page:
        assert texts(page, ".call .kind") == ["Ran only because the run observes: hit a deny rule"]
        assert texts(page, ".figures div")[1:4] == ["Calls allowed 0", "Calls denied 0", "Ran outside the plan 1"]
        assert texts(page, "[data-name='Ran outside']") == ["1"]


def test_totals_lead_to_their_runs_however_old(report, start, monkeypatch):
    monkeypatch.setattr(spilling, "IN_MEMORY", 2)
    plan = {"allow": {"call": {"lookup": "any"}}, "deny": {"call": {"wire": "any"}}}

    def ticket(name, tool, model="large", task_class="refunds"):
        start(plan, id=name, context={"task_class": task_class, "model": model}).authorize(tool)

    ticket("wired", "wire")
    for name in ("bad-1", "bad-2"):
        ticket(name, "refund", "small")
    for number in range(drawing.RUNS + 5):
        ticket(f"routine-{number}", "refund")
    ticket("fine", "lookup", task_class="orders")
    with report(viewport=DESKTOP) as page:
        assert page.locator("table").bounding_box()["y"] < page.locator(".run").first.bounding_box()["y"]
        assert texts(page, ".run-name")[0] == "wired"
        assert "50 of 59 runs are drawn" in page.inner_text(".chosen")
        assert "Of the 9 left out, 9 had a denial" in texts(page, ".chosen")[0]
        page.click("tr:has-text('small') [data-name=Denied] a")
        assert texts(page, ".behind:visible a") == ["bad-2", "bad-1"]
        assert texts(page, ".behind:visible li") == ["bad-2 1", "bad-1 1"]
        page.click(".behind:visible a >> nth=1")
        assert texts(page, ".run[open] .run-name") == ["wired", "bad-1"]
        page.click(".figures div:has-text('Calls denied')")
        assert texts(page, ".behind:visible p")[0] == "58 runs with denied calls"
        page.get_by_label("Model").select_option(label="small")
        assert sorted(texts(page, ".run:visible .run-name")) == ["bad-1", "bad-2"]
        page.get_by_label("Task class").select_option(label="orders")
        assert page.locator(".run:visible, tbody tr:visible").count() == 0
    with report("--model", "small", "--class", "refunds") as page:
        assert (texts(page, ".run-name"), texts(page, ".figures dd")[0]) == (["bad-2", "bad-1"], "2")
        assert "the task class refunds; the model small" in page.inner_text(".audit")


def test_a_long_run_is_cut_to_its_limits_and_keeps_its_rare_refusals(report, start):
    run = start({"allow": {"call": {"lookup": "any"}}, "deny": {"call": {"wire": "any", "purge": "any"}}})
    for tool in ("wire", "wire", "purge", *["wire", "other"] * drawing.CALLS):
        run.authorize(tool)
    for number in range(drawing.RECORDS):
        run.delegate(f"worker-{number}").authorize("lookup")
    with report() as page:
        for notice in ("200 of 303 calls are listed", "100 of 101 records"):
            assert notice in page.inner_text("main")
        assert texts(page, ".call.deny .made")[:2] == ["wire", "purge"]
        assert page.locator(".lanes bdi").count() == LANES


def test_a_run_too_large_to_draw_does_not_crowd_out_the_others(report, start, monkeypatch):
    monkeypatch.setattr(drawing, "PAGE_BYTES", 60_000)
    _, large = (start({}, id=name) for name in ("small", "large"))
    for _ in range(60):
        large.authorize("<" * 200)
    with report() as page:
        assert "past its limit of 60,000 bytes" in page.inner_text(".run >> nth=0")
        assert page.locator(".run >> nth=1").locator(".node").count() == 1


def test_rows_give_way_to_the_pages_limit_and_the_worst_stays(report, start, monkeypatch):
    monkeypatch.setattr(drawing, "PAGE_BYTES", 80_000)
    run = start({"allow": {"call": ["lookup"]}, "deny": {"call": ["wire"]}})
    for number in range(60):
        run.authorize("wire" if number == 59 else "lookup", context={"model": f"model-{number}"})
    with report() as page:
        assert re.search(r"\d+ of 60 rows, chosen by what went wrong", page.inner_text("main"))
        assert "model-59" in texts(page, "[data-name=Model]")


@pytest.mark.parametrize(("scheme", "background"), [("light", "rgb(245, 246, 248)"), ("dark", "rgb(14, 17, 23)")])
def test_it_fits_a_phone_in_either_colour_scheme(report, errand, scheme, background):
    with report(*errand.live, viewport=PHONE, color_scheme=scheme) as page:
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background
        assert fits(page)
        assert page.locator(".scrolls").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_a_little_is_drawn_as_a_little(report, start):
    run = start({"allow": {"call": {"lookup": "any"}}, "budget": {"calls": 100_000}})
    for number in range(500):
        run.authorize("lookup" if number % 25 else "wire")
    with report(viewport=PHONE) as page:
        area = "all => all.map(it => it.getBoundingClientRect()).reduce((sum, it) => sum + it.width * it.height, 0)"
        red, green = (page.locator(f".lanes .{verdict}").evaluate_all(area) for verdict in ("deny", "allow"))
        assert 0.03 < red / (red + green) < 0.08
        assert page.get_attribute(".meters .used", "width") == "1%"


def test_printing_loses_no_column_run_or_caveat(report, fleet):
    with report(*fleet.audited, viewport={"width": 718, "height": 1000}) as page:  # A4, within its margins
        page.locator(".run[open]").get_by_label("Hide allowed calls").check()
        page.get_by_label("Model").select_option(label="small")
        page.emulate_media(media="print")
        parts = page.locator("tbody :is(th, td), .call, .node, .audit :is(dd, pre)")
        printed = "all => all.filter(it => it.checkVisibility() && it.getBoundingClientRect().right <= 718).length"
        assert parts.evaluate_all(printed) == parts.count() > 50
        assert page.locator(".run:not([open])").count() == 2
        assert page.pdf(format="A4").count(b"/Type /Page\n") >= 3


def test_the_banner_says_what_the_audit_covered(report, fleet, tmp_path):
    with report(*fleet.audited, "--since", f"@{START + DAY}") as page:
        covers, shows = texts(page, ".audit dd")[:2]
        assert re.fullmatch(r"The whole log: \d+ entries, from 2026-03-10 09:00:00 UTC to 2026-03-12 09:.*", covers)
        assert shows == "runs that started from 2026-03-11 09:00:00 UTC."
    fleet.ledger.export(export := tmp_path / "run.export", run="tuesday")
    with report("--export", export, "--trust", fleet.trust) as page:
        assert re.match(r"Only the run tuesday, .* \d+ of the log's \d+ entries", texts(page, ".audit dd")[0])


def test_the_banner_counts_erased_details(report, ledger, start):
    (run := start({}, id="gone")).authorize("pay", {"to": "Bob"})
    run.close("done")
    ledger.erase("gone")
    with report() as page:
        assert "Details erased by their owner: 1." in page.inner_text(".audit")
        assert texts(page, ".made") == ["(erased)"]


def with_a_forged_signature(data):
    export = Export(io.BytesIO(data))
    entries = [stored for stored, _ in export.entries()]
    entries[16] = entries[16]._replace(envelope=entries[16].envelope[:-8] + bytes(8))
    return b"".join(export_chunks(export.origin, entries, export.checkpoint))


@pytest.mark.parametrize(
    ("tamper", "audited", "place"),
    [
        (with_a_forged_signature, True, "Entry 16 claims to be PR-42's call bash {command: \"terraform plan && "),
        (lambda data: data.replace(b"looks unused", b"looks Unused"), True, "after entry 15, which is PR-42's outcome"),
        (lambda data: data.replace(b"looks unused", b"looks Unused"), False, "after entry 15"),
    ],
)
def test_a_failed_page_stops_at_the_fault_and_marks_it(report, drift, tmp_path, tamper, audited, place):
    (export := tmp_path / "bad.export").write_bytes(tamper(drift.export.read_bytes()))
    with report("--export", export, *["--trust", drift.trust] * audited, status=1) as page:
        assert place in texts(page, ".audit dd")[0]
        assert place in texts(page, ".run .fault")[0]
        assert texts(page, ".made")[-1] == 'bash {command: "terraform plan"}'


@pytest.mark.parametrize(("damaged", "status"), [(0, 2), (25, 1), (None, 1)], ids=["magic", "header", "wrong keys"])
def test_an_export_with_no_sound_part_replaces_a_green_page(report, drift, fleet, tmp_path, damaged, status):
    data = bytearray(drift.export.read_bytes())
    if damaged is not None:
        data[damaged] ^= 1
    (export := tmp_path / "bad.export").write_bytes(data)
    assert cli("report", "--html", tmp_path / "report.html", *drift.audited).exit_code == 0
    with report("--export", export, "--trust", (fleet if damaged is None else drift).trust, status=status) as page:
        assert re.fullmatch("Audit failed .* none is drawn.", texts(page, ".audit p")[0])
        assert page.locator(".run, .figures").count() == 0
