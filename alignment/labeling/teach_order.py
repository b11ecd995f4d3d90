"""Which teach traces to label next. Held-out traces never come here: their order is fixed and random."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from alignment.domain.case import Case
from alignment.domain.reader import plain_text, reply_text
from alignment.domain.scale import Scale, Value
from alignment.domain.sides import place_in_order

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

Floats = NDArray[np.float64]

# What the replay in benchmarks/teach_order.py measures: choose BATCH of POOL candidates, label, repeat.
BATCH = 10
POOL = 200

NEGATIVE_SHARE = 0.3
VERDICT_SHARE = 0.2  # At least this share of the labels is on the judge's passes, and as many on its fails.
NEAR_DUPLICATE = 0.9  # Cosine similarity.

_TEXT_ENDS = 400  # Characters read from each end of a text.


@dataclass(frozen=True)
class TeachCandidate:
    """An unlabelled teach trace. `text` is its request and reply; `probabilities` follow the scale."""

    trace_id: str
    text: str
    verdict: Value | None = None
    probabilities: tuple[float, ...] = ()


@dataclass(frozen=True)
class LabelledText:
    """A teach trace that has a consensus, or None for one that is tied or handed out and not yet answered."""

    text: str
    value: Value | None
    verdict: Value | None = None


def next_to_teach(
    scale: Scale, candidates: Sequence[TeachCandidate], labelled: Sequence[LabelledText], count: int
) -> list[str]:
    """Return up to `count` trace ids, best first. Near-duplicates come only once nothing else is left."""
    pool = sorted(candidates, key=lambda candidate: place_in_order(candidate.trace_id))
    if not pool:
        return []
    vectors = _vectors([item.text for item in pool] + [item.text for item in labelled])
    likeness = (vectors @ vectors[len(pool) :].T).toarray()
    negative = _chance_of_negative(scale, pool, labelled, likeness)
    doubt = np.array([_doubt(scale, item, chance) for item, chance in zip(pool, negative, strict=True)])
    nearest = likeness[: len(pool)].max(axis=1, initial=0)

    outcomes = np.array([_outcome(scale, item.verdict) for item in pool])
    covered = [_outcome(scale, item.verdict) for item in labelled]
    answers = [float(scale.is_negative(item.value)) for item in labelled if item.value is not None]
    left = np.ones(len(pool), dtype=bool)
    chosen = []
    for _ in range(min(count, len(pool))):
        allowed = _narrow(left, nearest < NEAR_DUPLICATE)
        for outcome in (1, 0):
            if covered.count(outcome) < VERDICT_SHARE * len(covered):
                allowed = _narrow(allowed, outcomes == outcome)
        worth = doubt**2
        if scale.negatives and sum(answers) < NEGATIVE_SHARE * len(answers):
            worth = worth + 2 * negative
        best = int(np.where(allowed, worth * (1 - nearest), -np.inf).argmax())
        chosen.append(pool[best].trace_id)
        left[best] = False
        covered.append(outcomes[best])
        answers.append(negative[best])
        nearest = np.maximum(nearest, vectors[: len(pool)] @ vectors[best].toarray()[0])
    return chosen


def text_of(case: Case) -> str:
    """Return the request and the reply as plain text."""
    return f"{plain_text(case.inputs)}\n{reply_text(case.outputs)}"


def text_ends(text: str) -> str:
    """Return the two ends of a long text, which are all that is compared."""
    return text if len(text) <= 2 * _TEXT_ENDS else f"{text[:_TEXT_ENDS]} {text[-_TEXT_ENDS:]}"


def _narrow(allowed: NDArray[np.bool_], wanted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return allowed & wanted if (allowed & wanted).any() else allowed


def _outcome(scale: Scale, value: Value | None) -> int:
    """1 for a fail, 0 for a pass, -1 for no answer."""
    return -1 if value is None else int(scale.is_negative(value))


def _vectors(texts: list[str]) -> "csr_matrix":
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

    # Chinese and Japanese have no spaces, so each of their characters counts as a word.
    words = HashingVectorizer(
        token_pattern=r"[^\W\u3040-\u9fff]+|\w", n_features=2**16, binary=True, norm=None
    )
    return TfidfTransformer().fit_transform(words.transform(map(text_ends, texts)))


def _chance_of_negative(
    scale: Scale, pool: Sequence[TeachCandidate], labelled: Sequence[LabelledText], likeness: Floats
) -> Floats:
    """The given probability, else the share of negatives under the same verdict, moved by like texts."""
    truth = np.array([_outcome(scale, item.value) for item in labelled], dtype=int)
    verdicts = [item.verdict for item in pool] + [item.verdict for item in labelled]
    outcomes = np.array([_outcome(scale, verdict) for verdict in verdicts])
    answered = np.flatnonzero(truth >= 0)
    chance = np.empty(len(outcomes))
    for outcome, guess in ((1, 0.7), (0, 0.2), (-1, 0.3)):
        seen = truth[answered][outcomes[len(pool) + answered] == outcome]
        chance[outcomes == outcome] = (seen.sum() + 4 * guess) / (len(seen) + 4)
    # Kernel ridge regression on what the verdicts leave unexplained.
    among = likeness[len(pool) + answered][:, answered] + 0.5 * np.eye(len(answered))
    pull = np.linalg.solve(among, truth[answered] - chance[len(pool) + answered])
    chance = np.clip(chance[: len(pool)] + likeness[: len(pool), answered] @ pull, 0.02, 0.98)
    negatives = [scale.values.index(value) for value in scale.negatives]
    for at, item in enumerate(pool):
        if item.probabilities:
            chance[at] = sum(item.probabilities[place] for place in negatives)
    return chance


def _doubt(scale: Scale, candidate: TeachCandidate, negative: float) -> float:
    """From 0 to 1, which is a toss-up between the two likeliest answers."""
    if candidate.probabilities:
        second, first = sorted(candidate.probabilities)[-2:]
        return 1 - (first - second)
    return 1 - abs(2 * negative - 1) if scale.negatives else 1
