"""Labels that people meant for a judge, but that alignment would ignore."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import StrEnum
from functools import cache

from alignment.domain.label import is_human_feedback, rater_key
from alignment.domain.question import Question
from alignment.domain.records import HUMAN, LLM_JUDGE, Assessment, TraceInfo
from alignment.domain.scale import spelling
from alignment.domain.step_ids import step_id

NEAR_MISS = 0.8


class IgnoredCause(StrEnum):
    NEAR_MISS = "near_miss"
    UNMATCHED = "unmatched"
    EXPECTATION = "expectation"
    NOT_HUMAN = "not_human"
    OFF_SCALE = "off_scale"
    WHOLE_TRACE = "whole_trace"


@dataclass(frozen=True)
class IgnoredLabels:
    """The assessments under one `name` that are ignored for one cause, with their traces."""

    cause: IgnoredCause
    name: str
    found: list[tuple[TraceInfo, Assessment]]

    @property
    def can_be_copied(self) -> bool:
        return self.cause not in (IgnoredCause.OFF_SCALE, IgnoredCause.WHOLE_TRACE)


def find_ignored_labels(
    traces: Iterable[TraceInfo], question: Question, taken: Collection[str], *, of_steps: bool = False
) -> list[IgnoredLabels]:
    """Find the labels that would be ignored. `taken` names, such as other judges', are passed over.

    An assessment whose author has also labelled the trace properly is no loss, and is not reported.
    """
    judge, scale = question.judge, question.scale

    @cache
    def is_near(name: str) -> bool:
        return SequenceMatcher(None, spelling(name), spelling(judge)).ratio() >= NEAR_MISS

    def cause_of(assessment: Assessment) -> IgnoredCause | None:
        fits = scale.read(assessment.value) is not None
        if not assessment.valid or assessment.error or assessment.source_type == LLM_JUDGE:
            return None
        if assessment.name != judge:
            if assessment.name in taken or not fits or not is_human_feedback(assessment):
                return None
            return IgnoredCause.NEAR_MISS if is_near(assessment.name) else IgnoredCause.UNMATCHED
        if assessment.is_expectation:
            return IgnoredCause.EXPECTATION if fits else None
        if assessment.source_type != HUMAN:
            return IgnoredCause.NOT_HUMAN if fits else None
        return None if fits else IgnoredCause.OFF_SCALE

    found: dict[tuple[IgnoredCause, str], list[tuple[TraceInfo, Assessment]]] = defaultdict(list)
    for trace in traces:
        if of_steps and not step_id(trace.trace_id):
            for assessment in trace.assessments:
                if assessment.name == judge and is_human_feedback(assessment):
                    found[IgnoredCause.WHOLE_TRACE, judge].append((trace, assessment))
            continue
        causes = [(assessment, cause_of(assessment)) for assessment in trace.assessments]
        counted = {
            rater_key(each.source_id)
            for each, cause in causes
            if not cause and each.name == judge and is_human_feedback(each)
        }
        for assessment, cause in causes:
            if cause and rater_key(assessment.source_id) not in counted:
                found[cause, assessment.name].append((trace, assessment))
    return [IgnoredLabels(cause, name, found[cause, name]) for cause, name in sorted(found)]
