"""Trying an edit on the teach side. No held-out trace goes to a model, and no held-out label is used up."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from alignment.aligning.editing import Edit, Edited, apply_edit, with_head_refitted
from alignment.aligning.rows import Row
from alignment.aligning.teach_comparison import TeachComparison, compare_known
from alignment.aligning.trace_text_cache import cached_in_experiment
from alignment.domain.case import Case
from alignment.domain.evidence import Labelled
from alignment.domain.provenance import Origin
from alignment.domain.reader import preview, reply_text
from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.judges.usage import NO_CAP, Cap, Meter
from alignment.judging.drafts import DRAFT, DRAFT_FILE, PromptDraft
from alignment.judging.judges import JudgeOrName, JudgeState, evidence_for, find_judge
from alignment.judging.paying_once import AnswerLog
from alignment.judging.verdicts import key_of
from alignment.labeling.answer_status import awaits_answer
from alignment.labeling.lists import add_to_list
from alignment.labeling.saving import requeue
from alignment.progress import Progress, silent
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.traces import load_cases, load_judge_inputs

_FIRST_BATCH = 12  # Few, so that loading them does not hold up the first rows.
_MOST_IN_A_BATCH = 200
_REPLY_CHARS = 280
_STAGE = "Running it on the teach side"

_Both = tuple[Definition, Definition]  # The parent, and the edited judge.


@dataclass(frozen=True)
class Excerpt:
    """The start of a trace's request and reply, each on one line."""

    request: str
    reply: str


def try_edit(
    store: Store,
    name: JudgeOrName,
    edit: Edit,
    *,
    run_id: str | None = None,
    cap: Cap = NO_CAP,
    progress: Progress = silent,
) -> TeachComparison:
    """Edit a draft, a candidate or the live version, compare the two on the teach side, and keep it."""
    return TeachRun(store, name, edit, run_id).run(cap, progress)


def send_back(store: Store, name: JudgeOrName, trace_ids: Collection[str]) -> int:
    """Ask the experts again, blind, about these teach traces, and return how many there are.

    A held-out trace is refused: checking only the labels that a judge disputes would flatter it.
    """
    store = store.fresh()
    judge = find_judge(store, name)
    if others := set(trace_ids) - {item.trace_id for item in evidence_for(store, judge).teach}:
        raise SamepageError(f"Only labelled teach traces can be sent back, and {min(others)} is not one.")
    requeue(store, judge, trace_ids)
    add_to_list(store, judge, trace_ids, Origin.DISPUTED)
    return len(trace_ids)


def asked_again(store: Store, judge: JudgeState) -> set[str]:
    """Return the teach traces whose raters have been asked again, and have not yet answered."""
    return {i.trace_id for i in evidence_for(store, judge).teach if awaits_answer(i.trace, judge.question)}


@cached_in_experiment
def excerpts_of(store: Store, trace_ids: tuple[str, ...]) -> dict[str, Excerpt]:
    return {trace_id: _excerpt(case) for trace_id, case in load_cases(store, trace_ids).items()}


def _excerpt(case: Case) -> Excerpt:
    reply = "" if case.outputs is None else reply_text(case.outputs)
    return Excerpt(preview(case), reply[:_REPLY_CHARS] + "…" * (len(reply) > _REPLY_CHARS))


class TeachRun:
    """One run of `try_edit`. Other threads may read `so_far` and `excerpts` while it lasts."""

    def __init__(self, store: Store, name: JudgeOrName, edit: Edit, run_id: str | None) -> None:
        self.excerpts: dict[str, Excerpt] = {}
        self.so_far: Callable[[], TeachComparison | None] = lambda: None
        self._store, self._name, self._edit, self._run_id = store, name, edit, run_id
        self._errors: dict[str, str] = {}

    def run(self, cap: Cap, progress: Progress) -> TeachComparison:
        store = self._store.fresh()
        progress("Reading labels", 0, 0)
        judge = find_judge(store, self._name)
        edited, teach = apply_edit(store, judge, self._edit, self._run_id), teach_side(store, judge)
        parent, definition = edited.parent, edited.lesson.definition
        cap.require_prices([definition.model])
        tags = {
            "original": judge.require_live().definition.digest,
            "candidate": definition.digest,
            "parent": parent.digest,
        }
        title = f"Draft of {judge.name}"
        with runs.running(store, DRAFT, judge.name, title, tags, Meter(cap)) as record:
            log = AnswerLog(store, record, progress)
            lesson = with_head_refitted(store, judge, edited, teach, log.ask, progress)
            edited = replace(edited, lesson=lesson)
            both = parent, lesson.definition
            self.so_far = so_far = partial(compare_known, log, judge.scale, teach, both, self._errors)
            for batch in _batches(_mistakes_first(teach, so_far().rows)):
                self._ask(store, judge, both, batch, log)
            progress(_STAGE, len(teach), len(teach))
            found = so_far()
            if found.errors and not found.paired:
                raise SamepageError(f"The judge failed on every teach trace. {found.errors[0].error}")
            runs.write(store, record, DRAFT_FILE, self._draft(record.run_id, edited, teach, found))
            kappa = {"teach_kappa": found.after.kappa.value} if found.after.kappa else {}
            right = len(found.paired) - len(found.broken) - len(found.still_wrong)
            agreed = f"{right:,} of {len(found.paired):,}"
            runs.update(store, record, {"candidate": lesson.definition.digest, "agreed": agreed}, kappa)
        return replace(found, run_id=record.run_id)

    def _ask(
        self, store: Store, judge: JudgeState, both: _Both, batch: list[Labelled], log: AnswerLog
    ) -> None:
        places = {item.trace_id: place for place, item in enumerate(batch)}
        judge_inputs = load_judge_inputs(store, [item.trace for item in batch], judge.reads)
        judge_inputs.sort(key=lambda each: places[each.case.trace_id])
        self.excerpts |= {each.case.trace_id: _excerpt(each.case) for each in judge_inputs}
        self._errors |= dict.fromkeys(places.keys() - self.excerpts.keys(), "The trace was deleted.")
        for definition in {each.digest: each for each in both}.values():
            answers = log.ask(definition, judge.scale, judge_inputs, _STAGE)
            pairs = zip(judge_inputs, answers, strict=True)
            self._errors |= {each.case.trace_id: a.error for each, a in pairs if a.error}

    def _draft(
        self, run_id: str, edited: Edited, teach: Sequence[Labelled], found: TeachComparison
    ) -> PromptDraft:
        verdicts = {
            key_of(definition, item.trace): verdict
            for item, row in zip(teach, found.rows, strict=True)
            for definition, verdict in ((found.parent, row.original), (found.definition, row.aligned))
            if verdict
        }
        lesson = edited.lesson
        return PromptDraft(
            run_id,
            lesson.definition,
            edited.parent,
            self._run_id,
            edited.origin,
            lesson.summary,
            lesson.guidelines,
            verdicts,
            self._errors,
        )


def teach_side(store: Store, judge: JudgeState) -> list[Labelled]:
    if not (teach := evidence_for(store, judge).teach):
        raise SamepageError(f"'{judge.name}' has no labels on the teach side yet. Label some traces first.")
    return teach


def _mistakes_first(teach: Sequence[Labelled], rows: Sequence[Row]) -> list[Labelled]:
    """Those that lack a verdict: the parent's mistakes, then what it has not seen, then what it got right."""
    lacking = (row for row in rows if not (row.original and row.aligned))
    places = {row.trace_id: 2 * (row.original.value == row.value) if row.original else 1 for row in lacking}
    return sorted((item for item in teach if item.trace_id in places), key=lambda item: places[item.trace_id])


def _batches(items: list[Labelled]) -> Iterator[list[Labelled]]:
    start, size = 0, _FIRST_BATCH
    while batch := items[start : start + size]:
        yield batch
        start, size = start + size, min(4 * size, _MOST_IN_A_BATCH)
