"""Our optimizers in the form that `judge.align()` takes, and the traces that it is given."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import cast

from mlflow.entities import Trace
from mlflow.genai.judges import AlignmentOptimizer, Judge

from alignment.errors import SamepageError
from alignment.judges.convert import definition_of, to_judge
from alignment.judges.definition import Definition
from alignment.labels.case import Part
from alignment.labels.evidence import Labelled
from alignment.labels.openings import room_notes
from alignment.labels.records import HUMAN, Note
from alignment.labels.scale import Value
from alignment.optimizers.lesson import Example, Lesson
from alignment.store.connection import Store
from alignment.store.notes import assessment_of, note_id
from alignment.store.traces import SESSION_KEY, load_readings, reading_of

_GROUP = "samepage.group"


def curated(trace: Trace, item: Labelled, judge: str) -> Trace:
    """A copy with one label, the consensus, and the expectations.

    Given the stored trace, MLflow would count overridden labels, and each row rather than each rater.
    """
    reasons = "\n".join(dict.fromkeys((*room_notes(item, judge), *item.rationales)))
    notes = [Note(note_id(), judge, item.value, HUMAN, "consensus", reasons, metadata={_GROUP: item.group})]
    for name, value in item.trace.expectations.items():
        notes.append(Note(note_id(), name, value, HUMAN, "consensus", is_expectation=True))
    return Trace(replace(trace.info, assessments=[assessment_of(note) for note in notes]), trace.data)


def curated_traces(
    store: Store, teach: Sequence[Labelled], judge: str, reads: Collection[Part]
) -> list[Trace]:
    """The curated traces, in order. A conversation's first turn is followed by the others, unlabelled."""
    readings = {r.case.trace_id: r for r in load_readings(store, [item.trace for item in teach], reads)}
    return [
        trace
        for item in teach
        if (reading := readings.get(item.trace_id)) and reading.trace
        for trace in (curated(reading.trace, item, judge), *reading.session[1:])
    ]


class LessonOptimizer(AlignmentOptimizer):
    """Learns from curated traces, and keeps the `lesson`, for which `align()` has no place."""

    lesson: Lesson

    def __init__(self, learn: Callable[[Definition, Sequence[Example]], Lesson]) -> None:
        self._learn = learn

    def align(self, judge: Judge, traces: list[Trace]) -> Judge:
        original = definition_of(judge)
        if original is None:
            raise SamepageError(f"'{judge.name}' is not a judge.")
        self.lesson = self._learn(original, _examples(traces, Part.CONVERSATION in original.reads))
        return to_judge(self.lesson.definition)


def _examples(traces: list[Trace], by_conversation: bool) -> list[Example]:
    if not by_conversation:
        return [_example(trace) for trace in traces]
    sessions = defaultdict(list)
    for trace in traces:
        sessions[trace.info.trace_metadata[SESSION_KEY]].append(trace)
    return [_example(session[0], session) for session in sessions.values()]


def _example(trace: Trace, session: Sequence[Trace] = ()) -> Example:
    label = next(found for found in trace.info.assessments if found.feedback)
    assert label.feedback and label.metadata
    reasons = (label.rationale,) if label.rationale else ()
    return Example(
        reading_of(trace, session), cast(Value, label.feedback.value), reasons, label.metadata[_GROUP]
    )
