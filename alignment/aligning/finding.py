"""The finding on two judges, and its headline. Screens, commands and reports all take them from here."""

import threading
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from cachetools import LRUCache, cached

from alignment.aligning.rows import Row, has_model_labels
from alignment.aligning.sampling import Sampling
from alignment.domain.scale import Scale, Value
from alignment.domain.verdict import Verdict
from alignment.judging.noise import floor_for
from alignment.stats import wording
from alignment.stats.alpha_spending import Looks
from alignment.stats.comparison import DEFAULT_MARGIN, Comparison, Finding, compare, kappa_gain
from alignment.stats.estimate import Estimate
from alignment.stats.false_passes import ToleranceStatus, false_passes_rose
from alignment.stats.missing_verdicts import filled
from alignment.stats.noise import Noise
from alignment.stats.sample import Groups, sample_of
from alignment.stats.wording import counted

Columns = tuple[list[Value], list[Value], list[Value], Groups]

RETIRED_LABELS = "its held-out labels were retired before it was made"
_MOST_UNREACHED = 0.2


@dataclass(frozen=True)
class Basis:
    """What a finding rests on besides its rows. Only an alignment has `looks`; others allow for 25."""

    noise: Noise | None = None
    is_retired: bool = False
    sampling: Sampling = Sampling()  # noqa: RUF009  It is frozen.
    looks: Looks | None = None
    margin: float = DEFAULT_MARGIN


def compare_rows(scale: Scale, rows: Sequence[Row], basis: Basis) -> Comparison:
    """Compare both judges on the traces that have a consensus and both verdicts, and give the finding.

    The finding is inconclusive, whatever the interval says, where there is a `doubt`. The same tests apply
    to the claim that the later judge is no worse.
    """
    found = _measured(scale, rows, basis)
    if (no_worse := found.no_worse) and doubt(scale, rows, basis, -basis.margin):
        found = replace(
            found, no_worse=replace(no_worse, standing=ToleranceStatus.NOT_YET_KNOWN, more_labels=None)
        )
    if doubt(scale, rows, basis):
        return replace(found, finding=Finding.INCONCLUSIVE, more_labels=None)
    return found


def unreached_clause(sample: Groups) -> str | None:
    """Return a clause where the labels reach only a part of the pool, as after undoing an import."""
    if (strata := sample_of(sample).strata) and strata.unreached > _MOST_UNREACHED:
        return f"no label stands for {strata.unreached:.0%} of the traces until settling draws some there"
    return None


def gain_with_gaps(scale: Scale, rows: Sequence[Row], basis: Basis, *, against: bool) -> Estimate | None:
    """Return the gain with every missing verdict set `against` the later judge, or else for it."""
    labelled = [row for row in rows if row.value is not None]
    truth = [row.value for row in labelled if row.value is not None]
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
    if unreached := unreached_clause(paired(rows, basis.sampling)[3]):
        return unreached
    if not (claimed := side(found.kappa_gain)):
        return None
    has_gaps = found.aligned.n < sum(row.value is not None for row in rows)
    if has_gaps and side(gain_with_gaps(scale, rows, basis, against=claimed > 0)) != claimed:
        return gaps_clause(scale, rows, is_paired=True)
    changed = sum(row.before_opening is not None for row in rows)
    if changed and side(_measured(scale, before_unblinding(rows), basis).kappa_gain) != claimed:
        return f"the result rests on {counted(changed, 'label')} changed after the verdict was opened"
    return None


def headline_of(
    scale: Scale,
    rows: Sequence[Row],
    basis: Basis,
    *,
    names: tuple[str, str] | None = None,
    waiting: int = 0,
    noun: str = "trace",
) -> str:
    """Put the finding in words. Without `names`, the judges are an alignment's, and the rows are held out."""
    found = compare_rows(scale, rows, basis)
    why, gaps = doubt(scale, rows, basis), gaps_clause(scale, rows, is_paired=True)
    sentence = wording.finding_sentence(
        found,
        has_model_labels(rows),
        names,
        noun,
        doubt=why,
        passes_more=found.finding is Finding.BETTER
        and false_passes_rose(scale, *paired(rows, basis.sampling)),
    )
    left_out = f" {gaps}." if gaps and gaps != why else ""
    if round(found.slack, 2):
        left_out += f" Unlabelled traces without a verdict widen the interval by {found.slack:.2f} each way."
    return sentence + left_out + wording.waiting_sentence(waiting)


def gaps_clause(scale: Scale, rows: Sequence[Row], *, is_paired: bool) -> str | None:
    """Say how many traces with a consensus lack a verdict, and how many of those the raters failed."""
    labels = [row.value for row in rows if row.value is not None]
    lacking = [
        r.value for r in rows if r.value is not None and not (r.aligned and (r.original or not is_paired))
    ]
    if not lacking:
        return None
    failures = f" (including {counted(sum(map(scale.is_negative, lacking)), 'failure')})" * bool(
        scale.negatives
    )
    verb = "has" if len(lacking) == 1 else "have"
    return f"{len(lacking):,} of {counted(len(labels), 'labelled trace')} {verb} no verdict{failures}"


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
    return (
        [row.value for row in complete if row.value is not None],
        [row.original.value for row in complete if row.original],
        [row.aligned.value for row in complete if row.aligned],
        sampling.sample(complete),
    )


def _comparison_key(scale: Scale, rows: Sequence[Row], basis: Basis) -> Hashable:
    answers = ((r.trace_id, r.group, r.value, *values_of((r.original, r.aligned))) for r in rows)
    return scale, scale.is_open, basis, tuple(answers)


@cached(LRUCache(64), _comparison_key, threading.Lock())  # A screen asks again at every redraw.
def _measured(scale: Scale, rows: Sequence[Row], basis: Basis) -> Comparison:
    columns = paired(rows, basis.sampling)
    return compare(scale, *columns, floor_for(basis.noise, len(columns[0])), basis.looks, basis.margin)
