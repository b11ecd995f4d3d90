"""Verdicts of an alignment's two judges that were asked for after it finished. They stay in its run."""

import threading
import time
from collections.abc import Collection
from dataclasses import replace

from alignment.judges.answer import Answer
from alignment.judges.definition import Definition
from alignment.progress import Progress, silent
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.registry import Version
from alignment.store.traces import load_readings
from alignment.workflows.judging.judges import evidence_for, find_judge
from alignment.workflows.judging.scoring import Scored, stored_verdicts, verdict_from
from alignment.workflows.teaching.alignments import (
    LATER,
    Later,
    finished_record,
    row_of,
    stored_alignment,
)
from alignment.workflows.teaching.alignments import later_rows as later_rows
from alignment.workflows.teaching.answer_log import AnswerLog

_saving = threading.Lock()


def score_later(store: Store, run_id: str, trace_ids: Collection[str], progress: Progress = silent) -> None:
    """Run the original and the candidate on these labelled traces, unless their verdicts are known."""
    store = store.fresh()
    alignment, record = stored_alignment(store, run_id), finished_record(store, run_id)
    judge = replace(find_judge(store, alignment.judge), question=alignment.question)
    items = {
        item.trace_id: item for item in evidence_for(store, judge).labelled if item.trace_id in trace_ids
    }
    traces, log = [item.trace for item in items.values()], AnswerLog(store, record, [record], progress)
    readings = load_readings(store, traces, alignment.original.reads)

    def ask(definition: Definition, name: str) -> list[Answer]:
        stored = stored_verdicts(replace(judge, live=Version(0, definition)), traces)
        log.include(definition, traces, Scored(stored))
        return log.ask(definition, judge.scale, readings, f"Scoring the {name} judge")

    answers = zip(ask(alignment.original, "original"), ask(alignment.candidate, "aligned"), strict=True)
    rows = {}
    for reading, both in zip(readings, answers, strict=True):
        before, after = (None if answer.error else verdict_from(answer) for answer in both)
        trace_id = reading.case.trace_id
        rows[trace_id] = row_of(items[trace_id], before, after, both[0].error or both[1].error)
    path = f"{LATER}/{time.time_ns()}.json"
    with _saving:
        runs.write(store, record, path, Later(later_rows(store, run_id) | rows))
        runs.update(store, record, {LATER: path})
