"""How long screens take on a small and a large store, with 500 traces labelled and a verdict on every one.

python -m benchmarks.scale FOLDER [--sizes SMALL LARGE] [--only SCREEN]...    The stores are kept in FOLDER.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

import alignment as a
from alignment.aligning.alignments import alignment_records
from alignment.aligning.editable_prompts import LIVE
from alignment.judging.drafts import DRAFT
from alignment.ui.align.options import option_name
from alignment.ui.session import SCREEN_MAX_AGE_SECONDS
from benchmarks.interfaces import OPEN_QUESTION, copy_store
from benchmarks.large_store import NAME, SEED, large_store
from benchmarks.team import run, tab
from tests.support import scenario
from tests.support.app_server import AppServer
from tests.support.model_server import ModelServer
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces

SIZES, LABELLED, UNLABELLED, ROUNDS = (10_000, 100_000), 500, 200, 3
SCREENS = ("home", "traces", "label", "team", "readiness", "align", "workbench", "agreement", "meeting")
SCREENS += ("failures", "judges", "data", "datasets", "evaluate", "monitor", "chat")
WHILE_SETTLING = ("settling", "count-down")  # Agreement while a list is out, and the part of it that repeats.
PAGES = {"home": "", "workbench": "align", "settling": "agreement", "count-down": "agreement"}
SHOWN = {"workbench": "Run on the teach side", "settling": "Settling:", "count-down": "Settling:"}


def prepare(source, size, folder):
    """A copy with an alignment, a session for Home's news, and a question that is left to settle."""
    store = large_store(source, size, LABELLED)
    if not any(record.is_finished for record in alignment_records(store)):
        a.align(store, JUDGE)
    folder.mkdir()
    copy_store(source, size, folder)
    store = a.connect(f"sqlite:///{folder}/mlflow.db", NAME)
    add_traces(store, scenario.rows(UNLABELLED, SEED, labelled=False))
    a.start_session(store, a.SessionPlan("week", (JUDGE,), ("rater_1", "rater_2")))
    a.set_tolerable_rate(store, JUDGE, 0.005)
    return store


def open_screen(socket, store, name, fragment=""):
    """The changes that the app sends for the screen, which must show no error."""
    query = {"experiment": store.experiment_id, "judge": JUDGE, "rater": "rater_1"}
    if name == "workbench":
        query[option_name(JUDGE, DRAFT)] = LIVE
    deltas = run(socket, PAGES.get(name, name), query, fragment)
    elements = (delta.new_element for delta in deltas)
    assert not [e for e in elements if e.HasField("exception") or e.alert.format == e.alert.ERROR]
    return deltas


class Visitor:
    """One browser tab on an app of its own."""

    def __init__(self, stack, store, folder, *arguments):
        self.store, self.tally, self.count_down = store, folder / "statements", ""
        command = (sys.executable, "-m", "benchmarks.statements", str(self.tally), "serve")
        app = stack.enter_context(AppServer(store.uri, folder, *arguments, command=command))
        self.socket, self.process = stack.enter_context(tab(app)), psutil.Process(app.process.pid)

    def used(self):
        return time.perf_counter(), sum(self.process.cpu_times()[:2]), self.tally.stat().st_size

    def open(self, name):
        """The seconds, the app's CPU seconds and its SQL statements until it has sent all of the screen."""
        before = self.used()
        deltas = open_screen(self.socket, self.store, name, self.count_down * (name == "count-down"))
        used = [now - then for now, then in zip(self.used(), before, strict=True)]
        shown = [each for each in deltas if SHOWN.get(name, "").encode() in each.SerializeToString()]
        assert shown, f"{name} does not say {SHOWN[name]!r}."
        if name == "settling":
            self.count_down = shown[0].fragment_id
        self.is_reading = any("Still reading" in each.new_element.alert.body for each in deltas)
        return used


def usual_way(store):
    import mlflow

    store.activate()
    start = time.perf_counter()
    notes = mlflow.search_traces(locations=[store.experiment_id])["assessments"].explode()
    labels = notes[notes.map(lambda note: note["source"]["source_type"] == "HUMAN")]
    assert labels.map(lambda note: note["feedback"]["value"]).value_counts().sum() == LABELLED
    return time.perf_counter() - start


def time_screens(visitors, names):
    """The sizes take turns, so that both meet the same load on the machine."""
    for name in names:
        for visitor in visitors:
            visitor.open(name)  # A screen's first opening loads its libraries.
        rounds = [], []
        for _ in range(ROUNDS):
            time.sleep(SCREEN_MAX_AGE_SECONDS + 0.1)  # So that each asks the store again.
            for used, visitor in zip(rounds, visitors, strict=True):
                used.append(visitor.open(name))
        row(name.capitalize(), *(map(statistics.median, zip(*used, strict=True)) for used in rounds))


def row(title, small, large):
    clock, cpu, statements = zip(small, large, strict=True)
    cells = (
        "{:.3f}, {:.3f}".format(*clock),
        "{:.2f}, {:.2f}".format(*cpu),
        "{:,} and {:,}".format(*statements),
    )
    print(f"| {title} |", " | ".join(cells), f"| {clock[1] / clock[0]:.2f} |", flush=True)


def main(folder, sizes, only):
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        model = stack.enter_context(ModelServer(scenario.scripted_judge))
        os.environ |= {"OPENAI_API_BASE": model.address, "OPENAI_API_KEY": model.key}
        os.environ["SAMEPAGE_HOME"] = str(scratch)
        stores = {size: prepare(folder / str(size), size, scratch / str(size)) for size in sizes}
        chat = "--app", f"scripted@{model.address}"  # Chat is offered only with an app to talk to.
        visitors, first = [], []
        for size, store in reversed(stores.items()):
            visitors.insert(0, Visitor(stack, store, scratch / str(size), *chat))
            first.insert(0, visitors[0].open("readiness"))
        for visitor in visitors:
            while visitor.open("home") and visitor.is_reading:
                time.sleep(8)
        print("Pairs are for {:,} and {:,} traces.\n".format(*sizes))
        print("| | Clock, s | CPU, s | SQL statements | Large / small, by the clock |\n" + "|---" * 5 + "|")
        row("First screen ever, with the app's own loading", *first)
        time_screens(visitors, [name for name in SCREENS if not only or name in only])
        if not only or set(only) & set(WHILE_SETTLING):
            for store in stores.values():
                assert a.settle(store, alignment_records(store)[0].run_id, until=OPEN_QUESTION).traces
            for visitor in visitors:
                visitor.open("agreement")  # It may still show what it knew before.
                time.sleep(SCREEN_MAX_AGE_SECONDS)
            time_screens(visitors, WHILE_SETTLING)
        memory = (visitor.process.memory_info().rss / 1e6 for visitor in visitors)
        print("\nMemory after all that: {:.0f} and {:.0f} MB.".format(*memory))
        if not only:
            usual = usual_way(large_store(folder / str(sizes[0]), sizes[0], LABELLED))
            print(f"`search_traces` and pandas on {sizes[0]:,} traces: {usual:.1f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", type=int, nargs=2, default=SIZES, help="multiples of 500")
    parser.add_argument("--only", action="append", default=[], choices=SCREENS + WHILE_SETTLING)
    options = parser.parse_args()
    main(options.folder.resolve(), options.sizes, options.only)
