"""Jobs of one judge pay for each verdict once, whether they run at once or one after another."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import alignment
from alignment.domain.scale import Scale
from alignment.judges.usage import Cap, CapReached, Meter
from alignment.judging.judges import create_judge, draft_judge
from alignment.judging.lineage import ALIGNMENT
from alignment.judging.paying_once import AnswerLog
from alignment.judging.scoring import score_traces
from alignment.store import index, runs
from alignment.store.judged_units import judged_units
from tests.support import live, scenario
from tests.support.model_server import verdict
from tests.support.steps import record_agent


class HeldModel:
    """Answers nothing until another job says that it is waiting, or is about to pay."""

    def __init__(self, model):
        self.asked, self._released, self._answer = threading.Event(), threading.Event(), model.answer
        model.answer = self

    def __call__(self, request):
        self.asked.set()
        self._released.wait(120)
        return self._answer(request)

    def progress(self, stage, done, total):
        if stage.startswith(("Waiting", "Scoring")):
            self._released.set()


def units(store, judge):
    return judged_units(store, index.trace_infos(store.fresh()), judge.reads)


def test_agreement_waits_for_a_score_and_reuses_its_verdicts(store, model):
    scenario.set_up(store, model, 4)
    held = HeldModel(model)
    with ThreadPoolExecutor() as pool:
        scoring = pool.submit(alignment.score, store, scenario.JUDGE)
        assert held.asked.wait(120)
        found = alignment.agreement(store, scenario.JUDGE, progress=held.progress)
    assert len(found.counted) == scoring.result().scored == len(model.requests) == 4


def test_a_monitor_waits_for_a_score_in_another_process_and_counts_its_verdicts(store, model):
    live.add_judge(store, model)
    live.traffic(store, [live.GOOD] * 4)
    alignment.start_monitor(store, live.JUDGE, 1)
    held = HeldModel(model)
    place = {"MLFLOW_TRACKING_URI": store.uri, "MLFLOW_EXPERIMENT_ID": store.experiment_id}
    command = [sys.executable, "-m", "alignment", "score", live.JUDGE, "--all"]
    with subprocess.Popen(command, env=os.environ | place) as scoring:
        assert held.asked.wait(120)
        checked = alignment.check_monitor(store, live.JUDGE, progress=held.progress)
    assert (scoring.returncode, checked.scored, checked.verdicts, len(model.requests)) == (0, 0, 4, 4)


@pytest.mark.parametrize("kind", [{}, {"each": "tool"}, {"each": "passage"}, {"reads": ["conversation"]}])
def test_a_job_reuses_what_another_paid_for_after_it_read_the_traces(store, model, kind):
    judge = create_judge(store, draft_judge("fine", "Fine?", model="openai:/scripted", **kind))
    if "each" in kind:
        record_agent(store, 1)
    else:
        live.traffic(store, [live.GOOD] * 2, conversation="one")
    read_before = units(store, judge)
    with ThreadPoolExecutor() as pool:
        paid = pool.submit(alignment.score, store, judge, all_traces=True).result()
    scored = score_traces(store, judge, read_before)
    assert (scored.verdicts, scored.scored) == (paid.verdicts, 0)
    assert len(model.requests) == len(read_before) > 0


def test_a_score_reuses_what_a_stopped_run_kept_for_the_same_judge_as_a_candidate(store, model):
    judge = live.add_judge(store, model)
    live.traffic(store, [live.GOOD] * 5)
    draft = draft_judge(live.JUDGE, "Is it kind?", model="openai:/scripted")
    with (
        pytest.raises(CapReached),
        runs.running(store, ALIGNMENT, live.JUDGE, "Align", meter=Meter(Cap(calls=3))) as record,
    ):
        AnswerLog(store, record).answers(judge, draft.live.definition, units(store, judge), "")
    assert not any(trace.assessments for trace in units(store, judge))
    scored = score_traces(store, draft, units(store, judge))
    assert (scored.scored, scored.reused, len(model.requests)) == (2, 3, 5)
    assert all(trace.assessments for trace in units(store, judge))


def test_a_runs_verdict_that_the_scale_has_since_lost_is_asked_for_again(store, model):
    live.traffic(store, [live.GOOD])
    draft = draft_judge("tone", "Tone?", model="openai:/scripted", scale=Scale.of(["warm", "curt", "rude"]))
    words = replace(draft.live.definition, value_type=str)
    model.answer = lambda request: verdict("curt")
    with runs.running(store, ALIGNMENT, "tone", "Align", {"candidate": "another"}) as record:
        AnswerLog(store, record).answers(draft, words, units(store, draft), "")
    question = replace(draft.question, scale=Scale.of(["warm", "rude"]))
    judge = replace(draft, question=question, live=replace(draft.live, definition=words))
    model.answer = lambda request: verdict("rude")
    [found] = score_traces(store, judge, units(store, judge)).verdicts.values()
    assert found.value == "rude"


def test_a_deleted_trace_costs_no_verdict_to_one_that_reads_the_same(store, model):
    scenario.set_up(store, model, 1)
    scenario.add_traces(store, scenario.rows(1))
    judge = alignment.find_judge(store, scenario.JUDGE)
    gone, left = traces = units(store, judge)
    store.client.delete_traces(store.experiment_id, trace_ids=[gone.trace_id])
    scored = score_traces(store, judge, traces)
    assert (list(scored.verdicts), list(scored.errors)) == ([left.trace_id], [gone.trace_id])
