"""The Meeting's four steps. Without `can_act` they only show; the forms are in `meeting_forms`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from alignment.aligning.rows import Row
from alignment.judging.judges import JudgeState
from alignment.review.adopting import decline
from alignment.review.caveats import alerts, tolerance_sentence
from alignment.review.figures import Figures, figures_of
from alignment.review.meetings import Meeting, open_actions
from alignment.review.minutes import Act, minutes_of
from alignment.review.sharing import shared_meetings
from alignment.store.connection import Store
from alignment.ui.review import MEETING_KEYS_JS, meeting_forms, sections
from alignment.ui.review.answers import minute_line
from alignment.ui.review.blocks import bullets, paragraph
from alignment.ui.review.deciding import show_decision
from alignment.ui.review.details import show_slices
from alignment.ui.review.drawing import show_finding, show_html, show_overview, show_section
from alignment.ui.review.lesson import learned
from alignment.ui.review.settling import show_settling
from alignment.ui.review.traces import PLACE_PARAM, TraceReader
from alignment.ui.session import current_rater
from alignment.ui.text import plain

STEPS = ("1 · Finding", "2 · What it learned", "3 · Agenda", "4 · Decision")
_VIEWS = {  # The agenda's views, by their names in the URL.
    "flags": "Flags",
    "disagreements": "Raters disagree",
    "mistakes": "The judge's mistakes",
    "held-out": "Held-out mistakes",
    "matrix": "Matrix",
    "slices": "Slices",
}


@dataclass(frozen=True)
class Room:
    store: Store
    judge: JudgeState
    meeting: Meeting
    figures: Figures
    can_act: bool

    @property
    def reader(self) -> TraceReader:
        briefing = self.meeting.briefing
        rulings = partial(_rulings, self)
        return TraceReader(
            self.store, self.judge, briefing.review, self.can_act, briefing.agenda.flags, rulings
        )


def show_meeting(store: Store, judge: JudgeState, meeting: Meeting, *, can_act: bool) -> None:
    """All four steps are sent at once, and the browser moves between them."""
    room = Room(store, judge, meeting, figures_of(meeting.briefing.review), can_act)
    linked = next((step for step in STEPS if step[0] == st.query_params.get("step")), None)
    first = st.session_state.setdefault(f"first_step_{meeting.id}", linked)
    tabs = st.tabs(STEPS, default=first, key=f"steps_{meeting.id}")
    for tab, draw in zip(tabs, (_finding, _lesson, _agenda, _decision), strict=True):
        with tab:
            _show_step(room, draw)
    st.components.v2.component("samepage_meeting_keys", js=MEETING_KEYS_JS)(key=f"keys_{meeting.id}")


def show_opening(figures: Figures, changes: Sequence[str]) -> DeltaGenerator:
    """The finding beside what changed. Returns the place for the open actions."""
    show_finding(figures)
    picture, words = st.columns([3, 2], gap="large")
    with picture:
        show_overview(figures, most_charts=1)
    with words:
        st.subheader("Since the last meeting", anchor=False)
        show_html(bullets(changes))
        st.subheader("Open actions", anchor=False)
        return st.container()


@st.fragment
def _show_step(room: Room, draw: Callable[[Room], None]) -> None:
    if not room.can_act and all(record.run_id != room.meeting.id for record in shared_meetings(room.store)):
        st.rerun()  # It is no longer shared, and a fragment runs without its page's check.
    draw(room)


def _finding(room: Room) -> None:
    with show_opening(room.figures, room.meeting.briefing.changes):
        _actions(room, "finding")


def _lesson(room: Room) -> None:
    show_section(learned(room.store, room.meeting.briefing.lesson), "learned", room.reader.open)


def _agenda(room: Room) -> None:
    agenda = room.meeting.briefing.agenda
    lists = {
        "Flags": agenda.flagged,
        "Raters disagree": agenda.disputed,
        "The judge's mistakes": agenda.teach_mistakes,
        "Held-out mistakes": agenda.held_out_mistakes,
    }
    views = [title for title, rows in lists.items() if rows] + ["Matrix", "Slices"] * bool(
        room.figures.counted
    )
    if not views:
        st.subheader("Nothing to discuss: no flags, no disagreements and no mistakes.", anchor=False)
        return
    linked = _VIEWS.get(st.query_params.get("list", ""))
    first = st.session_state.setdefault(
        f"first_list_{room.meeting.id}", linked if linked in views else views[0]
    )
    view = st.pills(
        "Agenda",
        views,
        default=first,
        required=True,
        format_func=lambda title: f"{title} · {len(lists[title]):,}" if title in lists else title,
        key=f"lists_{room.meeting.id}",
        label_visibility="collapsed",
    )
    if view != linked:
        st.query_params.pop(PLACE_PARAM, None)
        st.query_params["list"] = next(name for name, title in _VIEWS.items() if title == view)
    if view == "Matrix":
        show_section(sections.mistakes(room.figures), "matrix", room.reader.open)
    elif view == "Slices":
        show_slices(room.figures, room.reader.open)
    elif view:
        place = list(lists).index(view)
        room.reader.show(lists[view], f"agenda_{room.meeting.id}_{place}", blind=place < 2, in_url=True)


def _rulings(room: Room, row: Row, rows: Sequence[Row], verdicts_show: bool, key: str) -> None:
    minutes = minutes_of(room.meeting.record)
    with st.container(horizontal=True, vertical_alignment="center"):
        if room.can_act:
            key = f"{key}_{len(minutes)}"  # A new minute closes the form.
            meeting_forms.offer_rulings(room.store, room.judge, room.meeting, row, rows, verdicts_show, key)
        if own := [minute_line(each, with_trace=False) for each in minutes if each.about == row.trace_id]:
            st.success("  \n".join(map(plain, own)), icon=":material/check:")


def _decision(room: Room) -> None:
    briefing, figures = room.meeting.briefing, room.figures
    show_finding(figures)
    if figures.counted:
        show_html(bullets([tolerance_sentence(figures), *alerts(figures)]))
    if (run_id := briefing.review.run_id) and room.can_act:
        by = current_rater()
        show_settling(
            room.store, room.judge, run_id, lambda: decline(room.store, run_id, Act.LABEL_MORE, by=by)
        )
    if briefing.lesson:
        show_decision(room.store, room.judge, briefing.lesson, can_act=room.can_act)
    if not briefing.review.run_id and room.can_act:
        meeting_forms.label_more_form(room.store, room.meeting)
    actions, minutes = st.columns(2, gap="large")
    with actions:
        st.subheader("Open actions", anchor=False)
        _actions(room, "decision")
        if room.can_act:
            meeting_forms.action_form(room.store, room.meeting)
    with minutes:
        st.subheader("Minutes of the agenda", anchor=False)
        lines = [minute_line(each) for each in minutes_of(room.meeting.record) if each.act is not Act.ACTION]
        show_html(bullets(lines) or paragraph("No trace has been ruled on.", "r-soft"))
    with st.expander("Is it good enough, and what do the figures rest on?"):
        if figures.counted:
            show_html(sections.good_enough(figures, briefing.pass_rate).detail)
        show_html(sections.trust(figures).detail)


def _actions(room: Room, key: str) -> None:
    actions = open_actions(room.store, room.judge.name, room.meeting)
    for action in actions:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(plain(action.text), width="stretch")
            if room.can_act:
                meeting_forms.done_button(room.store, room.meeting, action, key)
    if not actions:
        show_html(paragraph("None.", "r-soft"))
