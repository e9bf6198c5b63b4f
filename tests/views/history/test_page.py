"""`report --html`, in Chromium."""

from contextlib import contextmanager

import pytest

from planchain import Ledger
from planchain._views.pages import drawing
from support.browser import chromium, fits, tab
from support.stories import assert_inert, cli

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def report(browser, tmp_path):
    @contextmanager
    def opened(*words, **options):
        path = tmp_path / "report.html"
        assert cli("report", "--html", path, *words).exit_code == 0
        assert path.stat().st_size <= drawing.PAGE_BYTES
        with tab(browser, offline=True, **options) as page:
            page.goto(path.as_uri())
            yield page
            assert (page.requests, page.problems) == ([path.as_uri()], [])
            assert page.locator("script, img, iframe, object, a, form").count() == 0

    return opened


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def test_the_page_tells_the_story_and_asks_for_nothing(report, drift):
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
            "cleanup large 1 done 1 denied 1 7 1 0 1 48,000 $1.25 1 s 4 s",
            "cleanup small 1 done 1 out_of_scope 1 2 1 1 0 1,200 $0.01 12 s 12 s",
        ]
        page.get_by_label("Hide allowed calls").press("Space")
        assert texts(page, ".call:visible .kind") == ["out_of_scope", "denied", "asked"]
        page.locator(".audit summary").press("Enter")
        assert "rolled back" in page.inner_text(".audit")


@pytest.mark.parametrize(("scheme", "background"), [("light", "rgb(245, 246, 248)"), ("dark", "rgb(14, 17, 23)")])
def test_it_fits_a_phone_in_either_colour_scheme(report, drift, scheme, background):
    with report(*drift.live, viewport=PHONE, color_scheme=scheme) as page:
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background
        assert fits(page)
        assert page.locator(".scrolls").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_hostile_text_is_text(report, hostile):
    with report(*hostile.audited, viewport=PHONE) as page:
        page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
        for part in ("body", ".run:last-of-type .run-name", ".call.deny", ".refused .goal", ".refused .why", "tbody"):
            assert_inert(page.inner_text(part))
        assert fits(page)


def test_a_long_log_is_cut_to_the_stated_limits_and_no_refusal_is_lost(report, tmp_path):
    plan = {"goal": "Look up", "allow": {"call": {"lookup": "any"}}}
    with Ledger(durability="process") as ledger:
        run = [ledger.start(plan, workspace=tmp_path) for _ in range(drawing.RUNS + 1)][-1]
        run.authorize("wire")
        for number in range(3 * drawing.CALLS):
            run.authorize("lookup", {"order": number})
        for number in range(drawing.RECORDS):
            run.delegate(f"worker-{number}").authorize("lookup")
    with report() as page:
        shown = page.inner_text("main")
        for notice in ("The last 50 of 51 runs are drawn", "101 of 401 calls are listed", "100 of 101 records"):
            assert notice in shown
        assert texts(page, ".call.deny code") == ["wire"]
        assert (page.locator(".lanes .deny").count(), page.locator(".lanes bdi").count()) == (1, drawing.LANES)


def test_a_run_too_large_to_draw_does_not_crowd_out_the_others(report, tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "PAGE_BYTES", 60_000)
    with Ledger(durability="process") as ledger:
        _, large = (ledger.start({"goal": name}, id=name, workspace=tmp_path) for name in ("small", "large"))
        for _ in range(60):
            large.authorize("<" * 200)
    with report() as page:
        assert "past its limit of 60,000 bytes" in page.inner_text(".run >> nth=0")
        assert page.locator(".run >> nth=1").locator(".node").count() == 1
