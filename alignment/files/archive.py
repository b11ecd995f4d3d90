"""Our JSON Lines export: one whole trace a line, which any later release must be able to import."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from alignment.domain.case import Passage, ToolCall
from alignment.domain.copied_version import CopiedVersion
from alignment.domain.question import Question
from alignment.domain.records import Assessment
from alignment.errors import SamepageError
from alignment.files.table import FileRow

FORMAT = 1
_PIECE_BYTES = 3_000_000  # As base64, that is within the limit of a field.


@dataclass(frozen=True, kw_only=True)
class ArchivedTrace:
    """One line of the file. `notes` are all of its assessments, with their history.

    `consensus` and `weights` are for readers of the file; an import works them out again. `questions`,
    `versions` and each judge's `pools` are on the first line only.
    `spans` are in MLflow's JSON form, and are left out where the other fields say as
    much. `attachments` are by id, each as pieces of base64.
    """

    samepage: int = FORMAT
    trace_id: str
    time_ms: int | None = None
    inputs: Any = None
    outputs: Any = None
    passages: tuple[Passage, ...] | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    error: str | None = None
    conversation: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    consensus: Mapping[str, Any] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    notes: tuple[Assessment, ...] = ()
    questions: tuple[Question, ...] = ()
    versions: tuple[CopiedVersion, ...] = ()
    pools: Mapping[str, list[Any]] = field(default_factory=dict)
    spans: tuple[dict[str, Any], ...] = ()
    attachments: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


_LINE = TypeAdapter(ArchivedTrace)


def is_line(row: FileRow) -> bool:
    return isinstance(row.fields.get("samepage"), int) and "trace_id" in row.fields


def encoded(content: bytes) -> tuple[str, ...]:
    starts = range(0, len(content), _PIECE_BYTES)
    return tuple(base64.b64encode(content[start : start + _PIECE_BYTES]).decode() for start in starts)


def decoded(pieces: Sequence[str]) -> bytes:
    return b"".join(base64.b64decode(piece, validate=True) for piece in pieces)


def dump_line(line: ArchivedTrace) -> bytes:
    return _LINE.dump_json(line) + b"\n"


def load_line(row: FileRow) -> ArchivedTrace:
    if not is_line(row):
        raise SamepageError(f"{row.place} is not a line of a Samepage export, as the first one is.")
    if row.fields["samepage"] > FORMAT:
        raise SamepageError("A newer Samepage wrote this file. Upgrade Samepage to import it.")
    try:
        return _LINE.validate_python(row.fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise SamepageError(
            f"{row.place}, field '{'.'.join(map(str, first['loc']))}': {first['msg']}."
        ) from error
