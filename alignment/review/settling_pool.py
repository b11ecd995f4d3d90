"""Building an alignment's pool: held-out traces in their random order, with both judges' verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from alignment.aligning.alignments import Alignment, off_limits_to, used_up_groups
from alignment.aligning.sampling import Pooled, Sampling, ScoredPool, group_number
from alignment.domain.case import Part
from alignment.domain.conversation import as_labelled
from alignment.domain.provenance import CHAT_TAG
from alignment.domain.records import TraceRecord
from alignment.domain.sides import Side, group_of, side_of
from alignment.domain.step_ids import trace_id_of
from alignment.domain.verdict import Verdict
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState
from alignment.review.scoring_new_labels import BothJudges
from alignment.review.traffic import list_units
from alignment.stats.pool import Cuts
from alignment.store import index
from alignment.store.batches import chunks
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units

_CHUNK = 200


def own_pool(alignment: Alignment, sampling: Sampling | None = None) -> ScoredPool:
    """Return the alignment's pool as it was last stored, or an empty one."""
    sampling = sampling or alignment.basis.sampling
    if sampling.is_own:
        return sampling.pools[-1]
    judges = alignment.original.digest, alignment.candidate.digest
    return ScoredPool("", judges, Cuts(), alignment.question.scale, {}, frozenset())


class PoolBuilder:
    """A builder of one alignment's pool, which holds the counted labels and every earlier pool's traces."""

    def __init__(self, store: Store, judge: JudgeState, alignment: Alignment, judges: BothJudges) -> None:
        self._store, self._judge, self._alignment, self._judges = store, judge, alignment, judges
        self._taught, self._sampling = off_limits_to(store, alignment, judge)
        self._used_up = used_up_groups(store, alignment.candidate)
        self._earlier = {trace_id for pool in self._sampling.pools for trace_id in pool.traces}
        self.own_pool = own_pool(alignment, self._sampling)
        # Steps take spans to list, so they are found only as the walk reaches their traces.
        traces = list_units(store, index.trace_infos(store), judge.reads & {Part.CONVERSATION})
        self._traces = sorted(traces, key=lambda trace: self._sampling.place(trace.trace_id))
        self._walk, self._passed = self._in_order(), dict[str, TraceRecord]()
        self._is_whole = False

    def grown(self, pool: ScoredPool, size: int) -> ScoredPool:
        """Return the pool with the first `size` held-out traces in it. Errors are tried again."""
        while len(self._passed) < size and not self._is_whole:
            if trace := next(self._walk, None):
                self._passed[trace.trace_id] = trace
            self._is_whole = trace is None
        counted = {row.trace_id for row in self._alignment.rows if not self._alignment.is_retired}
        wanted = self._passed | {trace.trace_id: trace for trace in self._of(counted | self._earlier)}
        traces = {key: each for key, each in pool.traces.items() if key in wanted and each.ranks}
        new = {key: trace for key, trace in wanted.items() if key not in traces}
        verdicts: dict[str, tuple[Verdict | None, Verdict | None]] = {
            row.trace_id: (row.original, row.aligned)
            for row in self._alignment.rows
            if row.trace_id in new and row.original and row.aligned
        }
        asked = self._judges.ask([trace for key, trace in new.items() if key not in verdicts])
        errors = [before.error or after.error for before, after in asked.values()]
        if not traces and len(asked) > len(verdicts) and all(errors):
            raise SamepageError(f"The judges failed on every held-out trace. {errors[0]}")
        verdicts |= {key: (before.verdict, after.verdict) for key, (before, after) in asked.items()}
        for key, both in verdicts.items():
            group = group_number(group_of(new[key]))
            traces[key] = Pooled(self._sampling.place(key), group, pool.ranks_of(*both))
        cuts, ranked = pool.cuts, np.array([each.ranks for each in traces.values() if each.ranks])
        if len(ranked) and not pool.drawn:
            cuts = Cuts.of(pool.scale, *ranked.T)
        traffic = len(list_units(self._store, self._traces, self._judge.reads)) if self._is_whole else 0
        return replace(pool, cuts=cuts, traces=traces, is_whole=self._is_whole, traffic=traffic)

    def _in_order(self) -> Iterator[TraceRecord]:
        for chunk in chunks(self._traces, _CHUNK):
            found = judged_units(self._store, chunk, self._judge.reads)
            yield from self._usable(sorted(found, key=lambda unit: self._sampling.place(unit.trace_id)))

    def _of(self, trace_ids: set[str]) -> Iterator[TraceRecord]:
        rest = trace_ids - self._passed.keys()
        whole = set(map(trace_id_of, rest))
        found = judged_units(self._store, (t for t in self._traces if t.trace_id in whole), self._judge.reads)
        return self._usable([unit for unit in found if unit.trace_id in rest])

    def _usable(self, traces: Sequence[TraceRecord]) -> Iterator[TraceRecord]:
        for trace in traces:
            if (
                side_of(trace) is Side.HELD_OUT
                and CHAT_TAG not in trace.tags
                and not trace.why_unreadable(self._judge.reads)
                and not self._taught.covers(trace)
                and group_of(trace) not in self._used_up
                and trace.trace_id not in self._sampling.passed_over
            ):
                yield as_labelled(trace, self._judge.name)
