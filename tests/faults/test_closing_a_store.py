import time

from alignment.jobs import find_job, start_job
from alignment.store.connection import Store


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
