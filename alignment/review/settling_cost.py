"""What the next step of settling would cost, and what is left of its cap. No model is called."""

from dataclasses import replace
from functools import partial

from alignment.aligning.alignments import load_alignment
from alignment.aligning.forecasting import forecast_verdicts
from alignment.domain.verdict import verdict_assessments
from alignment.errors import SamepageError
from alignment.judge_management.archive import refuse_archived
from alignment.judges.usage import NOTHING, Cap, Usage
from alignment.judging.judges import JudgeState, evidence_for, find_judge
from alignment.review.settling import ended, pool_size, review_figures
from alignment.review.settling_pool import own_pool
from alignment.review.traffic import list_units
from alignment.stats.settling import Goal
from alignment.store import index
from alignment.store.cache import cached
from alignment.store.connection import Store
from alignment.store.runs import Record, cap_of, usage_of


def cap_left(record: Record) -> Cap | None:
    """Return what a step's cap leaves for the steps that follow by themselves. None if it is used up."""
    cap, used = cap_of(record), usage_of(record) or NOTHING
    try:
        return Cap(
            cap.calls and cap.calls - used.calls,
            cap.tokens and cap.tokens - used.tokens,
            cap.dollars and cap.dollars - (used.dollars or 0),
        )
    except SamepageError:
        return None


def forecast_settle(store: Store, run_id: str, *, until: Goal | str = Goal.BETTER) -> Usage:
    """Forecast the next `settle`. About half of the traces are held out, so it needs no spans to tell."""
    store = store.for_reading()
    alignment, goal = load_alignment(store, run_id), Goal(until)
    judge = replace(find_judge(store, alignment.judge), question=alignment.question)
    refuse_archived(store, judge.name)
    pool, new, unscored = own_pool(alignment), 0, 1.0
    if not ended(alignment, review_figures(store, judge, run_id), goal):
        labelled = {item.trace_id for item in evidence_for(store, judge).labelled}
        count = partial(_count_traffic, store, judge, labelled, alignment.original.digest)
        # It goes through every trace, which a redraw should not wait for.
        traffic, others, scored = cached(store, ("traffic to settle", run_id), count, waits=False)
        unscored -= scored / max(others, 1)
        earlier = max((len(each.traces) for each in alignment.basis.sampling.pools), default=0)
        size = max(pool_size(alignment, goal, pool), earlier)
        wanted = round(others * min(0.5, size / max(traffic, 1)))
        new = max(0, wanted - len(pool.traces.keys() - labelled))
        if pool.is_whole:
            new = min(new, max(0, traffic - pool.traffic) // 2)
    new_labels = [row for row in alignment.waiting if row.trace_id not in pool.traces]
    counts = [(alignment.original, round(new * unscored) + sum(not row.original for row in new_labels))]
    counts += [(alignment.candidate, new + len(new_labels))] * alignment.changed
    return forecast_verdicts(store, judge, counts)


def _count_traffic(store: Store, judge: JudgeState, labelled: set[str], digest: str) -> tuple[int, int, int]:
    """Count all that the judge can be asked about, the unlabelled, and those with a verdict of `digest`."""
    units = list_units(store, index.so_far(store).everything(), judge.reads)
    others = [unit for unit in units if unit.trace_id not in labelled]
    return len(units), len(others), sum(bool(verdict_assessments(t, judge.name, by=digest)) for t in others)
