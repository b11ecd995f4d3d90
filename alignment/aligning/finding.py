"""The finding on two judges, and its headline. Screens, commands and reports all take them from here."""

import threading
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from cachetools import LRUCache, cached

from alignment.aligning.rows import Row, given_values, has_model_labels, truth_of
from alignment.aligning.sampling import Sampling
from alignment.domain.scale import Scale, Value
from alignment.domain.verdict import Verdict
from alignment.judging.noise import floor_for
from alignment.stats import wording
from alignment.stats.alpha_spending import Looks
from alignment.stats.comparison import DEFAULT_MARGIN, Comparison, Finding, NoWorse, compare, kappa_gain
from alignment.stats.estimate import Estimate
from alignment.stats.false_passes import ToleranceStatus, false_passes_rose
from alignment.stats.missing_verdicts import filled
from alignment.stats.noise import Noise
from alignment.stats.sample import Groups, sample_of
from alignment.stats.wording import counted

Columns = tuple[list[Value], list[Value], list[Value], Groups]

RETIRED_LABELS = "its held-out labels were retired before it was made"
_MOST_UNREACHED = 0.2


@dataclass(frozen=True, kw_only=True)
class Basis:
    """What a finding rests on besides its rows. Only an alignment has `looks`; others allow for 25."""

    noise: Noise | None = None
    is_retired: bool = False
    sampling: Sampling = Sampling()  # noqa: RUF009  It is frozen.
    looks: Looks | None = None
    margin: float = DEFAULT_MARGIN
    noun: str = "trace"  # What the judges give one verdict on.


def compare_rows(scale: Scale, rows: Sequence[Row], basis: Basis) -> Comparison:
    """Compare both judges on the traces that have a consensus and both verdicts, and give the finding.

    The finding is inconclusive, whatever the interval says, where there is a `doubt`. The same tests apply
    to the claim that the later judge is no worse.
    """
    found = _measured(scale, rows, basis)
    if found.no_worse and doubt(scale, rows, basis, -basis.margin):
        found = replace(found, no_worse=NoWorse(basis.margin, ToleranceStatus.NOT_YET_KNOWN, None))
    if doubt(scale, rows, basis):
        return replace(found, finding=Finding.INCONCLUSIVE, more_labels=None)
    return found


def unreached_clause(sample: Groups, noun: str) -> str | None:
    """Return a clause where the labels reach only a part of the pool, as after undoing an import."""
    if (strata := sample_of(sample).strata) and strata.unreached > _MOST_UNREACHED:
        return f"no label stands for {strata.unreached:.0%} of the {noun}s until settling draws some there"
    return None


def gain_with_gaps(scale: Scale, rows: Sequence[Row], basis: Basis, *, against: bool) -> Estimate | None:
    """Return the gain with every missing verdict set `against` the later judge, or else for it."""
    labelled = [row for row in rows if row.value is not None]
    truth = truth_of(labelled)
    before = filled(scale, truth, values_of(row.original for row in labelled), right=against)
    after = filled(scale, truth, values_of(row.aligned for row in labelled), right=not against)
    floor = floor_for(basis.noise, len(labelled))
    return kappa_gain(scale, truth, before, after, basis.sampling.sample(labelled), floor, basis.looks)


def doubt(scale: Scale, rows: Sequence[Row], basis: Basis, bound: float = 0) -> str | None:
    """Say, as a clause, why these rows cannot put the gain on one side of `bound`. None where they can.

    A finding must hold with every missing verdict set against it, and with the labels that stood before
    any verdict was opened.
    """
    if basis.is_retired:
        return RETIRED_LABELS

    def side(gain: Estimate | None) -> int:
        return 0 if gain is None else (gain.low > bound) - (gain.high < bound)

    found = _measured(scale, rows, basis)
    if unreached := unreached_clause(paired(rows, basis.sampling)[3], basis.noun):
        return unreached
    if not (claimed := side(found.kappa_gain)):
        return None
    has_gaps = found.aligned.n < len(truth_of(rows))
    if has_gaps and side(gain_with_gaps(scale, rows, basis, against=claimed > 0)) != claimed:
        return gaps_clause(scale, rows, basis.noun, is_paired=True)
    changed = sum(row.before_opening is not None for row in rows)
    if changed and side(_measured(scale, before_unblinding(rows), basis).kappa_gain) != claimed:
        return f"the result rests on {counted(changed, 'label')} changed after the verdict was opened"
    return None


def headline_of(
    scale: Scale, rows: Sequence[Row], basis: Basis, waiting: int, names: tuple[str, str] | None = None
) -> str:
    """Put the finding in words. Without `names`, the judges are an alignment's, and the rows are held out."""
    found = compare_rows(scale, rows, basis)
    why, gaps = doubt(scale, rows, basis), gaps_clause(scale, rows, basis.noun, is_paired=True)
    passes_more = found.finding is Finding.BETTER and false_passes_rose(scale, *paired(rows, basis.sampling))
    sentence = wording.finding_sentence(
        found, has_model_labels(rows), names, basis.noun, doubt=why, passes_more=passes_more
    )
    left_out = f" {gaps}." if gaps and gaps != why else ""
    if round(found.slack, 2):
        unscored = f"Unlabelled {basis.noun}s without a verdict"
        left_out += f" {unscored} widen the interval by {found.slack:.2f} each way."
    return sentence + left_out + wording.waiting_sentence(waiting)


def gaps_clause(scale: Scale, rows: Sequence[Row], noun: str, *, is_paired: bool) -> str | None:
    """Say how many traces with a consensus lack a verdict, and how many of those the raters failed."""
    if not (lacking := truth_of(r for r in rows if not (r.aligned and (r.original or not is_paired)))):
        return None
    labelled = counted(len(truth_of(rows)), f"labelled {noun}")
    clause = f"{len(lacking):,} of {labelled} {'has' if len(lacking) == 1 else 'have'} no verdict"
    failures = counted(sum(map(scale.is_negative, lacking)), "failure")
    return f"{clause} (including {failures})" if scale.negatives else clause


def before_unblinding(rows: Sequence[Row]) -> tuple[Row, ...]:
    """Return the same rows, with the labels that stood before their verdicts were opened."""
    return tuple(
        row if row.before_opening is None else replace(row, value=row.before_opening, before_opening=None)
        for row in rows
    )


def values_of(verdicts: Iterable[Verdict | None]) -> list[Value | None]:
    return [verdict.value if verdict else None for verdict in verdicts]


def paired(rows: Sequence[Row], sampling: Sampling) -> Columns:
    """Return the labels, both judges' verdicts and the sample of the rows that have all three."""
    complete = [row for row in rows if row.value is not None and row.original and row.aligned]
    before, after = given_values(r.original for r in complete), given_values(r.aligned for r in complete)
    return truth_of(complete), before, after, sampling.sample(complete)


def _comparison_key(scale: Scale, rows: Sequence[Row], basis: Basis) -> Hashable:
    answers = ((r.trace_id, r.group, r.value, *values_of((r.original, r.aligned))) for r in rows)
    return scale, scale.is_open, basis.noise, basis.sampling, basis.looks, basis.margin, tuple(answers)


@cached(LRUCache(64), _comparison_key, threading.Lock())  # A screen asks again at every redraw.
def _measured(scale: Scale, rows: Sequence[Row], basis: Basis) -> Comparison:
    columns = paired(rows, basis.sampling)
    return compare(scale, *columns, floor_for(basis.noise, len(columns[0])), basis.looks, basis.margin)
