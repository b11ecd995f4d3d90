"""The choices behind Align, and a button that says what its job will use before it starts."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial

import streamlit as st

from alignment.aligning.aligning import job_key
from alignment.aligning.forecasting import forecast_sentence
from alignment.aligning.resuming import stopped_request
from alignment.errors import SamepageError
from alignment.jobs import Job, find_job, start_job
from alignment.judges.usage import Cap, Usage
from alignment.judging.judges import JudgeState
from alignment.optimizers.catalog import OPTIMIZERS, optimizers_for
from alignment.store.connection import Store
from alignment.ui.jobs import show_job
from alignment.ui.text import plain
from alignment.ui.unsaved import kept
from alignment.ui.widgets import show_failure

EMBEDDER = "Such as openai:/text-embedding-3-small"
_MODEL_HELP = "Such as openai:/gpt-4.1-nano. For a judge with an address of its own, a model's name there."


@dataclass(frozen=True)
class Options:
    """The optimizer and the models that an alignment will use."""

    optimizer: str
    reflection_model: str | None = None
    embedding_model: str | None = None
    model: str | None = None


def options_input(store: Store, judge: JudgeState) -> Options:
    """Ask for the options. They start from those of a stopped alignment, so that Align resumes it."""
    definition = judge.require_live().definition
    usable, stopped = optimizers_for(definition), stopped_request(store, judge.name) or Options("")
    left, right = st.columns(2, gap="large")
    with left:
        captions = [OPTIMIZERS[name] for name in usable]
        start = stopped.optimizer if stopped.optimizer in usable else usable[0]
        field = kept(option_name(judge.name, "optimizer"), start)
        optimizer = st.radio("Optimizer", usable, captions=captions, **field)
    if definition.is_embedded:
        return Options(optimizer)
    with right:
        model = model_name_input(judge, "model", "Model that judges", "The judge's own", stopped.model)
        label, embedder = "Model that writes the guidelines", None
        writer = model_name_input(judge, "writer", label, "The one that judges", stopped.reflection_model)
        if optimizer == "memalign":
            embedder = model_name_input(
                judge, "embedder", "Embedding model", EMBEDDER, stopped.embedding_model
            )
    return Options(optimizer, writer, embedder, model)


def optimizers_input(judge: JudgeState) -> list[str]:
    usable = optimizers_for(judge.require_live().definition)
    offered = list(dict.fromkeys([*usable, *(each for each in OPTIMIZERS if each != "head")]))
    field = kept(option_name(judge.name, "optimizers"), [usable[0]])
    return st.pills("Optimizers", offered, selection_mode="multi", **field)


def model_name_input(
    judge: JudgeState, option: str, label: str, hint: str, start: str | None = None
) -> str | None:
    field = kept(option_name(judge.name, option), start or "")
    typed: str = st.text_input(label, placeholder=hint, help=_MODEL_HELP, **field)
    return typed.strip() or None


def option_name(judge: str, option: str) -> str:
    """Return an option's key. Each judge has its own, so no model carries over to another."""
    return f"{judge}.{option}"


def forecast_text(forecast: Callable[[], Usage], cap: Cap | SamepageError) -> tuple[str, bool]:
    """Return what a job would use and True, or why it cannot start and False."""
    if isinstance(cap, SamepageError):
        return str(cap), False
    try:
        return forecast_sentence(forecast(), cap), True
    except SamepageError as error:
        return str(error), False


def offer_run(
    store: Store,
    judge: JudgeState,
    cap: Cap | SamepageError,
    title: str,
    forecast: Callable[..., Usage],
    work: Callable[..., object],
    arguments: Mapping[str, object],
    *,
    primary: bool = False,
    expander: str | None = None,
    key: Hashable = None,
) -> None:
    """Show a button that starts `work` as a job, beside its `forecast`. Both get the store and `arguments`.

    `expander` is the key of the one that holds the button. `key` is the job's, by default that of aligning.
    """
    key = key or job_key(store, judge.name)
    is_busy = bool((job := find_job(key)) and job.is_running)
    if expander and expander_showing(job) == expander and show_job(job):
        return
    text, can_start = forecast_text(partial(forecast, store, **arguments), cap)
    with st.container(horizontal=True, vertical_alignment="center"):
        # It stays live despite a problem, since a field that mends it is only read on the click.
        icon = ":material/tune:" if primary else None
        is_pressed = st.button(title, type="primary" if primary else "secondary", icon=icon, disabled=is_busy)
        if can_start or not is_pressed:
            st.markdown(plain(text) if can_start else f":gray[{plain(text)}]", width="stretch")
    if is_pressed and can_start:
        job = start_job(key, lambda progress: work(store, cap=cap, progress=progress, **arguments))
        st.session_state["started_in"] = expander, job
        st.rerun()
    if is_pressed:
        show_failure(text)


def expander_showing(job: Job | None) -> str | None:
    """Return the key of the expander in which the job was started, unless that has been closed."""
    expander, started = st.session_state.get("started_in", (None, None))
    return expander if expander and job is started and st.session_state.get(expander) else None
