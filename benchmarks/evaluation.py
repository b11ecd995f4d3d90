"""Three judges on a slow model: Samepage against `mlflow.genai.evaluate` at its defaults. Both make a run.

python -m benchmarks.evaluation [--records 500] [--delay 0.2] [--rerun]
"""

import argparse
import json
import multiprocessing
import os
import tempfile
import time
import zlib
from pathlib import Path

import alignment
from alignment.store.connection import embedded_uri
from tests.support.app_server import free_port
from tests.support.model_server import ModelServer, verdict

JUDGES = {"polite": "Is it polite?", "relevant": "Is it relevant?", "clear": "Is it clear?"}


def serve(port, delay):
    """The verdict is a hash of the prompt, so the two sides agree only if they send the same one."""

    def judge(request):
        return verdict("yes" if zlib.crc32((request.system + request.user).encode()) % 4 else "no")

    ModelServer(judge, delay, port).serve_forever()


def answer(question):
    return f"Thank you for asking. {question} That is covered in our help pages, under its own heading."


def with_samepage(store, rows, rerun, folder):
    file = Path(folder, "records.jsonl")
    file.write_text("\n".join(map(json.dumps, rows)))
    mode = {"app": answer} if rerun else {"stored": True}
    return alignment.evaluate(store, file, judges=list(JUDGES), **mode).run.run_id


def with_mlflow(store, rows, rerun, folder):
    import mlflow

    mlflow.set_experiment(experiment_id=store.experiment_id)
    judges = [mlflow.genai.get_scorer(name=name) for name in JUDGES]
    return mlflow.genai.evaluate(data=rows, scorers=judges, predict_fn=answer if rerun else None).run_id


def measure(folder, count, rerun, uri=None):
    store = alignment.connect(uri or embedded_uri(), f"evaluation-{count}", create=True)
    for name, question in JUDGES.items():
        alignment.create_judge(store, alignment.draft_judge(name, question, model="openai:/scripted"))
    questions = (f"What about order {n}?" for n in range(count))
    rows = [{"inputs": {"question": q}} | ({} if rerun else {"outputs": answer(q)}) for q in questions]
    seconds, run_ids = [], []
    for way in (with_samepage, with_samepage, with_mlflow):
        start = time.perf_counter()
        run_ids.append(way(store, rows, rerun, folder))
        seconds.append(time.perf_counter() - start)
    found = alignment.compare_runs(store, run_ids[0], run_ids[-1])
    assert all(len(row.scores) == len(JUDGES) and not row.has_error for row in found.before.rows)
    assert not any(change.improved or change.regressed for change in found.changes.values())
    return *seconds, sum(change.after.n for change in found.changes.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=500)
    parser.add_argument("--delay", type=float, default=0.2)
    parser.add_argument("--rerun", action="store_true", help="Call an app that answers at once.")
    options = parser.parse_args()
    port = free_port()
    multiprocessing.Process(target=serve, args=(port, options.delay), daemon=True).start()
    os.environ.update(OPENAI_API_BASE=f"http://127.0.0.1:{port}/v1", OPENAI_API_KEY="scripted")
    # With the store's usual 15 connections, MLflow's own threads wait on each other and drop verdicts.
    os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_MAX_OVERFLOW", "100")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SAMEPAGE_HOME"] = folder
        measure(folder, 2, options.rerun)  # Imports are not part of the comparison.
        first, again, plain, same = measure(folder, options.records, options.rerun)
    print(
        f"\nOf {options.records * len(JUDGES):,} verdicts, MLflow stored {same:,}. Samepage's are the same."
    )
    print(f"mlflow.genai.evaluate, defaults: {plain:.1f} s")
    print(f"samepage evaluate: {first:.1f} s, {plain / first:.1f}x faster")
    print(f"samepage evaluate again, with no model calls: {again:.1f} s, {plain / again:.1f}x faster")


if __name__ == "__main__":
    main()
