"""Holding the run in view against its dataset's thresholds, as `samepage gate` does in CI."""

from collections.abc import Sequence

import streamlit as st

from alignment.domain.results import Column, Run
from alignment.evaluation.gate import Decision, gate, possible_baselines
from alignment.evaluation.results import load_evaluation
from alignment.files.thresholds import as_toml, read_thresholds
from alignment.store.connection import Store
from alignment.store.dataset_settings import saved_thresholds
from alignment.ui.evaluation import run_views
from alignment.ui.evaluation.thresholds_form import THRESHOLDS_FORM, show_thresholds
from alignment.ui.session import choose
from alignment.ui.text import plain
from alignment.ui.unsaved import has_changes
from alignment.ui.url_widgets import url_multiselect
from alignment.ui.widgets import showing_failure


def show_gate(store: Store, runs: Sequence[Run]) -> None:
    answer, pickers, outcome = st.container(), st.container(horizontal=True), st.container()
    with pickers:
        run = run_views.pick_run("Run", "run", runs, runs[0])
    rivals = [each for each in possible_baselines(runs, [run]) if each.dataset == run.dataset]
    saved = saved_thresholds(store.fresh(), run.dataset)
    if has_changes(THRESHOLDS_FORM):
        st.session_state.setdefault("gate_settings", True)
    settings = st.expander(
        "Thresholds and other candidates", not saved, key="gate_settings", on_change="rerun"
    )
    with settings:
        others = url_multiselect("Other candidates", "others", run_views.run_titles(rivals))
    candidates = [run, *(each for each in rivals if each.run_id in others)]
    columns = {c.name: c for each in candidates for c in load_evaluation(store, each.run_id).columns}
    baselines = possible_baselines(runs, candidates)
    has_earlier = any(each.time_ms < run.time_ms for each in baselines)
    limits = read_thresholds((saved or _suggested(list(columns.values()), has_earlier)).encode())
    with settings:
        show_thresholds(store, run.dataset, saved, limits, list(columns.values()))
    baseline = None
    if limits.max_regressed is not None:
        if not baselines:
            answer.subheader(plain(f"The gate cannot decide on “{run.name}” yet."), anchor=False)
            outcome.info(
                "Regressions are counted from another run on the same data, and there is none. "
                "Make one, or clear that threshold."
            )
            return
        with pickers:
            usual = run_views.usual_baseline(baselines, run)
            baseline = run_views.pick_run("Baseline", "before", baselines, usual).run_id
    with outcome, showing_failure():
        decision = gate(store, limits, [each.run_id for each in candidates], baseline=baseline)
        answer.subheader(plain(decision.headline), anchor=False)
        if not saved:
            answer.caption("These thresholds are only a suggestion. Set your own below, and save them.")
        _show_thresholds_met(decision)
        if baseline and not decision.passed:
            st.button("See the records that changed", on_click=choose, args=("evaluate_tab", "Compare"))


def _show_thresholds_met(decision: Decision) -> None:
    for contender in decision.contenders:
        lines = [f"**{plain(contender.name)}**"] * (len(decision.contenders) > 1)
        for each in sorted(contender.hurdles, key=lambda each: each.met):
            badge = ":green-badge[Met]" if each.met else ":red-badge[Missed]"
            measured = f"{each.measured}, and must be {each.needed}"
            lines.append(run_views.figure_line(each.name, measured, each.detail, badge=badge))
        if decision.objective:
            value = "missing" if contender.objective is None else f"{contender.objective:.4g}"
            lines.append(run_views.figure_line(decision.objective, value, badge=":blue-badge[Objective]"))
        st.markdown("\n\n".join(lines))


def _suggested(columns: Sequence[Column], has_baseline: bool) -> str:
    rates = {column.name: 0.9 for column in columns if column.is_pass_fail}
    return as_toml({"max_regressed": 0 if has_baseline else None, "max_errors": 0.05, "at_least": rates})
