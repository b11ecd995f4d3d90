"""Finding the MLflow store and the experiment."""

import logging
import math
import os
import re
import time
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import mlflow
import platformdirs
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException

from alignment.errors import SamepageError
from alignment.mlflow_internals import default_store
from alignment.mlflow_internals.databricks_tracing import WorkspaceTracing, prepare_workspace
from alignment.mlflow_internals.server_tracing import ServerTracing
from alignment.mlflow_internals.tracking import TracingClient, is_databricks_uri
from alignment.store.paging import every
from alignment.store.state import ExperimentState

DEFAULT_EXPERIMENT = "Samepage"
_SQLITE = "sqlite:///"
_OTHER_SCHEMA = re.compile(r"database schema \(found version (\w+)")


@dataclass(frozen=True)
class Store:
    """One experiment in one MLflow store.

    Every read goes to MLflow, unless `max_age` allows one so many seconds old, as it does for screens.
    """

    uri: str = field(repr=False)  # It may hold a password.
    experiment_id: str
    experiment_name: str = field(compare=False)
    max_age: float = field(default=0, compare=False)
    good_since: float = field(default=math.inf, compare=False)  # Set by `fresh`.

    @property
    def client(self) -> MlflowClient:
        return _client(self.uri)

    @property
    def tracing(self) -> TracingClient:
        return _tracing_client(self.uri, self.experiment_id)

    @property
    def is_databricks(self) -> bool:
        return bool(is_databricks_uri(self.uri))

    @property
    def writers(self) -> int:
        """How many writes to send at once. SQLite takes one; through a server, each is a round trip."""
        return 1 if self.uri.startswith(_SQLITE) else 32 if self.uri.startswith("http") else 8

    @property
    def state(self) -> ExperimentState:
        """What this process holds for the experiment. All of its `Store`s share it."""
        return _states.get(self) or _states.setdefault(self, ExperimentState())

    def fresh(self) -> "Store":
        """Return the store for one operation, which reads each thing once and uses nothing read before now.

        It reads a thing again after this process has written it, or has taken a lock.
        """
        return replace(self, max_age=0, good_since=time.monotonic())

    def for_reading(self) -> "Store":
        """Return `fresh()`, unless this is already a screen's store or an operation's."""
        return self if self.max_age or self.good_since < math.inf else self.fresh()

    def close(self) -> None:
        """End the experiment's background threads and free its memory. Using the store starts afresh."""
        self.state.close()
        _states.pop(self, None)

    def activate(self) -> None:
        """Make this the process's tracking URI, from which alone MLflow's registry and gateway take it."""
        if not mlflow.is_tracking_uri_set() or mlflow.get_tracking_uri() != self.uri:
            mlflow.set_tracking_uri(self.uri)


_states: dict[Store, ExperimentState] = {}


def data_folder() -> Path:
    return Path(os.environ.get("SAMEPAGE_HOME") or platformdirs.user_data_dir("samepage")).resolve()


def embedded_uri() -> str:
    return f"{_SQLITE}{(data_folder() / 'mlflow.db').as_posix()}"


def tracking_uri(named: str | None = None) -> str:
    """Return the store that was named here or to MLflow, else the embedded one, made on first use."""
    uri = named or (mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else embedded_uri())
    if uri == embedded_uri():
        _prepare_embedded_store(uri)
    return uri


def shown_uri(uri: str) -> str:
    """Return the address without the password that it may hold."""
    parts = urlsplit(uri)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl() if parts.netloc else uri


def experiments(uri: str) -> list[Experiment]:
    """Return the active experiments, the newest first."""
    newest_first = ["creation_time DESC"]
    return list(every(lambda token: _client(uri).search_experiments(order_by=newest_first, page_token=token)))


def experiment_is_named() -> bool:
    return bool(os.environ.get("MLFLOW_EXPERIMENT_NAME") or os.environ.get("MLFLOW_EXPERIMENT_ID"))


def connect(
    uri: str | None = None,
    experiment: str | None = None,
    experiment_id: str | None = None,
    *,
    create: bool = False,
) -> Store:
    """Open the experiment chosen here or by MLflow's variables. `create` makes one that is missing."""
    uri = tracking_uri(uri)
    client = _client(uri)
    if not experiment and not experiment_id:
        experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME")
        experiment_id = None if experiment else os.environ.get("MLFLOW_EXPERIMENT_ID")
    name = experiment or DEFAULT_EXPERIMENT
    if is_databricks_uri(uri) and not experiment_id and not name.startswith("/"):
        raise SamepageError(
            "On Databricks an experiment's name is its path, such as /Shared/support. "
            "Give one with --experiment or MLFLOW_EXPERIMENT_NAME."
        )
    found = client.get_experiment(experiment_id) if experiment_id else client.get_experiment_by_name(name)
    if found is None and (create or (not experiment and uri == embedded_uri())):
        found = client.get_experiment(client.create_experiment(name, _artifact_folder(uri)))
    if found is None or found.lifecycle_stage != "active":
        names = ", ".join(f"'{other.name}'" for other in experiments(uri)[:10])
        problem = f"There is no experiment '{name}'" if found is None else f"'{found.name}' was deleted"
        raise SamepageError(
            f"{problem} in {shown_uri(uri)}. Choose one with --experiment or MLFLOW_EXPERIMENT_NAME: {names}."
        )
    if (found.artifact_location or "").startswith("mlflow-artifacts:") and not uri.startswith("http"):
        raise SamepageError(
            f"The files of '{found.name}' are kept by an MLflow server, so its database is not enough. "
            "Give the server's address as the tracking URI, such as http://localhost:5000."
        )
    return Store(uri, found.experiment_id, found.name)


def _artifact_folder(uri: str) -> str | None:
    is_file = uri.startswith(_SQLITE)
    return default_store.artifact_folder(Path(uri.removeprefix(_SQLITE))).as_uri() if is_file else None


@cache
def _prepare_embedded_store(uri: str) -> None:
    """A store that the user named is left as it is."""
    path = Path(uri.removeprefix(_SQLITE))
    default_store.require_writable(path)
    with FileLock(path.with_suffix(".lock"), mode=0o666):  # For whoever else may write to the store.
        default_store.prepare(path)
        _client(uri)


@cache
def _client(uri: str) -> MlflowClient:
    database_log = logging.getLogger("mlflow.store.db.utils")
    database_log.setLevel(logging.WARNING)
    database_log.addFilter(_has_no_traceback)
    if is_databricks_uri(uri):
        prepare_workspace(uri)
    try:
        return MlflowClient(uri)
    except ModuleNotFoundError as error:
        raise SamepageError(
            f"{shown_uri(uri)} needs the Python package {error.name}. Install it, or name a driver that you "
            "have in the address, as in postgresql+psycopg2://."
        ) from error
    except MlflowException as error:
        if found := _OTHER_SCHEMA.search(error.message):  # MLflow calls a newer schema out of date too.
            default_store.refuse_newer(shown_uri(uri), found[1])
        raise


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """MLflow logs a database's error with its traceback and the values written, and then raises it."""
    return not record.exc_info


@cache
def _tracing_client(uri: str, experiment_id: str) -> TracingClient:
    _client(uri)
    if uri.startswith("http"):
        return ServerTracing(uri, experiment_id)
    return WorkspaceTracing(uri) if is_databricks_uri(uri) else TracingClient(uri)
