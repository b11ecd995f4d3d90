"""How long screens take at 10,000 and 100,000 traces, with 500 labelled and a verdict on every one.

python -m benchmarks.scale FOLDER    The stores are built there once, and kept.
"""

import os
import shutil
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from alignment.aligning.aligning import align
from alignment.aligning.alignments import alignment_records
from alignment.ui.session import SCREEN_MAX_AGE_SECONDS
from benchmarks.large_store import large_store
from benchmarks.team import run, tab
from tests.support import scenario
from tests.support.app_server import AppServer
from tests.support.model_server import ModelServer
from tests.support.scenario import JUDGE

SIZES, LABELLED, ROUNDS = (10_000, 100_000), 500, 3
SCREENS = ("home", "label", "team", "readiness", "align", "agreement", "meeting", "judges", "data")
SCREENS += ("datasets", "evaluate", "monitor", "chat")


def open_screen(socket, store, name):
    """The seconds until the app has sent all of the screen, and whether it says that it is still reading."""
    query = {"experiment": store.experiment_id, "judge": JUDGE, "rater": "rater_1"}
    start = time.perf_counter()
    deltas = run(socket, "" if name == "home" else name, query)
    seconds, alerts = time.perf_counter() - start, [delta.new_element.alert for delta in deltas]
    assert not [alert.body for alert in alerts if alert.format == alert.ERROR]
    return seconds, any("Still reading" in alert.body for alert in alerts)


def usual_way(store):
    import mlflow

    store.activate()
    start = time.perf_counter()
    notes = mlflow.search_traces(locations=[store.experiment_id])["assessments"].explode()
    labels = notes[notes.map(lambda note: note["source"]["source_type"] == "HUMAN")]
    assert labels.map(lambda note: note["feedback"]["value"]).value_counts().sum() == LABELLED
    return time.perf_counter() - start


def medians(tabs, rounds, pause):
    """The sizes take turns, so that both meet the same load on the machine."""
    times = {(name, size): [] for name in SCREENS for size in tabs}
    for _ in range(rounds):
        for name, size in times:
            time.sleep(pause)
            times[name, size].append(open_screen(*tabs[size], name)[0])
    return {key: statistics.median(seconds) for key, seconds in times.items()}


def row(title, cells, unit="s", digits=3):
    small, large = cells
    print(
        f"| {title} | {small:.{digits}f} {unit} | {large:.{digits}f} {unit} | {large / small:.2f} |",
        flush=True,
    )


def megabytes(app):
    return psutil.Process(app.process.pid).memory_info().rss / 1e6


def main(folder):
    os.environ["SAMEPAGE_HOME"] = str(folder)
    with ExitStack() as stack:
        model = stack.enter_context(ModelServer(scenario.scripted_judge))
        os.environ |= {"OPENAI_API_BASE": model.address, "OPENAI_API_KEY": model.key}
        stores = {size: large_store(folder / str(size), size, LABELLED) for size in SIZES}
        for size, store in stores.items():
            shutil.rmtree(folder / str(size) / "cache", ignore_errors=True)
            if not any(record.is_finished for record in alignment_records(store)):
                align(store, JUDGE)
        chat = "--app", f"scripted@{model.address}"  # Chat is offered only with an app to talk to.
        apps = {size: AppServer(store.uri, folder / str(size), *chat) for size, store in stores.items()}
        tabs, first = {}, []
        for size, app in reversed(apps.items()):
            tabs[size] = stack.enter_context(tab(stack.enter_context(app))), stores[size]
            first.insert(0, open_screen(*tabs[size], "readiness")[0])
        for size in SIZES:
            while open_screen(*tabs[size], "home")[1]:
                time.sleep(8)
        print("| | 10,000 traces | 100,000 traces | Ratio |\n|---|---|---|---|")
        row("First screen ever, with the app's own loading", first, digits=1)
        medians(tabs, 1, 0)  # Each screen's first opening loads its libraries.
        times = medians(tabs, ROUNDS, SCREEN_MAX_AGE_SECONDS / 2 + 0.05)  # So that each asks the store again.
        for name in SCREENS:
            row(name.capitalize(), [times[name, size] for size in SIZES])
        row("Memory after all that", map(megabytes, apps.values()), "MB", 0)
        usual, ours = usual_way(stores[SIZES[0]]), times["readiness", SIZES[0]]
        print(f"\n`search_traces` and pandas: {usual:.1f} s, {usual / ours:.0f}x the Readiness screen.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
