"""How wide the gain's interval must be, for the looks and the candidates that there have really been.

An equal judge may be called better 5% of the time. Each of five candidates on one draw of labels gets a part
of that, and spends it as labels arrive (alpha spending, after Lan and DeMets). What no look used is kept.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from alignment.stats.estimate import Floats

# Most decisions are about the first candidate or the second.
FALSE_WINS_BY_CANDIDATE = (0.025, 0.008, 0.005, 0.004, 0.003)
AT_FIRST_LOOK = 0.4
# Without this, a first look at a handful of labels would leave nothing for the looks that can decide.
_LABELS_ADDED = 100
# Where nobody counts the looks, 99% at each keeps false wins below 5% over 25 of them (Pocock).
Z_UNCOUNTED = 2.576

_LEAST_GROWTH = 1.01
_POINTS = 200


@dataclass(frozen=True)
class Look:
    """The gain was shown on `n` labels, with this standard error."""

    n: int
    error: float


@dataclass(frozen=True)
class Looks:
    """A candidate's looks so far, and its place among the candidates on its draw of labels, from 1."""

    taken: tuple[Look, ...] = ()
    candidate: int = 1

    def z(self, now: Look) -> float:
        """Return how many standard errors the interval reaches each way. A repeated look costs nothing."""
        share = FALSE_WINS_BY_CANDIDATE[min(self.candidate, len(FALSE_WINS_BY_CANDIDATE)) - 1]
        return _boundaries((*_growing(self.taken, now.n), now), share).z


def confidence(z: float) -> float:
    return math.erf(z / math.sqrt(2))


def _growing(looks: Sequence[Look], below: int) -> list[Look]:
    growing: list[Look] = []
    for look in looks:
        if (growing[-1].n if growing else 0) < look.n < below:
            growing.append(look)
    return growing


@dataclass(frozen=True)
class _Boundary:
    """A look's critical value, and where an equal judge's statistic may be if it has never crossed one."""

    z: float
    spent: float
    points: Floats
    chances: Floats


@lru_cache(maxsize=256)
def _boundaries(looks: tuple[Look, ...], share: float) -> _Boundary:
    """The recursive integration of Armitage, McPherson and Rowe."""
    from scipy.optimize import brentq
    from scipy.special import ndtr

    now = looks[-1]
    spent = share * (1 - (1 - AT_FIRST_LOOK) * (looks[0].n + _LABELS_ADDED) / (now.n + _LABELS_ADDED))
    last, growth = _Boundary(0, 0, np.zeros(1), np.ones(1)), math.inf
    for end in range(1, len(looks)):  # In order, so that the cache keeps the recursion shallow.
        last, before = _boundaries(looks[:end], share), looks[end - 1]
        # Overstating what the new labels tell makes the looks less alike, which errs on the safe side.
        growth = max((before.error / max(now.error, 1e-9)) ** 2, now.n / before.n, _LEAST_GROWTH)
    centres, deviation = last.points / math.sqrt(growth), math.sqrt(1 - 1 / growth)
    z = brentq(lambda z: last.chances @ ndtr((centres - z) / deviation) - (spent - last.spent), 0, 10)
    edges = np.linspace(-4, z, _POINTS + 1)
    below = last.chances @ ndtr((edges - centres[:, None]) / deviation)
    return _Boundary(float(z), spent, (edges[1:] + edges[:-1]) / 2, np.diff(below))
