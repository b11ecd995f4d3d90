"""The default store when it was moved, was written by another MLflow, is full or cannot be written."""

import logging
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import mlflow
import pytest
from alembic import command
from mlflow.store.db.utils import _get_alembic_config

from alignment.errors import SamepageError, explain
from alignment.mlflow_internals import default_store
from alignment.store import connection, runs
from alignment.store.questions import saved_questions
from tests.fixtures.write_store import EXPERIMENT, STORES, unpack
from tests.support.scenario import JUDGE, QUESTION

pytestmark = pytest.mark.slow


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Holds the store that 0.2.0 wrote."""
    unpack(STORES / "0.2.0.tar.xz", tmp_path / "home")
    monkeypatch.setattr(mlflow, "is_tracking_uri_set", lambda: False)  # Another module's fixture may set one.
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("SAMEPAGE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return list(database.iterdump())


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_home_uses_its_own_files(home, move, monkeypatch):
    new = move(home, home.with_name("restored é 100"))
    monkeypatch.setenv("SAMEPAGE_HOME", str(new))
    store = connection.connect(experiment=EXPERIMENT)
    assert saved_questions(store)[JUDGE].text == QUESTION
    assert (new / "artifacts" / runs.save(store, "note", JUDGE, "Note", "Text").run_id).is_dir()
    assert not [line for line in dump(new / "mlflow.db") if f"{home}/artifacts" in line]


def test_a_database_that_was_moved_alone_keeps_its_files_where_they_are(home, monkeypatch):
    (new := home.with_name("alone")).mkdir()
    shutil.move(home / "mlflow.db", new)
    monkeypatch.setenv("SAMEPAGE_HOME", str(new))
    assert saved_questions(connection.connect(experiment=EXPERIMENT))[JUDGE].text == QUESTION


def test_an_older_store_is_backed_up_and_migrated_or_left_as_it_was(home, monkeypatch):
    path = home / "mlflow.db"
    monkeypatch.setattr("logging.config.fileConfig", lambda *_, **__: None)  # Alembic would reset the logs.
    command.downgrade(_get_alembic_config(f"sqlite:///{path}"), "-1")
    sql(path, "PRAGMA journal_mode=WAL")
    before = dump(path)

    monkeypatch.setattr(default_store, "_BUSY_SECONDS", 0)
    with closing(sqlite3.connect(path)) as running, pytest.raises(SamepageError, match="has it open"):
        running.execute("SELECT * FROM runs").fetchall()
        connection.connect(experiment=EXPERIMENT)
    with monkeypatch.context() as failing, pytest.raises(SamepageError, match="could not migrate"):
        failing.setattr(sys, "executable", shutil.which("false"))
        connection.connect(experiment=EXPERIMENT)
    assert dump(path) == before

    assert saved_questions(connection.connect(experiment=EXPERIMENT))[JUDGE].text == QUESTION
    [backup] = home.glob("mlflow.db.*.backup")
    assert dump(backup) == before != dump(path)


def test_a_store_whose_making_was_cut_short_is_made_again(tmp_path):
    default_store.prepare(path := tmp_path / "mlflow.db")
    sql(path, "CREATE TABLE experiments (name)")
    sql(path, "CREATE TABLE alembic_version AS SELECT '451aebb31d03' AS version_num")  # MLflow's first.
    default_store.prepare(path)
    assert not sql(path, "SELECT * FROM sqlite_master") and sql(path, "PRAGMA journal_mode") == [("wal",)]


def test_a_newer_store_names_the_mlflow_that_it_needs(home, monkeypatch):
    path = home / "mlflow.db"
    with monkeypatch.context() as newer:
        newer.setattr(mlflow, "__version__", "3.99.1")
        default_store.prepare(path)
    sql(path, "UPDATE alembic_version SET version_num = 'abcdef'")
    before = dump(path)
    with pytest.raises(SamepageError, match=r"needs MLflow 3\.99 or later.*'mlflow>=3\.99'"):
        connection.connect(experiment=EXPERIMENT)
    named = shutil.copy(path, home / "named.db")
    with pytest.raises(SamepageError, match=r"named\.db needs MLflow 3\.\d+ or later"):
        connection.connect(f"sqlite:///{named}", EXPERIMENT)
    assert dump(path) == before


def test_a_full_store_is_told_with_no_traceback(home, caplog, monkeypatch):
    from sqlalchemy import event

    store = connection.connect(experiment=EXPERIMENT)
    monkeypatch.setattr(logging.getLogger("mlflow"), "propagate", True)
    event.listen(store.tracing.store.engine, "checkout", lambda db, *_: db.execute("PRAGMA max_page_count=1"))
    with pytest.raises(Exception, match="full") as full:
        runs.start(store, "note", JUDGE, "Note", {f"tag{n}": "x" * 5000 for n in range(50)})
    assert "cannot be written (database or disk is full). Free some space" in explain(full.value)
    assert "Traceback" not in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's permissions.")
def test_a_read_only_store_is_told_with_no_traceback(home):
    as_anyone = (
        ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    )  # Root heeds no mode.
    home.chmod(0o555)
    asked = [*as_anyone, sys.executable, "-m", "alignment", "judges", "--experiment", EXPERIMENT]
    done = subprocess.run(asked, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert (
        done.returncode == 1 and f"may not write to {home}" in done.stderr and "Traceback" not in done.stderr
    )
