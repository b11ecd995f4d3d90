"""Where an expert labels."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from alignment.judging.judges import NO_JUDGE, PAIR_JUDGE, JudgeState, find_judge, judge_names
from alignment.labeling.assignment import Assignment
from alignment.labeling.lists import open_lists
from alignment.labeling.session_plan import LabelingSession
from alignment.labeling.sessions import session_due, sessions_of
from alignment.ui.card import show_card
from alignment.ui.rater import require_rater
from alignment.ui.screens import script
from alignment.ui.session import choice, choose, current_store, judge_header
from alignment.ui.sign_in import require_person
from alignment.ui.text import plain
from alignment.ui.widgets import select

store, rater = current_store(), require_rater("Label", "labeling")


def newest_session() -> str:
    return next((session.id[:8] for session in sessions_of(store, rater)), "none")


def sessions_offered(newest: str) -> list[LabelingSession]:
    """Return the rater's sessions. One newer than the URL's `newest` overrules the URL's choices."""
    sessions = sessions_of(store, rater)
    if sessions and st.query_params.get("newest", newest) != newest:
        choose("judge", None)
        choose("session", None)
    st.query_params["newest"] = newest
    of_judge = [each for each in sessions if choice("judge") in (None, *each.plan.judges)]
    return of_judge if of_judge or require_person().is_owner else sessions


def title_row() -> DeltaGenerator:
    row = st.container(horizontal=True, vertical_alignment="bottom")
    row.title("Label", anchor=False)
    return row


def session_header(sessions: list[LabelingSession]) -> LabelingSession:
    by_id = {session.id: session for session in sessions}
    if (chosen := choice("session")) not in by_id:
        # Once for each visit: meeting a target must not swap the card, with its Undo.
        due = f"due_{rater}_{list(by_id)}"
        chosen = st.session_state[due] = st.session_state.get(due) or session_due(store, rater, sessions).id
    with title_row():
        if len(by_id) > 1:
            names = {session.id: session.plan.name for session in sessions}
            select("Session", names, chosen, partial(choose, "session"), f"session_{chosen}", width=280)
        else:
            st.caption(plain(sessions[0].plan.name), width="content")
    return by_id[str(chosen)]


def judges_asked(session: LabelingSession | None) -> list[JudgeState]:
    if session:
        return [find_judge(store, name) for name in session.plan.judges]
    has_no_judge = not (judge_names(store) or choice("judge"))
    if (has_no_judge or "notes" in st.query_params) and open_lists(store, NO_JUDGE.name):
        with title_row():
            if require_person().is_owner:
                st.page_link(script("failures"), label="Done reading? Group the notes")
        return [NO_JUDGE]
    if has_no_judge and open_lists(store, PAIR_JUDGE.name):
        title_row()
        return [PAIR_JUDGE]
    return [judge_header("Label")]


newest = newest_session()
sessions = sessions_offered(newest)
with st.container(key="choice" if len(sessions or judge_names(store)) > 1 else "no_choice"):
    session = session_header(sessions) if sessions else None
    judges = judges_asked(session)
assignment = Assignment(store, rater, tuple(judges), session)
show_card(assignment, has_new_work=lambda: newest_session() != newest)
