"""Samepage through `mlflow server` on PostgreSQL, 50 ms away: speed, requests, bytes and memory.

python -m benchmarks.remote_scoring [--traces 5000] [--scored 300 3000] [--large 30 300] [--records 500]

0, or no number, skips a part. Only `--traces` and `--records` are timed, and need an idle machine.
The speed of `score --all` alone takes about two minutes: `--scored --large --records 0`.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import psutil

import alignment
from alignment.domain.provenance import ORIGIN, Origin
from alignment.domain.records import HUMAN, Assessment
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.traces import load_trace_info, search
from benchmarks import evaluation
from benchmarks.scale import SCREENS, open_screen
from benchmarks.team import card_in, run, tab
from tests.support import scenario
from tests.support.app_server import AppServer, free_port
from tests.support.model_server import ModelServer
from tests.support.postgres import postgres
from tests.support.store_server import Relay, mlflow_server
from tests.support.traces import add_traces

DELAY_SECONDS = 0.05
LABELLED, LABELLED_IN_APP = 60, 10
SCORE = ("score", scenario.JUDGE, "--all")
COMMANDS = {
    "report": ["-m", "alignment", "report", scenario.JUDGE],
    "a meeting's start": [
        "-c",
        "import alignment; from alignment.review.meetings import start_meeting; "
        f"start_meeting(alignment.connect(), {scenario.JUDGE!r})",
    ],
    "readiness": ["-m", "alignment", "readiness", scenario.JUDGE],
    "readiness again": ["-m", "alignment", "readiness", scenario.JUDGE],
}


def experiment(address, batches, labelled=0):
    """The first `labelled` traces get a label, as if from the random order."""
    store = alignment.connect(address, f"scoring-{time.time_ns()}", create=True)
    judge = alignment.draft_judge(scenario.JUDGE, scenario.QUESTION, model="openai:/scripted")
    alignment.create_judge(store, judge)
    written = [
        pair
        for rows in batches
        for pair in zip(add_traces(store, rows), (r["outputs"] for r in rows), strict=True)
    ]
    for trace_id, reply in written[:labelled]:
        label = Assessment(
            assessment_id_for(),
            scenario.JUDGE,
            scenario.expert_says(reply),
            HUMAN,
            "rater_2",
            metadata={ORIGIN: Origin.RANDOM},
        )
        write_assessment(store, load_trace_info(store, trace_id), label)
    return store


def small_rows(count):
    return [list(scenario.rows(count, labelled=False))]


def large_rows(count):
    """An agent's 1 MB of history in each, one to a batch."""
    for row in scenario.rows(count, labelled=False):
        yield [row | {"inputs": row["inputs"] | {"history": "word " * 200_000}}]


@contextmanager
def peak_megabytes(pid):
    """Gives a list, whose last item is the most that the process has held."""
    process, peaks, done = psutil.Process(pid), [0], threading.Event()

    def watch():
        with suppress(psutil.NoSuchProcess):
            while not done.wait(0.05):
                peaks[0] = max(peaks[0], process.memory_info().rss / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        done.set()


def score(address, name, arguments=SCORE):
    """The seconds from the first call to the end, and the most megabytes held. The model answers at once."""
    times = []

    def answer(request):
        times.append(time.monotonic())
        model.requests.clear()
        return scenario.scripted_judge(request)

    with ModelServer(answer) as model:
        settings = {"OPENAI_API_BASE": model.address, "OPENAI_API_KEY": model.key}
        settings |= {"MLFLOW_TRACKING_URI": address, "MLFLOW_EXPERIMENT_NAME": name}
        command = [sys.executable, "-m", "alignment", *arguments, "--json"]
        process = subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL)
        with peak_megabytes(process.pid) as peaks:
            assert not process.wait()
        return time.monotonic() - times[0], peaks[-1]


def traffic(relay, name, arguments, folder):
    """The requests that a new process makes, and the megabytes that it fetches."""
    relay.reply_sizes.clear()
    settings = {"MLFLOW_TRACKING_URI": relay.address, "MLFLOW_EXPERIMENT_NAME": name}
    settings["PYTHONPATH"] = str(Path(alignment.__file__).parents[1])
    subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | settings,
        cwd=folder,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return len(relay.reply_sizes), sum(relay.reply_sizes) / 1e6


def app_megabytes(address, store, folder):
    """The most that the app holds while a rater is queued all their cards, and then each screen is opened."""
    query = {"experiment": store.experiment_id, "rater": "rater_1"}
    with AppServer(address, folder) as app, peak_megabytes(app.process.pid) as peaks, tab(app) as socket:
        widget, fragment, reply = card_in(run(socket, "label", query))
        have = set()
        while reply["refilling"] or reply["cards"]:
            assert not reply["refillTrouble"]
            have |= {card["trace"] for card in reply["cards"]}
            message = {"id": uuid.uuid4().hex, "entries": [], "have": [*have], "skipped": []}
            said = json.dumps({"message": message})
            *_, reply = card_in(run(socket, "label", query, fragment, id=widget, json_value=said))
            time.sleep(0.2)
        assert have
        labeling = peaks[-1]
        for screen in SCREENS:
            open_screen(socket, store, screen)
        return labeling, peaks[-1]


def writes_a_second(address, name, threads, count):
    """How fast the server takes copies of the stored verdicts from threads that do nothing else."""
    store = alignment.connect(address, name)
    verdicts = [trace.info.assessments[0] for trace in islice(search(store), count)]
    for verdict in verdicts:
        verdict.assessment_id = assessment_id_for()
    start = time.monotonic()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda verdict: store.tracing.log_assessment(verdict.trace_id, verdict), verdicts))
    return len(verdicts) / (time.monotonic() - start)


def time_scoring(address, relay, count):
    name = experiment(address, small_rows(count)).experiment_name
    ours = count / score(relay.address, name)[0]
    singly = writes_a_second(relay.address, name, 1, max(count // 10, 1))
    far, near = (writes_a_second(each, name, 32, max(count // 2, 1)) for each in (relay.address, address))
    print(f"score --all, {count} small traces: {ours:.1f} verdicts a second")
    print(f"One write at a time, as in 0.2.0: {singly:.1f} a second. Ours is {ours / singly:.1f}x that.")
    print(f"The server's limit, 50 ms away: {far:.1f} writes a second. Ours is {ours / far:.0%} of it.")
    print(f"The server's limit, with no relay: {near:.1f} writes a second. Ours is {ours / near:.0%} of it.")


def time_evaluation(relay, folder, count):
    port = free_port()
    multiprocessing.Process(target=evaluation.serve, args=(port, 0.2), daemon=True).start()
    os.environ.update(OPENAI_API_BASE=f"http://127.0.0.1:{port}/v1", OPENAI_API_KEY="scripted")
    # In a process of its own, where it does not take turns with the relay's threads.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        for records in (2, count):  # Imports are not part of the comparison.
            first, _, plain, _ = apart.submit(
                evaluation.measure, folder, records, False, relay.address
            ).result()
    print(f"evaluate, {count} records: {first:.1f} s, and MLflow's {plain:.1f} s: {plain / first:.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=5000, help="For the speed of `score --all`.")
    parser.add_argument("--scored", type=int, nargs="*", default=[300, 3000], help="For requests and bytes.")
    parser.add_argument("--large", type=int, nargs="*", default=[30, 300], help="Numbers of 1 MB traces.")
    parser.add_argument("--records", type=int, default=500, help="For the speed of `evaluate`.")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres() as uri,
        mlflow_server(uri, Path(folder), patience=300) as address,
        Relay(address) as relay,
    ):
        relay.delay, os.environ["SAMEPAGE_HOME"] = DELAY_SECONDS, folder
        if options.traces:
            time_scoring(address, relay, options.traces)
        for count in options.scored:
            name = experiment(address, small_rows(count), LABELLED).experiment_name
            score(address, name)
            for title, arguments in COMMANDS.items():
                requests, megabytes = traffic(relay, name, arguments, folder)
                print(f"{title}, {count} scored traces: {requests} requests, {megabytes:.2f} MB")
        for count in options.large:
            store = experiment(address, large_rows(count), LABELLED_IN_APP)
            labeling, in_all = app_megabytes(relay.address, store, Path(folder))
            print(f"The app, {count} traces of 1 MB: {labeling:.0f} MB to label, {in_all:.0f} MB in all")
            print(f"score, {count} traces of 1 MB: {score(relay.address, store.experiment_name)[1]:.0f} MB")
            alignment.create_judge(store, alignment.draft_judge("other", "Is it clear?", model="openai:/x"))
            arguments = ("evaluate", "--traces", str(count), "--stored", "--judge", "other")
            _, megabytes = score(relay.address, store.experiment_name, arguments)
            print(f"evaluate, {count} traces of 1 MB: {megabytes:.0f} MB")
        if options.records:
            time_evaluation(relay, folder, options.records)


if __name__ == "__main__":
    main()
