"""A second import, and undoing: nobody's answers are overwritten, revived or deleted by accident."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import alignment
from alignment.data.importing import import_file
from alignment.data.undoing import undo_import
from alignment.domain.records import LLM_JUDGE, Assessment
from alignment.errors import SamepageError
from alignment.files.roles import Role, Use
from alignment.review.meetings import start_meeting
from alignment.review.unblinding import flag_unblinding
from alignment.store import index
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.imports import past_imports
from alignment.store.traces import has_traces, load_trace_info, load_traces
from tests.data.test_importing import SHEET, bring, labels, trace_of
from tests.support.traces import add_traces

__all__ = ["bring"]

REVIEWS = "question,answer,a,b,old\nq1,a1,yes,yes,yes\nq2,a2,no,no,yes\nq3,a3,no,no,no\nq4,a4,yes,yes,yes\n"


def rate(store, judge="q"):
    figures = alignment.agreement(store, judge, score=False)
    return [row.value == row.aligned.value for row in figures.counted].count(True), len(figures.counted)


@pytest.mark.parametrize("word", ["n/a", "error", "unsure", "?"])
def test_a_word_among_yes_and_no_needs_a_decision(bring, word):
    sheet = SHEET.replace("a3,", f"a3,{word}")
    for options in ({}, {"labels": None, "verdicts": {"q": "label"}}):
        with pytest.raises(SamepageError, match=r"Row 4: .*--value"):
            bring(sheet, **options)
    assert bring(sheet, values={word: ""}).judges == {"q": "yes, no"}
    with pytest.raises(SamepageError, match="--value"):
        bring(f"question,answer,label\nq4,a4,{word}\n")
    assert bring(SHEET.replace("a3,", "a3,partly")).judges == {"q": "no, partly, yes"}


def test_a_column_that_was_taken_for_final_labels_is_corrected_by_a_second_import(store, bring):
    raters = {"labels": {"q": ["a", "b"]}}
    bring(REVIEWS, uses=[Use("old", Role.FINAL, "q")], **raters)
    assert "a final label from an earlier import overrules" in bring(REVIEWS, **raters).summary
    assert "taken back" in bring(REVIEWS, "corrected.csv", verdicts={"q": "old"}, **raters).summary
    assert rate(store) == (3, 4)
    undo_import(store)
    assert labels(store)["a2"]["old"] == "yes"


def test_a_judges_file_with_the_same_column_name_leaves_peoples_labels(store, bring):
    bring(SHEET)
    bring(SHEET, "judge.csv", labels=None, verdicts={"q": "label"})
    assert rate(store) == (2, 2)


def test_two_returned_templates_do_not_overwrite_each_other(store, bring):
    bring(SHEET)
    other = SHEET.replace("Yes", "no")
    with pytest.raises(SamepageError, match=r"change 1 label.*--rater NAME"):
        bring(other)
    bring(other, rater="rater_2")
    assert labels(store)["a1"] == {"label": "yes", "rater_2": "no"}
    assert bring(other, correction=True).replaced == 1


def test_two_imports_at_once_take_turns(store, tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "question,answer,label\n" + "".join(f"q,{n},no\n" for n in range(9))
    )
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda who: import_file(store, path, labels={"q": "label"}, rater=who), "ab"))
    assert sorted((each.traces, each.labels) for each in done) == [(0, 9), (9, 9)]


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (1, 0, 2)])
def test_imports_can_be_undone_in_any_order(store, bring, order):
    answers = ["yes", "no", "yes"]
    runs = [bring(f"question,answer,label\nq,a,{answer}\n", rater="r").run_id for answer in answers]
    left = [0, 1, 2]
    for place in order:
        assert labels(store) == {"a": {"r": answers[left[-1]]}}
        undone = undo_import(store, runs[place])
        left.remove(place)
    assert undone.traces == 1
    assert not has_traces(store)
    assert not past_imports(store)


def test_undo_keeps_a_trace_with_a_judges_verdict_and_the_rest_of_its_conversation(store, bring):
    bring("question,answer,label,session\nq1,a1,yes,s\nq2,a2,no,s\nq3,a3,no,t\n")
    write_assessment(
        store,
        load_trace_info(store, trace_of(store, "a1")),
        Assessment(assessment_id_for(), "q", "no", LLM_JUDGE, "model"),
    )
    flag_unblinding(store, alignment.find_judge(store, "q"), load_trace_info(store, trace_of(store, "a3")))
    undone = undo_import(store)
    assert (undone.traces, undone.labels, undone.kept) == (1, 3, 2)
    assert "Kept 1 trace with a judge's verdicts." in undone.summary
    assert [
        assessment.source_id for trace in index.trace_infos(store) for assessment in trace.assessments
    ] == ["model"]


def test_two_traces_that_share_an_id_are_both_imported_once(store, tmp_path):
    def bring(*replies):
        lines = []
        for reply in replies:
            trace = json.loads(whole.replace("Reply A", reply))
            trace["info"]["request_time"] = f"2025-01-0{'ABC'.index(reply[-1]) + 1}T00:00:00Z"
            trace["info"]["trace_id"] = "tr-" + "1" * 32
            lines.append(json.dumps(trace))
        (tmp_path / "traces.jsonl").write_text("\n".join(lines))
        return import_file(store, tmp_path / "traces.jsonl").traces

    whole = next(load_traces(store, add_traces(store, [{"inputs": "Q", "outputs": "Reply A"}]))).to_json()
    assert [bring("Reply A"), bring("Reply B"), bring("Reply A", "Reply B", "Reply C")] == [1, 1, 1]


def test_undo_keeps_the_traces_of_an_alignment(store, bring, model):
    bring("question,answer,label\n" + "".join(f"q{n},a{n},{('yes', 'no')[n % 2]}\n" for n in range(30)))
    alignment.create_judge(store, alignment.draft_judge("q", "Is it right?", model="openai:/scripted"))
    alignment.edit_prompt(store, "q", alignment.Edit(add=["Be strict."]))
    undone = undo_import(store)
    assert undone.labels == 30
    assert undone.kept_because["that an alignment rests on"] == len(index.trace_infos(store)) > 10


def test_undo_keeps_the_traces_of_a_meeting(store, bring):
    bring(REVIEWS, labels={"q": "a"}, verdicts={"q": "old"})
    start_meeting(store, "q")
    undone = undo_import(store)
    assert (undone.traces, undone.labels, undone.verdicts) == (0, 4, 4)
    assert undone.kept_because == {"that a meeting rests on": 4}
