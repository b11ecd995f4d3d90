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
from alignment.ui.review.blocks import bullets
from alignment.ui.review.deciding import show_decision
from alignment.ui.review.details import show_slices
from alignment.ui.review.drawing import for_reader, show_finding, show_html, show_overview, show_section
from alignment.ui.review.labels_and_verdicts import minute_line
from alignment.ui.review.learned import learned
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
class MeetingView:
    """What every step of an open meeting draws from."""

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
    """Draw the meeting. All four steps are sent at once, and the browser moves between them."""
    view = MeetingView(store, judge, meeting, figures_of(meeting.briefing.review), can_act)
    linked = next((step for step in STEPS if step[0] == st.query_params.get("step")), None)
    first = st.session_state.setdefault(f"first_step_{meeting.id}", linked)
    tabs = st.tabs(STEPS, default=first, key=f"steps_{meeting.id}")
    for tab, draw in zip(tabs, (_finding, _lesson, _agenda, _decision), strict=True):
        with tab:
            _show_step(view, draw)
    st.components.v2.component("samepage_meeting_keys", js=MEETING_KEYS_JS)(key=f"keys_{meeting.id}")


def show_opening(figures: Figures, changes: Sequence[str]) -> DeltaGenerator:
    """Draw the finding beside what changed, and return the container for the open actions."""
    show_finding(figures)
    picture, words = st.columns([3, 2], gap="medium")
    with picture:
        show_overview(figures, most_charts=1)
    with words:
        st.subheader("Since the last meeting", anchor=False)
        show_html(bullets(map(for_reader, changes)))
        return st.container()


@st.fragment
def _show_step(view: MeetingView, draw: Callable[[MeetingView], None]) -> None:
    if not view.can_act and all(record.run_id != view.meeting.id for record in shared_meetings(view.store)):
        st.rerun()  # It is no longer shared, and a fragment runs without its page's check.
    draw(view)


def _finding(view: MeetingView) -> None:
    with show_opening(view.figures, view.meeting.briefing.changes):
        _actions(view, "finding")


def _lesson(view: MeetingView) -> None:
    show_section(learned(view.store, view.meeting.briefing.lesson), "learned", view.reader.open)


def _agenda(view: MeetingView) -> None:
    agenda = view.meeting.briefing.agenda
    lists = {
        "Flags": agenda.flagged,
        "Raters disagree": agenda.disputed,
        "The judge's mistakes": agenda.teach_mistakes,
        "Held-out mistakes": agenda.held_out_mistakes,
    }
    views = [title for title, rows in lists.items() if rows]
    if view.figures.counted:
        views += ["Matrix", "Slices"] if view.can_act else ["Matrix"]
    if not views:
        st.subheader("Nothing to discuss: no flags, no disagreements and no mistakes.", anchor=False)
        return
    linked = _VIEWS.get(st.query_params.get("list", ""))
    first = st.session_state.setdefault(
        f"first_list_{view.meeting.id}", linked if linked in views else views[0]
    )
    chosen = st.pills(
        "Agenda",
        views,
        default=first,
        required=True,
        format_func=lambda title: f"{title} · {len(lists[title]):,}" if title in lists else title,
        key=f"lists_{view.meeting.id}",
        label_visibility="collapsed",
    )
    if chosen != linked:
        st.query_params.pop(PLACE_PARAM, None)
        st.query_params["list"] = next(name for name, title in _VIEWS.items() if title == chosen)
    if chosen == "Matrix":
        show_section(sections.mistakes(view.figures), "matrix", view.reader.open)
    elif chosen == "Slices":
        show_slices(view.figures, view.reader.open)
    elif chosen:
        place = list(lists).index(chosen)
        view.reader.show(lists[chosen], f"agenda_{view.meeting.id}_{place}", blind=place < 2, in_url=True)


def _rulings(
    view: MeetingView, toolbar: DeltaGenerator, row: Row, rows: Sequence[Row], verdicts_show: bool, key: str
) -> None:
    minutes = minutes_of(view.meeting.record)
    if view.can_act:
        key = f"{key}_{len(minutes)}"  # A new minute closes the form.
        with toolbar:
            meeting_forms.offer_rulings(view.store, view.judge, view.meeting, row, rows, verdicts_show, key)
    with st.container():  # Always there, so that the trace under it is not drawn anew.
        if own := [minute_line(each, with_trace=False) for each in minutes if each.about == row.trace_id]:
            st.success("  \n".join(map(plain, own)), icon=":material/check:")


def _decision(view: MeetingView) -> None:
    briefing, figures = view.meeting.briefing, view.figures
    show_finding(figures)
    if figures.counted:
        show_html(bullets(map(for_reader, [tolerance_sentence(figures), *alerts(figures)])))
    if (run_id := briefing.review.run_id) and view.can_act:
        by = current_rater()
        show_settling(
            view.store, view.judge, run_id, lambda: decline(view.store, run_id, Act.LABEL_MORE, by=by)
        )
    if briefing.lesson:
        show_decision(view.store, view.judge, briefing.lesson, can_act=view.can_act)
    if not briefing.review.run_id and view.can_act:
        meeting_forms.label_more_form(view.store, view.meeting)
    actions, minutes = st.columns(2, gap="large")
    with actions:
        _actions(view, "decision")
        if view.can_act:
            meeting_forms.action_form(view.store, view.meeting)
    with minutes:
        if lines := [minute_line(m) for m in minutes_of(view.meeting.record) if m.act is not Act.ACTION]:
            st.subheader("Minutes of the agenda", anchor=False)
            show_html(bullets(lines))
    if not view.can_act:
        return
    with st.expander("Is it good enough, and what do the figures rest on?"):
        if figures.counted:
            show_html(sections.good_enough(figures, briefing.pass_rate).detail)
        show_html(sections.trust(figures).detail)


def _actions(view: MeetingView, key: str) -> None:
    if actions := open_actions(view.store, view.judge.name, view.meeting):
        st.subheader("Open actions", anchor=False)
    for action in actions:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(plain(action.text), width="stretch")
            if view.can_act:
                meeting_forms.done_button(view.store, view.meeting, action, key)
