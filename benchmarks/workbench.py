"""How long after Ctrl+Enter the workbench shows its first rows, and all of them, in a browser.

python -m benchmarks.workbench [--traces 200] [--delay 0.2] [--runs 7]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import alignment
from tests.support import scenario
from tests.support.app_server import AppServer
from tests.support.browsers import launch_browser
from tests.support.model_server import ModelServer

# Resolves with the milliseconds from the key to the first row of the new run.
_WATCH = """() => {
  window.firstRow = new Promise((resolve) => {
    let pressed;
    addEventListener("keydown", (event) => { if (event.key === "Enter") pressed = performance.now(); }, true);
    new MutationObserver((_, observer) => {
      if (pressed && document.body.textContent.includes(window.awaited)) {
        observer.disconnect();
        resolve(performance.now() - pressed);
      }
    }).observe(document.body, { childList: true, subtree: true, characterData: true });
  });
}"""


def marked(request):
    """The scripted judge, whose rationale tells which edit it is answering for."""
    mark = request.system.rpartition("Attempt ")[2][:2] if "Attempt " in request.system else ""
    return scenario.scripted_judge(request).replace("Scripted.", f"Answer to attempt {mark}")


def timed(page, attempt):
    prompt = page.get_by_role("textbox", name="Prompt")
    prompt.press("Control+End")
    prompt.press_sequentially(f" Attempt {attempt:02d}.")
    page.evaluate("text => { window.awaited = text; }", f"Answer to attempt {attempt:02d}")
    page.evaluate(_WATCH)
    start = time.perf_counter()
    prompt.press("Control+Enter")
    first = page.evaluate("() => window.firstRow") / 1000
    page.get_by_text(f"+{prompt.input_value().splitlines()[-1]}").wait_for()
    return first, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=200)
    parser.add_argument("--delay", type=float, default=0.2)
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model, sync_playwright() as playwright:
        uri = f"sqlite:///{folder}/mlflow.db"
        store = alignment.connect(uri, "workbench", create=True)
        scenario.set_up(store, model, options.traces, model="scripted", address=model.address)
        alignment.score(store, scenario.JUDGE)
        model.answer, model.delay = marked, options.delay
        with AppServer(uri, Path(folder)) as app:
            page = launch_browser(playwright).new_page(viewport={"width": 1400, "height": 1400})
            page.set_default_timeout(120_000)
            page.goto(app.url(store, "align"))
            page.get_by_text("Workbench:").click()
            page.get_by_text("Teach-side figures flatter").wait_for()
            times = []
            for attempt in range(options.runs):
                time.sleep(2)  # An owner reads the rows first.
                times.append(timed(page, attempt))
    for title, seconds in zip(("first rows", "all rows"), zip(*times, strict=True), strict=True):
        each = " ".join(f"{one:.2f}" for one in seconds)
        print(f"{title}: median {statistics.median(seconds):.2f} s ({each})")


if __name__ == "__main__":
    main()
