"""Cross-validation inside the teach side: each label is judged by a judge that learned from other groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from alignment.aligning.aligning import Learner, work_digest
from alignment.aligning.alignment_runs import PaidRun
from alignment.aligning.prompts import untaught_versions
from alignment.aligning.rows import has_model_labels, truth_of
from alignment.domain.digest import digest
from alignment.domain.evidence import Labelled
from alignment.domain.readiness import MIN_TEACH
from alignment.domain.scale import Scale, Value
from alignment.domain.taught_traces import Taught
from alignment.errors import SamepageError
from alignment.judges.answer import Answer
from alignment.judges.definition import Definition
from alignment.judges.models import address_of, with_model
from alignment.judges.parameters import sampling_of, with_parameters
from alignment.judges.rubric import rubric_gaps, with_rubric
from alignment.judging.judges import JudgeState, evidence_for
from alignment.judging.lineage import taught_to
from alignment.optimizers.interface import Asked
from alignment.stats.agreement import Agreement, measure
from alignment.stats.comparison import kappa_gain
from alignment.stats.estimate import Estimate
from alignment.store.connection import Store
from alignment.store.registry import Version
from alignment.store.traces import load_judge_inputs

FOLDS = 3
LEAST_LABELS = 30

Answers = Mapping[str, Answer]


@dataclass(frozen=True)
class Fold:
    """One round's labels. `taught` has its groups in random order, so any first part is a fair sample."""

    taught: list[Labelled]
    checked: list[Labelled]

    def first(self, share: float) -> list[Labelled]:
        return self.taught[: round(share * len(self.taught))]


@dataclass(frozen=True)
class Folds:
    """The teach labels of a cross-validation, and the `start` judge, which has learned from none of them."""

    judge: JudgeState
    start: Definition
    items: list[Labelled]

    @cached_property
    def folds(self) -> list[Fold]:
        from sklearn.model_selection import GroupKFold

        items = sorted(self.items, key=lambda item: digest("fold", item.group))
        folds = []
        for others, own in GroupKFold(FOLDS).split(items, groups=[item.group for item in items]):
            checked = [items[at] for at in own]
            asked = {item.trace.content.inputs for item in checked} - {None}
            taught = [items[at] for at in others if items[at].trace.content.inputs not in asked]
            folds.append(Fold(taught, checked))
        return folds

    @property
    def starts_live(self) -> bool:
        return self.start.digest == self.judge.require_live().definition.digest

    @property
    def is_model_labelled(self) -> bool:
        return has_model_labels(self.items)

    def answered_by_all(self, judges: Sequence[Answers]) -> list[Labelled]:
        return [
            item
            for item in self.items
            if all(item.trace_id in answers and not answers[item.trace_id].error for answers in judges)
        ]

    def agreement(self, items: Sequence[Labelled], answers: Answers) -> Agreement:
        return measure(self.judge.scale, truth_of(items), _verdicts(items, answers), _groups(items))

    def gain(self, items: Sequence[Labelled], before: Answers, after: Answers) -> Estimate | None:
        verdicts = _verdicts(items, before), _verdicts(items, after)
        return kappa_gain(self.judge.scale, truth_of(items), *verdicts, _groups(items))


@dataclass(frozen=True)
class StudyPlan:
    """The `learners` to cross-validate, each on these `shares` of the labels that a fold teaches."""

    assigned: Folds
    learners: list[Learner]
    shares: Sequence[float] = (1,)

    @property
    def starts(self) -> list[Definition]:
        return list({learner.start.digest: learner.start for learner in self.learners}.values())

    @property
    def digest(self) -> str:
        return work_digest(self.learners, self.assigned.items)


def start_version(store: Store, version: Version) -> Version:
    """Return the version that a study of `version` starts from.

    One that has learned from the teach side cannot be checked on it, so its untaught ancestor stands in.
    """
    definition = version.definition
    if definition.native or taught_to(store, definition) == Taught():
        return version
    untaught = untaught_versions(store, definition.name)
    ancestors = (each for each in reversed(untaught) if each.number < version.number)
    return next((each for each in ancestors if each.definition.reads == definition.reads), version)


def assign_folds(store: Store, judge: JudgeState) -> Folds:
    """Split into folds the teach labels that the starting version has not learned from."""
    live = judge.require_live()
    start, taught = live.definition, taught_to(store, live.definition)
    if (ancestor := start_version(store, live)) != live:
        start, taught = _like(ancestor.definition, live.definition), Taught()
        if not rubric_gaps(live.definition, judge.question):  # The ancestor may have an earlier rubric.
            start = with_rubric(start, judge.question)
    items = [item for item in evidence_for(store, judge).teach if not taught.covers(item.trace)]
    assigned = Folds(judge, start, items)
    if (count := len(items)) < LEAST_LABELS:
        unlearned = " that the judge has not learned from" * (taught != Taught())
        raise SamepageError(
            f"This needs {LEAST_LABELS} teach labels{unlearned}, and has {count}. "
            f"Label about {2 * (LEAST_LABELS - count)} more traces."
        )
    if len({item.value for item in items}) < 2:
        raise SamepageError("Every teach label gives the same answer, so no two judges can be told apart.")
    if len(set(_groups(items))) < FOLDS or min(len(fold.taught) for fold in assigned.folds) < MIN_TEACH:
        raise SamepageError("Too many teach traces share a group or a request. Label some unrelated ones.")
    return assigned


def _like(ancestor: Definition, live: Definition) -> Definition:
    """On the live version's model, parameters and scale."""
    if ancestor.model != live.model or address_of(ancestor) != address_of(live):
        ancestor = with_model(ancestor, live.model, address_of(live))
    # Aligning writes in the temperature of 0 at which the runner asks anyway.
    if {"temperature": 0, **sampling_of(ancestor)} != {"temperature": 0, **sampling_of(live)}:
        ancestor = with_parameters(ancestor, sampling_of(live))
    return replace(ancestor, value_type=live.value_type)


class CrossValidator:
    """A runner of judges on the folds, within one paid run. It loads no held-out trace."""

    def __init__(self, run: PaidRun, assigned: Folds) -> None:
        self._run, self._assigned = run, assigned

    def as_it_is(self, definition: Definition, title: str) -> Answers:
        """Return the judge's answers without teaching it. The live version's are stored on the traces."""
        return _mostly_answered(self._answers(definition, self._assigned.items, title))

    def timed(self, definition: Definition, count: int, title: str) -> Answers:
        """Ask about the first traces, even if they hold a verdict: that has neither its time nor tokens."""
        run, traces = self._run, [item.trace for item in self._assigned.items[:count]]
        judge_inputs = load_judge_inputs(run.store, traces, run.judge.reads)
        answers = run.log.ask(definition, run.judge.scale, judge_inputs, title)
        return {each.case.trace_id: answer for each, answer in zip(judge_inputs, answers, strict=True)}

    def aligned(self, learner: Learner, title: str, share: float = 1) -> Answers:
        run, answers = self._run, dict[str, Answer]()
        for number, fold in enumerate(self._assigned.folds, 1):
            stage = f"{title}, round {number} of {FOLDS}"
            ask = partial(self._ask, stage)
            lesson = learner.teach(run.store, run.judge, fold.first(share), ask, run.progress)
            answers |= self._answers(lesson.definition, fold.checked, f"{stage}: Checking the result")
        return _mostly_answered(answers)

    def _answers(self, definition: Definition, items: Sequence[Labelled], title: str) -> Answers:
        return self._run.log.answers(self._run.judge, definition, [item.trace for item in items], title)

    def _ask(
        self, title: str, definition: Definition, scale: Scale | None, judge_inputs: Asked, stage: str
    ) -> list[Answer]:
        return self._run.log.ask(definition, scale, judge_inputs, f"{title}: {stage}")


def _mostly_answered(answers: Answers) -> Answers:
    """Judges are compared where all have answered, so one that often fails would shrink every figure."""
    errors = [answer.error for answer in answers.values() if answer.error]
    if len(errors) > len(answers) / 5:
        raise SamepageError(f"It failed on {len(errors):,} of {len(answers):,} teach traces. {errors[0]}")
    return answers


def _verdicts(items: Sequence[Labelled], answers: Answers) -> list[Value]:
    return [answers[item.trace_id].value for item in items]


def _groups(items: Sequence[Labelled]) -> list[str]:
    return [item.group for item in items]
