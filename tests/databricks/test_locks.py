"""Locks, heartbeats and the limit on scorers, on a database and in a workspace."""

import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from alignment.errors import Cancelled, SamepageError
from alignment.judges.definition import Definition
from alignment.store import locks, registry, runs
from tests.faults.test_jobs import wait_for
from tests.support.workspace_server import MAX_SCORERS

anywhere = pytest.mark.parametrize("where", ["store", "in_experiment"])


def claims(store):
    tags = store.client.get_experiment(store.experiment_id).tags
    return {key: value for key, value in tags.items() if key.startswith(locks.TAG_PREFIX)}


def give_up():
    raise Cancelled


@anywhere
def test_machines_take_turns_and_leave_nothing_behind(where, request, monkeypatch):
    store, inside, seen = request.getfixturevalue(where), [], []
    monkeypatch.setattr(locks.socket, "gethostname", lambda: uuid.uuid4().hex)

    def work(machine):
        with locks.work_lock(store):
            inside.append(machine)
            time.sleep(0.05)
            seen.append(len(inside))
            inside.remove(machine)

    with ThreadPoolExecutor() as machines:
        list(machines.map(work, range(3)))
    assert seen == [1, 1, 1]
    assert not claims(store) and not store.client.search_runs([store.experiment_id])


def test_a_holder_that_beats_is_waited_for_and_a_dead_one_is_not(in_experiment, monkeypatch):
    store = in_experiment
    monkeypatch.setattr(runs, "_BEAT_SECONDS", 0.02)
    with locks.work_lock(store, locks.SCORING, "polite"):
        [(key, first)] = claims(store).items()
        wait_for(lambda: claims(store)[key] != first)
        with (
            locks.work_lock(store, locks.SCORING, "grounded", give_up),
            locks.work_lock(store, waiting=give_up),
        ):
            pass
        for machine in (locks.socket.gethostname(), "another"):
            with monkeypatch.context() as there, pytest.raises(Cancelled):
                there.setattr(locks.socket, "gethostname", machine.__str__)
                locks.work_lock(store, locks.SCORING, "polite", give_up).__enter__()

    store.client.set_experiment_tag(store.experiment_id, key, first)  # As if its process had been killed.
    with locks.work_lock(store, locks.SCORING, "polite", give_up):
        assert key not in claims(store)
    store.client.set_experiment_tag(store.experiment_id, key, first)
    monkeypatch.setattr(locks.socket, "gethostname", lambda: "another")
    monkeypatch.setattr(runs, "SILENT_SECONDS", 0.1)
    with locks.work_lock(store, locks.SCORING, "polite"):
        assert key not in claims(store)


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="Each Windows user has a folder of their own.")
def test_a_second_user_does_not_need_the_first_ones_lock_file(store, monkeypatch, tmp_path):
    monkeypatch.setattr(locks.tempfile, "gettempdir", lambda: tmp_path)
    locks.lock_path(store, locks.JUDGES, "").mkdir()  # Nobody can open it, not even root.
    with pytest.raises(OSError), locks.work_lock(store):
        pass
    monkeypatch.setattr(os, "getuid", lambda: 54_321)
    with locks.work_lock(store):
        assert len(claims(store)) == 1


def test_a_job_beats_in_a_workspace_and_keeps_its_metrics(in_experiment, monkeypatch):
    monkeypatch.setattr(runs, "_BEAT_SECONDS", 0.02)
    with runs.running(in_experiment, "scoring", "polite", "Score") as record:
        wait_for(lambda: runs.ALIVE in runs.find(in_experiment, "scoring")[0].tags)
        runs.update(in_experiment, record, metrics={"kappa": 0.5})
    assert runs.find(in_experiment, "scoring")[0].is_finished
    assert in_experiment.client.get_run(record.run_id).data.metrics == {"kappa": 0.5}
    in_experiment.client.delete_run(record.run_id)
    assert not runs.find(in_experiment, "scoring")


def test_a_full_workspace_takes_new_versions_but_no_new_judge(workspace, in_experiment):
    polite = Definition("polite", "Is {{ outputs }} polite?", "databricks:/chat", bool)
    registry.register(in_experiment, polite)
    known = workspace.scorers[in_experiment.experiment_id]
    known |= {f"other_{n}": [{**known["polite"][0], "name": f"other_{n}"}] for n in range(MAX_SCORERS - 1)}
    assert registry.register(in_experiment, replace(polite, value_type=str)).number == 2
    with pytest.raises(SamepageError, match=r"has 20 scorers.*Delete one.*Too many"):
        registry.register(in_experiment, replace(polite, name="kind"))
