"""Try several: optimizers and judge models compete inside the teach side. Only the winner is measured."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, median

from alignment.aligning.aligning import AlignmentPlan, Learner, carry_out, moved_to, plan_alignment
from alignment.aligning.alignment_runs import CONTEST, paid_run
from alignment.aligning.cross_validation import (
    Answers,
    CrossValidator,
    Folds,
    StudyPlan,
    assign_folds,
    start_version,
)
from alignment.domain.taught_traces import Taught
from alignment.errors import Cancelled, SamepageError
from alignment.judges.answer import Answer
from alignment.judges.definition import Definition
from alignment.judges.models import describe_model, require_key
from alignment.judges.usage import NO_CAP, NOTHING, Cap, CapReached, Meter, Usage, money
from alignment.judging.judges import JudgeOrName, find_judge
from alignment.judging.lineage import UNTAUGHT_START, taught_to
from alignment.optimizers.catalog import OPTIMIZERS, choose, optimizers_for
from alignment.progress import Progress, silent
from alignment.stats import wording
from alignment.stats.estimate import Estimate
from alignment.stats.wording import counted
from alignment.store import registry, runs
from alignment.store.connection import Store

MAX_MODELS = 8
MATCH_MARGIN = 0.1  # One judge matches another if its kappa is shown to be at most this much lower.
TIMED_VERDICTS = 5

_FILE = "contest.json"


@dataclass(frozen=True)
class ContestEntry:
    """A model with an optimizer, or with None as it is. `tokens`, `dollars` and `seconds` are a verdict's.

    `dollars` is None where the price is unknown. An entry with an `error` has no figures. `version` is the
    one whose prompt it starts from, where that is not the live version.
    """

    model: str
    optimizer: str | None
    n: int = 0
    accuracy: Estimate | None = None
    kappa: Estimate | None = None
    tokens: float | None = None
    dollars: float | None = None
    seconds: float | None = None
    error: str | None = None
    version: int | None = None

    @property
    def title(self) -> str:
        name = self.model.partition(":/")[2]
        if self.optimizer:
            return f"{name} with {self.optimizer}"
        return f"{name} as in version {self.version}" if self.version else f"{name} as it is"

    @property
    def cost_text(self) -> str:
        """The cost of 1,000 verdicts."""
        return "cost unknown" if self.dollars is None else money(1000 * self.dollars)

    @property
    def time_text(self) -> str:
        return "time unknown" if self.seconds is None else f"{self.seconds:.2f} s"


@dataclass(frozen=True)
class Contest:
    """The result of `try_several`. `alignment` is the run that measured the winner, which `usage` omits."""

    run_id: str
    time_ms: int
    entries: tuple[ContestEntry, ...]
    winner: ContestEntry
    sentence: str
    usage: Usage
    is_model_labelled: bool
    alignment: str | None = None

    def __repr__(self) -> str:
        return f"<Contest {self.run_id}: {self.winner.title} won. {self.sentence}>"

    @property
    def start_sentence(self) -> str:
        """The version that the contenders started from, in words. Empty for the live one."""
        version = self.winner.version
        return f"Every contender started from version {version}, not the live one." if version else ""


def try_several(
    store: Store,
    name: JudgeOrName,
    *,
    optimizers: Sequence[str] = (),
    models: Sequence[str] = (),
    reflection_model: str | None = None,
    embedding_model: str | None = None,
    cap: Cap = NO_CAP,
    progress: Progress = silent,
) -> Contest:
    """Compare each of `optimizers` on the judge's own model and on each of `models`, under one cap."""
    store = store.fresh()
    progress("Reading labels", 0, 0)
    plan = plan_contest(store, name, optimizers, models, reflection_model, embedding_model)
    cap.require_prices(model for learner in plan.learners for model in learner.models)
    assigned = plan.assigned
    with paid_run(store, CONTEST, assigned.judge, {"plan": plan.digest}, Meter(cap), progress) as run:
        contenders = _Contenders(assigned, CrossValidator(run, assigned))
        for start in plan.starts:
            contenders.enter(start, [each for each in plan.learners if each.start is start])
        entries = contenders.entries()
        winner = _winner(entries, contenders.gain)
        sentence, record, usage = _sentence(entries, contenders.gain), run.record, run.meter.usage
        contest = Contest(
            record.run_id, record.time_ms, entries, winner, sentence, usage, assigned.is_model_labelled
        )
        runs.write(store, record, _FILE, contest)
    learners = {(each.start.model, each.settings.optimizer): each for each in plan.learners}
    won = learners[winner.model, winner.optimizer or ""]
    store = store.fresh()
    contest = _beside_live(store, record, contest)
    tags = {UNTAUGHT_START: won.start.digest} if taught_to(store, won.start) == Taught() else {}
    final = plan_final(store, assigned.judge.name, won)
    alignment = carry_out(store, final, Meter(cap, run.meter.spent), progress, tags)
    runs.update(store, record, {"alignment": alignment.run_id})
    return replace(contest, alignment=alignment.run_id)


def last_contest(store: Store, name: str) -> Contest | None:
    record = next((record for record in runs.find(store, CONTEST, name) if record.is_finished), None)
    if record is None:
        return None
    contest = replace(runs.read(store, record, _FILE, Contest), alignment=record.tags.get("alignment"))
    return _beside_live(store, record, contest)


def _beside_live(store: Store, record: runs.Record, contest: Contest) -> Contest:
    """Name the version that the contenders started from, where another is live now."""
    versions = registry.versions(store, record.subject)
    then = {each.definition.digest: each for each in versions}.get(record.tags["original"])
    if then is None or (start := start_version(store, then)) == versions[-1]:
        return contest
    winner, *entries = (replace(each, version=start.number) for each in (contest.winner, *contest.entries))
    sentence = contest.sentence
    for stored, named in zip(contest.entries, entries, strict=True):
        sentence = sentence.replace(stored.title, named.title)
    return replace(contest, entries=tuple(entries), winner=winner, sentence=sentence)


def plan_contest(
    store: Store,
    name: JudgeOrName,
    optimizers: Sequence[str] = (),
    models: Sequence[str] = (),
    reflection_model: str | None = None,
    embedding_model: str | None = None,
) -> StudyPlan:
    """Pair each model with the `optimizers` that suit it, or else with its default one."""
    if isinstance(models, str) or len(models) > MAX_MODELS:
        raise SamepageError(f"Name a list of at most {MAX_MODELS} models.")
    assigned = assign_folds(store, find_judge(store, name))
    moved = (moved_to(assigned.judge, assigned.start, model) for model in (None, *models))
    starts = {each.model: each for each in moved}
    learners = []
    for start in starts.values():
        require_key(start)
        suited: list[str | None] = [each for each in optimizers_for(start) if each in optimizers]
        for optimizer in suited or [None]:
            learners.append(Learner(start, choose(start, optimizer, reflection_model, embedding_model)))
    used = {learner.settings.optimizer for learner in learners}
    if unused := [each for each in optimizers if each not in used]:
        raise SamepageError(
            f"'{unused[0]}' suits none of these models. The optimizers: {', '.join(OPTIMIZERS)}."
        )
    if len(learners) < 2:
        raise SamepageError("Name a further model or a second optimizer to compare.")
    return StudyPlan(assigned, learners)


def plan_final(store: Store, name: JudgeOrName, learner: Learner) -> AlignmentPlan:
    """Plan the alignment that follows if this learner wins. It starts where the contender did."""
    plan = plan_alignment(store, name, model=learner.start.model, **vars(learner.settings))
    return replace(plan, learner=learner)


class _Contenders:
    """The contenders' verdicts. One that fails is shown as failed, and the others go on."""

    def __init__(self, assigned: Folds, validator: CrossValidator) -> None:
        self._assigned, self._validator = assigned, validator
        self._entries: list[ContestEntry] = []
        self._answers: dict[tuple[str, str | None], Answers] = {}
        self._paid: dict[tuple[str, str | None], Answers] = {}

    def enter(self, start: Definition, learners: Sequence[Learner]) -> None:
        title, validator = describe_model(start), self._validator
        timed: dict[str, Answer] = {}

        def as_it_is() -> Answers:
            timed.update(validator.timed(start, TIMED_VERDICTS, f"Timing {title}"))
            how = "as it is" if self._assigned.starts_live else "untaught"
            return validator.as_it_is(start, f"Running {title} {how}")

        if self._attempt(ContestEntry(start.model, None), as_it_is, timed):
            for learner in learners:
                entry = ContestEntry(start.model, learner.settings.optimizer)
                self._attempt(entry, partial(validator.aligned, learner, entry.title), timed)

    def entries(self) -> tuple[ContestEntry, ...]:
        if not any(optimizer for _, optimizer in self._answers):
            failed = next(entry for entry in self._entries if entry.error)
            raise SamepageError(f"Nothing could be aligned. {failed.title}: {failed.error}")
        items, measured = self._assigned.answered_by_all(list(self._answers.values())), []
        for entry in self._entries:
            if not entry.error:
                found = self._assigned.agreement(items, self._answers[entry.model, entry.optimizer])
                entry = replace(self._costed(entry), n=found.n, accuracy=found.accuracy, kappa=found.kappa)
            measured.append(entry)
        return tuple(measured)

    def gain(self, before: ContestEntry, after: ContestEntry) -> Estimate | None:
        items = self._assigned.answered_by_all(list(self._answers.values()))
        return self._assigned.gain(items, *(self._answers[e.model, e.optimizer] for e in (before, after)))

    def _costed(self, entry: ContestEntry) -> ContestEntry:
        """On the traces that every contender paid for, or longer traces would pass for a dearer judge."""
        others, own = filter(None, self._paid.values()), self._paid[entry.model, entry.optimizer]
        if not (paid := [own[each] for each in sorted(set(own).intersection(*others) or own)]):
            return entry
        uses = [Usage.of(entry.model, 1, answer.input_tokens, answer.output_tokens) for answer in paid]
        dollars = sum(uses, NOTHING).dollars
        return replace(
            entry,
            tokens=fmean(use.tokens for use in uses),
            dollars=None if dollars is None else dollars / len(paid),
            seconds=median(answer.seconds for answer in paid),
        )

    def _attempt(self, entry: ContestEntry, work: Callable[[], Answers], timed: Answers) -> bool:
        try:
            answers = self._answers[entry.model, entry.optimizer] = work()
        except (Cancelled, CapReached):
            raise
        except SamepageError as error:
            self._entries.append(replace(entry, error=str(error)))
            return False
        given = {each: a if a.seconds else timed.get(each, a) for each, a in answers.items()}
        self._paid[entry.model, entry.optimizer] = {each: a for each, a in given.items() if a.seconds}
        self._entries.append(entry)
        return True


GainBetween = Callable[[ContestEntry, ContestEntry], Estimate | None]


def _winner(entries: Sequence[ContestEntry], gain: GainBetween) -> ContestEntry:
    """The best aligned entry, unless one on a cheaper model is shown to match it."""
    aligned = [entry for entry in entries if entry.optimizer and not entry.error]
    best = _best(aligned)
    cheaper = [entry for entry in _best_of_each(aligned) if _is_cheaper(entry, best)]
    return min((each for each in cheaper if _matches(gain(best, each))), key=_cost, default=best)


def _sentence(entries: Sequence[ContestEntry], gain: GainBetween) -> str:
    ran = [entry for entry in entries if not entry.error]
    leaders = _best_of_each(ran)
    are_priced = all(entry.dollars is not None for entry in leaders)
    dear = max(leaders, key=_cost) if are_priced else _best(leaders)
    others = _best_of_each([entry for entry in ran if entry.optimizer and entry.model != dear.model])
    labels = counted(dear.n, "teach label")
    if not others:
        best = _best(ran)
        second = _best([entry for entry in ran if entry != best])
        gap = gain(second, best)
        claim = "The labels show that" if gap and gap.low > 0 else "The labels cannot tell whether"
        claim += f" {best.title} beats {second.title}"
        return f"{claim}: kappa differs by {wording.gain(gap)} on {labels}."
    matching = [entry for entry in others if _matches(gain(dear, entry))]
    cheap = min(matching, key=_cost) if matching else _best(others)
    gap = gain(dear, cheap)
    one, other = cheap.title, dear.title
    if _is_cheaper(cheap, dear):
        one, other = f"the cheaper {one}", f"the dearer {other}"
    if matching:
        claim = f"Yes, {one} matches {other} to within {MATCH_MARGIN} of kappa"
    elif gap and gap.high < 0:
        claim = f"No, {one} falls short of {other}"
    else:
        claim = f"The labels cannot tell whether {one} matches {other}"
    unknown = "" if are_priced else "; which is cheaper is not known"
    return f"{claim}: kappa differs by {wording.gain(gap)} on {labels}{unknown}."


def _best(entries: Sequence[ContestEntry]) -> ContestEntry:
    return max(entries, key=lambda e: (e.kappa.value if e.kappa else -2, -_cost(e), -(e.tokens or 0)))


def _best_of_each(entries: Sequence[ContestEntry]) -> list[ContestEntry]:
    """One for each model."""
    models = dict.fromkeys(entry.model for entry in entries)
    return [_best([entry for entry in entries if entry.model == model]) for model in models]


def _matches(gap: Estimate | None) -> bool:
    return gap is not None and gap.low > -MATCH_MARGIN


def _cost(entry: ContestEntry) -> float:
    return math.inf if entry.dollars is None else entry.dollars


def _is_cheaper(entry: ContestEntry, than: ContestEntry) -> bool:
    return _cost(entry) < _cost(than) < math.inf
