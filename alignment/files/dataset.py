"""Reading a dataset's file: JSON Lines, one record a line."""

from pathlib import Path
from typing import Any

from alignment.domain.dataset import KIND_TAG, Dataset, Example, RecordKind, named_inputs, own_tags
from alignment.domain.scale import spelling
from alignment.errors import SamepageError
from alignment.files.reading import read_table
from alignment.files.table import FileRow

EXTENSIONS = ("jsonl", "json")
_FIELDS = ("inputs", "expectations", "outputs", "kind", "tags")
# MLflow adds these when it turns a dataset into a table.
_BOOKKEEPING = ("source", "source_type", "source_id", "created_time", "dataset_record_id")
_KINDS = {spelling(kind.value): kind for kind in RecordKind}


def read_dataset(name: str, data: bytes) -> Dataset:
    if Path(name).suffix.lower().removeprefix(".") not in EXTENSIONS:
        raise SamepageError(
            f"A dataset's file is .jsonl or .json, and '{name}' is not. Import a spreadsheet as traces, "
            "and sync their expectations."
        )
    places: dict[str, str] = {}
    records = []
    for row in read_table(name, data).rows:
        records.append(record := _record(row))
        if (first := places.setdefault(record.key, row.place)) != row.place:
            raise SamepageError(f"{row.place} has the same inputs as {first.lower()}. Keep one of them.")
    return Dataset(Path(name).stem, tuple(records))


def _record(row: FileRow) -> Example:
    fields = row.fields
    if unknown := [name for name in fields if name not in _FIELDS + _BOOKKEEPING]:
        raise SamepageError(f"{row.place} has a field '{unknown[0]}'. A record takes: {', '.join(_FIELDS)}.")
    if fields.get("inputs") in (None, "", {}):
        raise SamepageError(f'{row.place} has no inputs, such as "inputs": {{"question": "…"}}.')
    tags = _named(row, "tags")
    stated = fields.get("kind") or tags.get(KIND_TAG)  # MLflow's table of a dataset has it there.
    kind = _KINDS.get(spelling(str(stated))) if stated else None
    if stated and not kind:
        raise SamepageError(f"{row.place} is of kind {stated!r:.80}. Use: {', '.join(RecordKind)}.")
    inputs, expectations = named_inputs(fields["inputs"]), _named(row, "expectations")
    return Example(inputs, expectations, fields.get("outputs"), kind, own_tags(tags))


def _named(row: FileRow, part: str) -> dict[str, Any]:
    values = row.fields.get(part) or {}
    if not isinstance(values, dict):
        raise SamepageError(
            f'{row.place}: "{part}" takes values by name, such as {{"expected_facts": ["…"]}}.'
        )
    return {name: value for name, value in values.items() if value is not None}
