"""Importing a file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from os import PathLike
from pathlib import Path

from alignment.aligning.sampling import keep_pools
from alignment.data.counting import things
from alignment.data.plan import Choices, ImportPlan, plan_import
from alignment.data.value_mapping import Respellings
from alignment.data.whole_traces import holds_whole_traces
from alignment.discovery.modes import group_imported
from alignment.domain.case import Case
from alignment.domain.records import Assessment, TraceInfo
from alignment.domain.scale import Value
from alignment.domain.steps import all_assessments
from alignment.errors import SamepageError
from alignment.files import mapping
from alignment.files.proposal import columns_left_out
from alignment.files.reading import read_file
from alignment.files.roles import Role, Use
from alignment.files.table import Table
from alignment.progress import Progress, silent
from alignment.store import cache, imports, locks
from alignment.store.assessments import write_assessment
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.new_traces import expected_case, stored_traces, write_traces, written_traces
from alignment.store.questions import save_question, saved_questions
from alignment.store.traces import trace_info_of

Columns = str | Sequence[str]


@dataclass(frozen=True)
class Imported:
    """What an import added. `replaced` of the `labels` took the place of the same rater's earlier one.

    `skipped` counts the traces of the file that added nothing, and `skipped_because` says why.
    `left_out` counts, by reason, the file's answers that are in no column and were not imported.
    `judges` gives the answers that each name takes.
    `run_id` names the import for `undo_import`; it is None if nothing was written.
    """

    traces: int
    labels: int
    verdicts: int
    replaced: int
    skipped: int
    skipped_because: dict[str, int]
    judges: dict[str, str]
    run_id: str | None
    sheet: str | None = None
    other_sheets: Sequence[str] = ()
    unused_columns: Sequence[str] = ()
    left_out: dict[str, int] = field(default_factory=dict)
    remarks: Sequence[str] = ()

    @property
    def summary(self) -> str:
        counts = self.traces, self.labels, self.verdicts
        return " ".join([f"Added {things(*counts)}." if self.run_id else "Nothing was added.", *self.remarks])

    def __repr__(self) -> str:
        return f"<Imported: {self.summary}>"


def import_file(
    store: Store,
    path: str | PathLike[str],
    *,
    inputs: Columns = (),
    output: str | None = None,
    labels: Mapping[str, Columns] | None = None,
    verdicts: Mapping[str, Columns] | None = None,
    rater: str | None = None,
    uses: Sequence[Use] = (),
    ignore: Collection[str] = (),
    values: Mapping[str, Value] | None = None,
    sheet: str | None = None,
    existing: bool = False,
    correction: bool = False,
    progress: Progress = silent,
) -> Imported:
    """Add a file's traces, labels and verdicts. It is safe to repeat, and a fault in the file writes nothing.

    `labels` and `verdicts` give each judge's columns. `uses` names any other column's role; roles left open
    are taken from the columns' names. `values` respells answers, and "" leaves one out.
    `existing` adds answers to stored traces with the same request and reply, and makes no traces.
    A `correction` may change an earlier import's labels, though no rater is named.
    """
    given = [
        *(Use(column, Role.INPUT) for column in _as_list(inputs)),
        *(Use(column, Role.OUTPUT) for column in _as_list(output or ())),
        *(
            Use(column, role, judge)
            for role, by_judge in ((Role.LABEL, labels), (Role.VERDICT, verdicts))
            for judge, columns in (by_judge or {}).items()
            for column in _as_list(columns)
        ),
        *uses,
    ]
    progress("Reading the file", 0, 0)
    table = read_file(Path(path), sheet, [use.column for use in given])
    unused = []
    if not holds_whole_traces(table):
        given = mapping.complete(table, given, ignore)
        unused = columns_left_out(table, given)
    elif given:
        raise SamepageError(
            "This file holds whole traces with their labels. Import it without naming columns."
        )
    respellings: Respellings = {(None, old): new for old, new in (values or {}).items()}
    choices = Choices(tuple(given), rater, respellings, existing, correction)
    done = import_table(store, table, choices, progress)
    others = [other for other in table.sheets if other != table.sheet]
    return replace(done, sheet=table.sheet, other_sheets=others, unused_columns=unused)


def import_table(store: Store, table: Table, choices: Choices, progress: Progress = silent) -> Imported:
    """Import a file that has been read. Imports take turns, and a faulty file does not wait for one."""
    store = store.fresh()
    before = _imports_so_far(store)
    plan = _sound_plan(store, table, choices, progress)
    with locks.work_lock(store, locks.IMPORTS, waiting=lambda: progress("Waiting for other imports", 0, 0)):
        if _imports_so_far(store) != before:
            plan = _sound_plan(store, table, choices, progress)
        return _carry_out(store, plan, progress)


def _imports_so_far(store: Store) -> list[tuple[str, str]]:
    return [(each.record.run_id, each.record.status) for each in imports.all_imports(store)]


def _sound_plan(store: Store, table: Table, choices: Choices, progress: Progress) -> ImportPlan:
    plan = plan_import(store, table, choices, progress)
    if plan.problem:
        raise SamepageError(
            f"{plan.problem} Correct the file, or use --value OLD=NEW; a blank NEW leaves it out."
        )
    if plan.rater_problem:
        raise SamepageError(
            f"{plan.rater_problem} If they are another person's, name them with --rater NAME. "
            "If the file corrects the earlier one, add --correction."
        )
    return plan


def _carry_out(store: Store, plan: ImportPlan, progress: Progress) -> Imported:
    counts = plan.counts()
    totals = counts["traces"], counts["labels"], counts["verdicts"]
    run_id = None
    if plan.traces or plan.additions or any(each.key == plan.key for each in imports.past_imports(store)):
        with imports.importing(store, plan.file, plan.key, plan.content, totals, plan.judges) as started:
            run_id = started.record.run_id
            imports.keep_versions(store, started, plan.versions)
            for name, pools in plan.pools.items():
                keep_pools(store, name, pools)
            if plan.failure_modes:
                group_imported(store, plan.failure_modes)
            write_traces(store, plan.traces, progress)
            for count, (trace, assessments) in enumerate(plan.additions, 1):
                progress("Saving labels", count, len(plan.additions))
                for assessment in assessments:
                    write_assessment(store, trace, assessment)
            _verify(store, plan, progress)
            for question in plan.questions:
                if question.judge not in saved_questions(store):
                    save_question(store, question)
        cache.forget(store)
    done = Imported(*totals, counts["replaced"], counts["skipped"], dict(plan.skipped), plan.judges, run_id)
    return replace(done, left_out=dict(plan.left_out), remarks=plan.remarks)


def _verify(store: Store, plan: ImportPlan, progress: Progress) -> None:
    """Read back what was written. MLflow drops some things with no more than a line in its log."""
    made = {trace.case.trace_id: trace for trace in plan.traces}
    waiting = {trace_id: trace.assessments for trace_id, trace in made.items()}
    waiting |= {trace.trace_id: tuple(assessments) for trace, assessments in plan.additions}
    total = len(waiting)
    earlier = [trace.trace_id for trace, _ in plan.additions]
    for done, trace in enumerate(chain(written_traces(store, list(made)), stored_traces(store, earlier)), 1):
        progress("Checking what was saved", done, total)
        trace_info, new = trace_info_of(trace.info), made.get(trace.info.trace_id)
        is_whole = new is None or (
            _content(case_of(trace)) == _content(expected_case(new))
            and new.tags.items() <= trace_info.tags.items()
            and trace_info.conversation == new.conversation
        )
        if is_whole and _holds_all(trace_info, waiting[trace_info.trace_id]):
            del waiting[trace_info.trace_id]
    if waiting:
        raise SamepageError(
            f"The store did not keep {len(waiting):,} of {total:,} traces as the file has them, such as "
            f"{next(iter(waiting))}. Undo this import, and look in the MLflow server's log for the cause."
        )


def _content(case: Case) -> object:
    return case.inputs, case.outputs, case.passages, case.tool_calls


def _holds_all(trace: TraceInfo, assessments: Sequence[Assessment]) -> bool:
    def gist(assessment: Assessment) -> object:
        return assessment.name, assessment.value, assessment.source_id, assessment.rationale

    stored = {assessment.id: gist(assessment) for assessment in all_assessments(trace)}
    return all(stored.get(assessment.id) == gist(assessment) for assessment in assessments)


def _as_list(columns: Columns) -> Sequence[str]:
    return [columns] if isinstance(columns, str) else columns
