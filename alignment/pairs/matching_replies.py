"""Finding two replies to the same request: in two evaluation runs, or in two versions' traces."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from alignment.domain.case import Case
from alignment.domain.digest import digest
from alignment.domain.pairs import Preference
from alignment.domain.reader import attachments_in, reply_text
from alignment.domain.records import TraceRecord
from alignment.domain.sides import group_of
from alignment.errors import SamepageError
from alignment.evaluation.comparing import paired_rows
from alignment.evaluation.results import load_evaluation
from alignment.pairs.comparisons import PairComparison, PairSource
from alignment.store import index
from alignment.store.connection import Store
from alignment.store.traces import load_cases

_BATCH = 100
_NO_REPLY = "a reply is missing or the app failed"
_SAME = "both replies are the same"


@dataclass(frozen=True)
class Vote:
    rater: str
    preference: Preference
    rationale: str = ""


@dataclass(frozen=True)
class Replies:
    """One request with its two replies. `key` is the same whenever they are read again.

    `given_id` is the id that a file gives them.
    """

    key: str
    request: Any
    replies: tuple[Any, Any]
    group: str
    traces: tuple[str, str] | None = None
    votes: tuple[Vote, ...] = ()
    verdicts: Mapping[str, Preference] = field(default_factory=dict)
    given_id: str = ""


def from_runs(store: Store, run_a: str, run_b: str, limit: int) -> tuple[PairComparison, list[Replies]]:
    first, second = load_evaluation(store, run_a), load_evaluation(store, run_b)
    ids = first.run.run_id, second.run.run_id
    sides = first.run.name, second.run.name
    if sides[0] == sides[1]:
        sides = f"{sides[0]} ({ids[0][:6]})", f"{sides[1]} ({ids[1][:6]})"
    matched = {(old.trace_id, new.trace_id): old.group for old, new in paired_rows(first, second)[0]}
    return _read(store, PairComparison("", PairSource.RUNS, sides, ids), matched, limit)


def from_versions(store: Store, first: str, second: str, limit: int) -> tuple[PairComparison, list[Replies]]:
    """Pair each request that both versions of the app got, by the newest trace of each."""
    traces = index.trace_infos(store)
    versions = sorted({trace.app_version for trace in traces if trace.app_version})
    newest: list[dict[str, TraceRecord]] = []
    for version in (first, second):
        if version not in versions:
            hint = (
                f"They have: {', '.join(versions[:20])}." if versions else "Tag your traces with app_version."
            )
            raise SamepageError(f"No trace is of the app version '{version}'. {hint}")
        records = index.records(store, (trace for trace in traces if trace.app_version == version))
        newest.append({each.content.inputs: each for each in reversed(records) if each.content.inputs})
    old, new = newest
    matched = {(old[key].trace_id, new[key].trace_id): group_of(old[key]) for key in old.keys() & new.keys()}
    return _read(
        store, PairComparison("", PairSource.VERSIONS, (first, second), (first, second)), matched, limit
    )


def _read(
    store: Store, comparison: PairComparison, groups: Mapping[tuple[str, str], str], limit: int
) -> tuple[PairComparison, list[Replies]]:
    """Read these traces in a fixed random order, until `limit` of them make pairs."""
    first, second = comparison.sides
    if comparison.ids[0] == comparison.ids[1]:
        raise SamepageError("Name two different things to compare.")
    if not groups:
        raise SamepageError(f"“{first}” and “{second}” have no request in common.")
    waiting = sorted(groups, key=lambda ids: digest("pair", sorted(ids)))
    found: list[tuple[Case, Case]] = []
    left_out: Counter[str] = Counter()
    while waiting and len(found) < limit:
        size = min(_BATCH, limit - len(found))
        batch, waiting = waiting[:size], waiting[size:]
        cases = load_cases(store, [each for ids in batch for each in ids])
        for old, new in ((cases.get(old_id), cases.get(new_id)) for old_id, new_id in batch):
            if not (old and new) or any(case.error or case.outputs is None for case in (old, new)):
                left_out[_NO_REPLY] += 1
            elif _as_read(old.outputs) == _as_read(new.outputs):
                left_out[_SAME] += 1
            else:
                found.append((old, new))
    inputs = without_telltale_fields([(old.inputs, new.inputs) for old, new in found])
    outputs = without_telltale_fields([(old.outputs, new.outputs) for old, new in found])
    replies = []
    for (old, new), (request, _), both in zip(found, inputs, outputs, strict=True):
        ids = old.trace_id, new.trace_id
        if _as_read(both[0]) == _as_read(both[1]):
            left_out[_SAME] += 1
        else:
            replies.append(Replies(digest(ids), request, both, groups[ids], ids))
    if not replies:
        raise SamepageError(f"There is nothing to choose between: {' or '.join(left_out)}, on every request.")
    return replace(comparison, left_out=dict(left_out)), replies


def _as_read(reply: Any) -> object:
    return reply_text(reply).strip(), [each.source for each in attachments_in(reply)]


def without_telltale_fields(values: Sequence[tuple[Any, Any]]) -> Sequence[tuple[Any, Any]]:
    """Drop the fields, at any depth, that tell the sides apart: those that each always fills in one way."""
    if len(values) < 2 or not all(isinstance(each, dict) for both in values for each in both):
        return values
    names = {name for both in values for each in both for name in each}
    seen = {name: {digest([each.get(name) for each in both]) for both in values} for name in names}
    first, second = values[0]
    telling = {name for name in names if len(seen[name]) == 1 and first.get(name) != second.get(name)}
    if not all(each.keys() - telling for both in values for each in both):
        return values  # Nothing would be left: that field is the reply itself.
    inner = {
        name: without_telltale_fields([(a.get(name), b.get(name)) for a, b in values])
        for name in names - telling
    }

    def remaining(row: int, side: int) -> dict[str, Any]:
        return {name: inner[name][row][side] for name in values[row][side] if name in inner}

    return [(remaining(row, 0), remaining(row, 1)) for row in range(len(values))]
