"""The Label screen against MLflow's review queue, under fast presses, and on a large experiment.

python -m benchmarks.labeling [advance] [presses] [scale]
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from alignment.labeling.assignment import Assignment
from alignment.labeling.rater_queue import AHEAD, rater_queue_for
from alignment.labeling.selection import select_traces
from alignment.store.connection import connect
from alignment.store.traces import load_trace_info
from alignment.ui.session import SCREEN_MAX_AGE_SECONDS
from tests.support.app_server import AppServer
from tests.support.browsers import launch_browser
from tests.support.labeling import LabelScreen, add_judge, stored_labels
from tests.support.store_server import Relay, mlflow_server
from tests.support.traces import add_traces

STORE_DELAYS = (0.0, 0.3)
ADVANCES, PAUSE = AHEAD + 30, 0.25  # More than the card holds at first, so that refills count.
PRESSES, PRESS_GAP = 500, 0.05

# From the press or click that saves, to the end of the first frame that shows another trace's reply.
STOPWATCH = """(view) => {
  const reply = () => /Reply \\d+\\./.exec(view.textContent)?.[0];
  const before = reply();
  let start;
  for (const type of ["keydown", "click"]) {
    addEventListener(type, (event) => (start = event.timeStamp), { once: true, capture: true });
  }
  window.advanced = new Promise((done) => {
    (function look() {
      if (!reply() || reply() === before) return requestAnimationFrame(look);
      const painted = new MessageChannel();
      painted.port1.onmessage = () => done(performance.now() - start);
      painted.port2.postMessage(null);
    })();
  });
}"""


def experiment(uri, name, traces):
    store = connect(uri, name, create=True)
    rows = [
        {
            "inputs": f"Question {n}. Can I still return order {n * 7919}, which came {n % 60} days ago?",
            "outputs": f"Reply {n}. " + "You can return it within 30 days if it is unused. " * (2 + n % 9),
            "passages": [f"Returns, section {n % 17}. " + "Unused items are refunded in full. " * 8] * 2,
        }
        for n in range(traces)
    ]
    return store, add_judge(store), add_traces(store, rows)


@contextmanager
def both_tools(uri, folder):
    """Both tools reach one `mlflow server` through one relay, and are driven in one browser."""
    with (
        mlflow_server(uri, folder) as address,
        Relay(address) as relay,
        AppServer(relay.address, folder) as app,
        sync_playwright() as playwright,
    ):
        page = launch_browser(playwright).new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(120_000)
        yield relay, app, page


def wait_for_full_queue(card):
    """The first refill ends while a rater reads the guidance and the first trace."""
    card.page.wait_for_function(
        f"(view) => view.dataset.held >= {AHEAD}", arg=card.view.element_handle(), polling=500
    )


def timed(view, save):
    view.evaluate(STOPWATCH)
    save()
    milliseconds = view.page.evaluate("advanced")
    time.sleep(PAUSE)
    return milliseconds


def review_queue_times(page, address, store, trace_ids):
    from mlflow.genai import label_schemas, review_queues

    store.activate()
    schemas = label_schemas.list_label_schemas(store.experiment_id)
    queue = review_queues.create_review_queue(
        "Benchmark",
        queue_type="custom",
        users=["default"],
        schema_ids=[schema.schema_id for schema in schemas if schema.name == "helpful"],
        experiment_id=store.experiment_id,
    )
    review_queues.add_items_to_review_queue(queue.queue_id, item_ids=trace_ids)
    page.goto(f"{address}/#/experiments/{store.experiment_id}/review-queue?selectedQueueId={queue.queue_id}")
    page.get_by_role("button", name="Start review").click()
    submit, times = page.get_by_role("button", name="Submit"), []
    for _ in range(len(trace_ids) - 1):
        page.get_by_role("combobox", name="helpful").click()
        page.get_by_role("option", name="yes").click()
        expect(submit).to_be_enabled()
        times.append(timed(page.locator("body"), submit.click))
    return times


def advance(uri, relay, app, page):
    print("| Store's delay | MLflow's review queue | Samepage | Ratio of medians |\n|---|---|---|---|")
    for delay in STORE_DELAYS:
        store, _, trace_ids = experiment(uri, f"advance {delay}", 400)
        relay.delay = delay
        theirs = review_queue_times(page, relay.address, store, trace_ids[:21])
        card = LabelScreen(page, app.url(store, "label", rater="rater_1"))
        wait_for_full_queue(card)
        ours = [timed(card.view, lambda: page.keyboard.press("1")) for _ in range(ADVANCES) if card.trace_id]
        card.wait_until_saved()
        cells = [f"{statistics.median(times):.0f} ms (slowest {max(times):.0f})" for times in (theirs, ours)]
        ratio = statistics.median(theirs) / statistics.median(ours)
        print(f"| {delay * 1000:.0f} ms | {' | '.join(cells)} | {ratio:.0f}x |", flush=True)


def presses(uri, relay, app, page):
    print(
        "| Store's delay | Presses | Median gap | Lost | Doubled | Misplaced |"
        + " Lost, with no new trace drawn | Lost, with none in hand |\n"
        + "|---" * 8
        + "|"
    )
    for delay in STORE_DELAYS:
        store, judge, _ = experiment(uri, f"presses {delay}", 2 * PRESSES)
        relay.delay = delay
        card = LabelScreen(page, app.url(store, "label", rater="rater_1"))
        card.watch_presses()
        wait_for_full_queue(card)
        starts = []
        for number in range(PRESSES):
            starts.append(time.monotonic())
            page.keyboard.press("12"[number % 3 % 2])
            time.sleep(max(starts[-1] + PRESS_GAP - time.monotonic(), 0))
        expect(card.status).to_have_text("All saved", timeout=300_000)
        pressed = [(press["trace"], "yes" if press["key"] == "1" else "no") for press in card.presses()]
        stored = {(label.trace_id, label.value) for label in stored_labels(store, judge)}
        doubled = sum(len(load_trace_info(store, trace_id).assessments) - 1 for trace_id, _ in stored)
        gap = statistics.median(after - before for before, after in pairwise(starts))
        lost, misplaced = len(pressed) - len(stored), len(stored - set(pressed))
        empty = sum(not trace_id for trace_id, _ in pressed)
        early = sum(one[0] == other[0] != "" for one, other in pairwise(pressed))
        cells = (
            f"{delay * 1000:.0f} ms",
            len(pressed),
            f"{gap * 1000:.0f} ms",
            lost,
            doubled,
            misplaced,
            early,
            empty,
        )
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def scale(uri):
    import mlflow

    print("| Traces | First trace in hand | A later refill | `mlflow.search_traces` |\n|---|---|---|---|")
    for size in (1_000, 10_000):
        store, judge, _ = experiment(uri, f"scale {size}", size)
        assignment = Assignment(replace(store, max_age=SCREEN_MAX_AGE_SECONDS), "rater_1", (judge,))
        mine = rater_queue_for(assignment)
        first = seconds(lambda: mine.open(assignment))  # noqa: B023  It is called at once.
        assert mine.prefetched
        while mine.is_refilling:
            time.sleep(0.05)
        later = statistics.median(seconds(lambda: select_traces(assignment, AHEAD, {})) for _ in range(5))  # noqa: B023
        usual = seconds(lambda: mlflow.search_traces(locations=[store.experiment_id]))  # noqa: B023
        print(f"| {size:,} | {first:.1f} s | {later:.2f} s | {usual:.1f} s |", flush=True)


def main():
    wanted = sys.argv[1:] or ["advance", "presses", "scale"]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SAMEPAGE_HOME"] = folder
        uri = connect(f"sqlite:///{Path(folder).resolve()}/mlflow.db", "empty", create=True).uri
        if in_browser := [part for part in (advance, presses) if part.__name__ in wanted]:
            with both_tools(uri, Path(folder)) as tools:
                for part in in_browser:
                    part(uri, *tools)
                    print()
        if "scale" in wanted:
            scale(uri)


if __name__ == "__main__":
    main()
