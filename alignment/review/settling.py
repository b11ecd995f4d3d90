"""Settling an alignment's open question: look at the new labels, and hand the experts the next short list."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from alignment.aligning.alignments import Alignment, finished_record, load_alignment
from alignment.aligning.finding import gain_with_gaps, paired
from alignment.aligning.sampling import SETTLING, ScoredPool, save_pool
from alignment.aligning.tolerances import tolerable_rate
from alignment.domain.provenance import Origin
from alignment.errors import SamepageError
from alignment.judge_management.archive import refuse_archived
from alignment.judges.provider_errors import is_too_long
from alignment.judges.usage import NO_CAP, NOTHING, Cap, Meter, Usage
from alignment.judging.judges import JudgeState, find_judge
from alignment.judging.paying_once import scoring_lock
from alignment.labeling.answer_status import awaits_answer
from alignment.labeling.lists import send_list
from alignment.labeling.saving import answered_traces
from alignment.progress import Progress, silent
from alignment.review.caveats import limit_standing, tolerance_sentence
from alignment.review.figures import Figures, figures_of
from alignment.review.review import review_alignment
from alignment.review.scoring_new_labels import BothJudges
from alignment.review.settling_lists import LIST_TAG, stop_settling
from alignment.review.settling_pool import PoolBuilder, own_pool
from alignment.stats.comparison import Finding
from alignment.stats.false_passes import ToleranceStatus
from alignment.stats.pool import UNSCORED, Cuts
from alignment.stats.rows import ranks
from alignment.stats.sample import sample_of
from alignment.stats.settling import FIRST_POOL, Allocation, Goal, is_too_small
from alignment.stats.wording import counted, no_worse_sentence
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

_MOST_SKIPS = 2  # After that, a trace is non-response.
_FIX_ERRORS = "More labels would not help: too many traces have no verdict. Fix that error first."


class SettlingOutcome(StrEnum):
    LABELING = "labeling"
    SETTLED = "settled"
    TOO_SMALL = "too_small"
    NO_DIFFERENCE = "no_difference"
    MISSING_VERDICTS = "missing_verdicts"
    NEEDS_TRACES = "needs_traces"


@dataclass(frozen=True)
class Settlement:
    """The alignment on today's labels, and the `traces` to label next. They are empty unless it is LABELING.

    `more_labels` would likely answer the question `until`. Both judges have scored `pooled` traces.
    """

    alignment: Alignment
    until: Goal
    outcome: SettlingOutcome
    sentence: str
    traces: tuple[str, ...] = ()
    more_labels: int | None = None
    pooled: int = 0
    usage: Usage = NOTHING

    def __repr__(self) -> str:
        return f"Settlement({self.outcome}, {self.sentence!r})"


def settle(
    store: Store,
    run_id: str,
    *,
    until: Goal | str = Goal.BETTER,
    cap: Cap = NO_CAP,
    progress: Progress = silent,
) -> Settlement:
    """Bring an alignment's figures up to date and, if the question is still open, list the next traces.

    Both judges are run on unlabelled held-out traces, and the list reaches every expert's Label screen.
    """
    if until not in list(Goal):
        raise SamepageError(f"It can settle {', '.join(Goal)}; not '{until}'.")
    store, goal, meter = store.fresh(), Goal(until), Meter(cap)
    with scoring_lock(store, finished_record(store, run_id).subject, progress):
        alignment = load_alignment(store, run_id)
        judge = replace(find_judge(store, alignment.judge), question=alignment.question)
        refuse_archived(store, judge.name)
        _check_goal(store, judge, goal)
        cap.require_prices([alignment.original.model, alignment.candidate.model])
        tags = {"alignment": run_id, "until": goal.value, "original": alignment.original.digest}
        with runs.running(store, SETTLING, judge.name, f"Settle {judge.name}", tags, meter) as record:
            found = _step(store, judge, record, alignment, goal, progress)
    return replace(found, usage=meter.usage)


def _step(
    store: Store, judge: JudgeState, record: Record, alignment: Alignment, goal: Goal, progress: Progress
) -> Settlement:
    judges = BothJudges(store, alignment.run_id, progress)
    failed = (row for row in alignment.errors if not is_too_long(row.error))
    alignment = judges.look({row.trace_id for row in (*alignment.waiting, *failed)})
    figures = review_figures(store, judge, alignment.run_id)
    if not (found := ended(alignment, figures, goal)):
        progress("Reading traces", 0, 0)
        found = _draw(store, judge, record, alignment, figures, goal, judges)
    ending = {"outcome": found.outcome.value, "sentence": found.sentence}
    if found.traces:
        ending[LIST_TAG] = send_list(store, judge, found.traces, Origin.SETTLE).id
    else:
        stop_settling(store, judge.name, alignment.run_id)
    runs.update(store, record, ending)
    return found


def job_key(store: Store, name: str) -> Hashable:
    return SETTLING, store, name


def review_figures(store: Store, judge: JudgeState, run_id: str) -> Figures:
    return figures_of(review_alignment(store, judge, run_id))


def _check_goal(store: Store, judge: JudgeState, goal: Goal) -> None:
    if goal is Goal.GOOD_ENOUGH and not judge.scale.negatives:
        raise SamepageError("This scale does not say which answers are failures, so it has no false passes.")
    if goal is Goal.GOOD_ENOUGH and tolerable_rate(store, judge.name) is None:
        raise SamepageError("Set a limit on false passes first, on Agreement or with `samepage tolerate`.")


def ended(alignment: Alignment, figures: Figures, goal: Goal) -> Settlement | None:
    """Return why no more labels are needed, or would help. None while the question is open."""
    comparison, pool = alignment.comparison, own_pool(alignment)
    found = Settlement(alignment, goal, SettlingOutcome.SETTLED, "", pooled=len(pool.traces))
    if goal is Goal.GOOD_ENOUGH:
        is_open = limit_standing(figures, figures.review.tolerable or 0) is ToleranceStatus.NOT_YET_KNOWN
        return None if is_open else replace(found, sentence=tolerance_sentence(figures))
    if not alignment.changed:
        return replace(found, outcome=SettlingOutcome.NO_DIFFERENCE, sentence="The judge was left as it was.")
    if alignment.is_retired:
        return None
    if goal is Goal.BETTER and comparison.finding is not Finding.INCONCLUSIVE:
        return replace(found, sentence="The finding is settled.")
    no_worse, gain = comparison.no_worse, comparison.kappa_gain
    if goal is Goal.NO_WORSE and no_worse and no_worse.standing is not ToleranceStatus.NOT_YET_KNOWN:
        return replace(found, sentence=no_worse_sentence(no_worse))
    bound = -alignment.basis.margin if goal is Goal.NO_WORSE else 0
    if gain and figures.missing and not gain.low <= bound <= gain.high:
        worst = gain_with_gaps(figures.scale, alignment.rows, alignment.basis, against=gain.value > bound)
        if not worst or (worst.value > bound) != (gain.value > bound):
            return replace(found, outcome=SettlingOutcome.MISSING_VERDICTS, sentence=_FIX_ERRORS)
    if goal is Goal.BETTER and is_too_small(gain):
        if pool.never_differs:
            return _no_difference(found)
        why = "More labels are not worth it: any gain is too small to matter."
        return replace(found, outcome=SettlingOutcome.TOO_SMALL, sentence=why)
    return None


def allocation_for(alignment: Alignment, goal: Goal, pool: ScoredPool) -> Allocation | None:
    """Return where the next labels should go. None until there are labels or a pool to tell from."""
    scale = alignment.question.scale
    *columns, groups = paired(() if alignment.is_retired else alignment.rows, alignment.basis.sampling)
    labelled = np.array([ranks(scale, column) for column in columns])
    scored = pool.verdicts[:, pool.arrays.strata != UNSCORED]
    if not (labelled.size or scored.size):
        return None
    cuts = pool.cuts if scored.size else Cuts.of(scale, *labelled[1:])
    weights = sample_of(groups).weights
    return Allocation.of(scale, goal, cuts, labelled, weights, scored if scored.size else None)


def pool_size(alignment: Alignment, goal: Goal, pool: ScoredPool) -> int:
    allocation = allocation_for(alignment, goal, pool)
    return allocation.pool_size if allocation else FIRST_POOL


def more_labels(alignment: Alignment, figures: Figures, goal: Goal) -> int | None:
    """Return the further labels that would likely answer the question."""
    comparison = alignment.comparison
    if goal is Goal.BETTER:
        return comparison.more_labels
    if goal is Goal.NO_WORSE:
        return comparison.no_worse.more_labels if comparison.no_worse else None
    allocation, tolerable = allocation_for(alignment, goal, own_pool(alignment)), figures.review.tolerable
    false_pass = comparison.aligned.false_pass
    return allocation.labels_for_limit(false_pass, tolerable) if allocation and tolerable else None


def _draw(
    store: Store,
    judge: JudgeState,
    record: Record,
    alignment: Alignment,
    figures: Figures,
    goal: Goal,
    judges: BothJudges,
) -> Settlement:
    builder = PoolBuilder(store, judge, alignment, judges)
    pool = builder.own_pool
    for _ in range(2):  # What the pool shows can call for a larger one.
        pool = builder.grown(pool, pool_size(alignment, goal, pool))
    store = store.fresh()  # Labels may have come while the judges ran.
    answered = {
        t.trace_id for t in answered_traces(store, judge.name) if not awaits_answer(t, judge.question)
    }
    skips = Counter(pool.skips) + Counter(_skipped(pool.listed, answered))
    is_open = np.array([each not in answered and skips[each] < _MOST_SKIPS for each in pool.ids], dtype=bool)
    is_open &= pool.arrays.strata != UNSCORED
    allocation, more = allocation_for(alignment, goal, pool), more_labels(alignment, figures, goal)
    drawn = tuple(pool.ids[row] for row in allocation.draw(pool.arrays, is_open, more)) if allocation else ()
    if pool.traces:
        after_draw = replace(pool, drawn=pool.drawn.union(drawn), listed=drawn, skips=dict(skips))
        save_pool(store, record, after_draw)
        # The pool sets the weights, so its growth can move the figures, and even decide.
        alignment = load_alignment(store, alignment.run_id)
        figures = review_figures(store, judge, alignment.run_id)
        if found := ended(alignment, figures, goal) or _held_up_by_errors(alignment, goal):
            return found
        more = more_labels(alignment, figures, goal)

    differ = (pool.verdicts[0] != pool.verdicts[1]) & (pool.arrays.strata != UNSCORED)
    left = int((is_open & differ).sum() if goal is not Goal.GOOD_ENOUGH else is_open.sum())
    found = Settlement(alignment, goal, SettlingOutcome.LABELING, "", drawn, more, len(pool.traces))
    noun = figures.review.noun
    scored = counted(len(pool.traces), f"held-out {noun}")
    if drawn:
        sentence = f"{counted(len(drawn), noun)} went to the experts."
        if more and pool.is_whole and left < more:
            sentence += f" It may take {more:,} labels, so more traffic may be needed."
        return replace(found, sentence=sentence)
    if pool.never_differs and goal is not Goal.GOOD_ENOUGH:
        return _no_difference(found)
    if not pool.is_whole:
        why = f"No {noun} worth a label is left among {scored}, so any difference is very rare."
        return replace(found, outcome=SettlingOutcome.TOO_SMALL, sentence=why)
    wanted = f" It would take about {more:,} more." if more else ""
    why = f"No unlabelled {noun} is left that would help, among {scored}.{wanted} More traffic is needed."
    return replace(found, outcome=SettlingOutcome.NEEDS_TRACES, sentence=why)


def _no_difference(found: Settlement) -> Settlement:
    scored = counted(found.pooled, f"held-out {found.alignment.basis.noun}")
    why = f"Labels cannot tell the two apart: they give the same verdict on all {scored}."
    return replace(found, outcome=SettlingOutcome.NO_DIFFERENCE, sentence=why)


def _held_up_by_errors(alignment: Alignment, goal: Goal) -> Settlement | None:
    """Pooled traces without a verdict make up most of the interval, and alone would keep the question open.

    It is asked only after they were tried again, so that settling goes on once the error is mended.
    """
    gain, slack = alignment.comparison.kappa_gain, alignment.comparison.slack
    bound = -alignment.basis.margin if goal is Goal.NO_WORSE else 0
    if goal is Goal.GOOD_ENOUGH or not gain:
        return None
    if max(abs(gain.value - bound), (gain.high - gain.low) / 4) >= slack:
        return None
    pooled = len(own_pool(alignment).traces)
    return Settlement(alignment, goal, SettlingOutcome.MISSING_VERDICTS, _FIX_ERRORS, pooled=pooled)


def _skipped(listed: Sequence[str], answered: set[str]) -> list[str]:
    """The traces that the experts went past: those without an answer before the last that has one."""
    end = max((place for place, each in enumerate(listed) if each in answered), default=0)
    return [each for each in listed[:end] if each not in answered]
