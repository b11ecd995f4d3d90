"""What the room decides about one trace. Each ruling takes effect, and goes into the meeting's minutes."""

from collections.abc import Collection
from dataclasses import replace

from alignment.aligning.rows import Row
from alignment.domain.flags import FLAG_NAME, FlagKind
from alignment.domain.reader import preview
from alignment.domain.records import HUMAN, Assessment
from alignment.domain.unit_nouns import unit_noun
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState, edit_question
from alignment.labeling.saving import adjudicate, opened, requeue
from alignment.review.agenda import is_held_out
from alignment.review.meetings import Meeting
from alignment.review.minutes import Act, Minute, draft_minute, store_minute
from alignment.review.unblinding import flag_consensus
from alignment.stats.wording import counted
from alignment.store.assessments import assessment_id_for
from alignment.store.connection import Store
from alignment.store.traces import load_cases


def judge_is_wrong(
    store: Store, judge: JudgeState, meeting: Meeting, row: Row, note: str, by: str | None
) -> Minute:
    """Record that the judge is wrong. On the teach side, the note joins the reasons that it learns from."""
    minute = _about(store, row, draft_minute(Act.JUDGE_WRONG, by, note))
    if minute.text and not is_held_out(row):
        flag = Assessment(
            assessment_id_for(), FLAG_NAME, FlagKind.JUDGE_WRONG.value, HUMAN, minute.by, minute.text
        )
        with opened(store, row.trace_id) as trace:
            flag_consensus(store, judge, trace, flag)
    return store_minute(store, meeting.record, minute)


def label_is_wrong(
    store: Store, judge: JudgeState, meeting: Meeting, row: Row, value: object, note: str, by: str | None
) -> Minute:
    if value is None:
        raise SamepageError("Choose the right answer first.")
    minute = _about(store, row, draft_minute(Act.LABEL_WRONG, by, note))
    settled = adjudicate(store, judge, row.trace_id, minute.by, value, minute.text)
    text = f"Settled as {judge.scale.caption(settled.value)}. {minute.text}".strip()
    return store_minute(store, meeting.record, replace(minute, text=text))


def guidance_is_unclear(
    store: Store,
    judge: JudgeState,
    meeting: Meeting,
    row: Row,
    guidance: str,
    affected: Collection[str],
    by: str | None,
) -> Minute:
    """Save the new guidance, and put the `affected` traces before their raters again."""
    minute = _about(store, row, draft_minute(Act.GUIDANCE_UNCLEAR, by))
    if guidance.strip() == judge.question.guidance:
        raise SamepageError("Edit the guidance first, so that raters can answer differently.")
    question = edit_question(store, judge, replace(judge.question, guidance=guidance.strip()))
    requeue(store, judge, affected)
    noun = unit_noun(judge.reads)
    text = f"Guidance version {question.version}; {counted(len(affected), noun)} queued again."
    return store_minute(store, meeting.record, replace(minute, text=text))


def _about(store: Store, row: Row, minute: Minute) -> Minute:
    case = load_cases(store, [row.trace_id]).get(row.trace_id)
    return replace(minute, about=row.trace_id, preview=preview(case) if case else "")
