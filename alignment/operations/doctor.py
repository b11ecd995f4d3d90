"""Checking the store, the permissions, the models and the versions, and saying how to mend each."""

import importlib.metadata
import multiprocessing
import os
import tomllib
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path

from mlflow.exceptions import MlflowException
from packaging.requirements import Requirement
from packaging.version import Version

from alignment.domain.flags import FLAG_NAME
from alignment.domain.records import HUMAN, Assessment
from alignment.errors import SamepageError, explain
from alignment.judges.allowed_addresses import require_allowed_address
from alignment.judges.definition import Definition
from alignment.judges.embedded.download import require_local_extra
from alignment.judges.models import describe_model, require_key, require_model
from alignment.judging.judges import find_judge
from alignment.judging.trying import traces_to_try, try_judge
from alignment.mlflow_internals import stored_scorers
from alignment.mlflow_internals.tracking import (
    is_databricks_uri,
    is_local_uri,
    local_file_uri_to_path,
    request,
)
from alignment.mlflow_internals.versions import OLDEST
from alignment.progress import Progress, silent
from alignment.stats.wording import counted
from alignment.store import connection, databricks, registry, traces
from alignment.store.assessments import assessment_id_for, to_mlflow_assessment
from alignment.store.connection import Store
from alignment.store.questions import saved_questions
from alignment.workspace import chat_endpoints

CONNECT_SECONDS = 30  # The Databricks SDK would keep trying a wrong address for many minutes.
PROBE = "samepage_doctor"
_NOT_THERE = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")


class DoctorStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    BROKEN = "broken"


@dataclass(frozen=True)
class DoctorCheck:
    name: str
    status: DoctorStatus
    found: str
    mend: str = ""


class _Doubt(SamepageError):
    """A finding by which nothing is known to be broken. The message says what to do."""


def doctor(
    uri: str | None = None,
    experiment: str | None = None,
    experiment_id: str | None = None,
    *,
    call_models: bool = False,
    progress: Progress = silent,
) -> list[DoctorCheck]:
    """Check the packages, store, permissions and models. `call_models` makes one paid call a judge."""
    checks = [_check("packages", _packages, "Installing Samepage again does that.")]
    opened: list[Store] = []

    def open_store() -> str:
        opened.append(_connected(uri, experiment, experiment_id))
        return f"'{opened[0].experiment_name}' in {connection.shown_uri(opened[0].uri)}."

    progress("Checking", 0, 0)
    is_workspace = is_databricks_uri(uri or os.environ.get("MLFLOW_TRACKING_URI", ""))
    sign_in = "Run `databricks auth login`, or set DATABRICKS_HOST and credentials."
    address = "Check MLFLOW_TRACKING_URI and its credentials, and that the server is running."
    checks.append(
        _check("store", open_store, f"{sign_in if is_workspace else address} Check the experiment.")
    )
    for store in opened:
        checks += [_check(*each) for each in _store_checks(store, call_models)]
    return checks


def _check(name: str, look: Callable[[], str], mend: str) -> DoctorCheck:
    try:
        return DoctorCheck(name, DoctorStatus.OK, look())
    except _Doubt as doubt:
        return DoctorCheck(name, DoctorStatus.WARNING, str(doubt))
    except Exception as error:  # noqa: BLE001  Whatever goes wrong is the finding.
        return DoctorCheck(
            name, DoctorStatus.BROKEN, explain(error) or f"{type(error).__name__}: {error}"[:400], mend
        )


def _store_checks(store: Store, call_models: bool) -> Iterator[tuple[str, Callable[[], str], str]]:
    read, edit = "Ask for permission to read the experiment.", "Ask for permission to edit the experiment."
    if store.uri.startswith("http"):
        yield "server", partial(_server, store), "Check that the address is that of an MLflow server."
    if databricks.trace_tables(store):
        read = "Ask for USE CATALOG, USE SCHEMA, and SELECT on the trace tables."
        yield "warehouse", partial(_warehouse, store), "Check its id, and ask for CAN USE on it."
    yield "traces", partial(_traces, store), read
    yield "editing", partial(_editing, store), edit
    tables = "Ask for MODIFY on the trace tables." if databricks.trace_tables(store) else edit
    yield "labels", partial(_labels, store), tables
    yield "records", partial(_records, store), "Samepage must read and write the experiment's artifacts."
    live: dict[str, registry.Version] = {}

    def judges() -> str:
        live.update(registry.live_versions(store))
        skipped = registry.skipped(store).values()
        found = f"{len(live)} registered." + "".join(f" Skipped '{s.name}': {s.reason}" for s in skipped)
        if any(each.is_broken for each in skipped):
            raise _Doubt(found)
        if store.uri.startswith("http") and not _is_permitted(partial(stored_scorers.history, store, PROBE)):
            raise _Doubt(f"{found} This account may not see those that others made. Ask for READ on scorers.")
        return found

    yield "judges", judges, "Ask for permission to read the experiment's scorers."
    for name, version in live.items():
        yield (
            f"model of {name}",
            partial(_model, store, version.definition, call_models),
            "Or choose another model with `samepage judges set-model`.",
        )


def _packages() -> str:
    wrong = []
    for need in _needs():
        found = next(iter(importlib.metadata.distributions(name=need.name)), None)
        is_optional = need.marker is not None
        if not (need.specifier.contains(found.version, prereleases=True) if found else is_optional):
            state = found.version if found else "missing"
            wrong.append(f"{need.name} is {state}: install '{need.name}{need.specifier}'.")
    if wrong:
        raise SamepageError(" ".join(dict.fromkeys(wrong)))
    shown = ("mlflow", "streamlit", "databricks-sdk")
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in shown) + "."


def _needs() -> list[Requirement]:
    """Return what Samepage requires. The requirements of an extra have a marker."""
    try:
        needs = importlib.metadata.requires("samepage") or []
    except importlib.metadata.PackageNotFoundError:  # It runs from a checkout.
        project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
        extras = project["optional-dependencies"]
        optional = [f"{need}; extra == '{name}'" for name in extras for need in extras[name]]
        needs = [*project["dependencies"], *optional]
    return list(map(Requirement, needs))


def _connected(uri: str | None, experiment: str | None, experiment_id: str | None) -> Store:
    with ThreadPool(1) as pool:  # Its thread is a daemon, so the command can end without it.
        try:
            return pool.apply_async(connection.connect, (uri, experiment, experiment_id)).get(CONNECT_SECONDS)
        except multiprocessing.TimeoutError:
            raise SamepageError(f"The store did not answer within {CONNECT_SECONDS} s.") from None


def _server(store: Store) -> str:
    # Its version need not be that of the MLflow that is installed here.
    reply = request(store.tracing, "GET", "/version", max_retries=0)
    if not reply.ok:
        raise _Doubt(f"It does not tell its version. Samepage needs MLflow {OLDEST} or later.")
    if Version(reply.text).release < OLDEST.release:
        raise _Doubt(f"It runs MLflow {reply.text}. Samepage is tested with {OLDEST} and later.")
    return f"MLflow {reply.text}."


def _warehouse(store: Store) -> str:
    databricks.wait_for_warehouse(warehouse := databricks.required_warehouse(store) or "")
    return f"{warehouse} is running."


def _newest_trace(store: Store) -> str:
    if not (trace := next(traces.search(store, page_size=1), None)):
        raise _Doubt(
            "There is no trace to try this on. Trace your app with MLflow, or run `samepage import`."
        )
    return trace.info.trace_id


def _traces(store: Store) -> str:
    if not traces.load_cases(store, [newest := _newest_trace(store)]):
        raise SamepageError(f"The trace {newest} is listed, but its spans cannot be read.")
    if warning := databricks.cap_warning(store):
        raise _Doubt(warning)
    return "They can be listed and read."


def _is_permitted(undo: Callable[[], object]) -> bool:
    # Tried before there is anything to undo, so that nothing is written that could not be removed.
    try:
        undo()
    except MlflowException as error:
        if error.error_code not in (*_NOT_THERE, "PERMISSION_DENIED", "INVALID_PARAMETER_VALUE"):
            raise
        return bool(error.error_code != "PERMISSION_DENIED")
    return True


def _editing(store: Store) -> str:
    # Runs and judges take the same permission as a tag, and a run can never be removed for good.
    tag = f"{PROBE}_{uuid.uuid4().hex}"
    undo = partial(store.client.delete_experiment_tag, store.experiment_id, tag)
    if not _is_permitted(undo):
        raise SamepageError("This account may not change the experiment.")
    store.client.set_experiment_tag(store.experiment_id, tag, "true")
    undo()
    return "A tag was set on the experiment, and removed."


def _labels(store: Store) -> str:
    trace_id = _newest_trace(store)
    if not _is_permitted(partial(store.tracing.delete_assessment, trace_id, assessment_id_for())):
        raise _Doubt("This account may not delete a label, so none was tried. Save one on the Label screen.")
    label = Assessment(assessment_id_for(), PROBE, True, HUMAN, PROBE)
    # As when a rater takes a label back.
    edit = replace(label, id=assessment_id_for(), name=FLAG_NAME, value=PROBE, overrides=label.id)
    with ExitStack() as cleaning:
        for each in (label, edit):
            store.tracing.log_assessment(trace_id, to_mlflow_assessment(each))
            cleaning.callback(store.tracing.delete_assessment, trace_id, each.id)
        stored = {each.id: each for each in traces.load_trace_info(store, trace_id).assessments}.get(label.id)
    if stored is None or stored.source_id != label.source_id or stored.valid:
        raise SamepageError("The store did not keep a label, its rater and its edit as they were written.")
    return "One was saved under a rater's name, edited, and removed."


def _records(store: Store) -> str:
    location = store.client.get_experiment(store.experiment_id).artifact_location
    if is_local_uri(location, is_tracking_or_registry_uri=False):
        folder = Path(local_file_uri_to_path(location)).resolve()
        if not os.access(next(each for each in (folder, *folder.parents) if each.exists()), os.W_OK):
            raise SamepageError(f"The experiment's artifacts go to {folder}, which cannot be written here.")
        if store.uri.startswith("http"):
            raise _Doubt(
                f"The experiment's artifacts go to {folder} on whichever machine writes them, so others "
                "cannot read them. Use an experiment made on a server that runs with --serve-artifacts."
            )
    return f"Read {counted(len(saved_questions(store)), 'saved question')}."


def _model(store: Store, definition: Definition, call: bool) -> str:
    require_model(definition)
    require_key(definition)
    require_allowed_address(definition)
    if definition.is_embedded:
        require_local_extra()
    model = describe_model(definition)
    if call:
        judge = find_judge(store, definition.name)
        if not (offered := traces_to_try(store, judge)):
            raise _Doubt(f"{model} was not called, since no recent trace has all that the judge reads.")
        try_judge(store, judge, offered[0].trace_id)
        return f"{model} answered."
    provider, _, name = definition.model.partition(":/")
    # A name with dots is a model in Unity Catalog, which no list of endpoints holds.
    if provider == "databricks" and name and "." not in name and name not in chat_endpoints():
        raise SamepageError(
            f"No ready chat endpoint is called '{name}'. Start it, or ask for CAN QUERY on it."
        )
    return f"{model} has its settings. It was not called; --call-models does that."
