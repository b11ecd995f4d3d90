"""The loop on a real `mlflow server`, and what is left when that server fails in the middle of a job."""

import os
import uuid
from collections import Counter
from contextlib import nullcontext

import pytest
from mlflow.exceptions import MlflowException

from alignment.aligning import resuming
from alignment.aligning.aligning import align
from alignment.aligning.alignments import alignment_records, finished_record
from alignment.domain.verdict import JUDGE_VERSION, verdict_assessments
from alignment.errors import SamepageError, explain
from alignment.judging.scoring import score
from alignment.review.adopting import adopt
from alignment.review.minutes import minutes_of
from alignment.store import index, registry
from alignment.store.connection import connect
from alignment.store.questions import saved_questions
from tests.app.test_main_loop import run_main_loop
from tests.databricks.test_doctor import faults
from tests.support import scenario
from tests.support.app_server import AppServer
from tests.support.postgres import postgres, postgres_programs
from tests.support.scenario import JUDGE
from tests.support.store_server import Relay, StoreServer


@pytest.fixture(scope="module")
def server(store_uri, tmp_path_factory):
    """On PostgreSQL, where that is installed."""
    with (
        postgres() if postgres_programs() else nullcontext(store_uri) as uri,
        StoreServer(uri, tmp_path_factory.mktemp("server")) as running,
    ):
        yield running


@pytest.fixture
def relay(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with Relay(server.address) as running:
        yield running


def new_experiment(address):
    return connect(address, f"test-{uuid.uuid4().hex[:8]}", create=True)


def verdicts_by_version(store):
    assessments = [
        (t.trace_id, assessment)
        for t in index.trace_infos(store)
        for assessment in verdict_assessments(t, JUDGE)
    ]
    counts = Counter((trace_id, assessment.metadata[JUDGE_VERSION]) for trace_id, assessment in assessments)
    assert set(counts.values()) <= {1}, "A verdict is doubled."
    return Counter(version for _, version in counts)


def version_numbers(store):
    return [version.number for version in registry.versions(store, JUDGE)]


@pytest.mark.skipif(
    not postgres_programs() and not os.environ.get("CI"),
    reason="PostgreSQL is not installed (`apt-get install postgresql`).",
)
def test_the_main_loop_on_postgresql(server, page, model, tmp_path):
    assert server.store_uri.startswith("postgresql"), "CI must install PostgreSQL."
    with AppServer(server.address, tmp_path) as app:
        run_main_loop(page, app, new_experiment(server.address), model, by_hand=10)


def test_the_servers_database_opens_directly_only_where_its_files_do(server, model, tmp_path):
    with pytest.raises(SamepageError, match="Give the server's address"):
        connect(server.store_uri, new_experiment(server.address).experiment_name)
    served = new_experiment(server.address)
    shared = served.client.create_experiment(f"{served.experiment_name}-shared", str(tmp_path))
    scenario.set_up(connect(server.address, experiment_id=shared), model, 4)
    direct = connect(server.store_uri, experiment_id=shared)
    assert (
        saved_questions(direct)[JUDGE].text == scenario.QUESTION and len(index.labelled(direct, JUDGE)) == 4
    )
    with pytest.raises(SamepageError, match=r"^postgresql\+pg8000://127.0.0.1/none needs .* pg8000"):
        connect("postgresql+pg8000://mlflow:secret@127.0.0.1/none")


def test_doctor_takes_a_server_of_another_version(relay):
    store = new_experiment(relay.address)
    for version, is_doubted in [("3.17.2", False), ("3.25.0", False), ("3.16.4", True)]:
        relay.version = version
        assert ("server" in faults(store)) == is_doubted


def test_jobs_go_on_where_a_killed_server_left_them(server, model, monkeypatch):
    monkeypatch.setenv("SAMEPAGE_CONCURRENCY", "4")  # Or all verdicts would be stored before the kill.
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    scoring, aligning = new_experiment(server.address), new_experiment(server.address)
    for store in (scoring, aligning):
        scenario.set_up(store, model, 40)
    acknowledged = []

    def kill_once_the_candidate_runs(stage, done, total):
        if "aligned judge" in stage and done:
            server.kill()

    def align_meanwhile(stage, done, total):
        if done >= 10 and not acknowledged:
            acknowledged.append(done)
            with pytest.raises(MlflowException):
                align(aligning, JUDGE, progress=kill_once_the_candidate_runs)

    with pytest.raises(MlflowException) as failure:
        score(scoring, JUDGE, progress=align_meanwhile)
    assert explain(failure.value)
    server.start()

    kept = verdicts_by_version(scoring)["1"]
    assert acknowledged[0] <= kept < 40
    assert version_numbers(aligning) == [1]
    assert not any(record.is_finished for record in alignment_records(aligning))
    jobs = [resuming.resume(store, *resuming.left_running(store)) for store in (scoring, aligning)]
    assert all(job.wait(120) and not job.error for job in jobs)
    assert (jobs[0].result.reused, jobs[0].result.scored) == (kept, 40 - kept)
    assert jobs[1].result.changed
    assert verdicts_by_version(scoring) == verdicts_by_version(aligning) == {"1": 40}


def test_adopting_is_finished_by_trying_again_wherever_it_was_cut_off(relay, model):
    store = new_experiment(relay.address)
    scenario.set_up(store, model, 40)
    alignment = align(store, JUDGE)
    for relay.lost_path in ("/set-experiment-tag", "/scorers/register", "/assessments", "/runs/log-batch"):
        relay.loses_replies = True
        with pytest.raises(MlflowException):
            adopt(store, alignment.run_id)
        relay.loses_replies = relay.is_down = False
        expected = alignment.original if relay.lost_path == "/set-experiment-tag" else alignment.candidate
        assert registry.live_versions(store)[JUDGE].definition.digest == expected.digest
    assert adopt(store, alignment.run_id) == 2
    assert version_numbers(store) == [1, 2]
    assert len(minutes_of(finished_record(store, alignment.run_id))) == 1
    assert verdicts_by_version(store) == {"1": 40, "2": len(alignment.rows)}
