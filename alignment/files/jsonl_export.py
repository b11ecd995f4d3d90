"""Our JSON Lines export: one whole trace a line, which any later release must be able to import."""

import base64
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from alignment.domain.case import Passage, ToolCall
from alignment.domain.copied_version import CopiedVersion
from alignment.domain.question import Question
from alignment.domain.records import LLM_JUDGE, Assessment, TraceInfo
from alignment.errors import SamepageError
from alignment.files.limits import check_value
from alignment.files.table import JSON, FileRow

FORMAT = 2  # A line with nothing sealed is of format 1, which every release reads.
_PIECE_BYTES = 3_000_000  # As base64, that is within the limit of a field.


@dataclass(frozen=True, kw_only=True)
class ExportLine:
    """One line of the file. `notes` are all of its assessments, with their history.

    `consensus` and `weights` are for readers of the file; an import works them out again. `questions`,
    `versions` and each judge's `pools` are on the first line only.
    `spans` are in MLflow's JSON form, and are left out where the other fields say as much. `attachments` are
    by id, each as pieces of base64. `failure_modes` gives, for each mode, the raters whose notes are in it.
    `sealed` holds a further line as base64, with what would tell a reader the held-out verdicts.
    """

    samepage: int = 1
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
    failure_modes: Mapping[str, list[str]] = field(default_factory=dict)
    notes: tuple[Assessment, ...] = ()
    questions: tuple[Question, ...] = ()
    versions: tuple[CopiedVersion, ...] = ()
    pools: Mapping[str, list[Any]] = field(default_factory=dict)
    spans: tuple[dict[str, Any], ...] = ()
    attachments: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    sealed: tuple[str, ...] = ()


_LINE = TypeAdapter(ExportLine)


def is_line(row: FileRow) -> bool:
    return isinstance(row.fields.get("samepage"), int) and "trace_id" in row.fields


def tags_of(trace: TraceInfo) -> dict[str, str]:
    """Return the trace's tags, with the app's version as one of them."""
    return {**({"app_version": trace.app_version} if trace.app_version else {}), **trace.tags}


def is_verdict(assessment: Assessment, judges: Collection[str]) -> bool:
    """Return whether a model gave this answer under one of these names, even if it was replaced since."""
    return assessment.name in judges and assessment.source_type == LLM_JUDGE and not assessment.error


def seal(line: ExportLine, verdicts_of: Collection[str], pools_of: Collection[str]) -> ExportLine:
    """Move these judges' verdicts and pools into `sealed`, so that nobody reads them by accident.

    A weight follows from the verdicts too. It is dropped, since an import works it out again.
    """
    verdicts = tuple(each for each in line.notes if is_verdict(each, verdicts_of))
    pools = {name: each for name, each in line.pools.items() if name in pools_of}
    if not (verdicts or pools):
        return line
    return replace(
        line,
        samepage=FORMAT,
        notes=tuple(each for each in line.notes if not is_verdict(each, verdicts_of)),
        pools={name: each for name, each in line.pools.items() if name not in pools},
        weights={name: each for name, each in line.weights.items() if name not in verdicts_of},
        sealed=encoded(dump_line(ExportLine(trace_id=line.trace_id, notes=verdicts, pools=pools))),
    )


def encoded(content: bytes) -> tuple[str, ...]:
    starts = range(0, len(content), _PIECE_BYTES)
    return tuple(base64.b64encode(content[start : start + _PIECE_BYTES]).decode() for start in starts)


def decoded(pieces: Sequence[str]) -> bytes:
    return b"".join(base64.b64decode(piece, validate=True) for piece in pieces)


def dump_line(line: ExportLine) -> bytes:
    return _LINE.dump_json(line) + b"\n"


def load_line(row: FileRow) -> ExportLine:
    """Read one line, with what was sealed in it back in its place."""
    if not (line := _validated(row)).sealed:
        return line
    try:
        check_value(fields := dict(JSON.decode(decoded(line.sealed).decode())), row.place)
    except (TypeError, ValueError, RecursionError) as error:
        raise SamepageError(f"{row.place}, field 'sealed': it is damaged.") from error
    sealed = _validated(FileRow(row.place, fields))
    assessments = sorted((*line.notes, *sealed.notes), key=lambda each: each.time_ms)
    return replace(line, notes=tuple(assessments), pools={**line.pools, **sealed.pools}, sealed=())


def _validated(row: FileRow) -> ExportLine:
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
