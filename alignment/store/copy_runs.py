"""Copying runs of any kind to another store, with their times, tags, parameters, metrics and artifacts.

MLflow chooses a run's id, so every run is first made empty, and filled once all the new ids are known.
"""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag, ViewType

from alignment.clock import now_ms
from alignment.domain.digest import digest
from alignment.mlflow_internals.tracking import end_run
from alignment.store import evaluations
from alignment.store.connection import Store
from alignment.store.copy_ids import NewIds
from alignment.store.paging import every
from alignment.store.runs import KIND_TAG, download

_OWN = "samepage.copy."
_FIRST_ID = f"{_OWN}run"  # The id that the run had where it was made, however often it has been copied.
_STATE = f"{_OWN}state"  # A digest of the source's run as it was last copied. It is written last.
# What that copy wrote, which tells the target's own changes from the source's.
_WRITTEN = "samepage-copy.json"
_STATUS = f"{_OWN}status"
_TEXT = {".json", ".jsonl", ".txt", ".md", ".csv", ".html", ".toml", ".yaml"}


def all_runs(store: Store, view: int = ViewType.ACTIVE_ONLY) -> list[Run]:
    """Return the experiment's runs, the oldest first."""
    found = every(lambda token: store.client.search_runs([store.experiment_id], "", view, page_token=token))
    return list(found)[::-1]


def counterparts(target: Store, runs: Sequence[Run]) -> Iterator[Run]:
    """Yield the target's run for each of these. A missing one is made, and is no record until filled."""
    copies = {_first_id(run): run for run in all_runs(target, ViewType.ALL)}
    for run in runs:
        yield copies.get(_first_id(run)) or target.client.create_run(
            target.experiment_id, run.info.start_time, {_FIRST_ID: _first_id(run)}, run.info.run_name
        )


def fill_run(
    source: Store, target: Store, run: Run, copy: Run, ids: NewIds, changed_tags: Mapping[str, str]
) -> bool:
    """Bring the copy up to date, and return whether it needed that. What was changed on the copy stays."""
    files = dict(_files(source, run.info.run_id))
    own = {key: value for key, value in run.data.tags.items() if not key.startswith(_OWN)}
    state = digest(own, run.info.status, run.data.metrics, run.data.params, files)
    if copy.info.lifecycle_stage != "active" or copy.data.tags.get(_STATE) == state:
        return False
    client, run_id, is_first = target.client, copy.info.run_id, _STATE not in copy.data.tags
    is_original = _FIRST_ID not in copy.data.tags  # The experiment is being copied back.
    written = {} if is_first else json.loads(download(target, run_id, _WRITTEN))
    there = dict(_files(target, run_id)) if is_original else {}
    for path, size in files.items():
        if written.get("files", {}).get(path, -1) != size and ids.in_text(path) not in there:
            _copy_file(source, target, run.info.run_id, path, ids)
    _copy_values(source, target, run, copy, ids)
    linked = evaluations.traces_of_run(source, run.info.run_id)
    evaluations.link(target, run_id, [ids.of(trace.info.trace_id) for trace in linked])

    wanted = ids.in_mapping({**own, **changed_tags, _STATUS: run.info.status})
    now = {**copy.data.tags, _STATUS: copy.info.status}
    due = {
        key: value
        for key, value in wanted.items()
        if value != now.get(key)
        and (
            key not in now
            or (is_first and not is_original)
            or digest(now[key]) == written.get("tags", {}).get(key)
        )
    }
    if status := due.pop(_STATUS, None):
        end_run(target.tracing, run_id, status, run.info.end_time or now_ms())
    kind = due.pop(KIND_TAG, None)  # It makes the run a record, so it waits for the other tags.
    client.log_batch(run_id, tags=[RunTag(key, value) for key, value in due.items()])
    tags = {key: digest(value) for key, value in wanted.items()}
    client.log_text(run_id, json.dumps({"files": files, "tags": tags}), _WRITTEN)
    client.log_batch(run_id, tags=[RunTag(_STATE, state), *([RunTag(KIND_TAG, kind)] if kind else [])])
    return True


def _first_id(run: Run) -> str:
    return str(run.data.tags.get(_FIRST_ID, run.info.run_id))


def _files(store: Store, run_id: str, folder: str | None = None) -> Iterator[tuple[str, int | None]]:
    for each in store.client.list_artifacts(run_id, folder):
        if each.is_dir:
            yield from _files(store, run_id, each.path)
        elif each.path != _WRITTEN:
            yield each.path, each.file_size


def _copy_file(source: Store, target: Store, run_id: str, path: str, ids: NewIds) -> None:
    new = PurePosixPath(ids.in_text(path))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(source.client.download_artifacts(run_id, path, folder))
        file = file.rename(file.with_name(new.name))
        if file.suffix in _TEXT:  # Latin-1 gives back every byte as it was, and ids are ASCII.
            file.write_bytes(ids.in_text(file.read_bytes().decode("latin-1")).encode("latin-1"))
        target.client.log_artifact(ids.of(run_id), str(file), str(new.parent) if new.parent.name else None)


def _copy_values(source: Store, target: Store, run: Run, copy: Run, ids: NewIds) -> None:
    """Copy the parameters, each point of each metric, and the datasets that the run read."""
    run_id, metrics = copy.info.run_id, []
    for key in run.data.metrics:
        there = target.client.get_metric_history(run_id, key) if key in copy.data.metrics else []
        points = {(each.timestamp, each.step) for each in there}
        metrics += [
            Metric(key, each.value, each.timestamp, each.step)
            for each in source.client.get_metric_history(run.info.run_id, key)
            if (each.timestamp, each.step) not in points
        ]
    params = [Param(key, ids.in_text(v)) for key, v in run.data.params.items() if key not in copy.data.params]
    target.client.log_batch(run_id, metrics, params)
    inputs = []
    for each in run.inputs.dataset_inputs if run.inputs else ():
        read = each.dataset
        moved = Dataset(
            read.name, read.digest, read.source_type, ids.in_text(read.source), read.schema, read.profile
        )
        inputs.append(DatasetInput(moved, each.tags))
    if inputs:
        target.client.log_inputs(run_id, inputs)
