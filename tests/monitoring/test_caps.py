"""A monitor's passes and the noise floor stop at a cap."""

import pytest

from alignment import (
    Cap,
    SamepageError,
    check_monitor,
    measure_noise,
    open_alerts,
    start_monitor,
    stop_monitor,
)
from alignment.domain.sides import Side
from alignment.judges.usage import CapReached
from alignment.judging.noise import NOISE, measured_noise
from alignment.store import runs
from tests.support.live import GOOD, JUDGE, add_judge, traffic


@pytest.fixture
def judge(store, model):
    judge = add_judge(store, model)
    traffic(store, [GOOD] * 3, 600, side=Side.HELD_OUT, labelled=True)
    return judge


def test_a_pass_counts_its_baseline_toward_the_cap_and_the_next_goes_on(store, model, judge):
    traffic(store, [GOOD] * 5)
    assert repr(start_monitor(store, judge, 1)) == "Monitor('polite', sample_rate=1, platform=None)"
    with pytest.raises(SamepageError, match="No price is known"):
        check_monitor(store, judge, cap=Cap(dollars=1))
    with pytest.raises(CapReached, match="cap of 8 calls"):
        check_monitor(store, judge, cap=Cap(calls=8))
    assert len(model.requests) == 8 and not open_alerts(store, judge)
    checked = check_monitor(store, judge)
    assert (checked.scored, checked.verdicts, len(model.requests)) == (3, 5, 2 * 3 + 5)
    stop_monitor(store, judge)


def test_the_command_has_one_cap_for_all_its_passes(store, model, judge, samepage, monkeypatch):
    monkeypatch.setattr("alignment.cli.monitoring.sleep", lambda seconds: traffic(store, [GOOD] * 2))
    assert "cap of 9 calls" in samepage("monitor", JUDGE, "--sample-rate", 1, "--max-calls", 9, status=1)
    assert len(model.requests) == 9


def test_the_noise_floor_spends_nothing_under_too_few_calls_and_stores_no_part(
    store, model, judge, monkeypatch
):
    monkeypatch.setenv("SAMEPAGE_CONCURRENCY", "1")
    with pytest.raises(SamepageError, match="takes 9 calls"):
        measure_noise(store, judge, cap=Cap(calls=8))
    assert not model.requests
    with pytest.raises(CapReached, match="not kept"):
        measure_noise(store, judge, cap=Cap(tokens=1))
    [stopped] = runs.find(store, NOISE)
    assert (stopped.status, runs.usage_of(stopped).calls) == ("KILLED", 1)
    assert measured_noise(store, JUDGE, judge.live.definition.digest) is None
    assert len(repr(measure_noise(store, judge, cap=Cap(calls=9)))) < 400
