"""The decision on a candidate: what was decided so far, and the form that decides."""

from collections.abc import Callable, Mapping
from functools import partial

import streamlit as st

from alignment.aligning.alignments import Alignment, finished_record, load_alignment
from alignment.judging.judges import JudgeState
from alignment.review import adopting
from alignment.review.minutes import MAX_MINUTE_CHARS, Act, default_author, minutes_of
from alignment.stats.comparison import Finding
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.align.quoted_traces import show_quoted_traces
from alignment.ui.rater import ask_author, signed_change
from alignment.ui.review.labels_and_verdicts import minute_line
from alignment.ui.text import plain
from alignment.ui.unsaved import kept


def show_decision(
    store: Store,
    judge: JudgeState,
    run_id: str,
    *,
    can_act: bool,
    on_decided: Callable[[], None] | None = None,
) -> None:
    """Show what was decided about the candidate, and with `can_act` offer the next decision."""
    alignment, record = load_alignment(store, run_id), finished_record(store, run_id)
    if not alignment.changed:
        return
    if minutes := minutes_of(record):
        tell = st.success if minutes[-1].act is Act.ADOPT else st.info
        tell("  \n".join(plain(minute_line(minute)) for minute in minutes), icon=":material/gavel:")
    is_adopted = adopting.adopted_as(store, record) is not None
    if problem := adopting.why_not_adoptable(alignment, judge.live):
        st.caption("Another version has replaced it since." if is_adopted else plain(problem))
    elif can_act and is_adopted:
        _offer_next_steps(store, run_id, on_decided)
    elif can_act:
        show_quoted_traces(store, judge.name, run_id)
        _decide(store, alignment, on_decided)
    elif not minutes:
        st.info("No decision has been made yet.")


def _decide(store: Store, alignment: Alignment, on_decided: Callable[[], None] | None) -> None:
    """Offer Adopt and Reject. Neither leads while the finding is open, since settling it comes first."""
    needs_a_reason = adopting.needs_a_reason(alignment)
    acts: dict[str, Callable[..., object]] = {
        "Adopt": adopting.adopt,
        "Reject": partial(adopting.decline, act=Act.REJECT),
    }
    hint = "Needed to adopt a judge that measured worse" if needs_a_reason else "Optional"
    is_open = alignment.comparison.finding is Finding.INCONCLUSIVE or alignment.waiting
    leading = None if is_open else "Reject" if needs_a_reason else "Adopt"
    label = "Adopt makes it the live judge, and can be undone. Your reason"
    _ask(store, alignment.run_id, acts, leading, label, hint, on_decided)


def _offer_next_steps(store: Store, run_id: str, on_decided: Callable[[], None] | None) -> None:
    with st.container(horizontal=True):
        screens.link("evaluate", "Test a release with it", primary=False)
        screens.link("monitor", "Monitor live traffic with it", primary=False)
        with st.popover("Undo the adoption", icon=":material/undo:"), st.container(width=480):
            acts = {"Roll back": adopting.roll_back}
            _ask(store, run_id, acts, "Roll back", "Your reason", "Optional", on_decided)


def _ask(
    store: Store,
    run_id: str,
    acts: Mapping[str, Callable[..., object]],
    leading: str | None,
    label: str,
    hint: str,
    on_decided: Callable[[], None] | None,
) -> None:
    form = f"decide_{run_id}_{next(iter(acts))}_"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        why = st.text_input(label, placeholder=hint, max_chars=MAX_MINUTE_CHARS, **kept(f"{form}why"))
        by = ask_author(placeholder=default_author(), width=200, **kept(f"{form}by"))
        pressed = [
            act
            for title, act in acts.items()
            if st.button(title, form + title, type="primary" if title == leading else "secondary")
        ]
    if pressed:
        if on_decided:
            on_decided()
        signed_change(form, by, lambda: pressed[0](store, run_id, by=by, why=why))
