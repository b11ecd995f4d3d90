"""Everything that a meeting can change. A read-only meeting draws none of this."""

from collections.abc import Sequence

import streamlit as st

from alignment.aligning.rows import Row
from alignment.judging.judges import MAX_GUIDANCE_CHARS, JudgeState
from alignment.review import rulings
from alignment.review.agenda import is_held_out, is_mistake
from alignment.review.meetings import Meeting, add_action, close_action
from alignment.review.minutes import (
    CAPTIONS,
    MAX_MINUTE_CHARS,
    Act,
    Minute,
    default_author,
    draft_minute,
    store_minute,
)
from alignment.store.connection import Store
from alignment.ui.rater import ask_author, ask_right_answer, signed_change
from alignment.ui.session import current_rater
from alignment.ui.widgets import change


def offer_rulings(
    store: Store,
    judge: JudgeState,
    meeting: Meeting,
    row: Row,
    rows: Sequence[Row],
    verdicts_show: bool,
    key: str,
) -> None:
    """Offer the rulings on a trace. A form is drawn only once it is opened, so the next trace comes fast."""
    captions = CAPTIONS | ({Act.LABEL_WRONG: "Settle the label"} if row.value is None else {})
    for act in (Act.JUDGE_WRONG, Act.LABEL_WRONG, Act.GUIDANCE_UNCLEAR):
        is_off = act is Act.JUDGE_WRONG and not (verdicts_show and is_mistake(row))
        popover = st.popover(captions[act], key=f"{key}_{act}", on_change="rerun", disabled=is_off)
        if popover.open and not is_off:
            with popover:
                _ruling_form(store, judge, meeting, row, rows, act, key)


def _ruling_form(
    store: Store, judge: JudgeState, meeting: Meeting, row: Row, rows: Sequence[Row], act: Act, key: str
) -> None:
    with st.form(f"{key}_rule_{row.trace_id}_{act}", border=False, width=420):
        if act is Act.GUIDANCE_UNCLEAR:
            guidance = st.text_area(
                "Guidance for raters", judge.question.guidance, max_chars=MAX_GUIDANCE_CHARS
            )
            affected = _ask_affected(meeting, row, rows)
        else:
            value = ask_right_answer(judge.scale) if act is Act.LABEL_WRONG else None
            note = st.text_area("Why", max_chars=MAX_MINUTE_CHARS)
            if act is Act.JUDGE_WRONG:
                st.caption(_use_of_note(judge, row))
        by = ask_author(placeholder=default_author(), width=200)
        if not st.form_submit_button("Record", type="primary"):
            return
        if act is Act.JUDGE_WRONG:
            signed_change(by, lambda: rulings.judge_is_wrong(store, judge, meeting, row, note, by))
        elif act is Act.LABEL_WRONG:
            signed_change(by, lambda: rulings.label_is_wrong(store, judge, meeting, row, value, note, by))
        else:
            signed_change(
                by, lambda: rulings.guidance_is_unclear(store, judge, meeting, row, guidance, affected, by)
            )


def _use_of_note(judge: JudgeState, row: Row) -> str:
    if is_held_out(row):
        return "This one is held out, so the note goes into the minutes only."
    if judge.live and judge.live.definition.is_embedded:
        return "The note goes into the minutes. The embedded model learns from labels, not from notes."
    return "The next alignment reads this note."


def action_form(store: Store, meeting: Meeting) -> None:
    with (
        st.form("action", clear_on_submit=True, border=False),
        st.container(horizontal=True, vertical_alignment="bottom"),
    ):
        text = st.text_input("New action", placeholder="What, and who does it", max_chars=MAX_MINUTE_CHARS)
        is_added = st.form_submit_button("Add")
    if is_added:
        change(add_action, store, meeting, text, current_rater())


def done_button(store: Store, meeting: Meeting, action: Minute, key: str) -> None:
    if st.button("Done", icon=":material/check:", key=f"{key}_done_{action.id}"):
        change(close_action, store, meeting, action, current_rater())


def label_more_form(store: Store, meeting: Meeting) -> None:
    """Offer the decision to label more, in a meeting that has no candidate before it."""
    with (
        st.form("label_more", clear_on_submit=True, border=False),
        st.container(horizontal=True, vertical_alignment="bottom"),
    ):
        why = st.text_input("No candidate is waiting. Reason to label more", max_chars=MAX_MINUTE_CHARS)
        by = ask_author(placeholder=default_author(), width=200)
        is_decided = st.form_submit_button("Label more")
    if is_decided:
        signed_change(by, lambda: store_minute(store, meeting.record, draft_minute(Act.LABEL_MORE, by, why)))


def _ask_affected(meeting: Meeting, row: Row, rows: Sequence[Row]) -> set[str]:
    choices = {
        "This trace": [row],
        "This list": rows,
        "This trace and all where raters disagree": [row, *meeting.briefing.agenda.disputed],
    }
    ids = {title: {each.trace_id for each in chosen} for title, chosen in choices.items()}
    return ids[st.radio("Label again", list(ids), format_func=lambda title: f"{title} ({len(ids[title]):,})")]
