"""What must hold of every figure, on any rows."""

import dataclasses
import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from pytest import approx
from sklearn.metrics import cohen_kappa_score

from alignment.domain.scale import Kind, Scale
from alignment.stats.agreement import kappa_of
from alignment.stats.comparison import Finding, compare
from alignment.stats.estimate import Estimate
from alignment.stats.labels_needed import labels_to_settle
from alignment.stats.noise import noise
from alignment.stats.pass_rate import pass_rate
from alignment.stats.raters import rater_pairs, reliability
from alignment.stats.slices import length_bias, measure_slices
from alignment.stats.ties import Tie, tie_range

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
quick = settings(derandomize=True, max_examples=80, deadline=None, database=None)

SCALES = [Scale.pass_fail(), Scale.categories("abcd", "d"), Scale.grades(range(11)), Scale.number()]


@st.composite
def samples(draw):
    """A scale, and rows of the experts' answer, two verdicts and a group."""
    scale = draw(st.sampled_from(SCALES))
    value = st.sampled_from(scale.values) if scale.values else st.integers(-999, 999).map(lambda n: n / 10)
    group = st.integers(0, draw(st.sampled_from([0, 3, 99]))).map(str)
    size = draw(st.sampled_from([0, 1, 2, 5, 25]))
    return scale, draw(st.lists(st.tuples(value, value, value, group), min_size=size, max_size=size + 5))


def columns(rows):
    return [[row[place] for row in rows] for place in range(4)]


def everything(scale, rows):
    truth, original, aligned, groups = columns(rows)
    ratings = [{"rater_1": row[0], "rater_2": row[1]} for row in rows]
    some_labels = [None if int(row[3]) % 2 else row[0] for row in rows]
    tied = [row for row in rows if int(row[3]) % 3 == 0]
    ties = [Tie((row[0], row[1]), row[1], row[2]) for row in tied]
    slices = measure_slices(scale, truth, [original, aligned], groups, [group[0] for group in groups])
    return (
        compare(scale, truth, original, aligned, groups),
        reliability(scale, ratings, groups),
        *rater_pairs(scale, ratings, groups),
        pass_rate(scale, some_labels, aligned, groups),
        noise(scale, truth, [original, aligned], groups),
        *((each.key, each.judges, each.lost) for each in slices),
        length_bias(scale, truth, aligned, groups, [int(group) for group in groups]),
        tie_range(scale, truth, original, aligned, [*groups, *(row[3] for row in tied)], ties),
        labels_to_settle(scale, truth, [1] * len(truth), 50),
    )


def parts(result):
    yield result
    if dataclasses.is_dataclass(result):
        result = tuple(vars(result).values())
    for part in result if isinstance(result, tuple) else ():
        yield from parts(part)


def estimates(result):
    return [part for part in parts(result) if isinstance(part, Estimate)]


@quick
@given(samples(), st.randoms(use_true_random=True))
def test_results_are_plain_finite_and_the_same_in_any_order(sample, random):
    scale, rows = sample
    results = everything(scale, rows)
    assert everything(scale, random.sample(rows, len(rows))) == results
    assert all(found.low <= found.value <= found.high for found in estimates(results))
    assert not any(type(part).__module__ == "numpy" for part in parts(results))
    assert all(math.isfinite(part) for part in parts(results) if isinstance(part, float))


@quick
@given(samples(), st.sampled_from([0, 0.3]))
def test_the_finding_is_what_the_interval_says(sample, floor):
    scale, rows = sample
    truth, original, aligned, groups = columns(rows)
    found = compare(scale, truth, original, aligned, groups, floor)
    stored = TypeAdapter(type(found))
    assert stored.validate_json(stored.dump_json(found)) == found
    gain = found.kappa_gain
    assert (found.finding is Finding.BETTER) == (gain is not None and gain.low > 0)
    assert (found.finding is Finding.WORSE) == (gain is not None and gain.high < 0)
    if gain:
        assert gain.value == approx(found.aligned.kappa.value - found.original.kappa.value)
        swapped = compare(scale, truth, aligned, original, groups, floor).kappa_gain
        assert (-swapped.high, -swapped.low) == approx((gain.low, gain.high))
    same = compare(scale, truth, original, original, groups, floor)
    assert (same.finding, same.more_labels, same.mcnemar_p) == (Finding.INCONCLUSIVE, None, None)
    assert same.kappa_gain is None or same.kappa_gain.value == 0


@quick
@given(samples())
def test_repeating_rows_within_their_groups_narrows_no_interval(sample):
    scale, rows = sample
    once, thrice = everything(scale, rows), everything(scale, rows * 3)
    # Alpha's own small-sample term moves its value, and with it the part of its interval that is cut at -1.
    for before, after in zip(
        estimates((once[0], *once[2:-2])), estimates((thrice[0], *thrice[2:-2])), strict=True
    ):
        assert after.high - after.low >= before.high - before.low - 1e-6
    if once[1].alpha and thrice[1].alpha.low > -1:
        assert thrice[1].alpha.high - thrice[1].alpha.low >= once[1].alpha.high - once[1].alpha.low - 1e-6


@quick
@given(samples())
def test_kappa_is_scikit_learns(sample):
    scale, rows = sample
    truth, verdicts, _, _ = columns(rows)
    found = kappa_of(scale, truth, verdicts)
    if len({*truth, *verdicts}) < 2:
        assert found is None
    elif scale.values:
        weights = "quadratic" if scale.kind is Kind.GRADES else None
        assert found == approx(cohen_kappa_score(truth, verdicts, labels=scale.values, weights=weights))


@quick
@given(samples())
def test_ties_reach_the_extremes_of_trying_every_way(sample):
    scale, rows = sample
    if len(rows) < 25:
        return
    truth, original, aligned, groups = columns(rows)
    ties = [Tie((truth[row], truth[-row - 1]), original[row], aligned[row]) for row in range(5)]
    kappas = [
        [kappa_of(scale, [*way, *truth[5:]], verdicts) for verdicts in (original, aligned)]
        for way in itertools.product(*(tie.options for tie in ties))
    ]
    if not any(None in pair for pair in kappas):
        gains = [after - before for before, after in kappas]
        found = tie_range(scale, truth[5:], original[5:], aligned[5:], [*groups[5:], *groups[:5]], ties)
        assert [end.kappa_gain.value for end in found] == approx([min(gains), max(gains)], abs=0.005)
