"""Creating a judge from a question or a built-in, and trying one on a trace."""

import random
from collections.abc import Callable
from functools import partial
from itertools import islice

import streamlit as st

from alignment.domain.case import Part
from alignment.domain.scale import Kind, Scale
from alignment.domain.typed_scale import scale_from_text, with_negatives
from alignment.errors import SamepageError
from alignment.jobs import find_job, start_job
from alignment.judge_management.new_versions import last_model
from alignment.judges.builtins import BUILTINS, PASSAGE_RELEVANCE
from alignment.judging.judges import (
    MAX_GUIDANCE_CHARS,
    MAX_QUESTION_CHARS,
    JudgeState,
    create_judge,
    draft_builtin,
    draft_judge,
)
from alignment.judging.trying import Trial, traces_to_try, try_judge
from alignment.progress import Progress
from alignment.store.cache import cached
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.traces import search
from alignment.ui.jobs import show_job
from alignment.ui.judges.model import model_input
from alignment.ui.session import choose
from alignment.ui.text import plain
from alignment.ui.trace_view.component import show_trace
from alignment.ui.unsaved import forget, kept
from alignment.ui.widgets import showing_failure

PARTS = {
    Part.REQUEST: "The request",
    Part.REPLY: "The reply",
    Part.PASSAGES: "Retrieved passages",
    Part.EXPECTATIONS: "Expectations",
    Part.TOOLS: "Tool calls",
    Part.TRACE: "Every step",
    Part.CONVERSATION: "The whole conversation",
}
ASKED_OF = {"": "The whole trace", "tool": "Each tool call", "passage": "Each passage"}
KINDS = {Kind.PASS_FAIL: "Pass or fail", Kind.CATEGORIES: "Categories", Kind.GRADES: "Grades"}
_ANSWER_FIELDS = {  # The field's label, first text and hint.
    Kind.CATEGORIES: ("Categories, between commas", "", "answered, partly answered, refused"),
    Kind.GRADES: ("Grades from lowest to highest, between commas", "1, 2, 3, 4, 5", ""),
}
NEW_JUDGE = "new_judge_"


def show_new_judge_form(store: Store, waiting: JudgeState | None) -> None:
    """Draw the form for a new judge.

    `waiting` has labels but no judge. The form starts from its name and scale, so that they count.
    """
    suggested_name = waiting.name if waiting else ""
    left, right = st.columns(2, gap="large")
    with left:
        field = kept(f"{NEW_JUDGE}name_{suggested_name}", suggested_name)
        name = st.text_input("Name", placeholder="helpful", help="Labels are saved under it.", **field)
        question = st.text_area(
            "Question",
            placeholder="Does the reply answer what the customer asked?",
            height=68,
            max_chars=MAX_QUESTION_CHARS,
            help="The judge and your experts are asked the same thing.",
            **kept(f"{NEW_JUDGE}question"),
        )
        guidance = st.text_area(
            "Guidance (optional)",
            max_chars=MAX_GUIDANCE_CHARS,
            help="Your experts and the judge both get it. The embedded model reads its first 90 words or so.",
            **kept(f"{NEW_JUDGE}guidance"),
        )
    with right:
        field = kept(f"{NEW_JUDGE}each")
        each = st.radio(
            "It is asked of", ASKED_OF, format_func=ASKED_OF.__getitem__, horizontal=True, **field
        )
        reads = parts_input(f"{NEW_JUDGE}reads_{bool(each)}", list(PARTS)[: 1 if each else 2])
        skips_passages = not each and {Part.PASSAGES, Part.TRACE, Part.CONVERSATION}.isdisjoint(reads)
        if skips_passages and _has_passages(store):
            st.markdown("Your traces hold **retrieved passages**. Choose them if the question is about them.")
        scale = scale_input(f"{NEW_JUDGE}scale", waiting.scale if waiting else None)
    with left:
        model = model_input(store, "new", last_model(store))

    def draft() -> JudgeState:
        if isinstance(scale, SamepageError):
            raise scale
        return draft_judge(
            name, question, reads=reads, each=each, scale=scale, guidance=guidance, **model.arguments()
        )

    if waiting and isinstance(scale, Scale):
        if name.strip() != waiting.name:
            st.warning(f"Your labels are for **{plain(waiting.name)}**, and count only under that name.")
        elif not (waiting.scale.values and None not in map(scale.read, waiting.scale.values)):
            st.warning(f"Your labels say {plain(waiting.scale.allowed)}. Any off this scale will not count.")
    _offer_creation(store, "new", draft)


def parts_input(key: str, start: list[Part]) -> list[Part]:
    field = kept(key, start)
    return st.pills(
        "It reads", PARTS, selection_mode="multi", format_func=PARTS.__getitem__, wrap=True, **field
    )


def _has_passages(store: Store) -> bool:
    def load() -> bool:
        return any(case_of(trace).passages for trace in islice(search(store, spans=True, page_size=5), 5))

    return cached(store, "has passages", load)


def show_builtin_form(store: Store) -> None:
    left, right = st.columns(2, gap="large")
    with left, st.container(height=460):
        chosen = st.radio(
            "Built-in judge",
            BUILTINS,
            captions=[plain(f"{each.question} Needs {each.needs}.") for each in BUILTINS.values()],
            label_visibility="collapsed",
            **kept(f"{NEW_JUDGE}builtin", next(iter(BUILTINS))),
        )
    with right:
        each = "passage" if chosen == "RetrievalRelevance" and st.toggle("Ask about each passage") else None
        builtin = PASSAGE_RELEVANCE if each else BUILTINS[chosen]
        answers = " · ".join(map(builtin.scale.caption, builtin.scale.values))
        st.markdown(f"Your experts will be asked: **{plain(builtin.question)}** ({plain(answers)})")
        field, guidelines = kept(f"{NEW_JUDGE}name_of_{chosen}", builtin.name), ""
        name = st.text_input("Name", help="Labels are saved under it.", **field)
        if builtin.takes_guidelines:
            guidelines = st.text_area("Guidelines, one to a line", **kept(f"{NEW_JUDGE}guidelines"))
        model = model_input(store, "builtin", last_model(store), embedded=False)
    _offer_creation(
        store,
        "builtin",
        lambda: draft_builtin(
            chosen, name=name, guidelines=guidelines.splitlines(), each=each, **model.arguments()
        ),
    )


def _offer_creation(store: Store, key: str, draft: Callable[[], JudgeState]) -> None:
    with st.container(horizontal=True):
        create = st.button("Create the judge", type="primary", key=f"create_{key}")
        trying = st.button("Try it on a trace", key=f"try_{key}")
    with showing_failure():
        if create:
            name = create_judge(store, draft()).name
            forget(NEW_JUDGE)
            announce(name, f"Created **{plain(name)}**.")
        show_trial(store, key, draft() if trying else None)


def announce(judge: str, markdown: str) -> None:
    """Open the judge, with a word on what was just done."""
    choose("judge", judge)
    st.session_state["judges_news"] = markdown
    st.rerun()


def negatives_input(scale: Scale, key: str) -> Scale:
    """Ask which answers count as failures, and return the scale with them."""
    if scale.kind is Kind.NUMBER:
        return scale
    label = "Counts as a failure"
    if scale.kind is Kind.PASS_FAIL:
        failed = st.selectbox(
            label, scale.values[::-1], format_func=scale.caption, **kept(key, scale.values[-1])
        )
        return with_negatives(scale, [failed])
    empty, field = "None chosen, so there is no pass rate", kept(key, list(scale.negatives))
    chosen = st.multiselect(label, scale.values, format_func=scale.caption, placeholder=empty, **field)
    return with_negatives(scale, chosen)


def show_trial(store: Store, key: str, judge: JudgeState | None) -> None:
    """Start a trial of `judge` if one is given, and show the last trial."""
    job_key = ("try", store, key, st.session_state.setdefault("trial_owner", random.random()))
    if judge:
        start_job(job_key, partial(_try_on_any_trace, store, judge)).wait(1)
    job = find_job(job_key)
    if not show_job(job) and job and job.result:
        trial: Trial = job.result
        answer = plain(trial.judge.scale.caption(trial.verdict.value))
        st.info(f"The judge answers **{answer}**. {plain(trial.verdict.rationale)}")
        *earlier, last = trial.turns or (trial.case,)
        show_trace(last, trial.judge.reads, key=f"trial_{key}", earlier=earlier)


def _try_on_any_trace(store: Store, judge: JudgeState, progress: Progress) -> Trial:
    offered = traces_to_try(store, judge)
    return try_judge(store, judge, random.choice(offered).trace_id if offered else None, progress)


def scale_input(key: str, start: Scale | None = None) -> Scale | SamepageError:
    """Ask for a scale. One that cannot be used comes back as an error."""
    if start is None or start.kind not in KINDS:
        start = Scale.pass_fail()
    given = {start.kind: ", ".join(map(str, start.values))}
    key = f"{key}_{given}"
    field = kept(f"{key}_kind", start.kind)
    kind = (
        st.segmented_control("Its scale", KINDS, required=True, format_func=KINDS.__getitem__, **field)
        or start.kind
    )
    answers = ""
    if kind in _ANSWER_FIELDS:
        label, start_text, hint = _ANSWER_FIELDS[kind]
        answers = st.text_input(label, placeholder=hint, **kept(f"{key}_{kind}", given.get(kind, start_text)))
    try:
        # An answer may itself hold a comma, so a list that was left alone is not read again.
        scale = start if answers == given.get(kind) else scale_from_text(kind, answers)
        return negatives_input(scale, f"{key}_negatives_{kind}_{answers}")
    except SamepageError as error:
        return error
