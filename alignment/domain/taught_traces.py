"""What a version of a judge has learned from, and so may never be measured on."""

from collections.abc import Iterable
from dataclasses import dataclass

from alignment.domain.records import TraceRecord
from alignment.domain.sides import Side, group_of, side_of


@dataclass(frozen=True)
class Taught:
    """The traces that a version learned from. `whole_side` stands in where the record of them is gone."""

    trace_ids: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    inputs: frozenset[str] = frozenset()
    whole_side: bool = False

    def covers(self, trace: TraceRecord) -> bool:
        """Tell whether the trace was taught, or shares its group or its inputs with one that was."""
        return (
            trace.trace_id in self.trace_ids
            or trace.content.inputs in self.inputs
            or group_of(trace) in self.groups
            or (self.whole_side and side_of(trace) is Side.TEACH)
        )

    def adding(self, traces: Iterable[TraceRecord]) -> "Taught":
        traces = list(traces)
        return Taught(
            self.trace_ids | {trace.trace_id for trace in traces},
            self.groups | {group_of(trace) for trace in traces},
            self.inputs | {trace.content.inputs for trace in traces if trace.content.inputs},
            self.whole_side,
        )
