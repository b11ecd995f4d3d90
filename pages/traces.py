"""Every trace with its labels and verdicts: find some, read them, and act on them."""

import re

import streamlit as st

from alignment.aligning.retired_labels import groups_at_stake
from alignment.browsing.row_actions import open_held_out
from alignment.browsing.rows import TraceFilter
from alignment.browsing.search import ROWS, Found, find_traces
from alignment.domain.unit_nouns import unit_noun
from alignment.judging.judges import NO_JUDGE, JudgeState, find_judge, judge_names
from alignment.stats.wording import counted
from alignment.store.traces import has_traces
from alignment.ui import screens
from alignment.ui.session import choice, choose, current_store
from alignment.ui.traces import linked
from alignment.ui.traces.filters import filter_in_url, restore_filters, show_active_filters, show_filters
from alignment.ui.traces.table import show_table
from alignment.ui.widgets import select, show_outcome, showing_failure

MAX_ROWS = 1_000
MOST_READ = 5_000

store = current_store()


def chosen_judge() -> JudgeState:
    """Ask for the judge. The experts' notes are offered too, but are no choice for other screens."""

    def change(name: str) -> None:
        choose("notes_shown", "1" if name == NO_JUDGE.name else None)
        choose("judge", choice("judge") if name == NO_JUDGE.name else name)

    if not (names := list(dict.fromkeys([*judge_names(store), *filter(None, [choice("judge")])]))):
        return NO_JUDGE
    if "notes_shown" not in st.query_params:
        choose("judge", choice("judge") or names[0])
    shown = NO_JUDGE.name if "notes_shown" in st.query_params else choice("judge") or names[0]
    titles = {name: name for name in names} | {NO_JUDGE.name: "None: the experts’ notes"}
    select("Judge", titles, shown, change, "traces_judge", width=300)
    return find_judge(store, shown)


def is_held_out_shown(judge: JudgeState) -> bool:
    """Tell whether to show held-out answers. A link or a reload never opens those that are at stake."""
    if st.query_params.get("held_out") != judge.name or groups_at_stake(store, judge):
        return False
    open_held_out(store, judge)
    return True


def offer_held_out(judge: JudgeState, is_shown: bool) -> None:
    if is_shown:
        st.button("Hide held-out answers", on_click=choose, args=("held_out", None))
        return
    with st.popover("Held out", icon=":material/lock:"):
        st.markdown(
            "**Held-out answers are hidden.** Half of the traces are kept to test the judge, so their labels "
            "and verdicts are neither shown nor filtered.\n\nOnce you look, a later edit of the judge needs "
            "fresh held-out labels, because it could be written to fit these. Today’s versions keep theirs."
        )
        if st.button("Open held-out traces"):
            with st.spinner("Recording that they were opened…"):
                open_held_out(store.fresh(), judge)
            st.query_params["held_out"] = judge.name
            st.rerun()


def headline(found: Found, wanted: TraceFilter, is_shown: bool) -> str:
    noun = "teach-side " * (wanted.reads_answers and not is_shown) + unit_noun(judge.reads)
    traces = counted(len(found.rows), noun)
    if found.has_more:
        return f"The newest {traces}" + " that match" * (wanted != TraceFilter())
    hidden = len(wanted.ids or wanted.codes) - len(found.rows)
    if hidden > 0 and not is_shown and wanted == TraceFilter(ids=wanted.ids, codes=wanted.codes):
        return f"{traces}, and {hidden:,} held out"
    return f"{traces} found"


with st.container(horizontal=True, vertical_alignment="bottom"):
    st.title("Traces", anchor=False)
    judge = chosen_judge()
if not has_traces(store):
    screens.show_no_traces()
    st.stop()

restore_filters(store, judge)
is_shown = is_held_out_shown(judge)
with st.container(horizontal=True, vertical_alignment="center"):
    answer = st.container()
    show_filters(store, judge)
    if judge == NO_JUDGE:
        screens.link("failures", "Find what goes wrong", primary=False)
    else:
        offer_held_out(judge, is_shown)
show_active_filters(judge)

asked = st.query_params.get("rows", "")
limit = min(int(asked), MAX_ROWS) if re.fullmatch("[1-9][0-9]{0,8}", asked) else ROWS
with showing_failure():
    wanted, review = filter_in_url(), linked.linked_review(store, judge)
    verdicts = linked.verdicts_of(store, review) if review else None
    found = find_traces(
        store, [judge], wanted, limit, held_out=is_shown, verdicts=verdicts, most_read=MOST_READ
    )
    answer.subheader(headline(found, wanted, is_shown), anchor=False)
    with st.container():
        if found.is_cut:
            st.warning(
                f"Only the newest {MOST_READ:,} were searched. For older ones, set Until under Filters."
            )
        if review:
            linked.offer_scoring(store, review, found.rows)
    show_outcome("traces")
    if found.rows:
        more = min(2 * limit, MAX_ROWS) if found.has_more and limit < MAX_ROWS else None
        show_table(store, judge, found.rows, more)
    elif wanted.reads_answers and not is_shown and judge != NO_JUDGE:
        st.info("Nothing on the teach side matches. Clear a filter, or open the held-out traces.")
    else:
        st.info("Nothing matches. Clear a filter to see more.")
