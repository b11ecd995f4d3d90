"""Running a draft on the teach side, and how sure it is to raise the judge's agreement there."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judges.answer import Answer
from alignment.judges.definition import Definition
from alignment.optimizers.guidelines.drafts import Draft, Judged
from alignment.optimizers.interface import AskModel
from alignment.optimizers.score_cuts import ScoreCuts, bands_of, fit_cuts, score_in, verdict_at, with_cuts
from alignment.stats.estimate import Floats
from alignment.stats.kappa import Kappa
from alignment.stats.rows import ranks
from alignment.stats.wording import counted

CASES_CHECKED = 400

_FIRST_SCORED = 4  # A model that gives these no score is not asked for more.
_MOST_MISSING = 0.2  # Of verdicts, or of scores.
_FOLDS = 20
_RESAMPLES = 400
_STAGE = "Checking guidelines on the teach side"
_SCORING_STAGE = "Scoring the teach side from 0 to 100"

Answers = Mapping[str, Answer]  # By trace id.


class CheckFailed(SamepageError):
    """The error where too many of a check's calls failed for it to say whether a draft helps."""


@dataclass(frozen=True)
class DraftOutcome:
    """A draft and its `answers`. Under `cuts`, each one's value comes from cuts fitted on other groups.

    `raw_answers` are then the answers as the model gave them. Traces `left_out` count neither way.
    """

    draft: Draft
    answers: Answers
    raw_answers: Answers = field(default_factory=dict)
    cuts: ScoreCuts = ()
    left_out: frozenset[str] = frozenset()

    @property
    def scores(self) -> dict[str, float]:
        return _scores(self.raw_answers)


class DraftCheck:
    """The teach labels that drafts are tried on. A call that failed is never taken for a wrong verdict."""

    def __init__(self, scale: Scale, judged: Sequence[Judged], ask: AskModel) -> None:
        self.scale, self._ask = scale, ask
        self.cases = {case.trace_id: case for case in judged[:CASES_CHECKED]}
        self.before = {trace_id: case.answer for trace_id, case in self.cases.items()}
        self._calls = 0
        self._errors: list[str] = []

    @property
    def failures(self) -> str:
        """A sentence on the calls that failed, or nothing where none did."""
        if not self._errors:
            return ""
        [(cause, _)] = Counter(self._errors).most_common(1)
        return f"{len(self._errors):,} of {counted(self._calls, 'checking call')} failed. {cause}"

    def run(
        self, definition: Definition, trace_ids: Collection[str], stage: str = _STAGE
    ) -> dict[str, Answer]:
        """Return the answers on these traces, without the errors."""
        judge_inputs = [self.cases[trace_id].example.judge_input for trace_id in trace_ids]
        answers = self._ask(definition, self.scale, judge_inputs, stage) if judge_inputs else []
        self._calls += len(answers)
        self._errors += [answer.error for answer in answers if answer.error]
        return {key: answer for key, answer in zip(trace_ids, answers, strict=True) if not answer.error}

    def run_on_all(self, definition: Definition) -> dict[str, Answer]:
        """Return the answers, or raise `CheckFailed` where too many are errors."""
        if not (answers := self.run(definition, self.cases)):
            raise CheckFailed(f"The judge failed on every trace once it had guidelines. {self._errors[-1]}")
        if not is_enough(answers, self.cases):
            raise CheckFailed(f"Guidelines could not be checked: {self.failures}")
        return answers

    def scored(self, draft: Draft) -> DraftOutcome | None:
        """Return the draft with a score and cuts, or None where the scale or the model allows none."""
        if not bands_of(self.scale):
            return None
        scoring, trace_ids = with_cuts(draft.definition, self.scale, ()), list(self.cases)
        answers = self.run(scoring, trace_ids[:_FIRST_SCORED], _SCORING_STAGE)
        if _scores(answers):
            answers |= self.run(scoring, trace_ids[_FIRST_SCORED:], _SCORING_STAGE)
        return self.with_fitted_cuts(draft, answers) if is_enough(_scores(answers), self.cases) else None

    def with_fitted_cuts(self, draft: Draft, raw_answers: Answers) -> DraftOutcome:
        """Fit cuts to the scores in `raw_answers`. An answer without a score stands as it is."""
        scores, answers = _scores(raw_answers), dict(raw_answers)
        labels = {trace_id: self.cases[trace_id].example.value for trace_id in scores}
        commonest = [value for value, _ in Counter(labels.values()).most_common()]
        fold_of = {trace_id: group % _FOLDS for trace_id, group in self._groups(scores).items()}

        def fitted(without: int | None) -> ScoreCuts:
            rest = [trace_id for trace_id in scores if fold_of[trace_id] != without]
            return fit_cuts(self.scale, [scores[each] for each in rest], [labels[each] for each in rest])

        cuts = {fold: fitted(fold) for fold in set(fold_of.values())}
        for trace_id, fold in fold_of.items():
            raw = raw_answers[trace_id]
            value = verdict_at(self.scale, cuts[fold], scores[trace_id], raw.value, *commonest)
            answers[trace_id] = replace(raw, value=value)
        return DraftOutcome(draft, answers, raw_answers, fitted(None) if scores else ())

    def gains(self, before: Answers, after: Answers) -> dict[str, float]:
        """Return how much nearer to its label each verdict came, where that changed."""
        gains = {
            key: case.miss(self.scale, before[key].value) - case.miss(self.scale, after[key].value)
            for key, case in self.cases.items()
            if key in before and key in after
        }
        return {trace_id: gain for trace_id, gain in gains.items() if gain}

    def confidence(self, new: DraftOutcome, old: DraftOutcome | None = None) -> float:
        """Return the share of resamples of groups in which `new` has a higher kappa than `old`.

        Without `old`, it is compared with the original judge. No change counts as half.
        """
        before = old.answers if old else self.before
        groups = self._groups([each for each in new.answers if each in before and each not in new.left_out])
        truth = ranks(self.scale, [self.cases[each].example.value for each in groups])
        first, second = (
            ranks(self.scale, [answers[each].value for each in groups]) for answers in (before, new.answers)
        )
        if (first == second).all():
            return 0.5
        kappa, members = Kappa.over(self.scale, truth, first, second), np.array(list(groups.values()))
        count = members.max() + 1
        picks = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
        times_drawn = np.array([np.bincount(each, minlength=count) for each in picks])[:, members]

        def kappas(verdicts: Floats) -> Floats:
            """Kappa is undefined only where judge and experts give one and the same answer throughout."""
            sums = times_drawn @ kappa.terms(truth, verdicts)
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.where(sums[:, 1] > 0, kappa.value(sums), 1.0)

        return float(np.sign((kappas(second) - kappas(first)).round(9)).mean() + 1) / 2

    def _groups(self, trace_ids: Collection[str]) -> dict[str, int]:
        """Number the traces' groups from 0, in the check's own order."""
        groups = {key: case.example.group for key, case in self.cases.items() if key in trace_ids}
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups.values()))}
        return {trace_id: numbers[group] for trace_id, group in groups.items()}


def is_enough(got: Collection[str], asked: Collection[str]) -> bool:
    return len(got) >= len(asked) * (1 - _MOST_MISSING)


def _scores(answers: Answers) -> dict[str, float]:
    scores = {trace_id: score_in(answer.rationale) for trace_id, answer in answers.items()}
    return {trace_id: score for trace_id, score in scores.items() if score is not None}
