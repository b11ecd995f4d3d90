"""The demo's release decision: one dataset, a run of each version of its assistant, and thresholds."""

from importlib.resources import files

from alignment.evaluation.datasets import merge_records
from alignment.evaluation.running import evaluate
from alignment.evaluation.thresholds import save_thresholds
from alignment.files.dataset import read_dataset
from alignment.progress import Progress, silent
from alignment.store.connection import Store

DATASET = "model-labelled questions"
APPS = ("alignment.demo.assistant:version_1", "alignment.demo.assistant:version_2")
CHECKS = ("facts", "citation", "length=400")
THRESHOLDS = """\
max_regressed = 0
max_p95_seconds = 2

[at_least]
facts = 0.7
citation = 1.0
"""


def evaluate_both_versions(store: Store, progress: Progress = silent) -> None:
    """Evaluate both versions of the assistant. It runs on request, so that the first start need not wait."""
    read = read_dataset("questions.jsonl", (files(__package__) / "questions.jsonl").read_bytes())
    merge_records(store, DATASET, read.records)
    save_thresholds(store, DATASET, THRESHOLDS.encode())
    for app in APPS:
        evaluate(store, DATASET, app=app, checks=CHECKS, progress=progress)
