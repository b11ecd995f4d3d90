"""The baseline allows for how its labels were drawn."""

import pytest

from alignment import check_monitor, save_label, start_monitor
from alignment.aligning import sampling
from alignment.domain.provenance import ORIGIN, Origin
from alignment.domain.sides import Side
from alignment.monitoring.settings import monitors
from alignment.monitoring.state import baseline_of
from alignment.stats.judge_drift import Share
from alignment.stats.pool import Cuts
from alignment.store import runs
from tests.support.live import CURT, GOOD, JUDGE, RUDE, add_judge, failing, traffic


def test_labels_drawn_where_judges_differ_do_not_inflate_the_error_rates(store, model):
    judge = add_judge(store, model)
    model.answer = failing(RUDE, CURT)  # It fails a tenth of what the experts pass.
    pool = traffic(store, [GOOD] * 90 + [CURT] * 10 + [RUDE] * 10, 30 * 24 * 60, side=Side.HELD_OUT)
    in_order = sorted(pool, key=sampling.place_of)
    drawn = [each for reply in (GOOD, CURT, RUDE) for each in [t for t in in_order if pool[t] == reply][:10]]
    yes, no = judge.scale.rank("yes"), judge.scale.rank("no")
    ranks = {GOOD: (yes, yes), CURT: (no, yes), RUDE: (no, no)}
    pooled = {t: sampling.Pooled(sampling.place_of(t), n, ranks[pool[t]]) for n, t in enumerate(pool)}
    scored = sampling.ScoredPool("", ("a", "b"), Cuts(yes), judge.scale, pooled, frozenset(drawn))
    sampling.save_pool(store, runs.start(store, sampling.SETTLING, JUDGE, "Settling"), scored)
    picked = traffic(store, [CURT] * 3, 30 * 24 * 60, side=Side.HELD_OUT)
    for origin, trace_ids in ((Origin.SETTLE, drawn), (Origin.ALERT, picked)):
        for each in trace_ids:
            answer = "no" if pool.get(each) == RUDE else "yes"
            save_label(store, judge, each, "rater_1", answer, metadata={ORIGIN: origin.value})

    start_monitor(store, JUDGE, 1)
    check_monitor(store, JUDGE)
    baseline = baseline_of(monitors(store)[JUDGE], 1)
    false_fail = baseline.errors.false_fail
    assert (false_fail.rate.count, false_fail.rate.n) == (10, 20)
    assert (false_fail.value, baseline.judged.value) == pytest.approx((10 / 100, 90 / 110))
    # Against an unweighted half, a rise to a half would look like no change.
    assert Share.of([True, False] * 50, [str(n) for n in range(100)]).chance_given(false_fail) < 0.05
