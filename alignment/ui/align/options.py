"""The choices behind Align, and a button that says what its job will use before it starts."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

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
from alignment.ui.cap import CLEARED
from alignment.ui.jobs import show_job
from alignment.ui.session import choice, choose
from alignment.ui.text import plain

EMBEDDER = "Such as openai:/text-embedding-3-small"
MODEL_HELP = "Such as openai:/gpt-4.1-nano. For a judge with an address of its own, a model's name there."


@dataclass(frozen=True)
class Options:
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
        kept = _kept(judge, "optimizer", lambda o: o if o in usable else usable[0], stopped.optimizer)
        optimizer = st.radio("Optimizer", usable, captions=captions, **kept)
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
    kept = _kept(
        judge, "optimizers", lambda chosen: [o for o in offered if o in chosen.split(",")], usable[0]
    )
    return st.pills("Optimizers", offered, selection_mode="multi", **kept)


def model_name_input(
    judge: JudgeState, option: str, label: str, hint: str, start: str | None = None
) -> str | None:
    typed: str = st.text_input(label, placeholder=hint, help=MODEL_HELP, **_kept(judge, option, str, start))
    return typed.strip() or None


def option_name(judge: str, option: str) -> str:
    """Return an option's name in the URL. Each judge has its own, so no model carries over to another."""
    return f"{judge}.{option}"


def _kept(judge: JudgeState, option: str, read: Callable[[str], object], start: str | None) -> dict[str, Any]:
    """Return the arguments of a widget whose value survives a reload and a visit to another screen."""
    name = option_name(judge.name, option)
    choose(name, choice(name))
    st.session_state[name] = read("" if choice(name) == CLEARED else choice(name) or start or "")

    def keep() -> None:
        value = st.session_state[name]
        choose(name, (",".join(value) if isinstance(value, list) else value) or CLEARED)

    return {"key": name, "on_change": keep}


def offer_run(
    store: Store,
    judge: JudgeState,
    title: str,
    cap: Cap | SamepageError,
    forecast: Callable[[], Usage],
    work: Callable[..., object],
    *,
    primary: bool = False,
    fold: str | None = None,
    key: Hashable = None,
) -> None:
    """Show a button that starts `work(cap=, progress=)` as a job, and its forecast.

    `fold` is the key of the expander that holds the button. `key` is the job's, by default that of aligning.
    """
    key = key or job_key(store, judge.name)
    is_busy = bool((job := find_job(key)) and job.is_running)
    if fold and fold_showing(job) == fold and show_job(job):
        return
    try:
        if isinstance(cap, SamepageError):
            raise cap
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
        st.session_state["started_in"] = (
            fold,
            start_job(key, lambda progress: work(cap=cap, progress=progress)),
        )
        st.rerun()


def fold_showing(job: Job | None) -> str | None:
    """A job's progress and error show where it was started, unless that fold has been closed."""
    fold, started = st.session_state.get("started_in", (None, None))
    return fold if fold and job is started and st.session_state.get(fold) else None
