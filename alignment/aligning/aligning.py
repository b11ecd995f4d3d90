"""Aligning: learn a candidate on the teach side, and measure it on the held-out side. Nothing goes live."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from alignment.aligning.alignment_runs import PaidRun, paid_run
from alignment.aligning.alignments import (
    ALIGNMENT_FILE,
    Alignment,
    earlier_guidelines,
    finished_records,
    on_todays_labels,
    stored_alignment,
    used_up_groups,
)
from alignment.aligning.finding import Basis, compare_rows
from alignment.aligning.prompts import quotes_in
from alignment.aligning.retired_labels import (
    EDITED,
    is_retired,
    off_limits,
    opened_draws,
    retiring,
    seen_trace_ids,
    together,
)
from alignment.aligning.rows import Row, row_of
from alignment.domain.after_unblinding import room_notes
from alignment.domain.digest import digest
from alignment.domain.evidence import Evidence, Labelled
from alignment.domain.readiness import MIN_TEACH, teach_check
from alignment.domain.sides import Side
from alignment.domain.taught_traces import Taught
from alignment.domain.unit_nouns import unit_noun
from alignment.errors import SamepageError
from alignment.judges.answer import Answer
from alignment.judges.definition import Definition
from alignment.judges.models import describe_model
from alignment.judges.parameters_sent import as_measured
from alignment.judges.usage import NO_CAP, Cap, Meter
from alignment.judging.judges import JudgeOrName, JudgeState, check_runnable, evidence_for, find_judge
from alignment.judging.lineage import ALIGNMENT, TAUGHT_FILE
from alignment.judging.verdicts import stored_verdicts
from alignment.optimizers.catalog import Settings, choose, learn, on_model
from alignment.optimizers.interface import AskModel, Lesson, TeachExample
from alignment.optimizers.learned_text import with_sources
from alignment.progress import Progress, silent
from alignment.store import runs
from alignment.store.connection import Store


@dataclass(frozen=True)
class Learner:
    """An optimizer, and the judge that it starts from."""

    start: Definition
    settings: Settings

    @property
    def models(self) -> list[str]:
        named = (None, self.settings.reflection_model, self.settings.embedding_model)
        return [on_model(self.start, model).model for model in named]

    def teach(
        self, store: Store, judge: JudgeState, teach: Sequence[Labelled], ask: AskModel, progress: Progress
    ) -> Lesson:
        """Learn from these labels. Every call to a remote model goes through `ask`."""
        from alignment.optimizers.adapter import align_judge, curated_traces

        def run_optimizer(original: Definition, examples: Sequence[TeachExample]) -> Lesson:
            return learn(original, self.settings, judge.scale, examples, ask, progress)

        return align_judge(self.start, curated_traces(store, teach, judge.name, judge.reads), run_optimizer)


@dataclass(frozen=True)
class CandidatePlan:
    """The labels that may teach a candidate and measure it, and all that it then counts as `taught`."""

    judge: JudgeState
    teach: list[Labelled]
    held_out: list[Labelled]
    taught: Taught


@dataclass(frozen=True)
class AlignmentPlan(CandidatePlan):
    learner: Learner

    @property
    def starts_live(self) -> bool:
        return self.learner.start.digest == self.judge.require_live().definition.digest

    @property
    def for_original(self) -> list[Labelled]:
        return self.teach + self.held_out if self.starts_live else self.held_out

    @property
    def digest(self) -> str:
        return work_digest([self.learner], self.teach, [item.trace_id for item in self.held_out])


@dataclass(frozen=True)
class Request:
    """The options that `align` was given, kept so that it can be resumed."""

    optimizer: str | None
    reflection_model: str | None
    embedding_model: str | None
    model: str | None
    cap: Cap


REQUEST = "request"
_REQUEST = TypeAdapter(Request)


def align(
    store: Store,
    name: JudgeOrName,
    *,
    optimizer: str | None = None,
    reflection_model: str | None = None,
    embedding_model: str | None = None,
    model: str | None = None,
    cap: Cap = NO_CAP,
    progress: Progress = silent,
) -> Alignment:
    """Learn a candidate from the teach labels, and measure it beside the live judge on held-out ones.

    Nothing goes live. With `model`, the candidate runs on that model, and the live judge on its own.
    """
    store = store.fresh()
    progress("Reading labels", 0, 0)
    plan = plan_alignment(store, name, optimizer, reflection_model, embedding_model, model)
    cap.require_prices([plan.judge.require_live().definition.model, *plan.learner.models])
    request = _REQUEST.dump_json(Request(optimizer, reflection_model, embedding_model, model, cap)).decode()
    return carry_out(store, plan, Meter(cap), progress, {REQUEST: request})


def request_of(record: runs.Record) -> Request:
    return _REQUEST.validate_json(record.tags[REQUEST])


def job_key(store: Store, name: str) -> Hashable:
    return ALIGNMENT, store, name


def plan_alignment(
    store: Store,
    name: JudgeOrName,
    optimizer: str | None = None,
    reflection_model: str | None = None,
    embedding_model: str | None = None,
    model: str | None = None,
) -> AlignmentPlan:
    """Work out what `align` would learn from and measure on. Nothing is stored or sent to a model."""
    judge = find_judge(store, name)
    live = judge.require_live().definition
    start = moved_to(judge, live, model)
    learner = Learner(start, choose(start, optimizer, reflection_model, embedding_model))
    evidence = evidence_for(store, judge)
    if len(evidence.teach) < MIN_TEACH:
        check = teach_check(evidence, unit_noun(judge.reads))
        raise SamepageError(f"{check.finding} {check.advice}")
    taught = off_limits(store, live, [item.trace for item in evidence.labelled])
    taught = taught.adding(item.trace for item in evidence.teach)
    return AlignmentPlan(judge, evidence.teach, fair_held_out(judge, evidence, taught), taught, learner)


def moved_to(judge: JudgeState, definition: Definition, model: str | None) -> Definition:
    """Return the judge on this model. On the model that it has already, it keeps its parameters."""
    if not model or model == definition.model:
        return definition
    if definition.native:
        raise SamepageError(f"'{definition.name}' holds a memory or code of its own, so it keeps its model.")
    moved = on_model(definition, model)
    check_runnable(moved, judge.scale)
    return definition if moved.model == definition.model else moved


def fair_held_out(judge: JudgeState, evidence: Evidence, taught: Taught) -> list[Labelled]:
    """Return the held-out traces to measure a candidate on, ties included."""
    ties = [i for i in evidence.unresolved if i.side is Side.HELD_OUT and not i.trace.lacks(judge.reads)]
    return _fresh_else_retired(evidence.held_out + ties, taught)


def _fresh_else_retired(items: Sequence[Labelled], taught: Taught) -> list[Labelled]:
    fresh = [item for item in items if not taught.covers(item.trace)]
    if any(item.value is not None for item in fresh):
        return fresh
    return fresh + [item for item in items if is_retired(taught, item.trace)]


def with_retired(
    store: Store, judge: JudgeState, candidate: Definition, taught: Taught, *, is_edit: bool
) -> Taught:
    """Add to `taught` the held-out groups that are retired for a candidate made now.

    Those are the groups that other candidates have used up, and for an edit every opened draw.
    A candidate that has been measured before is no new one, and keeps the labels that it had.
    """
    traces = [item.trace for item in evidence_for(store, judge).labelled]
    if candidate.digest == judge.require_live().definition.digest:
        return taught
    if earlier := _measured_before(store, candidate):
        return together(taught, off_limits(store, earlier, traces))
    retired = used_up_groups(store, candidate)
    if is_edit:
        retired |= opened_draws(store, judge.name, traces)
    return retiring(taught, retired, traces)


def _measured_before(store: Store, candidate: Definition) -> Definition | None:
    """This candidate as an earlier alignment stored it: measuring adds the parameters that were sent."""
    for record in finished_records(store, candidate.name):
        if record.tags["candidate"] != record.tags["original"]:
            earlier = stored_alignment(store, record.run_id).candidate
            sent = {**earlier.inference_params, **candidate.inference_params}
            if replace(candidate, inference_params=sent).digest == earlier.digest:
                return earlier
    return None


def work_digest(learners: Sequence[Learner], teach: Sequence[Labelled], rest: object = None) -> str:
    """Return a digest that two runs share if they ask the same things."""
    return digest(
        [(each.start.digest, vars(each.settings)) for each in learners],
        [(i.trace_id, i.value, i.rationales, room_notes(i, learners[0].start.name)) for i in teach],
        rest,
    )


def carry_out(
    store: Store, plan: AlignmentPlan, meter: Meter, progress: Progress, tags: Mapping[str, str] | None = None
) -> Alignment:
    judge, start = plan.judge, plan.learner.start
    tags = {"optimizer": plan.learner.settings.optimizer, "plan": plan.digest, **(tags or {})}
    with paid_run(store, ALIGNMENT, judge, tags, meter, progress) as run:
        before = score_original(run, plan.for_original)
        lesson = plan.learner.teach(store, judge, plan.teach, run.log.ask, progress)
        if not plan.starts_live:
            is_moved = describe_model(start) != describe_model(judge.require_live().definition)
            afresh = "Taught afresh, without what the live version had learned."
            opening = f"Moved to {describe_model(start)}." if is_moved else afresh
            lesson = replace(lesson, summary=f"{opening} {lesson.summary}")
        return measure_candidate(run, lesson, plan, before)


def score_original(run: PaidRun, items: Sequence[Labelled]) -> dict[str, Answer]:
    """Return the live version's answers by trace id. It fails if none of them is a verdict."""
    before = run.log.live_answers(run.judge, [item.trace for item in items])
    if error := _only_error(before):
        raise SamepageError(f"The judge failed on every trace. {error}")
    return before


def _only_error(answers: Mapping[str, Answer]) -> str | None:
    """Return the first error, if every answer is one."""
    errors = [answer.error for answer in answers.values()]
    return errors[0] if errors and all(errors) else None


def measure_candidate(
    run: PaidRun, lesson: Lesson, plan: CandidatePlan, before: Mapping[str, Answer]
) -> Alignment:
    """Run the lesson's judge on the held-out traces, and store the alignment."""
    store, judge, record, live = run.store.fresh(), run.judge, run.record, run.judge.require_live()
    is_edit = record.tags["optimizer"] == EDITED
    taught = with_retired(store, judge, lesson.definition, plan.taught, is_edit=is_edit)
    teach, held_out = plan.teach, _fresh_else_retired(plan.held_out, taught)
    # An edit can quote any trace whose verdict people have read.
    quotable = taught.trace_ids | seen_trace_ids(store, judge.name) if is_edit else taught.trace_ids
    traces = [i.trace for i in held_out if i.trace_id in before and not before[i.trace_id].error]
    if earlier := _measured_before(store, lesson.definition):
        run.log.carry_over(earlier, lesson.definition, (item.trace for item in held_out))
    after = run.log.answers(judge, lesson.definition, traces, "Scoring the aligned judge on held-out traces")
    if error := _only_error(after):
        raise SamepageError(f"The aligned judge failed on every held-out trace. {error}")

    on_teach = stored_verdicts(judge, (item.trace for item in teach))
    before = {trace_id: Answer.of(verdict) for trace_id, verdict in on_teach.items()} | dict(before)
    rows = tuple(_row(item, before, after) for item in held_out)
    changed = lesson.definition.digest != live.definition.digest
    candidate = as_measured(lesson.definition, after.values()) if changed else live.definition
    if candidate.digest != lesson.definition.digest:  # Settling and scoring will ask by its new digest.
        run.log.carry_over(lesson.definition, candidate, (item.trace for item in (*teach, *held_out)))
    alignment = Alignment(
        run_id=record.run_id,
        time_ms=record.time_ms,
        question=judge.question,
        optimizer=record.tags["optimizer"],
        original_version=live.number,
        original=live.definition,
        candidate=candidate,
        summary=lesson.summary,
        guidelines=with_sources(lesson.guidelines, earlier_guidelines(store, judge.name)),
        teach_rows=tuple(_row(item, before, {}) for item in teach),
        rows=rows,
        comparison=compare_rows(judge.scale, (), Basis()),
        usage=run.meter.usage,
        examples=lesson.examples,
        rejected=lesson.rejected,
        scores=lesson.scores,
        quotes=quotes_in(store, lesson.definition, quotable),
    )
    alignment = on_todays_labels(store.fresh(), alignment, taught, {})
    runs.write(store, record, TAUGHT_FILE, taught)
    basis = Basis(is_retired=alignment.is_retired, noun=alignment.basis.noun)  # Pools have their own runs.
    runs.write(store, record, ALIGNMENT_FILE, replace(alignment, basis=basis))
    outcome = {"candidate": alignment.candidate.digest, "finding": alignment.comparison.finding}
    runs.update(store, record, outcome, _metrics(alignment))
    return alignment


def _row(item: Labelled, before: Mapping[str, Answer], after: Mapping[str, Answer]) -> Row:
    first, second = before.get(item.trace_id), after.get(item.trace_id)
    error = next((answer.error for answer in (first, second) if answer and answer.error), None)
    return row_of(item, first.verdict if first else None, second.verdict if second else None, error)


def _metrics(alignment: Alignment) -> dict[str, float]:
    """For MLflow's own list of runs."""
    comparison = alignment.comparison
    estimates = {
        "original_kappa": comparison.original.kappa,
        "aligned_kappa": comparison.aligned.kappa,
        "kappa_gain": comparison.kappa_gain,
    }
    metrics: dict[str, float] = {"taught": len(alignment.teach_rows), "held_out": comparison.aligned.n}
    for name, estimate in estimates.items():
        if estimate:
            metrics |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    return metrics
