"""The id of a step, which stands wherever a trace's id would: `TRACE/SPAN`, or `TRACE/SPAN/N` for a passage.

N is the passage's place in the result of its search, from 1.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

# A trace's id can hold slashes itself on Databricks, but its last piece is longer than a span's id.
_STEP_ID = re.compile(r"(.+)/([0-9a-f]{16})(?:/([1-9][0-9]{0,5}))?")


class StepId(NamedTuple):
    trace_id: str
    span_id: str
    passage: int | None = None

    def __str__(self) -> str:
        return f"{self.trace_id}/{self.span_id}" + (f"/{self.passage}" if self.passage else "")


def step_id(unit_id: str) -> StepId | None:
    """Return the parts of a step's id, or None for a trace's."""
    found = _STEP_ID.fullmatch(unit_id) if "/" in unit_id else None
    return StepId(found[1], found[2], int(found[3]) if found[3] else None) if found else None


def trace_id_of(unit_id: str) -> str:
    """Return the id of the step's trace. A trace's own id comes back as it is."""
    return step.trace_id if (step := step_id(unit_id)) else unit_id


def noun_for(unit_id: str) -> str:
    """Return what people call the thing with this id."""
    step = step_id(unit_id)
    return "trace" if not step else "passage" if step.passage else "tool call"


def id_in_copy(unit_id: str, copies: Mapping[str, str]) -> str:
    """Return the id of a trace or step, given the ids that traces have in a copy."""
    own = trace_id_of(unit_id)
    return copies.get(own, own) + unit_id.removeprefix(own)
