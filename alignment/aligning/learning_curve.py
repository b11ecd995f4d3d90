"""The learning curve: agreement on the teach side as the judge is taught more of it."""

from dataclasses import dataclass
from statistics import fmean

from alignment.aligning.aligning import Learner
from alignment.aligning.alignment_runs import CURVE, paid_run
from alignment.aligning.cross_validation import CrossValidator, StudyPlan, assign_folds
from alignment.domain.readiness import MIN_TEACH
from alignment.errors import SamepageError
from alignment.judges.usage import NO_CAP, Cap, Meter, Usage
from alignment.judging.judges import JudgeOrName, find_judge
from alignment.optimizers.catalog import choose
from alignment.progress import Progress, silent
from alignment.stats import wording
from alignment.stats.comparison import SMALLEST_USEFUL_GAIN, Finding, finding_of
from alignment.stats.estimate import Estimate
from alignment.stats.wording import counted
from alignment.store import runs
from alignment.store.connection import Store

_SHARES = (0.25, 0.5, 1.0)
_FILE = "curve.json"


@dataclass(frozen=True)
class CurvePoint:
    """The judge after `labels` labels, checked on `n` that it had not learned from."""

    labels: int
    n: int
    accuracy: Estimate | None
    kappa: Estimate | None


@dataclass(frozen=True)
class Curve:
    """A judge's agreement by the number of labels taught. `last_gain` is from their last doubling."""

    run_id: str
    time_ms: int
    optimizer: str
    points: tuple[CurvePoint, ...]
    last_gain: Estimate | None
    usage: Usage
    is_model_labelled: bool

    def __repr__(self) -> str:
        return f"<Curve {self.run_id}: {self.sentence}>"

    @property
    def sentence(self) -> str:
        gain, (before, after) = self.last_gain, self.points[-2:]
        if finding_of(gain) is Finding.BETTER:
            claim = "More labels are still helping"
        elif gain and gain.high < SMALLEST_USEFUL_GAIN:
            claim = "More labels have stopped helping"
        else:
            claim = "It is not yet clear whether more labels are helping"
        return (
            f"{claim}: from {before.labels:,} to {after.labels:,} labels, kappa changed by "
            f"{wording.gain(gain)}, checked on {counted(after.n, 'teach label')}."
        )


def learning_curve(
    store: Store,
    name: JudgeOrName,
    *,
    optimizer: str | None = None,
    reflection_model: str | None = None,
    embedding_model: str | None = None,
    cap: Cap = NO_CAP,
    progress: Progress = silent,
) -> Curve:
    """Teach the judge from more and more of the teach labels, and check it on the others."""
    store = store.fresh()
    progress("Reading labels", 0, 0)
    plan = plan_curve(store, name, optimizer, reflection_model, embedding_model)
    assigned, [learner] = plan.assigned, plan.learners
    cap.require_prices(learner.models)
    tags = {"optimizer": learner.settings.optimizer, "plan": plan.digest}
    with paid_run(store, CURVE, assigned.judge, tags, Meter(cap), progress) as run:
        validator = CrossValidator(run, assigned)
        by_labels = {0: validator.as_it_is(learner.start, "Running the judge untaught")}
        for share in plan.shares:
            labels = round(fmean(len(fold.first(share)) for fold in assigned.folds))
            by_labels[labels] = validator.aligned(learner, f"With {labels:,} labels", share)
        items = assigned.answered_by_all(list(by_labels.values()))
        figures = {labels: assigned.agreement(items, answers) for labels, answers in by_labels.items()}
        *_, half, whole = by_labels.values()
        curve = Curve(
            run.record.run_id,
            run.record.time_ms,
            learner.settings.optimizer,
            tuple(CurvePoint(labels, each.n, each.accuracy, each.kappa) for labels, each in figures.items()),
            assigned.gain(items, half, whole),
            run.meter.usage,
            assigned.is_model_labelled,
        )
        runs.write(store, run.record, _FILE, curve)
        return curve


def last_curve(store: Store, name: str) -> Curve | None:
    record = next((record for record in runs.find(store, CURVE, name) if record.is_finished), None)
    return runs.read(store, record, _FILE, Curve) if record else None


def plan_curve(
    store: Store,
    name: JudgeOrName,
    optimizer: str | None = None,
    reflection_model: str | None = None,
    embedding_model: str | None = None,
) -> StudyPlan:
    assigned = assign_folds(store, find_judge(store, name))
    shares = [
        share for share in _SHARES if all(len(fold.first(share)) >= MIN_TEACH for fold in assigned.folds)
    ]
    if len(shares) < 2:
        raise SamepageError("Too few teach traces are unrelated to each other to draw a curve. Label more.")
    settings = choose(assigned.start, optimizer, reflection_model, embedding_model)
    return StudyPlan(assigned, [Learner(assigned.start, settings)], shares)
