"""A review's figures, each worked out when it is first asked for."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from alignment.aligning.finding import (
    RETIRED_LABELS,
    before_unblinding,
    compare_rows,
    doubt,
    gaps_clause,
    headline_of,
    unreached_clause,
    values_of,
)
from alignment.aligning.rows import Row, given_values, has_model_labels, truth_of
from alignment.domain.consensus import consensus_options
from alignment.domain.scale import Value
from alignment.judges.usage import NO_CAP, Cap
from alignment.judging.judges import JudgeOrName, find_judge
from alignment.judging.noise import floor_for
from alignment.progress import Progress, silent
from alignment.review.review import Review, review_verdicts, with_gaps_scored
from alignment.review.slices import SliceFigures, Slicing, slicings
from alignment.stats import wording
from alignment.stats.agreement import Agreement, measure
from alignment.stats.alt_test import EXPERT_EPSILON, AltTest, alt_test, beats_baseline
from alignment.stats.comparison import Comparison, Gain
from alignment.stats.missing_verdicts import filled
from alignment.stats.raters import RaterPair, Ratings, Reliability, rater_pairs, ratings_of, reliability
from alignment.stats.sample import Groups
from alignment.stats.slices import LengthBias, length_bias, measure_slices
from alignment.stats.ties import Tie, tie_range
from alignment.store.connection import Store


class Figures:
    """How well the judges of a review agree with the experts, with every figure that Agreement shows."""

    def __init__(self, review: Review) -> None:
        self.review, self.scale = review, review.question.scale
        answered = [row for row in review.rows if row.aligned and (row.original or not review.is_paired)]
        self.counted = [row for row in answered if row.value is not None]
        self.tied = [row for row in answered if row.value is None]
        self.missing = len(review.rows) - len(answered)
        self.model_labelled = sum(has_model_labels([row]) for row in review.rows)
        self.is_model_labelled = has_model_labels((*review.rows, *review.uncounted))
        self._answered = answered

    def __repr__(self) -> str:
        return f"Figures({self.headline!r})"

    @cached_property
    def headline(self) -> str:
        review = self.review
        if review.is_paired:
            names = None if review.run_id else (review.names[0], review.names[1])
            return headline_of(self.scale, review.rows, review, len(review.newer), names)
        if self.counted:
            gaps = gaps_clause(self.scale, review.rows, review.noun, is_paired=False)
            sentence = wording.agreement_sentence(
                review.names[0], self.judges[0], self.is_model_labelled, self.doubt, review.noun
            )
            left_out = f" {gaps}." if gaps and gaps != self.doubt else ""
            return sentence + left_out + wording.waiting_sentence(len(review.newer))
        if not review.rows:
            return "No labels can measure this judge yet."
        if self.tied:
            return f"Every {review.noun} with a verdict is tied, so nothing measures the judge yet."
        raters = wording.raters_sentence(self.raters, review.noun)
        return f"No verdicts are stored for these labels yet. {raters}"

    @cached_property
    def comparison(self) -> Comparison | None:
        return compare_rows(self.scale, self.review.rows, self.review) if self.review.is_paired else None

    @cached_property
    def doubt(self) -> str | None:
        """The reason that the headline claims nothing, as a clause."""
        review = self.review
        return doubt(self.scale, review.rows, review) if review.is_paired else self.figure_doubt

    @cached_property
    def figure_doubt(self) -> str | None:
        """The reason that the later judge's own figures cannot be taken as they stand, as a clause.

        Missing verdicts are such a reason where, were they all wrong or all right, its agreement or its kappa
        would leave its interval.
        """
        review = self.review
        if review.is_retired:
            return RETIRED_LABELS
        if self.unreached:
            return self.unreached
        for bound in self.bounds:
            shown = self.judges[-1]
            for then, now in ((bound.accuracy, shown.accuracy), (bound.kappa, shown.kappa)):
                if then and not (now and now.low <= then.value <= now.high):
                    return gaps_clause(self.scale, review.rows, review.noun, is_paired=review.is_paired)
        return None

    @cached_property
    def unreached(self) -> str | None:
        """A clause, if the labels stand for only a part of the traffic."""
        return unreached_clause(self._columns[2], self.review.noun)

    @cached_property
    def bounds(self) -> tuple[Agreement, ...]:
        """The later judge's figures with every missing verdict wrong, and then right. Empty with none."""
        rows = [row for row in self.review.rows if row.value is not None]
        if len(self.counted) in (0, len(rows)):
            return ()
        truth, groups = truth_of(rows), self._sample(rows)
        verdicts = values_of(row.aligned for row in rows)
        return tuple(
            measure(self.scale, truth, filled(self.scale, truth, verdicts, right=right), groups)
            for right in (False, True)
        )

    @cached_property
    def judges(self) -> tuple[Agreement, ...]:
        """Each judge's figures, in the order of the review's names."""
        if self.comparison:
            return self.comparison.original, self.comparison.aligned
        return (measure(self.scale, *self._columns),) if self.review.names else ()

    @cached_property
    def raters(self) -> Reliability:
        return reliability(self.scale, _ratings(self.review.rows), self._sample(self.review.rows))

    @cached_property
    def rater_pairs(self) -> tuple[RaterPair, ...]:
        return rater_pairs(self.scale, _ratings(self.review.rows), self._sample(self.review.rows))

    def alt_test(self, epsilon: float = EXPERT_EPSILON) -> AltTest | None:
        """Run the alt-test. It is passed only by a judge whose figures stand, and beat the baseline."""
        rows = self._answered
        verdicts = given_values(row.aligned for row in rows)
        test = alt_test(self.scale, _ratings(rows), verdicts, self._sample(rows), epsilon)
        if not (test and test.passed):
            return test
        why = self.figure_doubt
        if not beats_baseline(self.judges[-1]):
            why = "it does not clearly beat always giving the commonest answer"
        return replace(test, passed=why is None, doubt=why)

    @cached_property
    def length_bias(self) -> LengthBias:
        return length_bias(self.scale, *self._columns, [row.reply_chars for row in self.counted])

    @cached_property
    def ties(self) -> tuple[Gain, ...]:
        """The gain with every tie settled against the later judge, and then for it. Empty with none."""
        ties = [
            (row, Tie(tuple(options), row.original.value, row.aligned.value))
            for row in self.tied
            if row.original and row.aligned and (options := consensus_options(row.labels, self.scale))
        ]
        truth, aligned, _ = self._columns
        sample, tied = self._sample([*self.counted, *(row for row, _ in ties)]), [tie for _, tie in ties]
        return tie_range(
            self.scale, truth, self._original, aligned, sample, tied, self._floor, self.review.looks
        )

    @cached_property
    def weights(self) -> dict[str, float]:
        """What each counted trace weighs in the figures, by trace id. All are 1 on random labels."""
        return self.review.sampling.weights(self.counted)

    @property
    def is_weighted(self) -> bool:
        return self.review.sampling.is_weighted(self.counted)

    @cached_property
    def before_unblinding(self) -> "Figures | None":
        """The same, with the labels that stood before their verdicts were opened. None if none changed."""
        if all(row.before_opening is None for row in self.review.rows):
            return None
        return Figures(replace(self.review, rows=before_unblinding(self.review.rows)))

    @cached_property
    def cuts(self) -> list[Slicing]:
        return slicings(self.counted)

    @cached_property
    def slices(self) -> dict[str, list[SliceFigures]]:
        """The slices' figures, by the title of their slicing."""
        return {cut.title: self._parts(cut) for cut in self.cuts}

    @property
    def seconds_to_settle(self) -> float | None:
        more, seconds = self.comparison and self.comparison.more_labels, self.review.seconds_a_trace
        return more * seconds if more and seconds else None

    def where(self, test: Callable[[Row], bool]) -> list[Row]:
        return list(filter(test, self.counted))

    @cached_property
    def _columns(self) -> tuple[list[Value], list[Value], Groups]:
        rows = self.counted
        return truth_of(rows), given_values(row.aligned for row in rows), self._sample(rows)

    @property
    def _original(self) -> list[Value]:
        return given_values(row.original for row in self.counted)

    def _sample(self, rows: Sequence[Row]) -> Groups:
        return self.review.sampling.sample(rows)

    @property
    def _floor(self) -> float:
        return floor_for(self.review.noise, len(self.counted))

    def _parts(self, cut: Slicing) -> list[SliceFigures]:
        truth, aligned, groups = self._columns
        judges = [self._original, aligned] if self.review.is_paired else [aligned]
        parts = [
            SliceFigures(
                "(the rest)" if each.key is None else each.key,
                tuple(self.counted[row] for row in each.rows),
                each.judges,
                each.lost,
            )
            for each in measure_slices(self.scale, truth, judges, groups, cut.keys, self._floor)
        ]
        if order := cut.order:
            parts.sort(key=lambda part: order(part.rows[0]))
        return parts


def agreement(
    store: Store,
    name: JudgeOrName,
    *,
    source: str | None = None,
    against: str | None = None,
    score: bool = True,
    cap: Cap = NO_CAP,
    progress: Progress = silent,
) -> Figures:
    """Measure the judge on all labelled traces that it was not taught.

    With `score`, the live version is first run where it has no verdict, within `cap`.
    """
    store = store.fresh()
    judge = find_judge(store, name)
    review = review_verdicts(store, judge, source, against)
    return Figures(with_gaps_scored(store, judge, review, against, cap, progress) if score else review)


_recent: deque[Figures] = deque(maxlen=8)  # A review has no hash, so these are searched.


def figures_of(review: Review) -> Figures:
    """Return the review's figures. An equal review's are used again, which keeps a redraw short."""
    if not (found := next((each for each in list(_recent) if each.review == review), None)):
        _recent.appendleft(found := Figures(review))
    return found


def _ratings(rows: Sequence[Row]) -> list[Ratings]:
    return [ratings_of(row.labels) for row in rows]
