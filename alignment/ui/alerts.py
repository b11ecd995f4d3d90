"""Monitoring's alerts: in a line on Home, and with their traces on the Monitor screen."""

import streamlit as st

from alignment.errors import SamepageError
from alignment.labels.label import current_labels
from alignment.stats.wording import counted, moment
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.evaluation.add_to_dataset import add_button
from alignment.ui.text import plain
from alignment.ui.trace_view.component import show_trace
from alignment.workflows.desk.labeling import opened
from alignment.workflows.desk.sheets import cases_shown
from alignment.workflows.judging.judges import JudgeState
from alignment.workflows.monitoring.alerts import TITLES, Alert, Cause, open_alerts
from alignment.workflows.monitoring.causes import send_to_experts
from alignment.workflows.monitoring.sample import verdict_note
from alignment.workflows.monitoring.settings import accept
from alignment.workflows.monitoring.trend import overdue
from alignment.workflows.review.openings import note_opening

_ADVICE = {
    Cause.APP: "Read the traces that failed, and keep the telling ones as test cases.",
    Cause.JUDGE: "Its model may have changed. Pin a dated model, or align the judge again.",
    Cause.STANDARD: "The experts may have changed their minds, or met new kinds of requests. Align again.",
    Cause.STALLED: "No other alert can be trusted until they do.",
}


def show_notices(store: Store) -> None:
    notices = [(alert.judge, alert.text) for alert in open_alerts(store)]
    notices += [
        (each.judge, f"Nothing has checked {each.judge} for over a day. Keep this running: {each.command}")
        for each in overdue(store)
    ]
    for place, (judge, text) in enumerate(notices):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.error(plain(text), icon=":material/notifications_active:")
            screens.link("monitor", "Look into it", primary=False, key=f"alert_{place}", judge=judge)


def show_alert(store: Store, judge: JudgeState, alert: Alert) -> None:
    incident, key = alert.incident, alert.record.run_id
    with st.container(border=True):
        since = f":gray[since {moment(alert.record.time_ms)}]"
        st.markdown(f":red[:material/notifications_active:] **{TITLES[alert.cause]}** {since}")
        st.markdown(plain(f"{incident.evidence} {incident.detail} {_ADVICE[alert.cause]}"))
        with st.container(horizontal=True, vertical_alignment="center"):
            is_shown = incident.trace_ids and st.toggle(
                f"Show {counted(len(incident.trace_ids), 'trace')}", key=f"traces_{key}"
            )
            if alert.cause is not Cause.STALLED:
                if st.button("Send them to the experts", icon=":material/edit_note:", key=f"send_{key}"):
                    sent = counted(send_to_experts(store, judge, incident.trace_ids), "trace")
                    st.toast(f"{sent} will come first on Label. Unlabelled held-out ones keep their place.")
                st.button(
                    "Accept as the new normal",
                    key=f"accept_{key}",
                    on_click=accept,
                    args=(store, judge.name, alert.cause),
                )
        if is_shown:
            place = st.pagination(len(incident.trace_ids), key=f"place_{key}")
            _show_trace(store, judge, incident.trace_ids[place - 1], key)


def _show_trace(store: Store, judge: JudgeState, trace_id: str, key: str) -> None:
    try:
        with opened(store, trace_id) as trace:
            *earlier, case = cases_shown(store, trace, judge.reads)
    except SamepageError as error:
        st.info(plain(error))
        return
    said = [
        (label.rater, label.value, label.rationale)
        for label in current_labels(trace, judge.name, judge.scale)
    ]
    if said:  # A label that changes from here on is no longer blind.
        note_opening(store, judge, trace)
    if (found := verdict_note(judge, trace)) and (
        value := judge.scale.read_verdict(found[0].value)
    ) is not None:
        said.insert(0, (f"Version {found[1]}", value, found[0].rationale))
    for who, answer, why in said:
        st.markdown(f"**{plain(who)}: {plain(judge.scale.caption(answer))}.** {plain(why)}")
    show_trace(case, judge.reads, key=f"trace_{key}", earlier=earlier)
    add_button(store, trace_id, key=key)
