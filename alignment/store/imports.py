"""The record of each import: a run. What it wrote carries its `key` under `IMPORT_KEY`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from alignment.domain.copied_version import CopiedVersion
from alignment.domain.digest import digest
from alignment.store import runs
from alignment.store.connection import Store

_KIND = "import"
_VERSIONS = "versions"
_JUDGE = "judge."  # One tag a name, since one tag for all could outgrow MLflow's limit.


@dataclass(frozen=True)
class Import:
    """One import. `content` is a digest of what its file held."""

    record: runs.Record
    key: str
    content: str
    traces: int
    labels: int
    verdicts: int
    is_undone: bool

    @property
    def file(self) -> str:
        return self.record.subject


@dataclass(frozen=True)
class _Copied:
    versions: tuple[CopiedVersion, ...]


def all_imports(store: Store) -> list[Import]:
    """Return the newest first, with those that were undone."""
    return [_import_of(record) for record in runs.find(store, _KIND)]


def past_imports(store: Store) -> list[Import]:
    """Return the newest first, without those that were undone."""
    return [found for found in all_imports(store) if not found.is_undone]


def key_for(store: Store, content: str) -> str:
    """Return the key of the unfinished import of this content, else one that no import has had."""
    alike = [found for found in all_imports(store) if found.content == content]
    if alike and not (alike[0].record.is_finished or alike[0].is_undone):
        return alike[0].key
    return digest(content, len(alike)) if alike else content


def copied_versions(store: Store, judge: str) -> list[CopiedVersion]:
    """Return what imported exports say of the judge's versions elsewhere, the newest word on each."""
    records = (found.record for found in reversed(past_imports(store)) if _VERSIONS in found.record.tags)
    found = (
        each for record in records for each in runs.read(store, record, f"{_VERSIONS}.json", _Copied).versions
    )
    return list({(each.digest, each.number): each for each in found if each.judge == judge}.values())


def imported_names(store: Store) -> set[str]:
    """Return the judges' names under which imports brought answers."""
    return {name for record in runs.find(store, _KIND) for name in _names(record).values()}


@contextmanager
def importing(
    store: Store, file: str, key: str, content: str, counts: tuple[int, int, int], judges: Iterable[str]
) -> Iterator[Import]:
    """Run a new import, or go on with the unfinished one. `counts` are its traces, labels and verdicts."""
    earlier = next((found.record for found in past_imports(store) if found.key == key), None)
    tags = {"key": key, "content": content, "counts": json.dumps(counts)}
    with runs.running(store, _KIND, file, f"Import: {file}"[:200], tags, resumed=earlier) as record:
        yield _import_of(record)
        runs.update(store, record, {f"{_JUDGE}{number}": name for number, name in enumerate(sorted(judges))})


def keep_versions(store: Store, started: Import, versions: Sequence[CopiedVersion]) -> None:
    """Store the file's judge versions. Call it before the verdicts are written, which need them."""
    if versions and _VERSIONS not in started.record.tags:
        runs.write(store, started.record, f"{_VERSIONS}.json", _Copied(tuple(versions)))
        runs.update(store, started.record, {_VERSIONS: str(len(versions))})


def mark_undone(store: Store, undone: Import, names_in_use: set[str]) -> None:
    """Record that the import was undone. A name stays on the screens only if answers are left under it."""
    gone = {tag: "" for tag, name in _names(undone.record).items() if name not in names_in_use}
    runs.update(store, undone.record, {"undone": "true", **gone}, status="KILLED")


def _names(record: runs.Record) -> dict[str, str]:
    return {tag: name for tag, name in record.tags.items() if tag.startswith(_JUDGE) and name}


def _import_of(record: runs.Record) -> Import:
    traces, labels, verdicts = json.loads(record.tags["counts"])
    key = record.tags["key"]
    return Import(
        record, key, record.tags.get("content", key), traces, labels, verdicts, "undone" in record.tags
    )
