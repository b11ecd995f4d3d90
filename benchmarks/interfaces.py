"""CPU time of every command and Python call, on a small and a large store with the same 500 labels.

python -m benchmarks.interfaces FOLDER [--large N] [--only NAME]...    FOLDER is that of `benchmarks.scale`.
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
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from inspect import isfunction
from pathlib import Path

import psutil

import alignment as a
from alignment.aligning.alignments import alignment_records
from alignment.cli import main as samepage
from benchmarks.importing import write_file
from benchmarks.large_store import NAME, large_store
from tests.support import scenario
from tests.support.app_server import AppServer
from tests.support.model_server import ModelServer
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces

SMALL, LABELLED, RECORDS, LIMIT_SECONDS = 500, 500, 100, 600
MODEL, OTHER = "openai:/scripted", "openai:/other"
APP = "benchmarks.interfaces:app"
SERVERS = ("serve", "demo")  # Timed to their first answer.

# What follows each command's name. The fields are those that `prepare` returns.
COMMANDS = {
    "--help": "",
    "serve": "",
    "demo": "",
    "invite": "rater_1",
    "doctor": "",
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
    "judges export": JUDGE,
    "judges import": "judge.yaml --name copy",
    "judges try": JUDGE,
    "label": f"{JUDGE} {{trace}} yes --rater rater_2",
    "session": "",
    "session start": f"next --judge {JUDGE} --rater rater_2",
    "session close": "week",
    "session hand-over": "week",
    "score": JUDGE,
    "readiness": JUDGE,
    "align": JUDGE,
    "prompt": f"{JUDGE} --run {{run}}",
    "edit": f"{JUDGE} --run {{run}} --add 'Be strict.'",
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
    "evaluate": f"cases --app {APP} --judge {JUDGE} --check valid_json",
    "runs": "",
    "compare": "one two",
    "gate": "gate.toml two --baseline one",
    "monitor": f"{JUDGE} --once",
}
# A call that is made first, and not timed. After a change of model, no stored verdict can be reused.
FIRST = {"roll-back": "adopt", "roll_back": "adopt", "score": "change_model"}
FLOOR = "import mlflow; mlflow.MlflowClient().get_experiment_by_name('large')"
# A process inherits its parent's peak memory, so a small one stands between.
METER = """import resource, subprocess, sys
subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL, check=True, timeout=int(sys.argv[1]))
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))"""
# What a notebook has loaded after its first few calls.
LOADED = ["benchmarks.interfaces", "alignment.api", "sklearn.model_selection"]
LOADED += ["mlflow.store.tracking.sqlalchemy_store", "mlflow.genai.evaluation.harness"]


def calls(store=None, judge=None, run="", trace=""):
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
    ]
    return {call.func.__name__: call for call in found}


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
    """Something for each command to work on. It returns an alignment's id and a trace's."""
    from mlflow.genai.judges import make_judge

    store = a.connect()
    done = [record.run_id for record in alignment_records(store) if record.is_finished]
    run = done[0] if done else a.align(store, JUDGE).run_id
    rows = list(scenario.rows(RECORDS, SMALL, labelled=False))
    extra = {
        "expectations": {"expected_response": "Here is how."},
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
    for name in ("one", "two"):
        a.evaluate(store, "cases", app=lambda question: "Here it is.", judges=[JUDGE], name=name)
    a.start_session(store, a.SessionPlan("week", (JUDGE,), ("rater_2", "rater_3")))
    a.start_monitor(store, JUDGE, 1)
    make_judge("free", "Describe {{ outputs }}.", MODEL).register(experiment_id=store.experiment_id)
    return {"run": run, "trace": trace}


def time_call(name, fields):
    store = a.connect()
    call = calls(store, a.find_judge(store, JUDGE), **fields)[name]
    clock, cpu = time.perf_counter(), time.process_time()
    call()
    return time.process_time() - cpu, time.perf_counter() - clock, None


def time_command(name, fields):
    clock = time.perf_counter()
    if name in SERVERS:
        with AppServer(None, Path.cwd(), command=(sys.executable, "-m", "alignment", name)) as server:
            process = psutil.Process(server.process.pid)
            return (
                sum(process.cpu_times()[:2]),
                time.perf_counter() - clock,
                process.memory_info().rss / 2**20,
            )
    words = (
        ["-c", FLOOR]
        if name == "floor"
        else ["-m", "alignment", *shlex.split(f"{name} {COMMANDS[name].format(**fields)}")]
    )
    done = subprocess.run(
        [sys.executable, "-c", METER, str(LIMIT_SECONDS), sys.executable, *words],
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr[-1500:])
    cpu, peak = map(float, done.stdout.split())
    return cpu, time.perf_counter() - clock, peak


def be_quiet():
    sys.stderr = io.StringIO()


def apart(function, *arguments):
    """In a new process, which remembers nothing of the store."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), be_quiet) as pool:
        return pool.submit(function, *arguments).result(LIMIT_SECONDS)


def on_copy(kept, measure, name, fields):
    """Artifacts have absolute paths, so each copy goes where the store was prepared."""
    for each in Path.cwd().iterdir():
        shutil.rmtree(each) if each.is_dir() else each.unlink()
    shutil.copytree(kept, Path.cwd(), dirs_exist_ok=True)
    if name in FIRST:
        apart(time_call, FIRST[name], fields)
    return measure(name, fields)


def main(folder, large, only, scratch):
    functions = {name for name in a.__all__ if isfunction(getattr(a, name))}
    if missing := (set(command_names(samepage)) - COMMANDS.keys()) | (functions - calls().keys()):
        raise SystemExit(f"Add these to this benchmark: {', '.join(sorted(missing))}.")
    if unknown := set(only) - {*COMMANDS, *functions, "commands", "calls"}:
        raise SystemExit(f"There is no command or call named {', '.join(sorted(unknown))}.")
    multiprocessing.set_forkserver_preload(LOADED)
    os.environ["PYTHONWARNINGS"] = "ignore::RuntimeWarning:runpy"  # This module is loaded ahead on purpose.
    work, fields = scratch / "work", {}
    os.environ |= {"SAMEPAGE_HOME": str(work), "PYTHONPATH": str(Path(__file__).parents[1])}
    os.environ |= {"MLFLOW_TRACKING_URI": f"sqlite:///{work}/mlflow.db", "MLFLOW_EXPERIMENT_NAME": NAME}
    for size in (SMALL, large):
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        os.chdir(work)
        apart(copy_store, folder / str(size), size, work)
        fields[size] = apart(prepare)
        shutil.copytree(work, scratch / str(size))

    def measure(way, name):
        return [on_copy(scratch / str(size), way, name, each) for size, each in fields.items()]

    floor = min(cpu for cpu, *_ in measure(time_command, "floor"))
    print(f"The floor is {floor:.2f} s. Pairs are for {SMALL:,} and {large:,} traces.\n")
    print("| | CPU, s | Clock, s | Peak MB | Large / small | Large / floor |\n|---|---|---|---|---|---|")
    failures = []
    ways = {
        "commands": (COMMANDS, time_command, "samepage {}"),
        "calls": (calls(), partial(apart, time_call), "{}()"),
    }
    for kind, (names, way, title) in ways.items():
        for name in (each for each in names if not only or {each, kind} & set(only)):
            try:
                cpu, clock, peak = zip(*measure(way, name), strict=True)
            except Exception as error:  # noqa: BLE001  The others are still timed.
                failures.append(f"{name} failed: {error!r}")
                continue
            cells = [
                f"`{title.format(name)}`",
                "{:.2f}, {:.2f}".format(*cpu),
                "{:.1f}, {:.1f}".format(*clock),
            ]
            cells += ["{:.0f}, {:.0f}".format(*peak) if peak[0] else "", f"{cpu[1] / cpu[0]:.1f}"]
            print("|", " | ".join(cells), f"| {cpu[1] / floor:.1f} |" if peak[0] else "| |", flush=True)
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--large", type=int, default=10_000, help="traces in the large store")
    parser.add_argument("--only", action="append", default=[], help="a name, or `commands`, or `calls`")
    options = parser.parse_args()
    with ModelServer(scenario.scripted_judge) as model, tempfile.TemporaryDirectory() as scratch:
        model.requests = deque(maxlen=0)
        os.environ |= {"OPENAI_API_BASE": model.address, "OPENAI_API_KEY": model.key}
        main(options.folder.resolve(), options.large, options.only, Path(scratch).resolve())
