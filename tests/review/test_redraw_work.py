"""A redraw does not repeat work that nothing has changed, and follows what has."""

from dataclasses import replace

import alignment
from alignment.judging.judges import evidence_for, find_judge
from alignment.store.trace_index import TraceIndex
from tests.support import scenario
from tests.support.settling import open_finding


def test_labels_are_sorted_again_only_after_a_change(store, model):
    trace_id, *_ = scenario.set_up(store, model, 6)
    judge = find_judge(store, scenario.JUDGE)
    first = evidence_for(store, judge)
    assert evidence_for(store, judge) is first
    opened = replace(judge, question=replace(judge.question, scale=replace(judge.scale, is_open=True)))
    assert evidence_for(store, opened).question.scale.is_open

    alignment.save_label(store, judge, trace_id, "rater_2", "no")
    assert not first.unresolved
    assert [item.trace_id for item in evidence_for(store, judge).unresolved] == [trace_id]


def test_the_forecast_of_settling_does_not_list_the_traces_at_each_redraw(store, model, monkeypatch):
    _, found = open_finding(store, model, 97)
    forecast = alignment.forecast_settle(store, found.run_id)
    monkeypatch.delattr(TraceIndex, "everything")
    assert forecast.calls and alignment.forecast_settle(replace(store, max_age=600), found.run_id) == forecast
