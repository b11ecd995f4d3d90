"""Editing a judge's prompt. The result is a candidate like any other, measured afresh."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mlflow.exceptions import MlflowException

from alignment.aligning.aligning import (
    CandidatePlan,
    Learner,
    fair_held_out,
    measure_candidate,
    score_original,
    with_retired,
)
from alignment.aligning.alignment_runs import paid_run
from alignment.aligning.alignments import (
    Alignment,
    finished_record,
    finished_records,
    is_between,
    load_alignment,
    stored_alignment,
)
from alignment.aligning.finding import compare_rows
from alignment.aligning.prompts import Prompt, candidate_or_live, read_prompt
from alignment.aligning.retired_labels import EDITED, off_limits, together
from alignment.domain.evidence import Labelled
from alignment.errors import SamepageError
from alignment.judges.builtin_as_prompt import restated
from alignment.judges.convert import to_judge
from alignment.judges.definition import LEARNED_HEADING, VARIABLE, Definition
from alignment.judges.embedded.head import KEY as HEAD
from alignment.judges.rubric import with_rubric
from alignment.judges.usage import NO_CAP, Cap, Meter
from alignment.judging.drafts import DRAFT, ancestry, find_draft
from alignment.judging.judges import JudgeOrName, JudgeState, check_runnable, evidence_for, find_judge
from alignment.judging.lineage import ALIGNMENT
from alignment.optimizers.catalog import choose
from alignment.optimizers.interface import AskModel, Guideline, Lesson, Shown
from alignment.optimizers.learned_text import examples_in, guidelines_in, with_learned
from alignment.optimizers.score_cuts import cuts_of, with_cuts
from alignment.progress import Progress, silent
from alignment.stats.comparison import Comparison, Finding
from alignment.stats.wording import counted, gain
from alignment.store.connection import Store

MAX_GUIDELINE_CHARS = 4000
MAX_ADDED = 100
MAX_PROMPT_CHARS = 200_000
REMOVED = "[…]"
EDITED_FROM = "edited_from"  # The tag that names the alignment of the candidate that an edit came from.


@dataclass(frozen=True)
class Edit:
    """What to change in a prompt.

    `instructions` replace it whole. Guidelines and examples go by their numbers, from 1, and
    `remove_trace_text` takes every example and quotation out. `rubric` gives it the experts' question and
    guidance. With `cuts` it scores each trace from 0 to 100, and answers by them.
    """

    reword: Mapping[int, str] = field(default_factory=dict)
    drop: Collection[int] = ()
    add: Sequence[str] = ()
    drop_examples: Collection[int] = ()
    remove_trace_text: bool = False
    instructions: str | None = None
    rubric: bool = False
    cuts: Sequence[int] = ()

    @property
    def is_of_guidelines(self) -> bool:
        return bool(self.reword or self.drop or self.add or self.drop_examples or self.remove_trace_text)


@dataclass(frozen=True)
class Edited:
    """An edit's result. `origin` is the version or candidate that `parent` is, or was drafted from."""

    lesson: Lesson
    parent: Definition
    origin: Definition


@dataclass(frozen=True)
class EditPlan(CandidatePlan):
    edited: Edited


def edit_prompt(
    store: Store,
    name: JudgeOrName,
    edit: Edit,
    *,
    run_id: str | None = None,
    cap: Cap = NO_CAP,
    progress: Progress = silent,
) -> Alignment:
    """Edit the live version, or the candidate or draft of `run_id`, and measure it on the held-out side.

    With an empty `Edit`, a draft is measured as it is.
    """
    store = store.fresh()
    progress("Reading labels", 0, 0)
    plan = plan_edit(store, name, edit, run_id)
    cap.require_prices([plan.judge.require_live().definition.model, plan.edited.lesson.definition.model])
    tags = {"optimizer": EDITED} | _parentage(store, plan, run_id)
    with paid_run(store, ALIGNMENT, plan.judge, tags, Meter(cap), progress) as run:
        before = score_original(run, plan.held_out)
        lesson = with_head_refitted(store, plan.judge, plan.edited, plan.teach, run.log.ask, progress)
        return measure_candidate(run, lesson, plan, before)


def _parentage(store: Store, plan: EditPlan, run_id: str | None) -> dict[str, str]:
    """The tags that name the draft being measured, and the nearest ancestor that has been measured."""
    name, tags = plan.judge.name, {}
    line = ancestry(store, name, run_id)
    if plan.edited.lesson.definition == plan.edited.parent:
        tags[DRAFT] = line.pop(0)
    finished = finished_records(store, name)
    measured = (r.run_id for each in line for r in finished if each in (r.run_id, r.tags.get(DRAFT)))
    return tags | ({EDITED_FROM: nearest} if (nearest := next(measured, None)) else {})


def why_not_editable(definition: Definition, *, guidelines: bool = True) -> str | None:
    """Say why its `guidelines`, or else its prompt, cannot be edited. None where they can."""
    if definition.is_embedded and guidelines:
        return "The embedded model learns a small classifier, not guidelines. Its prompt holds no trace text."
    if definition.native:
        return f"'{definition.name}' holds a memory or code of its own, so edit it in MLflow."
    return None


def plan_edit(store: Store, name: JudgeOrName, edit: Edit, run_id: str | None = None) -> EditPlan:
    judge = find_judge(store, name)
    live, result = judge.require_live(), apply_edit(store, judge, edit, run_id)
    definition = result.lesson.definition
    if draft := find_draft(store, judge.name, run_id):
        if definition == result.parent:
            result = replace(result, lesson=replace(result.lesson, summary=draft.summary))
    elif run_id and not is_between(stored_alignment(store, run_id), live):
        raise SamepageError(f"Version {live.number} went live after that alignment. Edit that version.")
    elif definition == result.parent:
        raise SamepageError("This edit changes nothing.")
    same = restated(live.definition)
    if (restated(definition).instructions, definition.model) == (same.instructions, same.model):
        raise SamepageError(f"This edit gives version {live.number} again, which is live already.")

    evidence = evidence_for(store, judge)
    traces = [item.trace for item in evidence.labelled]
    inherited = together(*(off_limits(store, each, traces) for each in (result.origin, live.definition)))
    taught = inherited.adding(item.trace for item in evidence.teach)  # The owner may have read any of them.
    taught = with_retired(store, judge, definition, taught, is_edit=True)
    return EditPlan(judge, evidence.teach, fair_held_out(judge, evidence, taught), taught, result)


def apply_edit(store: Store, judge: JudgeState, edit: Edit, run_id: str | None) -> Edited:
    """Make the edit, calling no model. Where it changes nothing, the lesson's judge is the parent itself."""
    draft = find_draft(store, judge.name, run_id)
    parent = draft.definition if draft else candidate_or_live(store, judge.name, run_id)
    links = draft.guidelines if draft else ()
    if problem := why_not_editable(parent, guidelines=edit.is_of_guidelines or bool(edit.cuts)):
        raise SamepageError(problem)
    definition, done = restated(parent), []
    examples: tuple[Shown, ...] = ()
    if edit.is_of_guidelines:
        if edit.instructions is not None:
            raise SamepageError("Give either the whole prompt or changes to its guidelines, not both.")
        lesson = edited(read_prompt(store, judge, run_id), edit)
        definition, links, examples = lesson.definition, lesson.guidelines, lesson.examples
        done = [lesson.summary]
    elif edit.instructions is not None and edit.instructions.strip() != definition.instructions.strip():
        definition, done = _rewritten(definition, edit.instructions), ["Edited by hand: rewrote the prompt."]
    if edit.rubric:
        definition = with_rubric(definition, judge.question)
        done.append("Given the experts' question and guidance.")
    if cuts_of(definition) and not cuts_of(parent):  # A score that comes after the answer cannot decide it.
        definition = replace(definition, options={**definition.options, "generate_rationale_first": True})
    if edit.cuts:
        definition = with_cuts(definition, judge.scale, edit.cuts)
        done.append(f"Its score is cut at {' and '.join(map(str, edit.cuts))}.")
    if definition.instructions == restated(parent).instructions:
        definition, done = parent, ["Run as it was."]
    elif HEAD in definition.inference_params:  # It was fitted to the model's state under the old prompt.
        parameters = {key: value for key, value in definition.inference_params.items() if key != HEAD}
        definition = replace(definition, inference_params=parameters)
    check_runnable(definition, judge.scale)
    if edit.cuts or not edit.is_of_guidelines:
        linked = {each.text: each for each in links}
        links = tuple(linked.get(each.text, each) for each in guidelines_in(definition))
    shown = {each.text: each for each in examples}
    examples = tuple(shown.get(text, Shown(text, "")) for text in examples_in(definition))
    lesson = Lesson(definition, " ".join(done), links, examples)
    return Edited(lesson, parent, draft.origin if draft else parent)


def with_head_refitted(
    store: Store,
    judge: JudgeState,
    result: Edited,
    teach: Sequence[Labelled],
    ask: AskModel,
    progress: Progress,
) -> Lesson:
    """Return the edit's lesson. An embedded judge whose head the edit took away gets a new one."""
    lesson, start = result.lesson, result.lesson.definition
    if HEAD not in result.parent.inference_params or HEAD in start.inference_params:
        return lesson
    fitted = Learner(start, choose(start)).teach(store, judge, teach, ask, progress)
    return replace(lesson, definition=fitted.definition, summary=f"{lesson.summary} {fitted.summary}")


def _rewritten(definition: Definition, text: str) -> Definition:
    """The judge with this prompt, which may not read more of a trace than the experts were asked about."""
    if len(text) > MAX_PROMPT_CHARS:
        raise SamepageError(f"The prompt is longer than {MAX_PROMPT_CHARS:,} characters.")
    if not VARIABLE.search(text.partition(LEARNED_HEADING)[0]):
        wanted = " and ".join(dict.fromkeys(found[0] for found in VARIABLE.finditer(definition.instructions)))
        raise SamepageError(f"The prompt must say where the trace goes. It had {wanted}.")
    new = replace(definition, instructions=text)
    whole = replace(new, instructions=text.replace(LEARNED_HEADING, "\n"))
    if added := whole.reads - definition.reads:
        raise SamepageError(
            f"This prompt reads more than the labels were given for: {', '.join(sorted(added))}. Keep the "
            "lines with {{ … }} as they were, or create a new judge."
        )
    try:
        to_judge(new)
    except (MlflowException, ValueError) as error:
        raise SamepageError(f"MLflow refuses this prompt. {error}") from error
    return new


def edited(prompt: Prompt, edit: Edit) -> Lesson:
    """Apply an edit of guidelines and examples to the prompt. A reworded guideline keeps its labels."""
    _check(prompt, edit)
    quotes = sorted((q.text for q in prompt.quotes if edit.remove_trace_text), key=len, reverse=True)

    def unquoted(text: str) -> str:
        for quote in quotes:
            text = text.replace(quote, REMOVED)
        return text

    remaining = [
        replace(guideline, text=edit.reword.get(number, guideline.text))
        for number, guideline in enumerate(prompt.guidelines, 1)
        if number not in edit.drop
    ]
    guidelines = tuple(replace(g, text=unquoted(g.text)) for g in [*remaining, *map(Guideline, edit.add)])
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
        ("dropped", len(prompt.guidelines) - len(remaining), "guideline"),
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


_FINDINGS = {
    Finding.BETTER: "is better than",
    Finding.WORSE: "is worse than",
    Finding.INCONCLUSIVE: "is not shown to be better than",
}


@dataclass(frozen=True)
class AgainstParent:
    """An edit compared with its parent, which is the candidate of the alignment `run_id`."""

    run_id: str
    comparison: Comparison
    noun: str

    def __repr__(self) -> str:
        return f"<AgainstParent: {self.sentence}>"

    @property
    def sentence(self) -> str:
        found = self.comparison
        return (
            f"This edit {_FINDINGS[found.finding]} the candidate that it came from. It fixed {found.fixed:,} "
            f"and broke {found.broken:,} of {counted(found.aligned.n, f'held-out {self.noun}')}; "
            f"kappa changed by {gain(found.kappa_gain)}."
        )


def against_parent(store: Store, alignment: Alignment) -> AgainstParent | None:
    """Compare an edit with the measured candidate that it came from, on today's labels. Else return None.

    Its own finding is against the live version, which a harmful edit of a good candidate may still beat.
    """
    store = store.for_reading()
    run_id = finished_record(store, alignment.run_id).tags.get(EDITED_FROM, "")
    if all(each.run_id != run_id for each in finished_records(store)):
        return None
    parent = load_alignment(store, run_id)
    if parent.candidate.digest in (alignment.original.digest, alignment.candidate.digest):
        return None
    theirs = {row.trace_id: row.aligned for row in parent.rows}
    rows = [replace(row, original=theirs.get(row.trace_id)) for row in alignment.rows]
    # The noise, the looks and the pool's verdicts belong to the other pair.
    sampling = replace(alignment.basis.sampling, is_own=False)
    basis = replace(alignment.basis, noise=None, looks=None, sampling=sampling)
    return AgainstParent(run_id, compare_rows(alignment.question.scale, rows, basis), basis.noun)
