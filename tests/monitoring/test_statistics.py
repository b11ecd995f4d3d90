import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.monitoring.sample import is_sampled
from alignment.stats.estimate import Rate
from alignment.stats.judge_drift import Errors, Share, chance_of_rise, corrected
from alignment.stats.pass_rate_alarm import Alarm, verdicts_to_catch
from benchmarks import alarms


def errors(false_pass, failed, false_fail, passed):
    return Errors(
        Share(Rate(false_pass, failed, None), failed), Share(Rate(false_fail, passed, None), passed)
    )


def hear(alarm, verdicts):
    """The alarm, and whether it rang after each ten verdicts."""
    rang = []
    for start in range(0, len(verdicts), 10):
        alarm = alarm.hear(verdicts[start : start + 10], 100)
        rang.append(alarm.is_ringing)
    return alarm, rang


def passing(tenths, count):
    return [n % 10 < tenths for n in range(count)]


def test_the_correction_gives_lee_and_others_example():
    found = corrected(0.4, 1000, errors(60, 200, 20, 200))
    assert (found.value, found.low, found.high) == pytest.approx((0.1667, 0.0564, 0.2627), abs=1e-4)


@pytest.mark.parametrize("known", [errors(10, 20, 10, 20), errors(15, 20, 9, 20), errors(0, 0, 1, 20)])
def test_no_correction_for_a_judge_at_chance_or_with_no_failures_labelled(known):
    assert corrected(0.5, 100, known) is None


def test_the_correction_still_covers_the_truth_after_traffic_has_shifted():
    random, covered = np.random.default_rng(0), 0
    for _ in range(500):  # Labelled when 80% passed; 50% pass now.
        known = errors(random.binomial(20, 0.2), 20, random.binomial(80, 0.05), 80)
        found = corrected(random.binomial(300, 0.5 * 0.95 + 0.5 * 0.2) / 300, 300, known)
        covered += found.low <= 0.5 <= found.high
    assert covered >= 465


def test_fishers_test_gives_the_lady_tasting_tea():
    assert chance_of_rise(4, 4, 0, 4) == pytest.approx(1 / 70)


def test_a_drop_rings_once_until_it_ends():
    alarm, rang = hear(Alarm(), passing(9, 1000))
    assert not any(rang)
    alarm, rang = hear(alarm, passing(8, 1000))
    assert rang.index(True) < 30 and all(rang[rang.index(True) :])
    assert alarm.passes / alarm.n == pytest.approx(0.9, abs=0.01)
    assert not hear(alarm, passing(9, 400))[0].is_ringing


def test_a_lasting_drop_is_seldom_taken_for_two():
    assert alarms.repeated(np.random.default_rng(0), 0.7, 20, runs=200) < 0.08


def test_a_collapse_rings_at_once():
    assert hear(Alarm(90, 100), [False] * 10)[0].is_ringing


def test_a_better_app_becomes_the_baseline_so_that_its_own_fall_rings():
    _, rang = hear(Alarm(), passing(6, 2000) + passing(9, 1000) + passing(8, 300))
    assert not any(rang[:300]) and rang[-1]


def test_a_short_baseline_asks_for_more_evidence():
    assert any(hear(Alarm(900, 1000), passing(8, 300))[1])
    assert not any(hear(Alarm(18, 20), passing(8, 300))[1])


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 40)), max_size=8))
def test_the_alarm_keeps_true_counts_however_its_verdicts_are_batched(runs):
    alarm = Alarm()
    for passed, count in runs:
        alarm = alarm.hear([passed] * count, 100)
    assert alarm == Alarm().hear([passed for passed, count in runs for _ in range(count)], 100)
    assert 0 <= alarm.passes <= alarm.n and 0 <= alarm.rang_passes <= alarm.rang_n


@pytest.mark.parametrize(("rate", "a_day"), [(0.95, 500), (0.8, 100), (0.6, 20)])
def test_the_forecast_delay_is_the_one_that_nine_simulated_runs_in_ten_keep(rate, a_day):
    delays = alarms.delays(np.random.default_rng(0), rate, a_day, steady=900, runs=500, most=600)
    assert verdicts_to_catch(rate, a_day, 1000) == pytest.approx(np.quantile(delays, 0.9), rel=0.15)


def test_the_ceilings_chain_agrees_with_a_simulated_cusum():
    cusum, random = alarms.KnownCusum.spending_one_alarm(0.7, 1800), np.random.default_rng(0)
    height, rang = np.zeros(2000), np.zeros(2000)
    for _ in range(3600):
        height = np.maximum(height + np.where(random.random(2000) < 0.7, -cusum.down, cusum.up), 0)
        rang += height >= cusum.top
        height[height >= cusum.top] = 0
    assert rang.mean() == pytest.approx(2, abs=0.12)
    peak = height
    for _ in range(300):
        height = np.maximum(height + np.where(random.random(2000) < 0.6, -cusum.down, cusum.up), 0)
        peak = np.maximum(peak, height)
    assert (peak >= cusum.top).mean() == pytest.approx(cusum.caught(), abs=0.015)


def test_a_higher_rate_keeps_the_lower_rates_sample():
    few, many, every = ({n for n in range(4000) if is_sampled(f"tr-{n}", r)} for r in (0.1, 0.5, 1))
    assert few < many and len(every) == 4000
    assert (len(few), len(many)) == pytest.approx((400, 2000), rel=0.15)
