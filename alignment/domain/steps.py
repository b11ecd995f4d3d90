"""A tool call or a retrieved passage as one unit: its own label and verdict, and its trace's side."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TypeVar

from alignment.domain.case import Part
from alignment.domain.records import Assessment, Content, TraceInfo, TraceRecord
from alignment.domain.step_ids import StepId, step_id, trace_id_of

# Keys of the metadata of feedback on a step.
ON_STEP = "samepage.step"  # It tells a step from its trace where the step is the root span.
CHUNK_INDEX = "chunk_index"  # A passage's place from 0, as MLflow's RetrievalRelevance records it.

Unit = TypeVar("Unit", bound=TraceInfo)


def all_assessments(trace: TraceInfo) -> tuple[Assessment, ...]:
    """Return the assessments of the whole trace, then those of its steps."""
    return *trace.assessments, *trace.step_assessments


def assessed_steps(trace: TraceInfo) -> list[TraceInfo]:
    """Return the trace's steps that have feedback, as far as can be told without its spans."""
    return [_trace_info(trace, step, assessments) for step, assessments in _by_step(trace).items()]


def step_trace_info(trace: TraceInfo, step: StepId, *, is_only_passage: bool = False) -> TraceInfo:
    """Return one step, with its own feedback and its trace's expectations."""
    return _trace_info(trace, step, _feedback_on(_by_step(trace), step, is_only_passage))


def step_records(unit: TraceRecord, reads: Collection[Part]) -> list[TraceRecord]:
    """Return a trace's steps of the kind that the judge reads, in order, or a step alone.

    Feedback on a search that found one passage is about that passage. Of any other search it is about no
    passage, and comes back as a step that the judge cannot read.
    """
    content, by_step = unit.content, _by_step(unit)
    single = {span_id for span_id, found in content.searches if found == 1}
    if not (own := step_id(unit.trace_id)):
        steps = steps_in(unit.trace_id, content, reads)
    elif Part.EACH_PASSAGE in reads and not own.passage and own.span_id in single:
        steps = [own._replace(passage=1)]
    else:
        steps = [own]
    return [_trace_info(unit, step, _feedback_on(by_step, step, step.span_id in single)) for step in steps]


def steps_in(trace_id: str, content: Content, reads: Collection[Part]) -> list[StepId]:
    if Part.EACH_TOOL in reads:
        return [StepId(trace_id, span_id) for span_id in content.tool_spans]
    return [StepId(trace_id, span, n + 1) for span, found in content.searches for n in range(found)]


def as_traces(units: Iterable[TraceInfo]) -> list[TraceInfo]:
    """Return the traces, where steps are folded back into theirs with just the feedback that they have."""
    found: dict[str, TraceInfo] = {}
    for unit in units:
        if not (step := step_id(unit.trace_id)):
            found[unit.trace_id] = unit
            continue
        expected = tuple(assessment for assessment in unit.assessments if assessment.is_expectation)
        trace = found.get(step.trace_id) or replace(
            unit, trace_id=step.trace_id, assessments=expected, step_assessments=()
        )
        own = (assessment for assessment in unit.assessments if not assessment.is_expectation)
        found[step.trace_id] = replace(trace, step_assessments=(*trace.step_assessments, *own))
    return list(found.values())


def on_step(assessment: Assessment, step: StepId) -> Assessment:
    """Return the assessment as MLflow holds it: on the step's span, with a passage's place."""
    place = {CHUNK_INDEX: str(step.passage - 1)} if step.passage else {}
    return replace(
        assessment, span_id=step.span_id, metadata={**assessment.metadata, ON_STEP: "true", **place}
    )


def _by_step(trace: TraceInfo) -> dict[StepId, list[Assessment]]:
    trace_id, found = trace_id_of(trace.trace_id), defaultdict(list)
    places: dict[str | None, int | None] = {}
    for assessment in all_assessments(trace):
        index = str(assessment.metadata.get(CHUNK_INDEX, ""))
        # A correction made in MLflow may not repeat the metadata of what it overrides.
        places[assessment.id] = int(index) + 1 if index.isdecimal() else places.get(assessment.overrides)
    for assessment in trace.step_assessments:
        if assessment.span_id and not assessment.is_expectation:
            step = StepId(trace_id, assessment.span_id, places[assessment.id])
            if step_id(str(step)) == step:  # MLflow takes any text for a span's id.
                found[step].append(assessment)
    return found


def _feedback_on(
    by_step: dict[StepId, list[Assessment]], step: StepId, is_only_passage: bool
) -> list[Assessment]:
    of_search = by_step.get(step._replace(passage=None), []) if is_only_passage and step.passage == 1 else []
    return [*by_step.get(step, ()), *of_search]


def _trace_info(trace: Unit, step: StepId, assessments: list[Assessment]) -> Unit:
    expected = [each for each in trace.assessments if each.is_expectation]
    in_order = sorted([*expected, *assessments], key=lambda each: each.time_ms)
    return replace(trace, trace_id=str(step), assessments=tuple(in_order))
