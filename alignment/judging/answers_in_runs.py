"""The answers that runs have paid for, by their keys: which runs hold a judge's, and in which files."""

import time
import uuid
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock

from cachetools import LRUCache

from alignment.domain.scale import Scale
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
_SAVE_EVERY_SECONDS = 2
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


class LoggedAnswers:
    """The answers that one job knows, by key. It reads other runs when needed, and saves new ones in its own.

    `earlier` are runs to read besides those that name the judge.
    """

    def __init__(self, store: Store, record: Record | None, earlier: Iterable[Record]) -> None:
        self.new_verdicts = 0
        self._store, self._record, self._earlier = store, record, list(earlier)
        self._known: dict[str, Answer] = {}
        self._unsaved: dict[str, Answer] = {}
        self._saved_at = time.monotonic()
        self._searched: set[str] = set()  # The digests of judges, and the ids of runs.
        self._tags = set(record.tags if record else ())
        self._lock = Lock()

    def find(self, definition: Definition, scale: Scale | None, keys: Collection[str]) -> dict[str, Answer]:
        """Return the known answers to these keys, but for verdicts that a changed scale no longer has."""
        if not all(key in self._known for key in keys):
            self._read_runs(definition)
        answers = ((key, _on_scale(self._known[key], scale)) for key in keys if key in self._known)
        return {key: answer for key, answer in answers if answer}

    def remember(self, key: str, answer: Answer) -> None:
        """Take in an answer that a trace holds. An error does not replace a verdict."""
        self._known[key] = self._known.get(key, answer) if answer.error else answer

    def add(self, key: str, answer: Answer, *, in_run: bool) -> None:
        """Take in an answer that was just paid for."""
        with self._lock:
            self._known[key] = answer
            if in_run:
                self._unsaved[key] = answer
                self.new_verdicts += not answer.error

    def copy(self, definition: Definition, sources: Mapping[str, str]) -> None:
        """Save under each key that has no answer this definition's answer to its source key."""
        found = self.find(definition, None, sources.values())
        with self._lock:
            for key, source in sources.items():
                if source in found and key not in self._known:
                    self._known[key] = self._unsaved[key] = found[source]
        self.save()

    def tag_run(self, definition: Definition) -> None:
        """Let later jobs find this run's answers, even if it never finishes."""
        if self._record and (tag := judge_tag(definition)) not in self._tags:
            runs.update(self._store, self._record, {tag: definition.name})
            self._tags.add(tag)

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > _SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        with self._lock:
            unsaved, self._unsaved, self._saved_at = self._unsaved, {}, time.monotonic()
        try:
            if unsaved and self._record:
                runs.write(self._store, self._record, f"{_FOLDER}/{uuid.uuid4().hex}.json", _Batch(unsaved))
                forget(self._store, (_FOLDER, self._record.run_id))
        except BaseException:  # Such as Ctrl-C. The last save then tries again.
            with self._lock:
                self._unsaved |= unsaved
            raise

    def _read_runs(self, definition: Definition) -> None:
        """Take in the answers of the runs that may hold this judge's. The newest verdict of a key counts."""
        with self._lock:
            if definition.digest in self._searched:
                return
            records = {r.run_id: r for r in (*self._earlier, *_runs_with_answers(self._store, definition))}
            unread = sorted(
                (r for r in records.values() if r.run_id not in self._searched), key=lambda r: -r.time_ms
            )
            with ThreadPoolExecutor(self._store.writers) as pool:
                for answers in pool.map(partial(_read_answers, self._store), unread):
                    for key, answer in answers.items():
                        if key not in self._known or (self._known[key].error and not answer.error):
                            self._known[key] = answer
            self._searched |= {*records, definition.digest}


def _on_scale(answer: Answer, scale: Scale | None) -> Answer | None:
    if answer.error or not scale:
        return answer
    return None if (value := scale.read_verdict(answer.value)) is None else replace(answer, value=value)


def judge_tag(definition: Definition) -> str:
    """Return the tag that marks a run as holding answers of this definition."""
    return f"judge.{definition.digest}"


def _runs_with_answers(store: Store, definition: Definition) -> list[Record]:
    """Return the alignments, drafts and newest evaluations whose tags say that they asked this judge."""
    tag = judge_tag(definition)

    def has_asked(record: Record) -> bool:
        return tag in record.tags or definition.digest in map(record.tags.get, ("candidate", "parent"))

    own = [*runs.find(store, ALIGNMENT, definition.name), *runs.find(store, DRAFT, definition.name)]
    return [
        *filter(has_asked, own),
        *list(filter(has_asked, runs.find(store, EVALUATION)))[:EVALUATIONS_REUSED],
    ]


def _read_answers(store: Store, record: Record) -> Mapping[str, Answer]:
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
