"""From an uploaded file to a running import: choices, a preview, and the button."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar, cast

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from alignment.data.counting import things
from alignment.data.plan import Choices, ImportPlan, assessments_in, plan_import
from alignment.data.whole_traces import holds_whole_traces
from alignment.domain.case import Part
from alignment.domain.label import ADJUDICATION
from alignment.domain.records import HUMAN
from alignment.errors import SamepageError
from alignment.files import mapping
from alignment.files.csv_and_excel import sheet_names
from alignment.files.proposal import columns_left_out, propose
from alignment.files.reading import WORKBOOK, read_table
from alignment.files.roles import Role, Use
from alignment.files.table import Table
from alignment.judging.judges import judge_names
from alignment.stats.wording import counted
from alignment.store.connection import Store
from alignment.store.traces import has_traces
from alignment.ui.data.columns import CAPTIONS, choose_uses, choose_values, respellings
from alignment.ui.pager import pager
from alignment.ui.text import plain
from alignment.ui.trace_view.component import show_trace
from alignment.ui.unsaved import kept, unsaved

T = TypeVar("T")

UPLOAD = "upload"  # The key of the unsaved file, and the start of those of the choices about it.
_RESULTS = "import_results"
_COLUMNS_NAMED = 4


def review_upload(store: Store, upload: UploadedFile, start: Callable[[Table, Choices], None]) -> None:
    """Show what a file would add, and the choices about it. Nothing is written until `start` is called."""
    sheet_place, headline, who = st.container(), st.container(), st.container()
    key, choices, plan = "", Choices(), None
    try:
        with sheet_place:
            table, key = _open(upload)
        if not holds_whole_traces(table):
            choices = replace(
                _choose(store, table, key),
                rater=unsaved().get(f"{key}/rater", "").strip() or None,
                correction=unsaved().get(f"{key}/correction", False),
            )
            if lacking := mapping.missing(table, choices.uses):
                headline.info(f"Below, mark the column that holds the **{CAPTIONS[lacking]}**.")
                return
        with st.spinner("Checking the rows…"):
            plan = _memoized("plan", (key, store, choices), lambda: plan_import(store, table, choices))
    except SamepageError as error:
        headline.error(plain(error), icon=":material/error:")
        return
    finally:
        if key:  # Drawn in every case, since what was typed there may be the cause of an error.
            with who:
                _ask_who(table, choices, plan, key)
    if plan.answers:
        st.subheader("How the labels are read", anchor=False)
        for answers in plan.answers.values():
            choose_values(answers, key)
    st.subheader("Preview", anchor=False)
    _preview(plan, key)
    counts = plan.counts()
    adds = things(counts["traces"], counts["labels"], counts["verdicts"])
    is_empty = not (plan.traces or plan.additions)
    with headline:
        if plan.problem:
            advice = "Say what it means under **How the labels are read**."
            st.error(f"{plain(plan.problem)} {advice}", icon=":material/error:")
            return
        if plan.rater_problem:
            advice = "Say below whose labels these are, so that one person's do not overwrite another's."
            st.warning(f"{plan.rater_problem} {advice}", icon=":material/person_alert:")
            return
        lead = "Everything in this file is here already." if is_empty else f"This file will add **{adds}**."
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            sentences = [lead, *map(plain, plan.remarks), *_left_out(table, choices)]
            if not is_empty:
                sentences.append("Check it below; nothing is saved yet.")
            st.markdown(" ".join(sentences), width="stretch")
            st.button("Import", type="primary", disabled=is_empty, on_click=start, args=(table, choices))


def forget_upload() -> None:
    """Free the memory that reading the file took."""
    st.session_state.pop(_RESULTS, None)


def _left_out(table: Table, choices: Choices) -> list[str]:
    """Name the unused columns, since one of them may hold the labels."""
    if not choices.uses or not (unused := columns_left_out(table, choices.uses)):
        return []
    named = ", ".join(f"**{plain(column[:40])}**" for column in unused[:_COLUMNS_NAMED])
    more = f" and {len(unused) - _COLUMNS_NAMED:,} more" * (len(unused) > _COLUMNS_NAMED)
    return [f"It leaves out {counted(len(unused), 'column')}: {named}{more}."]


def _memoized(name: str, depends_on: object, work: Callable[[], T]) -> T:
    """Return the result of `work`, and keep only the newest in the session, since a file can be large."""
    results = st.session_state.setdefault(_RESULTS, {})
    if name not in results or results[name][0] != depends_on:
        results[name] = depends_on, work()
    return cast(T, results[name][1])


def _open(upload: UploadedFile) -> tuple[Table, str]:
    sheet = None
    if upload.name.lower().endswith(WORKBOOK):
        best, sheets = _memoized("sheets", upload.file_id, lambda: sheet_names(upload.getvalue()))
        if len(sheets) > 1:
            sheet = st.selectbox("Sheet", sheets, width=320, **kept(f"{UPLOAD}/{upload.file_id}/sheet", best))
    key = f"{UPLOAD}/{upload.file_id}/{sheet}"
    with st.spinner("Reading the file…"):
        return _memoized("table", key, lambda: read_table(upload.name, upload.getvalue(), sheet)), key


def _choose(store: Store, table: Table, key: str) -> Choices:
    judges = judge_names(store)
    st.subheader("What each column is", anchor=False)
    uses = choose_uses(
        table, _memoized("proposal", (key, judges), lambda: propose(table, judges)), judges, key
    )
    judged = [use.of for use in uses if use.role is Role.LABEL]
    if len(set(judged)) < len(judged):
        st.caption("Several columns of labels for one judge count as several raters.")
    existing = has_traces(store) and st.checkbox(
        "These traces are already in the experiment: only add the labels",
        help="Each row is matched to the trace with the same request and reply.",
        **kept(f"{key}/existing", False),
    )
    return Choices(uses, None, respellings(key), existing)


def _ask_who(table: Table, choices: Choices, plan: ImportPlan | None, key: str) -> None:
    """Ask whose labels these are. The box starts empty, since the uploader is seldom the rater."""
    is_asked = bool(plan and plan.rater_problem) or choices.correction
    if is_asked or choices.rater or _lacks_rater(table, choices.uses):
        hint = "A name" if is_asked else "A name. If blank, the column's name is used."
        st.text_input("Who gave these labels?", placeholder=hint, width=420, **kept(f"{key}/rater"))
    if is_asked:
        st.checkbox("The same person: this file corrects the earlier one", **kept(f"{key}/correction", False))


def _lacks_rater(table: Table, uses: tuple[Use, ...]) -> bool:
    labels = [use for use in uses if use.role is Role.LABEL and use.column not in table.signatures]
    is_plain = all(not isinstance(v, dict | list) for use in labels for v in table.examples(use.column, 1))
    is_one_each = 0 < len(labels) == len({use.of for use in labels})
    return is_one_each and is_plain and all(use.role is not Role.RATER for use in uses)


def _preview(plan: ImportPlan, key: str) -> None:
    [place] = pager(len(plan.entries), f"{key}/preview")
    entry = plan.entries[place]
    assessments = [assessment for assessment in assessments_in(entry, plan.answers) if assessment.valid]
    expectations = {each.name: each.value for each in assessments if each.is_expectation}
    case = replace(entry.case, expectations=expectations)
    present = {Part.PASSAGES: case.passages, Part.EXPECTATIONS: case.expectations}
    trace, labels = st.columns((3, 2), gap="medium")
    with trace:
        if entry.has_content:
            reads = [Part.REQUEST, Part.REPLY, *(part for part, found in present.items() if found)]
            show_trace(case, reads, key="import_preview")
        else:
            st.markdown(f"{plain(entry.place)} is about the trace {plain(case.trace_id)}.")
    with labels.container(border=True):
        answers = [assessment for assessment in assessments if not assessment.is_expectation]
        for assessment in answers:
            kind = "label" if assessment.source_type == HUMAN else "verdict"
            kind = "final label" if ADJUDICATION in assessment.metadata else kind
            why = f"  \n:small[{plain(assessment.rationale[:300])}]" if assessment.rationale else ""
            st.markdown(
                f"{plain(assessment.name)}: **{plain(assessment.value)}**, "
                f"{kind} by {plain(assessment.source_id)}{why}"
            )
        if not answers:
            st.markdown("This trace has no label in the file.")
