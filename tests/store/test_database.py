"""Commands ask the database which traces people have answered, and get what a full reading would give."""

from dataclasses import replace

from alignment.domain.flags import FLAG_NAME
from alignment.domain.records import EVALUATION_TAG, HUMAN, LLM_JUDGE, Assessment
from alignment.store import connection, direct_sql, index, trace_index
from alignment.store.assessments import assessment_id_for, to_mlflow_assessment
from alignment.store.connection import connect
from alignment.store.traces import load_cases
from tests.support import scenario
from tests.support.traces import add_traces

NAME = "it's :odd%"
LABEL = Assessment("", NAME, "no", HUMAN, "rater_1")
NOTES = [
    LABEL,
    replace(LABEL, source_type="CODE"),
    replace(LABEL, source_type=LLM_JUDGE),
    replace(LABEL, is_expectation=True),
    replace(LABEL, name="other"),
    replace(LABEL, name="other", source_type="CODE"),
    replace(LABEL, name="other", is_expectation=True),
    replace(LABEL, name=FLAG_NAME, source_type="CODE"),
]


def note_each(store, tags=None):
    ids = add_traces(store, [row | {"tags": tags or {}} for row in scenario.rows(len(NOTES), labelled=False)])
    notes = [to_mlflow_assessment(replace(note, id=assessment_id_for())) for note in NOTES]
    return [store.tracing.log_assessment(each, note) for each, note in zip(ids, notes, strict=True)]


def answers(store):
    return index.labelled(store, NAME), index.answered(store, NAME), index.with_expectations(store)


def test_the_answers_are_those_of_a_full_reading_also_after_deletions(store, monkeypatch):
    monkeypatch.setattr(index, "PAGE", 3)
    notes = note_each(store)
    note_each(store, {EVALUATION_TAG: "true"})
    note_each(connect(store.uri, f"beside {store.experiment_name}", create=True))

    def in_full():
        with monkeypatch.context() as patch:
            patch.setattr(direct_sql, "is_direct", lambda store: False)
            patch.setattr(connection, "_states", {})
            return answers(store)

    assert answers(store) == in_full()
    assert list(map(len, answers(store))) == [3, 7, 2]
    assert trace_index.trace_index_of(store).size == 8  # The rest were not read.
    store.tracing.delete_assessment(notes[0].trace_id, notes[0].assessment_id)
    store.client.delete_traces(store.experiment_id, trace_ids=[notes[1].trace_id, notes[6].trace_id])
    assert answers(store) == in_full()
    assert list(map(len, answers(store))) == [1, 5, 1]


def test_spans_that_are_kept_in_artifacts_are_read_too(store):
    ids = add_traces(store, scenario.rows(2))
    before, [trace] = load_cases(store, ids), store.tracing.batch_get_traces(ids[:1])
    store.tracing._upload_trace_data(trace.info, trace.data)
    store.tracing.store.set_trace_tag(ids[0], "mlflow.trace.spansLocation", "ARTIFACT_REPO")
    assert load_cases(store, ids) == before
