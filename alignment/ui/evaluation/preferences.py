"""Which of two sets of replies the experts prefer."""

from collections.abc import Collection

import streamlit as st

from alignment.domain.results import Run
from alignment.pairs.asking import DEFAULT_LIMIT, close_pairs, start_pairs
from alignment.pairs.comparisons import PairSource, comparison_records, read_comparison
from alignment.pairs.pair_files import pair_rows, rows_as
from alignment.pairs.win_rate import WinRate, win_rate
from alignment.stats.wording import share
from alignment.store.connection import Store
from alignment.ui import palette, screens
from alignment.ui.charts import style
from alignment.ui.charts.intervals import Mark, bar_chart
from alignment.ui.evaluation import run_views
from alignment.ui.text import plain
from alignment.ui.widgets import change


def show_preference(store: Store, before: Run, after: Run) -> None:
    """Show the experts' votes on these two runs, or offer to ask for them."""
    records = comparison_records(store)
    ids = {name: read_comparison(store, record).ids for name, record in records.items()}
    names = [name for name in ids if {*ids[name]} == {before.run_id, after.run_id}]
    for name in names:
        _show_result(store, win_rate(store, name))
    if names:
        return
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"**Which do your experts prefer?** They get up to {DEFAULT_LIMIT} pairs of replies "
                "on Label, blind, before their other work.",
                width="stretch",
            )
            is_asked = st.button("Ask the experts", icon=":material/how_to_vote:")
        if is_asked:
            is_taken = f"{before.name} vs {after.name}" in records
            own = f"{before.run_id[:6]} vs {after.run_id[:6]}" if is_taken else None
            with st.spinner("Pairing the replies"):
                change(start_pairs, store, own, runs=(before.run_id, after.run_id))


def names_without_runs(store: Store) -> list[str]:
    """Return the comparisons of app versions and of files."""
    records = comparison_records(store).items()
    return [name for name, record in records if read_comparison(store, record).source is not PairSource.RUNS]


def show_preferences(store: Store, names: Collection[str]) -> None:
    for name in names:
        _show_result(store, win_rate(store, name), titled=True)


def _show_result(store: Store, found: WinRate, *, titled: bool = False) -> None:
    with st.container(border=True):
        if titled:
            st.caption(plain(found.name))
        st.subheader(plain(found.headline), anchor=False)
        st.markdown(plain(found.detail))
        if found.win_rate:
            mark = Mark(found.sides[1], found.win_rate, found.voted, palette.ALIGNED)
            chart = bar_chart([mark], as_percent=True, height=120)
            chart.add_vline(0.5, line_dash="dot", line_color=palette.ORIGINAL)
            style.show(chart, "The win rate with its 95% interval. One half is level.", f"wins_{found.name}")
        if found.judges:
            st.markdown("**Where the experts preferred a reply, did the judges?**")
        for each in found.judges:
            parts = (
                f"favoured the same reply on {share(each.same)}",
                f"the other on {each.other:,}, and neither on {each.neither:,}",
                f"when it chose, the same on {share(each.when_it_chose)}" if each.when_it_chose.n else "",
            )
            st.markdown(run_views.figure_line(each.judge, *parts))
        with st.container(horizontal=True, vertical_alignment="center"):
            if found.is_open and found.voted < found.pairs:
                screens.link("label", "Vote on Label", primary=not found.voted, key=f"vote_{found.name}")
                st.button(
                    "Stop asking", key=f"close_{found.name}", on_click=close_pairs, args=(store, found.name)
                )
            st.download_button(
                "Download the votes",
                lambda: rows_as("csv", pair_rows(store.fresh(), found.name)),
                "votes.csv",
                key=f"votes_{found.name}",
                on_click="ignore",
            )
