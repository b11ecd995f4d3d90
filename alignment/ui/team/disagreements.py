"""Settling raters' disagreements, with their answers side by side."""

from collections.abc import Sequence

import streamlit as st

from alignment.domain.unit_nouns import unit_noun
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState
from alignment.labeling.calibration import can_pin, is_pinned, set_pinned
from alignment.labeling.outbox import trouble_with
from alignment.labeling.saving import MAX_TEXT_CHARS, adjudicate
from alignment.labeling.tasks import cases_shown
from alignment.labeling.team import Disagreement
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.pager import pager
from alignment.ui.rater import ask_author, ask_right_answer
from alignment.ui.session import choose, current_rater
from alignment.ui.text import flag_title, plain, shown_name
from alignment.ui.trace_view.component import show_trace
from alignment.ui.unsaved import forget, kept
from alignment.ui.widgets import show_outcome, showing_failure

_SIDE_BY_SIDE = 3
_SHOWN = "disagreement"  # The URL names the trace, since its place in the list can shift at any time.
_OUTCOME = "settle_outcome"  # As `show_outcome` finds it.
_PINNED = "Raters now find it under the guidance, as an example."


def show_disagreements(store: Store, judge: JudgeState, found: Sequence[Disagreement]) -> None:
    """Draw one disagreement at a time, with the form that settles it."""
    show_outcome("settle")
    if not found:
        st.info(f"No two raters have given different answers to the same {unit_noun(judge.reads)}.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        position = st.container(horizontal=True, vertical_alignment="center")
        with_settled = st.toggle("Include settled ones")
    wanted = st.query_params.get(_SHOWN)
    shown = [each for each in found if with_settled or not each.adjudication or each.trace.trace_id == wanted]
    if not shown:
        st.success("Every disagreement is settled.", icon=":material/check:")
        return
    ids = [each.trace.trace_id for each in shown]
    with position:
        [place] = pager(len(ids), f"disagreements_{judge.name}", param=_SHOWN, ids=ids)
    then = next(iter(ids[place + 1 :] or reversed(ids[:place])), None)

    chosen = shown[place]
    position.markdown(f"*{plain(judge.question.text)}*", width="stretch")
    evidence, settling = st.columns([2, 1], gap="medium")
    with evidence:
        _show_answers(judge, chosen)
        *earlier, case = cases_shown(store, chosen.trace, judge.reads, judge.name)
        show_trace(case, judge.reads, key="disputed_trace", earlier=earlier)
    with settling:
        _show_form(store, judge, chosen, then)
        with st.expander("The guidance that raters see", expanded=True):
            st.text(judge.question.guidance or "There is none yet.")
            screens.link("judges", "Edit it", primary=False, judge=judge.name)


def _show_answers(judge: JudgeState, chosen: Disagreement) -> None:
    answers = [(judge.scale.caption(e.value), shown_name(e), e.rationale) for e in chosen.labels]
    answers += [(flag_title(flag), flag.rater, flag.rationale) for flag in chosen.flags]
    for start in range(0, len(answers), _SIDE_BY_SIDE):
        row = answers[start : start + _SIDE_BY_SIDE]
        for column, (answer, rater, rationale) in zip(st.columns(len(row), border=True), row, strict=True):
            column.markdown(f"**{plain(answer)}** · {plain(rater)}")
            if rationale:
                column.text(rationale)


@st.fragment  # The form stays while it is filled in, even if this trace leaves the list.
def _show_form(store: Store, judge: JudgeState, chosen: Disagreement, then: str | None) -> None:
    scale, trace_id = judge.scale, chosen.trace.trace_id
    key = f"settle/{judge.name}/{trace_id}"
    if settled := chosen.adjudication:
        st.success(
            plain(f"Settled as {scale.caption(settled.value)} by {settled.rater}. {settled.rationale}")
        )
        _offer_pinning(store, judge, chosen, current_rater() or settled.rater)
    elif chosen.value is None:
        st.caption("A tie. It is left out until you settle it or a further rater breaks it.")
    else:
        st.caption(f"It counts as **{plain(scale.caption(chosen.value))}** unless you settle it otherwise.")
    with st.container(border=True):
        ask_right_answer(scale, f"{key}_value")
        st.text_area("Why", height=68, max_chars=MAX_TEXT_CHARS, **kept(f"{key}_why"))
        if not settled and can_pin(store, judge, trace_id):
            st.checkbox("Pin it as an example for all raters", **kept(f"{key}_pin", False))
        ask_author(**kept(f"{key}_by"))
        if st.button("Settle", f"{key}_settle", type="primary"):
            _settle(store, judge, trace_id, key, then)
            st.rerun()
        st.caption("Each rater’s own label is kept.")


def _offer_pinning(store: Store, judge: JudgeState, chosen: Disagreement, by: str) -> None:
    pinned, trace_id = is_pinned(chosen.trace, judge.name), chosen.trace.trace_id
    if not (pinned or can_pin(store, judge, trace_id)):
        st.caption("It helps to test the judge, so raters are not shown how it was settled.")
    elif st.button("Unpin this example" if pinned else "Pin as an example", icon=":material/push_pin:"):
        with showing_failure():
            set_pinned(store, judge, trace_id, by, not pinned)
            st.session_state[_OUTCOME] = True, "Unpinned." if pinned else _PINNED
            st.rerun()


def _settle(store: Store, judge: JudgeState, trace_id: str, key: str, then: str | None) -> None:
    state = st.session_state
    value, why, by = state[f"{key}_value"], state[f"{key}_why"], current_rater() or state[f"{key}_by"]
    try:
        if value is None:
            raise SamepageError("Choose the right answer first.")
        assessment = adjudicate(store, judge, trace_id, by, value, why)
    except Exception as error:  # noqa: BLE001  The form must stay on screen, with what was typed.
        state[_OUTCOME] = False, f"Not saved{f' (“{why}”)' if why else ''}. {trouble_with(error)}"
    else:
        state[_OUTCOME] = True, f"Your answer, {judge.scale.caption(value)}, is saved."
        forget(f"{key}_")
        choose("rater", assessment.source_id)
        st.query_params[_SHOWN] = then or ""
        if state.pop(f"{key}_pin", False):
            try:
                set_pinned(store, judge, trace_id, by, True)
                state[_OUTCOME] = True, f"{state[_OUTCOME][1]} {_PINNED}"
            except SamepageError as error:
                state[_OUTCOME] = False, f"{state[_OUTCOME][1]} It is not pinned. {error}"
