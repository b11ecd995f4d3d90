"""Our optimizers in the form that `judge.align()` takes, and the traces that it is given."""

from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from typing import cast

from mlflow.entities import Assessment, AssessmentSource, Expectation, Feedback, Trace
from mlflow.genai.judges import AlignmentOptimizer, Judge

from alignment.domain.after_unblinding import room_notes
from alignment.domain.case import Part
from alignment.domain.evidence import Labelled
from alignment.domain.records import HUMAN
from alignment.domain.scale import Value
from alignment.errors import SamepageError
from alignment.judges.convert import definition_of, to_judge
from alignment.judges.definition import Definition
from alignment.optimizers.interface import Lesson, TeachExample
from alignment.store.assessments import assessment_id_for
from alignment.store.connection import Store
from alignment.store.traces import SESSION_KEY, judge_input_of, load_judge_inputs

_GROUP = "samepage.group"

Learn = Callable[[Definition, Sequence[TeachExample]], Lesson]


def align_judge(definition: Definition, traces: list[Trace], learn: Learn) -> Lesson:
    """Call `judge.align()` on `curated_traces`, with `learn` as its optimizer."""
    optimizer = LessonOptimizer(learn)
    if Part.CONVERSATION in definition.reads:
        # `judge.align()` refuses such a judge. Past that refusal, this call is all that it does.
        optimizer.align(to_judge(definition), traces)
    else:
        to_judge(definition).align(traces, optimizer=optimizer)
    return optimizer.lesson


def curated(trace: Trace, item: Labelled, judge: str) -> Trace:
    """Return a copy of the trace with one label, the consensus, and the expectations.

    Given the stored trace, MLflow would count overridden labels, and each row rather than each rater.
    """
    reasons = "\n".join(dict.fromkeys((*room_notes(item, judge), *item.rationales)))
    source, metadata = AssessmentSource(HUMAN, "consensus"), {_GROUP: item.group}
    assessments: list[Assessment] = [
        Feedback(judge, item.value, source=source, rationale=reasons or None, metadata=metadata),
        *(Expectation(name, value, source) for name, value in item.trace.expectations.items()),
    ]
    assessments[0].assessment_id = assessment_id_for()  # By it, MemAlign tells whether a label has changed.
    return Trace(replace(trace.info, assessments=assessments), trace.data)


def curated_traces(store: Store, teach: Sequence[Labelled], judge: str, reads: Set[Part]) -> list[Trace]:
    """Return the curated traces in order. A conversation's first turn is followed by the others."""
    loaded = load_judge_inputs(store, [item.trace for item in teach], reads)
    judge_inputs = {each.case.trace_id: each for each in loaded}
    return [
        trace
        for item in teach
        if (judge_input := judge_inputs.get(item.trace_id)) and judge_input.trace
        for trace in (curated(judge_input.trace, item, judge), *judge_input.session[1:])
    ]


class LessonOptimizer(AlignmentOptimizer):
    """Learns from curated traces, and keeps the `lesson`, for which `align()` has no place."""

    lesson: Lesson

    def __init__(self, learn: Learn) -> None:
        self._learn = learn

    def align(self, judge: Judge, traces: list[Trace]) -> Judge:
        original = definition_of(judge)
        if original is None:
            raise SamepageError(f"'{judge.name}' is not a judge.")
        self.lesson = self._learn(original, _examples(traces, Part.CONVERSATION in original.reads))
        return to_judge(self.lesson.definition)


def _examples(traces: list[Trace], by_conversation: bool) -> list[TeachExample]:
    if not by_conversation:
        return [_example(trace) for trace in traces]
    sessions = defaultdict(list)
    for trace in traces:
        sessions[trace.info.trace_metadata[SESSION_KEY]].append(trace)
    return [_example(session[0], session) for session in sessions.values()]


def _example(trace: Trace, session: Sequence[Trace] = ()) -> TeachExample:
    label = next(found for found in trace.info.assessments if found.feedback)
    assert label.feedback and label.metadata
    reasons = (label.rationale,) if label.rationale else ()
    return TeachExample(
        judge_input_of(trace, session), cast(Value, label.feedback.value), reasons, label.metadata[_GROUP]
    )
