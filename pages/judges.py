"""The experiment's judges and their versions, and creating one."""

from contextlib import suppress
from dataclasses import replace

import streamlit as st

from alignment.errors import SamepageError
from alignment.judge_management.new_versions import is_same_version, model_cautions, takes_a_scale
from alignment.judges.builtins import BUILTINS
from alignment.judges.parameters import model_text
from alignment.judges.usage import NO_CAP
from alignment.judging.judges import (
    MAX_GUIDANCE_CHARS,
    MAX_QUESTION_CHARS,
    FreeText,
    JudgeState,
    edit_question,
    find_judge,
    judge_names,
)
from alignment.overview.standing import standing
from alignment.stats.wording import counted
from alignment.store import registry
from alignment.ui import screens
from alignment.ui.align.changed_guidance import show_changed_guidance
from alignment.ui.judges.changes import (
    offer_restoring,
    show_export,
    show_import,
    show_model_change,
    show_scale_offer,
)
from alignment.ui.judges.form import (
    NEW_JUDGE,
    negatives_input,
    show_builtin_form,
    show_new_judge_form,
    show_trial,
)
from alignment.ui.session import choice, current_store, judge_header
from alignment.ui.text import plain
from alignment.ui.unsaved import forget, kept, offer_undo
from alignment.ui.widgets import showing_failure

store = current_store()


def show_question(judge: JudgeState) -> None:
    st.subheader("What experts are asked", anchor=False)
    question = judge.question
    form = f"question_{judge.name}_{question.version}/"
    text = st.text_area("Question", max_chars=MAX_QUESTION_CHARS, **kept(f"{form}text", question.text))
    guidance = st.text_area(
        "Guidance", max_chars=MAX_GUIDANCE_CHARS, **kept(f"{form}guidance", question.guidance)
    )
    with showing_failure():
        scale = negatives_input(judge.scale, f"{form}fails")
        if st.button("Save", help="Experts read it at once. You can then give it to the judge too."):
            edit_question(store, judge, replace(question, text=text, guidance=guidance, scale=scale))
            forget(form)
            st.toast("Saved.")
            st.rerun()
    offer_undo(form)


def show_versions(name: str) -> None:
    st.subheader("What the judge is told", anchor=False)
    versions = registry.versions(store, name)
    for version in reversed(versions):
        is_live = version is versions[-1]
        model = plain(model_text(version.definition))
        title = f"Version {version.number}{' (live)' if is_live else ''} · {model}"
        with st.expander(title, expanded=is_live):
            if not is_same_version(versions[-1].definition, version.definition):
                offer_restoring(store, versions[-1], version)
            if builtin := version.definition.builtin:
                st.caption(f"MLflow's built-in **{builtin}**. It needs {plain(BUILTINS[builtin].needs)}.")
            text = version.definition.instructions
            st.code(text, language=None, wrap_lines=True, height=320 if len(text) > 600 else "content")


def show_judge(judge: JudgeState) -> None:
    definition = judge.require_live().definition
    if not definition.model:
        st.warning("This judge names no model, so it cannot run. Choose where your traces may be sent.")
        show_model_change(store, judge)
    if cautions := model_cautions(store, definition):
        st.warning(plain(" ".join(cautions)))
    now = standing(store, judge.name)
    with st.container(horizontal=True, vertical_alignment="center"):
        screens.link(now.next_step.screen, now.next_step.title, primary=True, key=None, **now.next_step.query)
        st.markdown(plain(now.summary), width="stretch")
    show_changed_guidance(store, judge, NO_CAP, shows_any_job=True)
    left, right = st.columns(2, gap="large")
    with left:
        show_question(judge)
    with right:
        show_versions(judge.name)
        trying = st.button("Try it on a trace")
    show_trial(store, judge.name, judge if trying else None)
    if definition.model and not definition.native:
        with st.expander("Change the model"):
            show_model_change(store, judge)
    if takes_a_scale(definition):
        with st.expander("Give it a fixed scale"):
            show_scale_offer(store, judge.name)
    if definition.model and not definition.native:
        with st.expander("Export"):
            show_export(store, judge)


def show_new(waiting: JudgeState | None) -> None:
    starts = ["A question", "A built-in", "A file"]
    start = st.segmented_control("Start from", starts, required=True, **kept(f"{NEW_JUDGE}start", starts[0]))
    if start == starts[1]:
        show_builtin_form(store)
    elif start == starts[2]:
        show_import(store)
    else:
        show_new_judge_form(store, waiting)


def show_skipped() -> None:
    if skipped := registry.skipped(store):
        title = f"{counted(len(skipped), 'other scorer')} that Samepage leaves alone"
        with st.expander(title, expanded=any(each.is_broken for each in skipped.values())):
            for each in skipped.values():
                st.markdown(f"**{plain(each.name)}**: {plain(each.reason)}")


judge, live = None, registry.live_versions(store)
if live:
    with suppress(FreeText):
        judge = judge_header("Judges")
    if news := st.session_state.pop("judges_news", None):
        st.success(news)
else:
    st.title("Judges", anchor=False)
if (name := choice("judge") or "") in live:
    existing, new = st.tabs([plain(name), ":material/add: New judge"], key=f"tabs_{name}_{live[name].number}")
    with existing:
        if judge:
            show_judge(judge)
        else:
            st.subheader("This judge answers in free text, which cannot be counted.", anchor=False)
            show_scale_offer(store, name)
            show_versions(name)
    with new:
        show_new(None)
else:
    st.subheader("A judge starts from one question about a reply.", anchor=False)
    unregistered = None
    if name := name or next(iter(judge_names(store)), ""):
        with suppress(SamepageError):  # It may have no labels, or only free text.
            unregistered = find_judge(store, name)
    show_new(unregistered)
show_skipped()
