"""The question that needs no judge: is anything wrong, and what? Its answers are stored like labels."""

from alignment.domain.case import Case, Part
from alignment.domain.label import Label, current_labels, rater_key
from alignment.domain.question import Question
from alignment.domain.records import TraceInfo
from alignment.domain.scale import Kind, Scale

FINE, WRONG = "fine", "wrong"

OPEN_QUESTION = Question(
    "samepage_anything_wrong",
    "Is anything wrong here, and what?",
    Scale(Kind.PASS_FAIL, (FINE, WRONG), (WRONG,), ("Nothing is wrong", "Something is wrong")),
    "Write the first thing that you would object to, in your own words. One sentence is enough.",
    version=1,
)

_QUOTED_CHARS = 200


def every_part(case: Case) -> frozenset[Part]:
    """Return the parts to show with the open question: the fault may lie in any that the trace has."""
    held = {Part.PASSAGES: case.passages is not None, Part.TOOLS: case.tool_calls}
    return frozenset({Part.REQUEST, Part.REPLY, *(part for part, found in held.items() if found)})


def open_answers(trace: TraceInfo) -> list[Label]:
    """Return each rater's answer to the open question."""
    return current_labels(trace, OPEN_QUESTION.judge, OPEN_QUESTION.scale)


def is_complaint(answer: Label) -> bool:
    return answer.value == WRONG and bool(answer.rationale.strip())


def quoted(answer: Label) -> str:
    """Return a note as a judge's guidance quotes it."""
    text = " ".join(answer.rationale.split())
    return text if len(text) <= _QUOTED_CHARS else f"{text[:_QUOTED_CHARS]}…"


def quotes_another_rater(guidance: str, trace: TraceInfo, rater: str) -> bool:
    """Whether the guidance holds what someone else noted about this very trace."""
    return any(
        is_complaint(answer) and rater_key(answer.rater) != rater_key(rater) and quoted(answer) in guidance
        for answer in open_answers(trace)
    )
