"""What screens read, and writing notes."""

import threading
from dataclasses import replace

import pytest

from alignment.domain.question import Question
from alignment.domain.records import HUMAN, Assessment
from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.store import index, index_refresh, runs
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.questions import save_question, saved_questions, schema_question
from alignment.store.traces import load_trace_info
from tests.support import scenario
from tests.support.traces import add_traces


def test_a_note_written_twice_is_stored_once(store):
    [trace_id] = add_traces(store, scenario.rows(1, labelled=False))
    before, note = (
        load_trace_info(store, trace_id),
        Assessment(assessment_id_for(), "q", "yes", HUMAN, "rater_1"),
    )
    assert write_assessment(store, before, note) == write_assessment(store, before, note)
    assert len(load_trace_info(store, trace_id).assessments) == 1


def test_a_screen_sees_its_own_write_at_once(store):
    [trace_id] = add_traces(store, scenario.rows(1, labelled=False))
    screen = replace(store, max_age=3600)
    assert index.trace_infos(screen, "q") == []
    write_assessment(
        store, load_trace_info(store, trace_id), Assessment(assessment_id_for(), "q", "yes", HUMAN, "rater_1")
    )
    assert [trace.assessments[0].value for trace in index.trace_infos(screen, "q")] == ["yes"]


def test_a_write_during_a_scan_is_not_lost_from_view(store, monkeypatch):
    [trace_id] = add_traces(store, scenario.rows(1, labelled=False))
    real = index_refresh.search

    def search_then_write(*arguments, **options):
        found = list(real(*arguments, **options))
        assessment = Assessment(assessment_id_for(), "q", "yes", HUMAN, "rater_1")
        writer = threading.Thread(
            target=write_assessment, args=(store, load_trace_info(store, trace_id), assessment)
        )
        writer.start()
        writer.join()
        return found

    monkeypatch.setattr(index_refresh, "search", search_then_write)
    assert [trace.trace_id for trace in index.trace_infos(store, "q")] == [trace_id]


def test_questions_keep_their_types_and_versions_and_reach_mlflow(store):
    question = Question("q", "How good?", Scale.grades([1, 2, 3]))
    assert [
        save_question(store, each).version
        for each in (question, question, replace(question, guidance="Be fair."))
    ] == [1, 1, 2]
    assert repr(saved_questions(store)["q"].scale) == repr(question.scale)
    assert schema_question(store, "q").text == "How good?"


def test_a_newer_format_is_refused(store):
    record = runs.save(store, "question", "q", "Question", {})
    store.client.set_tag(record.run_id, "samepage.format", "99")
    with pytest.raises(SamepageError, match="Upgrade"):
        saved_questions(store)
