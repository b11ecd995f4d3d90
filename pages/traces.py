"""Every trace with its labels and verdicts: find some, read them, and act on them."""

import re

import streamlit as st

from alignment.aligning.retired_labels import groups_at_stake
from alignment.browsing.acting import open_held_out
from alignment.browsing.finding import ROWS, Found, find_traces
from alignment.browsing.rows import TraceFilter
from alignment.errors import SamepageError
from alignment.judging.judges import NO_JUDGE, JudgeState, find_judge, judge_names
from alignment.labeling.saving import answered_traces
from alignment.stats.wording import counted
from alignment.store.cache import cached
from alignment.store.traces import has_traces
from alignment.ui import screens
from alignment.ui.session import choice, choose, current_store
from alignment.ui.text import plain
from alignment.ui.traces import linked
from alignment.ui.traces.actions import show_outcome
from alignment.ui.traces.filters import restore_filters, show_filters
from alignment.ui.traces.table import show_table

MAX_ROWS = 1_000
MOST_READ = 5_000

store = current_store()


def chosen_judge() -> JudgeState:
    """The experts' notes are offered beside the judges, but are no choice of judge for other screens."""

    def change() -> None:
        name = st.session_state["traces_judge"]
        choose("notes_shown", "1" if name == NO_JUDGE.name else None)
        choose("judge", choice("judge") if name == NO_JUDGE.name else name)

    if not (names := list(dict.fromkeys([*judge_names(store), *filter(None, [choice("judge")])]))):
        return NO_JUDGE
    if "notes_shown" not in st.query_params:
        choose("judge", choice("judge") or names[0])
    shown = NO_JUDGE.name if "notes_shown" in st.query_params else choice("judge") or names[0]
    st.session_state["traces_judge"] = shown
    titles = {NO_JUDGE.name: "None: the experts’ notes"}
    offered = [*names, NO_JUDGE.name]
    st.selectbox("Judge", offered, 0, lambda n: titles.get(n, n), "traces_judge", width=280, on_change=change)
    return find_judge(store, shown)


def is_held_out_shown(judge: JudgeState) -> bool:
    """A link or a reload never opens labels that are still at stake. Only the button does."""
    if st.query_params.get("held_out") != judge.name or groups_at_stake(store, judge):
        return False
    open_held_out(store, judge)
    return True


def offer_held_out(judge: JudgeState, is_shown: bool) -> None:
    if is_shown:
        st.button("Hide held-out answers", on_click=choose, args=("held_out", None))
        return
    with st.popover("Held-out answers are hidden", icon=":material/lock:"):
        st.markdown(
            "Half of the traces are kept to test the judge, so their labels and verdicts are neither shown "
            "nor filtered. Once you look, any edit that you make later needs fresh held-out labels, because "
            "it could be written to fit these. Versions and candidates that exist now keep theirs."
        )
        if st.button("Open held-out traces"):
            with st.spinner("Recording that they were opened…"):
                open_held_out(store.fresh(), judge)
            st.query_params["held_out"] = judge.name
            st.rerun()


def headline(found: Found, wanted: TraceFilter, is_shown: bool) -> str:
    traces = counted(
        len(found.rows), "teach-side trace" if wanted.reads_answers and not is_shown else "trace"
    )
    if found.has_more:
        return f"The newest {traces}" + " that match" * (wanted != TraceFilter())
    hidden = len(wanted.ids or wanted.codes) - len(found.rows)
    if hidden > 0 and not is_shown and wanted == TraceFilter(ids=wanted.ids, codes=wanted.codes):
        return f"{traces}, and {hidden:,} held out"
    cut = f" among the newest {MOST_READ:,} searched. Narrow the time to go further back" * found.is_cut
    return f"{traces} found{cut}"


with st.container(horizontal=True, vertical_alignment="bottom"):
    st.title("Traces", anchor=False)
    judge = chosen_judge()
newest = cached(
    store, "newest traces", lambda: [row.trace for row in find_traces(store, [], TraceFilter()).rows]
)
if not (newest or has_traces(store)):
    st.info("This experiment has no traces. Trace your app with MLflow, or bring a spreadsheet.")
    screens.link("data", "Import a file")
    st.stop()

restore_filters(store, judge)
asked = st.query_params.get("rows", "")
limit = min(int(asked), MAX_ROWS) if re.fullmatch("[1-9][0-9]{0,8}", asked) else ROWS
try:
    wanted = show_filters(judge, answered_traces(store, judge.name), newest)
    review, is_shown = linked.linked_review(store, judge), is_held_out_shown(judge)
    verdicts = linked.verdicts_of(store, review) if review else None
    found = find_traces(
        store, [judge], wanted, limit, held_out=is_shown, verdicts=verdicts, most_read=MOST_READ
    )
except SamepageError as error:
    st.error(plain(error))
    st.stop()

with st.container(horizontal=True, vertical_alignment="center"):
    st.subheader(headline(found, wanted, is_shown), anchor=False, width="content")
    with st.container(horizontal=True, vertical_alignment="center"):
        if found.has_more and limit < MAX_ROWS:
            more = {"rows": str(min(2 * limit, MAX_ROWS))}
            st.button("Show more", type="tertiary", on_click=st.query_params.update, args=(more,))
    if review:
        linked.offer_scoring(store, review, found.rows)
    if judge == NO_JUDGE:
        screens.link("failures", "Find what goes wrong", primary=False)
    else:
        offer_held_out(judge, is_shown)
show_outcome()
if found.rows:
    show_table(store, judge, found.rows)
elif wanted.reads_answers and not is_shown and judge != NO_JUDGE:
    st.info("Nothing on the teach side matches. Clear a filter, or open the held-out answers.")
else:
    st.info("Clear a filter to see more.")
