"""Creating a judge from a question or a built-in, and trying one on a trace."""

import random
from collections.abc import Callable
from itertools import islice
from typing import Any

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
from alignment.ui.unsaved_text import forget_texts, kept_text, unsaved_texts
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
_FIELD = "new_judge_"


def show_new_judge_form(store: Store, waiting: JudgeState | None) -> None:
    """Draw the form for a new judge.

    `waiting` has labels but no judge. The form starts from its name and scale, so that they count.
    """
    suggested_name = waiting.name if waiting else ""
    left, right = st.columns(2, gap="large")
    with left:
        about = "Labels are saved under it."
        name = st.text_input(
            "Name",
            suggested_name,
            placeholder="helpful",
            help=about,
            **_typed(store, f"name_{suggested_name}"),
        )
        question = st.text_area(
            "Question",
            placeholder="Does the reply answer what the customer asked?",
            height=68,
            max_chars=MAX_QUESTION_CHARS,
            help="The judge and your experts are asked the same thing.",
            **_typed(store, "question"),
        )
        guidance = st.text_area(
            "Guidance (optional)",
            max_chars=MAX_GUIDANCE_CHARS,
            help="Your experts and the judge both get it. The embedded model reads its first 90 words or so.",
            **_typed(store, "guidance"),
        )
    with right:
        each = st.radio(
            "It is asked of",
            ASKED_OF,
            format_func=ASKED_OF.__getitem__,
            horizontal=True,
            **_persisted("each"),
        )
        reads = st.pills(
            "It reads",
            PARTS,
            selection_mode="multi",
            default=list(PARTS)[: 1 if each else 2],
            format_func=PARTS.__getitem__,
            wrap=True,
            **_persisted("step_reads" if each else "reads"),
        )
        if (
            not each
            and {Part.PASSAGES, Part.TRACE, Part.CONVERSATION}.isdisjoint(reads)
            and _has_passages(store)
        ):
            st.markdown("Your traces hold **retrieved passages**. Choose them if the question is about them.")
        scale = scale_input(_persisted("scale")["key"], waiting.scale if waiting else None)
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


def _persisted(field: str) -> dict[str, Any]:
    """Return the arguments of a field that survives a visit to another screen, until a judge is created."""
    return {"key": f"new_{field}_{st.session_state.get('judges_created', 0)}", "persist_state": "session"}


def _typed(store: Store, field: str) -> dict[str, Any]:
    """Return the same for a text that also survives a reload."""
    arguments = _persisted(field)
    return arguments | kept_text(store, _FIELD + field, arguments["key"])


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
        )
    with right:
        each = "passage" if chosen == "RetrievalRelevance" and st.toggle("Ask about each passage") else None
        builtin = PASSAGE_RELEVANCE if each else BUILTINS[chosen]
        answers = " · ".join(map(builtin.scale.caption, builtin.scale.values))
        st.markdown(f"Your experts will be asked: **{plain(builtin.question)}** ({plain(answers)})")
        name = st.text_input("Name", builtin.name, help="Labels are saved under it.", key=f"name_{chosen}")
        guidelines = (
            st.text_area("Guidelines, one to a line", **_typed(store, "guidelines"))
            if builtin.takes_guidelines
            else ""
        )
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
            st.session_state["judges_created"] = st.session_state.get("judges_created", 0) + 1
            forget_texts(store, (field for field in unsaved_texts(store) if field.startswith(_FIELD)))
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
        failed = st.selectbox(label, scale.values[::-1], format_func=scale.caption, key=key)
        return with_negatives(scale, [failed])
    empty = "None chosen, so there is no pass rate"
    chosen = st.multiselect(label, scale.values, scale.negatives, scale.caption, key, placeholder=empty)
    return with_negatives(scale, chosen)


def show_trial(store: Store, key: str, judge: JudgeState | None) -> None:
    """Start a trial of `judge` if one is given, and show the last trial."""
    job_key = ("try", store, key, st.session_state.setdefault("trial_owner", random.random()))
    if judge:
        start_job(job_key, _trial(store, judge)).wait(1)
    job = find_job(job_key)
    if not show_job(job) and job and job.result:
        trial: Trial = job.result
        answer = plain(trial.judge.scale.caption(trial.verdict.value))
        st.info(f"The judge answers **{answer}**. {plain(trial.verdict.rationale)}")
        *earlier, last = trial.turns or (trial.case,)
        show_trace(last, trial.judge.reads, key=f"trial_{key}", earlier=earlier)


def _trial(store: Store, judge: JudgeState) -> Callable[[Progress], Trial]:
    def work(progress: Progress) -> Trial:
        offered = traces_to_try(store, judge)
        return try_judge(store, judge, random.choice(offered).trace_id if offered else None, progress)

    return work


def scale_input(key: str, start: Scale | None = None) -> Scale | SamepageError:
    """Ask for a scale. One that cannot be used comes back as an error."""
    if start is None or start.kind not in KINDS:
        start = Scale.pass_fail()
    given = {start.kind: ", ".join(map(str, start.values))}
    key = f"{key}_{given}"
    kind = st.segmented_control(
        "Its scale",
        KINDS,
        default=start.kind,
        required=True,
        format_func=KINDS.__getitem__,
        key=f"kind_{key}",
        persist_state="session",
    )
    answers = ""
    if kind in _ANSWER_FIELDS:
        label, start_text, hint = _ANSWER_FIELDS[kind]
        answers = st.text_input(
            label, given.get(kind, start_text), placeholder=hint, key=f"{kind}_{key}", persist_state="session"
        )
    try:
        # An answer may itself hold a comma, so a list that was left alone is not read again.
        scale = start if answers == given.get(kind) else scale_from_text(kind, answers)
        return negatives_input(scale, f"negatives_{key}_{kind}_{answers}")
    except SamepageError as error:
        return error
