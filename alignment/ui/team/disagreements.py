"""Settling raters' disagreements, with their answers side by side."""

from collections.abc import Sequence

import streamlit as st

from alignment.errors import SamepageError
from alignment.labels.flags import FlagKind
from alignment.labels.team import Disagreement
from alignment.store.connection import Store
from alignment.ui.answer_input import ask_right_answer
from alignment.ui.session import choose, current_rater
from alignment.ui.text import plain
from alignment.ui.trace_view.component import show_trace
from alignment.workflows.desk.labeling import MAX_RATER_CHARS, MAX_TEXT_CHARS, adjudicate
from alignment.workflows.desk.sheets import cases_shown
from alignment.workflows.judging.judges import JudgeState

_SIDE_BY_SIDE = 3
_PLACE = "disagreement_place"


def show_disagreements(store: Store, judge: JudgeState, found: Sequence[Disagreement]) -> None:
    if not found:
        st.info("No two raters have given different answers to the same trace.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        position = st.container(horizontal=True, vertical_alignment="center")
        with_settled = st.toggle("Include settled ones")
    if not (shown := [each for each in found if with_settled or not each.adjudication]):
        st.success("Every disagreement is settled.", icon=":material/check:")
        return
    place = min(st.session_state.get(_PLACE, 0), len(shown) - 1)
    position.button("Previous", disabled=place == 0, on_click=_go_to, args=(place - 1,))
    position.button("Next", disabled=place == len(shown) - 1, on_click=_go_to, args=(place + 1,))
    position.markdown(f"**{place + 1:,} of {len(shown):,}**")

    chosen = shown[place]
    position.markdown(f"*{plain(judge.question.text)}*", width="stretch")
    _show_answers(judge, chosen)
    reading, settling = st.columns([2, 1], gap="medium")
    with reading:
        *earlier, case = cases_shown(store, chosen.trace, judge.reads)
        show_trace(case, judge.reads, key="disputed_trace", earlier=earlier)
    with settling:
        _settle(store, judge, chosen)


def _go_to(place: int) -> None:
    st.session_state[_PLACE] = place


def _show_answers(judge: JudgeState, chosen: Disagreement) -> None:
    said = [
        (
            judge.scale.caption(each.value),
            each.rater + " (model-labelled)" * each.is_model_labelled,
            each.rationale,
        )
        for each in chosen.labels
    ] + [
        ("Can’t tell" if flag.kind is FlagKind.CANT_TELL else "Wants to discuss", flag.rater, flag.rationale)
        for flag in chosen.flags
    ]
    for start in range(0, len(said), _SIDE_BY_SIDE):
        row = said[start : start + _SIDE_BY_SIDE]
        for column, (answer, rater, rationale) in zip(st.columns(len(row), border=True), row, strict=True):
            column.markdown(f"**{plain(answer)}** · {plain(rater)}")
            column.text(rationale or "No reason given.")


def _settle(store: Store, judge: JudgeState, chosen: Disagreement) -> None:
    scale, trace_id = judge.scale, chosen.trace.trace_id
    if settled := chosen.adjudication:
        st.success(
            plain(f"Settled as {scale.caption(settled.value)} by {settled.rater}. {settled.rationale}")
        )
    elif chosen.value is None:
        st.warning("A tie. It is left out until you settle it or a further rater breaks it.")
    else:
        st.info(f"It counts as **{plain(scale.caption(chosen.value))}** unless you settle it otherwise.")
    with st.form(f"settle_{judge.name}_{trace_id}"):
        value = ask_right_answer(scale)
        rationale = st.text_area("Why", max_chars=MAX_TEXT_CHARS)
        by = current_rater() or st.text_input("Your name", max_chars=MAX_RATER_CHARS)
        if not st.form_submit_button("Settle", type="primary"):
            st.caption("Each rater’s own label is kept.")
        elif value is None:
            st.error("Choose the right answer first.")
        else:
            try:
                note = adjudicate(store, judge, trace_id, by, value, rationale)
            except SamepageError as error:
                st.error(plain(error))
            else:
                choose("rater", note.source_id)
                st.rerun()
