"""Figures against values from the literature, worked out by hand, or given by other libraries."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from alignment.domain.scale import Scale
from alignment.stats.agreement import kappa_of, measure
from alignment.stats.alt_test import alt_test
from alignment.stats.comparison import compare
from alignment.stats.estimate import rate
from alignment.stats.pass_rate import pass_rate
from alignment.stats.raters import reliability

PASS_FAIL = Scale.pass_fail(0, 1)


def apart(n):
    return [str(row) for row in range(n)]


def from_table(table):
    pairs = [cell for cell, count in np.ndenumerate(table) for _ in range(count)]
    return [row for row, _ in pairs], [column for _, column in pairs], apart(len(pairs))


@pytest.mark.parametrize(
    ("count", "n", "low", "high"), [(81, 263, 0.2553, 0.3662), (0, 20, 0, 0.1611), (1, 29, 0.0061, 0.1718)]
)
def test_wilson_intervals_of_newcombe(count, n, low, high):
    hits = [row < count for row in range(n)]
    for found in (rate(hits).estimate, rate(hits, apart(n)).estimate):
        assert (found.value, found.low, found.high) == approx((count / n, low, high), abs=5e-5)


@pytest.mark.parametrize(("count", "n"), [(0, 1), (1, 4), (19, 19)])
def test_fewer_than_twenty_traces_get_the_exact_interval(count, n):
    found = rate([row < count for row in range(n)]).estimate
    assert (found.low, found.high) == approx(tuple(stats.binomtest(count, n).proportion_ci()))


def lowest_coverage(n):
    intervals = [rate([row < count for row in range(n)]).estimate for count in range(n + 1)]
    low, high = np.array([(found.low, found.high) for found in intervals]).T
    # Closer to 0 or 1, the published interval for a single event misses more often.
    shares = np.linspace(0.18 / n, 1 - 0.18 / n, 499)[:, None]
    held = stats.binom.pmf(np.arange(n + 1), n, shares) * ((low <= shares) & (shares <= high))
    return held.sum(axis=1).min()


def test_exact_coverage_of_a_share():
    assert min(lowest_coverage(n) for n in [*range(1, 60), 100, 500]) >= 0.918


def test_kappa_of_the_sas_example():
    table = [[0, 4, 1], [0, 8, 0], [0, 1, 5]]
    nominal = measure(Scale.categories(range(3)), *from_table(table))
    assert nominal.kappa.value == approx(0.4842, abs=5e-5)
    assert nominal.kappa.low < 0.2137 < 0.7547 < nominal.kappa.high  # SAS's interval is for large samples.
    assert nominal.confusion == tuple(map(tuple, table))
    assert [(r.count, r.n) for r in nominal.recall] == [(0, 5), (8, 8), (5, 6)]
    assert [(r.count, r.n) for r in nominal.precision] == [(0, 0), (8, 13), (5, 6)]
    assert nominal.false_pass.n == nominal.false_fail.n == 0
    graded = measure(Scale.grades(range(3)), *from_table(table))
    assert graded.kappa.value == approx(0.4502, abs=5e-5)
    assert graded.mean_error.value == approx(7 / 19)


def test_high_agreement_on_skewed_labels_is_no_skill():
    found = measure(PASS_FAIL, *from_table([[118, 5], [2, 0]]))
    assert (found.accuracy.value, found.kappa.value) == approx((0.944, -0.023), abs=5e-4)
    assert (found.baseline.count, found.baseline.n) == (123, 125)
    assert (found.false_pass.count, found.false_pass.n) == (2, 2)
    assert (found.false_fail.count, found.false_fail.n) == (5, 123)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_numbers_get_lins_concordance(offset):
    x, noise = np.random.default_rng(0).normal(size=(2, 80))
    y = x + noise + 0.5
    lin = 2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)
    found = measure(Scale.number(), list(x + offset), list(y + offset), apart(80))
    assert found.kappa.value == approx(lin) == kappa_of(Scale.number(), list(x), list(y))
    assert found.rank_correlation.value == approx(stats.spearmanr(x, y).statistic)
    assert found.mean_error.value == approx(abs(x - y).mean())
    assert found.confusion == found.recall == ()


@pytest.mark.parametrize(
    ("scale", "alpha"),
    [(Scale.categories(range(1, 6)), 0.743), (Scale.grades(range(1, 6)), 0.815), (Scale.number(), 0.849)],
)
def test_alpha_of_krippendorffs_example(scale, alpha):
    raters = {"A": "123321412...", "B": "1233224125.3", "C": ".3332342251.", "D": "12332441251."}
    ratings = [
        {name: int(row[unit]) for name, row in raters.items() if row[unit] != "."} for unit in range(12)
    ]
    found = reliability(scale, ratings, apart(12))
    assert (found.n, found.alpha.value) == (11, approx(alpha, abs=5e-4))


@pytest.mark.parametrize(("table", "p"), [([[1, 1], [7, 12]], 0.0703), ([[5, 0], [6, 0]], 0.03125)])
def test_exact_mcnemar(table, p):
    original, aligned, groups = from_table(table)
    found = compare(PASS_FAIL, [0] * len(groups), original, aligned, groups)
    assert (found.fixed, found.broken) == (table[1][0], table[0][1])
    assert found.mcnemar_p == approx(p, abs=5e-5)


def test_prediction_powered_pass_rate():
    truth, verdicts, _ = from_table([[60, 5], [10, 25]])
    found = pass_rate(PASS_FAIL, truth + [None] * 1000, verdicts + [0] * 750 + [1] * 250, apart(1100))
    assert found.corrected.value == approx(0.6847, abs=5e-5)
    # The large-sample interval, which ours widens and skews a little.
    assert (found.corrected.low, found.corrected.high) == approx((0.6123, 0.7571), abs=0.01)
    assert (found.judged.count, found.labelled.count) == (820, 65)


@pytest.mark.parametrize("skill", [0.55, 0.62, 0.66, 0.7, 0.9])
def test_alt_test_decides_as_scipys_t_test_and_correction_do(skill):
    random = np.random.default_rng(1)
    truth = random.integers(2, size=90)
    answers = np.where(random.random((5, 90)) < np.linspace(0.7, 0.95, 5)[:, None], truth, 1 - truth)
    judge = np.where(random.random(90) < skill, truth, 1 - truth)
    p_values = []
    for rater, own in enumerate(answers):
        others = np.delete(answers, rater, axis=0)
        lead = np.sign((others == own).mean(axis=0) - (others == judge).mean(axis=0))
        p_values.append(stats.ttest_1samp(lead, 0.2, alternative="less").pvalue)
    won = stats.false_discovery_control(p_values, method="by") <= 0.05
    ratings = [dict(zip("abcde", row, strict=True)) for row in answers.T.tolist()]
    found = alt_test(PASS_FAIL, ratings, judge.tolist(), apart(90))
    assert [contest.won for contest in found.contests] == won.tolist()
    assert (found.winning_rate, found.passed) == (won.mean(), won.mean() >= 0.5)
