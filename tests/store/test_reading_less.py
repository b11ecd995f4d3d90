"""What is downloaded and kept must not grow with the number of traces, or with their size."""

from dataclasses import replace

from mlflow.entities import AssessmentSource, Feedback
from mlflow.entities.trace_metrics import AggregationType, MetricAggregation, MetricViewType

import alignment
from alignment.domain.provenance import ORIGIN, Origin
from alignment.domain.records import HUMAN, Assessment
from alignment.labeling import rater_queue as rater_queue_module
from alignment.review.meetings import start_meeting
from alignment.store import index, judged_content
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.traces import load_trace_info, search
from tests.support import scenario
from tests.support.labeling import Rater, add_judge, add_numbered, stored_labels
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces


def test_a_meeting_reads_only_the_labelled_spans_and_gets_the_same_pass_rate(
    store, model, monkeypatch, tmp_path
):
    scenario.set_up(store, model, count=0)
    rows = list(scenario.rows(40, labelled=False))
    labelled = add_traces(store, rows)[:20]
    for trace_id, row in zip(labelled, rows, strict=False):
        said, drawn = scenario.expert_says(row["outputs"]), {ORIGIN: Origin.RANDOM}
        write_assessment(
            store,
            load_trace_info(store, trace_id),
            Assessment(assessment_id_for(), JUDGE, said, HUMAN, "a", metadata=drawn),
        )
    alignment.score(store, JUDGE, all_traces=True)
    loaded, load = set(), index.load_traces
    monkeypatch.setattr(index, "load_traces", lambda store, ids: loaded.update(ids) or load(store, ids))

    store.close()
    found = start_meeting(store, JUDGE).briefing.pass_rate
    assert found.judged and loaded == set(labelled)

    listed, pages = [], index.pages
    monkeypatch.setattr(index, "pages", lambda store, wanted: listed.append(wanted) or pages(store, wanted))
    monkeypatch.setattr(index.direct_sql, "is_direct", lambda store: False)
    assert start_meeting(store, JUDGE).briefing.pass_rate == found and listed == [None]
    alignment.report(store, JUDGE, tmp_path / "report.html")
    assert listed == [None, None]

    rewritten = replace(load_trace_info(store, labelled[0]), time_ms=1)
    assert judged_content._recorded(rewritten) is None

    monkeypatch.setattr(judged_content, "JUDGED_CONTENT", "as 0.2.0 stored them")
    assert start_meeting(store, JUDGE).briefing.pass_rate == found
    assert len(loaded) == len(rows)


def test_large_traces_make_a_smaller_queue_and_all_are_still_queued(store, monkeypatch):
    monkeypatch.setattr(rater_queue_module, "_PREFETCH_CHARS", 1)
    monkeypatch.setattr(rater_queue_module, "_FIRST_TASKS", 3)
    judge = add_judge(store)
    add_numbered(store, 9)
    rater = Rater(store, "rater_1", judge)
    assert 3 <= len(rater.cards) <= 5
    rater.label_all()
    assert len(stored_labels(store, judge)) == 9


def test_without_direct_sql_readiness_lists_the_traces_once(store, model, monkeypatch):
    scenario.set_up(store, model, count=5)
    listed, pages = [], index.pages
    monkeypatch.setattr(index, "pages", lambda store, wanted: listed.append(wanted) or pages(store, wanted))
    monkeypatch.setattr(index.direct_sql, "is_direct", lambda store: False)
    assert alignment.readiness(store, JUDGE).counts == {"yes": 2, "no": 3}
    add_traces(store, scenario.rows(1, start=5))
    assert alignment.readiness(store, JUDGE).counts == {"yes": 3, "no": 3}
    assert listed == [None, None]


def test_no_filter_or_count_of_mlflows_shows_that_an_expert_confirmed_a_verdict(store):
    """So through a server, only listing every scored trace finds all the labels. If this fails, use that."""
    [trace_id] = add_traces(store, scenario.rows(1, labelled=False))
    verdict = store.tracing.log_assessment(
        trace_id, Feedback(JUDGE, "yes", source=AssessmentSource("LLM_JUDGE", "m"))
    )

    def all_but_the_assessments():
        [trace] = search(store, f"feedback.{JUDGE} = 'yes'")
        counts = store.tracing.store.query_trace_metrics(
            [store.experiment_id],
            MetricViewType.ASSESSMENTS,
            "assessment_count",
            [MetricAggregation(AggregationType.COUNT)],
            ["assessment_name", "assessment_value"],
        )
        return replace(trace.info, assessments=[]), [(each.dimensions, each.values) for each in counts]

    before = all_but_the_assessments()
    label = Feedback(JUDGE, "yes", source=AssessmentSource(HUMAN, "a"), overrides=verdict.assessment_id)
    store.tracing.log_assessment(trace_id, label)
    assert before[1] and all_but_the_assessments() == before
    assert [trace.trace_id for trace in index.labelled(store, JUDGE)] == [trace_id]
