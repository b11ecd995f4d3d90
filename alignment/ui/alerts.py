"""Monitoring's alerts: in a line on Home, and in full on the Monitor screen."""

import streamlit as st

from alignment.judging.judges import JudgeState
from alignment.monitoring.alerts import TITLES, Alert, AlertCause, open_alerts
from alignment.monitoring.causes import send_to_experts
from alignment.monitoring.settings import accept
from alignment.monitoring.trend import overdue
from alignment.operations.schedule import attend
from alignment.stats.wording import counted, moment
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.text import plain

_ADVICE = {
    AlertCause.APP: "Read the traces that failed, and keep the telling ones as test cases.",
    AlertCause.ERRORS: (
        "These users got no proper reply, and the pass rate does not show it. Read the errors."
    ),
    AlertCause.JUDGE: "Its model may have changed. Pin a dated model, or align the judge again.",
    AlertCause.STANDARD: (
        "The experts may have changed their minds, or met new kinds of requests. Align again."
    ),
    AlertCause.STALLED: "Until verdicts arrive again, a change in the app would go unnoticed.",
}


def show_notices(store: Store) -> None:
    attend(store)
    notices = [(alert.judge, alert.text) for alert in open_alerts(store)]
    notices += [
        (each.judge, f"Nothing has checked {each.judge} for over a day, so no new alert can come.")
        for each in overdue(store)
    ]
    for place, (judge, text) in enumerate(notices):
        said, action = st.columns([5, 1], vertical_alignment="center")
        said.error(plain(text), icon=":material/notifications_active:")
        with action:
            screens.link("monitor", "Look into it", primary=False, key=f"alert_{place}", judge=judge)


def show_alert(store: Store, judge: JudgeState, alert: Alert) -> None:
    incident, key = alert.incident, alert.record.run_id
    with st.container(border=True):
        st.error(
            f"**{TITLES[alert.cause]}** ({moment(alert.record.time_ms)})",
            icon=":material/notifications_active:",
        )
        st.markdown(plain(f"{incident.evidence} {incident.detail}"))
        st.markdown(_ADVICE[alert.cause])
        with st.container(horizontal=True, vertical_alignment="center"):
            if ids := incident.trace_ids:
                query = {"judge": judge.name, "title": TITLES[alert.cause], "ids": ",".join(ids)}
                screens.link(
                    "traces",
                    f"Show {counted(len(ids), 'trace')}",
                    primary=False,
                    key=f"traces_{key}",
                    **query,
                )
            if alert.cause is not AlertCause.STALLED:
                if alert.cause is not AlertCause.ERRORS and st.button(
                    "Send them to the experts", icon=":material/edit_note:", key=f"send_{key}"
                ):
                    st.session_state[f"sent_{key}"] = send_to_experts(store, judge, incident.trace_ids)
                if st.button("Accept as the new normal", key=f"accept_{key}"):
                    accept(store, judge.name, alert.cause)
                    st.rerun()
        if (sent := st.session_state.get(f"sent_{key}")) is not None:
            with st.container(horizontal=True, vertical_alignment="center"):
                rest = " The others are held out, and keep their random place." * (
                    sent < len(incident.trace_ids)
                )
                st.markdown(f"{counted(sent, 'trace')} will come first on the Label screen.{rest}")
                screens.link("label", "Label them", primary=False, key=f"label_{key}", judge=judge.name)
