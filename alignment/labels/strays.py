"""Labels that people meant for a judge, but that alignment would ignore."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import StrEnum
from functools import cache

from alignment.labels.label import is_human_feedback, rater_key
from alignment.labels.question import Question
from alignment.labels.records import HUMAN, LLM_JUDGE, Listing, Note
from alignment.labels.scale import spelling
from alignment.labels.step_ids import step_id

NEAR_MISS = 0.8


class Cause(StrEnum):
    NEAR_MISS = "near_miss"
    UNMATCHED = "unmatched"
    EXPECTATION = "expectation"
    NOT_HUMAN = "not_human"
    OFF_SCALE = "off_scale"
    WHOLE_TRACE = "whole_trace"


@dataclass(frozen=True)
class Strays:
    """The notes under one `name` that are ignored for one cause, with their traces."""

    cause: Cause
    name: str
    found: list[tuple[Listing, Note]]

    @property
    def can_be_copied(self) -> bool:
        return self.cause not in (Cause.OFF_SCALE, Cause.WHOLE_TRACE)


def find_strays(
    traces: Iterable[Listing], question: Question, taken: Collection[str], *, of_steps: bool = False
) -> list[Strays]:
    """`taken` are names with a purpose of their own, such as other judges'. A judge may be one `of_steps`.

    A note whose author has also labelled the trace properly is no loss, and is not reported.
    """
    judge, scale = question.judge, question.scale

    @cache
    def is_near(name: str) -> bool:
        return SequenceMatcher(None, spelling(name), spelling(judge)).ratio() >= NEAR_MISS

    def cause_of(note: Note) -> Cause | None:
        fits = scale.read(note.value) is not None
        if not note.valid or note.error or note.source_type == LLM_JUDGE:
            return None
        if note.name != judge:
            if note.name in taken or not fits or not is_human_feedback(note):
                return None
            return Cause.NEAR_MISS if is_near(note.name) else Cause.UNMATCHED
        if not fits:
            return Cause.OFF_SCALE if note.source_type == HUMAN and not note.is_expectation else None
        return (
            Cause.EXPECTATION
            if note.is_expectation
            else None
            if note.source_type == HUMAN
            else Cause.NOT_HUMAN
        )

    found: dict[tuple[Cause, str], list[tuple[Listing, Note]]] = defaultdict(list)
    for trace in traces:
        if of_steps and not step_id(trace.trace_id):
            for note in trace.notes:
                if note.name == judge and is_human_feedback(note):
                    found[Cause.WHOLE_TRACE, judge].append((trace, note))
            continue
        causes = [(note, cause_of(note)) for note in trace.notes]
        counted = {
            rater_key(n.source_id)
            for n, cause in causes
            if not cause and n.name == judge and is_human_feedback(n)
        }
        for note, cause in causes:
            if cause and rater_key(note.source_id) not in counted:
                found[cause, note.name].append((trace, note))
    return [
        Strays(cause, name, notes) for (cause, name), notes in sorted(found.items(), key=lambda pair: pair[0])
    ]
