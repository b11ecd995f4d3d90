"""Screens on an experiment that is too large to wait for.

The limits are lowered, and the index refresh held up.
"""

import shutil
import threading
import time
from dataclasses import replace

import pytest

from alignment.aligning.readiness import readiness
from alignment.domain.case import Case
from alignment.domain.provenance import ORIGIN, Origin
from alignment.domain.records import HUMAN, LLM_JUDGE, Assessment
from alignment.domain.sides import Side, place_in_order, side_of
from alignment.labeling.assignment import Assignment
from alignment.labeling.rater_queue import rater_queue_for
from alignment.labeling.selection import select_traces
from alignment.review.pass_rate import app_pass_rate, read_verdicts, reading_verdicts
from alignment.store import cache, index, index_refresh, trace_index
from alignment.store.assessments import assessment_id_for, to_mlflow_assessment, write_assessment
from alignment.store.connection import data_folder
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from alignment.store.traces import load_trace_info
from tests.support.labeling import add_judge

NAME, SIZE = "helpful", 60


def restart(store):
    """Lose what the process holds in memory."""
    wait_for_refresh()
    store.close()


def wait_for_refresh():
    for thread in threading.enumerate():
        if thread.name == "samepage-index-refresh":
            thread.join(60)


def label(store, trace_id, *, in_mlflow=False, metadata=None):
    assessment = Assessment(assessment_id_for(), NAME, "no", HUMAN, "rater_1", metadata=metadata or {})
    if in_mlflow:
        return store.tracing.log_assessment(trace_id, to_mlflow_assessment(assessment))
    return write_assessment(store, load_trace_info(store, trace_id), assessment)


def labelled_ids(store):
    return {trace.trace_id for trace in index.labelled(store, NAME)}


@pytest.fixture
def oldest_first(store, monkeypatch):
    """The ids of traces that all have a verdict. Several share each millisecond."""
    for module, name, value in (
        (index_refresh, "PAGE", 10),
        (index_refresh, "SMALL", 15),
        (index, "_CROWD", 5),
    ):
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(index_refresh, "_GIVE_WAY", 0)
    traces = [
        NewTrace(
            Case(trace_id_for(store, n), f"Question {n}", f"Reply {n}"),
            (Assessment(assessment_id_for(), NAME, "yes", LLM_JUDGE, "monitor"),),
            time_ms=1000 + (n // 3 if n < 35 else 35),
        )
        for n in range(SIZE)
    ]
    write_traces(store, traces)
    return [trace.case.trace_id for trace in traces]


@pytest.fixture
def screen(store):
    return replace(store, max_age=3600)


@pytest.fixture
def go_on(monkeypatch):
    """The index refresh stops once it has found the experiment large, until this is set."""
    event, real = threading.Event(), index_refresh.pages

    def held_up(store, filter_string=None):
        for page in real(store, filter_string):
            if (
                index_refresh.index_refresh_of(store).seen > 20
                and index_refresh.index_refresh_of(store).is_large
            ):
                event.wait(60)
            yield page

    monkeypatch.setattr(index_refresh, "pages", held_up)
    yield event
    event.set()


def test_paging_by_time_meets_every_trace_though_others_are_deleted_meanwhile(store, oldest_first):
    pages = index_refresh.pages(store)
    met = [trace.trace_id for _ in range(2) for trace in next(pages)[0]]
    store.client.delete_traces(store.experiment_id, trace_ids=met[:20])
    assert {*met, *(trace.trace_id for page, _ in pages for trace in page)} == set(oldest_first)


def test_a_screen_does_not_wait_and_knows_that_it_is_behind(store, screen, oldest_first, go_on):
    add_judge(store)
    label(store, oldest_first[0])
    label(store, oldest_first[1], in_mlflow=True)
    restart(store)
    assert readiness(screen, NAME).counts["no"] == 1
    assert index_refresh.index_refresh_of(store).is_behind
    assert readiness(store, NAME).counts["no"] == 2
    go_on.set()
    wait_for_refresh()
    assert not index_refresh.index_refresh_of(store).is_behind
    assert len(index.trace_infos(screen)) == SIZE


def test_a_restart_recalls_labels_and_digests_and_the_cache_can_be_deleted_or_broken(
    store, screen, oldest_first, go_on
):
    label(store, oldest_first[0], in_mlflow=True)
    go_on.set()
    index.whole(screen)
    [record] = index.records(screen, index.labelled(screen, NAME))
    restart(store)
    go_on.clear()
    assert labelled_ids(screen) == {record.trace_id}
    assert not index.unread(screen, [record])
    assert index.unread(store, [record]) == [record.trace_id]
    assert index.records(screen, index.labelled(screen, NAME)) == [record]

    go_on.set()
    for spoil in (lambda folder: [p.write_text("junk" * 999) for p in folder.iterdir()], shutil.rmtree):
        restart(store)
        spoil(data_folder() / "cache")
        index.whole(screen)
        assert index.records(screen, index.labelled(screen, NAME)) == [record]


def test_a_command_does_not_believe_what_a_screen_remembers(store, screen, oldest_first):
    notes = [label(store, trace_id) for trace_id in oldest_first[:3]]
    assert len(index.whole(screen).answered()) == 3
    store.tracing.delete_assessment(oldest_first[0], notes[0].id)
    store.client.delete_traces(store.experiment_id, trace_ids=[oldest_first[1]])
    assert labelled_ids(store) == {oldest_first[2]}
    assert len(index.trace_infos(store)) == SIZE - 1


@pytest.mark.parametrize("is_small", [True, False])
def test_after_a_long_rest_a_screen_is_current_or_says_that_it_is_not(
    store, screen, oldest_first, go_on, monkeypatch, is_small
):
    monkeypatch.setattr(index_refresh, "SMALL", 2 * SIZE if is_small else 15)  # Pages overlap.
    go_on.set()
    index.whole(screen)
    assert not labelled_ids(screen)
    label(store, oldest_first[0], in_mlflow=True)
    go_on.clear()
    now = time.monotonic
    later = type("Time", (), {**vars(time), "monotonic": staticmethod(lambda: now() + 86_400)})
    for module in (cache, index, trace_index, index_refresh):
        monkeypatch.setattr(module, "time", later)
    monkeypatch.setattr(cache, "PATIENCE_SECONDS", 0)
    assert bool(labelled_ids(screen)) == is_small != index_refresh.index_refresh_of(store).is_behind
    go_on.set()
    wait_for_refresh()
    assert labelled_ids(screen) == {oldest_first[0]}


def test_held_out_traces_wait_for_the_refresh_and_then_come_in_the_fixed_order(
    store, screen, oldest_first, go_on, monkeypatch
):
    monkeypatch.setattr(trace_index, "FRONT", 30)
    assignment = Assignment(screen, "rater_1", (add_judge(store),))
    rater_queue = rater_queue_for(assignment)
    rater_queue.open(assignment)
    while rater_queue.is_refilling:
        time.sleep(0.05)
    sides = {
        t.trace_id: side_of(t)
        for t in index.records(store, [load_trace_info(store, t) for t in oldest_first])
    }
    assert {sides[trace_id] for trace_id in rater_queue.prefetched} == {Side.TEACH}

    go_on.set()
    in_order = sorted((each for each in sides if sides[each] is Side.HELD_OUT), key=place_in_order)
    assert len(index.whole(screen).front()) == 30
    for passed in ([], sorted(sides, key=place_in_order)[:30]):
        selection = [
            pick.trace_id
            for pick in select_traces(assignment, 10, {}, passed).picks
            if pick.origin is Origin.RANDOM
        ]
        assert selection and selection == [each for each in in_order if each not in passed][: len(selection)]


def test_the_pass_rate_uses_labels_alone_until_all_verdicts_are_read(store, screen, oldest_first, go_on):
    judge = replace(add_judge(store), live=None)
    for trace_id in oldest_first[::2]:
        label(store, trace_id, metadata={ORIGIN: Origin.RANDOM})
    assert app_pass_rate(screen, judge, "monitor").judged is None
    assert reading_verdicts(screen, judge, "monitor") is None
    read_verdicts(screen, judge, "monitor")
    assert app_pass_rate(screen, judge, "monitor").judged is None
    go_on.set()
    wait_for_refresh()
    for _ in range(2):  # Each index refresh that ends starts the reading anew.
        assert reading_verdicts(screen, judge, "monitor").wait(60)
        app_pass_rate(screen, judge, "monitor")
    assert app_pass_rate(screen, judge, "monitor") == app_pass_rate(store, judge, "monitor")
    assert app_pass_rate(screen, judge, "monitor").judged.n > 15
