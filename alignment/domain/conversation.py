"""A conversation as one unit: one label, one verdict and one side."""

from collections.abc import Sequence
from dataclasses import replace

from alignment.domain.digest import digest
from alignment.domain.label import ADJUDICATION, is_human_feedback
from alignment.domain.records import IMPORT_KEY, LAST_TURN, Assessment, Content, TraceInfo, TraceRecord

_IMPORT_MS = 60_000  # An import gives its own times to rows that have none, in the order of the file.


def whole_content(turns: Sequence[Content]) -> Content:
    """It changes when a turn is added, and two conversations that only open alike differ in it."""
    return Content(
        inputs=digest([turn.inputs for turn in turns]),
        outputs=digest([turn.outputs for turn in turns]),
        reply_chars=sum(turn.reply_chars for turn in turns),
        has_tools=any(turn.has_tools for turn in turns),
        rendered=frozenset().union(*(turn.rendered for turn in turns)),
        is_downloaded=all(turn.is_downloaded for turn in turns),
    )


def whole_conversation(turns: Sequence[TraceRecord]) -> TraceRecord:
    """The first turn, with every turn's feedback. Expectations count on the first alone, as in MLflow."""
    first, *later = turns
    assessments = {
        assessment.id: assessment
        for turn in later
        for assessment in turn.assessments
        if not assessment.is_expectation
    }
    assessments |= {assessment.id: assessment for assessment in first.assessments}
    return replace(
        first,
        assessments=tuple(sorted(assessments.values(), key=lambda assessment: assessment.time_ms)),
        content=whole_content([turn.content for turn in turns]),
        turns=tuple(turns),
    )


def as_labelled(unit: TraceRecord, judge: str) -> TraceRecord:
    """A conversation without the turns that came after its labels under `judge`. A trace stays as it is.

    Where raters saw it at different lengths, the longest counts, and labels on a shorter one are left out.
    """
    if not unit.turns:
        return unit
    seen = _turns_seen(unit.turns, judge)
    length = labelled_length(unit.turns, judge)
    return replace(
        unit,
        assessments=tuple(
            assessment for assessment in unit.assessments if seen.get(assessment.id, length) >= length
        ),
        content=whole_content([turn.content for turn in unit.turns[:length]]),
        turns=unit.turns[:length],
    )


def labelled_length(turns: Sequence[TraceInfo], judge: str) -> int:
    """How many turns the conversation had when it was last labelled under `judge`; all, if it never was."""
    return max(_turns_seen(turns, judge).values(), default=len(turns))


def _turns_seen(turns: Sequence[TraceInfo], judge: str) -> dict[str, int]:
    """By label. An adjudication is about the raters' answers, so it has no length of its own."""
    return {
        assessment.id: max(place, _length_at(turns, assessment))
        for place, turn in enumerate(turns, 1)
        for assessment in turn.assessments
        if assessment.name == judge
        and is_human_feedback(assessment)
        and ADJUDICATION not in assessment.metadata
    }


def _length_at(turns: Sequence[TraceInfo], label: Assessment) -> int:
    ids = [turn.trace_id for turn in turns]
    if (last := label.metadata.get(LAST_TURN)) in ids:
        return ids.index(last) + 1
    # A label from before the first turn came from a file, and its time says nothing of the turns.
    is_timed = label.time_ms >= turns[0].time_ms
    source = label.metadata.get(IMPORT_KEY)

    def was_there(turn: TraceInfo) -> bool:
        came_with_it = source is not None and turn.tags.get(IMPORT_KEY) == source
        return turn.time_ms <= label.time_ms or (
            came_with_it and (not is_timed or turn.time_ms <= label.time_ms + _IMPORT_MS)
        )

    return max((place for place, turn in enumerate(turns, 1) if was_there(turn)), default=len(turns))
