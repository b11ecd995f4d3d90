"""What a job is likely to use, before it starts. No model is called, and stored verdicts are left out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from statistics import fmean

from alignment.aligning.aligning import AlignmentPlan, Learner, plan_alignment
from alignment.aligning.alignment_runs import CONTEST, CURVE
from alignment.aligning.cross_validation import StudyPlan
from alignment.aligning.editing import Edit, apply_edit, plan_edit
from alignment.aligning.learning_curve import plan_curve
from alignment.aligning.trace_text_cache import cached_in_experiment
from alignment.aligning.try_several import TIMED_VERDICTS, plan_contest, plan_final
from alignment.aligning.workbench import teach_side
from alignment.domain.case import Part
from alignment.domain.evidence import Labelled
from alignment.domain.records import TraceRecord
from alignment.judges.builtin_as_prompt import restated
from alignment.judges.definition import Definition
from alignment.judges.usage import CHARS_A_TOKEN, NOTHING, Cap, Usage
from alignment.judging.judges import JudgeOrName, JudgeState, evidence_for, find_judge
from alignment.judging.lineage import ALIGNMENT
from alignment.judging.paying_once import AnswerLog
from alignment.judging.verdicts import key_of
from alignment.optimizers.case_text import chars_read
from alignment.optimizers.forecast import Calls, foresee, foresee_verdicts
from alignment.store import index, runs
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units
from alignment.store.traces import load_judge_inputs

_TRACES_SAMPLED = 20
_REPEATABLE = ("guidelines", "head")  # MLflow's optimizers sample afresh, so they ask new things each time.


def forecast_score(
    store: Store, name: JudgeOrName, *, all_traces: bool = False, retry_errors: bool = False
) -> Usage:
    """Forecast `score`: the live version's missing verdicts on the labelled traces, or on all."""
    store = store.for_reading()
    judge = find_judge(store, name)
    if all_traces:
        traces = judged_units(store, index.trace_infos(store), judge.reads)
    else:
        traces = [item.trace for item in evidence_for(store, judge).labelled]
    readable = [trace for trace in traces if not trace.lacks(judge.reads)]
    return _Forecaster(store, judge, readable).original(readable, retry_errors)


def forecast_alignment(
    store: Store,
    name: JudgeOrName,
    *,
    optimizer: str | None = None,
    reflection_model: str | None = None,
    embedding_model: str | None = None,
    model: str | None = None,
) -> Usage:
    """Forecast `align` with these options."""
    store = store.for_reading()
    plan = plan_alignment(store, name, optimizer, reflection_model, embedding_model, model)
    forecaster = _Forecaster(store, plan.judge, _traces(plan.teach))
    return forecaster.original(_traces(plan.for_original)) + forecaster.candidate(plan)


def forecast_edit(store: Store, name: JudgeOrName, edit: Edit, *, run_id: str | None = None) -> Usage:
    """Forecast `edit_prompt` with this edit."""
    store = store.for_reading()
    plan = plan_edit(store, name, edit, run_id)
    traces = _traces(plan.held_out)
    forecaster = _Forecaster(store, plan.judge, traces)
    return forecaster.original(traces) + forecaster.verdicts(plan.edited.lesson.definition, len(traces))


def forecast_try_edit(store: Store, name: JudgeOrName, edit: Edit, *, run_id: str | None = None) -> Usage:
    """Forecast `try_edit`: the teach-side verdicts that the edited judge and its parent lack."""
    store = store.for_reading()
    judge = find_judge(store, name)
    edited, traces = apply_edit(store, judge, edit, run_id), _traces(teach_side(store, judge))
    forecaster = _Forecaster(store, judge, traces)
    both = {each.digest: each for each in (edited.parent, edited.lesson.definition)}
    return sum((forecaster.missing(each, traces) for each in both.values()), NOTHING)


def forecast_several(
    store: Store,
    name: JudgeOrName,
    *,
    optimizers: Sequence[str] = (),
    models: Sequence[str] = (),
    reflection_model: str | None = None,
    embedding_model: str | None = None,
) -> Usage:
    """Forecast `try_several`, with the winner's alignment were the costliest contender to win."""
    store = store.for_reading()
    plan = plan_contest(store, name, optimizers, models, reflection_model, embedding_model)
    assigned = plan.assigned
    forecaster = _Forecaster(store, assigned.judge, _traces(assigned.items))
    stored, logged = forecaster.on_folds(plan)
    if stored is not None:
        logged += forecaster.verdicts(assigned.start, TIMED_VERDICTS)
    logged = forecaster.less_earlier(logged, CONTEST, plan.digest, plan.learners)
    finals = [plan_final(store, assigned.judge.name, learner) for learner in plan.learners]
    last = max(map(forecaster.candidate, finals), key=lambda usage: (usage.dollars or 0, usage.tokens))
    original = forecaster.original(_traces(finals[0].teach * (stored is not None) + finals[0].held_out))
    return original + logged + last


def forecast_curve(
    store: Store,
    name: JudgeOrName,
    *,
    optimizer: str | None = None,
    reflection_model: str | None = None,
    embedding_model: str | None = None,
) -> Usage:
    """Forecast `learning_curve` with these options."""
    store = store.for_reading()
    plan = plan_curve(store, name, optimizer, reflection_model, embedding_model)
    forecaster = _Forecaster(store, plan.assigned.judge, _traces(plan.assigned.items))
    stored, logged = forecaster.on_folds(plan)
    return (stored or NOTHING) + forecaster.less_earlier(logged, CURVE, plan.digest, plan.learners)


def forecast_verdicts(store: Store, judge: JudgeState, counts: Iterable[tuple[Definition, int]]) -> Usage:
    """Forecast this many verdicts of each of the judge's versions or candidates."""
    forecaster = _Forecaster(store, judge, _traces(evidence_for(store, judge).held_out))
    return sum((forecaster.verdicts(definition, count) for definition, count in counts), NOTHING)


def forecast_sentence(usage: Usage, cap: Cap) -> str:
    cap.require_prices(usage.unpriced)
    if not usage.calls:
        return "Forecast: no model calls, since the verdicts are stored."
    rounded = replace(usage, input_tokens=int(float(f"{usage.tokens:.2g}")), output_tokens=0)
    ending = "will likely stop it first" if cap.is_reached_by(usage) else "should be enough"
    return f"Forecast: about {rounded}." + (f" The cap of {cap} {ending}." if str(cap) else "")


class _Forecaster:
    """Takes the length of a case from a sample of `traces`."""

    def __init__(self, store: Store, judge: JudgeState, traces: Sequence[TraceRecord]) -> None:
        self._store, self._judge, self._live = store, judge, judge.require_live().definition
        sample = tuple(trace.trace_id for trace in traces[:_TRACES_SAMPLED])
        self._chars, self._passages = _case_size(store, sample, judge.reads)

    def verdicts(self, definition: Definition, count: int, added_tokens: int = 0) -> Usage:
        each = self._passages if definition.builtin == "RetrievalRelevance" else 1  # A call a passage.
        chars = round(self._chars / each) + added_tokens * CHARS_A_TOKEN
        return _priced(definition.model, foresee_verdicts(definition, round(count * each), chars))

    def original(self, traces: Sequence[TraceRecord], retry_errors: bool = False) -> Usage:
        return self.missing(self._live, traces, retry_errors)

    def missing(
        self, definition: Definition, traces: Sequence[TraceRecord], retry_errors: bool = False
    ) -> Usage:
        """Forecast the verdicts that have not been paid for. Traces that read the same share one."""
        answers = AnswerLog(self._store).known(definition, self._judge.scale, traces)
        paid = {trace_id for trace_id, answer in answers.items() if not (answer.error and retry_errors)}
        keys = {key_of(definition, trace) for trace in traces if trace.trace_id not in paid}
        return self.verdicts(definition, len(keys))

    def candidate(self, plan: AlignmentPlan) -> Usage:
        usage = self._learning(plan.learner, len(plan.teach), len(plan.held_out))
        if not plan.starts_live:
            usage += self.verdicts(plan.learner.start, len(plan.teach))
        return self.less_earlier(usage, ALIGNMENT, plan.digest, [plan.learner])

    def on_folds(self, plan: StudyPlan) -> tuple[Usage | None, Usage]:
        """The live version's verdicts, if it takes part, and all other calls."""
        assigned, starts = plan.assigned, {start.digest: start for start in plan.starts}
        stored = self.original(_traces(assigned.items)) if starts.pop(self._live.digest, None) else None
        parts = [self.verdicts(start, len(assigned.items)) for start in starts.values()]
        parts += [
            self._learning(learner, len(fold.first(share)), len(fold.checked))
            for learner, share, fold in product(plan.learners, plan.shares, assigned.folds)
        ]
        return stored, sum(parts, NOTHING)

    def less_earlier(self, usage: Usage, kind: str, digest: str, learners: Sequence[Learner]) -> Usage:
        """Without what earlier runs of the very same plan have kept."""
        same = [
            record
            for record in runs.find(self._store, kind, self._judge.name)
            if (record.tags.get("plan"), record.tags["original"]) == (digest, self._live.digest)
        ]
        if not (same and usage.calls and all(each.settings.optimizer in _REPEATABLE for each in learners)):
            return usage
        kept = sum(int(record.tags.get("kept", 0)) for record in same)
        if any(record.is_finished for record in same):
            return NOTHING
        left = max(usage.calls - kept, 1) / usage.calls
        calls, read, written = (
            round(left * n) for n in (usage.calls, usage.input_tokens, usage.output_tokens)
        )
        return Usage(calls, read, written, usage.dollars and left * usage.dollars, usage.unpriced)

    def _learning(self, learner: Learner, labels: int, checked: int) -> Usage:
        """Learning from `labels`, then the result's verdicts on `checked` traces."""
        start = restated(learner.start)
        found = foresee(learner.settings.optimizer, start, labels, self._chars)
        calls = (found.judge, found.reflection, found.embedding)
        return sum(map(_priced, learner.models, calls), self.verdicts(start, checked, found.added_tokens))


@cached_in_experiment
def _case_size(store: Store, trace_ids: tuple[str, ...], reads: frozenset[Part]) -> tuple[int, float]:
    """The mean number of characters that the judge reads, and of passages."""
    if not (judge_inputs := load_judge_inputs(store, trace_ids, reads)):
        return 0, 1
    chars = fmean(chars_read(each, reads) for each in judge_inputs)
    return round(chars), max(fmean(len(each.case.passages or ()) for each in judge_inputs), 1)


def _traces(items: Sequence[Labelled]) -> list[TraceRecord]:
    return [item.trace for item in items]


def _priced(model: str, calls: Calls) -> Usage:
    return Usage.of(model, calls.count, calls.input_tokens, calls.output_tokens)
