"""Reading and editing what a judge has learned, and the labels behind it."""

from collections.abc import Sequence

import streamlit as st

from alignment.aligning.editable_prompts import LIVE, start_titles
from alignment.aligning.editing import MAX_GUIDELINE_CHARS, Edit, edit_prompt, why_not_editable
from alignment.aligning.forecasting import forecast_edit
from alignment.aligning.prompts import Prompt, read_prompt
from alignment.aligning.retired_labels import opened_draws
from alignment.aligning.rows import row_of
from alignment.domain.evidence import Labelled
from alignment.errors import SamepageError
from alignment.judges.usage import Cap
from alignment.judging.judges import JudgeState, evidence_for
from alignment.stats.wording import counted
from alignment.store.connection import Store
from alignment.ui.align.options import offer_run
from alignment.ui.align.quoted_traces import show_verbatim
from alignment.ui.align.teach_results import PAGE_SIZE, show_labelled
from alignment.ui.pager import pager
from alignment.ui.text import plain
from alignment.ui.unsaved import kept, unsaved

EDITOR_EXPANDER = "expander_editor"


def show_editor(store: Store, judge: JudgeState, cap: Cap | SamepageError) -> None:
    run_id = _chosen_run(store, judge)
    prompt = read_prompt(store, judge.name, run_id)
    if problem := why_not_editable(prompt.definition):
        st.markdown(plain(problem))
        return
    reword, drop = _guidelines_input(store, judge, prompt)
    added = st.text_area(
        "New guidelines, one to a line", height=68, **kept(f"add_{prompt.definition.digest}")
    )
    drop_examples, remove_all = _trace_text_input(prompt)
    edit = Edit(
        reword, drop, [line for line in added.splitlines() if line.strip()], drop_examples, remove_all
    )
    if opened_draws(store, judge.name, [item.trace for item in evidence_for(store, judge).labelled]):
        st.caption(
            "Held-out mistakes were opened, and an edit could be written to fit them. It is tested only on "
            "held-out traces labelled since; with none, it gets a figure but no finding."
        )
    title, arguments = "Measure the edited judge", {"name": judge.name, "edit": edit, "run_id": run_id}
    offer_run(store, judge, cap, title, forecast_edit, edit_prompt, arguments, expander=EDITOR_EXPANDER)


def show_contradictions(store: Store, judge: JudgeState, found: Sequence[Sequence[Labelled]]) -> None:
    st.markdown("In each box the traces read the same. Ask the raters to look again, under My labels.")
    for at in pager(len(found), f"contradictions_{judge.name}", size=PAGE_SIZE):
        with st.container(border=True):
            one_of_each = {item.value: item for item in found[at]}.values()
            show_labelled(store, judge, [row_of(item, None, None) for item in one_of_each], f"clash_{at}")


def _chosen_run(store: Store, judge: JudgeState) -> str | None:
    """Ask which prompt to edit, and return its run, or None for the live version."""
    titles = start_titles(store, judge)
    key = f"edit_{judge.name}_{next(iter(titles))}"  # A new candidate becomes the choice.
    if linked := st.query_params.pop("edit", None):
        unsaved()[key] = linked if linked in titles else LIVE
    field = kept(key, next(iter(titles)))
    chosen = st.selectbox("Start from", titles, format_func=titles.__getitem__, width=460, **field)
    return None if chosen == LIVE else chosen


def _guidelines_input(store: Store, judge: JudgeState, prompt: Prompt) -> tuple[dict[int, str], list[int]]:
    reword, drop = {}, []
    if not prompt.guidelines:
        st.markdown("It has no guidelines yet.")
    for number, guideline in enumerate(prompt.guidelines, 1):
        key, rows = f"{prompt.definition.digest}_{number}", prompt.rows_behind(guideline)
        with st.container(horizontal=True, vertical_alignment="bottom"):
            most, field = (
                max(MAX_GUIDELINE_CHARS, len(guideline.text)),
                kept(f"guideline_{key}", guideline.text),
            )
            text = st.text_area(f"Guideline {number}", height="content", max_chars=most, **field)
            is_traced = rows and st.toggle(f"Show its {counted(len(rows), 'label')}", key=f"from_{key}")
            if st.checkbox("Drop", **kept(f"drop_{key}", False)):
                drop.append(number)
            elif " ".join(text.split()) != guideline.text:
                reword[number] = text
        if is_traced:  # Not in a popover, which would cover the dialog with the trace.
            with st.container(border=True):
                show_labelled(store, judge, rows, key)
    return reword, drop


def _trace_text_input(prompt: Prompt) -> tuple[list[int], bool]:
    st.markdown(f"**{prompt.trace_text_sentence}**")
    if not prompt.holds_trace_text:
        return [], False
    key, drop = prompt.definition.digest, []
    for number, example in enumerate(prompt.examples, 1):
        with st.container(horizontal=True, vertical_alignment="center"):
            show_verbatim(example.text)
            if st.checkbox(f"Drop example {number}", **kept(f"example_{key}_{number}", False)):
                drop.append(number)
    for quote in prompt.quotes:
        st.markdown(f"Quoted from {counted(len(quote.trace_ids), 'trace')}: “{plain(quote.text)}”")
    return drop, st.checkbox("Remove all trace text", **kept(f"remove_{key}", False))
