"""The review meeting: start one, step through it, or open an earlier one."""

import streamlit as st

from alignment.access import SignIn, current_access
from alignment.judging.judges import evidence_for
from alignment.review import meetings, sharing
from alignment.review.figures import figures_of
from alignment.stats.wording import moment
from alignment.store import runs
from alignment.ui.review.blocks import bullets
from alignment.ui.review.downloads import offer_report
from alignment.ui.review.drawing import add_styles, show_html, show_subject
from alignment.ui.review.meeting_steps import show_meeting, show_opening
from alignment.ui.session import current_store, judge_header
from alignment.ui.widgets import change, select

store, judge = current_store(), judge_header("Meeting")
add_styles()


def open_meeting(meeting_id: str | None) -> None:
    for key in ("meeting", "step", "list", "place"):
        st.query_params.pop(key, None)
    if meeting_id:
        st.query_params["meeting"] = meeting_id


def show_lobby() -> None:
    """Show today's figures, which a meeting would fix, and the meetings so far."""
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Start the meeting", type="primary", icon=":material/play_arrow:"):
            with st.spinner("Storing today's figures"):
                open_meeting(meetings.start_meeting(store, judge.name).id)
            st.rerun()
        st.caption("Four steps for a projector. A meeting keeps the figures of its day.", width="stretch")
        records = meetings.meeting_records(store, judge.name)
        if titles := {each.run_id: f"{moment(each.time_ms)} ({each.run_id[:4]})" for each in records}:
            select(
                "Earlier meetings",
                titles,
                None,
                open_meeting,
                "earlier_meeting",
                index=None,
                placeholder="Open an earlier meeting",
                label_visibility="collapsed",
                width=280,
            )
    changes = meetings.changes(store, judge, len(evidence_for(store, judge).labelled))
    with show_opening(figures_of(meetings.review_due(store, judge)), changes):
        if actions := meetings.open_actions(store, judge.name):
            st.subheader("Open actions", anchor=False)
            show_html(bullets(action.text for action in actions))


def offer_sharing(meeting: meetings.Meeting) -> None:
    if any(record.run_id == meeting.id for record in sharing.shared_meetings(store)):
        st.button("Stop sharing", on_click=sharing.stop_sharing, args=(store, judge.name, meeting.id))
    elif st.button(
        "Share with experts",
        help="They can read its held-out mistakes too, so later edits need fresh labels.",
    ):
        with st.spinner("Sharing"):
            change(sharing.share_meeting, store, judge.name, meeting.id)


meeting_id = st.query_params.get("meeting")
# The URL may still name a meeting on the judge that was chosen before.
if any(r.run_id == meeting_id and r.subject != judge.name for r in runs.find(store, meetings.MEETING)):
    open_meeting(meeting_id := None)

if meeting_id:
    meeting = meetings.load_meeting(store, judge.name, meeting_id)
    with st.container(horizontal=True, vertical_alignment="center"):
        show_subject(figures_of(meeting.briefing.review))
        st.caption(f"Figures of {moment(meeting.briefing.time_ms)}", width="content")
        offer_report(store, judge, lambda: meeting.briefing, meeting)
        if current_access().sign_in is not SignIn.NONE:
            offer_sharing(meeting)
        st.button("All meetings", on_click=open_meeting, args=(None,))
    show_meeting(store, judge, meeting, can_act=True)
else:
    show_lobby()
