"""Find what goes wrong: the experts' notes, grouped into failure modes, each of which can become a judge."""

from urllib.parse import urlencode, urljoin

import streamlit as st

from alignment.access import SignIn, current_access
from alignment.discovery.modes import FailureMode, curve_sentence, failure_modes, modes_found, ungrouped
from alignment.discovery.notes import SAMPLE, answers_so_far, ask_experts, stop_asking
from alignment.judging.judges import find_judge, judge_names
from alignment.stats.wording import counted
from alignment.store.traces import has_traces
from alignment.ui import screens
from alignment.ui.charts.studies import modes_chart
from alignment.ui.charts.style import show
from alignment.ui.discovery import grouping
from alignment.ui.discovery.judge_form import show_made, show_making
from alignment.ui.session import choice, choose, current_store
from alignment.ui.text import plain
from alignment.ui.widgets import change

store = current_store()
st.title("Failure modes", anchor=False)
if not has_traces(store):
    screens.show_no_traces()
    st.stop()

progress, every_mode = answers_so_far(store), failure_modes(store)
notes = progress.notes
counts = {mode.id: len({note.trace_id for note in mode.notes_among(notes)}) for mode in every_mode}
modes = sorted((mode for mode in every_mode if not mode.proposed_by), key=lambda mode: -counts[mode.id])
proposals = [mode for mode in every_mode if mode.proposed_by and counts[mode.id]]
loose = ungrouped(notes, modes)


def headline() -> str:
    if not progress.answers:
        return "Find what goes wrong, before you write a judge"
    read = f"{counted(progress.traces_read, 'trace')} read"
    if modes:
        return f"The commonest failure is “{modes[0].name}”, in {counts[modes[0].id]:,} of the {read}."
    if notes:
        return f"{read}, with {counted(len(notes), 'note')}. Group them into failure modes."
    return f"{read}, and nothing was found wrong. Read more to be surer."


def offer_reading() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        if not progress.waiting:
            title = (
                f"Pick {SAMPLE} more to read" if progress.answers else f"Pick {SAMPLE} varied traces to read"
            )
            if st.button(title, type="secondary" if notes else "primary"):
                with st.spinner("Picking traces that differ from each other…"):
                    change(ask_experts, store)
            return
        screens.link("label", "Read them now", primary=not notes, notes="1")
        st.markdown(
            f"{counted(progress.waiting, 'trace')} waiting on everyone’s Label screen.", width="content"
        )
        if st.button("Stop asking", type="tertiary"):
            change(stop_asking, store)
        if current_access().sign_in is SignIn.INVITE:
            screens.link("team", "Invite experts", primary=False, tab="Invites")
        else:
            with st.popover("Link for experts", icon=":material/link:"):
                query = urlencode({"experiment": store.experiment_id, "notes": 1})
                st.code(urljoin(st.context.url or "", f"label?{query}"), language=None)


def show_mode(mode: FailureMode) -> None:
    own, has_judge = mode.notes_among(notes), mode.judge in judge_names(store)
    is_making = choice("making") == mode.id and not has_judge
    with st.container(border=True, key=f"mode_{mode.id}", gap="xsmall"):
        bar, action = st.columns([4, 1], vertical_alignment="center")
        title = f"**{plain(mode.name)}** · {counted(counts[mode.id], 'trace')}"
        bar.progress(counts[mode.id] / max(progress.traces_read, 1), title)
        if not (has_judge or is_making):
            making = ("making", mode.id)
            action.button(
                "Make this a judge", f"make_{mode.id}", on_click=choose, args=making, width="stretch"
            )
        if is_making:
            show_making(store, mode, own)
            return
        if has_judge:
            show_made(store, mode, find_judge(store, mode.judge), own)
        examples = st.expander("Its notes", key=f"notes_{mode.id}", type="compact", on_change="rerun")
        if examples.open:
            with examples:
                grouping.show_mode(store, mode, own)


st.subheader(plain(headline()), anchor=False)
if not progress.answers:
    st.markdown(
        "1. You or your experts read some traces, and note anything that is wrong.\n"
        "2. You group the notes into failure modes.\n"
        "3. Each failure mode can become a judge, with the noted traces as its first labels."
    )
elif notes:
    remarks = [
        ":violet-badge[Model-labelled]" * any(note.is_model_labelled for note in notes),
        "The traces were picked for variety, so these counts are not rates in your traffic." * bool(modes),
        f"Below: {counted(len(loose), 'note')} to group." * bool(modes and loose),
    ]
    st.markdown(" ".join(remarks))
if progress.waiting or not modes:
    offer_reading()
for mode in modes:
    show_mode(mode)
if modes and loose:
    st.subheader(f"{counted(len(loose), 'note')} to group", anchor=False)
if loose:
    grouping.offer_proposing(store)
for mode in proposals:
    grouping.show_proposal(store, mode, mode.notes_among(notes))
if loose:
    grouping.show_grouping(store, loose, modes, "loose")
if len(loose) < len(notes) and st.toggle("Put a note in a second failure mode"):
    loose_ids = {note.id for note in loose}
    grouping.show_grouping(store, [note for note in notes if note.id not in loose_ids], modes, "again")
if modes and notes:
    st.subheader("Would more reading find more?", anchor=False)
    st.markdown(curve_sentence(progress, modes))
    show(modes_chart(modes_found(progress, modes)), "Failure modes found, note by note", "mode_curve")
if modes and not progress.waiting:
    offer_reading()
