"""Downloading the files that MLflow keeps beside a trace's spans."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

import mlflow
from mlflow.entities import TraceInfo as MlflowTraceInfo
from mlflow.exceptions import MlflowException

from alignment.domain.records import FIRST_ID_TAG
from alignment.errors import SamepageError
from alignment.mlflow_internals.constants import MLFLOW_ARTIFACT_LOCATION
from alignment.mlflow_internals.tracking import TracingClient, get_artifact_repository

# Set on our copy of a trace's info, since a trace does not say where it came from. It is never stored.
_STORE = "_samepage_store"


def from_store(info: MlflowTraceInfo, tracking_uri: str) -> None:
    """Mark which store a trace was loaded from. Without that, it is taken for the active one."""
    setattr(info, _STORE, tracking_uri)


def downloader(info: MlflowTraceInfo) -> Callable[[str, str], bytes]:
    """Return a function that gives the bytes of one of the trace's attachments, for `Case.download`."""
    location = info.tags.get(MLFLOW_ARTIFACT_LOCATION)
    return partial(_download, getattr(info, _STORE, None), info.experiment_id, location)


def experiment_downloader(tracking_uri: str, experiment_id: str) -> Callable[[str, str], bytes]:
    """Return a `downloader` for references that were copied out of the experiment's traces."""
    return partial(_download, tracking_uri, experiment_id, None)


def _download(
    uri: str | None, experiment_id: str | None, location: str | None, attachment_id: str, made_for: str
) -> bytes:
    """An imported trace has its own copy. One that answers a dataset's record may name another trace's."""
    try:
        return _read(uri, location, attachment_id)
    except SamepageError:
        if not (uri or mlflow.is_tracking_uri_set()):
            raise
    other = _trace_with_files(TracingClient(uri), experiment_id, made_for)
    return _read(uri, other and other.tags.get(MLFLOW_ARTIFACT_LOCATION), attachment_id)


def _trace_with_files(
    tracing: TracingClient, experiment_id: str | None, made_for: str
) -> MlflowTraceInfo | None:
    """The trace that a reference names, or its copy. Raters of one experiment may not see another's files."""
    with suppress(MlflowException):
        if (named := tracing.get_trace_info(made_for)).experiment_id == experiment_id:
            return named
    if not (experiment_id and re.fullmatch(r"[\w-]+", made_for)):
        return None
    with suppress(MlflowException):
        wanted = f"tags.`{FIRST_ID_TAG}` = '{made_for}'"
        copies = tracing.search_traces(locations=[experiment_id], filter_string=wanted, include_spans=False)
        return copies[0].info if copies else None
    return None


@lru_cache(maxsize=8)
def _read(uri: str | None, location: str | None, attachment_id: str) -> bytes:
    missing = SamepageError("An attached file could not be downloaded from the trace's artifact location.")
    if not location:
        raise missing
    try:
        return get_artifact_repository(location, tracking_uri=uri).download_trace_attachment(attachment_id)
    except Exception as error:  # Each kind of storage raises its own errors.
        raise missing from error
