"""Running an alignment's two judges after it has finished. Verdicts on labelled traces stay in its run."""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from alignment.aligning.alignments import (
    LATER,
    Alignment,
    Later,
    finished_record,
    load_alignment,
    row_of,
    stored_alignment,
)
from alignment.aligning.alignments import later_rows as later_rows
from alignment.aligning.answer_log import AnswerLog
from alignment.aligning.looks import record_look
from alignment.aligning.paid_runs import paid_from
from alignment.domain.records import TraceRecord
from alignment.domain.verdict import Verdict
from alignment.judges.answer import Answer
from alignment.judges.definition import Definition
from alignment.judges.usage import NO_CAP, Cap, Meter
from alignment.judging.judges import evidence_for, find_judge
from alignment.judging.scoring import Scored, score_traces, stored_verdicts, verdict_from
from alignment.progress import Progress, silent
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.registry import Version
from alignment.store.traces import load_judge_inputs

_CHUNK = 128  # Traces whose spans are in memory at once.
_saving = threading.Lock()


@dataclass(frozen=True)
class Both:
    """Both judges' verdicts on one trace. Where one is missing, `error` says why."""

    trace: TraceRecord
    original: Verdict | None
    aligned: Verdict | None
    error: str | None


class BothJudges:
    """Asks an alignment's original and candidate, and pays for no verdict that any run or trace holds."""

    def __init__(self, store: Store, run_id: str, progress: Progress) -> None:
        self._store, self._progress, self._record = store, progress, finished_record(store, run_id)
        self._alignment = stored_alignment(store, run_id)
        self._judge = replace(find_judge(store, self._alignment.judge), question=self._alignment.question)
        self._earlier = paid_from(store, self._alignment.judge, self._alignment.original.digest)
        self._log: AnswerLog | None = None
        self._done = self._total = 0

    def ask(self, traces: Sequence[TraceRecord]) -> Iterator[Both]:
        self._total = 2 * len(traces)
        for start in range(0, len(traces), _CHUNK):
            chunk, self._done = traces[start : start + _CHUNK], 2 * start
            before = self._answers(self._alignment.original, chunk)
            self._done += len(chunk)
            after = self._answers(self._alignment.candidate, chunk)
            for trace in chunk:
                if trace.trace_id in before and trace.trace_id in after:
                    both = before[trace.trace_id], after[trace.trace_id]
                    first, second = (None if answer.error else verdict_from(answer) for answer in both)
                    yield Both(trace, first, second, both[0].error or both[1].error)

    def look(self, trace_ids: Collection[str]) -> Alignment:
        """Take these labelled traces into the alignment's figures, which is one more look at its gain."""
        store, run_id = self._store, self._record.run_id
        items = {i.trace_id: i for i in evidence_for(store, self._judge).labelled if i.trace_id in trace_ids}
        rows = {
            both.trace.trace_id: row_of(items[both.trace.trace_id], both.original, both.aligned, both.error)
            for both in self.ask([item.trace for item in items.values()])
        }
        with _saving:
            store = store.fresh()  # Labels and other looks may have come while the judges ran.
            if rows:
                path = f"{LATER}/{time.time_ns()}.json"
                runs.write(store, self._record, path, Later(later_rows(store, run_id) | rows))
                runs.update(store, self._record, {LATER: path})
            found = load_alignment(store, run_id)
            if not found.is_retired:
                record_look(store, finished_record(store, run_id), found.comparison.look)
        return found

    def _answers(self, definition: Definition, traces: Sequence[TraceRecord]) -> dict[str, Answer]:
        store, judge = self._store, self._judge
        self._log = log = self._log or AnswerLog(store, self._record, self._earlier, self._report)
        is_live = judge.live and judge.live.definition.digest == definition.digest
        scored = Scored(stored_verdicts(replace(judge, live=Version(0, definition)), traces))
        log.include(definition, traces, scored)
        found = log.known(definition, traces)
        if not (rest := [trace for trace in traces if trace.trace_id not in found]):
            return found
        if is_live:  # Its verdicts go on the traces, where `score` and the monitor find them.
            scored = score_traces(store, judge, rest, self._report)
            log.include(definition, rest, scored)
            return {key: Answer(error=error) for key, error in scored.errors.items()} | log.known(
                definition, traces
            )
        judge_inputs = load_judge_inputs(store, rest, definition.reads)
        answers = log.ask(definition, judge.scale, judge_inputs, "")
        return found | {
            each.case.trace_id: answer for each, answer in zip(judge_inputs, answers, strict=True)
        }

    def _report(self, stage: str, done: int, total: int) -> None:
        self._progress("Running both judges", min(self._done + done, self._total), self._total)


def score_later(
    store: Store, run_id: str, trace_ids: Collection[str], progress: Progress = silent, cap: Cap = NO_CAP
) -> None:
    """Run the original and the candidate on these labelled traces, unless their verdicts are known."""
    with Meter(cap).running():
        BothJudges(store.fresh(), run_id, progress).look(trace_ids)
