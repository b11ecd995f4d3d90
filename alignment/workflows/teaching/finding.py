"""The finding on two judges, and its headline. Screens, commands and reports all take them from here."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from alignment.labels.scale import Scale, Value
from alignment.labels.verdict import Verdict
from alignment.stats import wording
from alignment.stats.comparison import Comparison, Finding, compare, finding_of, kappa_gain
from alignment.stats.noise import Noise
from alignment.stats.wording import counted
from alignment.workflows.judging.noise import floor_for
from alignment.workflows.teaching.false_passes import false_passes_rose
from alignment.workflows.teaching.gaps import filled
from alignment.workflows.teaching.rows import Row

Columns = tuple[tuple[Value, ...], tuple[Value, ...], tuple[Value, ...], tuple[str, ...]]

RETIRED_LABELS = "its held-out labels were retired before it was made"

_compare = lru_cache(maxsize=64)(compare)  # A screen asks again at every redraw.


def compare_rows(
    scale: Scale, rows: Sequence[Row], noise: Noise | None = None, *, is_retired: bool = False
) -> Comparison:
    """Both judges' figures on the traces that have a consensus and both verdicts, and the finding.

    The finding is inconclusive, whatever the interval says, where there is a `doubt`.
    """
    found = _measured(scale, rows, noise)
    if doubt(scale, rows, noise, is_retired=is_retired):
        return replace(found, finding=Finding.INCONCLUSIVE, more_labels=None)
    return found


def doubt(scale: Scale, rows: Sequence[Row], noise: Noise | None, *, is_retired: bool) -> str | None:
    """Why these rows can give no finding, as a clause. None where they can.

    A finding must hold with every missing verdict set against it, and with the labels that stood before
    any verdict was opened.
    """
    if is_retired:
        return RETIRED_LABELS
    found = _measured(scale, rows, noise)
    if found.finding is Finding.INCONCLUSIVE:
        return None
    labelled = [row for row in rows if row.value is not None]
    if found.aligned.n < len(labelled):
        truth = [row.value for row in labelled if row.value is not None]
        is_better = found.finding is Finding.BETTER
        before = filled(scale, truth, values_of(row.original for row in labelled), right=is_better)
        after = filled(scale, truth, values_of(row.aligned for row in labelled), right=not is_better)
        groups, floor = [row.group for row in labelled], floor_for(noise, len(labelled))
        if finding_of(kappa_gain(scale, truth, before, after, groups, floor)) is not found.finding:
            return gaps_clause(scale, rows, is_paired=True)
    changed = sum(row.before_opening is not None for row in rows)
    if changed and _measured(scale, before_openings(rows), noise).finding is not found.finding:
        return f"the result rests on {counted(changed, 'label')} changed after the verdict was opened"
    return None


def headline_of(
    scale: Scale,
    rows: Sequence[Row],
    noise: Noise | None,
    *,
    is_retired: bool,
    is_model_labelled: bool,
    names: tuple[str, str] | None = None,
    waiting: int = 0,
) -> str:
    """The finding in words. Without `names`, the judges are an alignment's, and the rows are held out."""
    found = compare_rows(scale, rows, noise, is_retired=is_retired)
    why, gaps = doubt(scale, rows, noise, is_retired=is_retired), gaps_clause(scale, rows, is_paired=True)
    sentence = wording.finding_sentence(
        found,
        is_model_labelled,
        names or wording.ALIGNED_NAMES,
        "trace" if names else wording.HELD_OUT,
        doubt=why,
        passes_more=found.finding is Finding.BETTER and false_passes_rose(scale, *_paired(rows)),
    )
    left_out = f" {gaps}." if gaps and gaps != why else ""
    return sentence + left_out + wording.waiting_sentence(waiting)


def gaps_clause(scale: Scale, rows: Sequence[Row], *, is_paired: bool) -> str | None:
    """How many traces with a consensus lack a verdict, and how many of those the raters failed."""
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


def before_openings(rows: Sequence[Row]) -> tuple[Row, ...]:
    """The same rows, with the labels that stood before their verdicts were opened."""
    return tuple(
        row if row.before_opening is None else replace(row, value=row.before_opening, before_opening=None)
        for row in rows
    )


def values_of(verdicts: Iterable[Verdict | None]) -> list[Value | None]:
    return [verdict.value if verdict else None for verdict in verdicts]


def _measured(scale: Scale, rows: Sequence[Row], noise: Noise | None) -> Comparison:
    columns = _paired(rows)
    return _compare(scale, *columns, floor_for(noise, len(columns[0])))


def _paired(rows: Sequence[Row]) -> Columns:
    paired = [
        (row.value, row.original.value, row.aligned.value, row.group)
        for row in rows
        if row.value is not None and row.original and row.aligned
    ]
    truth, original, aligned, groups = zip(*paired, strict=True) if paired else ((), (), (), ())
    return truth, original, aligned, groups
