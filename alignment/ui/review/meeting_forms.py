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
from alignment.ui.unsaved import kept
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
                _ruling_form(store, judge, meeting, row, rows, act)


def _ruling_form(
    store: Store, judge: JudgeState, meeting: Meeting, row: Row, rows: Sequence[Row], act: Act
) -> None:
    form, about = f"rule_{meeting.id}_{row.trace_id}_{act}_", (store, judge, meeting, row)
    with st.container(width=420):
        if act is Act.GUIDANCE_UNCLEAR:
            field = kept(f"{form}guidance", judge.question.guidance)
            guidance = st.text_area("Guidance for raters", max_chars=MAX_GUIDANCE_CHARS, **field)
            affected = _ask_affected(meeting, row, rows, f"{form}affected")
        else:
            value = ask_right_answer(judge.scale, f"{form}value") if act is Act.LABEL_WRONG else None
            note = st.text_area("Why", max_chars=MAX_MINUTE_CHARS, **kept(f"{form}why"))
            if act is Act.JUDGE_WRONG:
                st.caption(_use_of_note(judge, row))
        by = ask_author(placeholder=default_author(), width=200, **kept(f"{form}by"))
        if not st.button("Record", f"{form}record", type="primary"):
            return
        if act is Act.JUDGE_WRONG:
            signed_change(form, by, lambda: rulings.judge_is_wrong(*about, note, by))
        elif act is Act.LABEL_WRONG:
            signed_change(form, by, lambda: rulings.label_is_wrong(*about, value, note, by))
        else:
            signed_change(form, by, lambda: rulings.guidance_is_unclear(*about, guidance, affected, by))


def _use_of_note(judge: JudgeState, row: Row) -> str:
    if is_held_out(row):
        return "This one is held out, so the note goes into the minutes only."
    if judge.live and judge.live.definition.is_embedded:
        return "The note goes into the minutes. The embedded model learns from labels, not from notes."
    return "The next alignment reads this note."


def action_form(store: Store, meeting: Meeting) -> None:
    form, hint = f"action_{meeting.id}", "What, and who does it"
    with st.container(horizontal=True, vertical_alignment="bottom", key="enter_submits_action"):
        text = st.text_input("New action", placeholder=hint, max_chars=MAX_MINUTE_CHARS, **kept(form))
        is_added = st.button("Add")
    if is_added:
        signed_change(form, "", lambda: add_action(store, meeting, text, current_rater()))


def done_button(store: Store, meeting: Meeting, action: Minute, key: str) -> None:
    if st.button("Done", icon=":material/check:", key=f"{key}_done_{action.id}"):
        change(close_action, store, meeting, action, current_rater())


def label_more_form(store: Store, meeting: Meeting) -> None:
    """Offer the decision to label more, in a meeting that has no candidate before it."""
    form, label = f"label_more_{meeting.id}_", "No candidate is waiting. Reason to label more"
    with st.container(horizontal=True, vertical_alignment="bottom", key="enter_submits_label_more"):
        why = st.text_input(label, max_chars=MAX_MINUTE_CHARS, **kept(f"{form}why"))
        by = ask_author(placeholder=default_author(), width=200, **kept(f"{form}by"))
        is_decided = st.button("Label more")
    if is_decided:
        record = meeting.record
        signed_change(form, by, lambda: store_minute(store, record, draft_minute(Act.LABEL_MORE, by, why)))


def _ask_affected(meeting: Meeting, row: Row, rows: Sequence[Row], key: str) -> set[str]:
    choices = {
        "This trace": [row],
        "This list": rows,
        "This trace and all where raters disagree": [row, *meeting.briefing.agenda.disputed],
    }
    ids = {title: {each.trace_id for each in chosen} for title, chosen in choices.items()}
    field = kept(key, "This trace")
    return ids[st.radio("Label again", ids, format_func=lambda each: f"{each} ({len(ids[each]):,})", **field)]
