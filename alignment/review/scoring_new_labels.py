"""Running an alignment's two judges after it has finished. Verdicts on labelled traces stay in its run."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from alignment.aligning.alignment_runs import paid_from
from alignment.aligning.alignments import (
    LATER,
    Alignment,
    LaterRows,
    finished_record,
    later_rows,
    load_alignment,
    record_look,
    stored_alignment,
)
from alignment.aligning.rows import row_of
from alignment.domain.records import TraceRecord
from alignment.judges.answer import Answer
from alignment.judges.usage import NO_CAP, Cap, Meter
from alignment.judging.judges import evidence_for, find_judge
from alignment.judging.paying_once import AnswerLog, scoring_lock
from alignment.progress import Progress, silent
from alignment.store import runs
from alignment.store.connection import Store


class BothJudges:
    """An alignment's original and candidate, to be asked. Use it inside the judge's `scoring_lock`."""

    def __init__(self, store: Store, run_id: str, progress: Progress) -> None:
        self._store, self._progress, self._record = store, progress, finished_record(store, run_id)
        self._alignment = stored_alignment(store, run_id)
        self._judge = replace(find_judge(store, self._alignment.judge), question=self._alignment.question)
        earlier = paid_from(store, self._alignment.judge, self._alignment.original.digest)
        self._log = AnswerLog(store, self._record, self._report, earlier)
        self._done = self._total = 0

    def ask(self, traces: Sequence[TraceRecord]) -> dict[str, tuple[Answer, Answer]]:
        """Return by trace id the original's answer and the candidate's."""
        self._done, self._total = 0, 2 * len(traces)
        before = self._log.answers(self._judge, self._alignment.original, traces, "")
        self._done = len(traces)
        after = self._log.answers(self._judge, self._alignment.candidate, traces, "")
        return {trace.trace_id: (before[trace.trace_id], after[trace.trace_id]) for trace in traces}

    def look(self, trace_ids: Collection[str]) -> Alignment:
        """Take these labelled traces into the alignment's figures, which is one more look at its gain."""
        store, run_id = self._store, self._record.run_id
        items = {i.trace_id: i for i in evidence_for(store, self._judge).labelled if i.trace_id in trace_ids}
        rows = {
            trace_id: row_of(items[trace_id], before.verdict, after.verdict, before.error or after.error)
            for trace_id, (before, after) in self.ask([item.trace for item in items.values()]).items()
        }
        if rows:
            store = store.fresh()  # Labels may have come while the judges ran.
            path = f"{LATER}/{time.time_ns()}.json"
            runs.write(store, self._record, path, LaterRows(later_rows(store, run_id) | rows))
            runs.update(store, self._record, {LATER: path})
        found = load_alignment(store, run_id)
        if not found.is_retired:
            record_look(store, finished_record(store, run_id), found.comparison.look)
        return found

    def _report(self, stage: str, done: int, total: int) -> None:
        self._progress("Running both judges", min(self._done + done, self._total), self._total)


def score_later(
    store: Store, run_id: str, trace_ids: Collection[str], progress: Progress = silent, cap: Cap = NO_CAP
) -> None:
    """Run the original and the candidate on these labelled traces, unless their verdicts are known."""
    store = store.fresh()
    with scoring_lock(store, finished_record(store, run_id).subject, progress), Meter(cap).running():
        BothJudges(store, run_id, progress).look(trace_ids)
