"""Filling datasets from experts' expectations, failing traces and files, and editing their records."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from alignment.clock import now_ms
from alignment.domain.dataset import (
    Dataset,
    Example,
    Merge,
    RecordKind,
    as_lines,
    dated,
    edited,
    merge,
    merge_newer,
    named_inputs,
)
from alignment.domain.flags import assessments_by
from alignment.domain.provenance import SESSION
from alignment.domain.records import HUMAN, Assessment, TraceInfo
from alignment.domain.step_ids import trace_id_of
from alignment.errors import SamepageError
from alignment.files.dataset import read_dataset
from alignment.labeling.session_plan import LabelingSession
from alignment.labeling.sessions import chosen_among, list_sessions
from alignment.mlflow_internals.constants import AssessmentMetadataKey
from alignment.stats.wording import counted
from alignment.store import datasets, index
from alignment.store.connection import Store
from alignment.store.dataset_settings import delete_settings, mark_seen, seen_records
from alignment.store.evaluations import evaluated_dataset
from alignment.store.trace_files import has_attachments
from alignment.store.traces import load_cases, load_trace_info

_log = logging.getLogger(__name__)


class _Edits:
    def __init__(self) -> None:
        self.lock = threading.RLock()


def dataset_names(store: Store) -> list[str]:
    """Return the datasets' names, the newest first."""
    return list(datasets.dataset_ids(store))


def load_dataset(store: Store, name: str) -> Dataset:
    """Return the dataset with its records. Raise if the experiment has none of this name."""
    if found := datasets.load_dataset(store, name):
        return found
    others = f"It has: {', '.join(names)}." if (names := dataset_names(store)) else "It has none yet."
    raise SamepageError(f"The experiment '{store.experiment_name}' has no dataset '{name}'. {others}")


def sync_dataset(
    store: Store, name: str, *, session: str | None = None, overwrite: bool = False, preview: bool = False
) -> Merge:
    """Merge in the expectations that people wrote in a labeling session or, with none named, anywhere.

    Records that were corrected or removed since are left alone, unless `overwrite` is set.
    """
    store = store if preview else store.fresh()  # A screen previews without reading every trace.
    traces, within = index.with_expectations(store), None
    if session:
        if not (within := next((each for each in list_sessions(store) if each.plan.name == session), None)):
            raise SamepageError(f"There is no labeling session called '{session}'.")
        traces = chosen_among(store, within.plan.traces, traces)
    written = [
        (assessment, t.trace_id)
        for t in traces
        for assessment in t.assessments
        if _counts(assessment, t, within)
    ]
    cases = load_cases(store, list({trace_id for _, trace_id in written}))
    incoming = [
        Example(
            named_inputs(case.inputs),
            {assessment.name: assessment.value},
            case.outputs,
            trace_id=trace_id,
            dates={assessment.name: assessment.time_ms},
        )
        for assessment, trace_id in sorted(written, key=lambda pair: (pair[0].time_ms, pair[0].id))
        if (case := cases.get(trace_id)) and case.inputs is not None
    ]
    with _editing(store, name) as (store, dataset):
        planned = (
            merge(dataset, incoming, expectations_only=True)
            if overwrite
            else merge_newer(dataset, incoming, seen_records(store, dataset))
        )
        return planned if preview else _write(store, dataset, planned)


def add_to_dataset(store: Store, name: str, trace_id: str, kind: RecordKind | str | None = None) -> Merge:
    """Make a trace a test case, by default as a known failure.

    If its inputs are there already, that record keeps what it has, and its kind unless one is given.
    """
    store, trace_id = store.fresh(), trace_id_of(trace_id)
    load_trace_info(store, trace_id)  # It refuses another experiment's trace.
    case = load_cases(store, [trace_id]).get(trace_id)
    if case is None or case.inputs is None:
        raise SamepageError("This trace has no request, so it cannot be a test case.")
    new = Example(
        named_inputs(case.inputs), case.expectations, case.outputs, RecordKind.KNOWN_FAILURE, {}, trace_id
    )
    source = datasets.load_dataset(store, evaluated_dataset(store, trace_id))
    if source and (tested := source.by_key.get(new.key)):  # It may have been corrected since the run.
        new = replace(new, expectations=tested.expectations)
    with _editing(store, name) as (store, dataset):
        if old := dataset.by_key.get(new.key):
            # An expectation that has a date and no value was cleared on purpose.
            unset = {each: value for each, value in new.expectations.items() if each not in old.dates}
            new = replace(old, expectations={**unset, **old.expectations})
        new = replace(new, kind=RecordKind(kind) if kind else new.kind)
        return _write(store, dataset, merge(dataset, [new]))


def import_dataset(
    store: Store, path: str | Path, name: str | None = None, *, preview: bool = False
) -> Merge:
    """Merge in a dataset's file. The default name is the file's."""
    read = read_dataset(Path(path).name, Path(path).read_bytes())
    return merge_records(store, name or read.name, read.records, preview=preview)


def export_dataset(store: Store, name: str, path: str | Path) -> Dataset:
    """Write the dataset as JSON Lines, and return it. It logs a warning if files stay behind."""
    dataset = load_dataset(store.fresh(), name)
    Path(path).write_bytes(as_lines(dataset).encode())
    if warning := files_left_behind(dataset):
        _log.warning("%s", warning)
    return dataset


def files_left_behind(dataset: Dataset) -> str:
    """Say how many records refer to files that an export does not hold. It is empty if none does."""
    if not (count := sum(has_attachments(record.content) for record in dataset.records)):
        return ""
    return (
        f"The images or files of {counted(count, 'record')} stay in this experiment, and the exported file "
        "only refers to them. To move them to another experiment or store, use `samepage copy`."
    )


def merge_records(store: Store, name: str, records: Iterable[Example], *, preview: bool = False) -> Merge:
    with _editing(store, name) as (store, dataset):
        planned = merge(dataset, records)
        return planned if preview else _write(store, dataset, planned)


def write_previewed(store: Store, name: str, planned: Merge) -> Merge:
    """Write exactly what a preview showed. It refuses if one of those records has changed since."""
    with _editing(store, name) as (store, dataset):
        for old, new in [*((None, new) for new in planned.added), *planned.changed]:
            current = dataset.by_key.get(new.key)
            if (old and old.content) != (current and current.content):
                raise SamepageError(f"Nothing was merged, since “{new.title}” has just changed. Look again.")
        return _write(store, dataset, planned)


def save_record(store: Store, name: str, old: Example | None, new: Example) -> Example:
    """Store a record that a person typed. `old` is the one that they started from, if any."""
    is_moved = not old or old.key != new.key
    if is_moved and all(value in (None, "", [], {}) for value in new.inputs.values()):
        raise SamepageError("A record needs a request.")
    with _editing(store, name) as (store, dataset):
        current = dataset.by_key.get(old.key) if old else None
        if old and not current:
            raise SamepageError("Someone has removed this record, or changed its request.")
        if is_moved and new.key in dataset.by_key:
            raise SamepageError("Another record has this request already. Edit that one.")
        new = dated(current, edited(current, old, new) if old and current else new, now_ms())
        datasets.write_records(store, name, [new])
        if old and is_moved:
            remove_records(store, name, [old.key])
    return new


def mark_records(store: Store, name: str, keys: Iterable[str], kind: RecordKind) -> None:
    with _editing(store, name, may_be_new=False) as (store, dataset):
        marked = [Example(dataset.by_key[key].inputs, kind=kind) for key in keys if key in dataset.by_key]
        _write(store, dataset, merge(dataset, marked))


def remove_records(store: Store, name: str, keys: Iterable[str]) -> None:
    """Remove records. A sync does not offer them again, unless an expert writes something newer."""
    with _editing(store, name, may_be_new=False) as (store, dataset):
        times = dict.fromkeys(keys, now_ms())
        mark_seen(store, dataset, times)
        datasets.delete_records(store, dataset, times.keys())


def delete_dataset(store: Store, name: str) -> Dataset:
    """Delete a dataset with its thresholds, and return what it held. Its runs and traces stay."""
    with _editing(store, name, may_be_new=False) as (store, dataset):
        datasets.delete_dataset(store, dataset)
        delete_settings(store, name)
    return dataset


@contextmanager
def _editing(store: Store, name: str, *, may_be_new: bool = True) -> Iterator[tuple[Store, Dataset]]:
    """Give a fresh store and the dataset as it is now, for one change at a time.

    MLflow lets two datasets share a name, so two quick clicks must not both create one.
    """
    with store.state.part(_Edits).lock:
        store = store.fresh()
        if may_be_new and name not in datasets.dataset_ids(store):
            datasets.check_name(store, name)
            yield store, Dataset(name)
        else:
            yield store, load_dataset(store, name)


def _write(store: Store, dataset: Dataset, planned: Merge) -> Merge:
    if planned.writes:
        now = now_ms()
        datasets.write_records(
            store, dataset.name, [dated(dataset.by_key.get(r.key), r, now) for r in planned.writes]
        )
        # Marked now, so that a removal in MLflow's own UI is respected too.
        if taken := {record.key: now for record in planned.added if record.trace_id}:
            mark_seen(store, dataset if dataset.id else load_dataset(store, dataset.name), taken)
    return planned


def _counts(assessment: Assessment, trace: TraceInfo, session: LabelingSession | None) -> bool:
    """An evaluation copies its dataset's expectations to its traces. Those must not flow back."""
    if not (assessment.is_expectation and assessment.valid and assessment.source_type == HUMAN):
        return False
    if AssessmentMetadataKey.SOURCE_RUN_ID in assessment.metadata:
        return False
    if session is None:
        return True
    # An expectation does not name its session, but its author's label on the same trace does.
    if named := {each.metadata.get(SESSION) for each in assessments_by(trace, assessment.source_id)} - {None}:
        return session.id in named
    return session.plan.includes(assessment.source_id) and assessment.time_ms >= session.started_ms
