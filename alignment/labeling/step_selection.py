"""Selecting for a judge of steps. A trace that nobody has begun stands for its steps until it is read."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from alignment.domain.case import Part
from alignment.domain.records import TraceInfo, TraceRecord
from alignment.domain.step_ids import trace_id_of
from alignment.domain.steps import step_records, steps_in
from alignment.labeling.trace_order import Pick
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units
from alignment.store.trace_index import is_answer

Readable = tuple[Pick, TraceRecord]


def with_steps(
    store: Store, traces: Sequence[TraceInfo], reads: Collection[Part], in_queue: Collection[str]
) -> list[TraceInfo]:
    """Return the traces, with its steps in place of each one of which a step is answered or `in_queue`."""
    held = set(map(trace_id_of, in_queue))
    begun, others = [], []
    for trace in traces:
        if trace.trace_id in held or any(map(is_answer, trace.step_assessments)):
            begun.append(trace)
        else:
            expectations = tuple(each for each in trace.assessments if each.is_expectation)
            others.append(replace(trace, assessments=expectations))
    return [*judged_units(store, begun, reads), *others]


def step_picks(found: Iterable[Readable], reads: Collection[Part]) -> Iterator[Readable]:
    """Yield a pick for each step. Those of one trace come in the order in which the app took them."""
    for picks in by_trace(found):
        trace_id, content = trace_id_of(picks[0][0].trace_id), picks[0][1].content
        places = {str(step): place for place, step in enumerate(steps_in(trace_id, content, reads))}
        steps = [
            (replace(pick, trace=step), step) for pick, each in picks for step in step_records(each, reads)
        ]
        yield from sorted(steps, key=lambda each: places.get(each[1].trace_id, 0))


def by_trace(found: Iterable[Readable]) -> Iterator[list[Readable]]:
    return (list(steps) for _, steps in groupby(found, lambda each: trace_id_of(each[0].trace_id)))
