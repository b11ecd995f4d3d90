"""CPU time of every command and Python call, on a small and a large store with the same 500 labels.

python -m benchmarks.interfaces FOLDER [--large N] [--only NAME]... [--keep FOLDER]

The first FOLDER is that of `benchmarks.scale`. A name that ends in "again" is the second of two alike.
"""

import argparse
import io
import json
import multiprocessing
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from inspect import isfunction
from pathlib import Path

import psutil

import alignment as a
from alignment.aligning.alignments import alignment_records
from alignment.cli import main as samepage
from alignment.store.judged_units import judged_units
from alignment.store.traces import load_trace_info
from benchmarks.importing import write_file
from benchmarks.large_store import NAME, large_store
from benchmarks.statements import on_statement
from tests.support import scenario
from tests.support.app_server import AppServer
from tests.support.model_server import ModelServer
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces

SMALL, LABELLED, RECORDS, LIMIT_SECONDS = 500, 500, 100, 600
MODEL, OTHER = "openai:/scripted", "openai:/other"
STEP_JUDGE, TARGET = "relevant", "sqlite:///target.db"
OPEN_QUESTION = "good-enough"  # The scripted candidate is clearly better, so only this needs more labels.
APP = "benchmarks.interfaces:app"
SERVERS = ("serve", "demo")  # Timed to their first answer.

# What follows each command's name. The fields are those that `prepare` returns.
COMMANDS = {
    "--help": "",
    "serve": "",
    "demo": "",
    "invite": "rater_1",
    "doctor": "",
    "note": "",
    "copy": f"--to {TARGET}",
    "copy again": f"--to {TARGET}",
    "traces": f"--judge {JUDGE}",
    "traces --text": "'Question 0007'",
    "import": f"new.csv --label {JUDGE}=rater_2",
    "undo-import": "",
    "export": "out.csv",
    "judges": "",
    "judges versions": JUDGE,
    "judges create": f"kind --question 'Is it kind?' --model {MODEL}",
    "judges builtins": "",
    "judges add": f"Safety --model {MODEL}",
    "judges set-model": f"{JUDGE} {OTHER}",
    "judges set-scale": "free",
    "judges restore": f"{JUDGE} 1",
    "judges archive": JUDGE,
    "judges export": JUDGE,
    "judges import": "judge.yaml --name copy",
    "judges try": JUDGE,
    "label": f"{JUDGE} {{trace}} yes --rater rater_2",
    "label --step": f"{{step}} {STEP_JUDGE} {{trace}} yes --rater rater_2",
    "pairs": "",
    "pairs start": "next --runs two one",
    "pairs show": "release",
    "pairs export": "release votes.csv",
    "pairs close": "release",
    "session": "",
    "session start": f"next --judge {JUDGE} --rater rater_2",
    "session close": "week",
    "session hand-over": "week",
    "score": JUDGE,
    "readiness": JUDGE,
    "align": JUDGE,
    "settle": f"{{run}} --until {OPEN_QUESTION}",
    "settle again": f"{{run}} --until {OPEN_QUESTION}",
    "prompt": f"{JUDGE} --run {{run}}",
    "edit": f"{JUDGE} --run {{run}} --add 'Be strict.'",
    "edit --teach-only": f"{JUDGE} --run {{run}} --add 'Be strict.'",
    "try-several": f"{JUDGE} --optimizer guidelines --model {OTHER}",
    "curve": JUDGE,
    "agreement": JUDGE,
    "noise": JUDGE,
    "tolerate": f"{JUDGE} 0.1",
    "report": JUDGE,
    "adopt": "{run}",
    "reject": "{run}",
    "roll-back": "{run}",
    "dataset": "",
    "dataset sync": "cases",
    "dataset add": "cases {trace}",
    "dataset import": "cases.jsonl --name more",
    "dataset export": "cases out.jsonl",
    "dataset thresholds": "cases gate.toml",
    "dataset delete": "cases",
    "evaluate": f"cases --app {APP} --judge {JUDGE} --check valid_json",
    "runs": "",
    "compare": "one two",
    "gate": "gate.toml two --baseline one",
    "monitor": f"{JUDGE} --once",
}
# A call that is made first, and not timed. After a change of model, no stored verdict can be reused.
FIRST = {"roll-back": "adopt", "roll_back": "adopt", "score": "change_model"}
FIRST |= {"judges restore": "adopt", "restore_version": "adopt", "unarchive_judge": "archive_judge"}
FIRST |= {"judges archive": "close_session", "archive_judge": "close_session"}
FIRST |= {"settle again": "settle", "against_parent": "edit_prompt"}
FIRST |= {"copy again": "copy_experiment", "copy_experiment again": "copy_experiment"}
FLOOR = "import mlflow; mlflow.MlflowClient().get_experiment_by_name('large')"
# A process inherits its parent's peak memory, so a small one stands between.
METER = """import resource, subprocess, sys
subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL, check=True, timeout=int(sys.argv[1]))
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))"""
# What a notebook has loaded after its first few calls.
LOADED = ["benchmarks.interfaces", "alignment.api", "sklearn.model_selection"]
LOADED += ["mlflow.store.tracking.sqlalchemy_store", "mlflow.genai.evaluation.harness"]


def calls(store=None, judge=None, run="", trace="", step=""):
    uri, edit = store and store.uri, a.Edit(add=["Be strict."])
    draft = a.draft_judge("kind", "Is it kind?", model=MODEL)
    found = [
        partial(a.connect, uri, NAME),
        partial(a.standings, store),
        partial(a.doctor, uri, NAME),
        partial(a.import_file, store, "new.csv", labels={JUDGE: "rater_2"}),
        partial(a.undo_import, store),
        partial(a.export, store, "out.csv"),
        partial(a.draft_judge, "kind", "Is it kind?", model=MODEL),
        partial(a.draft_builtin, "Safety", MODEL),
        partial(a.try_judge, store, judge),
        partial(a.create_judge, store, draft),
        partial(a.find_judge, store, JUDGE),
        partial(a.change_model, store, JUDGE, OTHER),
        partial(a.give_scale, store, "free", a.Scale.pass_fail()),
        partial(a.export_judge, store, JUDGE),
        partial(a.import_judge, store, store and Path("judge.yaml").read_bytes(), name="copy"),
        partial(a.score, store, JUDGE),
        partial(a.scorer, store, JUDGE),
        partial(a.save_label, store, judge, trace, "rater_2", "yes"),
        partial(a.adjudicate, store, judge, trace, "owner", "yes"),
        partial(a.start_session, store, a.SessionPlan("next", (JUDGE,), ("rater_2",))),
        partial(a.close_session, store, "week"),
        partial(a.hand_over, store, "week"),
        partial(a.readiness, store, JUDGE),
        partial(a.copy_labels, store, JUDGE, "Acceptable"),
        partial(a.align, store, JUDGE),
        partial(a.load_alignment, store, run),
        partial(a.read_prompt, store, JUDGE, run),
        partial(a.contradictions, store, JUDGE),
        partial(a.edit_prompt, store, JUDGE, edit, run_id=run),
        partial(a.try_several, store, JUDGE, optimizers=["guidelines"], models=[OTHER]),
        partial(a.learning_curve, store, JUDGE),
        partial(a.forecast_alignment, store, JUDGE),
        partial(a.forecast_edit, store, JUDGE, edit, run_id=run),
        partial(a.forecast_several, store, JUDGE, optimizers=["guidelines"], models=[OTHER]),
        partial(a.forecast_curve, store, JUDGE),
        partial(a.agreement, store, JUDGE),
        partial(a.measure_noise, store, JUDGE),
        partial(a.set_tolerable_rate, store, JUDGE, 0.1),
        partial(a.report, store, JUDGE),
        partial(a.adopt, store, run),
        partial(a.decline, store, run, "reject"),
        partial(a.roll_back, store, run),
        partial(a.sync_dataset, store, "cases"),
        partial(a.add_to_dataset, store, "cases", trace),
        partial(a.import_dataset, store, "cases.jsonl", "more"),
        partial(a.export_dataset, store, "cases", "out.jsonl"),
        partial(a.load_dataset, store, "cases"),
        partial(a.evaluate, store, "cases", app=app, judges=[JUDGE], checks=["valid_json"]),
        partial(a.load_evaluation, store, "one"),
        partial(a.compare_runs, store, "one", "two"),
        partial(a.gate, store, "gate.toml", ["two"], baseline="one"),
        partial(a.start_monitor, store, JUDGE, 0.5),
        partial(a.check_monitor, store, JUDGE),
        partial(a.open_alerts, store),
        partial(a.stop_monitor, store, JUDGE),
        partial(a.news, store),
        partial(a.weekly_note, store),
        partial(a.send_note, store),
        partial(a.set_weekly_note, store, True),
        partial(a.copy_experiment, store, TARGET),
        partial(a.restore_version, store, JUDGE, 1),
        partial(a.archive_judge, store, JUDGE),
        partial(a.unarchive_judge, store, JUDGE),
        partial(a.forecast_score, store, JUDGE),
        partial(a.start_pairs, store, "next", runs=["two", "one"]),
        partial(a.win_rate, store, "release"),
        partial(a.export_pairs, store, "release", "votes.csv"),
        partial(a.close_pairs, store, "release"),
        partial(a.set_margin, store, JUDGE, 0.1),
        partial(a.forecast_settle, store, run, until=OPEN_QUESTION),
        partial(a.settle, store, run, until=OPEN_QUESTION),
        partial(a.forecast_try_edit, store, JUDGE, edit, run_id=run),
        partial(a.try_edit, store, JUDGE, edit, run_id=run),
        partial(a.delete_dataset, store, "cases"),
    ]
    named = {call.func.__name__: call for call in found}
    return named | {
        "settle again": named["settle"],
        "copy_experiment again": named["copy_experiment"],
        "against_parent": lambda: a.against_parent(
            store, a.load_alignment(store, alignment_records(store)[0].run_id)
        ),
        "send_back": lambda: a.send_back(
            store, JUDGE, [row.trace_id for row in a.load_alignment(store, run).teach_rows[:10]]
        ),
    }


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(204)
        self.end_headers()


def app(question):
    return f"Here is how. {question}"


def command_names(group, prefix=""):
    for name, command in group.commands.items():
        yield prefix + name
        if hasattr(command, "commands"):
            yield from command_names(command, f"{prefix}{name} ")


def copy_store(source, size, folder):
    large_store(source, size, LABELLED)
    shutil.copytree(source / "artifacts", folder / "artifacts")
    with (
        closing(sqlite3.connect(source / "mlflow.db")) as old,
        closing(sqlite3.connect(folder / "mlflow.db")) as new,
    ):
        old.backup(new)
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            new.execute(
                f"UPDATE {table} SET {column} = replace({column}, ?, ?)", [source.as_uri(), folder.as_uri()]
            )
        new.commit()


def prepare():
    """Something for each command to work on. It returns the ids of an alignment, a trace and a step."""
    from mlflow.genai.judges import make_judge

    store = a.connect()
    done = [record.run_id for record in alignment_records(store) if record.is_finished]
    run = done[0] if done else a.align(store, JUDGE).run_id
    rows = list(scenario.rows(RECORDS, SMALL, labelled=False))
    extra = {
        "expectations": {"expected_response": "Here is how."},
        "passages": ["Returns take 30 days.", "Shipping is free."],
        "labels": [("Acceptable", "rater_1", "no", "")],
    }
    trace, *_ = add_traces(store, [row | extra for row in rows])
    Path("cases.jsonl").write_text("\n".join(json.dumps({"inputs": row["inputs"]}) for row in rows))
    Path("old.jsonl").write_text(
        "\n".join(json.dumps({"question": n, "answer": "Yes."}) for n in range(RECORDS))
    )
    Path("gate.toml").write_text("max_regressed = 0\n[at_least]\nacceptable = 0.5")
    Path("judge.yaml").write_text(a.export_judge(store, JUDGE).text)
    write_file(Path("new.csv"), RECORDS, ["rater_2"])
    a.import_file(store, "old.jsonl")
    a.import_dataset(store, "cases.jsonl")
    a.evaluate(store, "cases", app=lambda question: "Here it is.", judges=[JUDGE], name="one")
    a.evaluate(store, "cases", app=lambda question: "Here you are.", judges=[JUDGE], name="two")
    a.start_pairs(store, "release", runs=["one", "two"])
    a.set_tolerable_rate(store, JUDGE, 0.005)
    of_steps = a.draft_judge(STEP_JUDGE, "Does it help?", each="passage", model=MODEL)
    a.create_judge(store, of_steps)
    step, _ = judged_units(store, [load_trace_info(store, trace)], of_steps.reads)
    a.start_session(store, a.SessionPlan("week", (JUDGE,), ("rater_2", "rater_3")))
    a.start_monitor(store, JUDGE, 1)
    make_judge("free", "Describe {{ outputs }}.", MODEL).register(experiment_id=store.experiment_id)
    return {"run": run, "trace": trace, "step": step.trace_id.partition("/")[2]}


def time_call(name, fields):
    store = a.connect()
    call = calls(store, a.find_judge(store, JUDGE), **fields)[name]
    statements = []
    on_statement(lambda: statements.append(None))
    clock, cpu = time.perf_counter(), time.process_time()
    call()
    return time.process_time() - cpu, time.perf_counter() - clock, None, len(statements)


def time_command(name, fields):
    clock = time.perf_counter()
    if name in SERVERS:
        with AppServer(None, Path.cwd(), command=(sys.executable, "-m", "alignment", name)) as server:
            process = psutil.Process(server.process.pid)
            return (
                sum(process.cpu_times()[:2]),
                time.perf_counter() - clock,
                process.memory_info().rss / 2**20,
                None,
            )
    line = f"{name.removesuffix(' again')} {COMMANDS.get(name, '').format(**fields)}"
    words = ["-c", FLOOR] if name == "floor" else ["-m", "alignment", *shlex.split(line)]
    done = subprocess.run(
        [sys.executable, "-c", METER, str(LIMIT_SECONDS), sys.executable, *words],
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr[-1500:])
    cpu, peak = map(float, done.stdout.split())
    return cpu, time.perf_counter() - clock, peak, None


def be_quiet():
    sys.stderr = io.StringIO()


def apart(function, *arguments):
    """In a new process, which remembers nothing of the store."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), be_quiet) as pool:
        return pool.submit(function, *arguments).result(LIMIT_SECONDS)


def empty_folder():
    for each in Path.cwd().iterdir():
        shutil.rmtree(each) if each.is_dir() else each.unlink()


def on_copy(kept, measure, name, fields):
    """Artifacts have absolute paths, so each copy goes where the store was prepared."""
    empty_folder()
    shutil.copytree(kept, Path.cwd(), dirs_exist_ok=True)
    first = FIRST.get(name)
    for call in filter(None, (FIRST.get(first), first)):
        apart(time_call, call, fields)
    return measure(name, fields)


def main(folder, large, only, scratch):
    functions = {name for name in a.__all__ if isfunction(getattr(a, name))}
    if missing := (set(command_names(samepage)) - COMMANDS.keys()) | (functions - calls().keys()):
        raise SystemExit(f"Add these to this benchmark: {', '.join(sorted(missing))}.")
    if unknown := set(only) - {*COMMANDS, *(f"{name}()" for name in calls()), "commands", "calls"}:
        raise SystemExit(f"There is no command or call named {', '.join(sorted(unknown))}.")
    multiprocessing.set_forkserver_preload(LOADED)
    os.environ["PYTHONWARNINGS"] = "ignore::RuntimeWarning:runpy"  # This module is loaded ahead on purpose.
    work, fields = scratch / "work", {}
    os.environ |= {"SAMEPAGE_HOME": str(work), "PYTHONPATH": str(Path(__file__).parents[1])}
    os.environ |= {"MLFLOW_TRACKING_URI": f"sqlite:///{work}/mlflow.db", "MLFLOW_EXPERIMENT_NAME": NAME}
    work.mkdir(parents=True, exist_ok=True)
    os.chdir(work)
    for size in (SMALL, large):
        if not (noted := scratch / f"{size}.json").exists():
            empty_folder()
            apart(copy_store, folder / str(size), size, work)
            prepared = apart(prepare)
            shutil.copytree(work, scratch / str(size))
            noted.write_text(json.dumps(prepared))
        fields[size] = json.loads(noted.read_text())

    def measure(way, name):
        return [on_copy(scratch / str(size), way, name, each) for size, each in fields.items()]

    floor = min(cpu for cpu, *_ in measure(time_command, "floor"))
    print(f"The floor is {floor:.2f} s. Pairs are for {SMALL:,} and {large:,} traces.\n")
    print("| | CPU, s | Clock, s | SQL statements | Peak MB | Large / small | Large / floor |")
    print("|---" * 7 + "|")
    failures = []
    ways = {
        "commands": (COMMANDS, time_command, "{}"),
        "calls": (calls(), partial(apart, time_call), "{}()"),
    }
    for kind, (names, way, title) in ways.items():
        for name in (each for each in names if not only or {title.format(each), kind} & set(only)):
            try:
                cpu, clock, peak, statements = zip(*measure(way, name), strict=True)
            except Exception as error:  # noqa: BLE001  The others are still timed.
                failures.append(f"{name} failed: {error!r}")
                continue
            cells = [
                f"`{title.format(name)}`",
                "{:.2f}, {:.2f}".format(*cpu),
                "{:.1f}, {:.1f}".format(*clock),
                "" if peak[0] else "{:,} and {:,}".format(*statements),
            ]
            cells += ["{:.0f}, {:.0f}".format(*peak) if peak[0] else "", f"{cpu[1] / cpu[0]:.1f}"]
            print("|", " | ".join(cells), f"| {cpu[1] / floor:.1f} |" if peak[0] else "| |", flush=True)
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--large", type=int, default=10_000, help="traces in the large store")
    parser.add_argument("--only", action="append", default=[], help="such as `copy`, `settle()` or `calls`")
    parser.add_argument("--keep", type=Path, help="where to keep the prepared stores for the next run")
    options = parser.parse_args()
    webhook = HTTPServer(("127.0.0.1", 0), Webhook)
    threading.Thread(target=webhook.serve_forever, daemon=True).start()
    os.environ["SAMEPAGE_WEBHOOK"] = f"http://127.0.0.1:{webhook.server_port}"
    with ModelServer(scenario.scripted_judge) as model, tempfile.TemporaryDirectory() as scratch:
        model.requests = deque(maxlen=0)
        os.environ |= {"OPENAI_API_BASE": model.address, "OPENAI_API_KEY": model.key}
        main(options.folder.resolve(), options.large, options.only, Path(options.keep or scratch).resolve())
