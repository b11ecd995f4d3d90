"""A labelled trace beside the verdicts of two judges. Every figure of agreement is made from these."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from alignment.domain.after_unblinding import blind_value
from alignment.domain.digest import digest
from alignment.domain.evidence import Labelled
from alignment.domain.label import Label
from alignment.domain.question import Question
from alignment.domain.scale import Value
from alignment.domain.verdict import Verdict


@dataclass(frozen=True)
class Row:
    """One labelled trace. `value` is None for a tie; a verdict is None where there is an `error`."""

    trace_id: str
    group: str
    labels: tuple[Label, ...]
    value: Value | None
    original: Verdict | None
    aligned: Verdict | None
    error: str | None
    time_ms: int
    tags: Mapping[str, str]
    app_version: str | None
    reply_chars: int
    expectations: str  # Their digest.
    inputs: str | None = None  # Their digest, which changes as a conversation grows.
    before_opening: Value | None = None  # The consensus then, if it changed after the verdict was opened.


def row_of(
    item: Labelled,
    original: Verdict | None,
    aligned: Verdict | None,
    error: str | None = None,
    question: Question | None = None,
) -> Row:
    """Make a row. With the `question`, it tells whether its label changed after the verdict was opened."""
    trace, blind = item.trace, blind_value(item, question) if question else item.value
    return Row(
        trace_id=trace.trace_id,
        group=item.group,
        labels=item.labels,
        value=item.value,
        original=original,
        aligned=aligned,
        error=error,
        time_ms=trace.time_ms,
        tags=trace.tags,
        app_version=trace.app_version,
        reply_chars=trace.content.reply_chars,
        expectations=digest(trace.expectations),
        inputs=trace.content.inputs,
        before_opening=None if blind == item.value else blind,
    )


def is_fixed(row: Row) -> bool:
    return bool(row.original and row.aligned and row.original.value != row.value == row.aligned.value)


def is_broken(row: Row) -> bool:
    return bool(row.original and row.aligned and row.original.value == row.value != row.aligned.value)


def truth_of(rows: Iterable[Row | Labelled]) -> list[Value]:
    """Return the consensus of each that has one."""
    return [row.value for row in rows if row.value is not None]


def given_values(verdicts: Iterable[Verdict | None]) -> list[Value]:
    return [verdict.value for verdict in verdicts if verdict]


def has_model_labels(rows: Iterable[Row | Labelled]) -> bool:
    return any(label.is_model_labelled for row in rows for label in row.labels)
