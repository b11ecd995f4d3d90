"""Importing into a real store: repeats, corrections, interruptions, undo, and existing traces."""

import json

import pytest
from click.testing import CliRunner

from alignment.cli import main
from alignment.data.importing import import_file
from alignment.data.undoing import undo_import
from alignment.domain.label import current_labels
from alignment.domain.scale import Scale
from alignment.errors import Cancelled, SamepageError
from alignment.files.spreadsheets import spreadsheet
from alignment.judging.judges import create_judge, draft_judge, evidence_for, find_judge, judge_names
from alignment.labeling.saving import save_label
from alignment.store import index, new_traces
from alignment.store.connection import experiments
from alignment.store.imports import past_imports
from alignment.store.traces import has_traces, load_cases
from tests.support.traces import add_traces

SHEET = "question,answer,label\nq1,a1,Yes\nq2,a2, NO \nq3,a3,\n"


@pytest.fixture
def bring(store, tmp_path):
    def run(content, name="labels.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return import_file(store, tmp_path / name, **{"labels": {"q": "label"}, **options})

    return run


def labels(store, judge="q"):
    """Each trace's reply, with its raters' answers."""
    traces = index.trace_infos(store)
    cases = load_cases(store, [trace.trace_id for trace in traces])
    scale = find_judge(store, judge).scale
    return {
        cases[t.trace_id].outputs: {label.rater: label.value for label in current_labels(t, judge, scale)}
        for t in traces
    }


def trace_of(store, reply):
    cases = load_cases(store, [trace.trace_id for trace in index.trace_infos(store)])
    return next(trace_id for trace_id, case in cases.items() if case.outputs == reply)


def test_the_command_creates_the_experiment_and_reports_json(store_uri, tmp_path):
    (file := tmp_path / "a.csv").write_text("Ask,Said,a,b,Final,bot\nq1,a1,yes,no,no,yes\nq2,a2,no,,no,no\n")
    where = ["--tracking-uri", store_uri, "--experiment", f"new {tmp_path.name}"]
    columns = "--input ask --output said --label q=a --label q=b --label q=final --verdict q=bot"
    command = ["import", str(file), *columns.split(), *where]
    assert CliRunner().invoke(main, [*command, "--tag", "missing"]).exit_code == 1
    assert not [each for each in experiments(store_uri) if tmp_path.name in each.name]
    first, second = (json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout) for _ in range(2))
    assert [first[key] for key in ("traces", "labels", "verdicts", "skipped")] == [2, 5, 2, 0]
    assert [second[key] for key in ("traces", "labels", "verdicts", "skipped")] == [0, 0, 0, 2]
    assert "Wrote 2 traces" in CliRunner().invoke(main, ["export", str(tmp_path / "b.csv"), *where]).stdout
    assert (
        "Removed the 2 traces, 5 labels and 2 verdicts"
        in CliRunner().invoke(main, ["undo-import", *where]).stdout
    )
    refused = CliRunner().invoke(main, ["import", str(file), *where])
    assert refused.exit_code == 1
    assert "Which column is the reply (--output)?" in refused.stderr


def test_the_same_file_in_another_form_adds_nothing(store, bring):
    assert bring(SHEET).labels == 2
    assert labels(store) == {"a1": {"label": "yes"}, "a2": {"label": "no"}, "a3": {}}
    rows = [["a3", "q3", None], ["a2", "q2 ", False], ["a1", "q1", "yes"]]
    records = [dict(zip(("output", "input", "label"), row, strict=True)) for row in rows]
    for name, content in (
        ("a.xlsx", spreadsheet("xlsx", ["ANSWER", " Question", "Label"], rows)),
        ("a.json", json.dumps(records)),
    ):
        done = bring(content, name)
        assert (done.traces, done.labels, done.skipped, done.run_id) == (0, 0, 3, None)


def test_a_corrected_file_replaces_labels_but_an_old_one_never_undoes_an_edit(store, bring):
    bring(SHEET, rater="rater_1")
    save_label(store, find_judge(store, "q"), trace_of(store, "a2"), "rater_1", "yes")
    done = bring(SHEET.replace("Yes", "no"), rater="rater_1")
    assert (done.labels, done.replaced) == (1, 1)
    assert labels(store) == {"a1": {"rater_1": "no"}, "a2": {"rater_1": "yes"}, "a3": {}}
    assert bring(SHEET, rater="rater_1").labels == 1
    assert labels(store) == {"a1": {"rater_1": "yes"}, "a2": {"rater_1": "yes"}, "a3": {}}
    assert bring(SHEET, rater="rater_1").run_id is None
    assert undo_import(store).labels == 1
    assert labels(store)["a1"] == {"rater_1": "no"}
    undo_import(store)
    assert labels(store)["a1"] == {"rater_1": "yes"}


def test_labels_are_stored_on_the_judges_scale_or_not_at_all(store, bring):
    create_judge(store, draft_judge("q", "Is it right?", scale=Scale.pass_fail(True, False)))
    with pytest.raises(SamepageError, match="Row 4: 'meh' for 'q' is not on its scale"):
        bring(SHEET.replace("a3,", "a3,meh"))
    with pytest.raises(SamepageError, match="'Q' is nearly the judge 'q'"):
        bring(SHEET, labels={"Q": "label"})
    assert not has_traces(store)
    bring(SHEET.replace("a3,", "a3,meh") + "q4,a4,skip\n", values={"MEH": "fail", "skip": ""})
    assert sorted(
        assessment.value for trace in index.trace_infos(store) for assessment in trace.assessments
    ) == [
        False,
        False,
        True,
    ]


def test_a_scale_that_nobody_set_follows_the_answers_and_yields_to_a_judge(store, bring):
    bring("question,answer,label\nq1,a1,1\nq2,a2,0\n")
    assert judge_names(store) == ["q"]
    bring("question;answer;label\nq3;a3;2,0\n")
    assert find_judge(store, "q").scale.values == (0, 1, 2)
    create_judge(store, draft_judge("q", "How good?", scale=Scale.grades(range(5))))
    assert sorted(item.value for item in evidence_for(store, find_judge(store, "q")).labelled) == [0, 1, 2]


def test_a_word_among_grades_needs_a_decision(store, bring):
    sheet = "question,answer,label\nq,a1,1\nq,a2,n/a\nq,a3,3\n"
    with pytest.raises(SamepageError, match="Row 3: 'n/a' for 'q' is a word among numbers"):
        bring(sheet)
    assert bring(sheet, values={"N/A": ""}).judges == {"q": "1, 2, 3"}
    assert bring(sheet, values={"n/a": "n/a"}).judges == {"q": "1, 3, n/a"}


def test_a_dash_among_answers_needs_a_decision(bring):
    sheet = SHEET.replace("a3,", "a3,-")
    with pytest.raises(SamepageError, match=r"Row 4: '-' .* or a blank"):
        bring(sheet)
    assert bring(sheet, values={"-": ""}).judges == {"q": "yes, no"}


def test_free_text_is_not_taken_for_labels(bring):
    with pytest.raises(SamepageError, match="40 different answers"):
        bring("question,answer,label\n" + "".join(f"q,a{n},remark {n}\n" for n in range(40)))


@pytest.mark.parametrize("raters", [1, 3])
def test_an_interrupted_import_finishes_when_run_again(store, bring, monkeypatch, raters):
    monkeypatch.setattr(new_traces, "_BATCH", 2)
    sheet = "question,answer,r0,r1,r2\n" + "".join(f"q,a{n},yes,no,no\n" for n in range(5))
    options = {"labels": {"q": [f"r{n}" for n in range(raters)]}}
    log_spans, calls = store.tracing.log_spans, []

    def cut_off(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise Cancelled
        return log_spans(*arguments)

    monkeypatch.setattr(store.tracing, "log_spans", cut_off)
    with pytest.raises(Cancelled):
        bring(sheet, **options)
    assert bring(sheet, **options).traces == 3
    assert [len(trace.assessments) for trace in index.trace_infos(store)] == [raters] * 5
    assert [(past.traces, past.record.is_finished) for past in past_imports(store)] == [(5, True)]
    assert undo_import(store).traces == 5
    assert not has_traces(store)
    assert judge_names(store) == []


def test_what_the_store_drops_is_noticed(store, bring, monkeypatch):
    log_spans = store.tracing.log_spans
    monkeypatch.setattr(store.tracing, "log_spans", lambda where, spans: log_spans(where, spans[:-1]))
    with pytest.raises(SamepageError, match="did not keep 1 of 3 traces"):
        bring(SHEET)


def test_undo_leaves_labels_added_since(store, bring):
    first = bring(SHEET, rater="rater_1")
    save_label(store, find_judge(store, "q"), trace_of(store, "a1"), "rater_2", "no")
    bring("question,answer,label\nq3,a3,yes\n", rater="rater_3")
    undone = undo_import(store, first.run_id)
    assert (undone.traces, undone.labels, undone.kept) == (1, 2, 2)
    assert labels(store) == {"a1": {"rater_2": "no"}, "a3": {"rater_3": "yes"}}
    assert bring(SHEET, rater="rater_1").labels == 2


def test_labels_attach_to_existing_traces_by_id_or_by_text(store, bring):
    chat = {"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "q2"}]}
    completion = {"choices": [{"message": {"role": "assistant", "content": "a2"}}]}
    ids = add_traces(
        store, [{"inputs": {"text": "q1"}, "outputs": "a1"}, {"inputs": chat, "outputs": completion}]
    )
    by_id = bring(f"Trace ID,label\n{ids[0]},no\ntr-gone,no\n", rater="rater_1")
    by_text = bring(SHEET, rater="rater_2", existing=True)
    assert (by_id.traces, by_id.labels, by_id.skipped_because) == (0, 1, {"no matching trace": 1})
    assert (by_text.traces, by_text.labels, by_text.skipped) == (0, 2, 1)
    found = {
        trace.trace_id: [assessment.value for assessment in trace.assessments]
        for trace in index.trace_infos(store)
    }
    assert found == {ids[0]: ["no", "yes"], ids[1]: ["no"]}
    assert undo_import(store).traces == 0
    add_traces(store, [{"inputs": {"text": "q1"}, "outputs": "a1"}])
    with pytest.raises(SamepageError, match="Row 2 has the request and reply of 2 traces"):
        bring(SHEET, existing=True)


def test_a_trace_id_of_another_experiment_is_not_labelled(store, bring, store_uri):
    from alignment.store.connection import connect

    other = connect(store_uri, f"{store.experiment_name} other", create=True)
    [trace_id] = add_traces(other, [{"inputs": {"q": "q1"}, "outputs": "a1"}])
    with pytest.raises(SamepageError, match="No row matches"):
        bring(f"trace_id,label\n{trace_id},no\n")
