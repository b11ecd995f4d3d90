"""Copying a trace's attachments, which MLflow keeps as files beside its spans."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from mlflow.entities import Trace, TraceInfo
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository

from alignment.store.connection import Store

ATTACHMENT_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_REFERENCE = re.compile(f"mlflow-attachment://({ATTACHMENT_ID})")


def download_attachments(store: Store, trace: Trace) -> dict[str, bytes | None]:
    """Return each attachment that the spans refer to, by its id. It is None if it cannot be downloaded."""
    text = json.dumps([span.to_dict()["attributes"] for span in trace.data.spans], default=str)
    found: dict[str, bytes | None] = dict.fromkeys(_REFERENCE.findall(text))
    for attachment_id in found:
        with suppress(MlflowException, OSError):
            found[attachment_id] = _files(store, trace.info).download_trace_attachment(attachment_id)
    return found


def upload_attachments(store: Store, info: TraceInfo, attachments: Mapping[str, bytes]) -> None:
    """They keep their ids. References stay as they are, since a trace's side follows from its inputs."""
    for attachment_id, content in attachments.items():
        _files(store, info).upload_attachment(attachment_id, content)


def _files(store: Store, info: TraceInfo) -> ArtifactRepository:
    files: ArtifactRepository = store.tracing._get_artifact_repo_for_trace(info)
    return files
