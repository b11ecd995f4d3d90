"""Test cases for the app. A dataset holds one record for each set of inputs."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from alignment.domain.case import Case
from alignment.domain.digest import digest
from alignment.domain.reader import preview

VERSION_DIGITS = 12
KIND_TAG = "samepage.kind"
DATES_TAG = "samepage.dates"
_VALUE_DIGITS = 8
_TITLE_CHARS = 80


class RecordKind(StrEnum):
    REPRESENTATIVE = "representative"
    KNOWN_FAILURE = "known_failure"
    ADVERSARIAL = "adversarial"
    BOUNDARY = "boundary"

    @property
    def caption(self) -> str:
        return self.replace("_", " ").capitalize()


@dataclass(frozen=True)
class Example:
    """One record. `outputs` is a stored answer, if there is one, and `trace_id` is where it came from.

    `kind` is None where a file does not state it; a stored record always has one.
    `dates` say when each expectation was last written or cleared, in milliseconds.
    """

    inputs: Mapping[str, Any]
    expectations: Mapping[str, Any] = field(default_factory=dict)
    outputs: Any = None
    kind: RecordKind | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    trace_id: str | None = None
    dates: Mapping[str, int] = field(default_factory=dict, compare=False)

    @cached_property
    def key(self) -> str:
        return digest(self.inputs)

    @cached_property
    def title(self) -> str:
        """Name the record in a message, by its request."""
        return preview(Case("", self.inputs), _TITLE_CHARS)

    @property
    def kind_or_default(self) -> RecordKind:
        return self.kind or RecordKind.REPRESENTATIVE

    @property
    def content(self) -> dict[str, Any]:
        """What the version and the file are made of. A trace's id means nothing in another store."""
        parts = {"expectations": self.expectations, "kind": self.kind_or_default.value, "tags": self.tags}
        stored = {} if self.outputs is None else {"outputs": self.outputs}
        return {"inputs": self.inputs, **{name: part for name, part in parts.items() if part}, **stored}


@dataclass(frozen=True)
class Dataset:
    """Test cases. `id` is MLflow's, and empty for records that were read from a file or from traces.

    Where the records only point to their traces, `contents` has a digest of each one's `content`.
    """

    name: str
    records: tuple[Example, ...] = ()
    id: str = ""
    contents: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, records={len(self.records)}, version={self.version!r})"

    @cached_property
    def version(self) -> str:
        contents = self.contents or (digest(record.content) for record in self.records)
        return digest(sorted(contents))[:VERSION_DIGITS]

    @cached_property
    def by_key(self) -> dict[str, Example]:
        return {record.key: record for record in self.records}

    @property
    def kinds(self) -> dict[RecordKind, int]:
        counts = Counter(record.kind_or_default for record in self.records)
        return {kind: counts[kind] for kind in RecordKind}

    @property
    def missing_kinds(self) -> list[RecordKind]:
        return [kind for kind, count in self.kinds.items() if not count]


@dataclass(frozen=True)
class Merge:
    """What a merge does. `changed` pairs each record as it is with what it becomes.

    `held_back` counts the records that a sync leaves alone because they were corrected or removed since.
    """

    added: tuple[Example, ...]
    changed: tuple[tuple[Example, Example], ...]
    untouched: int
    held_back: int = 0

    def __repr__(self) -> str:
        return f"Merge({self.summary}, {self.held_back} held back)"

    @property
    def writes(self) -> list[Example]:
        return [*self.added, *(after for _, after in self.changed)]

    @property
    def summary(self) -> str:
        return f"{len(self.added):,} added, {len(self.changed):,} changed, {self.untouched:,} untouched"

    def without(self, keys: Collection[str]) -> "Merge":
        """Leave out the changes to these records."""
        added = tuple(new for new in self.added if new.key not in keys)
        changed = tuple((old, new) for old, new in self.changed if new.key not in keys)
        return Merge(added, changed, self.untouched + len(self.changed) - len(changed), self.held_back)


def merge(dataset: Dataset, incoming: Iterable[Example], *, expectations_only: bool = False) -> Merge:
    """Add new inputs. A stored record changes only in what the incoming one states; the later one wins."""
    stored = dataset.by_key
    merged: dict[str, Example] = {}
    for new in incoming:
        if old := merged.get(new.key) or stored.get(new.key):
            kept = replace(
                old, expectations={**old.expectations, **new.expectations}, dates={**old.dates, **new.dates}
            )
            outputs = old.outputs if new.outputs is None else new.outputs
            stated = replace(kept, outputs=outputs, kind=new.kind or old.kind, tags={**old.tags, **new.tags})
            new = kept if expectations_only else stated
        merged[new.key] = replace(new, kind=new.kind_or_default)
    changed = tuple(
        (stored[key], new)
        for key, new in merged.items()
        if key in stored and digest(stored[key].content) != digest(new.content)
    )
    added = tuple(new for key, new in merged.items() if key not in stored)
    return Merge(added, changed, len(stored) - len(changed))


def merge_newer(dataset: Dataset, incoming: Collection[Example], seen: Mapping[str, int]) -> Merge:
    """Merge dated expectations, but for those that are older than the dataset's own.

    `seen` has the time at which each record was last synced or removed. One that is gone stays out, unless
    an expectation is newer than that.
    """
    stored = dataset.by_key
    renewed = {new.key for new in incoming if max(new.dates.values()) > seen.get(new.key, -1)}

    def is_news(new: Example) -> bool:
        if not (old := stored.get(new.key)):
            return new.key in renewed
        return all(time_ms >= old.dates.get(name, 0) for name, time_ms in new.dates.items())

    found = merge(dataset, filter(is_news, incoming), expectations_only=True)
    contents = {new.key: new.content for new in found.writes}
    everything = merge(dataset, incoming, expectations_only=True).writes
    return replace(found, held_back=sum(contents.get(new.key) != new.content for new in everything))


def dated(old: Example | None, new: Example, time_ms: int) -> Example:
    """Give `time_ms` to each expectation that `new` adds, changes or clears without a date of its own."""
    before = old or Example(new.inputs)
    dates = {
        name: time_ms
        for name in {*before.expectations, *new.expectations}
        if digest(before.expectations.get(name)) != digest(new.expectations.get(name))
        and before.dates.get(name) == new.dates.get(name)
    }
    return replace(new, dates={**new.dates, **dates})


def own_tags(tags: Mapping[str, Any]) -> dict[str, str]:
    """Return a record's tags without MLflow's and ours."""
    return {
        k: str(tag)
        for k, tag in tags.items()
        if k not in (KIND_TAG, DATES_TAG) and not k.startswith("mlflow.")
    }


def dates_tag(record: Example) -> str:
    """Return the record's dates as a tag. A digest of each value shows a change made elsewhere."""
    return json.dumps({name: [time_ms, _value_id(record, name)] for name, time_ms in record.dates.items()})


def with_dates(record: Example, tag: str | None, updated_ms: int) -> Example:
    """Read `dates_tag`. An expectation that it does not describe is as new as the record's last update."""
    dates = dict.fromkeys(record.expectations, updated_ms)
    for name, (time_ms, value_id) in json.loads(tag or "{}").items():
        dates[name] = time_ms if value_id == _value_id(record, name) else updated_ms
    return replace(record, dates=dates)


def _value_id(record: Example, name: str) -> str:
    return digest(record.expectations.get(name))[:_VALUE_DIGITS]


def differences(old: Example, new: Example) -> list[tuple[str, Any, Any]]:
    """Each part that differs, with its value before and after. None stands for a part that is absent."""

    def parts(record: Example) -> dict[tuple[str, str], Any]:
        return {
            **{("expectation", name): value for name, value in record.expectations.items()},
            ("", "kind"): record.kind_or_default.value,
            ("", "stored answer"): record.outputs,
            **{("tag", f"tag {name}"): value for name, value in record.tags.items()},
        }

    before, after = parts(old), parts(new)
    return [
        (key[1], before.get(key), after.get(key))
        for key in before | after
        if digest(before.get(key)) != digest(after.get(key))
    ]


def named_inputs(inputs: Any) -> Mapping[str, Any]:
    """MLflow's datasets take inputs by name, so a bare request goes under `input`."""
    return inputs if isinstance(inputs, Mapping) else {"input": inputs}


def edited(current: Example, old: Example, new: Example) -> Example:
    """Applies what an editor changed from `old` to `new`, and keeps what others changed in the meantime."""
    expectations = dict(current.expectations)
    for name in {*old.expectations, *new.expectations}:
        if (value := new.expectations.get(name)) != old.expectations.get(name):
            expectations[name] = value
    return replace(
        current,
        inputs=new.inputs,
        expectations={name: value for name, value in expectations.items() if value is not None},
        outputs=current.outputs if new.key == old.key else None,  # It answered the earlier request.
        kind=current.kind if new.kind == old.kind else new.kind,
    )


def as_lines(dataset: Dataset) -> str:
    """Return JSON Lines in the order of the inputs, so that a changed record is one changed line."""

    def line(record: Example) -> str:
        parts = {k: json.loads(json.dumps(part, sort_keys=True)) for k, part in record.content.items()}
        return json.dumps(parts, ensure_ascii=False) + "\n"

    return "".join(sorted(map(line, dataset.records)))
