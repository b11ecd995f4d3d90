"""How an import and its undoing count labels and verdicts, and say so."""

from collections import Counter
from collections.abc import Sequence

from alignment.domain.flags import FLAG_NAME
from alignment.domain.records import HUMAN, LLM_JUDGE, Assessment
from alignment.stats.wording import counted


def kind_of(assessment: Assessment) -> str:
    if assessment.is_expectation or assessment.error or assessment.name == FLAG_NAME:
        return "other"
    return {HUMAN: "labels", LLM_JUDGE: "verdicts"}.get(assessment.source_type, "other")


def count_notes(assessments: Sequence[Assessment]) -> Counter[str]:
    """Count by kind. A label that another of these assessments replaced is only history."""
    replaced = {assessment.overrides for assessment in assessments}
    return Counter(
        kind_of(assessment)
        for assessment in assessments
        if assessment.source_type != HUMAN or assessment.id not in replaced
    )


def things(traces: int, labels: int, verdicts: int = 0) -> str:
    """For example "3 traces, 6 labels and 3 verdicts"."""
    named = {"trace": traces, "label": labels, "verdict": verdicts}
    *first, last = [counted(count, noun) for noun, count in named.items() if count] or ["0 traces"]
    return f"{', '.join(first)} and {last}" if first else last
