"""`samepage score --all` through `mlflow server` on PostgreSQL, 50 ms away: its speed and its memory.

python -m benchmarks.remote_scoring [--traces 600] [--large 30 300]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from mlflow.entities import Feedback

import alignment
from tests.support import scenario
from tests.support.model_server import ModelServer
from tests.support.postgres import postgres
from tests.support.store_server import Relay, mlflow_server
from tests.support.traces import add_traces

DELAY_SECONDS = 0.05


def experiment(address, rows):
    store = alignment.connect(address, f"scoring-{time.time_ns()}", create=True)
    judge = alignment.draft_judge(scenario.JUDGE, scenario.QUESTION, model="openai:/scripted")
    alignment.create_judge(store, judge)
    for row in rows:
        add_traces(store, row)
    return store.experiment_name


def large_row(n):
    return {"inputs": {"question": f"Question {n}?", "history": "word " * 200_000}, "outputs": f"Reply {n}."}


def score(address, name):
    """The seconds from the first call to the end, and the most megabytes held. The model answers at once."""
    times = []

    def answer(request):
        times.append(time.monotonic())
        model.requests.clear()
        return scenario.scripted_judge(request)

    with ModelServer(answer) as model:
        settings = {"OPENAI_API_BASE": model.address, "OPENAI_API_KEY": model.key}
        settings |= {"MLFLOW_TRACKING_URI": address, "MLFLOW_EXPERIMENT_NAME": name}
        command = [sys.executable, "-m", "alignment", "score", scenario.JUDGE, "--all", "--json"]
        process, most = psutil.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            most = max(most, process.memory_info().rss)
            time.sleep(0.05)
        assert not process.returncode
        return time.monotonic() - times[0], most / 1e6


def writes_a_second(address, name):
    """What the server takes from 32 threads that do nothing else."""
    store = alignment.connect(address, name)
    traces = store.client.search_traces(locations=[store.experiment_id], max_results=400, include_spans=False)
    start = time.monotonic()
    with ThreadPoolExecutor(32) as pool:
        list(
            pool.map(
                lambda t: store.tracing.log_assessment(t.info.trace_id, Feedback("other", "yes")), traces
            )
        )
    return len(traces) / (time.monotonic() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=600)
    parser.add_argument("--large", type=int, nargs="*", default=[30, 300], help="Numbers of 1 MB traces.")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres() as uri,
        mlflow_server(uri, Path(folder)) as address,
        Relay(address) as relay,
    ):
        relay.delay = DELAY_SECONDS
        if options.traces:
            name = experiment(address, [scenario.rows(options.traces, labelled=False)])
            seconds, _ = score(relay.address, name)
            print(f"{options.traces} small traces: {options.traces / seconds:.1f} verdicts a second")
            print(
                f"The server's own limit: {writes_a_second(relay.address, name):.1f} writes a second",
                flush=True,
            )
        for count in options.large:
            _, megabytes = score(relay.address, experiment(address, ([large_row(n)] for n in range(count))))
            print(f"{count} traces of 1 MB: {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
