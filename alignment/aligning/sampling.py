"""How a judge's held-out labels were drawn: the pools that settling scored, and the weights that follow."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from alignment.aligning.rows import Row
from alignment.domain.digest import digest
from alignment.domain.evidence import Labelled
from alignment.domain.label import Label
from alignment.domain.provenance import ORIGIN, PICKED_ORIGINS, Origin
from alignment.domain.scale import Scale
from alignment.domain.sides import place_in_order
from alignment.domain.step_ids import id_in_copy
from alignment.domain.verdict import Verdict
from alignment.errors import SamepageError
from alignment.stats.estimate import Codes, Floats
from alignment.stats.pool import UNSCORED, Cuts, Pool, weighted_sample
from alignment.stats.sample import Groups, sample_of
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

SETTLING = "settling"
POOL_FILE = "pool.json"
POOL_TAG = "pool"  # On a run that stored a pool: the digests of its two judges.

_ENOUGH_TO_DIFFER = 100  # Pooled traces.
_SELDOM = 0.02
_PLACE_DIGITS = 13  # As many as a float holds exactly.


Grouped = Row | Labelled


@dataclass(frozen=True, slots=True)
class Pooled:
    """A trace of a pool: its place in the random order, its group's number, and both verdicts' ranks."""

    place: float
    group: int
    ranks: tuple[float, float] | None  # None where a judge gave no verdict.


@dataclass(frozen=True)
class ScoredPool:
    """The held-out traces that two judges were run on, by id, and those `drawn` from them for the experts.

    `key` tells this state of the pool from any other. With `is_whole`, no held-out trace was left to add,
    among the `traffic` traces, conversations or steps that the experiment then had.
    `listed` is the last list, and `skips` counts how often the experts went past a listed trace.
    """

    key: str
    judges: tuple[str, str]
    cuts: Cuts
    scale: Scale
    traces: Mapping[str, Pooled] = field(compare=False)
    drawn: frozenset[str] = field(compare=False)
    is_whole: bool = False
    traffic: int = 0
    listed: tuple[str, ...] = ()
    skips: Mapping[str, int] = field(default_factory=dict, compare=False)

    @cached_property
    def ids(self) -> list[str]:
        """The traces' ids, in the order of their places."""
        return sorted(self.traces, key=lambda trace_id: self.traces[trace_id].place)

    @cached_property
    def verdicts(self) -> Floats:
        """A row of ranks for each judge, NaN where a trace lacks a verdict."""
        ranks = [self.traces[each].ranks or (np.nan, np.nan) for each in self.ids]
        return np.array(ranks, dtype=float).reshape(-1, 2).T

    @cached_property
    def arrays(self) -> Pool:
        traces = [self.traces[each] for each in self.ids]
        return Pool(
            np.array([trace.place for trace in traces]),
            np.array([trace.group for trace in traces], dtype=np.intp),
            self.strata(self.verdicts),
            np.array([each in self.drawn for each in self.ids], dtype=bool),
        )

    @property
    def never_differs(self) -> bool:
        return self._differing == 0

    @property
    def needs_no_labels(self) -> bool:
        """The judges seldom differ and no trace was worth a label, so the pool itself is the evidence."""
        seldom = self._differing is not None and self._differing < _SELDOM
        return self.never_differs or (seldom and not self.drawn)

    @cached_property
    def _differing(self) -> float | None:
        """The share of the scored traces on which the judges differ. None where they are too few to tell."""
        before, after = self.verdicts[:, ~np.isnan(self.verdicts[0])]
        return float((before != after).mean()) if len(before) >= _ENOUGH_TO_DIFFER else None

    def strata(self, verdicts: Floats) -> Codes:
        before, after = np.nan_to_num(verdicts)
        return np.where(np.isnan(verdicts[0]), UNSCORED, self.cuts.strata(self.scale, before, after))

    def ranks_of(self, before: Verdict | None, after: Verdict | None) -> tuple[float, float] | None:
        return (self.scale.rank(before.value), self.scale.rank(after.value)) if before and after else None


_POOLS = TypeAdapter(list[ScoredPool])


@dataclass(frozen=True)
class Sampling:
    """The pools behind a set of labels, the oldest first. With `is_own`, the judges measured made the last.

    `passed_over` traces lie where a retired draw took the telling ones out, so the rest are no fair sample.
    """

    pools: tuple[ScoredPool, ...] = ()
    is_own: bool = False
    passed_over: frozenset[str] = frozenset()

    @cached_property
    def drawn(self) -> frozenset[str]:
        return frozenset[str]().union(*(pool.drawn for pool in self.pools))

    def counts(self, item: Grouped) -> bool:
        """Tell whether this labelled trace may enter a figure. One picked by its verdict may not."""
        if item.trace_id in self.passed_over or was_chosen_to_teach(item):
            return False
        return not picked_by(item.labels) or item.trace_id in self.drawn

    def is_weighted(self, items: Sequence[Grouped]) -> bool:
        """Tell whether any of them was drawn from a pool, or lies in one that needs no labels."""
        whole = self.pools[-1].traces if self.is_own and self.pools[-1].needs_no_labels else {}
        return any(item.trace_id in self.drawn or item.trace_id in whole for item in items)

    def sample(self, items: Sequence[Grouped]) -> Groups:
        """Return these traces' groups, with their weights if they have any."""
        if not self.is_weighted(items):
            return [item.group for item in items]
        gone = np.array([self.place(each) for each in self.passed_over])
        return weighted_sample(
            [rest for pool in self.pools if len((rest := pool.arrays.without(gone)).places)],
            np.array([self.place(item.trace_id) for item in items]),
            np.array([group_number(item.group) for item in items], dtype=np.intp),
            self._own_strata(items),
        )

    def weights(self, items: Sequence[Grouped]) -> dict[str, float]:
        """Return by trace id how many random labels each of these is worth. They add up to their number."""
        weights = sample_of(self.sample(items)).row_weights
        worth = weights * len(items) / (weights.sum() or 1)
        return {item.trace_id: float(each) for item, each in zip(items, worth, strict=True)}

    def place(self, trace_id: str) -> float:
        """Return the trace's place in the random order: as a pool recorded it, since copies get new ids."""
        pooled = next((pool.traces[trace_id] for pool in self.pools if trace_id in pool.traces), None)
        return pooled.place if pooled else place_of(trace_id)

    def _own_strata(self, items: Sequence[Grouped]) -> Codes | None:
        if not self.is_own:
            return None
        pool, ranks = self.pools[-1], []
        for item in items:
            if pooled := pool.traces.get(item.trace_id):
                ranks.append(pooled.ranks or (np.nan, np.nan))
            elif isinstance(item, Row) and (both := pool.ranks_of(item.original, item.aligned)):
                ranks.append(both)
            else:
                return None
        return pool.strata(np.array(ranks, dtype=float).T)


def picked_by(labels: Iterable[Label]) -> str | None:
    """Return the origin of a trace's first label, where that was anything but an even chance."""
    return origin if (origin := _first_origin(labels)) in PICKED_ORIGINS else None


def was_chosen_to_teach(item: Grouped) -> bool:
    """Tell whether the teach order chose it. That seeks out likely mistakes, so it measures no judge."""
    return _first_origin(item.labels) == Origin.TEACH_ORDER


def _first_origin(labels: Iterable[Label]) -> str | None:
    first = min(labels, key=lambda label: label.began_ms or label.time_ms, default=None)
    return first.metadata.get(ORIGIN) if first else None


def place_of(trace_id: str) -> float:
    """Return a trace's permanent random number, between 0 and 1. It follows the order of labeling."""
    return int(place_in_order(trace_id)[:_PLACE_DIGITS], 16) / 16.0**_PLACE_DIGITS


def group_number(group: str) -> int:
    """Return a number that stands for the group, whose name can hold users' text."""
    return int(digest(group)[:15], 16)


def stored_pools(store: Store, name: str) -> list[ScoredPool]:
    """Return the last state of each of the judge's pools, the one that was last drawn from last."""
    newest: dict[str, Record] = {}
    for record in runs.find(store, SETTLING, name):
        if POOL_TAG in record.tags:
            newest.setdefault(record.tags[POOL_TAG], record)
    return [runs.read(store, record, POOL_FILE, ScoredPool) for record in reversed(newest.values())]


def save_pool(store: Store, record: Record, pool: ScoredPool) -> None:
    runs.write(store, record, POOL_FILE, replace(pool, key=record.run_id))
    runs.update(store, record, {POOL_TAG: " ".join(pool.judges)})


def dump_pools(store: Store, name: str) -> list[Any]:
    """Return the judge's pools as JSON, for a copy of its labels, which mean nothing without them."""
    return list(_POOLS.dump_python(stored_pools(store, name), mode="json"))


def load_pools(dumped: Sequence[Any], trace_ids: Mapping[str, str]) -> list[ScoredPool]:
    """Read what `dump_pools` gave, with the traces' ids in the copy."""
    try:
        pools = _POOLS.validate_python(dumped)
    except ValidationError as error:
        raise SamepageError(f"The field 'pools' is damaged: {error.errors()[0]['msg']}.") from error
    return [
        replace(
            pool,
            traces={id_in_copy(key, trace_ids): each for key, each in pool.traces.items()},
            drawn=frozenset(id_in_copy(key, trace_ids) for key in pool.drawn),
            listed=(),
            skips={},
        )
        for pool in pools
    ]


def keep_pools(store: Store, name: str, pools: Iterable[ScoredPool]) -> None:
    """Store copied pools, unless this experiment's own have drawn as much."""
    drawn = {pool.judges: pool.drawn for pool in stored_pools(store.fresh(), name)}
    for pool in pools:
        if pool.judges not in drawn or not pool.drawn <= drawn[pool.judges]:
            record = runs.start(store, SETTLING, name, f"A copied pool of {name}", {"alignment": ""})
            save_pool(store, record, pool)
            runs.update(store, record, status="FINISHED")


def label_sampling(
    store: Store, name: str, retired: Collection[str] = (), judges: Sequence[str | None] = ()
) -> Sampling:
    """Return how the labels were drawn, for the `judges` of these digests, without the `retired` ids."""
    pools, retired, passed_over = [], set(retired), set[str]()
    for pool in stored_pools(store, name):
        if pool.drawn.isdisjoint(retired):
            pools.append(pool)
        else:
            passed_over.update(pool.ids[: pool.arrays.used_up])
    own = [pool for pool in pools if tuple(judges) == pool.judges]
    if len(judges) == 1 and pools and judges[0] in pools[-1].judges:
        own = pools[-1:]
    others = [pool for pool in pools if pool not in own]
    left_out = passed_over | retired if pools or passed_over else ()
    return Sampling((*others, *own), bool(own), frozenset(left_out))
