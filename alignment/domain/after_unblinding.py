"""What people did once they had seen a judge's verdict. Such work is no longer blind, so it is marked."""

import json
from dataclasses import replace

from alignment.domain.consensus import consensus
from alignment.domain.evidence import Labelled
from alignment.domain.flags import Flag, FlagKind, current_flags
from alignment.domain.label import current_labels
from alignment.domain.question import Question
from alignment.domain.records import HUMAN, TraceInfo
from alignment.domain.scale import Value

CONSENSUS = "samepage.consensus"  # A key of a flag's metadata: the consensus then, as JSON; null for none.


def first_unblinding(trace: TraceInfo, judge: str) -> Flag | None:
    return next(iter(current_flags(trace, judge, FlagKind.VERDICT_OPENED)), None)


def blind_value(item: Labelled, question: Question) -> Value | None:
    """Return the consensus of the labels given before the verdict was opened, or else today's.

    People look again only at labels that the judge disputes, so their corrections flatter the judge.
    It is read from the trace's own history, so a label that was deleted has no say.
    """
    if not (opening := first_unblinding(item.trace, question.judge)):
        return item.value
    recorded: Value | None = json.loads(opening.metadata.get(CONSENSUS, "null"))
    if recorded is not None and any(
        each.name == question.judge
        and each.source_type == HUMAN
        and 0 < each.created_ms <= opening.time_ms < each.time_ms
        for each in item.trace.assessments
    ):
        return question.scale.read(recorded)  # A label that was edited in place in MLflow has no history.
    replaced_since = {
        assessment.overrides for assessment in item.trace.assessments if assessment.time_ms > opening.time_ms
    }
    earlier = tuple(
        replace(assessment, valid=assessment.valid or assessment.id in replaced_since)
        for assessment in item.trace.assessments
        if assessment.time_ms <= opening.time_ms
    )
    labels = current_labels(replace(item.trace, assessments=earlier), question.judge, question.scale)
    then = consensus(labels, question.scale)
    return item.value if then is None else then


def room_notes(item: Labelled, judge: str) -> list[str]:
    """Return why meetings found the judge wrong, as long as the answer that they defended still stands."""
    return [
        flag.rationale
        for flag in current_flags(item.trace, judge, FlagKind.JUDGE_WRONG)
        if flag.rationale and json.loads(flag.metadata[CONSENSUS]) == item.value
    ]
