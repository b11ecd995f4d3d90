"""Which half a trace belongs to. It depends on the trace alone, so it never changes."""

from enum import StrEnum
from functools import lru_cache

from alignment.domain.digest import digest
from alignment.domain.records import FIRST_ID_TAG, GROUP_TAG, TraceRecord
from alignment.domain.step_ids import trace_id_of

_TRACE_DIGITS = 9  # Of a step's place in the order, these are its trace's.


class Side(StrEnum):
    TEACH = "teach"
    HELD_OUT = "held_out"


def group_of(trace: TraceRecord) -> str:
    """Traces of one group are not independent: its imported group, else its conversation, else its inputs."""
    if imported := trace.tags.get(GROUP_TAG):
        return f"group:{imported}"
    if trace.conversation:
        return conversation_group(trace.conversation)
    content, own_id = trace.content, trace_id_of(trace.trace_id)
    key = content.group or content.inputs or content.outputs or own_id
    return f"inputs:{trace.tags.get(FIRST_ID_TAG, key) if key == own_id else key}"


def conversation_group(conversation: str) -> str:
    return f"conversation:{conversation}"


@lru_cache(maxsize=2**16)
def side_of_group(group: str) -> Side:
    return Side.HELD_OUT if int(digest("side", group), 16) % 2 else Side.TEACH


def side_of(trace: TraceRecord) -> Side:
    return side_of_group(group_of(trace))


@lru_cache(maxsize=2**16)
def place_in_order(trace_id: str) -> str:
    """Sort key of the fixed random order in which held-out traces are offered. A trace's steps adjoin."""
    own, of_trace = digest("order", trace_id), trace_id_of(trace_id)
    return own if of_trace == trace_id else digest("order", of_trace)[:_TRACE_DIGITS] + own[_TRACE_DIGITS:]
