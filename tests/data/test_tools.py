"""Other tools' exports, and tables as pandas saves them. Each label is imported or named as left out."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.domain.reader import reply_text
from alignment.domain.records import HUMAN
from alignment.errors import SamepageError
from alignment.files import limits, mapping
from alignment.files.entries import read_entries
from alignment.files.literals import python_literal
from alignment.files.reading import read_table
from alignment.files.roles import Role, Use
from alignment.files.table import unpacked
from alignment.store import index
from alignment.store.traces import load_cases

ASKED, REPLY = "How long is delivery?", "Two days."


def read(content, *uses, name="a.json"):
    """The entries, and all that is named as left out."""
    table = read_table(name, content if isinstance(content, bytes) else json.dumps(content).encode())
    uses = mapping.complete(table, uses)
    mapping.check(table, uses)
    entries = read_entries(table, uses, None)[0]
    drafts = {"drafts": count} if (count := sum(entry.drafts for entry in entries)) else {}
    return entries, {**table.left_out, **drafts, **dict.fromkeys(mapping.unused(table, uses), "column")}


def said(entry, source=HUMAN):
    assessments = (
        assessment
        for _, assessment in entry.answers
        if assessment.source_type == source and not assessment.is_expectation
    )
    return [(assessment.name, assessment.source_id, assessment.value) for assessment in assessments]


def saved(records, extension):
    frame, file = pd.DataFrame(records), io.BytesIO()
    getattr(frame, f"to_{extension}")(file)
    return file.getvalue()


def forms(records):
    """As JSON, Parquet and CSV, and as CSV of the arrays that pandas reads from Parquet."""
    parquet = saved(records, "parquet")
    return [
        ("a.json", json.dumps(records).encode()),
        ("a.parquet", parquet),
        ("a.csv", saved(records, "csv")),
        ("a.csv", saved(pd.read_parquet(io.BytesIO(parquet)), "csv")),
    ]


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False, allow_infinity=False)
        | st.text(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
        max_leaves=8,
    )
)
def test_whatever_python_prints_is_read_back(value):
    assert python_literal(repr([value])) == [value]


def test_numpys_lists_are_read_and_other_text_stays_text():
    assert unpacked(str(np.array(["yes", "no"]))) == ["yes", "no"]
    assert unpacked(str(np.array([1.0, np.nan, -2.5]))) == [1, None, -2.5]
    assert unpacked(str([np.float64(0.5), np.str_("a"), np.array(["b"], dtype=object)])) == [0.5, "a", ["b"]]
    for text in ("[citation needed]", "[1] See 'a'", "['a'", "{'a'}", "[2024-01-05]", "[1] [2]", "[10:30]"):
        assert unpacked(text) == text


def test_ragas_in_every_form():
    passages = ["We ship daily.", "It's free.\nAlways."]
    records = [
        {"user_input": ASKED, "retrieved_contexts": passages, "response": REPLY, "faithfulness": 0.5},
        {"user_input": "Why?", "retrieved_contexts": [], "response": "No.", "faithfulness": None},
    ]
    for name, content in forms(records):
        entries, left_out = read(content, name=name)
        assert [[passage.text for passage in entry.case.passages] for entry in entries] == [passages, []]
        assert "faithfulness" in left_out
    chat = [{"content": ASKED, "type": "human"}, {"content": REPLY, "type": "ai"}]
    for name, content in forms([{"user_input": chat}]):
        [entry], _ = read(content, name=name)
        assert (entry.case.inputs, entry.case.outputs) == ({"messages": chat[:1]}, REPLY)


def test_parquet_that_is_damaged_or_unpacks_too_far_is_refused(monkeypatch):
    with pytest.raises(SamepageError, match="cannot be opened as Parquet"):
        read_table("a.parquet", b"question,answer\n")
    monkeypatch.setattr(limits, "MAX_FILE_MB", 1)
    with pytest.raises(SamepageError, match="Unpacked, the Parquet file is larger"):
        read_table("a.parquet", saved([{"question": "x" * 10_000}] * 200, "parquet"))


def test_argillas_raters_keep_their_own_submitted_answers():
    answers = [("b", "no", "submitted"), ("c", "no", "draft"), ("a", "yes", "submitted")]
    users, values, states = map(list, zip(*answers, strict=True))
    fields = {"question": ASKED, "answer": REPLY}
    listed = [{"user_id": user, "value": value, "status": state} for user, value, state in answers]
    flat = {"ok.responses": values, "ok.responses.users": users, "ok.responses.status": states}
    nested = {"ok": listed, "comment": [{"user_id": "a", "value": "Exact."}]}
    served = [{**each, "values": {"ok": {"value": each["value"]}}} for each in listed]
    suggested = {"ok": {"value": "yes", "score": 0.9, "agent": "old"}}
    for record, uses in (
        ({**fields, **flat, "ok.suggestion": "yes", "ok.suggestion.agent": "old"}, []),
        ({"fields": fields, "responses": nested, "suggestions": suggested}, []),
        ({"fields": fields, "responses": served, "suggestions": suggested}, []),
        ({**fields, "ok": listed}, [Use("ok", Role.LABEL, "ok")]),
        (
            {**fields, "ok": {"user_id": users, "value": values, "status": states}},
            [Use("ok", Role.LABEL, "ok")],
        ),
    ):
        for name, content in forms([record]):
            [entry], left_out = read(content, *uses, name=name)
            assert said(entry) == [("ok", "b", "no"), ("ok", "a", "yes")]
            assert said(entry, "LLM_JUDGE") == ([] if uses else [("ok", "old", "yes")])
            assert left_out["drafts"] == 1
    [entry], _ = read([{"fields": fields, "responses": nested}])
    assert [assessment.rationale for _, assessment in entry.answers] == ["", "Exact."]


@pytest.mark.parametrize(
    ("records", "labels", "is_unsure"),
    [
        # One submitted answer completes a record here, so a pending record has none.
        ([("completed", "a"), ("pending", "b"), ("pending", "ab")], [1, 0, 0], False),
        # Two may be needed here: one answer can await another, but two cannot both be submitted.
        ([("completed", "ab"), ("pending", "a"), ("pending", "ab")], [2, 1, 0], True),
        ([("completed", "a"), ("completed", "ab")], [1, 2], True),
        ([("completed", "ab"), ("pending", "")], [2, 0], False),
        ([("pending", "a")], [1], True),
    ],
)
def test_argillas_drafts_are_told_by_their_records_status(records, labels, is_unsure):
    nested, flat = [], []
    for number, (status, users) in enumerate(records):
        fields, about = {"question": f"{ASKED} {number}", "answer": REPLY}, {"status": status}
        answers = [{"value": "no", "user_id": user} for user in users]
        nested.append({"fields": fields, "responses": {"ok": answers}, **about})
        flat.append({**fields, "ok.responses": ["no"] * len(users), "ok.responses.users": [*users], **about})
    for export in (nested, flat):
        table = read_table("a.json", json.dumps(export).encode())
        assert [len(said(entry)) for entry in read(export)[0]] == labels
        assert sum(table.left_out.values()) == sum(len(users) for _, users in records) - sum(labels)
        assert bool(table.cautions) == is_unsure


def test_langsmiths_runs_are_traces_of_threads_and_not_of_projects():
    def run(own, parent=None, **more):
        exchange = {"inputs": {"question": ASKED}, "outputs": {"output": f"{REPLY} {own}"}}
        ids = {"id": own, "trace_id": parent or own, "parent_run_id": parent, "session_id": "project"}
        return {**ids, "run_type": "chain", **exchange, **more}

    by_person = {"key": "tone", "value": "warm", "feedback_source": {"type": "app", "user_id": "a"}}
    runs = [
        run("2", "1", feedback_stats={"ok": {"n": 1, "avg": 0}}),
        run("1", feedback_stats={"ok": {"n": 1, "avg": 1}}, extra={"metadata": {"thread_id": "t"}}),
        run("3", feedback_stats={"ok": {"n": 2, "avg": 0.5}}, feedback=[by_person]),
    ]
    entries, left_out = read(runs, Use("feedback_stats.ok.avg", Role.LABEL, "ok"))
    assert [(entry.conversation, said(entry)) for entry in entries] == [("t", [("ok", "avg", 1)]), (None, [])]
    assert left_out["about one step of a trace"] == 1
    assert left_out["of which the file has only the average"] == 2
    assert "annotations.tone" in left_out
    entries, left_out = read(runs)
    assert said(entries[1]) == [("tone", "a", "warm")]
    assert "feedback_stats.ok.avg" in left_out
    bulk = [{k: json.dumps(v) if isinstance(v, dict) else v for k, v in each.items()} for each in runs[:2]]
    [entry], _ = read(saved(bulk, "parquet"), name="a.parquet")
    assert (entry.conversation, entry.case.outputs) == ("t", {"output": f"{REPLY} 1"})


def test_langfuse_in_each_of_its_forms():
    def score(on, value, **more):
        about = {"traceId": "t", "observationId": on, "source": "ANNOTATION", "authorUserId": "a"}
        return {"name": "ok", "value": value, **about, **more}

    exchange = {"input": json.dumps({"question": ASKED}), "output": json.dumps(json.dumps(REPLY))}
    root = {"id": "r", "traceId": "t", "parentObservationId": None, "type": "SPAN", **exchange}
    step = {"id": "s", "traceId": "t", "parentObservationId": "r", "type": "TOOL", "output": "Found."}
    scores = [score("r", 1), score("s", 0), score(None, 0, name="fix", dataType="CORRECTION")]
    trace = {"id": "t", "projectId": "p", "scores": scores}
    for document in (
        {"observations": [step, root], "scores": scores},
        {"trace": {**trace, "input": None, "output": "null"}, "observations": [root, step]},
        {"data": [{**trace, **exchange, "observations": [root, step]}], "meta": {"page": 1}},
    ):
        [entry], left_out = read(document)
        assert (entry.case.inputs, entry.case.outputs) == ({"question": ASKED}, REPLY)
        assert said(entry) == [("ok", "a", 1)]
        assert (left_out["about one step of a trace"], left_out["in free text"]) == (1, 1)
    row = {"id": "t", "timestamp": "2026-01-01", "sessionId": None, **exchange, "ok": [1]}
    row |= {"userId": None, "bookmarked": False, "comments": [{"content": "a"}, {"content": "b"}]}
    for name, content in (*forms([row]), *forms([{**step, "ok": [0]}, {**root, "ok": [1]}])):
        [entry], _ = read(content, Use("ok", Role.LABEL, "ok"), name=name)
        assert (entry.case.outputs, said(entry)) == (REPLY, [("ok", "ok_1", 1)])


def test_label_studios_results_are_labels_or_are_named():
    results = [
        {"from_name": "fault", "type": "taxonomy", "value": {"taxonomy": [["Wrong", "Old"], ["Rude"]]}},
        {"from_name": "best", "type": "pairwise", "value": {"selected": "left"}},
        {"from_name": "ok", "type": "choices", "value": {"start": 0, "end": 3, "choices": ["No"]}},
        {"from_name": "order", "type": "ranker", "value": {"ranker": {}}},
    ]
    task = {
        "data": {"question": ASKED, "answer": REPLY},
        "annotations": [{"completed_by": 7, "result": results}],
    }
    [entry], left_out = read([task])
    assert said(entry) == [("fault", "7", "Rude + Wrong > Old"), ("best", "7", "left")]
    assert (left_out["about a part of the text"], left_out["of the kind 'ranker'"]) == (1, 1)


def test_promptfoos_error_is_no_fail_and_a_persons_rating_is_no_verdict():
    base = {"prompt": {"raw": ASKED}, "response": {"output": REPLY}}
    parts = [{"pass": False, "reason": "Vague."}, {"pass": True, "assertion": {"type": "human"}}]
    results = [
        {**base, "success": False, "error": "Vague.", "gradingResult": {"pass": False, "reason": "Vague."}},
        {**base, "success": True, "gradingResult": {"pass": True, "componentResults": parts}},
        {**base, "response": None, "success": False, "error": "Timed out", "failureReason": 2},
    ]
    entries, left_out = read({"evalId": "e", "results": {"version": 3, "prompts": [{}], "results": results}})
    assert (entries[0].case.inputs, entries[0].case.outputs) == ({"raw": ASKED}, REPLY)
    assert [[(n.source_id, n.value, n.rationale) for _, n in entry.answers] for entry in entries] == [
        [("success", False, "Vague.")],
        [("success", False, "Vague."), ("human", True, "")],
        [],
    ]
    assert left_out["where promptfoo recorded an error"] == 1


PUBLIC_SHAPES = {
    "argilla_nested.json --label helpful=responses.helpful": (2, 4, 0),
    "langsmith_runs.jsonl --label helpful=feedback_stats.helpful.avg": (2, 2, 0),
    "langfuse_download.json": (1, 1, 0),
    "langfuse_empty_root.json": (1, 1, 0),
    "langfuse_root_score.json": (2, 2, 0),
    "langfuse_batch.jsonl --label helpful=helpful": (2, 2, 0),
    "langfuse_twice_encoded.json": (1, 0, 0),
    "label_studio_taxonomy.json": (2, 4, 0),
    "ragas.csv --label ok=human": (2, 2, 0),
    "ragas.parquet --label ok=human": (2, 2, 0),
    "promptfoo.json --input prompt.raw --output response.output --verdict ok=success": (2, 0, 2),
}


@pytest.mark.parametrize("command", PUBLIC_SHAPES)
def test_the_shapes_of_public_reports(store, samepage, shared_data, command):
    name, *options = command.split()
    done = samepage("import", shared_data / "shapes/files" / name, *options)
    assert (done["traces"], done["labels"], done["verdicts"]) == PUBLIC_SHAPES[command]
    traces = sorted(index.trace_infos(store), key=lambda trace: trace.time_ms)
    case = load_cases(store, [traces[0].trace_id])[traces[0].trace_id]
    assert reply_text(case.outputs) == "Five working days."
    assert len(case.passages or ()) == 2 * name.startswith("ragas")
    assert not any(trace.conversation for trace in traces)
    if name.startswith("argilla"):
        given_by = {
            (assessment.source_id, assessment.value) for trace in traces for assessment in trace.assessments
        }
        assert given_by == {("user-a", "yes"), ("user-b", "no")}
