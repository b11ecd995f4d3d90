"""The answers that runs have paid for, by their keys: which runs hold a judge's, and in which files."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from threading import Lock

from cachetools import LRUCache

from alignment.judges.answer import Answer
from alignment.judges.definition import Definition
from alignment.judging.drafts import DRAFT, DRAFT_FILE, PromptDraft
from alignment.judging.lineage import ALIGNMENT
from alignment.store import runs
from alignment.store.cache import cached, forget
from alignment.store.connection import Store
from alignment.store.evaluations import EVALUATION
from alignment.store.runs import Record

SCORING = "scoring"
RETRIED = "retried"  # The tag of a scoring run that was told to retry errors.
EVALUATIONS_REUSED = 50
_FOLDER = "answers"
_ANSWERS_CACHED, _RUNS_CACHED = 50_000, 100


@dataclass(frozen=True)
class _Batch:
    answers: dict[str, Answer]


class _Cache:
    """Runs' answers, by the run's id and the files that it had."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.answers: LRUCache[object, Mapping[str, Answer]] = LRUCache(_ANSWERS_CACHED, _size)


def _size(answers: Mapping[str, Answer]) -> int:
    return min(max(len(answers), _ANSWERS_CACHED // _RUNS_CACHED), _ANSWERS_CACHED)


def judge_tag(definition: Definition) -> str:
    """Return the tag that marks a run as holding answers of this definition."""
    return f"judge.{definition.digest}"


def runs_with_answers(store: Store, definition: Definition) -> list[Record]:
    """Return the alignments, drafts and newest evaluations whose tags say that they asked this judge."""
    tag = judge_tag(definition)

    def has_asked(record: Record) -> bool:
        return tag in record.tags or definition.digest in map(record.tags.get, ("candidate", "parent"))

    own = [*runs.find(store, ALIGNMENT, definition.name), *runs.find(store, DRAFT, definition.name)]
    return [
        *filter(has_asked, own),
        *list(filter(has_asked, runs.find(store, EVALUATION)))[:EVALUATIONS_REUSED],
    ]


def write_answers(store: Store, record: Record, answers: dict[str, Answer]) -> None:
    runs.write(store, record, f"{_FOLDER}/{uuid.uuid4().hex}.json", _Batch(answers))
    forget(store, (_FOLDER, record.run_id))


def read_answers(store: Store, record: Record) -> Mapping[str, Answer]:
    """Return the run's answers, without the errors that `score` has since been told to retry."""
    if record.kind == DRAFT and record.is_finished:  # This one file has them all.
        verdicts = runs.read(store, record, DRAFT_FILE, PromptDraft).verdicts
        return {key: Answer.of(verdict) for key, verdict in verdicts.items()}
    answers = _read_files(store, record)
    if any(answer.error for answer in answers.values()) and any(
        RETRIED in each.tags and each.time_ms > record.time_ms for each in runs.find(store, SCORING)
    ):
        return {key: answer for key, answer in answers.items() if not answer.error}
    return answers


def _read_files(store: Store, record: Record) -> Mapping[str, Answer]:
    def paths() -> list[str]:
        return cached(
            store, (_FOLDER, record.run_id), partial(runs.paths, store, record, _FOLDER), waits=False
        )

    # A finished evaluation gains no files, so they are listed once. An alignment does, as it is settled.
    is_closed = record.kind == EVALUATION and record.is_finished
    files = None if is_closed else tuple(paths())
    cache, cache_key = store.state.part(_Cache), (record.run_id, files)
    with cache.lock:
        answers = cache.answers.get(cache_key)
    if answers is None:
        batches = (runs.read(store, record, path, _Batch).answers for path in files or paths())
        answers = {key: answer for batch in batches for key, answer in batch.items()}
        with cache.lock:
            cache.answers[cache_key] = answers
    return answers
