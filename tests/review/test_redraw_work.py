"""A redraw does not repeat work that nothing has changed, and follows what has."""

from dataclasses import replace

import alignment
from alignment.domain.sides import Side, side_of
from alignment.judging.judges import evidence_for, find_judge
from alignment.review.settling_pool import own_pool
from alignment.review.traffic import list_units
from alignment.store import direct_sql, index
from alignment.store.trace_index import TraceIndex
from tests.support import scenario
from tests.support.settling import open_finding
from tests.support.steps import learner
from tests.support.traces import add_traces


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


def test_settling_reads_the_labels_once_and_its_forecast_lists_no_traces_at_a_redraw(
    store, model, monkeypatch
):
    _, found = open_finding(store, model, 97)
    forecast = alignment.forecast_settle(store, found.run_id)
    with monkeypatch.context() as patch:
        patch.delattr(TraceIndex, "everything")
        assert (
            forecast.calls
            and alignment.forecast_settle(replace(store, max_age=600), found.run_id) == forecast
        )

    reads, assessed = [], direct_sql.assessed
    monkeypatch.setattr(direct_sql, "assessed", lambda *given: reads.append(given) or assessed(*given))
    alignment.set_margin(store, scenario.JUDGE, 0.9)
    for call in (
        lambda: alignment.standings(store),
        lambda: alignment.load_alignment(store, found.run_id),
        lambda: alignment.settle(store, found.run_id, until="no-worse"),
    ):
        reads.clear()
        call()
        assert len(reads) == 1


def test_a_repeated_forecast_for_a_judge_of_steps_counts_only_new_traffic(store, model):
    def add(start, count):
        numbers = range(start, start + count)
        add_traces(
            store,
            ({"inputs": n, "outputs": "A", "passages": [f"Delivery {n}", f"Careers {n}"]} for n in numbers),
        )

    model.answer = learner
    add(0, 30)
    draft = alignment.draft_judge("useful", "Is it useful?", each="passage", model="openai:/m")
    judge = alignment.create_judge(store, draft)
    steps = list_units(store, index.trace_infos(store), judge.reads)
    for step in [each for each in steps if side_of(each) is Side.HELD_OUT][:4]:
        alignment.save_label(
            store, judge, step.trace_id, "ann", "yes" if step.trace_id.endswith("/1") else "no"
        )
    found = alignment.edit_prompt(store, judge, alignment.Edit(add=[scenario.RULE]))
    assert "4 held-out passages" in found.headline
    assert alignment.settle(store, found.run_id).traces

    assert own_pool(alignment.load_alignment(store, found.run_id)).traffic == len(steps) == 60
    assert alignment.forecast_settle(store, found.run_id).calls == 0
    add(30, 20)
    assert 0 < alignment.forecast_settle(store, found.run_id).calls <= 40
