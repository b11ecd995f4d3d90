"""Two jobs of one judge at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import alignment
from tests.support import scenario
from tests.support.scenario import JUDGE


def test_agreement_waits_for_a_score_and_reuses_its_verdicts(store, model):
    scenario.set_up(store, model, 4)
    answer, asked, released = model.answer, threading.Event(), threading.Event()

    def held(request):
        asked.set()
        released.wait(60)
        return answer(request)

    def release(stage, done, total):
        if stage.startswith(("Waiting", "Scoring")):
            released.set()

    model.answer = held
    with ThreadPoolExecutor() as pool:
        scoring = pool.submit(alignment.score, store, JUDGE)
        assert asked.wait(60)
        found = alignment.agreement(store, JUDGE, progress=release)
    assert len(found.counted) == scoring.result().scored == len(model.requests) == 4
