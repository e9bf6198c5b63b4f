"""Draws docs/report.png from the tests' errand story. It needs Playwright, Chromium and Pillow.

    PYTHONPATH=tests python docs/draw_report.py

The page uses Inter and JetBrains Mono where they are installed.
"""

import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image

from support.browser import chromium, tab
from support.stories import answer, errand

WIDTH = 1180

with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
    story, report = errand(Path(scratch)), Path(scratch, "report.html")
    story.ledger.close()
    answer("report", "--export", story.export, "--trust", story.trust, "--html", report)
    with tab(browser, viewport={"width": WIDTH, "height": 800}) as page:
        page.goto(report.as_uri())
        page.locator(".masthead p").evaluate("written => written.remove()")
        page.locator(".pickers, .scrolls").evaluate_all("totals => totals.forEach(part => part.remove())")
        run = page.locator(".run").bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": run["y"] + run["height"] + 24}
        picture = Image.open(BytesIO(page.screenshot(full_page=True, clip=clip))).convert("RGB")

# A palette keeps the file small.
picture = picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1)
picture.save(Path(__file__).with_name("report.png"), optimize=True)
