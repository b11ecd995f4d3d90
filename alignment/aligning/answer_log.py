"""Candidates' answers. They stay in their run, where a later alignment finds them and does not pay again."""

import threading
import time
from collections.abc import Iterable
from typing import Any

from alignment.domain.records import TraceRecord
from alignment.domain.scale import Scale
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.definition import Definition
from alignment.judges.model_requests import ModelRequest
from alignment.judges.refusals import is_too_long
from alignment.judges.runner import keep_answers
from alignment.judging.logged_answers import read_answers, write_answers
from alignment.judging.scoring import Scored, errors_retried_at, key_of, verdict_key
from alignment.optimizers.lesson import Asked
from alignment.progress import Progress
from alignment.store.connection import Store
from alignment.store.judged_units import content_read
from alignment.store.runs import Record

_SAVE_EVERY_SECONDS = 2


class AnswerLog:
    def __init__(self, store: Store, record: Record, earlier: Iterable[Record], progress: Progress) -> None:
        self.kept = 0
        self._store, self._record, self._progress = store, record, progress
        self._known: dict[str, Answer] = {}
        self._unsaved: dict[str, Answer] = {}
        self._saved_at = time.monotonic()
        self._lock = threading.Lock()
        for other in sorted(earlier, key=lambda each: each.time_ms):
            answers = read_answers(store, other)
            if any(a.error for a in answers.values()) and other.time_ms < errors_retried_at(store):
                answers = {key: answer for key, answer in answers.items() if not answer.error}
            self._known |= answers

    def include(self, definition: Definition, traces: Iterable[TraceRecord], scored: Scored) -> None:
        """Take in a registered version's verdicts, which are stored on the traces."""
        for trace in traces:
            if verdict := scored.verdicts.get(trace.trace_id):
                self._known[key_of(definition, trace)] = Answer(
                    verdict.value,
                    verdict.rationale,
                    probabilities=verdict.probabilities,
                    is_misread_by_mlflow=verdict.is_misread_by_mlflow,
                )
            elif is_too_long(error := scored.errors.get(trace.trace_id)):
                self._known[key_of(definition, trace)] = Answer(error=error)

    def known(self, definition: Definition, traces: Iterable[TraceRecord]) -> dict[str, Answer]:
        """By trace id, the answers that need no call. No spans are loaded."""
        keys = {trace.trace_id: key_of(definition, trace) for trace in traces}
        return {trace_id: self._known[key] for trace_id, key in keys.items() if key in self._known}

    def carry_over(self, asked: Definition, same: Definition, traces: Iterable[TraceRecord]) -> None:
        """Keep one definition's answers as those of another that sends its model the same requests."""
        keys = ((key_of(asked, trace), key_of(same, trace)) for trace in traces)
        new = {key: self._known[old] for old, key in keys if old in self._known and key not in self._known}
        with self._lock:
            self._known |= new
            self._unsaved |= new
        self._save()

    def ask(
        self, definition: Definition, scale: Scale | None, judge_inputs: Asked, stage: str
    ) -> list[Answer]:
        """An answer for each reading, in order. An error is tried again, unless the trace was too long."""
        keys = [_key(definition, each) for each in judge_inputs]
        found = {key: self._known[key] for key in keys if key in self._known}
        new: dict[str, Any] = {
            key: reading for key, reading in zip(keys, judge_inputs, strict=True) if key not in found
        }
        new_keys, total = list(new), len(found) + len(new)
        is_over = False

        def report() -> None:
            self._progress(stage, len(found), total)
            if time.monotonic() - self._saved_at > _SAVE_EVERY_SECONDS:
                self._save()

        def keep(place: int, answer: Answer) -> None:
            found[new_keys[place]] = answer
            if not answer.error or is_too_long(answer.error):
                with self._lock:
                    self._known[new_keys[place]] = self._unsaved[new_keys[place]] = answer
                    self.kept += not answer.error
            if is_over:  # It came after the job had stopped waiting.
                self._save()

        try:
            keep_answers(definition, scale, list(new.values()), self._progress, report, keep)
        finally:
            is_over = True
            self._save()
        report()
        return [found[key] for key in keys]

    def _save(self) -> None:
        with self._lock:
            unsaved, self._unsaved, self._saved_at = self._unsaved, {}, time.monotonic()
        try:
            if unsaved:
                write_answers(self._store, self._record, unsaved)
        except BaseException:  # Such as Ctrl-C. The last save then tries again.
            with self._lock:
                self._unsaved |= unsaved
            raise


def _key(definition: Definition, asked: JudgeInput | ModelRequest) -> str:
    if not isinstance(asked, JudgeInput):
        return asked.key(definition)
    case, tags = asked.case, asked.trace.info.tags if asked.trace else {}
    return verdict_key(definition, case.trace_id, tags, content_read(asked), case.expectations)
