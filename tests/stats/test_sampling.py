"""Figures on labels that were drawn with unequal chances, and the price of looking again."""

import numpy as np
import pytest
from pytest import approx
from scipy.stats import multivariate_normal, norm

from alignment.domain.scale import Scale
from alignment.stats.agreement import measure
from alignment.stats.alpha_spending import AT_FIRST_LOOK, FALSE_WINS_BY_CANDIDATE, Look, Looks
from alignment.stats.comparison import Finding, compare, finding_of
from alignment.stats.false_passes import ToleranceStatus
from alignment.stats.pool import UNSCORED, Cuts, Pool, weighted_sample
from alignment.stats.raters import reliability
from alignment.stats.sample import Sample
from alignment.stats.settling import Allocation, Goal
from alignment.stats.slices import measure_slices
from benchmarks.coverage import SCALES, Population
from benchmarks.settling import START, Pair, Team, Traffic

SCALE = Scale.pass_fail(0, 1)


def drawn_by_verdict(passed=(950, 50), failed=(200, 800), pool=(8000, 2000)):
    """Labels (passes, failures) among the traces that the judge passed and failed, from a larger pool."""
    verdicts = np.repeat([0, 1], pool)
    rows = np.concatenate((np.arange(sum(passed)), pool[0] + np.arange(sum(failed))))
    places = (np.concatenate([np.arange(size) / size for size in pool]) + verdicts * 1e-9).astype(float)
    order, drawn = places.argsort(), np.isin(np.arange(len(places)), rows)
    strata = 3 * verdicts
    found = Pool(places[order], order, strata[order], drawn[order])
    truth = np.repeat([0, 1, 0, 1], (*passed, *failed)).tolist()
    return truth, verdicts[rows].tolist(), weighted_sample([found], places[rows], rows, strata[rows])


def test_weights_restore_the_figures_of_the_traffic():
    truth, verdicts, sample = drawn_by_verdict()
    found = measure(SCALE, truth, verdicts, sample)
    # The traffic is 7,600 and 400 where the judge passes, and 400 and 1,600 where it fails.
    assert (found.accuracy.value, found.kappa.value) == approx((0.92, 0.75))
    assert (found.false_pass.estimate.value, found.false_fail.estimate.value) == approx((0.2, 0.05))
    assert (found.false_pass.count, found.false_pass.n, found.false_pass.weighted) == (50, 850, True)
    assert found.baseline.estimate.value == approx(0.8)
    assert found.confusion == ((1520, 80), (80, 320))
    assert measure_slices(SCALE, truth, [verdicts], sample, ["all"] * 2000)[0].judges[
        0
    ].kappa.value == approx(0.75)
    ratings = [{"a": label, "b": verdict} for label, verdict in zip(truth, verdicts, strict=True)]
    assert reliability(SCALE, ratings, sample).alpha.value == approx(0.75, abs=0.001)


def test_many_failures_where_the_judge_fails_say_nothing_of_false_passes():
    truth, verdicts, sample = drawn_by_verdict(passed=(20, 0), failed=(0, 100))
    false_pass = measure(SCALE, truth, verdicts, sample).false_pass
    # Each of the 20 stands for 400 traces, so one failure among them would be a sixth of all failures.
    assert (false_pass.count, false_pass.n, false_pass.estimate.value) == (0, 100, 0)
    assert false_pass.estimate.high > 0.3


def test_the_interval_holds_the_pools_own_error():
    def width(pool):
        truth, verdicts, sample = drawn_by_verdict((100, 0), (100, 0), pool)
        found = measure(SCALE, truth, verdicts, sample).accuracy
        return found.high - found.low

    assert width((100, 100)) == approx(2 * 1.96 * (0.25 / 200) ** 0.5, rel=0.1)
    assert width((10_000, 10_000)) < width((100, 100)) / 3


def test_a_few_errors_in_the_pool_widen_the_gain_by_their_worst_case_alone():
    def compared(errors):
        before = np.tile([0] * 7 + [1] * 3, 100)
        after = np.tile([0] * 6 + [1] * 4, 100)
        places, rows = np.arange(1000) / 1000, np.arange(400)
        strata = Cuts().strata(SCALE, before, after)
        strata[1000 - errors :] = UNSCORED
        pool = Pool(places, np.arange(1000), strata, places < 0.4)
        sample = weighted_sample([pool], places[rows], rows, strata[rows])
        return compare(SCALE, *(each[rows].tolist() for each in (after, before, after)), sample)

    clean, found = compared(0), compared(40)
    assert found.finding is Finding.BETTER and (clean.slack, found.slack) == approx((0, 0.09), abs=0.015)
    assert found.kappa_gain.low == approx(clean.kappa_gain.low - found.slack, abs=0.005)


@pytest.mark.parametrize("name", SCALES)
def test_equal_weights_change_no_value(name):
    population = Population(*SCALES[name], grouped=True, seed=[0])
    rows, groups = population.draw(80)
    columns = [
        column[rows].tolist() for column in (population.truth, population.judge(0.4), population.judge(0.7))
    ]
    plain = compare(population.scale, *columns, groups)
    weighted = compare(population.scale, *columns, Sample(np.array(groups, dtype=int), np.full(80, 7.0)))
    assert vars(weighted.kappa_gain) == approx(vars(plain.kappa_gain))
    assert weighted.aligned.confusion == plain.aligned.confusion


def test_two_looks_spend_what_the_normal_distribution_says():
    first, second = Look(100, 0.1), Look(300, 0.05)
    early, late = Looks().z(first), Looks((first,)).z(second)
    share = FALSE_WINS_BY_CANDIDATE[0]
    assert norm.sf(early) == approx(share * AT_FIRST_LOOK)
    crossed = 1 - multivariate_normal.cdf([early, late], cov=[[1, 0.5], [0.5, 1]], abseps=1e-7)
    assert crossed == approx(share * (1 - (1 - AT_FIRST_LOOK) / 2), rel=0.01)


def test_only_real_looks_and_candidates_are_paid_for():
    looks = tuple(Look(n, n**-0.5) for n in range(100, 500, 10))
    now = Look(500, 500**-0.5)
    assert Looks().z(looks[0]) == Looks(looks[:1]).z(looks[0]) < 2.576
    assert Looks(looks[:1]).z(now) < Looks(looks).z(now) < Looks(looks, candidate=2).z(now)
    assert sum(FALSE_WINS_BY_CANDIDATE) <= 0.05


def test_a_cheaper_judge_can_be_no_worse_without_being_better():
    truth = [0, 1] * 300
    old, new = (
        [1 - label if n % 30 in wrong else label for n, label in enumerate(truth)]
        for wrong in ((0, 1), (2, 3))
    )
    groups = list(map(str, range(600)))
    found = compare(SCALE, truth, old, new, groups, looks=Looks())
    assert (found.finding, found.no_worse.standing) == (Finding.INCONCLUSIVE, ToleranceStatus.MET)
    strict = compare(SCALE, truth, old, new, groups, looks=Looks(), margin=0.02).no_worse
    assert strict.standing is ToleranceStatus.NOT_YET_KNOWN and strict.more_labels > 0
    assert compare(SCALE, truth, truth, new, groups, margin=0.02).no_worse.standing is ToleranceStatus.MISSED


def test_a_list_is_mostly_where_the_judges_differ_and_stops_where_they_run_out():
    random = np.random.default_rng(0)
    truth = (random.random(1000) < 0.4).astype(float)
    verdicts = np.array([np.where(random.random(1000) < wrong, 1 - truth, truth) for wrong in (0.12, 0.05)])

    def listed(size):
        labelled, cuts = np.vstack((truth, verdicts))[:, :100], Cuts()
        pool = Pool(
            np.arange(size), np.arange(size), cuts.strata(SCALE, *verdicts[:, :size]), np.zeros(size, bool)
        )
        allocation = Allocation.of(SCALE, Goal.BETTER, cuts, labelled, None, verdicts[:, :size])
        return allocation.draw(pool, np.arange(size) >= 100, None)

    differ = verdicts[0] != verdicts[1]
    assert len(set(listed(1000))) == 40 and differ[listed(1000)].mean() > 0.8
    assert set(np.flatnonzero(differ[:140])[differ[:100].sum() :]) <= set(listed(140))
    assert len(listed(140)) < 20


def test_labels_drawn_for_one_candidate_measure_the_next_without_bias():
    population = Population(*SCALES["pass/fail 50:50"], grouped=False, seed=[1])
    traffic, random = Traffic(SCALE, population.truth, population.sizes), np.random.default_rng(1)
    original, first, second = population.judge(0.5, -0.3), population.judge(0.55, 0.3), population.judge(0.7)
    gains, unweighted = [], []
    for _ in range(30):
        team = Team(traffic, random, 3000)
        *_, (spent, _) = team.settle(original, first, 160)
        assert team.labelled.sum() > START + 0.85 * spent
        *_, (_, gain) = team.settle(original, second, 40, candidate=2)
        gains.append(gain.kappa_gain)
        rows = team.rows[team.labelled]
        plain = Traffic(SCALE, population.truth[rows], population.sizes)
        unweighted.append(plain.kappa(second[rows]) - plain.kappa(original[rows]))
    true = Pair("", traffic, original, second).gain
    assert np.mean([each.value for each in gains]) == approx(true, abs=0.035)
    assert np.mean(unweighted) > true + 0.08
    assert sum(each.low <= true <= each.high for each in gains) >= 28
    assert Finding.WORSE not in map(finding_of, gains)
