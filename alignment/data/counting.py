"""How an import and its undoing count labels and verdicts, and say so."""

from collections import Counter
from collections.abc import Sequence

from alignment.domain.flags import FLAG_NAME
from alignment.domain.records import HUMAN, LLM_JUDGE, Assessment
from alignment.stats.wording import counted


def kind_of(assessment: Assessment) -> str:
    """Return what an import counts it among: "labels", "verdicts" or "other"."""
    if assessment.is_expectation or assessment.error or assessment.name == FLAG_NAME:
        return "other"
    return {HUMAN: "labels", LLM_JUDGE: "verdicts"}.get(assessment.source_type, "other")


def count_by_kind(assessments: Sequence[Assessment]) -> Counter[str]:
    """Count by kind. A label that another of these assessments replaced is only history."""
    replaced = {assessment.overrides for assessment in assessments}
    standing = (each for each in assessments if each.source_type != HUMAN or each.id not in replaced)
    return Counter(map(kind_of, standing))


def things(traces: int, labels: int, verdicts: int = 0) -> str:
    """Return the counts in words, such as "3 traces, 6 labels and 3 verdicts"."""
    named = {"trace": traces, "label": labels, "verdict": verdicts}
    *first, last = [counted(count, noun) for noun, count in named.items() if count] or ["0 traces"]
    return f"{', '.join(first)} and {last}" if first else last
