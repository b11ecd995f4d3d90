"""A conversation as one unit: one label, one verdict and one side."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from alignment.domain.digest import digest
from alignment.domain.label import ADJUDICATION, is_human_feedback
from alignment.domain.records import IMPORT_KEY, LAST_TURN, Assessment, Content, TraceInfo, TraceRecord

_IMPORT_MS = 60_000  # An import gives its own times to rows that have none, in the order of the file.


def first_turns(traces: Iterable[TraceInfo]) -> dict[str, TraceInfo]:
    """Return the trace that carries each conversation's labels."""
    newest_first = sorted(traces, key=lambda trace: (trace.time_ms, trace.trace_id), reverse=True)
    return {trace.conversation: trace for trace in newest_first if trace.conversation}


def whole_content(turns: Sequence[Content]) -> Content:
    """Return the digests of a whole conversation, which change when a turn is added."""
    return Content(
        inputs=digest([turn.inputs for turn in turns]),
        outputs=digest([turn.outputs for turn in turns]),
        reply_chars=sum(turn.reply_chars for turn in turns),
        has_tools=any(turn.has_tools for turn in turns),
        rendered=frozenset().union(*(turn.rendered for turn in turns)),
        is_downloaded=all(turn.is_downloaded for turn in turns),
    )


def whole_conversation(turns: Sequence[TraceRecord]) -> TraceRecord:
    """Return the first turn with every turn's feedback. As in MLflow, only its own expectations count."""
    first, *later = turns
    assessments = {each.id: each for turn in later for each in turn.assessments if not each.is_expectation}
    assessments |= {each.id: each for each in first.assessments}
    return replace(
        first,
        assessments=tuple(sorted(assessments.values(), key=lambda assessment: assessment.time_ms)),
        content=whole_content([turn.content for turn in turns]),
        turns=tuple(turns),
    )


def as_labelled(unit: TraceRecord, judge: str) -> TraceRecord:
    """Return a conversation without the turns that came after its labels. A trace stays as it is.

    Where raters saw it at different lengths, the longest counts, and labels on a shorter one are left out.
    """
    if not unit.turns:
        return unit
    seen = _turns_seen(unit.turns, judge)
    length = labelled_length(unit.turns, judge)
    return replace(
        unit,
        assessments=tuple(each for each in unit.assessments if seen.get(each.id, length) >= length),
        content=whole_content([turn.content for turn in unit.turns[:length]]),
        turns=unit.turns[:length],
    )


def labelled_length(turns: Sequence[TraceInfo], judge: str) -> int:
    """Return how many turns the conversation had when it was last labelled; all, if it never was."""
    return max(_turns_seen(turns, judge).values(), default=len(turns))


def _turns_seen(turns: Sequence[TraceInfo], judge: str) -> dict[str, int]:
    """Return the turns that each label is about. An adjudication is about the answers, and has none."""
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
