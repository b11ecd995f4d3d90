"""What importing a file would write. Making a plan changes nothing."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from alignment.aligning.sampling import ScoredPool, load_pools
from alignment.data import merging
from alignment.data.counting import count_by_kind, kind_of
from alignment.data.matches import match_by_id, match_by_text, namesakes
from alignment.data.value_mapping import ImportedAnswers, Respellings, read_answers
from alignment.data.whole_traces import WholeTraces, holds_whole_traces, read_whole_traces, set_apart
from alignment.discovery.modes import checked_mode_name
from alignment.discovery.notes import key_of_note
from alignment.domain.case import Part, step_part
from alignment.domain.copied_version import CopiedVersion
from alignment.domain.digest import digest
from alignment.domain.open_question import OPEN_QUESTION
from alignment.domain.question import Question
from alignment.domain.records import IMPORT_KEY, Assessment, TraceInfo
from alignment.domain.scale import Scale, spelling
from alignment.domain.step_ids import step_id
from alignment.domain.steps import ON_STEP
from alignment.errors import SamepageError
from alignment.files import mapping
from alignment.files.entries import UNNAMED, FileEntry, author_of, content_key, read_entries
from alignment.files.limits import check_for_server
from alignment.files.roles import ANSWER_ROLES, Use
from alignment.files.spreadsheets import was_cut
from alignment.files.table import Table, leaf
from alignment.files.tools.table_builder import NOT_SUBMITTED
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
    `failure_modes` has the keys of the new notes in each mode.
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
    failure_modes: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    cautions: tuple[str, ...] = ()
    unnamed: int = 0
    withdrawn: int = 0
    overruled: int = 0

    @property
    def problem(self) -> str | None:
        """The reason why it cannot be carried out, where choosing other values would help."""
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
        """The sentences on what a person should know besides the counts."""
        counts = {
            "Labels that replace the same rater's earlier answer": self.counts()["replaced"],
            "Earlier answers taken back, because their column now has another role": self.withdrawn,
        }
        overruled = (
            f"On {counted(self.overruled, 'trace')}, a final label from an earlier import overrules these "
            "labels. If it should not, undo that import."
        )
        return [
            *(f"{what}: {count:,}." for what, count in counts.items() if count),
            *([overruled] if self.overruled else []),
            *(f"Skipped {counted(count, 'row')} with {why}." for why, count in self.skipped.items()),
            *(f"Left out {counted(count, 'answer')} {why}." for why, count in self.left_out.items()),
            *self.cautions,
        ]

    def assessments(self) -> Iterator[Assessment]:
        return chain(*(trace.assessments for trace in self.traces), *(new for _, new in self.additions))

    def counts(self) -> Counter[str]:
        """Count the "traces", "labels" and "verdicts", the rows "skipped" and the labels "replaced"."""
        replacing = (each for _, new in self.additions for each in new if each.overrides)
        replaced = sum(kind_of(each) == "labels" for each in replacing)
        others = Counter(traces=len(self.traces), skipped=self.skipped.total(), replaced=replaced)
        return others + count_by_kind(list(self.assessments()))


def plan_import(store: Store, table: Table, choices: Choices, progress: Progress = silent) -> ImportPlan:
    """Work out what importing the table would write, or raise with what is wrong with the file."""
    progress("Checking the rows", 0, 0)
    content, empty_rows = _read(store, table, choices)
    if not (entries := content.entries):
        raise SamepageError("No row has a request or a reply in the chosen columns.")
    answers = read_answers(store, entries, choices.respellings)
    given = {entry.key: assessments_in(entry, answers) for entry in entries}
    gist = digest(sorted(digest(key, list(map(_gist, each))) for key, each in given.items()))
    plan = ImportPlan(table.name, imports.key_for(store, gist), gist, entries, answers, content.questions)
    plan.judges, plan.cautions = _countable(store, plan), table.cautions
    plan.skipped += Counter({"no request or reply": empty_rows})
    plan.left_out += Counter(table.left_out) + Counter({NOT_SUBMITTED: sum(each.drafts for each in entries)})

    stored = match_by_id(store, entries, progress)
    for entry in namesakes(store, entries, stored):
        del stored[key := entry.key]
        set_apart(entry)
        given[entry.key] = given[key]
        stored |= match_by_id(store, [entry], silent)
    if choices.existing:
        stored |= match_by_text(store, [entry for entry in entries if entry.key not in stored], progress)
    traces = {e.key: stored.get(e.key) or TraceInfo(trace_id=trace_id_for(store, e.key)) for e in entries}
    moved = {entry.case.trace_id: traces[entry.key].trace_id for entry in entries if entry.case.trace_id}
    plan.versions = [version.moved(moved) for version in content.versions]
    plan.pools = {name: load_pools(dumped, moved) for name, dumped in content.pools.items()}

    misread = merging.misread(
        [(trace, given[key]) for key, trace in stored.items()],
        [name for use in choices.uses for name in (use.column, leaf(use.column))],
        {each.key for each in imports.past_imports(store) if each.file == table.name},
    )
    reads = {name: version.definition.reads for name, version in registry.live_versions(store).items()}
    scales = {name: each.scale for name, each in answers.items()}
    for entry in entries:
        trace, is_stored = traces[entry.key], entry.key in stored
        if step_id(entry.case.trace_id) and not step_id(trace.trace_id):
            plan.skipped["a step of a trace that is not here (a JSON Lines export brings both)"] += 1
            continue
        _check_steps(entry, reads)
        if not is_stored and (choices.existing or not (entry.has_content or entry.time_ms)):
            plan.skipped["no matching trace"] += 1
            continue
        if entry.assessments:
            new = merging.with_history(entry, trace, moved)
        else:
            new = merging.from_cells(given[entry.key], trace, plan.key, scales)
        _add_to_modes(plan, entry, trace.trace_id, new)
        if not is_stored:
            _check_storable(store, entry)
            plan.traces.append(_new_trace(plan, entry, new, trace.trace_id))
            continue
        wrong = misread.get(trace.trace_id, [])
        plan.unnamed += sum(
            UNNAMED in each.metadata for each in new if each.overrides and not choices.correction
        )
        plan.withdrawn += len(wrong)
        plan.overruled += not entry.assessments and merging.is_overruled(given[entry.key], trace, wrong)
        if new := [*new, *(merging.withdrawal(each, plan.key) for each in wrong)]:
            plan.additions.append((trace, _marked(plan, new)))
        else:
            plan.skipped["nothing new"] += 1
    if not stored and not plan.traces:
        hint = " Steps come with their traces in a JSON Lines export." * any(map(step_id, moved))
        raise SamepageError(f"No row matches a trace of the experiment '{store.experiment_name}'.{hint}")
    return plan


def _read(store: Store, table: Table, choices: Choices) -> tuple[WholeTraces, int]:
    """Return the file's traces, and how many of its rows hold none."""
    if holds_whole_traces(table):
        return read_whole_traces(table), 0
    mapping.check(table, choices.uses)
    _check_judge_names(store, [use for use in choices.uses if use not in table.declared])
    entries, empty_rows = read_entries(table, choices.uses, choices.rater and checked_rater(choices.rater))
    return WholeTraces(entries), empty_rows


def _add_to_modes(plan: ImportPlan, entry: FileEntry, trace_id: str, new: Sequence[Assessment]) -> None:
    """Plan to group the notes that are new here. Others stay in the modes that people have given them."""
    keys = {key_of_note(trace_id, each.source_id) for each in new if each.name == OPEN_QUESTION.judge}
    for name, raters in entry.failure_modes.items():
        if members := [key for rater in raters if (key := key_of_note(trace_id, rater)) in keys]:
            plan.failure_modes[checked_mode_name(name)] += members


def _check_steps(entry: FileEntry, reads: Mapping[str, Collection[Part]]) -> None:
    """Refuse a row about a step for a judge of whole traces, and the other way round."""
    is_step = step_id(entry.case.trace_id) is not None
    for _, assessment in entry.answers:
        part = step_part(reads.get(assessment.name, ()))
        if part and not is_step and not assessment.is_expectation:
            raise SamepageError(
                f"'{assessment.name}' is asked of each {part}, but {entry.place.lower()} is about a whole "
                "trace. Give the step as its trace_id: TRACE_ID/SPAN_ID, or TRACE_ID/SPAN_ID/N for a passage."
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
    """Refuse a name that is nearly a judge's. Its labels would be stored, and then never counted."""
    judges = judge_names(store)
    names = [use.of for use in uses if use.role in ANSWER_ROLES]
    for name in (name for name in names if name not in judges):
        if near := [each for each in (*judges, *names) if each != name and spelling(each) == spelling(name)]:
            raise SamepageError(f"'{name}' is nearly the judge '{near[0]}'. Write the name exactly so.")
        try:
            checked_name(name)
        except SamepageError as error:
            raise SamepageError(f"'{name[:120]}' cannot name a judge. {error}") from error


def assessments_in(entry: FileEntry, answers: dict[str, ImportedAnswers]) -> list[Assessment]:
    """Return the entry's assessments, with their values as they will be stored."""
    from_cells = (
        each if each.is_expectation else replace(each, value=answers[each.name].value_of(each))
        for _, each in entry.answers
    )
    return [*entry.assessments, *(each for each in from_cells if each.value is not None)]


def _countable(store: Store, plan: ImportPlan) -> dict[str, str]:
    """Return the answers that each name takes, for the names whose answers make a scale."""
    values = defaultdict(list)
    for entry in plan.entries:
        for assessment in filter(_is_answer, entry.assessments):
            values[assessment.name].append(assessment.value)
    brought = {question.judge: question.scale for question in plan.questions}
    scales = {
        name: settled_scale(store, name) or brought.get(name) or Scale.infer(given)
        for name, given in values.items()
    }
    scales |= {name: given.scale for name, given in plan.answers.items()}
    return {name: scale.allowed for name, scale in scales.items() if scale}


def _is_answer(assessment: Assessment) -> bool:
    kind, is_asked = kind_of(assessment), not assessment.span_id or ON_STEP in assessment.metadata
    return is_asked and (kind == "verdicts" or (kind == "labels" and assessment.valid))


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


def _marked(plan: ImportPlan, assessments: list[Assessment]) -> list[Assessment]:
    mark = {IMPORT_KEY: plan.key}
    return [
        replace(each, metadata={key: text for key, text in each.metadata.items() if key != UNNAMED} | mark)
        for each in assessments
    ]


def _gist(given: Assessment) -> object:
    return given.id, author_of(given), content_key(given.value), content_key(given.rationale)
