"""Filling datasets: from experts' expectations, from failing traces and from files."""

import re
import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mlflow.tracing.constant import AssessmentMetadataKey

from alignment.errors import SamepageError
from alignment.files.dataset import read_dataset
from alignment.labels.dataset import Dataset, Example, Merge, RecordKind, as_lines, merge, named_inputs
from alignment.labels.flags import notes_by
from alignment.labels.provenance import SESSION
from alignment.labels.records import HUMAN, Listing, Note
from alignment.labels.session import LabelingSession
from alignment.store import datasets, index
from alignment.store.connection import Store
from alignment.store.traces import load_cases, load_listing
from alignment.workflows.desk.sessions import chosen_among, list_sessions

FIRST_DATASET = "test-cases"
_NAME = re.compile(r"\w[\w .-]{0,199}")

# MLflow lets two datasets share a name, so two quick clicks must not both create one.
_writing = threading.Lock()


def dataset_names(store: Store) -> list[str]:
    """The newest first."""
    return list(datasets.dataset_ids(store))


def load_dataset(store: Store, name: str) -> Dataset:
    if found := datasets.load_dataset(store, name):
        return found
    known = f"It has: {', '.join(names)}." if (names := dataset_names(store)) else "It has none yet."
    raise SamepageError(f"The experiment '{store.experiment_name}' has no dataset '{name}'. {known}")


def sync_dataset(store: Store, name: str, *, session: str | None = None, preview: bool = False) -> Merge:
    """Merge in the expectations that people wrote in a labeling session or, with none named, anywhere."""
    store = store if preview else store.fresh()  # A screen previews without reading every trace.
    traces, within = index.with_expectations(store), None
    if session:
        if not (within := next((each for each in list_sessions(store) if each.plan.name == session), None)):
            raise SamepageError(f"There is no labeling session called '{session}'.")
        traces = chosen_among(store, within.plan.traces, traces)
    written = [(note, t.trace_id) for t in traces for note in t.notes if _counts(note, t, within)]
    cases = load_cases(store, list({trace_id for _, trace_id in written}))
    incoming = [
        Example(named_inputs(case.inputs), {note.name: note.value}, case.outputs, trace_id=trace_id)
        for note, trace_id in sorted(written, key=lambda pair: (pair[0].time_ms, pair[0].id))
        if (case := cases.get(trace_id)) and case.inputs is not None
    ]
    return merge_records(store, name, incoming, expectations_only=True, preview=preview)


def add_to_dataset(
    store: Store, name: str, trace_id: str, kind: RecordKind | str = RecordKind.KNOWN_FAILURE
) -> Merge:
    """Make a trace a test case. If its inputs are there already, that record keeps what it has."""
    load_listing(store, trace_id)  # It refuses another experiment's trace.
    case = load_cases(store, [trace_id]).get(trace_id)
    if case is None or case.inputs is None:
        raise SamepageError("This trace has no request, so it cannot be a test case.")
    new = Example(named_inputs(case.inputs), case.expectations, case.outputs, RecordKind(kind), {}, trace_id)
    if (known := datasets.load_dataset(store.fresh(), name)) and (old := known.by_key.get(new.key)):
        new = replace(old, kind=new.kind, expectations={**new.expectations, **old.expectations})
    return merge_records(store, name, [new])


def import_dataset(
    store: Store, path: str | Path, name: str | None = None, *, preview: bool = False
) -> Merge:
    """Merge in a dataset's file. The default name is the file's."""
    read = read_dataset(Path(path).name, Path(path).read_bytes())
    return merge_records(store, name or read.name, read.records, preview=preview)


def export_dataset(store: Store, name: str, path: str | Path) -> Dataset:
    dataset = load_dataset(store.fresh(), name)
    Path(path).write_bytes(as_lines(dataset).encode())
    return dataset


def merge_records(
    store: Store,
    name: str,
    records: Iterable[Example],
    *,
    expectations_only: bool = False,
    preview: bool = False,
) -> Merge:
    with _writing:
        known = datasets.load_dataset(store.fresh(), name)
        if known is None and not _NAME.fullmatch(name):
            raise SamepageError("A dataset's name takes up to 200 letters, digits, spaces, '.', '_' and '-'.")
        planned = merge(known or Dataset(name), records, expectations_only=expectations_only)
        if planned.writes and not preview:
            datasets.write_records(store, name, planned.writes)
    return planned


def remove_records(store: Store, name: str, keys: Iterable[str]) -> None:
    datasets.delete_records(store, load_dataset(store.fresh(), name), set(keys))


def _counts(note: Note, trace: Listing, session: LabelingSession | None) -> bool:
    """An evaluation copies its dataset's expectations to its traces. Those must not flow back."""
    if not (note.is_expectation and note.valid and note.source_type == HUMAN):
        return False
    if AssessmentMetadataKey.SOURCE_RUN_ID in note.metadata:
        return False
    if session is None:
        return True
    # An expectation does not name its session, but its author's label on the same trace does.
    if named := {each.metadata.get(SESSION) for each in notes_by(trace, note.source_id)} - {None}:
        return session.id in named
    return session.plan.includes(note.source_id) and note.time_ms >= session.started_ms
