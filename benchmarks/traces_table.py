"""How long the Traces screen takes at 1,000 and at 100,000 traces, with 300 labels on each.

python -m benchmarks.traces_table FOLDER. The stores are built there once. Times are in a real browser, from
the click to the table's rows, once the app has read the experiment, and also on the first visit before that.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from benchmarks.large_store import large_store
from tests.support.app_server import AppServer
from tests.support.browsers import launch_browser
from tests.support.scenario import JUDGE

SIZES = (1_000, 100_000)
LABELS = 300
REPEATS = 7


def timed(act, page, heading):
    start = time.perf_counter()
    act()
    page.get_by_role("heading", name=heading).wait_for()
    page.locator("tr[data-trace]").first.wait_for()
    return time.perf_counter() - start


def once(page):
    page.get_by_role("link", name="Data", exact=True).click()
    expect(page.locator("tr[data-trace]")).to_have_count(0)
    first = timed(page.get_by_role("link", name="Traces").click, page, "The newest 50 traces")
    page.get_by_role("button", name="Filters").click()
    page.get_by_role("combobox", name="Label").click()
    by_label = timed(page.get_by_role("option", name="No").click, page, "teach-side trace")
    page.get_by_role("heading", name="teach-side trace").click()  # It closes the filters.
    timed(page.get_by_role("button", name="Clear", exact=True).click, page, "The newest 50 traces")
    return first, by_label


def measure(browser, store):
    with tempfile.TemporaryDirectory() as home, AppServer(store.uri, Path(home)) as app:
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(600_000)
        page.goto(app.url(store, "data", judge=JUDGE))
        cold = once(page)
        page.get_by_text("Still reading the traces").wait_for(state="detached")
        warm = [statistics.median(times) for times in zip(*(once(page) for _ in range(REPEATS)), strict=True)]
        page.close()
        return [*cold, *warm]


def main(folder):
    print("traces   first visit: page, label   later (medians): page, label")
    with sync_playwright() as playwright:
        browser = launch_browser(playwright)
        for size in SIZES:
            times = measure(browser, large_store(folder / f"large{size}", size, LABELS))
            print(f"{size:>7,}", *(f"{seconds:8.2f} s" for seconds in times), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
