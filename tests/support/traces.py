"""Traces for tests, written to a real store."""

import uuid

from alignment.domain.case import Case, Passage
from alignment.domain.records import GROUP_TAG, HUMAN, Assessment
from alignment.store.assessments import assessment_id_for
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces


def add_traces(store, rows):
    """Store one new trace for each row, and return their ids in order.

    A row has `inputs` and `outputs`, and may have `passages` (texts or `Passage`s), `expectations`, `group`,
    `trace_id`, `conversation`, `tags`, and `labels`: a list of (judge, rater, value, rationale).
    """
    traces = [_new_trace(row.get("trace_id") or trace_id_for(store, uuid.uuid4().hex), row) for row in rows]
    write_traces(store, traces)
    return [trace.case.trace_id for trace in traces]


def _new_trace(trace_id, row):
    passages = row.get("passages")
    if passages is not None:
        passages = tuple(Passage(each) if isinstance(each, str) else each for each in passages)
    return NewTrace(
        Case(trace_id, row["inputs"], row["outputs"], passages, expectations=row.get("expectations") or {}),
        assessments=tuple(
            Assessment(assessment_id_for(), judge, value, HUMAN, rater, rationale or "")
            for judge, rater, value, rationale in row.get("labels", ())
        ),
        tags={**row.get("tags", {}), **({GROUP_TAG: str(row["group"])} if "group" in row else {})},
        conversation=row.get("conversation"),
    )
