"""What importing a file would write. Making a plan changes nothing."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from alignment.aligning.sampling import ScoredPool, load_pools
from alignment.data import merging
from alignment.data.answers import ImportedAnswers, Respellings, read_answers
from alignment.data.counting import count_notes, kind_of
from alignment.data.matches import match_by_id, match_by_text, namesakes
from alignment.data.whole_traces import holds_whole_traces, read_whole_traces, set_apart
from alignment.domain.case import Part, step_part
from alignment.domain.copied_version import CopiedVersion
from alignment.domain.digest import digest
from alignment.domain.question import Question
from alignment.domain.records import IMPORT_KEY, Assessment, TraceInfo
from alignment.domain.scale import Scale, spelling
from alignment.domain.step_ids import step_id
from alignment.domain.steps import ON_STEP
from alignment.errors import SamepageError
from alignment.files import mapping
from alignment.files.entries import UNNAMED, FileEntry, content_key, read_entries, speaker_of
from alignment.files.limits import check_for_server
from alignment.files.roles import ANSWER_ROLES, Use
from alignment.files.spreadsheets import was_cut
from alignment.files.table import Table, leaf
from alignment.files.tools.unfolding import NOT_SUBMITTED
from alignment.judging.judges import checked_name, judge_names, settled_scale
from alignment.labeling.saving import checked_rater
from alignment.progress import Progress, silent
from alignment.stats.wording import counted
from alignment.store import databricks, imports, registry
from alignment.store.connection import Store
from alignment.store.new_traces import NewTrace, trace_id_for


@dataclass(frozen=True)
class Choices:
    """How to read a file. `rater` names labels whose rater the file does not.

    `existing` makes no traces, and matches by text. A `correction` may change labels that have no rater.
    """

    uses: tuple[Use, ...] = ()
    rater: str | None = None
    respellings: Respellings = field(default_factory=dict)
    existing: bool = False
    correction: bool = False


@dataclass
class ImportPlan:
    """What an import would write. `additions` are assessments for traces that are stored already.

    `skipped` counts rows and `left_out` answers, by reason. `unnamed` counts the labels that would replace
    others, though neither names its rater. `withdrawn` counts stored answers whose column was misread, and
    `overruled` the traces on which an earlier import's final label outranks this file's labels.
    """

    file: str
    key: str
    content: str
    entries: list[FileEntry]
    answers: dict[str, ImportedAnswers]
    questions: list[Question]
    judges: dict[str, str] = field(default_factory=dict)
    traces: list[NewTrace] = field(default_factory=list)
    additions: list[tuple[TraceInfo, list[Assessment]]] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    versions: list[CopiedVersion] = field(default_factory=list)
    pools: dict[str, list[ScoredPool]] = field(default_factory=dict)
    cautions: tuple[str, ...] = ()
    unnamed: int = 0
    withdrawn: int = 0
    overruled: int = 0

    @property
    def problem(self) -> str | None:
        """Why it cannot be carried out, where choosing other values would help."""
        return next(filter(None, (answers.problem for answers in self.answers.values())), None)

    @property
    def rater_problem(self) -> str | None:
        if not self.unnamed:
            return None
        return (
            f"This file would change {counted(self.unnamed, 'label')} of an earlier one, "
            "and does not say who gave its labels."
        )

    @property
    def remarks(self) -> list[str]:
        """What a person should know besides the counts, in sentences."""
        replaced = self.counts()["replaced"]
        said = {
            f"Labels that replace the same rater's earlier answer: {replaced:,}.": replaced,
            f"Earlier answers taken back, because their column now has another role: {self.withdrawn:,}.": (
                self.withdrawn
            ),
            f"On {counted(self.overruled, 'trace')}, a final label from an earlier import overrules these "
            "labels. If it should not, undo that import.": self.overruled,
        }
        return [
            *(sentence for sentence, count in said.items() if count),
            *(f"Skipped {counted(count, 'row')} with {why}." for why, count in self.skipped.items()),
            *(f"Left out {counted(count, 'answer')} {why}." for why, count in self.left_out.items()),
            *self.cautions,
        ]

    def assessments(self) -> Iterator[Assessment]:
        for assessments in (
            *(trace.assessments for trace in self.traces),
            *(assessments for _, assessments in self.additions),
        ):
            yield from assessments

    def counts(self) -> Counter[str]:
        found = Counter(traces=len(self.traces), skipped=self.skipped.total())
        found.update(count_notes(list(self.assessments())))
        added = (assessment for _, assessments in self.additions for assessment in assessments)
        found["replaced"] = sum(
            1 for assessment in added if assessment.overrides and kind_of(assessment) == "labels"
        )
        return found


def plan_import(store: Store, table: Table, choices: Choices, progress: Progress = silent) -> ImportPlan:
    progress("Checking the rows", 0, 0)
    empty = 0
    questions: list[Question] = []
    versions: list[CopiedVersion] = []
    pools: dict[str, list[Any]] = {}
    if holds_whole_traces(table):
        entries, questions, versions, pools = read_whole_traces(table)
    else:
        mapping.check(table, choices.uses)
        _check_judge_names(store, [use for use in choices.uses if use not in table.declared])
        entries, empty = read_entries(table, choices.uses, choices.rater and checked_rater(choices.rater))
    if not entries:
        raise SamepageError("No row has a request or a reply in the chosen columns.")
    answers = read_answers(store, entries, choices.respellings)
    said = {entry.key: said_in(entry, answers) for entry in entries}
    content = digest(
        sorted(
            digest(key, [_gist(assessment) for assessment in assessments])
            for key, assessments in said.items()
        )
    )
    judges = _countable(store, answers, entries, questions)
    plan = ImportPlan(
        table.name, imports.key_for(store, content), content, entries, answers, questions, judges
    )
    plan.cautions = table.cautions
    plan.left_out += Counter(table.left_out) + Counter({NOT_SUBMITTED: sum(each.drafts for each in entries)})
    stored = match_by_id(store, entries, progress)
    for entry in namesakes(store, entries, stored):
        del stored[key := entry.key]
        set_apart(entry)
        said[entry.key] = said[key]
        stored |= match_by_id(store, [entry], silent)
    if choices.existing:
        stored |= match_by_text(store, [entry for entry in entries if entry.key not in stored], progress)
    if empty:
        plan.skipped["no request or reply"] = empty
    ids = {e.key: stored[e.key].trace_id if e.key in stored else trace_id_for(store, e.key) for e in entries}
    moved = {entry.case.trace_id: ids[entry.key] for entry in entries if entry.case.trace_id}
    plan.versions = [version.moved(moved) for version in versions]
    plan.pools = {name: load_pools(dumped, moved) for name, dumped in pools.items()}
    misread = merging.misread(
        [(trace_info, said[key]) for key, trace_info in stored.items()],
        [name for use in choices.uses for name in (use.column, leaf(use.column))],
        {each.key for each in imports.past_imports(store) if each.file == table.name},
    )
    live = registry.live_versions(store)
    reads = {name: version.definition.reads for name, version in live.items()}
    for entry in entries:
        trace_info = stored.get(entry.key)
        if step_id(entry.case.trace_id) and not (trace_info and step_id(trace_info.trace_id)):
            plan.skipped["a step of a trace that is not here (a JSON Lines export brings both)"] += 1
            continue
        _check_steps(entry, reads)
        if trace_info:
            wrong = misread.get(trace_info.trace_id, [])
            assessments = _new_assessments(plan, entry, said[entry.key], trace_info, moved)
            plan.unnamed += sum(
                bool(n.overrides) and UNNAMED in n.metadata for n in assessments if not choices.correction
            )
            plan.withdrawn += len(wrong)
            plan.overruled += not entry.assessments and merging.is_overruled(
                said[entry.key], trace_info, wrong
            )
            if assessments := [
                *assessments,
                *(merging.withdrawal(assessment, plan.key) for assessment in wrong),
            ]:
                plan.additions.append((trace_info, _marked(plan, assessments)))
            else:
                plan.skipped["nothing new"] += 1
        elif choices.existing or not (entry.has_content or entry.time_ms):
            plan.skipped["no matching trace"] += 1
        else:
            _check_storable(store, entry)
            assessments = _new_assessments(
                plan, entry, said[entry.key], TraceInfo(trace_id=ids[entry.key]), moved
            )
            plan.traces.append(_new_trace(plan, entry, assessments, ids[entry.key]))
    if not stored and not plan.traces:
        hint = " Steps come with their traces in a JSON Lines export." * any(map(step_id, moved))
        raise SamepageError(f"No row matches a trace of the experiment '{store.experiment_name}'.{hint}")
    return plan


def _check_steps(entry: FileEntry, reads: Mapping[str, Collection[Part]]) -> None:
    """A row about a step must not become a label on a whole trace, nor the other way round."""
    is_step = step_id(entry.case.trace_id) is not None
    for _, assessment in entry.answers:
        part = step_part(reads.get(assessment.name, ()))
        if part and not is_step and not assessment.is_expectation:
            raise SamepageError(
                f"'{assessment.name}' is asked of each {part}, but {entry.place.lower()} is about a whole "
                "trace. "
                "Give the step as its trace_id: TRACE_ID/SPAN_ID, or TRACE_ID/SPAN_ID/N for a passage."
            )
        if is_step and not part and assessment.name in reads:
            raise SamepageError(
                f"'{assessment.name}' is asked of whole traces, but {entry.place.lower()} is about a step."
            )


def _check_storable(store: Store, entry: FileEntry) -> None:
    case = entry.case
    if store.uri.startswith("http"):
        check_for_server([case.inputs, case.outputs], entry.place)
    if entry.attachments and databricks.trace_tables(store):
        raise SamepageError(f"{entry.place} has attachments, which a trace in Unity Catalog cannot hold.")
    request = case.inputs.values() if isinstance(case.inputs, dict) else ()
    if any(map(was_cut, (*request, case.outputs, *(passage.text for passage in case.passages or ())))):
        raise SamepageError(
            f"{entry.place} has text that was cut at Excel's limit. Import a CSV or JSON Lines export."
        )


def _check_judge_names(store: Store, uses: Sequence[Use]) -> None:
    """A label under a name that is nearly its judge's would be stored, and then never counted."""
    known = judge_names(store)
    names = [use.of for use in uses if use.role in ANSWER_ROLES]
    for name in (name for name in names if name not in known):
        if near := [
            other for other in (*known, *names) if other != name and spelling(other) == spelling(name)
        ]:
            raise SamepageError(f"'{name}' is nearly the judge '{near[0]}'. Write the name exactly so.")
        try:
            checked_name(name)
        except SamepageError as error:
            raise SamepageError(f"'{name[:120]}' cannot name a judge. {error}") from error


def said_in(entry: FileEntry, answers: dict[str, ImportedAnswers]) -> list[Assessment]:
    """The entry's assessments, with their values as they will be stored."""
    assessments = [
        assessment
        if assessment.is_expectation
        else replace(assessment, value=answers[assessment.name].value_of(assessment))
        for _, assessment in entry.answers
    ]
    return [*entry.assessments, *(assessment for assessment in assessments if assessment.value is not None)]


def _countable(
    store: Store, answers: dict[str, ImportedAnswers], entries: list[FileEntry], questions: list[Question]
) -> dict[str, str]:
    """What each name takes, for those whose answers make a scale, which is what the screens need."""
    values: dict[str, list[object]] = {}
    for assessment in (
        assessment for entry in entries for assessment in entry.assessments if _is_answer(assessment)
    ):
        values.setdefault(assessment.name, []).append(assessment.value)
    brought = {question.judge: question.scale for question in questions}
    scales = {
        name: settled_scale(store, name) or brought.get(name) or Scale.infer(given)
        for name, given in values.items()
    }
    scales |= {name: given.scale for name, given in answers.items()}
    return {name: scale.allowed for name, scale in scales.items() if scale}


def _is_answer(assessment: Assessment) -> bool:
    is_asked = not assessment.span_id or ON_STEP in assessment.metadata
    return is_asked and (
        kind_of(assessment) == "verdicts" or (kind_of(assessment) == "labels" and assessment.valid)
    )


def _new_trace(plan: ImportPlan, entry: FileEntry, assessments: list[Assessment], trace_id: str) -> NewTrace:
    return NewTrace(
        replace(entry.case, trace_id=trace_id),
        tuple(_marked(plan, assessments)),
        {**entry.tags, IMPORT_KEY: plan.key},
        entry.conversation,
        entry.time_ms,
        entry.spans,
        entry.attachments,
    )


def _new_assessments(
    plan: ImportPlan, entry: FileEntry, said: list[Assessment], trace: TraceInfo, trace_ids: Mapping[str, str]
) -> list[Assessment]:
    if entry.assessments:
        return merging.with_history(entry, trace, trace_ids)
    return merging.from_cells(said, trace, plan.key, {name: a.scale for name, a in plan.answers.items()})


def _marked(plan: ImportPlan, assessments: list[Assessment]) -> list[Assessment]:
    return [
        replace(
            assessment,
            metadata={k: v for k, v in assessment.metadata.items() if k != UNNAMED} | {IMPORT_KEY: plan.key},
        )
        for assessment in assessments
    ]


def _gist(assessment: Assessment) -> object:
    return (
        assessment.id,
        speaker_of(assessment),
        content_key(assessment.value),
        content_key(assessment.rationale),
    )
