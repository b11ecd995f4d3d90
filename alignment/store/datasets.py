"""MLflow's evaluation datasets, in and out."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mlflow.exceptions import MlflowException

from alignment.domain.dataset import (
    DATES_TAG,
    KIND_TAG,
    Dataset,
    Example,
    RecordKind,
    as_lines,
    dates_tag,
    own_tags,
    with_dates,
)
from alignment.errors import SamepageError, explain
from alignment.store import databricks_datasets
from alignment.store.cache import cached, forget
from alignment.store.connection import Store
from alignment.store.databricks import trace_tables
from alignment.store.databricks_datasets import Row
from alignment.store.paging import every

if TYPE_CHECKING:
    from mlflow.entities import EvaluationDataset

_NAME = re.compile(r"\w[\w .-]{0,199}")
_TABLE = re.compile(r"[\w-]+\.[\w-]+\.[\w-]+")


def dataset_ids(store: Store) -> dict[str, str]:
    """Return the ids by name, the newest first. MLflow lets two share a name; the older keeps it here."""

    def load() -> dict[str, str]:
        found = every(lambda token: store.client.search_datasets([store.experiment_id], page_token=token))
        return {d.name: d.dataset_id for d in sorted(found, key=lambda d: -(d.created_time or 0))}

    return cached(store, "datasets", load)


def check_name(store: Store, name: str) -> None:
    """Raise unless a new dataset may have this name."""
    if not store.is_databricks:
        if not _NAME.fullmatch(name):
            raise SamepageError("A dataset's name takes up to 200 letters, digits, spaces, '.', '_' and '-'.")
    elif not _TABLE.fullmatch(name) or name != name.lower():  # Unity Catalog would change its case.
        raise SamepageError(
            "On Databricks a dataset is a table in Unity Catalog, so name it catalog.schema.table, in lower "
            f"case, such as {suggested_name(store) or 'main.support.test_cases'}."
        )


def suggested_name(store: Store) -> str:
    """Give a name for a first dataset. On Databricks it is beside the traces, or empty."""
    if not store.is_databricks:
        return "test-cases"
    tables = trace_tables(store)
    return ".".join([*tables.split(".")[:2], "test_cases"]) if tables else ""


def load_dataset(store: Store, name: str) -> Dataset | None:
    if not (dataset_id := dataset_ids(store).get(name)):
        return None

    def load() -> Dataset:
        records = {record.key: record for record in map(_example, _rows(store, dataset_id))}
        return Dataset(name, tuple(records[key] for key in sorted(records)), dataset_id)

    return cached(store, ("dataset", dataset_id), load)


def write_records(store: Store, name: str, records: Iterable[Example]) -> None:
    """Add the records, or replace those with the same inputs. The dataset is made if it is missing."""
    dataset_id = dataset_ids(store.fresh()).get(name) or _create(store, name)
    with _changing(store, dataset_id):
        if store.is_databricks:
            databricks_datasets.write_rows(store, dataset_id, list(map(_row, records)))
        elif written := {record.key: record for record in records}:
            _replace_records(store, dataset_id, written)


def delete_records(store: Store, dataset: Dataset, keys: Collection[str]) -> None:
    ids = [row["dataset_record_id"] for row in _rows(store, dataset.id) if _example(row).key in keys]
    with _changing(store, dataset.id):
        if store.is_databricks:
            databricks_datasets.delete_rows(store, dataset.id, ids)
        elif ids:
            _opened(store, dataset.id).delete_records(ids)


def delete_dataset(store: Store, dataset: Dataset) -> None:
    """Delete it with its records. The runs that evaluated it stay."""
    with _changing(store, dataset.id):
        if store.is_databricks:
            databricks_datasets.delete(store, dataset.id)
        else:
            store.client.delete_dataset(dataset.id)


def _create(store: Store, name: str) -> str:
    check_name(store, name)
    if store.is_databricks:
        return databricks_datasets.create(store, name)
    return str(store.client.create_dataset(name, store.experiment_id).dataset_id)


@contextmanager
def _changing(store: Store, dataset_id: str) -> Iterator[None]:
    try:
        yield
    finally:
        forget(store, "datasets")
        forget(store, ("dataset", dataset_id))


def _replace_records(store: Store, dataset_id: str, records: dict[str, Example]) -> None:
    """MLflow's merge never takes an expectation or a tag away, so a record that loses one is made again."""
    dataset = _opened(store, dataset_id)
    shrunk = {
        row["dataset_record_id"]: new
        for row in _rows(store, dataset_id)
        if (new := records.get((old := _example(row)).key))
        if old.expectations.keys() - new.expectations.keys() or old.tags.keys() - new.tags.keys()
    }
    dataset.merge_records(list(map(_row, records.values())))  # First, so that a refusal deletes nothing.
    if not shrunk:
        return
    try:
        dataset.delete_records(list(shrunk))
        dataset.merge_records(list(map(_row, shrunk.values())))
    except MlflowException as error:
        lines = as_lines(Dataset(dataset.name, tuple(shrunk.values())))
        raise SamepageError(
            f"{explain(error)} These records may now be missing. "
            f"Save them as a .jsonl file and import it:\n{lines}"
        ) from error


def _opened(store: Store, dataset_id: str) -> "EvaluationDataset":
    store.activate()  # A dataset reads and writes its records through the process-wide store.
    opened: EvaluationDataset = store.client.get_dataset(dataset_id)
    return opened


def _rows(store: Store, dataset_id: str) -> list[Row]:
    if store.is_databricks:
        return databricks_datasets.read_rows(store, dataset_id)
    return [record.to_dict() for record in _opened(store, dataset_id).records]


def _example(row: Row) -> Example:
    tags, outputs = row.get("tags") or {}, row.get("outputs")
    record = Example(
        row["inputs"],
        {name: value for name, value in (row.get("expectations") or {}).items() if value is not None},
        None if outputs == {} else outputs,  # MLflow's "no outputs".
        next((kind for kind in RecordKind if kind == tags.get(KIND_TAG)), RecordKind.REPRESENTATIVE),
        own_tags(tags),
        row.get("source_id") if row.get("source_type") == "TRACE" else None,
    )
    return with_dates(record, tags.get(DATES_TAG), row.get("last_update_time") or 0)


def _row(record: Example) -> Row:
    source = {"source_type": "TRACE", "source_data": {"trace_id": record.trace_id}}
    return {
        "inputs": dict(record.inputs),
        "outputs": record.outputs,
        "expectations": dict(record.expectations),
        "tags": {**record.tags, KIND_TAG: record.kind_or_default.value, DATES_TAG: dates_tag(record)},
        **({"source": source} if record.trace_id else {}),
    }
