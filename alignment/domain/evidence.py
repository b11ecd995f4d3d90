"""A judge's labelled traces, sorted into what may teach it and what may measure it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from alignment.domain.case import Part
from alignment.domain.consensus import consensus
from alignment.domain.conversation import as_labelled
from alignment.domain.flags import FlagKind, current_flags, is_flag
from alignment.domain.label import Label, current_labels
from alignment.domain.provenance import ORIGIN, Origin
from alignment.domain.question import Question
from alignment.domain.records import TraceInfo, TraceRecord
from alignment.domain.scale import Value
from alignment.domain.sides import Side, group_of, place_in_order, side_of, side_of_group


@dataclass(frozen=True, slots=True)
class Labelled:
    """A trace with all its current labels. `value` is their consensus, or None where they are tied."""

    trace: TraceRecord
    labels: tuple[Label, ...]
    value: Value | None
    group: str

    def __repr__(self) -> str:
        return f"<Labelled {self.trace_id}: {self.value!r}, from {len(self.labels)} labels>"

    @property
    def trace_id(self) -> str:
        return self.trace.trace_id

    @property
    def side(self) -> Side:
        return side_of_group(self.group)

    @property
    def rationales(self) -> tuple[str, ...]:
        """The reasons of those who gave the consensus answer."""
        return tuple(
            text for label in self.labels if label.value == self.value and (text := label.rationale.strip())
        )


@dataclass(frozen=True)
class Evidence:
    """A judge's labelled traces. Each is in `labelled`, and in exactly one of the other lists.

    `withheld` are teach traces with the inputs of a held-out one; `unreadable` lack what the judge reads.
    """

    question: Question
    labelled: list[Labelled]
    teach: list[Labelled]
    held_out: list[Labelled]
    unresolved: list[Labelled]
    withheld: list[Labelled]
    unreadable: list[Labelled]

    @property
    def is_model_labelled(self) -> bool:
        return any(label.is_model_labelled for item in self.labelled for label in item.labels)


def gather(traces: Iterable[TraceRecord], question: Question, reads: Collection[Part]) -> Evidence:
    """Sort the labelled traces by side, in the fixed random order, which no store's own order can change."""
    labelled = [
        Labelled(trace, tuple(labels), consensus(labels, question.scale), group_of(trace))
        for trace in (as_labelled(_with_withdrawn(each, question.judge), question.judge) for each in traces)
        if (labels := labels_with_origins(trace, question))
    ]
    labelled.sort(key=lambda item: place_in_order(item.trace_id))
    held_out_inputs = {item.trace.content.inputs for item in labelled if item.side is Side.HELD_OUT} - {None}
    evidence = Evidence(question, labelled, [], [], [], [], [])
    for item in labelled:
        if item.value is None:
            evidence.unresolved.append(item)
        elif item.trace.lacks(reads):
            evidence.unreadable.append(item)
        elif item.side is Side.HELD_OUT:
            evidence.held_out.append(item)
        elif item.trace.content.inputs in held_out_inputs:
            evidence.withheld.append(item)
        else:
            evidence.teach.append(item)
    return evidence


def labels_with_origins(trace: TraceInfo, question: Question) -> list[Label]:
    """Return the current labels. On a trace that an owner picked, those made anywhere else say so too."""
    labels = current_labels(trace, question.judge, question.scale)
    if not (labels and current_flags(trace, question.judge, FlagKind.PICKED)):
        return labels
    # A later tie-break stays one, or it would count towards the raters' agreement.
    first = min(labels, key=lambda label: label.began_ms or label.time_ms)
    return [
        replace(label, metadata={**label.metadata, ORIGIN: Origin.PICKED.value})
        if (origin := label.metadata.get(ORIGIN)) in (None, Origin.SECOND_OPINION)
        or (origin == Origin.TIE_BREAK and label is first)
        else label
        for label in labels
    ]


def _with_withdrawn(trace: TraceRecord, judge: str) -> TraceRecord:
    """Bring back each held-out label that was withdrawn, or became "can't tell", after unblinding.

    Otherwise, withdrawing the labels that a judge gets wrong would make any judge look good.
    """
    openings = current_flags(trace, judge, FlagKind.VERDICT_OPENED)
    if not openings or side_of(trace) is Side.TEACH:
        return trace
    opened_ms = openings[0].time_ms
    by_id = {each.id: each for each in trace.assessments}
    restored = set()
    for each in trace.assessments:
        if is_flag(each, judge, FlagKind.WITHDRAWN, FlagKind.CANT_TELL) and each.time_ms > opened_ms:
            # A label that was changed since, and then withdrawn, goes back to what it was.
            label_id = each.overrides
            while (label := by_id.get(label_id or "")) and (label.created_ms or label.time_ms) > opened_ms:
                label_id = label.overrides
            restored.add(label_id)
    valid = (replace(a, valid=True) if a.id in restored and a.name == judge else a for a in trace.assessments)
    return replace(trace, assessments=tuple(valid))
