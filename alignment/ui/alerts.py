"""Monitoring's alerts: in a line on Home, and in full on the Monitor screen."""

import streamlit as st

from alignment.domain.unit_nouns import unit_noun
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
from alignment.ui.widgets import change

_BELL = ":material/notifications_active:"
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
        with st.container(horizontal=True, vertical_alignment="center"):
            st.error(plain(text), icon=_BELL)
            screens.link("monitor", "Look into it", primary=False, key=f"alert_{place}", judge=judge)


def show_alert(store: Store, judge: JudgeState, alert: Alert) -> None:
    """Show what changed, the evidence, and what can be done about it."""
    incident, key, title = alert.incident, alert.record.run_id, TITLES[alert.cause]
    ids, noun = incident.trace_ids, unit_noun(judge.reads)
    story = f"**{title}** ({moment(alert.record.time_ms)}). {plain(f'{incident.evidence} {incident.detail}')}"
    st.error(f"{story}\n\n{_ADVICE[alert.cause]}", icon=_BELL)
    with st.container(horizontal=True, vertical_alignment="center"):
        if ids:
            label = f"Show {counted(len(ids), noun)}"
            screens.link(
                "traces", label, key=f"traces_{key}", judge=judge.name, title=title, ids=",".join(ids)
            )
        can_send = ids and alert.cause not in (AlertCause.STALLED, AlertCause.ERRORS)
        if can_send and st.button("Send them to the experts", icon=":material/edit_note:", key=f"send_{key}"):
            st.session_state[f"sent_{key}"] = send_to_experts(store, judge, ids)
        if alert.cause is not AlertCause.STALLED and st.button(
            "Accept as the new normal", key=f"accept_{key}"
        ):
            change(accept, store, judge.name, alert.cause)
    if (sent := st.session_state.get(f"sent_{key}")) is not None:
        rest = " The others are held out, and wait their random turn." * (sent < len(ids))
        with st.container(horizontal=True, vertical_alignment="center"):
            st.success(f"{counted(sent, noun)} will come first on the Label screen.{rest}")
            screens.link("label", "Label them", primary=False, key=f"label_{key}", judge=judge.name)
