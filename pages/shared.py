"""The meetings that an owner has shared, for experts to read."""

import streamlit as st

from alignment.judging.judges import find_judge
from alignment.review.figures import figures_of
from alignment.review.meetings import load_meeting
from alignment.review.sharing import shared_meetings
from alignment.stats.wording import moment
from alignment.ui.review.drawing import add_styles, show_subject
from alignment.ui.review.meeting_steps import show_meeting
from alignment.ui.session import current_store
from alignment.ui.widgets import select

store = current_store()
shared = {record.run_id: record for record in shared_meetings(store)}
chosen = st.query_params.get("meeting") or next(iter(shared), None)


def open_meeting(meeting_id: str) -> None:
    st.query_params.from_dict({"meeting": meeting_id})


with st.container(horizontal=True, vertical_alignment="bottom"):
    st.title("Meetings", anchor=False)
    titles = {run_id: f"{record.subject}, {moment(record.time_ms)}" for run_id, record in shared.items()}
    if list(shared) != [chosen]:
        select(
            "Meeting", titles, chosen if chosen in shared else None, open_meeting, "shared_meeting", width=400
        )

if chosen not in shared:
    st.info("This meeting is not shared with you. Its chair can share it.")
    st.stop()
st.query_params.update(meeting=chosen, judge=shared[chosen].subject)
add_styles()
judge = find_judge(store, shared[chosen].subject)
meeting = load_meeting(store, judge.name, chosen)
show_subject(figures_of(meeting.briefing.review))
show_meeting(store, judge, meeting, can_act=False)
