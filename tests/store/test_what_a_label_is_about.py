"""Feedback on one step is no label of the trace, and a conversation is measured as it was labelled."""

from dataclasses import replace

import mlflow
import pytest
from mlflow.entities import AssessmentSource

from alignment.domain.case import Part
from alignment.domain.conversation import as_labelled, whole_conversation
from alignment.domain.label import ADJUDICATION
from alignment.domain.records import HUMAN, IMPORT_KEY, LAST_TURN, Assessment, Content, TraceRecord
from alignment.judging.judges import create_judge, draft_builtin, evidence_for, find_judge
from alignment.judging.scoring import score
from alignment.store.traces import load_cases, load_conversation, load_judge_inputs, load_trace_info
from tests.support.kinds import MODEL, add, turn

RATER = AssessmentSource(HUMAN, "rater_1")


def test_only_feedback_on_the_root_span_is_the_traces(store):
    store.activate()
    mlflow.set_experiment(experiment_id=store.experiment_id)
    roots = []
    for n in range(2):
        with mlflow.start_span("app") as root:
            root.set_inputs(f"Question {n}")
            with mlflow.start_span("look_up", "TOOL") as tool:
                pass
        mlflow.flush_trace_async_logging()
        on_tool = {"trace_id": root.trace_id, "span_id": tool.span_id, "source": RATER}
        if n:
            mlflow.log_feedback(**on_tool | {"span_id": root.span_id}, name="right", value="no")
        mlflow.log_feedback(**on_tool, name="right", value="yes")
        mlflow.log_expectation(**on_tool, name="expected_response", value="The tool's.")
        roots.append(root.trace_id)

    [labelled] = evidence_for(store, find_judge(store, "right")).labelled
    assert (labelled.trace_id, labelled.value) == (roots[1], "no")
    trace_info = load_trace_info(store, roots[1])
    assert [assessment.span_id for assessment in trace_info.step_assessments] == [tool.span_id] * 2
    assert trace_info.expectations == load_cases(store, roots)[roots[1]].expectations == {}


def test_a_conversation_that_grew_is_read_as_it_was_labelled(store, model):
    judge = create_judge(store, draft_builtin("ConversationCompleteness", MODEL))
    add(store, turn(store, 1, "One.", [(judge.name, "yes")], "c"), turn(store, 2, "Two.", (), "c"))
    assert score(store, judge.name).scored == 1
    [before] = evidence_for(store, judge).labelled
    add(store, turn(store, 3, "Three.", (), "c", time_ms=before.labels[0].time_ms + 1))

    [after] = evidence_for(store, judge).labelled
    assert after.trace.content == before.trace.content
    assert score(store, judge.name).reused == len(model.requests) == 1
    [reading] = load_judge_inputs(store, [after.trace], {Part.CONVERSATION})
    assert len(reading.turns) == len(load_conversation(store, "c", judge.name)) == 2
    assert len(load_conversation(store, "c")) == len(load_conversation(store, "c", "another")) == 3


def label(time_ms, **metadata):
    return Assessment(
        str(time_ms), "done", "yes", HUMAN, f"rater_{time_ms}", time_ms=time_ms, metadata=metadata
    )


@pytest.mark.parametrize(
    ("labels", "length", "kept"),
    [
        ([], 3, 0),
        ([label(25)], 2, 1),
        ([label(35, **{LAST_TURN: "t20"})], 2, 1),
        ([label(15), label(25)], 2, 1),
        ([label(25), label(35, **{ADJUDICATION: "true"})], 2, 2),
        ([label(11, **{IMPORT_KEY: "file"})], 2, 1),
        ([label(5)], 3, 1),
    ],
)
def test_which_turns_a_label_is_about(labels, length, kept):
    turns = [
        TraceRecord(trace_id=f"t{n}", time_ms=n, tags={IMPORT_KEY: source}, content=Content(str(n), "a"))
        for n, source in ((10, "file"), (20, "file"), (30, "later file"))
    ]
    unit = as_labelled(whole_conversation([replace(turns[0], assessments=tuple(labels)), *turns[1:]]), "done")
    assert (len(unit.turns), len(unit.assessments)) == (length, kept)
    assert unit.content == whole_conversation(turns[:length]).content
