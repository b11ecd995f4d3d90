"""Copying an experiment, whole, to another store. It is safe to repeat, and deletes nothing."""

import json
from collections import Counter
from dataclasses import dataclass, replace

from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from alignment.domain.dataset import Example
from alignment.errors import SamepageError, explain
from alignment.labeling.invites import invites
from alignment.monitoring.settings import as_stopped, follow_version, monitors
from alignment.progress import Progress, silent
from alignment.stats.wording import counted
from alignment.store import (
    cache,
    copy_judges,
    copy_runs,
    copy_traces,
    datasets,
    live_traffic,
    questions,
    registry,
    runs,
)
from alignment.store.connection import Store, connect, shown_uri
from alignment.store.copy_ids import EARLIER_IDS_TAG, NewIds, earlier_experiment_ids
from alignment.store.dataset_settings import seen_records
from alignment.store.locks import TAG_PREFIX, work_lock
from alignment.store.registry import Version
from alignment.store.runs import KIND_TAG

# Runs of these kinds would let a link or a browser of the old app into the new one, or send a second note.
_LEFT_OUT = {"invite", "tickets", "weekly_note"}
_MLFLOW_TAGS_KEPT = {"mlflow.note.content", "mlflow.experimentKind"}


@dataclass(frozen=True)
class Copied:
    """What a copy added or brought up to date. `notes` say how the target differs from the source.

    `assessments` are labels, verdicts, flags and expectations. `records` are those of datasets.
    `is_whole` is false if the target refused a judge or a dataset, or a trace could not be read.
    """

    target: Store
    traces: int
    assessments: int
    versions: int
    runs: int
    records: int
    notes: tuple[str, ...]
    is_whole: bool

    @property
    def summary(self) -> str:
        place = f"'{self.target.experiment_name}' in {shown_uri(self.target.uri)}"
        parts = [
            self.traces and counted(self.traces, "trace"),
            self.assessments and f"{self.assessments:,} labels and verdicts",
            self.versions and counted(self.versions, "judge version"),
            self.runs and counted(self.runs, "run"),
            self.records and counted(self.records, "dataset record"),
        ]
        added = ", ".join(str(part) for part in parts if part)
        return "\n".join(
            [f"Copied to {place}: {added}." if added else f"Nothing is new to {place}.", *self.notes]
        )


def copy_experiment(
    store: Store, to: str, experiment: str | None = None, *, progress: Progress = silent
) -> Copied:
    """Copy the experiment to the store at the tracking URI `to`, under its own name or as `experiment`.

    A second copy adds what is new, and keeps what was changed in the target. Monitors arrive stopped.
    """
    if not to.strip():
        raise SamepageError("Give the tracking URI of the store to copy to, such as http://localhost:5000.")
    source, target = store.fresh(), connect(to, experiment or store.experiment_name, create=True)
    try:
        with work_lock(target, "copy", waiting=lambda: progress("Waiting for another copy", 0, 0)):
            _refuse_itself(source, target)
            return _copy(source, target, progress)
    finally:
        cache.forget(target)
        store.activate()


def _refuse_itself(source: Store, target: Store) -> None:
    """One store has many addresses, so the test is whether the lock just taken on the target shows here."""

    def locks(store: Store) -> set[str]:
        tags = store.client.get_experiment(store.experiment_id).tags
        return {key for key in tags if key.startswith(f"{TAG_PREFIX}copy.")}

    if locks(source) & locks(target):
        raise SamepageError(
            "That is the experiment itself. Give another store, or another experiment's name."
        )


def _copy(source: Store, target: Store, progress: Progress) -> Copied:
    due = {
        name: copy_judges.missing_versions(source, target, name) for name in registry.live_versions(source)
    }
    ids, trace_ids, renamed, refused = NewIds(), set[str](), 0, list[str]()
    for page in copy_traces.info_pages(source):
        renamed += copy_traces.choose_ids(target, page, ids)
        trace_ids.update(info.trace_id for info in page)
        progress("Listing traces", len(trace_ids), 0)
    # Runs are listed second, so that each listed trace's run is among them while the source is in use.
    originals = [run for run in copy_runs.all_runs(source) if run.data.tags.get(KIND_TAG) not in _LEFT_OUT]
    changed_tags = list(map(_changed_tags, originals))  # This refuses what a newer Samepage wrote.
    copies = []
    for run, copy in zip(originals, copy_runs.counterparts(target, originals), strict=True):
        ids.changed[run.info.run_id] = copy.info.run_id
        copies.append(copy)
        progress("Making runs", len(copies), len(originals))
    _copy_tags(source, target)

    counts, done = Counter[str](), 0
    for page in copy_traces.info_pages(source):
        if infos := [info for info in page if info.trace_id in trace_ids]:
            counts += copy_traces.copy_traces(source, target, infos, ids)
            progress("Copying traces", done := done + len(infos), len(trace_ids))
    for name in datasets.dataset_ids(source):
        progress(f"Copying the dataset {name}", 0, 0)
        try:
            counts["records"] += _copy_dataset(source, target, name, ids)
        except SamepageError as error:
            refused.append(f"The dataset '{name}' was not copied. {error}")
    for done, (run, copy, tags) in enumerate(zip(originals, copies, changed_tags, strict=True), 1):
        counts["runs"] += copy_runs.fill_run(source, target, run, copy, ids, tags)
        progress("Copying runs", done, len(originals))
    questions.copy_schemas(source, target)
    # Judges come last: none may be measured before the record of what it was taught is there.
    counts["versions"] = _copy_versions(source, target, due, refused)
    if unread := counts["unread"]:
        refused.append(f"The spans or files of {counted(unread, 'trace')} could not be read from the source.")
    added = {key: counts[key] for key in ("traces", "assessments", "versions", "runs", "records")}
    notes = (*refused, *_notes(source, target, renamed, counts["retagged"]))
    return Copied(target, **added, notes=notes, is_whole=not refused)


def _changed_tags(run: Run) -> dict[str, str]:
    if KIND_TAG not in run.data.tags:
        return {}
    record = runs.record_of(run)
    return runs.tags_of(record.kind, record.subject, as_stopped(record))


def _copy_tags(source: Store, target: Store) -> None:
    tags, there = (each.client.get_experiment(each.experiment_id).tags for each in (source, target))
    wanted = {
        key: value
        for key, value in tags.items()
        if key not in there and (key in _MLFLOW_TAGS_KEPT or not key.startswith(("mlflow.", TAG_PREFIX)))
    }
    earlier = {source.experiment_id, *earlier_experiment_ids(source), *earlier_experiment_ids(target)}
    for key, value in {**wanted, EARLIER_IDS_TAG: json.dumps(sorted(earlier))}.items():
        target.client.set_experiment_tag(target.experiment_id, key, value)


def _copy_dataset(source: Store, target: Store, name: str, ids: NewIds) -> int:
    """A record that was removed from the target stays removed."""
    if not (dataset := datasets.load_dataset(source, name)):
        return 0
    there = datasets.load_dataset(target, name)
    records, seen = (there.by_key, seen_records(target, there)) if there else ({}, {})
    due = []
    for record in dataset.records:
        if old := records.get(record.key):
            due += [new] if (new := _with_later_expectations(old, record)) != old else []
        elif record.key not in seen:
            due.append(replace(record, trace_id=record.trace_id and ids.of(record.trace_id)))
    if due or not there:
        datasets.write_records(target, name, due)
    ids.changed[dataset.id] = datasets.dataset_ids(target)[name]
    return len(due)


def _with_later_expectations(old: Example, other: Example) -> Example:
    later = {name: time_ms for name, time_ms in other.dates.items() if time_ms > old.dates.get(name, 0)}
    kept = {name: value for name, value in old.expectations.items() if name not in later}
    taken = {name: value for name, value in other.expectations.items() if name in later}
    return replace(old, expectations=kept | taken, dates={**old.dates, **later})


def _copy_versions(source: Store, target: Store, due: dict[str, list[Version]], refused: list[str]) -> int:
    count = 0
    with work_lock(target):
        # The judge that changed last comes last, since a new judge is offered its model.
        for name in sorted(filter(due.get, due), key=lambda name: due[name][-1].time_ms):
            try:
                for version in copy_judges.missing_versions(source, target, name):
                    copy_judges.add_version(source, target, version)
                    count += 1
            except (SamepageError, MlflowException) as error:
                refused.append(f"The judge '{name}' was not copied up to its live version. {explain(error)}")
            follow_version(target, name)
    return count


def _notes(source: Store, target: Store, renamed: int, retagged: int) -> list[str]:
    def watched(store: Store) -> set[str]:
        own = {name for name, monitor in monitors(store).items() if monitor.sample_rate}
        return own | {name for name, rate in live_traffic.scheduled_rates(store).items() if rate}

    notes = []
    if invites(source) and not invites(target):
        notes.append(
            "Sign-in links were not copied, and work only on the source. Make others with `samepage invite`."
        )
    if stopped := sorted(watched(source) - watched(target)):
        notes.append(
            f"Monitoring of {', '.join(stopped)} is stopped in the target, and still runs in the source. "
            "Stop it there before you start it in the target."
        )
    if skipped := sorted(registry.skipped(source)):
        notes.append(f"Scorers that Samepage skips were not copied: {', '.join(skipped)}.")
    if renamed:
        notes.append(
            f"{counted(renamed, 'trace')} could not keep their ids in the target. They keep their sides, but "
            "unlabelled ones are offered in another random order."
        )
    if retagged:
        notes.append(
            f"On {counted(retagged, 'trace')} a tag has another value in the target, which was kept. To take "
            "the source's, delete the tag in the target and copy again."
        )
    return notes
