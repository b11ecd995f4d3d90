"""The conclusions that people act on."""

import numpy as np
import pytest
from pytest import approx

from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.stats.agreement import kappa_of, measure
from alignment.stats.alt_test import alt_test
from alignment.stats.comparison import Finding, compare, finding_of, kappa_gain
from alignment.stats.estimate import rate
from alignment.stats.false_passes import ToleranceStatus, standing
from alignment.stats.mean_change import mean_change
from alignment.stats.noise import noise
from alignment.stats.pass_rate import evenly_labelled_until, pass_rate
from alignment.stats.raters import reliability
from alignment.stats.slices import MAX_SLICES, length_bias, measure_slices
from alignment.stats.ties import Tie, tie_range

SCALE = Scale.pass_fail(0, 1)


def names(n):
    return [f"trace-{row}" for row in range(n)]


def judge(passes, fails, false_fails=0, false_passes=0):
    """Verdicts on traces that the experts passed, then on those that they failed."""
    return [1] * false_fails + [0] * (passes - false_fails + false_passes) + [1] * (fails - false_passes)


def erring(truth, share, random):
    return np.where(random.random(len(truth)) < share, 1 - np.array(truth), truth).tolist()


def test_a_plain_large_win_is_better_unless_it_is_within_the_noise():
    rows = judge(63, 27), judge(63, 27, 9, 18), judge(63, 27, 6, 7), names(90)
    found = compare(SCALE, *rows)
    assert (found.original.kappa.value, found.aligned.kappa.value) == approx((0.21, 0.65), abs=0.01)
    assert (found.finding, found.more_labels) == (Finding.BETTER, None)
    noisy = compare(SCALE, *rows, noise_floor=0.5)
    assert noisy.finding is Finding.INCONCLUSIVE
    assert noisy.kappa_gain.low < 0 < noisy.more_labels


def test_catching_every_failure_beats_passing_everything_on_few_labels():
    assert compare(SCALE, judge(32, 8), [0] * 40, judge(32, 8), names(40)).finding is Finding.BETTER


def test_passing_everything_loses_although_its_accuracy_is_higher():
    found = compare(SCALE, judge(180, 20), judge(180, 20, 30, 2), [0] * 200, names(200))
    assert found.aligned.accuracy.value > found.original.accuracy.value
    assert found.finding is Finding.WORSE


def test_one_conversation_proves_nothing():
    found = compare(SCALE, judge(60, 40), [0] * 100, judge(60, 40), ["one"] * 100)
    assert (found.kappa_gain.value, found.finding) == (1, Finding.INCONCLUSIVE)


def test_an_equal_judge_seldom_wins_however_often_it_is_checked():
    random, groups, won = np.random.default_rng(0), names(500), 0
    for _ in range(200):
        truth = erring([0] * 500, 0.3, random)
        first, second = erring(truth, 0.2, random), erring(truth, 0.2, random)
        gains = (kappa_gain(SCALE, truth[:n], first[:n], second[:n], groups[:n]) for n in range(20, 501, 40))
        won += Finding.BETTER in map(finding_of, gains)
    assert won <= 10


def test_more_labels_would_likely_settle_it():
    rows = np.array([judge(70, 30), judge(70, 30, 9, 10), judge(70, 30, 7, 6)])
    n = 100 + compare(SCALE, *rows.tolist(), names(100)).more_labels
    random = np.random.default_rng(0)
    gains = [kappa_gain(SCALE, *rows[:, random.integers(100, size=n)].tolist(), names(n)) for _ in range(100)]
    assert 75 <= sum(gain.low > 0 for gain in gains) < 100


def test_ties_can_undo_a_win():
    rows = judge(63, 27), judge(63, 27, 9, 18), judge(63, 27, 6, 7), names(90)
    found = tie_range(
        SCALE, *rows[:3], [*rows[3], *(f"tie-{n}" for n in range(15))], [Tie((0, 1), 0, 1)] * 15
    )
    assert [finding_of(end.kappa_gain) for end in found] == [Finding.INCONCLUSIVE, Finding.BETTER]
    assert tie_range(SCALE, *rows, []) == ()


@pytest.mark.parametrize(
    ("count", "n", "expected"),
    [
        (0, 60, ToleranceStatus.MET),
        (0, 40, ToleranceStatus.NOT_YET_KNOWN),
        (0, 0, ToleranceStatus.NOT_YET_KNOWN),
        (8, 20, ToleranceStatus.MISSED),
    ],
)
def test_tolerable_false_passes(count, n, expected):
    assert standing(rate([row < count for row in range(n)]), 0.1) is expected


@pytest.mark.parametrize("limit", [0.1, 0.2])
def test_a_judge_exactly_at_the_limit_seldom_meets_it_however_often_it_is_checked(limit):
    """A look after every 20 failures, 25 times."""
    passed = np.random.default_rng(0).binomial(20, limit, (4000, 25)).cumsum(axis=1)
    is_met = np.zeros(len(passed), dtype=bool)
    for look, counts in enumerate(passed.T, 1):
        for count in np.unique(counts):
            if standing(rate(np.arange(20 * look) < count), limit) is ToleranceStatus.MET:
                is_met |= counts == count
    assert 0.01 < is_met.mean() <= 0.05


def test_a_change_has_an_interval_at_the_level_asked_for():
    differences, groups = [1.0, 1.0, 0.0, -1.0, 1.0] * 6, names(30)
    usual, wide = (mean_change(differences, groups, z=z) for z in (1.96, 2.576))
    assert wide.value == usual.value and wide.low < 0 < usual.low


def test_the_noise_floor_is_what_two_runs_seldom_differ_by():
    truth, random = judge(210, 90), np.random.default_rng(0)
    usual = erring(truth, 0.15, random)
    runs = [erring(usual, 0.05, random) for _ in range(1000)]
    kappas = np.array([kappa_of(SCALE, truth, run) for run in runs])
    floors = [noise(SCALE, truth, runs[start : start + 3], names(300)).floor for start in range(0, 60, 3)]
    seldom = np.quantile(abs(kappas[1:] - kappas[:-1]), 0.95)
    assert np.median(floors) == approx(seldom, rel=0.2)
    assert min(floors) > 0.7 * seldom
    steady = noise(SCALE, truth, [usual, usual], names(300))
    assert (steady.flips.count, steady.floor) == (0, 0)


def test_a_gain_in_the_mean_does_not_hide_a_slice_that_lost():
    truth = judge(150, 150) + judge(25, 25) + judge(20, 0)
    original = judge(150, 150, 60, 60) + judge(25, 25) + judge(20, 0)
    aligned = judge(150, 150) + judge(25, 25, 10, 10) + judge(20, 0, 12)
    rows, keys = (
        (truth, original, aligned, names(370)),
        ["billing"] * 300 + ["legal"] * 50 + ["greeting"] * 20,
    )
    assert compare(SCALE, *rows).finding is Finding.BETTER
    found = [
        (part.key, len(part.rows), part.lost)
        for part in measure_slices(SCALE, truth, rows[1:3], rows[3], keys)
    ]
    assert found == [("billing", 300, False), ("legal", 50, True), ("greeting", 20, True)]


def test_rare_and_missing_keys_share_one_slice():
    found = measure_slices(SCALE, judge(60, 40), [judge(60, 40)], names(100), [*names(90), *[None] * 10])
    assert len(found) == MAX_SLICES + 1
    assert (found[-1].key, found[-1].judges[0].n) == (None, 100 - MAX_SLICES)


@pytest.mark.parametrize("scale", [Scale.pass_fail(1, 0), Scale.grades(range(2)), Scale.number()])
def test_only_a_taste_for_length_beyond_the_experts_is_flagged(scale):
    random = np.random.default_rng(0)
    lengths = random.integers(50, 2000, 400)
    truth = (lengths + random.normal(0, 600, 400) > 1000).astype(int).tolist()

    def bias(verdicts):
        return length_bias(scale, truth, verdicts, names(400), lengths.tolist())

    assert bias((lengths > 1000).astype(int).tolist()).rewards_length
    assert not bias(erring(truth, 0.2, random)).rewards_length
    assert bias(truth).correlation is None


def test_a_useless_judge_leaves_the_labels_own_pass_rate():
    found = pass_rate(SCALE, judge(30, 20) + [None] * 500, [0] * 550, names(550))
    assert (found.judged.estimate.value, found.corrected.value) == (1, 0.6)
    assert pass_rate(SCALE, [None] * 5, [0] * 5, names(5)).corrected is None
    assert pass_rate(Scale.number(), [1.0], [1.0], names(1)) is None


def test_raters_are_too_far_apart_only_on_enough_evidence():
    ratings = [{"rater_1": a, "rater_2": b} for a, b in [(0, 0), (0, 1), (1, 1), (0, 0)]]
    assert not reliability(SCALE, ratings, names(4)).too_low
    assert reliability(SCALE, ratings * 50, names(200)).too_low
    assert reliability(SCALE, [{"rater_1": 0}, {"rater_1": 1}], names(2)).alpha is None


def test_the_alt_test_is_not_passed_on_copies_of_a_few_traces():
    ratings = [{"rater_1": 0, "rater_2": 0}] * 8
    verdicts = judge(8, 0, false_fails=1)
    assert alt_test(SCALE, ratings, verdicts, names(8)) is None
    assert alt_test(SCALE, ratings * 30, verdicts * 30, names(240)).passed
    copies = alt_test(SCALE, ratings * 30, verdicts * 30, names(8) * 30)
    assert (copies.winning_rate, copies.passed) == (1, False)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: measure(SCALE, [0], ["maybe"], ["a"]), "'maybe' is not on the scale"),
        (lambda: measure(Scale.number(), [0], [float("nan")], ["a"]), "nan is not on the scale"),
        (lambda: measure(SCALE, [0, 1], [0], ["a", "b"]), "one entry for each trace"),
        (lambda: noise(SCALE, [0], [[0]], ["a"]), "two runs"),
        (lambda: alt_test(SCALE, [], [], [], epsilon=-1), "between 0 and 1"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(SamepageError, match=cause):
        call()


@pytest.mark.parametrize(("newer", "share_covered"), [(1, (0, 0)), (50, (0, 0)), (200, (0.9, 1))])
def test_newer_traces_count_once_they_are_labelled_like_the_old(newer, share_covered):
    """1,000 traces get 100 labels at time 1,000. Then 2,000 more come, and get theirs at time 4,000."""
    rng = np.random.default_rng(0)
    old, new = np.arange(1000), np.arange(2000, 4000)
    covered = [
        evenly_labelled_until(
            [*old, *new],
            [*rng.choice(old, 100, replace=False), *rng.choice(new, newer, replace=False)],
            [1000] * 100 + [4000] * newer,
        )
        for _ in range(50)
    ]
    assert set(covered) <= {1000, 4000}
    assert share_covered[0] <= covered.count(4000) / 50 <= share_covered[1]
