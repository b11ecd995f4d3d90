"""The choices behind Align, and a button that says what its job will use before it starts."""

from collections.abc import Callable
from dataclasses import dataclass

import streamlit as st

from alignment.errors import SamepageError
from alignment.judges.usage import NO_CAP, Cap, Usage
from alignment.optimizers.catalog import OPTIMIZERS, optimizers_for
from alignment.progress import Progress
from alignment.store.connection import Store
from alignment.ui.jobs import show_job
from alignment.ui.text import plain
from alignment.workflows.jobs import Job, find_job, start_job
from alignment.workflows.judging.judges import JudgeState
from alignment.workflows.teaching.aligning import job_key
from alignment.workflows.teaching.forecasting import forecast_sentence

MODEL_HELP = "Such as openai:/gpt-4.1-nano. For a judge with an address of its own, a model's name there."


@dataclass(frozen=True)
class Options:
    optimizer: str
    reflection_model: str | None = None
    embedding_model: str | None = None
    model: str | None = None
    cap: Cap = NO_CAP


def options_input(judge: JudgeState) -> Options:
    definition = judge.require_live().definition
    usable = optimizers_for(definition)
    left, right = st.columns(2, gap="large")
    with left:
        captions = [OPTIMIZERS[name] for name in usable]
        optimizer = st.radio("Optimizer", usable, captions=captions, key=f"optimizer_{judge.name}")
    if definition.is_embedded:
        return Options(optimizer, cap=_cap_input())
    with right:
        model = model_name_input(judge, "Model that judges", "The judge's own")
        writer = model_name_input(judge, "Model that writes the guidelines", "The one that judges")
        embedder = embedder_input(judge, "Embedding model") if optimizer == "memalign" else None
    return Options(optimizer, writer, embedder, model, _cap_input())


def embedder_input(judge: JudgeState, label: str) -> str | None:
    return model_name_input(judge, label, "Such as openai:/text-embedding-3-small")


def model_name_input(judge: JudgeState, label: str, placeholder: str) -> str | None:
    key = f"{label}_{judge.name}"
    typed = st.text_input(label, placeholder=placeholder, help=MODEL_HELP, key=key, persist_state="session")
    return typed.strip() or None


def _cap_input() -> Cap:
    with st.container(horizontal=True):
        calls, tokens = (
            st.number_input(
                f"Cap on {unit}", 1, None, None, placeholder="None", key=unit, persist_state="session"
            )
            for unit in ("calls", "tokens")
        )
        dollars = st.number_input(
            "Cap in dollars", 0.01, None, None, placeholder="None", key="dollars", persist_state="session"
        )
    st.caption("A cap holds for each job that you start on this screen. A stopped job can be resumed.")
    return Cap(calls, tokens, dollars)


def offer_run(
    store: Store,
    judge: JudgeState,
    title: str,
    cap: Cap,
    forecast: Callable[[], Usage],
    work: Callable[[Progress], object],
    *,
    primary: bool = False,
    fold: str | None = None,
) -> None:
    """One job runs for a judge at a time. `fold` is the key of the expander that holds the button."""
    key = job_key(store, judge.name)
    is_busy = bool((job := find_job(key)) and job.is_running)
    if fold and fold_showing(job) == fold and show_job(job):
        return
    try:
        said, problem = forecast_sentence(forecast(), cap), None
    except SamepageError as error:
        said, problem = "", plain(error)
    with st.container(horizontal=True, vertical_alignment="center"):
        # It stays live despite a problem, since a field that mends it is only read on the click.
        icon = ":material/tune:" if primary else None
        is_pressed = st.button(title, type="primary" if primary else "secondary", icon=icon, disabled=is_busy)
        if not (is_pressed and problem):
            st.markdown(f":gray[{problem}]" if problem else plain(said), width="stretch")
    if is_pressed and problem:
        st.error(problem, icon=":material/error:")
    elif is_pressed:
        st.session_state["started_in"] = fold, start_job(key, work)
        st.rerun()


def fold_showing(job: Job | None) -> str | None:
    """A job's progress and error show where it was started, unless that fold has been closed."""
    fold, started = st.session_state.get("started_in", (None, None))
    return fold if fold and job is started and st.session_state.get(fold) else None
