"""The report's buttons. Each file is made when it is asked for."""

from collections.abc import Callable

import streamlit as st

from alignment.judging.judges import JudgeState
from alignment.review.meetings import Briefing, Meeting
from alignment.review.spreadsheet import rows_sheet
from alignment.store.connection import Store
from alignment.ui.review.report import report_html


def offer_report(
    store: Store, judge: JudgeState, briefing: Callable[[], Briefing], meeting: Meeting | None = None
) -> None:
    def html(*, figures_only: bool) -> str:
        return report_html(store, judge, briefing(), meeting, figures_only=figures_only)

    files: dict[str, tuple[str, Callable[[], str | bytes]]] = {
        "Full report": ("report.html", lambda: html(figures_only=False)),
        "Figures only, no trace text": ("figures.html", lambda: html(figures_only=True)),
        "The rows, for Excel": ("rows.xlsx", lambda: rows_sheet(store, judge, briefing().review, "xlsx")),
    }
    with st.popover("Report", icon=":material/download:"):
        for title, (name, make) in files.items():
            st.download_button(title, make, f"{judge.name}-{name}", on_click="ignore", width="stretch")
        st.caption("The rows show held-out mistakes, so later edits will need fresh held-out labels.")
