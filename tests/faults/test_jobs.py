"""Jobs whose process or model dies, and processes that share a store."""

import re
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from playwright.sync_api import expect

from alignment.aligning import resuming
from alignment.aligning.aligning import align
from alignment.aligning.alignments import alignment_records
from alignment.domain.verdict import verdict_assessments
from alignment.errors import SamepageError
from alignment.review.adopting import adopt
from alignment.store import index, locks, registry, runs
from tests.app.test_main_loop import go_to
from tests.support import scenario
from tests.support.app_server import AppServer
from tests.support.labeling import LabelScreen
from tests.support.model_server import refusal
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces


def verdict_counts(store, name):
    return [
        len(verdict_assessments(trace, name))
        for trace in index.trace_infos(store, name)
        if verdict_assessments(trace, name)
    ]


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_a_second_app_sees_labels_and_resumes_what_killed_processes_left(
    app, store, store_uri, page, tmp_path, monkeypatch
):
    model = app.model
    monkeypatch.setenv("OPENAI_API_BASE", model.address)
    monkeypatch.setenv("OPENAI_API_KEY", model.key)
    scenario.set_up(store, model, 40)
    add_traces(store, scenario.rows(5, start=40, labelled=False))
    scenario.create_judge(store, scenario.draft_judge("polite", "Is it polite?", model="openai:/scripted"))
    released, asked = threading.Event(), {True: count(), False: count()}

    def answer_ten_each(request):
        if next(asked["Is it polite?" in request.system]) >= 10:
            released.wait(300)
        return scenario.scripted_judge(request)

    model.answer = answer_ten_each
    command = [sys.executable, "-m", "alignment", "score", "polite", "--all"]
    doomed = AppServer(store_uri, tmp_path, env={"MLFLOW_EXPERIMENT_ID": store.experiment_id})
    with subprocess.Popen(command, env=doomed.env, stderr=subprocess.DEVNULL) as scorer:
        try:
            page.goto(app.url(store))
            expect(page.get_by_text("40 labelled traces", exact=True)).to_be_visible()
            with doomed:
                other = page.context.new_page()
                card = LabelScreen(other, doomed.url(store, "label", judge=JUDGE, rater="rater_2"))
                card.press("1")
                card.wait_until_saved()
                go_to(other, "Align")
                other.get_by_test_id("stMain").get_by_role("button", name=re.compile(r"Align$")).click()
                wait_for(lambda: verdict_counts(store, JUDGE) == verdict_counts(store, "polite") == [1] * 10)
                other.close()
                page.reload()
                expect(page.get_by_text("41 labelled traces", exact=True)).to_be_visible()
                expect(page.get_by_text("in another process")).to_have_count(2)
        finally:
            scorer.kill()
            released.set()

    expect(page.get_by_text("was interrupted")).to_have_count(2)
    assert [version.number for version in registry.versions(store, JUDGE)] == [1]
    before = len(model.requests)
    for left in (1, 0):
        page.get_by_role("button", name="Resume").first.click()
        expect(page.get_by_text("was interrupted")).to_have_count(left)
    expect(page.get_by_role("button", name="Review and decide")).to_be_visible()
    wait_for(lambda: len(verdict_counts(store, "polite")) == 45)
    assert verdict_counts(store, JUDGE) == [1] * 41
    assert verdict_counts(store, "polite") == [1] * 45
    assert sum("Is it polite?" in request.system for request in model.requests[before:]) == 35
    assert [record.status for record in alignment_records(store)] == ["FINISHED", "KILLED"]


def test_a_job_that_beats_is_not_interrupted_and_one_that_stops_is(store, monkeypatch):
    monkeypatch.setattr(runs, "_BEAT_SECONDS", 0.1)
    monkeypatch.setattr(runs, "SILENT_SECONDS", 1)
    with runs.running(store, "scoring", JUDGE, "Score"):
        assert not resuming.left_running(store)
        runs._running_here.clear()  # As another process sees it.
        time.sleep(1.2)
        assert [each.is_interrupted for each in resuming.left_running(store)] == [False]
        monkeypatch.setattr(runs, "_BEAT_SECONDS", 600)
        wait_for(lambda: resuming.left_running(store)[0].is_interrupted)


def test_a_model_that_goes_away_costs_no_verdict_and_makes_no_version(store, model):
    scenario.set_up(store, model, 40)
    asked = count()
    model.answer = lambda request: (
        scenario.scripted_judge(request) if next(asked) < 15 else refusal(401, "Gone")
    )
    with pytest.raises(SamepageError):
        align(store, JUDGE)
    kept = verdict_counts(store, JUDGE)
    assert kept and set(kept) == {1}
    assert not resuming.left_running(store)
    assert not any(record.is_finished for record in alignment_records(store))

    model.answer = scenario.scripted_judge
    align(store, JUDGE)
    assert verdict_counts(store, JUDGE) == [1] * 40
    assert [version.number for version in registry.versions(store, JUDGE)] == [1]


@pytest.fixture
def on_other_machines(monkeypatch):
    """No two turns share a file lock."""
    monkeypatch.setattr(locks.socket, "gethostname", lambda: uuid.uuid4().hex)


def test_two_machines_that_adopt_at_once_register_one_version(store, model, on_other_machines, monkeypatch):
    scenario.set_up(store, model, 30)
    run_id, register = align(store, JUDGE).run_id, registry.register
    registered = []

    def register_slowly(*arguments):
        registered.append(time.sleep(0.5))
        return register(*arguments)

    monkeypatch.setattr(registry, "register", register_slowly)
    with ThreadPoolExecutor() as machines:
        assert list(machines.map(adopt, [store] * 3, [run_id] * 3)) == [2, 2, 2]
    assert len(registered) == 1
    assert not store.client.get_experiment(store.experiment_id).tags.keys() - {"mlflow.experimentKind"}
