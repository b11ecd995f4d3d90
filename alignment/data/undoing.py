"""Undoing an import, without taking away what later work rests on."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from alignment.data.counting import count_by_kind, things
from alignment.discovery.modes import forget_notes
from alignment.discovery.notes import key_of_note
from alignment.domain.flags import FLAG_NAME
from alignment.domain.open_question import OPEN_QUESTION
from alignment.domain.reader.values import walk
from alignment.domain.records import HUMAN, IMPORT_KEY, Assessment, TraceInfo
from alignment.domain.steps import all_assessments
from alignment.errors import SamepageError
from alignment.progress import Progress, silent
from alignment.stats.wording import counted
from alignment.store import cache, databricks, imports, locks, runs
from alignment.store.connection import Store
from alignment.store.traces import search, trace_info_of

_DELETE_BATCH = 100  # The most that Databricks takes in one call.
# The kinds of record that show traces, each in a file of its name.
_RECORDS = {"alignment": "that an alignment rests on", "meeting": "that a meeting rests on"}


@dataclass(frozen=True)
class Undone:
    """What undoing an import removed. `kept` of its traces stay, and `kept_because` says why."""

    file: str
    traces: int
    labels: int
    kept: int
    verdicts: int = 0
    kept_because: dict[str, int] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        removed = f"Removed the {things(self.traces, self.labels, self.verdicts)} that came from {self.file}."
        if not (self.traces or self.labels or self.verdicts):
            removed = f"Undid the import of {self.file}, which removed nothing."
        kept = (f"Kept {counted(count, 'trace')} {why}." for why, count in self.kept_because.items())
        return " ".join([removed, *kept])


def undo_import(store: Store, run_id: str | None = None, progress: Progress = silent) -> Undone:
    """Remove what one import wrote, by default the latest.

    A trace stays if it has others' labels or a judge's verdicts, or if an alignment or a meeting shows it.
    """
    with locks.work_lock(store, locks.IMPORTS, waiting=lambda: progress("Waiting for other imports", 0, 0)):
        try:
            return _undo(store.fresh(), run_id, progress)
        finally:
            cache.forget(store)


def _undo(store: Store, run_id: str | None, progress: Progress) -> Undone:
    standing = imports.past_imports(store)
    undone = next((each for each in standing if run_id in (None, each.record.run_id)), None)
    if undone is None:
        raise SamepageError(
            f"'{store.experiment_name}' has no import {f'{run_id} ' if run_id else ''}to undo."
        )
    progress("Finding what was imported", 0, 0)
    # What an earlier undo had to leave for this import's sake goes with it.
    gone = {each.key for each in imports.all_imports(store)} - {each.key for each in standing} | {undone.key}
    traces = [trace_info_of(found.info) for found in search(store)]
    touched = [trace for trace in traces if _is_from(trace, undone.key)]
    made = {trace.trace_id for trace in touched if trace.tags.get(IMPORT_KEY) in gone}
    kept = _kept(store, traces, made, gone)
    deleted = sorted(made - kept.keys())
    counts: Counter[str] = Counter()
    assessments: list[tuple[str, Assessment]] = []
    for trace in touched:
        own = _removable(trace, gone)
        counts += count_by_kind([each for each in own if each.metadata[IMPORT_KEY] == undone.key])
        if trace.trace_id in kept:  # Its expectations stay too, since raters and judges saw them.
            assessments += [(trace.trace_id, each) for each in own if not each.is_expectation]
        elif trace.trace_id not in made:
            assessments += [(trace.trace_id, each) for each in own]
    # Traces first: a server may let this account delete labels but not traces, and must then refuse at once.
    for done in range(0, len(deleted), _DELETE_BATCH):
        progress("Removing traces", min(done + _DELETE_BATCH, len(deleted)), len(deleted))
        store.client.delete_traces(store.experiment_id, trace_ids=deleted[done : done + _DELETE_BATCH])
    for done, (trace_id, assessment) in enumerate(assessments, 1):
        progress("Removing labels", done, len(assessments))
        store.tracing.delete_assessment(trace_id, assessment.id)
    # A note that an undone one had replaced stands again, and keeps its failure modes.
    notes = {key for trace in touched for key in _note_keys(trace, all_assessments(trace))}
    forget_notes(store, notes.difference(*(_note_keys(trace, _others(trace, gone)) for trace in touched)))
    imports.mark_undone(store, undone, {each.name for trace in traces for each in _others(trace, gone)})
    own_traces = (trace.trace_id for trace in touched if trace.tags.get(IMPORT_KEY) == undone.key)
    reasons = Counter(kept[trace_id] for trace_id in own_traces if trace_id in kept)
    return Undone(
        undone.file, len(deleted), counts["labels"], reasons.total(), counts["verdicts"], dict(reasons)
    )


def _note_keys(trace: TraceInfo, assessments: Sequence[Assessment]) -> set[str]:
    return {key_of_note(trace.trace_id, a.source_id) for a in assessments if a.name == OPEN_QUESTION.judge}


def _is_from(trace: TraceInfo, key: str) -> bool:
    marks = (trace.tags, *(each.metadata for each in all_assessments(trace)))
    return any(each.get(IMPORT_KEY) == key for each in marks)


def _others(trace: TraceInfo, gone: Collection[str]) -> list[Assessment]:
    return [each for each in all_assessments(trace) if each.metadata.get(IMPORT_KEY) not in gone]


def _removable(trace: TraceInfo, gone: Collection[str]) -> list[Assessment]:
    """Return the assessments to delete, the newest first.

    Deleting one revives the one that it replaced, so one between two that stay must stay too.
    """
    by_id = {each.id: each for each in all_assessments(trace)}
    staying = {each.id for each in _others(trace, gone)}
    needed = set(staying)
    for earlier in staying:
        between: list[str] = []
        while (earlier := by_id[earlier].overrides or "") in by_id and earlier not in between:
            if earlier in staying:
                needed.update(between)
                break
            between.append(earlier)
    return [each for each in reversed(by_id.values()) if each.id not in needed]


def _kept(store: Store, traces: Sequence[TraceInfo], made: set[str], gone: Collection[str]) -> dict[str, str]:
    """Return why each of the `made` traces must stay, for those that must."""
    shown = {kind: _texts_in_records(store, kind) if made else set() for kind in _RECORDS}

    def reason(trace: TraceInfo) -> str | None:
        others = _others(trace, gone)
        if why := next((why for kind, why in _RECORDS.items() if trace.trace_id in shown[kind]), None):
            return why
        if any(assessment.source_type == HUMAN or IMPORT_KEY in assessment.metadata for assessment in others):
            return "with answers that were added since"
        # Samepage's own mark that a trace was opened is nobody's work.
        is_judged = any(assessment.error is None and assessment.name != FLAG_NAME for assessment in others)
        return "with a judge's verdicts" if is_judged else None

    reasons = {trace.trace_id: why for trace in traces if (why := reason(trace))}
    conversations = {trace.conversation for trace in traces if trace.trace_id in reasons} - {None}
    for trace in traces:
        if trace.conversation in conversations:
            reasons.setdefault(trace.trace_id, "of a conversation that is in use")
        elif databricks.trace_tables(store):
            reasons.setdefault(trace.trace_id, "in Unity Catalog, from which Samepage deletes none")
    return {trace_id: why for trace_id, why in reasons.items() if trace_id in made}


def _texts_in_records(store: Store, kind: str) -> set[str]:
    """Return every text in the records of this kind, among which are the ids of their traces."""
    finished = (record for record in runs.find(store, kind) if record.is_finished)
    contents = [runs.read(store, record, f"{kind}.json", dict) for record in finished]
    return {value for value in walk(contents) if isinstance(value, str)}
