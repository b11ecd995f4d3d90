"""Storing an evaluation's scores as `mlflow.genai.evaluate` would, while the judges are still at work."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any, Self

from mlflow.entities import Trace

from alignment.domain.records import HUMAN, Assessment
from alignment.domain.results import Column
from alignment.mlflow_internals.constants import MLFLOW_USER, SCORER_DIGEST, AssessmentMetadataKey
from alignment.mlflow_internals.tracking import context_tags
from alignment.progress import Progress
from alignment.store import runs
from alignment.store.assessments import assessment_id_for, log_assessment
from alignment.store.connection import Store
from alignment.store.evaluations import scorer_digest
from alignment.store.step_feedback import root_id


class ScoreWriter:
    """The background writer of a run's assessments. Leaving its block drops those that still wait."""

    def __init__(self, store: Store, record: runs.Record, columns: Iterable[Column]) -> None:
        self._store, self._record = store, record
        self._digests = {column.name: scorer_digest([column]) for column in columns}
        self._user = context_tags().get(MLFLOW_USER, "unknown")
        self._roots: dict[str, str | None] = {}
        self._scores: list[Assessment] = []
        self._writes: deque[Future[Assessment]] = deque()
        self._pool = ThreadPoolExecutor(store.writers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def add_trace(self, trace: Trace, expectations: Mapping[str, Any]) -> None:
        """Take a trace into the run, and copy to it those of its record's expectations that it lacks."""
        self._roots[trace.info.trace_id] = root_id(trace)
        for name in expectations.keys() - {each.name for each in trace.info.assessments if each.expectation}:
            expectation = Assessment("", name, expectations[name], HUMAN, self._user, is_expectation=True)
            self._write(trace.info.trace_id, expectation, {})

    def add(self, trace_id: str, score: Assessment) -> None:
        """Store a score on one of the run's traces. Any thread may call it."""
        self._scores.append(score)
        self._write(trace_id, score, {SCORER_DIGEST: self._digests[score.name]})

    def raise_refusal(self) -> None:
        """Raise if the store has refused a write."""
        while self._writes and self._writes[0].done():
            self._writes.popleft().result()

    def finish(self, progress: Progress) -> None:
        """Wait for every write, and log each scorer's mean and its count of errors as the run's metrics."""
        total = len(self._writes)
        while self._writes:
            progress("Saving the scores", total - len(self._writes), total)
            wait([self._writes[0]], 0.1)
            self.raise_refusal()
        numbers: defaultdict[str, list[float]] = defaultdict(list)
        # MLflow refuses a metric whose name has combining marks.
        scores = [score for score in self._scores if re.fullmatch(r"[\w.\- ]+", score.name)]
        for score in scores:
            value = score.value.lower() if isinstance(score.value, str) else score.value
            if value in ("yes", "no") or isinstance(value, int | float):
                numbers[score.name].append(float(value == "yes" if isinstance(value, str) else value))
        errors = Counter(f"{score.name}/error_count" for score in scores if score.error)
        means = {f"{name}/mean": fmean(values) for name, values in numbers.items()}
        runs.update(self._store, self._record, metrics={**means, **errors})

    def _write(self, trace_id: str, assessment: Assessment, metadata: Mapping[str, str]) -> None:
        run_id = self._record.run_id
        placed = replace(
            assessment,
            id=assessment_id_for(run_id, trace_id, assessment.name, assessment.is_expectation),
            span_id=self._roots[trace_id],  # Databricks shows an evaluation's scores only there.
            metadata={**assessment.metadata, **metadata, AssessmentMetadataKey.SOURCE_RUN_ID: run_id},
        )
        with suppress(RuntimeError):  # An answer came after the run had stopped. The answer log keeps it.
            self._writes.append(self._pool.submit(log_assessment, self._store, trace_id, placed))
