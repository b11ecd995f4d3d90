"""Exports: what a spreadsheet shows, and that JSON Lines brings everything to another store."""

import json
import uuid
from dataclasses import replace

import mlflow
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.genai.judges import make_judge

from alignment.data.exporting import export
from alignment.data.importing import import_file
from alignment.domain.case import Case, Passage, ToolCall
from alignment.domain.label import ADJUDICATION, MODEL_LABELLED
from alignment.domain.records import GROUP_TAG, HUMAN, IMPORT_KEY, LLM_JUDGE, Assessment
from alignment.domain.scale import Scale
from alignment.domain.verdict import JUDGE_VERSION, TAUGHT
from alignment.errors import SamepageError
from alignment.files.reading import read_file
from alignment.judging.judges import create_judge, draft_judge, evidence_for, find_judge
from alignment.labeling.saving import adjudicate, save_cant_tell, save_label, withdraw_label
from alignment.store import index
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.connection import connect
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from alignment.store.traces import load_cases, load_trace_info
from tests.support.labeling import add_numbered
from tests.support.store_server import mlflow_server
from tests.support.traces import add_traces


def empty(uri):
    return connect(uri, uuid.uuid4().hex, create=True)


def everything(store):
    """All that is known of each trace, apart from ids and the mark of the import."""

    def unmarked(mapping):
        return {key: value for key, value in mapping.items() if key != IMPORT_KEY}

    traces = sorted(index.trace_infos(store), key=lambda trace: trace.time_ms)
    cases = load_cases(store, [trace.trace_id for trace in traces])
    found = []
    for trace in traces:
        places = {assessment.id: place for place, assessment in enumerate(trace.assessments)}
        assessments = [
            replace(n, id="", overrides=places.get(n.overrides), metadata=unmarked(n.metadata))
            for n in trace.assessments
        ]
        trace_info = replace(trace, trace_id="", tags=unmarked(trace.tags), assessments=tuple(assessments))
        found.append((trace_info, replace(cases[trace.trace_id], trace_id="")))
    return found


def copied(store, folder, uri=None):
    target, path = empty(uri or store.uri), folder / f"{uuid.uuid4().hex}.jsonl"
    export(store, path)
    import_file(target, path)
    assert import_file(target, path).run_id is None
    assert import_file(store, path).run_id is None
    return target


TEXTS = st.text(st.characters(codec="utf-8"), max_size=12) | st.sampled_from(
    ["007", "NA", '"a"', "[1]", "=A1"]
)
WORDS = st.sampled_from(["007", "rater 1", "é", "true", '"x"'])
SCALARS = TEXTS | st.booleans() | st.integers(-(2**40), 2**40) | st.floats(-1e6, 1e6)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner | st.none(), max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)
CASES = st.builds(
    Case,
    st.just(""),
    VALUES,
    VALUES | st.none(),
    st.none() | st.lists(st.builds(Passage, TEXTS, st.none() | WORDS), max_size=2).map(tuple),
    st.lists(st.builds(ToolCall, WORDS, VALUES, VALUES, st.none() | WORDS), max_size=2).map(tuple),
    st.dictionaries(WORDS, TEXTS, max_size=2),
    error=st.none() | WORDS,
)
NOTES = st.builds(
    Assessment,
    st.just(""),
    st.sampled_from(["q", "tone"]),
    st.sampled_from(["yes", "No", 3, 2.5, True, "NA"]),
    st.sampled_from([HUMAN, LLM_JUDGE]),
    WORDS,
    TEXTS,
    metadata=st.dictionaries(st.sampled_from([ADJUDICATION, MODEL_LABELLED, TAUGHT, "other"]), WORDS),
)
TRACES = st.builds(
    NewTrace,
    CASES,
    st.lists(NOTES, max_size=4),
    st.dictionaries(st.sampled_from([GROUP_TAG, "model"]), WORDS),
    st.none() | WORDS,
)


def check_round_trip(uri, folder, traces):
    store = empty(uri)
    traces = [
        replace(
            trace,
            case=replace(trace.case, trace_id=trace_id_for(store, number)),
            assessments=tuple(
                replace(assessment, id=assessment_id_for()) for assessment in trace.assessments
            ),
        )
        for number, trace in enumerate(traces)
    ]
    for _ in range(2):
        write_traces(store, traces)
    stored = everything(store)
    assert [replace(case, steps=()) for _, case in stored] == [replace(t.case, trace_id="") for t in traces]
    assert [(trace_info.tags, trace_info.conversation) for trace_info, _ in stored] == [
        (t.tags, t.conversation) for t in traces
    ]
    assert everything(copied(store, folder)) == stored


@settings(max_examples=8)
@given(traces=st.lists(TRACES, min_size=1, max_size=4))
def test_any_traces_survive_being_written_exported_and_imported(store_uri, tmp_path_factory, traces):
    check_round_trip(store_uri, tmp_path_factory.getbasetemp(), traces)


@pytest.fixture
def labelled(store):
    scale = Scale.grades(["poor", "fair", "good"])
    judge = create_judge(store, draft_judge("q", "How good is it?", scale=scale, guidance="Be fair."))
    ids = add_traces(
        store, [{"inputs": {"q": f"=q{n}"}, "outputs": f"a{n}", "group": n // 2} for n in range(3)]
    )
    for trace_id, rater, value in [
        (0, 1, "poor"),
        (0, 1, "good"),
        (0, 2, "poor"),
        (1, 1, "good"),
        (1, 2, "fair"),
    ]:
        save_label(store, judge, ids[trace_id], f"rater_{rater}", value, f"@{value}")
    adjudicate(store, judge, ids[0], "owner", "poor")
    save_label(store, judge, ids[2], "rater_1", "good")
    withdraw_label(store, judge, ids[2], "rater_1")
    save_cant_tell(store, judge, ids[2], "rater_2")
    verdict = Assessment(
        assessment_id_for(), "q", "good", LLM_JUDGE, "model", metadata={JUDGE_VERSION: "1", TAUGHT: "true"}
    )
    write_assessment(store, load_trace_info(store, ids[0]), verdict)
    write_assessment(
        store,
        load_trace_info(store, ids[1]),
        Assessment(assessment_id_for(), "q", None, LLM_JUDGE, "model", error="Timed out"),
    )
    return store


def test_history_question_sides_and_consensus_come_along(labelled, tmp_path):
    def evidence(store):
        found = evidence_for(store, judge := find_judge(store, "q"))
        return judge.question, sorted((item.group, item.side, str(item.value)) for item in found.labelled)

    copy = copied(labelled, tmp_path)
    assert everything(copy) == everything(labelled)
    assert evidence(copy) == evidence(labelled)


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_spreadsheet_has_a_row_for_each_trace(labelled, tmp_path, name):
    assert export(labelled, tmp_path / name).traces == 3
    rows = [row.fields for row in read_file(tmp_path / name).rows]
    assert [row["request"] for row in rows] == [f"=q{n}" for n in range(3)]
    assert [row["q: consensus"] for row in rows] == ["poor", "(tie)", ""]
    assert [row["q: label by rater_1"] for row in rows] == ["good", "good", ""]
    assert [row["q: verdict by v1"] for row in rows] == ["good", "", ""]
    assert rows[0]["q: label by rater_1, rationale"] == "@good"
    done = import_file(labelled, tmp_path / name, labels={"q": "q: label by rater_1"}, rater="rater_3")
    assert (done.traces, done.labels) == (0, 2)


def test_an_apps_own_spans_come_along_and_an_edit_that_misses_them_is_refused(store, tmp_path):
    client = store.client
    store.activate()
    root = client.start_trace(
        "app", inputs={"q": "secret"}, experiment_id=store.experiment_id, tags={"a": "b"}
    )
    step = client.start_span("model", root.trace_id, root.span_id, "LLM", {"x": 1}, {"own": [1]})
    client.end_span(root.trace_id, step.span_id, "thought")
    client.end_trace(root.trace_id, "reply")
    mlflow.flush_trace_async_logging()
    assert [len(case.steps) for _, case in everything(store)] == [2]
    assert everything(copied(store, tmp_path)) == everything(store)
    line = json.loads(export(store, tmp_path / "a.jsonl").path.read_text("utf-8"))
    (tmp_path / "a.jsonl").write_text(json.dumps({**line, "inputs": {"q": "removed"}}))
    with pytest.raises(SamepageError, match="Line 1 was edited"):
        import_file(empty(store.uri), tmp_path / "a.jsonl")


def test_all_of_it_holds_through_a_server(labelled, tmp_path, monkeypatch):
    nested = {"b": None, "a": [1, 2.0, True, None, {}, []], "big": 2**62, "json": '{"a": 1}'}
    for _ in range(26):
        nested = {"in": nested}
    notes = [Assessment("", "q", value, HUMAN, "007", "é") for value in (4, 2.5, True, "4")]
    traces = [
        NewTrace(
            Case("", nested, "[1]", (Passage("007"),), (ToolCall("t", 1, None, "no"),)),
            notes,
            {"a": "1"},
            "12",
        ),
        NewTrace(Case("", "true", 7, (), expectations={"e": ["x"]}), notes[:1], {GROUP_TAG: '"x"'}, "[1]"),
    ]
    with mlflow_server(labelled.uri, tmp_path) as address:
        check_round_trip(address, tmp_path, traces)
        (tmp_path / "big.json").write_text(json.dumps({"input": {"seed": 2**63}, "output": "a"}))
        with pytest.raises(SamepageError, match="Line 1 holds a whole number too large"):
            import_file(empty(address), tmp_path / "big.json")
        assert everything(copied(labelled, tmp_path, address)) == everything(labelled)

        send, sent = requests.Session.send, []
        monkeypatch.setattr(
            requests.Session, "send", lambda s, r, **more: sent.append(r) or send(s, r, **more)
        )
        (tmp_path / "many.csv").write_text("input,output\n" + "".join(f"q,{n:06000}\n" for n in range(190)))
        assert import_file(empty(address), tmp_path / "many.csv").traces == 190
        # nginx's default limits.
        assert max(len(request.path_url) for request in sent) < 8000
        assert max(len(request.body or "") for request in sent) < 2**20


def test_the_range_that_a_judges_instructions_name_goes_with_its_labels(store, tmp_path):
    store.activate()
    instructions = "Rate {{ outputs }} from 1 to 5."
    judge = make_judge("grade", instructions, model="openai:/unused", feedback_value_type=int)
    judge.register(experiment_id=store.experiment_id)
    for trace_id, value in zip(add_numbered(store, 3), (3, 4, 7), strict=True):
        write_assessment(
            store,
            load_trace_info(store, trace_id),
            Assessment(assessment_id_for(), "grade", value, HUMAN, "rater_1"),
        )
    assert find_judge(copied(store, tmp_path), "grade").scale == Scale.grades([1, 2, 3, 4, 5])
    assert import_file(store, export(store, tmp_path / "a.jsonl").path).judges == {"grade": "1, 2, 3, 4, 5"}
