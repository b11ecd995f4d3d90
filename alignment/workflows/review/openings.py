"""Keeping track of the traces whose verdicts people have looked at."""

import json
from dataclasses import replace

from alignment.labels.case import Case
from alignment.labels.consensus import consensus
from alignment.labels.conversation import as_labelled
from alignment.labels.flags import FLAG_NAME, FLAGGED_JUDGE, FlagKind
from alignment.labels.label import current_labels
from alignment.labels.openings import CONSENSUS, first_opening
from alignment.labels.records import Listing, Note
from alignment.labels.sides import group_of
from alignment.store import index
from alignment.store.connection import Store
from alignment.store.notes import note_id, write_note
from alignment.store.units import units
from alignment.workflows.desk.labeling import opened
from alignment.workflows.desk.sheets import cases_shown
from alignment.workflows.judging.judges import JudgeState
from alignment.workflows.teaching.alignments import Row
from alignment.workflows.teaching.draws import retire_draw


def seen_trace_ids(store: Store, judge_name: str) -> frozenset[str]:
    """The traces whose verdicts people have opened."""
    return frozenset(t.trace_id for t in index.listings(store, FLAG_NAME) if first_opening(t, judge_name))


def open_trace(store: Store, judge: JudgeState, row: Row, *, with_verdicts: bool) -> list[Case]:
    """The turns to show. The first time that the row's verdicts are shown with them, that is recorded."""
    with opened(store, row.trace_id) as trace:
        cases = cases_shown(store, trace, judge.reads, judge.name)
    if with_verdicts and (row.original or row.aligned):
        note_opening(store, judge, trace)
    return cases


def note_opening(store: Store, judge: JudgeState, trace: Listing) -> None:
    """Record that the trace's verdict is shown. A held-out one retires its draw for later edits."""
    retire_draw(store, judge, [group_of(unit) for unit in units(store, [trace], judge.reads)])
    flag_opening(store, judge, trace)


def flag_opening(store: Store, judge: JudgeState, trace: Listing) -> None:
    """Mark the trace, once, so that labels given from now on are known not to be blind."""
    if not first_opening(trace, judge.name):
        kind = FlagKind.VERDICT_OPENED
        own_id = note_id(trace.trace_id, judge.name, kind)
        flag_consensus(store, judge, trace, Note(own_id, FLAG_NAME, kind.value, "CODE", "samepage"))


def flag_consensus(store: Store, judge: JudgeState, trace: Listing, flag: Note) -> None:
    """Store a flag, once, together with what the trace's consensus is now."""
    unit = as_labelled(units(store, [trace], judge.reads)[0], judge.name)
    labels = current_labels(unit, judge.name, judge.scale)
    marks = {FLAGGED_JUDGE: judge.name, CONSENSUS: json.dumps(consensus(labels, judge.scale))}
    write_note(store, trace, replace(flag, metadata=marks))
