"""Editing what a judge has learned. The result is a candidate like any other, measured afresh."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from alignment.errors import SamepageError
from alignment.judges.definition import LEARNED_HEADING, Definition
from alignment.judges.restating import restated
from alignment.judges.usage import NO_CAP, Cap, Meter
from alignment.labels.evidence import Labelled
from alignment.labels.taught import Taught
from alignment.optimizers.learned import with_learned
from alignment.optimizers.lesson import Guideline, Lesson
from alignment.progress import Progress, silent
from alignment.stats.wording import counted
from alignment.store.connection import Store
from alignment.workflows.judging.judges import JudgeState, evidence_for, find_judge
from alignment.workflows.judging.lineage import ALIGNMENT
from alignment.workflows.teaching.adopting import is_between
from alignment.workflows.teaching.aligning import (
    fair_held_out,
    measure_candidate,
    score_original,
    with_retired,
)
from alignment.workflows.teaching.alignments import Alignment, stored_alignment
from alignment.workflows.teaching.draws import EDITED, off_limits, together
from alignment.workflows.teaching.paid_runs import paid_run
from alignment.workflows.teaching.prompts import Prompt, read_prompt

MAX_GUIDELINE_CHARS = 4000
MAX_ADDED = 100
REMOVED = "[…]"


@dataclass(frozen=True)
class Edit:
    """Guidelines and examples go by their numbers, from 1. `remove_trace_text` takes every example and
    quotation out."""

    reword: Mapping[int, str] = field(default_factory=dict)
    drop: Collection[int] = ()
    add: Sequence[str] = ()
    drop_examples: Collection[int] = ()
    remove_trace_text: bool = False


@dataclass(frozen=True)
class EditPlan:
    judge: JudgeState
    lesson: Lesson
    teach: list[Labelled]
    held_out: list[Labelled]
    taught: Taught


def edit_prompt(
    store: Store,
    name: str,
    edit: Edit,
    *,
    run_id: str | None = None,
    cap: Cap = NO_CAP,
    progress: Progress = silent,
) -> Alignment:
    """Edit the candidate of `run_id`, or the live version, and measure the result against the live one."""
    store = store.fresh()
    progress("Reading labels", 0, 0)
    plan = plan_edit(store, name, edit, run_id)
    cap.require_prices([plan.judge.require_live().definition.model, plan.lesson.definition.model])
    tags = {"optimizer": EDITED} | ({"edited_from": run_id} if run_id else {})
    with paid_run(store, ALIGNMENT, plan.judge, tags, Meter(cap), progress) as run:
        before = score_original(run, plan.held_out)
        return measure_candidate(run, plan.lesson, plan.teach, plan.held_out, plan.taught, before)


def why_not_editable(definition: Definition) -> str | None:
    if definition.is_embedded:
        return "The embedded model learns a small classifier, not guidelines. Its prompt holds no trace text."
    if definition.native:
        return f"'{definition.name}' holds a memory or code of its own, so edit it in MLflow."
    return None


def plan_edit(store: Store, name: str, edit: Edit, run_id: str | None = None) -> EditPlan:
    judge, prompt = find_judge(store, name), read_prompt(store, name, run_id)
    live = judge.require_live()
    if problem := why_not_editable(prompt.definition):
        raise SamepageError(problem)
    if run_id and not is_between(stored_alignment(store, run_id), live):
        raise SamepageError(f"Version {live.number} went live after that alignment. Edit that version.")
    lesson = edited(prompt, edit)
    if lesson.definition.instructions == restated(prompt.definition).instructions:
        raise SamepageError("This edit changes nothing.")
    same = restated(live.definition)
    if (lesson.definition.instructions, lesson.definition.model) == (same.instructions, same.model):
        raise SamepageError(f"This edit gives version {live.number} again, which is live already.")

    evidence = evidence_for(store, judge)
    traces = [item.trace for item in evidence.labelled]
    inherited = together(*(off_limits(store, each, traces) for each in (prompt.definition, live.definition)))
    taught = inherited.adding(item.trace for item in evidence.teach)  # The owner may have read any of them.
    taught = with_retired(store, judge, lesson.definition, taught, is_edit=True)
    return EditPlan(judge, lesson, evidence.teach, fair_held_out(judge, evidence, taught), taught)


def edited(prompt: Prompt, edit: Edit) -> Lesson:
    """A reworded guideline keeps its labels."""
    _check(prompt, edit)
    quotes = sorted((q.text for q in prompt.quotes if edit.remove_trace_text), key=len, reverse=True)

    def unquoted(text: str) -> str:
        for quote in quotes:
            text = text.replace(quote, REMOVED)
        return text

    kept = [
        replace(guideline, text=edit.reword.get(number, guideline.text))
        for number, guideline in enumerate(prompt.guidelines, 1)
        if number not in edit.drop
    ]
    guidelines = tuple(replace(g, text=unquoted(g.text)) for g in [*kept, *map(Guideline, edit.add)])
    examples = tuple(
        example
        for number, example in enumerate(prompt.examples, 1)
        if number not in edit.drop_examples and not edit.remove_trace_text
    )
    base = restated(prompt.definition)
    own, heading, learned = base.instructions.partition(LEARNED_HEADING)
    definition = replace(base, instructions=unquoted(own) + heading + learned)
    if (guidelines, examples) != (prompt.guidelines, prompt.examples):
        definition = with_learned(definition, guidelines, examples)
    changes = (
        ("reworded", len(edit.reword.keys() - edit.drop), "guideline"),
        ("dropped", len(prompt.guidelines) - len(kept), "guideline"),
        ("added", len(edit.add), "guideline"),
        ("removed", len(prompt.examples) - len(examples), "example"),
        ("removed", len(quotes), "quotation"),
    )
    done = ", ".join(f"{verb} {counted(count, noun)}" for verb, count, noun in changes if count)
    return Lesson(definition, f"Edited by hand: {done}.", guidelines, examples)


def _check(prompt: Prompt, edit: Edit) -> None:
    for noun, numbers, count in (
        ("guideline", {*edit.reword, *edit.drop}, len(prompt.guidelines)),
        ("example", set(edit.drop_examples), len(prompt.examples)),
    ):
        if unknown := sorted(numbers - set(range(1, count + 1))):
            raise SamepageError(f"There is no {noun} {unknown[0]}: the prompt has {counted(count, noun)}.")
    if isinstance(edit.add, str) or len(edit.add) > MAX_ADDED:
        raise SamepageError(f"Add a list of at most {MAX_ADDED} guidelines.")
    for text in (*edit.reword.values(), *edit.add):
        if not text.strip():
            raise SamepageError("A guideline is empty. Write it, or drop it.")
        if len(text) > MAX_GUIDELINE_CHARS:
            raise SamepageError(f"A guideline is longer than {MAX_GUIDELINE_CHARS:,} characters.")
