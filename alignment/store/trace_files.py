"""Copying a trace's attachments, which MLflow keeps as files beside its spans."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from mlflow.entities import Trace
from mlflow.entities import TraceInfo as MlflowTraceInfo

from alignment.errors import SamepageError
from alignment.mlflow_internals.constants import MLFLOW_ARTIFACT_LOCATION
from alignment.mlflow_internals.tracking import get_artifact_repository
from alignment.store.attachments import downloader
from alignment.store.connection import Store

ATTACHMENT_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_REFERENCE = re.compile(rf"mlflow-attachment://({ATTACHMENT_ID})(?:\?[^\"\s]*?trace_id=([\w-]+))?")


def has_attachments(value: object) -> bool:
    """Tell whether JSON data refers to a file that MLflow keeps."""
    return bool(_REFERENCE.search(json.dumps(value)))


def download_attachments(trace: Trace) -> dict[str, bytes | None]:
    """Return each attachment that the spans refer to, by its id. It is None if it cannot be downloaded."""
    text = json.dumps([span.to_dict()["attributes"] for span in trace.data.spans], default=str)
    found: dict[str, bytes | None] = {}
    for attachment_id, made_for in dict(_REFERENCE.findall(text)).items():
        found[attachment_id] = None
        with suppress(SamepageError):
            found[attachment_id] = downloader(trace.info)(attachment_id, made_for)
    return found


def upload_attachments(store: Store, info: MlflowTraceInfo, attachments: Mapping[str, bytes]) -> None:
    """Store the attachments under their own ids, since a trace's side follows from the references."""
    for attachment_id, content in attachments.items():
        files = get_artifact_repository(info.tags[MLFLOW_ARTIFACT_LOCATION], tracking_uri=store.uri)
        files.upload_attachment(attachment_id, content)
