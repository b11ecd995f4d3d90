"""Two runs side by side."""

from collections.abc import Sequence

import streamlit as st

from alignment.domain.digest import digest
from alignment.domain.results import Run, ScorerKind
from alignment.errors import SamepageError
from alignment.evaluation.comparing import NOT_RANKED, Pair, RunComparison, compare_runs
from alignment.evaluation.results import load_evaluation
from alignment.evaluation.summary import diagnoses, validation
from alignment.stats.comparison import Finding
from alignment.store.connection import Store
from alignment.ui import palette
from alignment.ui.charts.intervals import Mark
from alignment.ui.evaluation import run_views
from alignment.ui.evaluation.add_to_dataset import record_buttons
from alignment.ui.evaluation.preferences import show_preference
from alignment.ui.text import plain
from alignment.ui.url_widgets import url_multiselect, url_select

_BADGES = {
    Finding.BETTER: ":green-badge[Better]",
    Finding.WORSE: ":red-badge[Worse]",
    Finding.INCONCLUSIVE: ":gray-badge[No clear change]",
    NOT_RANKED: ":orange-badge[Not ranked]",
}


def can_rank_newest(store: Store, runs: Sequence[Run]) -> bool:
    if len(runs) < 2:
        return False
    try:
        return not compare_runs(
            store, run_views.usual_baseline(runs, runs[0]).run_id, runs[0].run_id
        ).why_not_ranked
    except SamepageError:  # Its own tab says what is wrong with the run.
        return False


def show_comparison(store: Store, runs: Sequence[Run]) -> None:
    headline, (first, second) = st.container(), st.columns(2)
    with second:
        after = run_views.pick_run("After", "run", runs, runs[0])
    with first:
        before = run_views.pick_run(
            "Before", "before", [run for run in runs if run != after], run_views.usual_baseline(runs, after)
        )
    figures = st.container()
    earlier = load_evaluation(store, before.run_id)
    open_ended = {
        column.name: column.name
        for column in load_evaluation(store, after.run_id).columns
        if column.kind is not ScorerKind.CHECK and not column.version and earlier.column(column.name)
    }
    lower = url_multiselect("Scorers on which lower is better", "lower", open_ended)
    found = compare_runs(store, before.run_id, after.run_id, lower_is_better=lower)
    headline.subheader(plain(found.headline), anchor=False)
    if not found.why_not_ranked:
        with figures:
            _show_figures(store, found)
    show_preference(store, before, after)
    _show_pairs(store, found)


def _show_figures(store: Store, found: RunComparison) -> None:
    ranked = [each for each in found.changes.values() if each.column.is_pass_fail and not each.why_not_ranked]
    sides = ("Before", palette.ORIGINAL), ("After", palette.ALIGNED)
    marks = [
        Mark(change.column.name, figure.estimate, figure.n, colour, side)
        for change in ranked
        for figure, (side, colour) in zip((change.before, change.after), sides, strict=True)
    ]
    run_views.show_rates(marks, "compared")
    for each in found.changes.values():
        parts = (
            each.why_not_ranked or "",
            "" if each.column.is_pass_fail else f"mean {each.before.text} → {each.after.text}",
            each.difference_text if each.difference else "",
            f"{len(each.improved):,} improved, {len(each.regressed):,} regressed",
            each.noise_text and f"noise floor {each.noise_text}",
            validation(store, each.column),
        )
        st.markdown(
            run_views.figure_line(run_views.scorer_title(each.column), *parts, badge=_BADGES[each.finding])
        )


def _show_pairs(store: Store, found: RunComparison) -> None:
    entries: list[tuple[str, str | None, Pair]] = [("The app now fails", None, pair) for pair in found.broken]
    entries += [
        (f"Regressed on {k}", k, pair) for k, each in found.changes.items() for pair in each.regressed
    ]
    worse = len(entries)
    entries += [(f"Improved on {k}", k, pair) for k, each in found.changes.items() for pair in each.improved]
    if not entries:
        return
    titles = {
        digest(what, pair[1].trace_id)[:10]: f"{place}. {what}: {pair[1].request}"
        for place, (what, _, pair) in enumerate(entries, 1)
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        place = list(titles).index(url_select("Records that changed", "change", titles))
        _, scorer, pair = entries[place]
        if place < worse:
            record_buttons(store, found.after.run, pair[1].trace_id, key="comparison")
    if place < worse:
        stages = diagnoses(store, found.after, [pair[1]], [scorer] if scorer else [])
        run_views.show_diagnosis(stages[pair[1].trace_id])
    for column, side, evaluation, row in zip(
        st.columns(2, border=True), ("Before", "After"), (found.before, found.after), pair, strict=True
    ):
        with column:
            st.markdown(f"**{side}: {plain(evaluation.run.name)}**")
            run_views.show_record(store, evaluation, row, f"pair_{side}", scorer)
