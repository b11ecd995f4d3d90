"""Databricks' evaluation datasets, through the requests that `databricks-agents` makes.

`mlflow.genai.datasets` hands over to that package, which drops stored outputs, raises on one that is plain
text, only logs a batch that was refused, and needs Spark to open an older dataset.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from alignment.domain.digest import digest
from alignment.mlflow_internals import tracking
from alignment.store.batches import chunks
from alignment.store.connection import Store

Row = dict[str, Any]  # A record as open-source MLflow spells it.

OUTPUTS_TAG = "samepage.outputs"  # Databricks' records have no outputs, so they go here as JSON.
_ROOT = "/api/2.0/managed-evals/datasets"
_PAGE = 500
_BATCH_RECORDS, _BATCH_BYTES = 100, 1_000_000


def create(store: Store, name: str) -> str:
    """Make the dataset and its Unity Catalog table, and give its id."""
    body = {"name": name, "source_type": "databricks-uc-table"}
    return str(
        _call(store, "POST", "", json=body, params={"experiment_ids": store.experiment_id})["dataset_id"]
    )


def delete(store: Store, dataset_id: str) -> None:
    _call(store, "DELETE", f"/{dataset_id}")


def read_rows(store: Store, dataset_id: str) -> list[Row]:
    rows: list[Row] = []
    asked: dict[str, object] = {"page_size": _PAGE}
    while True:
        page = _call(store, "GET", f"/{dataset_id}/records", params=asked)
        rows += map(_row, page.get("dataset_records", []))
        if not (token := page.get("next_page_token")):
            return rows
        asked["page_token"] = token


def write_rows(store: Store, dataset_id: str, rows: Sequence[Row]) -> None:
    """Add the rows, or replace those with the same inputs. The server does not look for them itself."""
    record_ids = defaultdict(list)
    for row in read_rows(store, dataset_id):
        record_ids[digest(row["inputs"])].append(row["dataset_record_id"])
    added: list[Row] = []
    changed: list[Row] = []
    for key, row in {digest(_with_integers(row["inputs"])): row for row in rows}.items():
        request = {"dataset_record": _record(row)}
        changed += [
            {**request, "dataset_record_id": own, "update_mask": "expectations,tags"}
            for own in record_ids[key]
        ]
        added += [] if record_ids[key] else [request]
    _in_batches(store, dataset_id, "batchCreate", added)
    _in_batches(store, dataset_id, "batchUpdate", changed)


def delete_rows(store: Store, dataset_id: str, record_ids: Collection[str]) -> None:
    _in_batches(store, dataset_id, "batchDelete", [{"dataset_record_id": own} for own in record_ids])


def _row(record: dict[str, Any]) -> Row:
    tags = dict(record.get("tags") or {})
    trace_id = ((record.get("source") or {}).get("trace") or {}).get("trace_id")
    expected, changed = record.get("expectations") or {}, record.get("last_update_time")
    return {
        "dataset_record_id": record["dataset_record_id"],
        "inputs": {each["key"]: _with_integers(each.get("value")) for each in record.get("inputs", [])},
        "expectations": {name: _with_integers(each.get("value")) for name, each in expected.items()},
        "outputs": json.loads(tags.pop(OUTPUTS_TAG, "null")),
        "tags": tags,
        "source_type": trace_id and "TRACE",
        "source_id": trace_id,
        "last_update_time": round(1000 * datetime.fromisoformat(changed).timestamp()) if changed else 0,
    }


def _record(row: Row) -> dict[str, Any]:
    outputs = {} if row["outputs"] is None else {OUTPUTS_TAG: json.dumps(row["outputs"], ensure_ascii=False)}
    return {
        "inputs": [{"key": name, "value": value} for name, value in row["inputs"].items()],
        "expectations": {name: {"value": value} for name, value in row["expectations"].items()},
        "tags": {**row["tags"], **outputs},
        **({"source": {"trace": row["source"]["source_data"]}} if "source" in row else {}),
    }


def _with_integers(value: Any) -> Any:
    """Values are kept as protobuf's, in which every number is a float."""
    if isinstance(value, dict):
        return {name: _with_integers(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_integers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _in_batches(store: Store, dataset_id: str, verb: str, requests: list[Row]) -> None:
    def size(request: Row) -> int:
        """Each takes at least its share of a full batch, which bounds their number too."""
        return max(len(json.dumps(request)), _BATCH_BYTES // _BATCH_RECORDS)

    for batch in chunks(({"dataset_id": dataset_id, **each} for each in requests), _BATCH_BYTES, size):
        _call(store, "POST", f"/{dataset_id}/records:{verb}", json={"requests": batch})


def _call(store: Store, method: str, path: str, **content: Any) -> dict[str, Any]:
    reply = tracking.request(store.tracing, method, _ROOT + path, **content)
    return dict(tracking.verify_rest_response(reply, _ROOT + path).json())
