"""Changing a judge's model or scale, restoring a version, and moving a judge in and out as a file."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from alignment.errors import SamepageError
from alignment.judge_management.export_and_import import NameTaken, export_judge, import_judge
from alignment.judge_management.new_versions import (
    change_model,
    give_rubric,
    give_scale,
    last_model,
    on_new_model,
    restore_version,
)
from alignment.judges.definition import Definition
from alignment.judges.models import address_of
from alignment.judges.parameters import model_text, parameter_lines
from alignment.judging.judges import MAX_QUESTION_CHARS, JudgeState, live_version
from alignment.store.connection import Store
from alignment.store.registry import Version
from alignment.ui import screens
from alignment.ui.align.options import option_name
from alignment.ui.align.quoted_traces import show_quoted_traces
from alignment.ui.judges.form import NEW_JUDGE, announce, scale_input
from alignment.ui.judges.model import model_input
from alignment.ui.text import plain
from alignment.ui.unsaved import forget, kept, unsaved
from alignment.ui.widgets import show_failure, showing_failure

_UNMEASURED = "It has not been measured."


@st.dialog("Replace the live version?")
def _ask_first(
    store: Store,
    live: Version,
    what: str,
    change: Callable[[], Version],
    *,
    note: str = _UNMEASURED,
    or_align_on: str = "",
) -> None:
    name = live.definition.name
    st.markdown(f"{plain(what)} {note}")
    st.markdown(
        f"It replaces version {live.number} of **{plain(name)}** at once, in monitoring too. "
        f"You can restore version {live.number} afterwards."
    )
    with st.container(horizontal=True):
        is_agreed = st.button("Make it live", type="primary")
        if or_align_on and st.button("Measure it first"):
            unsaved()[option_name(name, "model")] = or_align_on
            st.switch_page(screens.script("align"), query_params={"judge": name})
        if st.button("Cancel"):
            st.rerun()
    if is_agreed:
        with showing_failure():
            if (now := live_version(store.fresh(), name)).number != live.number:
                raise SamepageError(f"Version {now.number} went live meanwhile. Look at it first.")
            announce(name, f"Version {change().number} is live. {note}")


def show_model_change(store: Store, judge: JudgeState) -> None:
    st.caption("Another model or other parameters make a new version. Labels and guidelines are kept.")
    live = judge.require_live()
    old, key = live.definition, f"change_{judge.name}_{live.number}"
    model = model_input(
        store, key, old if old.model else last_model(store), embedded=not old.builtin, own=bool(old.model)
    )
    if st.button("Use this model"):
        with showing_failure():
            chosen = model.arguments()
            new = on_new_model(judge, **chosen)
            change = partial(change_model, store, judge.name, **chosen)
            what = f"The judge will run on {model_text(new)}."
            _ask_first(store, live, what, change, or_align_on=new.model if _can_align_on(old, new) else "")


def _can_align_on(old: Definition, new: Definition) -> bool:
    """Return whether Align can measure the change. It takes only a model's name, at the judge's address."""
    is_moved = old.model not in ("", new.model) and not old.is_embedded
    return is_moved and not parameter_lines(new) and address_of(new) in (None, address_of(old))


def show_scale_offer(store: Store, name: str) -> None:
    st.caption(
        "A scale makes a new live version that can give only its answers. Labels that fit it are kept."
    )
    label = "Question for your experts (optional)"
    question = st.text_input(label, max_chars=MAX_QUESTION_CHARS, **kept(f"scale_question_{name}"))
    scale = scale_input(f"give_{name}")
    if st.button("Give it this scale", type="primary"):
        if isinstance(scale, SamepageError):
            show_failure(scale)
        else:
            change = partial(give_scale, store, name, scale, question)
            _ask_first(store, live_version(store, name), f"The judge will answer {scale.allowed}.", change)


def offer_guidance_unmeasured(store: Store, judge: JudgeState, what: str) -> None:
    """Offer to put the new question or guidance live at once, where no held-out label could measure it."""
    if st.button(f"Give the judge the new {what}"):
        change = partial(give_rubric, store, judge.name)
        _ask_first(store, judge.require_live(), f"The judge will get the new {what}.", change)


def offer_restoring(store: Store, live: Version, earlier: Version) -> None:
    if st.button(f"Restore version {earlier.number}", icon=":material/undo:"):
        change = partial(restore_version, store, live.definition.name, earlier.number)
        what = f"The judge will run on {model_text(earlier.definition)}."
        _ask_first(store, live, what, change, note=f"It is the same as version {earlier.number}.")


def show_export(store: Store, judge: JudgeState) -> None:
    try:
        exported = export_judge(store, judge.name)
    except SamepageError as error:
        st.info(plain(error))
        return
    show_quoted_traces(store, judge.name)
    st.download_button(
        "Download the file", exported.text, exported.file_name, on_click="ignore", icon=":material/download:"
    )
    if exported.only_samepage:
        st.warning(plain(exported.only_samepage), icon=":material/warning:")
    st.caption("To run it with MLflow alone:")
    st.code(exported.snippet, language="python")


def show_import(store: Store) -> None:
    file = st.file_uploader("A file from Samepage's export", type=["yaml", "yml"])
    name = st.text_input(
        "Name (optional)", placeholder="The name in the file", **kept(f"{NEW_JUDGE}imported_name")
    )
    if st.button("Import the judge", type="primary", disabled=file is None) and file:
        load = partial(import_judge, store, file.getvalue(), name=name.strip())
        try:
            judge = load()
        except NameTaken as taken:
            what = f"A judge has that name already. The file's judge runs on {model_text(taken.new)}."
            _ask_first(store, taken.live, what, lambda: load(as_new_version=True).require_live())
        except SamepageError as error:
            show_failure(error)
        else:
            forget(NEW_JUDGE)
            announce(judge.name, f"Imported **{plain(judge.name)}**. Check its model before you run it.")
