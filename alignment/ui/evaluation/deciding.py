"""Holding the run in view against its dataset's thresholds, as `samepage gate` does in CI."""

from collections.abc import Sequence

import streamlit as st

from alignment.domain.results import Column, Run
from alignment.errors import SamepageError
from alignment.evaluation.gate import gate, possible_baselines
from alignment.evaluation.results import load_evaluation
from alignment.files.thresholds import as_toml, read_thresholds
from alignment.store.connection import Store
from alignment.store.dataset_settings import saved_thresholds
from alignment.ui.evaluation import pieces
from alignment.ui.evaluation.gate_summary import contenders_markdown
from alignment.ui.evaluation.thresholds_form import show_thresholds
from alignment.ui.text import plain


def show_gate(store: Store, runs: Sequence[Run]) -> None:
    pickers = st.columns(3)
    with pickers[0]:
        run = pieces.pick_run("Run", "run", runs, runs[0])
    with pickers[2]:
        rivals = [each for each in possible_baselines(runs, [run]) if each.dataset == run.dataset]
        candidates = [run, *pieces.pick_runs("Other candidates", "others", rivals)]
    columns = {c.name: c for each in candidates for c in load_evaluation(store, each.run_id).columns}
    baselines = possible_baselines(runs, candidates)
    earlier = [each for each in baselines if each.time_ms < run.time_ms]
    saved = saved_thresholds(store.fresh(), run.dataset)
    limits = read_thresholds((saved or _suggested(list(columns.values()), bool(earlier))).encode())
    baseline = None
    if limits.max_regressed is not None and baselines:
        with pickers[1]:
            baseline = pieces.pick_run("Baseline", "before", baselines, pieces.usual_baseline(baselines, run))

    answer = st.container()
    outcome, settings = st.columns([2, 1], gap="large")
    with settings:
        show_thresholds(store, run.dataset, saved, limits, list(columns.values()))
    if limits.max_regressed is not None and not baseline:
        answer.subheader(plain(f"The gate cannot decide on “{run.name}” yet."), anchor=False)
        outcome.info(
            "Regressions are counted from another run on the same data, and there is none. "
            "Make one, or clear that threshold."
        )
        return
    try:
        decision = gate(
            store,
            limits,
            [each.run_id for each in candidates],
            baseline=baseline.run_id if baseline else None,
        )
    except SamepageError as error:
        outcome.error(plain(error), icon=":material/error:")
        return
    answer.subheader(plain(decision.headline), anchor=False)
    if not saved:
        answer.caption("These thresholds are only a suggestion. Set your own, and save them.")
    outcome.markdown(contenders_markdown(decision), anchors=False)


def _suggested(columns: Sequence[Column], has_baseline: bool) -> str:
    rates = {column.name: 0.9 for column in columns if column.is_pass_fail}
    return as_toml({"max_regressed": 0 if has_baseline else None, "max_errors": 0.05, "at_least": rates})
