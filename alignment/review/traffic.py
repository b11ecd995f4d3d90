"""Listing the traffic in the units that a judge gives its verdicts on."""

from collections.abc import Collection, Iterable

from alignment.domain.case import Part, step_part
from alignment.domain.conversation import first_turns
from alignment.domain.records import TraceInfo
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units


def list_units(store: Store, traces: Iterable[TraceInfo], reads: Collection[Part]) -> list[TraceInfo]:
    """Return each trace, each conversation's first turn, or each step. Only steps take spans to list."""
    if step_part(reads):
        return list(judged_units(store, traces, reads))
    return list(first_turns(traces).values() if Part.CONVERSATION in reads else traces)
