import threading
import time

import pytest

from alignment.jobs import find_job, start_job
from alignment.operations.copying import copy_experiment
from alignment.store import index, locks, runs
from alignment.store.connection import Store, connect
from tests.support import scenario
from tests.support.scenario import JUDGE


def test_closing_a_store_cancels_and_forgets_its_jobs_and_no_others():
    def work(progress):
        while True:
            progress("Working", 0, 0)
            time.sleep(0.01)

    closed, other = (Store("sqlite:///unopened.db", name, name) for name in ("closed", "other"))
    jobs = [start_job(("work", store), work) for store in (closed, other)]
    assert find_job(("work", closed.fresh())) is jobs[0]
    closed.close()
    assert (jobs[0].was_cancelled, find_job(("work", closed)), jobs[1].is_running) == (True, None, True)
    other.close()


def test_closing_does_not_wait_for_the_callers_own_work_whose_lock_still_holds(store):
    closing = threading.Thread(target=store.close, daemon=True)
    with runs.running(store, "work", "", "Work"), locks.work_lock(store):
        closing.start()
        closing.join(10)
        assert not closing.is_alive() and locks.is_held(store, locks.JUDGES)
    assert not locks.is_held(store, locks.JUDGES) and runs.find(store, "work")[0].is_finished


@pytest.mark.parametrize("name", [None, JUDGE])
def test_a_listing_is_whole_though_the_store_is_closed_meanwhile(store, model, monkeypatch, name):
    scenario.set_up(store, model, count=3)
    pages = index.pages

    def closing_after_each(*arguments):
        for page in pages(*arguments):
            yield page
            store.close()

    monkeypatch.setattr(index, "pages", closing_after_each)
    assert len(index.trace_infos(store.fresh(), name)) == 3


def test_a_copy_that_waits_for_another_can_be_stopped(store):
    target = connect(store.uri, f"{store.experiment_name}-copy", create=True)
    with locks.work_lock(target, "copy"):
        job = start_job(
            ("copy", store),
            lambda progress: copy_experiment(store, store.uri, target.experiment_name, progress=progress),
        )
        job.cancel()
        assert job.wait(10) and job.was_cancelled
