"""MLflow's tracing client, made to behave on Databricks as it does on its own server."""

import logging
import os
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from importlib import import_module
from typing import Any

from mlflow.entities import Assessment, Trace, TraceData, TraceInfo, TraceLocation, TraceLocationType
from mlflow.entities.trace_location import UnityCatalog
from mlflow.exceptions import MlflowException

from alignment.errors import SamepageError
from alignment.mlflow_internals.tracking import PagedList, TracingClient, parse_trace_id_v4
from alignment.mlflow_internals.versions import relied_on
from alignment.workspace import workspace_settings

with relied_on():
    from mlflow.tracing.constant import TRACE_SCHEMA_VERSION_KEY
    from mlflow.tracing.utils.truncation import set_request_response_preview
    from mlflow.utils.databricks_utils import get_databricks_host_creds
    from mlflow.utils.uri import get_db_info_from_uri

# Databricks gives each assessment an id itself. Ours, which makes a retry harmless, goes in its metadata.
OWN_ID = "samepage.id"

_THREADS = 16
_TABLE_BATCH = 10  # As many as MLflow asks for at once.
_HAS_FEEDBACK = re.compile(r"feedback\.`([^`]+)` IS NOT NULL(?: AND (.+))?")
# No such trace, no such form of id, or a trace whose spans never arrived.
_UNREADABLE = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND", "INVALID_PARAMETER_VALUE", "BAD_REQUEST")

_credentials: dict[object, Any] = {}


def prepare_workspace(uri: str) -> None:
    """Call it before MLflow first opens this tracking URI."""
    profile, secret_prefix = get_db_info_from_uri(uri)
    if profile and not secret_prefix:
        # For artifacts, warehouses and models, MLflow ignores the URI's profile and takes this one.
        os.environ["DATABRICKS_CONFIG_PROFILE"] = profile
    # It says that it is starting the warehouse, which can take minutes.
    logging.getLogger("mlflow.utils.databricks_sql_warehouse").setLevel(logging.INFO)
    for module in ("tracking._tracking_service.utils", "store.artifact.databricks_artifact_repo"):
        with suppress(ImportError):  # It only saves requests.
            setattr(import_module(f"mlflow.{module}"), "get_databricks_host_creds", _kept_credentials)  # noqa: B010


def _kept_credentials(uri: str | None = None) -> Any:
    """MLflow looks them up before every request, and each look-up is two requests more."""
    key = uri, workspace_settings()
    found = _credentials.get(key) or get_databricks_host_creds(uri)
    if found.use_databricks_sdk:  # Then the SDK signs each request, and renews its token.
        _credentials[key] = found
    return found


class WorkspaceTracing(TracingClient):
    """A client for Databricks, whose callers name assessments by the ids that they chose."""

    def get_trace_info(self, trace_id: str) -> TraceInfo:
        return _with_own_ids(super().get_trace_info(trace_id))

    def search_traces(self, *, filter_string: str | None = None, **options: Any) -> PagedList[Trace]:  # type: ignore[override]
        try:
            page = super().search_traces(filter_string=filter_string, **options)
        except MlflowException as error:
            # Filters on feedback are not promised for every kind of trace storage.
            wanted = _HAS_FEEDBACK.fullmatch(filter_string or "")
            if not wanted or error.error_code != "INVALID_PARAMETER_VALUE":
                raise
            page = super().search_traces(filter_string=wanted[2], **options)
            page[:] = [t for t in page if any(a.feedback and a.name == wanted[1] for a in t.info.assessments)]
        for trace in page:
            _with_own_ids(trace.info)
        return page

    def batch_get_traces(self, trace_ids: list[str]) -> list[Trace]:  # type: ignore[override]
        """Return the traces. Databricks reads in batches only from Unity Catalog, if told the tables."""
        by_location = defaultdict(list)
        for trace_id in trace_ids:
            by_location[parse_trace_id_v4(trace_id)[0]].append(trace_id)
        batches = [
            (ids[start : start + size], location)
            for location, ids in by_location.items()
            for size in [_TABLE_BATCH if location else 1]
            for start in range(0, len(ids), size)
        ]
        with ThreadPoolExecutor(_THREADS) as pool:
            return [trace for found in pool.map(lambda batch: self._read(*batch), batches) for trace in found]

    def log_assessment(self, trace_id: str, assessment: Assessment) -> Assessment:
        sent = copy(assessment)
        sent.assessment_id = None
        sent.metadata = {**(assessment.metadata or {}), OWN_ID: assessment.assessment_id or ""}
        if assessment.overrides:
            sent.overrides = next(iter(self._given_ids(trace_id, assessment.overrides)), assessment.overrides)
        stored = _with_own_id(super().log_assessment(trace_id, sent))
        stored.overrides = assessment.overrides
        return stored

    def delete_assessment(self, trace_id: str, assessment_id: str) -> None:
        for given in self._given_ids(trace_id, assessment_id) or [assessment_id]:
            super().delete_assessment(trace_id, given)

    def open_trace(self, info: TraceInfo, data: TraceData, tables: UnityCatalog | None) -> TraceInfo:
        """Store a new trace's info as MLflow's exporters do, unless an interrupted try has done so."""
        info.trace_metadata[TRACE_SCHEMA_VERSION_KEY] = "4" if tables else "3"
        if tables:
            info.trace_location = TraceLocation(TraceLocationType.UC_TABLE_PREFIX, uc_table_prefix=tables)
        set_request_response_preview(info, data)
        try:
            return self.start_trace(info)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS"):
                raise
            return self.get_trace_info(info.trace_id)

    def write_spans(self, info: TraceInfo, data: TraceData, tables: UnityCatalog | None) -> None:
        """Send a new trace's spans to its table, or else to its file among the experiment's artifacts."""
        if tables is None:
            self._upload_trace_data(info, data)
        elif table := tables.full_otel_spans_table_name:
            self.log_spans(table, data.spans)
        else:
            raise SamepageError(f"The experiment names no table of spans in {tables.full_table_prefix}.")

    def _read(self, trace_ids: list[str], location: str | None) -> list[Trace]:
        if location:
            found = super().batch_get_traces(trace_ids, location)
            return [Trace(_with_own_ids(trace.info), trace.data) for trace in found]
        try:
            return [self.get_trace(trace_ids[0])]
        except MlflowException as error:
            if error.error_code not in _UNREADABLE:
                raise
            return []

    def _given_ids(self, trace_id: str, own_id: str) -> list[str]:
        stored = self.store.get_trace_info(trace_id).assessments
        return [each.assessment_id for each in stored if (each.metadata or {}).get(OWN_ID) == own_id]


def _with_own_ids(info: TraceInfo) -> TraceInfo:
    """The SDK sends a write again when its reply is lost, so two assessments with one id are one."""
    own = {each.assessment_id: _with_own_id(each).assessment_id for each in info.assessments}
    distinct: dict[object, Assessment] = {}
    for each in info.assessments:
        each.overrides = own.get(each.overrides, each.overrides)
        first = distinct.setdefault(each.assessment_id or id(each), each)
        if each.valid is False:
            first.valid = False
    info.assessments = list(distinct.values())
    return info


def _with_own_id(assessment: Assessment) -> Assessment:
    assessment.assessment_id = (assessment.metadata or {}).pop(OWN_ID, None) or assessment.assessment_id
    return assessment
