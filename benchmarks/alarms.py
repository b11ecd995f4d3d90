"""How often monitoring's four tests cry wolf, and how soon they notice a real change.

python -m benchmarks.alarms [SEED]

It fails if a setting has over one false alarm in 90 days, or misses a drop that `CLAIMED` says it catches.
"""

import sys
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.stats import binom

from alignment.monitoring.causes import LABELS_COMPARED, SPOT_CHECKS_A_DAY
from alignment.stats.judge_drift import AFTER_A_FALL, CLEARED, ROUTINE_LOOK, chance_of_rise
from alignment.stats.pass_rate_alarm import (
    BLOCK,
    DROP,
    ERRORS_MARGIN,
    WITHIN,
    Alarm,
    errors_alarm,
    verdicts_to_catch,
)

FALSE_ALARM_DAYS = 90
RATES = (0.95, 0.9, 0.85, 0.8, 0.7, 0.5)
STEADY_RUNS = {20: 4000, 100: 2000, 500: 1000}  # By verdicts a day.
DROP_RUNS = 4000
ERROR_RATES = (0.001, 0.02, 0.1, 0.2)
ERROR_RUNS = {20: 4000, 200: 2000, 2000: 400}  # By requests a day.
HELD_OUT = 100
LONG, SHORT = 2000, 300  # Steady verdicts before the drop.
# For those, by verdicts a day: the lowest pass rate from which nine drops in ten are caught in time.
CLAIMED = {LONG: {20: 0.5, 100: 0.85, 500: 0.9}, SHORT: {20: 0.8, 100: 0.95, 500: 0.95}}


def start(random, rate, runs):
    """Each run's alarm starts from the judge's verdicts on held-out traces."""
    latest = np.zeros((runs, len(Alarm().latest)), np.int16)
    return Alarm(random.binomial(HELD_OUT, rate, (runs, 1)), HELD_OUT, latest)


def step(random, alarm, rate, a_day):
    return alarm.after_block(random.binomial(BLOCK, rate, alarm.passes.shape).astype(np.int16), a_day)


def false_alarms(random, rate, a_day):
    """For each run, in 90 days."""
    alarm, count = start(random, rate, STEADY_RUNS[a_day]), 0
    for _ in range(FALSE_ALARM_DAYS * a_day // BLOCK):
        was_ringing, alarm = alarm.is_ringing, step(random, alarm, rate, a_day)
        count += alarm.is_ringing > was_ringing
    return count


def delays(random, rate, a_day, steady, runs, most):
    """The verdicts from a drop to the alarm, or just over `most`. Runs that were ringing are left out."""
    alarm = start(random, rate, runs)
    for _ in range(steady // BLOCK):
        alarm = step(random, alarm, rate, a_day)
    was_quiet, has_rung, waited = ~alarm.is_ringing, False, BLOCK
    for _ in range(most // BLOCK):
        alarm = step(random, alarm, rate - DROP, a_day)
        has_rung |= alarm.is_ringing
        waited += BLOCK * ~has_rung
    return waited[was_quiet]


def error_alerts(random, rates, a_day, runs):
    """For each block of requests, with its chance of an error: the runs in which the errors' alarm rang."""
    alarm = replace(errors_alarm(), latest=np.zeros((runs, len(Alarm().latest)), np.int16))
    for rate in rates:
        served = random.binomial(BLOCK, 1 - rate, (runs, 1)).astype(np.int16)
        was_ringing, alarm = alarm.is_ringing, alarm.after_block(served, a_day, ERRORS_MARGIN)
        yield alarm.is_ringing > was_ringing


def measure_errors(random):
    """Print the table of the errors' alarm, and give its most false alerts in 90 days."""
    print(
        "| Requests a day | Errors | False alerts | Requests to catch 10 points more, nine in ten | 50 more |"
    )
    most = 0
    for a_day, runs in ERROR_RUNS.items():
        for rate in ERROR_RATES:
            false = sum(
                error_alerts(random, [rate] * (FALSE_ALARM_DAYS * a_day // BLOCK), a_day, runs)
            ).mean()
            cells, most = [a_day, f"{rate:.1%}", f"{false:.3f}"], max(most, false)
            for rise in (DROP, 0.5):
                rates = [rate] * (LONG // BLOCK) + [rate + rise] * 200
                rang = np.array(list(error_alerts(random, rates, a_day, 500)))[LONG // BLOCK :]
                waited = BLOCK * (1 + (rang.cumsum(axis=0) == 0).sum(axis=0))
                cells.append(f"{slow:.0f}" if (slow := np.quantile(waited, 0.9)) <= 2000 else "over 2,000")
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    return most


def repeated(random, rate, a_day, runs):
    """The share of runs in which one drop, lasting 3,000 verdicts, rings more than once."""
    alarm, count = start(random, rate, runs), 0
    for block in range(-LONG // BLOCK, 3000 // BLOCK):
        was_ringing, alarm = alarm.is_ringing, step(random, alarm, rate - DROP * (block >= 0), a_day)
        count += (alarm.is_ringing > was_ringing) * (block >= 0)
    return (count > 1).mean()


@dataclass(frozen=True)
class KnownCusum:
    """A CUSUM that knows the pass rate, as a Markov chain (Brook and Evans).

    A pass takes its height `down`, a fail `up`, and it rings at `top`.
    """

    rate: float
    down: int
    up: int
    top: int

    @classmethod
    def spending_one_alarm(cls, rate, verdicts, down=20):
        up = round(down * np.log((1 - rate + DROP) / (1 - rate)) / np.log(rate / (rate - DROP)))
        top = bisect_left(
            range(100 * down), verdicts, 1, key=lambda top: cls(rate, down, up, top).run_length()
        )
        return cls(rate, down, up, top)

    def moves(self, rate):
        heights = np.arange(self.top)
        passing = np.full(self.top, rate), (heights, np.maximum(heights - self.down, 0))
        failing = sparse.eye_array(self.top, k=min(self.up, self.top)) * (1 - rate)
        return sparse.csr_array(passing, (self.top, self.top)) + failing

    def run_length(self):
        return spsolve((sparse.eye_array(self.top) - self.moves(self.rate)).tocsc(), np.ones(self.top))[0]

    def caught(self):
        def after(chances, rate, verdicts):
            moves = self.moves(rate).T
            for _ in range(verdicts):
                chances = moves @ chances
            return chances

        quiet = after(np.eye(1, self.top)[0], self.rate, LONG)
        return 1 - after(quiet / quiet.sum(), self.rate - DROP, WITHIN).sum()


def any_test(rate, verdicts):
    """A bound for every test. One false alarm in all leaves 300 verdicts their share of it, on average.

    At that level nothing beats Neyman and Pearson's test, which is even told when the drop would begin.
    """
    level = WITHIN / verdicts
    edge = binom.ppf(level, WITHIN, rate)
    at_edge = (level - binom.cdf(edge - 1, WITHIN, rate)) / binom.pmf(edge, WITHIN, rate)
    return binom.cdf(edge - 1, WITHIN, rate - DROP) + at_edge * binom.pmf(edge, WITHIN, rate - DROP)


def incidents(chances):
    """For each run, from a row of chances a day."""
    is_open, count = False, 0
    for chance in chances:
        was_open, is_open = is_open, (chance < ROUTINE_LOOK) | (is_open & (chance < CLEARED))
        count += is_open > was_open
    return count


def tabled_chance(*counts):
    """Few tables occur, and each is slow to test."""
    packed = np.ravel_multi_index(np.broadcast_arrays(*counts), [1024] * 4)
    tables, places = np.unique(packed, return_inverse=True)
    return np.nan_to_num(chance_of_rise(*np.unravel_index(tables, [1024] * 4)), nan=1)[places].reshape(
        packed.shape
    )


def judge_checks(random, runs, drift):
    """The judge passes 85%, and tosses a coin on 4%. After `drift` it fails that share more of all traces."""
    kind = random.random((runs, HELD_OUT))

    def ask(failed_too=0.0):
        return np.where(kind < 0.04, random.random(kind.shape) < 0.5, kind > 0.17 + failed_too)

    first = ask()
    noise = (ask() != first).sum(axis=1)
    changed = np.array([(ask(drift) != first).sum(axis=1) for _ in range(FALSE_ALARM_DAYS)])
    return tabled_chance(changed, HELD_OUT, noise, HELD_OUT)


def expert_checks(random, runs, stricter):
    """Experts pass 85%, and the judge errs on 20% of failures and 5% of passes. Then they pass fewer."""

    def counts(shape, now_failed):
        draw = random.random(shape)
        judged = random.random(shape) < np.where(draw < 0.85, 0.95, 0.2)
        passed = draw < 0.85 - now_failed
        return np.array([~passed & judged, ~passed, passed & ~judged, passed])

    before = counts((HELD_OUT, runs), 0).sum(axis=1)
    so_far = counts((FALSE_ALARM_DAYS * SPOT_CHECKS_A_DAY, runs), stricter).cumsum(axis=1)
    so_far[:, LABELS_COMPARED:] -= so_far[:, :-LABELS_COMPARED].copy()
    now = so_far[:, SPOT_CHECKS_A_DAY - 1 :: SPOT_CHECKS_A_DAY]
    return np.minimum(tabled_chance(*now[:2], *before[:2]), tabled_chance(*now[2:], *before[2:]))


def measure_setting(random, rate, a_day, other_alerts):
    """Print its row, and say whether it met what is claimed."""
    false, verdicts = false_alarms(random, rate, a_day), FALSE_ALARM_DAYS * a_day
    waits = {LONG: delays(random, rate, a_day, LONG, DROP_RUNS, 1000)}
    waits[SHORT] = delays(random, rate, a_day, SHORT, DROP_RUNS, WITHIN)
    caught = {steady: (each <= WITHIN).mean() for steady, each in waits.items()}
    ceilings = KnownCusum.spending_one_alarm(rate, verdicts).caught(), any_test(rate, verdicts)
    cells = (
        a_day,
        f"{rate:.0%}",
        f"{false.mean():.2f} ± {false.std() / len(false) ** 0.5:.2f}",
        *(f"{share:.1%}" for share in ((false <= 1).mean(), *caught.values(), *ceilings)),
        f"{np.quantile(waits[LONG], 0.9):.0f}",
        f"{verdicts_to_catch(rate, a_day, HELD_OUT + LONG):.0f}",
    )
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    is_quick = all(caught[steady] >= 0.9 for steady in CLAIMED if rate >= CLAIMED[steady][a_day])
    return is_quick and false.mean() + other_alerts <= 1


def main(seed=0):
    random = np.random.default_rng(int(seed))
    steady, drifted = judge_checks(random, 500, 0), judge_checks(random, 500, DROP)
    of_judge, of_experts = incidents(steady).mean(), incidents(expert_checks(random, 500, 0)).mean()
    print(f"Judge: {of_judge:.2f} false alerts in 90 days.")
    print(f"  Blamed for a ten-point fall: {(drifted[0] < AFTER_A_FALL).mean():.0%} when it is the cause,")
    print(f"  {(steady < AFTER_A_FALL).mean():.1%} when it is not.")
    print(f"Experts: {of_experts:.2f} false alerts in 90 days.")
    for stricter in (0.1, 0.3):
        found = incidents(expert_checks(random, 500, stricter)[:30]) > 0
        print(f"  {stricter * 100:.0f} points stricter: noticed within 30 days in {found.mean():.0%}.")

    print(f"One drop rings twice or more in {repeated(random, 0.8, 100, 2000):.1%} of runs.")
    others = of_judge + of_experts + measure_errors(np.random.default_rng([int(seed), 1]))
    print(f"The judge's, the experts' and the errors' tests add at most {others:.3f} false alerts.")

    print(
        "| A day | Pass rate | False alarms | At most one | Caught after 2,000 | After 300 | Known CUSUM "
        "| Any test | Verdicts for nine in ten | Forecast |"
    )
    settings = [(rate, a_day) for a_day in STEADY_RUNS for rate in RATES]
    if missed := [each for each in settings if not measure_setting(random, *each, others)]:
        sys.exit(f"A target was missed at these pass rates and verdicts a day: {missed}")


if __name__ == "__main__":
    main(*sys.argv[1:])
