"""How long a click on Agreement and Meeting takes to redraw, against a near-empty Streamlit page.

python -m benchmarks.redraw [--traces 2000] [--rounds 7]
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import sync_playwright

from alignment.domain.case import Case
from alignment.domain.records import HUMAN, LLM_JUDGE, Assessment
from alignment.review.meetings import start_meeting
from alignment.store.assessments import assessment_id_for
from alignment.store.connection import connect, embedded_uri
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from alignment.store.traces import load_cases
from tests.support.app_server import AppServer
from tests.support.browsers import launch_browser

JUDGE = "acceptable"
EMPTY_PAGE = """
import streamlit as st

st.session_state["clicks"] = st.session_state.get("clicks", -1) + 1
st.button("Count")
st.write(f"Clicks: {st.session_state['clicks']}")
"""

# From the click to the end of the first frame that shows the text, with every chart beside it drawn.
STOPWATCH = """([text, charts]) => {
  let start;
  addEventListener("pointerdown", (event) => (start = event.timeStamp), { once: true, capture: true });
  const main = document.querySelector("[data-testid=stMain]");
  const isSized = (bar) => bar?.getBoundingClientRect().width > 0;
  const traces = () => [...main.querySelectorAll("[class*=_trace] *")].map((e) => e.shadowRoot?.textContent);
  const shown = () => main.innerText + traces();
  const isDrawn = () => shown().includes(text) && (!charts || isSized(main.querySelector(charts)));
  if (isDrawn()) throw new Error(`"${text}" shows before the click.`);
  window.redrawn = new Promise((done) => {
    (function look() {
      if (!isDrawn()) return requestAnimationFrame(look);
      const painted = new MessageChannel();
      painted.port1.onmessage = () => done(performance.now() - start);
      painted.port2.postMessage(null);
    })();
  });
}"""

TABS = {
    "Good enough?": ("Failures that the judge passes", None),
    "Details": ("Every figure, on", None),
    "Mistakes": (" and broke ", ".st-key-mistakes_1 .point"),
}
STEPS = {
    "2 · What it learned": ("No alignment made this judge", None),
    "3 · Agenda": ("The guidance is unclear", None),
    "4 · Decision": ("New action", None),
    "1 · Finding": ("Since the last meeting", ".st-key-overview_0 .point"),
}


def labelled_traces(store, count):
    """Three raters and two recorded judges on each, with a tag and two app versions to slice by."""
    draw = random.Random(0)
    errs = {(HUMAN, f"rater_{n}"): 0.05 for n in (1, 2, 3)} | {
        (LLM_JUDGE, "old"): 0.25,
        (LLM_JUDGE, "new"): 0.12,
    }
    for n in range(count):
        passes = draw.random() < 0.7
        notes = tuple(
            Assessment(
                assessment_id_for(),
                JUDGE,
                "yes" if passes == (draw.random() > rate) else "no",
                *source,
                "A reason.",
            )
            for source, rate in errs.items()
        )
        case = Case(trace_id_for(store, n), f"Question {n}?", f"Reply {n}. " + "Some words. " * (n % 40))
        yield NewTrace(case, notes, {"topic": f"topic {n % 6}", "app_version": f"1.{n % 2}"})


def timed(page, target, text, charts=None):
    page.bring_to_front()
    target.hover()
    page.evaluate(STOPWATCH, [text, charts])
    target.click()
    milliseconds = page.evaluate("redrawn")
    page.wait_for_selector('[data-test-script-state="notRunning"]')
    time.sleep(0.3)
    return milliseconds


def measure(store, app, empty, browser, rounds):
    """Each round clicks everything once, with a click on the empty page before each."""
    floor, agreement, meeting = (browser.new_page(viewport={"width": 1400, "height": 1400}) for _ in range(3))
    started = start_meeting(store, JUDGE)
    agenda = [row.trace_id for row in started.briefing.agenda.disputed[1 : rounds + 1]]
    cases = load_cases(store, agenda)
    for page, url, text in (
        (floor, empty.address, "Clicks: 0"),
        (agreement, app.url(store, "agreement", judge=JUDGE, source="new", against="old"), " and broke "),
        (
            meeting,
            app.url(store, "meeting", judge=JUDGE, meeting=started.id),
            "Since the last meeting",
        ),
    ):
        page.set_default_timeout(90_000)
        page.goto(url)
        page.get_by_text(text).wait_for()
        page.wait_for_selector('[data-test-script-state="notRunning"]')
    times = defaultdict(list)

    def click(name, page, target, text, charts=None):
        count = f"Clicks: {len(times['Near-empty page']) + 1}"
        times["Near-empty page"].append(timed(floor, floor.get_by_role("button", name="Count"), count))
        times[name].append(timed(page, target, text, charts))

    for done in range(rounds):
        for tab, shown in TABS.items():
            click(f"Agreement: {tab}", agreement, agreement.get_by_role("tab", name=tab), *shown)
        for step, shown in STEPS.items():
            click(f"Meeting: {step}", meeting, meeting.get_by_text(step), *shown)
            if step.endswith("Agenda"):
                onward = meeting.get_by_role("button", name="Next trace")
                click("Meeting: next trace", meeting, onward, cases[agenda[done]].inputs)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["SAMEPAGE_HOME"] = Path(name).resolve(), name
        store = connect(embedded_uri(), "redraw", create=True)
        write_traces(store, labelled_traces(store, options.traces))
        (folder / "empty.py").write_text(EMPTY_PAGE)
        empty = AppServer(None, folder)
        # The project's .streamlit/config.toml applies to it too, so both pages run with the same settings.
        run = (sys.executable, "-m", "streamlit", "run", str(folder / "empty.py"))
        empty.command = [*run, "--server.port", str(empty.port), "--server.headless", "true"]
        with AppServer(store.uri, folder) as app, empty, sync_playwright() as playwright:
            times = measure(store, app, empty, launch_browser(playwright), options.rounds)
    floor = statistics.median(times["Near-empty page"])
    print(
        f"{options.traces:,} labelled traces\n\n| Click | Median | Ratio | First click |\n|---|---|---|---|"
    )
    for click, each in times.items():
        median = statistics.median(each)
        print(f"| {click} | {median:.0f} ms | {median / floor:.1f}x | {each[0] / floor:.1f}x |")


if __name__ == "__main__":
    main()
