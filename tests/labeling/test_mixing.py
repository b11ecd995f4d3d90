from hypothesis import given
from hypothesis import strategies as st

from alignment.domain.records import TraceInfo
from alignment.labeling.session_plan import WEEK_MS, LabelingSession, SessionPlan
from alignment.labeling.trace_order import Pick, Priorities, shuffle_sides, with_second_opinions


def picks(prefix, count):
    return [Pick(TraceInfo(trace_id=f"{prefix}{n}"), ("helpful",)) for n in range(count)]


@given(st.integers(0, 30), st.integers(0, 30), st.text(max_size=5))
def test_mixing_keeps_each_sides_order_and_the_balance(held, taught, rater):
    held_out, teach = picks("h", held), picks("t", taught)
    mixed = shuffle_sides(held_out, teach, rater)
    assert [pick for pick in mixed if pick in held_out] == held_out
    assert [pick for pick in mixed if pick in teach] == teach
    for end in range(0, 2 * min(held, taught) + 1, 2):
        assert sum(pick in teach for pick in mixed[:end]) == end // 2


def test_the_place_in_the_queue_does_not_tell_the_side():
    mixed = shuffle_sides(picks("h", 200), picks("t", 200), "rater_1")
    assert 80 < sum(pick.trace_id.startswith("h") for pick in mixed[::2]) < 120


def test_no_held_out_trace_is_kept_waiting_by_frequent_refills():
    for waiting in picks("h", 50):
        firsts = [shuffle_sides([waiting], [rival], "rater_1")[0] for rival in picks("t", 40)]
        assert firsts.count(waiting) >= 10


@given(st.integers(0, 50), st.integers(0, 50), st.integers(0, 20))
def test_second_opinions_reach_the_overlap_and_never_pass_it(assigned, fresh, twentieths):
    second = picks("s", 100)
    selection = list(
        with_second_opinions(picks("f", fresh), second, Priorities(assigned=assigned), twentieths / 20)
    )
    for end in range(len(selection) + 1):
        doubled = sum(pick in second for pick in selection[:end])
        assert 20 * doubled <= twentieths * (assigned + end - doubled)
    assert len(selection) - fresh == twentieths * (assigned + fresh) // 20


def test_only_a_weekly_session_starts_its_count_again():
    weekly, once = (
        LabelingSession("id", SessionPlan("Name", (), (), weekly=flag), started_ms=5)
        for flag in (True, False)
    )
    assert [weekly.round_start(now) for now in (4, WEEK_MS + 4, 2 * WEEK_MS + 9)] == [0, 0, 2 * WEEK_MS + 5]
    assert once.round_start(3 * WEEK_MS) == 0
