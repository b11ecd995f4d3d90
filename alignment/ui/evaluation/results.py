"""One run: its scores, and the records that failed."""

from collections import Counter
from collections.abc import Sequence

import streamlit as st

from alignment.domain.results import Evaluation, Run
from alignment.evaluation import summary
from alignment.evaluation.results import load_evaluation
from alignment.evaluation.stages import Stage
from alignment.stats.wording import counted
from alignment.store.connection import Store
from alignment.ui import palette
from alignment.ui.charts.intervals import Mark
from alignment.ui.evaluation import run_views
from alignment.ui.evaluation.add_to_dataset import record_buttons
from alignment.ui.text import plain
from alignment.ui.url_widgets import url_select

MAX_DIAGNOSED = 100


def show_results(store: Store, runs: Sequence[Run]) -> None:
    answer = st.container()
    found = load_evaluation(store, run_views.pick_run("Run", "run", runs, runs[0]).run_id)
    answer.subheader(plain(summary.headline(found)), anchor=False)
    figures = summary.figures(found)
    rates = [each for each in figures if each.column.is_pass_fail]
    run_views.show_rates([Mark(f.column.name, f.estimate, f.n, palette.ALIGNED) for f in rates], "rates")
    for each in figures:
        remarks = [
            counted(each.errors, "error") * bool(each.errors),
            f"{each.not_counted:,} not counted" * bool(each.not_counted),
            summary.validation(store, each.column),
        ]
        if any(remarks) or each not in rates:  # The chart has the rest.
            st.markdown(run_views.figure_line(run_views.scorer_title(each.column), each.text, *remarks))
    st.caption(plain(_about(found)))

    troubled = [row for row in found.rows if row.failures or row.error]
    others = sorted(
        (row for row in found.rows if not (row.failures or row.error)), key=lambda r: not r.has_error
    )
    if 0 < len(troubled) <= MAX_DIAGNOSED:
        stages = Counter(each.stage for each in summary.diagnoses(store, found, troubled).values())
        counts = (f"{each} ({counted(stages[each], 'record')})" for each in Stage if stages[each])
        st.markdown(f"**Stage to fix:** {', '.join(counts)}")
    rows = troubled + others
    titles = {
        row.trace_id: f"{place}. {'Failed: ' if row.failures else 'Error: ' * row.has_error}{row.request}"
        for place, row in enumerate(rows, 1)
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        row = rows[list(titles).index(url_select("Record", "result", titles))]
        if row.failures or row.error:
            record_buttons(store, found.run, row.trace_id, key="results")
    if row.failures or row.error:
        run_views.show_diagnosis(summary.diagnoses(store, found, [row])[row.trace_id])
    run_views.show_record(store, found, row, "record")


def _about(found: Evaluation) -> str:
    run, seconds, cost = found.run, summary.p95_seconds(found), summary.mean_cost(found)
    parts = [
        f"App: {run.app}" if run.app else "Stored answers",
        f"Data: {run.dataset or 'traces'}{f', version {run.version}' * bool(run.version)}",
        "" if seconds is None else f"p95 latency: {seconds:.3g} s",
        "" if cost is None else f"Cost a record: ${cost:.3g}",
    ]
    return " · ".join(filter(None, parts))
