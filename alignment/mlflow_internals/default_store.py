"""Getting the default store's SQLite file ready for MLflow: made, migrated, and pointed at its own folder."""

import logging
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import mlflow
from packaging.version import Version

from alignment.errors import SamepageError
from alignment.mlflow_internals.tracking import local_file_uri_to_path

if TYPE_CHECKING:
    from alembic.script import ScriptDirectory

# Every column that holds an absolute artifact location, with the rows in which it does.
_LOCATIONS = (
    ("runs", "artifact_uri", "1"),
    ("logged_models", "artifact_location", "1"),
    ("trace_tags", "value", "key = 'mlflow.artifactLocation'"),
    ("experiments", "artifact_location", "1"),
)
_BUSY_SECONDS = 20  # As long as MLflow waits for another writer.

_log = logging.getLogger(__name__)


def artifact_folder(path: Path) -> Path:
    """Give the folder beside an SQLite file. MLflow's default is the working directory, which varies."""
    return path.resolve().parent / "artifacts"


def require_writable(path: Path) -> None:
    """SQLite writes files beside the database even to read it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for each in (path.parent, path):
        if each.exists() and not os.access(each, os.W_OK):
            raise SamepageError(
                f"The store cannot be opened, since this account may not write to {each}. "
                "Allow that, or copy the folder and set SAMEPAGE_HOME to the copy."
            )


def prepare(path: Path) -> None:
    """Call it before MLflow opens the file, which would migrate some older stores with no backup."""
    with closing(sqlite3.connect(path, _BUSY_SECONDS)) as database:
        revision, stamp = _revision(database), database.execute("PRAGMA user_version").fetchone()[0]
        if revision and revision != _migrations().get_current_head():
            refuse_newer(str(path), revision, "{}.{}".format(*divmod(stamp, 1000)) if stamp else "")
            if stamp and not database.execute("SELECT 1 FROM experiments").fetchone():
                # Our first start was cut short, before MLflow made its default experiment.
                with closing(sqlite3.connect(":memory:")) as empty:
                    empty.backup(database)
                revision, stamp = None, 0
            else:
                _migrate(database, path, revision)
        database.execute("PRAGMA journal_mode=WAL")  # Lets screens read while labels are written.
        # MLflow records only a hash of its schema, from which an older one cannot tell what to install.
        running = Version(mlflow.__version__)
        if stamp != (ours := 1000 * running.major + running.minor):
            database.execute(f"PRAGMA user_version = {ours}")
        if revision:
            _follow_move(database, artifact_folder(path))


def refuse_newer(where: str, revision: str, written_by: str = "") -> None:
    """Raise if this MLflow does not know the schema. `written_by` is the version that last opened it."""
    if any(known.revision == revision for known in _migrations().walk_revisions()):
        return
    running = Version(mlflow.__version__)
    is_named = written_by and Version(written_by) > running
    needed = written_by if is_named else f"{running.major}.{running.minor + 1}"
    raise SamepageError(
        f"The store {where} needs MLflow {needed} or later (its schema is {revision}), and this is MLflow "
        f"{running}. Upgrade: pip install --upgrade samepage 'mlflow>={needed}'. The store was not changed."
    )


@cache
def _migrations() -> "ScriptDirectory":
    from alembic.script import ScriptDirectory

    return ScriptDirectory(Path(mlflow.__file__).parent / "store" / "db_migrations")


def _revision(database: sqlite3.Connection) -> str | None:
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
        return None
    return next((found for (found,) in database.execute("SELECT version_num FROM alembic_version")), None)


def _migrate(database: sqlite3.Connection, path: Path, revision: str) -> None:
    """A copy is migrated and written back in one transaction, so a failure leaves the store as it was."""
    try:
        database.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise SamepageError(
            f"{path} must be migrated for MLflow {mlflow.__version__}, but another program has it open. "
            "Stop that, and start again."
        ) from error
    backup = path.with_name(f"{path.name}.{revision}.backup")
    _log.warning("Migrating the store for MLflow %s. The backup is %s.", mlflow.__version__, backup)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        copy = Path(folder, path.name)
        with closing(sqlite3.connect(copy)) as target:
            database.backup(target)
        shutil.copymode(path, copy)
        Path(shutil.copy(copy, Path(folder, backup.name))).replace(backup)
        command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", f"sqlite:///{copy.as_posix()}"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            _log.warning("%s", done.stderr[-2000:])
            raise SamepageError(
                f"MLflow {mlflow.__version__} could not migrate {path}, which was not changed. "
                "The log has the cause. The MLflow that you had before still opens it."
            )
        with closing(sqlite3.connect(copy)) as migrated:
            migrated.backup(database)


def _follow_move(database: sqlite3.Connection, folder: Path) -> None:
    """Point the experiments that were made beside the file at where it is now. A copy gets its own files."""
    new = folder.as_uri()
    made_beside = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location GLOB ?"
    for (old,) in database.execute(made_beside, [f"file://*/{folder.name}"]).fetchall():
        if old == new or _stayed_behind(database, old, folder):
            continue
        with database:
            for table, column, rows in _LOCATIONS:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE {rows} AND instr({column} || '/', :old || '/') = 1",
                    {"old": old, "new": new},
                )


def _stayed_behind(database: sqlite3.Connection, old: str, folder: Path) -> bool:
    """Whether runs' files are at the old location only, as when the database was moved without them."""
    under_old = "SELECT run_uuid FROM runs WHERE instr(artifact_uri, ? || '/') = 1"
    run_ids = [run_id for (run_id,) in database.execute(under_old, [old])]

    def has_files(root: Path | str) -> bool:
        return any(os.access(Path(root, run_id), os.F_OK) for run_id in run_ids)

    return has_files(local_file_uri_to_path(old)) and not has_files(folder)
