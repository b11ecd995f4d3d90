"""What can be done with rows of the table, and opening their held-out answers."""

from collections.abc import Sequence
from contextlib import suppress

from alignment.aligning.retired_labels import retire_draw
from alignment.browsing.rows import TraceAnswers, TraceRow
from alignment.data.exporting import export_bytes
from alignment.domain.dataset import RecordKind
from alignment.domain.flags import FlagKind, current_flags, is_example
from alignment.domain.label import current_labels, rater_key
from alignment.domain.provenance import Origin
from alignment.domain.records import TraceInfo
from alignment.domain.sides import Side, side_of
from alignment.errors import SamepageError
from alignment.evaluation.datasets import add_to_dataset
from alignment.judging.judges import NO_JUDGE, JudgeState, evidence_for
from alignment.labeling.answer_status import awaits_answer
from alignment.labeling.lists import add_to_list
from alignment.labeling.saving import requeue, withdraw_adjudication, withdraw_label
from alignment.review.unblinding import flag_unblinding
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units
from alignment.store.traces import load_traces, trace_info_of


def open_held_out(store: Store, judge: JudgeState) -> None:
    """Record that the judge's held-out answers are read: all of them, since a filter tells on every one."""
    if judge == NO_JUDGE:
        return
    held_out = [item for item in evidence_for(store, judge).labelled if item.side is Side.HELD_OUT]
    retire_draw(store, judge, [item.group for item in held_out])
    for item in held_out:
        flag_unblinding(store, judge, item.trace)


def send_to_experts(
    store: Store, judge: JudgeState, rows: Sequence[TraceRow], *, by_verdict: bool = False
) -> int:
    """Put the rows first on the Label screen, and count them. Those that have an answer are asked again.

    Their labels are marked as picked, so they never count as a random draw. An unlabelled held-out trace
    keeps its place in that draw if its verdict was in view, or the rows were found `by_verdict`: taking those
    out would bias every figure. The open question takes teach traces only. An example is asked of nobody.
    """

    def is_allowed(row: TraceRow) -> bool:
        answers = row.answers.get(judge.name, TraceAnswers())
        is_blind = bool(answers.labels) or not (by_verdict or answers.verdicts)
        return row.side is Side.TEACH or (judge != NO_JUDGE and is_blind)

    allowed = list(filter(is_allowed, rows))
    traces = [t for t in judged_units(store, _as_stored(store, allowed), judge.reads) if not is_example(t)]
    ids = [trace.trace_id for trace in traces]
    if not ids:
        return 0
    requeue(store, judge, [t.trace_id for t in traces if not awaits_answer(t, judge.question)])
    sent = set(add_to_list(store, judge, ids, Origin.PICKED).trace_ids).intersection(ids)
    # Their labels may be made in MLflow or by a command, which cannot tell why the trace was chosen.
    unlabelled = (t for t in traces if t.trace_id in sent and not current_labels(t, judge.name, judge.scale))
    requeue(store, judge, [t.trace_id for t in unlabelled if side_of(t) is Side.HELD_OUT], FlagKind.PICKED)
    return len(sent)


def add_rows_to_dataset(store: Store, name: str, rows: Sequence[TraceRow], kind: RecordKind) -> int:
    """Make the rows test cases, and count the new records. A row with no request is left out."""
    if not name.strip():
        raise SamepageError("Name the dataset.")
    usable = [row for row in rows if row.trace.content.inputs]
    return sum(len(add_to_dataset(store, name.strip(), row.trace_id, kind).added) for row in usable)


def withdraw_labels(store: Store, judge: JudgeState, rows: Sequence[TraceRow], rater: str = "") -> int:
    """Take back one rater's answers on these rows, or everyone's, and count them. The history is kept."""
    count = 0
    for trace in _as_stored(store, rows):
        labels = current_labels(trace, judge.name, judge.scale)
        unsure = current_flags(trace, judge.name, FlagKind.CANT_TELL)
        answers = [(each.rater, each.is_adjudication) for each in labels]
        for author, is_adjudication in answers + [(each.rater, False) for each in unsure]:
            if rater_key(rater) in ("", rater_key(author)):
                withdraw = withdraw_adjudication if is_adjudication else withdraw_label
                with suppress(SamepageError):  # The trace was deleted meanwhile.
                    withdraw(store, judge, trace.trace_id, author)
                    count += 1
    return count


def export_rows(store: Store, rows: Sequence[TraceRow], extension: str) -> bytes:
    """Return the rows as a file like any other export. What is hidden in the table is not in it."""
    return export_bytes(
        store, extension, only=[turn for row in rows for turn in row.trace.turns or [row.trace]]
    )


def _as_stored(store: Store, rows: Sequence[TraceRow]) -> list[TraceInfo]:
    """Return every turn of the rows, with the assessments that it has now."""
    ids = [turn.trace_id for row in rows for turn in row.trace.turns or [row.trace]]
    found = {trace.info.trace_id: trace_info_of(trace.info) for trace in load_traces(store, ids)}
    return [found[each] for each in ids if each in found]
