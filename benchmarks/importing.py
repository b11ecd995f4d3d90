"""Importing a CSV file, against a loop of `mlflow.start_span`: time a trace, and peak memory.

python -m benchmarks.importing [--traces N]... [--loop N] [--labels N]
"""

import argparse
import csv
import multiprocessing
import os
import random
import resource
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import alignment  # noqa: F401  Turns telemetry off before MLflow loads.
from alignment.data.importing import import_file
from alignment.store.connection import Store, connect, embedded_uri

Way = Callable[[Store, Path, list[str]], None]


def write_file(path: Path, traces: int, raters: list[str]) -> None:
    """A request of about 100 characters, a reply of about 700, and a label from each rater."""
    chance = random.Random(0)
    words = [
        "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(2, 9))) for _ in range(5000)
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["question", "answer", *raters])
        for _ in range(traces):
            texts = (" ".join(chance.choices(words, k=count)) for count in (15, 110))
            writer.writerow([*texts, *chance.choices(["yes", "no"], k=len(raters))])


def samepage(store: Store, path: Path, raters: list[str]) -> None:
    import_file(store, path, labels={"quality": raters})


def span_loop(store: Store, path: Path, raters: list[str]) -> None:
    import mlflow
    from mlflow.entities import AssessmentSource

    store.activate()
    mlflow.set_experiment(experiment_id=store.experiment_id)
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            with mlflow.start_span("request") as span:
                span.set_inputs({"question": row["question"]})
                span.set_outputs(row["answer"])
                for rater in raters:
                    source = AssessmentSource("HUMAN", rater)
                    mlflow.log_feedback(
                        trace_id=span.trace_id, name="quality", value=row[rater], source=source
                    )
    mlflow.flush_trace_async_logging()


def measure(way: Way, traces: int, labels: int) -> tuple[float, float, float]:
    """Milliseconds a trace on the clock and on the CPU, and peak MB, in a new embedded store."""
    raters = [f"rater_{number + 1}" for number in range(labels)]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SAMEPAGE_HOME"] = folder
        write_file(path := Path(folder, "traces.csv"), traces, raters)
        store = connect(embedded_uri(), "benchmark", create=True)
        clock, cpu = time.perf_counter(), time.process_time()
        way(store, path, raters)
        clock, cpu = time.perf_counter() - clock, time.process_time() - cpu
        with closing(sqlite3.connect(Path(folder, "mlflow.db"))) as database:
            stored = [
                database.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in ("spans", "assessments")
            ]
    if stored != [traces, traces * labels]:
        raise SystemExit(f"{way.__name__} stored {stored[0]} of {traces} traces, and {stored[1]} labels.")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return 1000 * clock / traces, 1000 * cpu / traces, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, action="append", help="a size to import; default 10,000")
    parser.add_argument("--loop", type=int, default=10_000, help="how many traces the loop writes")
    parser.add_argument("--labels", type=int, default=0, help="labels a trace")
    options = parser.parse_args()
    print("| Way | Traces | Clock, ms a trace | CPU, ms a trace | Peak MB | Times faster (clock, CPU) |")
    print("|---|---|---|---|---|---|")
    usual = None
    for way, traces in [(span_loop, options.loop), *((samepage, n) for n in options.traces or [10_000])]:
        # A process of its own, so that the peak is this run's.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            clock, cpu, peak = pool.submit(measure, way, traces, options.labels).result()
        usual = usual or (clock, cpu)
        gain = f"{usual[0] / clock:.1f}, {usual[1] / cpu:.1f}"
        print(f"| {way.__name__} | {traces:,} | {clock:.1f} | {cpu:.1f} | {peak:.0f} | {gain} |", flush=True)


if __name__ == "__main__":
    main()
