"""Aligns the embedded judge by fitting a linear head on the model's own output.

The head starts from the model's own probabilities and adds a ridge regression on its state, so few or
noisy labels move the judge little. How far to trust each ingredient follows from the marginal likelihood
of the labels (Rasmussen and Williams 2006, Gaussian Processes for Machine Learning, section 5.4).
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from alignment.domain.case import Case
from alignment.domain.digest import digest
from alignment.domain.scale import Kind, Scale, Value
from alignment.judges.definition import Definition
from alignment.judges.embedded.head import WEIGHT_TYPE, Head, as_probabilities, head_of, with_head
from alignment.judges.embedded.model import Floats
from alignment.judges.embedded.verdicts import ModelOutput, probabilities_of, read_cases, verdict_of
from alignment.optimizers.interface import Lesson, TeachExample
from alignment.progress import Progress
from alignment.stats.agreement import kappa_of

FOLDS = 10
MIN_GROUPS = 3

_TRUST = (0.0, 0.5, 1.0)  # In the model's own probabilities.
_STRENGTHS = (0.0, 0.16, 0.64, 2.56)  # Variance that one row of the state explains, over that of the noise.
_EVIDENCE_ROWS = 300  # Enough to choose among those; the cost is cubic.
_BALANCE = 0.75  # 0 weighs every label alike, 1 every value of the scale.
_USUAL_SOFTNESS = 0.35
_MAX_STRETCH = 2.0


def learn_head(
    original: Definition, scale: Scale, examples: Sequence[TeachExample], progress: Progress
) -> Lesson:
    """Return the judge with a new head, if that beats the bare model in cross-validation by group."""
    current = head_of(original, scale)
    examples = sorted(examples, key=lambda example: digest("head", example.trace_id))
    read = _features(original, scale, [example.judge_input.case for example in examples], progress)
    unread = len(examples) - len(read)
    remark = f" The model could not read {unread} of the {len(examples)} teach traces." if unread else ""
    truth = [examples[at].value for at in read]
    groups = [examples[at].group for at in read]

    def unchanged(why: str) -> Lesson:
        return Lesson(original, f"The judge is unchanged: {why}{remark}")

    if len(set(groups)) < MIN_GROUPS:
        return unchanged(f"it needs labels on at least {MIN_GROUPS} unrelated traces. Label more traces.")
    if len(set(truth)) < 2:
        answer = scale.caption(truth[0])
        return unchanged(f"every teach label is “{answer}”. Label some traces that deserve another answer.")

    features = np.array(list(read.values()))
    ranks = np.array([scale.rank(value) for value in truth])
    head, after = _fit_and_check(features, ranks, groups, scale, progress)
    before = probabilities_of(features, scale, None)
    old_error, new_error = (_brier_score(scale, ranks, chances) for chances in (before, after))
    old, new = ([verdict_of(row, scale) for row in chances] for chances in (before, after))
    # With two values or more in `truth`, kappa is defined.
    old_kappa, new_kappa = (cast(float, kappa_of(scale, truth, verdicts)) for verdicts in (old, new))
    check = f"In a check on the teach side, kappa went from {old_kappa:.2f} to {new_kappa:.2f}."
    # The two kappas are too noisy to choose by, above all on labels that were picked for being hard.
    if new_error >= old_error or new_kappa <= 0 or old in (new, truth):
        advice = "Label more traces, or try a stronger model."
        return unchanged(f"learning from {len(truth)} teach labels did not help reliably. {check} {advice}")
    if current and np.allclose(head.scores(features), current.scores(features), atol=1e-3):
        return unchanged("it has already learned from these same labels. Label more traces first.")
    if unseen := [scale.caption(value) for value in scale.values if value not in truth]:
        remark += f" No teach label is “{'” or “'.join(unseen)}”, so the judge will seldom say so."
    learned = f"It learned from {len(truth)} teach labels how to weigh the embedded model's answers."
    return Lesson(with_head(original, scale, head), f"{learned} {check}{remark}")


def refitted_probabilities(
    definition: Definition,
    scale: Scale,
    labelled: Sequence[tuple[Case, Value]],
    candidates: Sequence[Case],
    progress: Progress,
) -> list[tuple[float, ...]]:
    """Return each case's probabilities under a head fitted to the labels so far; () if it is unreadable.

    A case that this process has not read before costs a run of the model, so call it in the background.
    """
    taught = _features(definition, scale, [case for case, _ in labelled], progress)
    ranks = np.array([scale.rank(labelled[at][1]) for at in taught])
    head = head_of(definition, scale)
    if len(set(ranks)) > 1:
        head = _fit(np.array(list(taught.values())), ranks, scale)
    read = _features(definition, scale, candidates, progress)
    return [
        tuple(probabilities_of(read[at], scale, head).tolist()) if at in read else ()
        for at in range(len(candidates))
    ]


def _features(
    definition: Definition, scale: Scale, cases: Sequence[Case], progress: Progress
) -> dict[int, Floats]:
    """By index, for the cases that the model can read."""
    outputs = read_cases(definition, scale, cases, progress)
    return {at: output.features for at, output in outputs if isinstance(output, ModelOutput)}


def _brier_score(scale: Scale, ranks: NDArray[np.int_], probabilities: Floats) -> float:
    """On grades it is taken on cumulative probabilities, so a near miss costs less than a far one."""
    misses = probabilities - np.eye(len(scale.values))[ranks]
    if scale.kind is Kind.GRADES:
        return float((misses.cumsum(axis=1)[:, :-1] ** 2).mean())
    return float((misses**2).sum(axis=1).mean() / 2)


def _fit_and_check(
    features: Floats, ranks: NDArray[np.int_], groups: Sequence[str], scale: Scale, progress: Progress
) -> tuple[Head, Floats]:
    """The head, and each case's probabilities under a head that saw nothing of its group."""
    head = _fit(features, ranks, scale)
    scores = np.empty((len(ranks), len(head.bias)))
    folds = min(FOLDS, len(set(groups)))
    for fold, (fitted, checked) in enumerate(GroupKFold(folds).split(features, groups=groups)):
        progress("Checking the head", fold, folds)
        scores[checked] = _fit(features[fitted], ranks[fitted], scale).scores(features[checked])
    if scale.kind is Kind.GRADES:
        # A regression huddles around the mean, and would never give the highest or lowest grade.
        stretch = ranks.std() / max(scores.std(), ranks.std() / _MAX_STRETCH)
        shift = ranks.mean() * (1 - stretch)
        head = _rounded(head.weights * stretch, head.bias * stretch + shift, features)
        scores = scores * stretch + shift

    def surprise(softness: float) -> float:
        right = as_probabilities(scores, softness, scale)[np.arange(len(ranks)), ranks]
        return float(-np.log(right + 1e-6).sum())

    softness = float(minimize_scalar(surprise, bounds=(0.15, len(scale.values))).x)
    return replace(head, softness=softness), as_probabilities(scores, softness, scale)


def _fit(features: Floats, ranks: NDArray[np.int_], scale: Scale) -> Head:
    count = len(scale.values)
    if scale.kind is Kind.GRADES:
        coding, emphasis = np.arange(count, dtype=float)[:, None], np.ones(len(ranks))
    else:
        coding = np.eye(count)
        emphasis = np.maximum(coding[ranks].mean(axis=0), 0.1 / count)[ranks] ** -_BALANCE
        emphasis /= emphasis.mean()
    targets, own, state = coding[ranks], features[:, :count] @ coding, features[:, count:]
    width = state.shape[1] // 2
    unit = 1 / (np.maximum(state.std(axis=0), 1e-3) * np.sqrt(width))
    rows = slice(_EVIDENCE_ROWS)
    standard = (state[rows] - state.mean(axis=0)) * unit
    trust, *strengths = _weigh_ingredients(targets[rows], own[rows], standard, emphasis[rows])
    unit *= np.repeat(np.sqrt(strengths), width)
    ridge = Ridge().fit(state * unit, targets - trust * own, sample_weight=emphasis)
    return _rounded(
        np.hstack([trust * coding.T, np.atleast_2d(ridge.coef_) * unit]), ridge.intercept_, features
    )


def _weigh_ingredients(targets: Floats, own: Floats, state: Floats, emphasis: Floats) -> Floats:
    """The posterior mean of the trust and of the two strengths, with the noise's variance profiled out."""
    decoder, encoder = (half @ half.T for half in np.hsplit(state, 2))
    targets, own = targets - targets.mean(axis=0), own - own.mean(axis=0)
    options, evidence = [], []
    for first, second in product(_STRENGTHS, repeat=2):
        factor = cho_factor(1 + first * decoder + second * encoder + np.diag(1 / emphasis))
        for trust in _TRUST:
            rest = targets - trust * own
            misfit = (rest * cho_solve(factor, rest)).sum() + 1e-9
            options.append((trust, first, second))
            evidence.append(-np.log(np.diag(factor[0])).sum() - len(rest) / 2 * np.log(misfit))
    return np.asarray(softmax(evidence) @ np.array(options))


def _rounded(weights: Floats, bias: Floats, features: Floats) -> Head:
    """The head as it will be stored. The bias makes up for the rounding, on the average case."""
    stored = weights.astype(WEIGHT_TYPE).astype(float)
    return Head(stored, bias + (weights - stored) @ features.mean(axis=0), _USUAL_SOFTNESS, len(features))
