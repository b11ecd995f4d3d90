"""The workbench: edit the whole prompt, run it on the teach side, and measure the draft that you choose."""

import difflib
from functools import partial

import streamlit as st

from alignment.aligning.editable_prompts import Start, find_start, start_titles
from alignment.aligning.editing import Edit, edit_prompt, why_not_editable
from alignment.aligning.forecasting import forecast_edit, forecast_try_edit
from alignment.aligning.teach_comparison import compare_prompts
from alignment.aligning.workbench import TeachRun
from alignment.domain.unit_nouns import unit_noun
from alignment.errors import SamepageError
from alignment.jobs import Job, find_job, start_job
from alignment.judges.builtin_as_prompt import restated
from alignment.judges.definition import Definition
from alignment.judges.usage import Cap
from alignment.judging.drafts import DRAFT
from alignment.judging.judges import JudgeState
from alignment.store.connection import Store
from alignment.ui.align.options import forecast_text, offer_run, option_name
from alignment.ui.align.suggested_edits import Run, show_cut, show_rejected
from alignment.ui.align.teach_results import show_arriving, show_comparison
from alignment.ui.jobs import show_job
from alignment.ui.session import choice, choose
from alignment.ui.text import plain
from alignment.ui.unsaved import forget, kept, offer_undo, unsaved
from alignment.ui.widgets import select

WORKBENCH_EXPANDER = "expander_workbench"
_PARENT = "parent"
_PROMPT = "prompt_"


class _TeachRuns(dict[str, TeachRun]):
    """Each judge's last run on the teach side. A page that is reloaded finds its rows here."""


def follow_address(judge: str) -> None:
    """Keep the expander open over a reload, and forget the draft when it is closed. Call it first."""
    name = option_name(judge, DRAFT)
    if not st.session_state.setdefault(WORKBENCH_EXPANDER, bool(choice(name))):
        choose(name, None)


@st.fragment  # A run then redraws only this, and its first rows need not wait for the rest of the page.
def show_workbench(store: Store, judge: JudgeState, cap: Cap | SamepageError) -> None:
    job_key, name = (DRAFT, store, judge.name), option_name(judge.name, DRAFT)
    job, runs = find_job(job_key), store.state.part(_TeachRuns)
    running = job if job and job.is_running else None
    if running:
        st.session_state["awaited_draft"] = running
    elif st.session_state.pop("awaited_draft", None) is job and job and job.result:
        choose(name, job.result.run_id)
        _forget_what_was_run(job.result.definition)
    titles = start_titles(store, judge)
    chosen = wanted if (wanted := choice(name)) in titles and wanted else next(iter(titles))
    choose(name, chosen)
    start = find_start(store, judge, chosen)

    def run(edit: Edit) -> None:
        if isinstance(cap, Cap) and not ((other := find_job(job_key)) and other.is_running):
            teach_run = runs[judge.name] = TeachRun(store, judge.name, edit, start.run_id)
            st.session_state["awaited_draft"] = start_job(job_key, partial(teach_run.run, cap))

    left, right = st.columns(2, gap="large")
    with left:
        select("Draft", titles, chosen, partial(choose, name), name, disabled=bool(running))
        if problem := why_not_editable(start.definition, guidelines=False):
            st.markdown(plain(problem))
            return
        edit = _prompt_input(store, judge, start, cap, run, is_running=bool(running))
    if running:
        with right:
            _follow(running, runs[judge.name], unit_noun(judge.reads))
        return
    with right:
        show_job(job)
        other = _other_input(store, judge, start, {k: v for k, v in titles.items() if k != chosen})
        found = compare_prompts(store, judge, start.definition, other, start.errors)
        if not found.paired:  # The other has no verdicts, but this one's own mistakes may be known.
            if any(row.aligned for row in found.rows):
                st.markdown("The other prompt has not run on the teach side. Choose it, and run it.")
            found = compare_prompts(store, judge, start.definition, start.definition, start.errors)
        if found.paired:
            show_comparison(store, judge, found)
        else:
            st.markdown("Run this prompt on the teach side to see where it differs from the experts.")
    with left:
        title = "Measure on the held-out side"
        edited = {"name": judge.name, "edit": edit, "run_id": start.run_id}
        offer_run(store, judge, cap, title, forecast_edit, edit_prompt, edited, expander=WORKBENCH_EXPANDER)
        _show_difference(other, start.definition)
    show_rejected(store, judge, start, found, run)
    show_cut(judge, start, found, run)


def _prompt_input(
    store: Store, judge: JudgeState, start: Start, cap: Cap | SamepageError, run: Run, *, is_running: bool
) -> Edit:
    key = f"{_PROMPT}{start.run_id or start.definition.digest}"
    about, field = (
        "Each {{ … }} stands for a part of the trace.",
        kept(key, restated(start.definition).instructions),
    )
    text: str = st.text_area("Prompt", height=320, help=about, disabled=is_running, **field)
    edit = Edit(instructions=text)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            "Run on the teach side",
            type="primary",
            shortcut="Ctrl+Enter",
            on_click=lambda: run(Edit(instructions=st.session_state[key])),
            disabled=is_running,
        )
        if not is_running:
            offer_undo(key)
    if not is_running:
        forecast, can_start = forecast_text(
            partial(forecast_try_edit, store, judge, edit, run_id=start.run_id), cap
        )
        (st.caption if can_start else st.warning)(plain(forecast))
    return edit


def _forget_what_was_run(definition: Definition) -> None:
    """Forget typed text that is a draft of its own now, so that the prompt it came from shows its own."""
    for key, text in list(unsaved().items()):
        if key.startswith(_PROMPT) and text == definition.instructions:
            forget(key)


@st.fragment(run_every=0.2)
def _follow(job: Job, teach_run: TeachRun, noun: str) -> None:
    if not job.is_running:
        st.rerun()
    found = teach_run.so_far()
    done, total = (len(found.paired) + len(found.errors), len(found.rows)) if found else (0, 0)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(
            done / total if total else 0.0,
            f"{done:,} of {total:,} teach {noun}s" if total else plain(job.stage),
        )
        st.button("Cancel", on_click=job.cancel, key=f"cancel_{job.id}")
    if found:
        show_arriving(found, teach_run.excerpts)


def _other_input(store: Store, judge: JudgeState, start: Start, titles: dict[str, str]) -> Definition:
    if not titles:
        return start.parent
    own = "What it came from" if start.parent.digest != start.definition.digest else "Nothing"
    titles, name = {_PARENT: own} | titles, option_name(judge.name, "against")
    mine, _, wanted = (choice(name) or "").partition(".")
    mark = start.run_id or ""  # The choice lapses with the draft, so that a new one meets its parent.
    chosen = wanted if mine == mark and wanted in titles else _PARENT
    select("Compared with", titles, chosen, lambda other: choose(name, f"{mark}.{other}"), name)
    return start.parent if chosen == _PARENT else find_start(store, judge, chosen).definition


def _show_difference(before: Definition, after: Definition) -> None:
    old, new = (restated(each).instructions.splitlines() for each in (before, after))
    lines = list(difflib.unified_diff(old, new, lineterm="", n=1))[2:]
    if lines:
        st.markdown("**What differs**")
        shown = "\n".join("…" if line.startswith("@@") else line for line in lines[1:])
        st.code(shown, language="diff", wrap_lines=True, height=300 if len(shown) > 900 else "content")
