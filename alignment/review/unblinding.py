"""Keeping track of the traces whose verdicts people have looked at."""

import json
from dataclasses import replace

from alignment.aligning.retired_labels import retire_draw
from alignment.aligning.rows import Row
from alignment.domain.after_unblinding import CONSENSUS, first_unblinding
from alignment.domain.case import Case
from alignment.domain.consensus import consensus
from alignment.domain.conversation import as_labelled
from alignment.domain.flags import FLAG_NAME, FLAGGED_JUDGE, FlagKind
from alignment.domain.label import current_labels
from alignment.domain.records import Assessment, TraceInfo
from alignment.domain.sides import group_of
from alignment.judging.judges import JudgeState
from alignment.labeling.saving import opened
from alignment.labeling.tasks import cases_shown
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units


def open_trace(store: Store, judge: JudgeState, row: Row, *, with_verdicts: bool) -> list[Case]:
    """Return the turns to show, and record the first time that the row's verdicts are shown with them."""
    with opened(store, row.trace_id) as trace:
        cases = cases_shown(store, trace, judge.reads, judge.name)
    if with_verdicts and (row.original or row.aligned):
        record_unblinding(store, judge, trace)
    return cases


def record_unblinding(store: Store, judge: JudgeState, trace: TraceInfo) -> None:
    """Record that the trace's verdict is shown. A held-out one retires its draw for later edits."""
    retire_draw(store, judge, [group_of(unit) for unit in judged_units(store, [trace], judge.reads)])
    flag_unblinding(store, judge, trace)


def flag_unblinding(store: Store, judge: JudgeState, trace: TraceInfo) -> None:
    """Mark the trace, once, so that labels given from now on are known not to be blind."""
    if not first_unblinding(trace, judge.name):
        kind = FlagKind.VERDICT_OPENED
        own_id = assessment_id_for(trace.trace_id, judge.name, kind)
        flag_consensus(store, judge, trace, Assessment(own_id, FLAG_NAME, kind.value, "CODE", "samepage"))


def flag_consensus(store: Store, judge: JudgeState, trace: TraceInfo, flag: Assessment) -> None:
    """Store a flag, once, together with what the trace's consensus is now."""
    unit = as_labelled(judged_units(store, [trace], judge.reads)[0], judge.name)
    labels = current_labels(unit, judge.name, judge.scale)
    marks = {FLAGGED_JUDGE: judge.name, CONSENSUS: json.dumps(consensus(labels, judge.scale))}
    write_assessment(store, trace, replace(flag, metadata=marks))
