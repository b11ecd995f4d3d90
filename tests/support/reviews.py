"""Judges with recorded verdicts, and with an alignment, for tests of reviews."""

from alignment.aligning.aligning import align
from alignment.domain.records import LLM_JUDGE, Assessment
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.traces import load_trace_info
from tests.support import scenario


def record_verdicts(store, verdicts, source, metadata=None):
    """`verdicts` are by trace id."""
    for trace_id, value in verdicts.items():
        assessment = Assessment(
            assessment_id_for(), scenario.JUDGE, value, LLM_JUDGE, source, metadata=metadata or {}
        )
        write_assessment(store, load_trace_info(store, trace_id), assessment)


def aligned(store, model, count=60):
    """An alignment whose candidate is right on every trace, and whose original passes refunds."""
    scenario.set_up(store, model, count)
    return align(store, scenario.JUDGE)
