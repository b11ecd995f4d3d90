"""Figures in words, the same on screens, in commands and in reports."""

import re
from datetime import datetime

from alignment.stats.agreement import Agreement
from alignment.stats.alt_test import AltTest
from alignment.stats.comparison import SMALLEST_USEFUL_GAIN, Comparison, Finding, NoWorse
from alignment.stats.estimate import Estimate, Rate
from alignment.stats.false_passes import ToleranceStatus
from alignment.stats.noise import Noise
from alignment.stats.raters import Reliability
from alignment.stats.settling import MOST_WORTH_ASKING, is_too_small

UNDEFINED = "undefined"
_LARGE_GAIN = 0.25
_ALIGNED_NAMES = ("the original", "the aligned judge")


def percent(estimate: Estimate | None) -> str:
    return f"{estimate.value:.0%} ({estimate.low:.0%} to {estimate.high:.0%})" if estimate else UNDEFINED


def number(estimate: Estimate | None, sign: str = "") -> str:
    """Write an estimate with its interval. `sign` "+" writes a change."""
    if estimate is None:
        return UNDEFINED
    kind = "+.2f" if sign else "z.2f"  # Only a change keeps the sign of what rounds to zero.
    return f"{estimate.value:{kind}} ({estimate.low:{kind}} to {estimate.high:{kind}})"


def gain(estimate: Estimate | None, confidence: float = 0.99) -> str:
    """Write a gain in kappa. Its interval allows for repeated looks, so its level is named."""
    return number(estimate, "+").replace("(", f"({min(round(100 * confidence, 1), 99.9):g}% interval ")


def share(rate: Rate, noun: str = "trace") -> str:
    if rate.weighted:
        return f"{percent(rate.estimate)}, weighted, on {counted(rate.n, noun)}"
    if not rate.n:
        return f"{UNDEFINED} (no {noun}s)"
    return f"{rate.count:,} of {rate.n:,}, {percent(rate.estimate)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def labellers(is_model_labelled: bool) -> str:
    return "the model-labelled answers" if is_model_labelled else "the experts"


def finding_sentence(
    comparison: Comparison,
    is_model_labelled: bool,
    names: tuple[str, str] | None = None,
    noun: str = "trace",
    *,
    doubt: str | None = None,
    passes_more: bool = False,
) -> str:
    """Put the finding in words. Without `names`, the judges are an alignment's, on held-out labels.

    `doubt` says why none is claimed, and `passes_more` that false passes rose.
    """
    n, who, (old, new) = comparison.aligned.n, labellers(is_model_labelled), names or _ALIGNED_NAMES
    unit = noun if names else f"held-out {noun}"
    if not n:
        return f"No {unit}s have a label and both judges' verdicts, so {new} could not be measured."
    evidence = f"kappa gain {gain(comparison.kappa_gain, comparison.confidence)} on {counted(n, unit)}"
    if doubt:
        return f"It is not known whether {new} is better than {old}, because {doubt}: {evidence}."
    if comparison.finding is not Finding.INCONCLUSIVE:
        answer = f"{re.sub('^the ', 'The ', new)} agrees with {who} {comparison.finding} than {old}"
        before, after = comparison.original.false_pass, comparison.aligned.false_pass
        if passes_more and before.estimate and after.estimate:
            rise = f"{after.estimate.value:.0%}, up from {before.estimate.value:.0%}"
            rates = f"False passes went from {share(before, noun)} to {share(after, noun)}."
            return f"{answer}, but it passes more of the failures ({rise}): {evidence}. {rates}"
        return f"{answer}: {evidence}."
    unclear = f"It is not yet clear whether {new} is better than {old}: {evidence}."
    if comparison.kappa_gain is None:
        return f"{unclear} The labels and one judge give the same answer on every {noun}."
    if not (more := comparison.more_labels):
        return f"{unclear} The two gave the same verdict on every one."
    if is_too_small(comparison.kappa_gain):
        return f"{unclear} Any gain is below {SMALLEST_USEFUL_GAIN}, too small to be worth more labels."
    if more > MOST_WORTH_ASKING:
        many = f"{unclear} It would take about {more:,} more labels, more than so small a gain is worth."
        could_be_large = not names and comparison.kappa_gain.high > _LARGE_GAIN
        return many + " But it may be larger, which a first list of labels would show." * could_be_large
    where = ", drawn where the two judges differ," * (not names)
    return f"{unclear} About {more:,} more labels{where} would likely settle it."


def no_worse_sentence(found: NoWorse, name: str = "The aligned judge") -> str:
    """Say whether a judge loses no more kappa than the margin, which is enough for a cheaper one."""
    margin = f"the margin of {found.margin:g} in kappa"
    if found.standing is ToleranceStatus.MET:
        return f"{name} is no worse than the original, within {margin}."
    if found.standing is ToleranceStatus.MISSED:
        return f"{name} is worse than the original by more than {margin}."
    more = f" About {found.more_labels:,} more labels would likely tell." if found.more_labels else ""
    return f"It is not yet clear whether it is no worse than the original, within {margin}.{more}"


def waiting_sentence(count: int) -> str:
    """Say how many newer labels the judges have not been run on. Empty for none."""
    return f" Not scored yet: {counted(count, 'newer label')}." * bool(count)


def retired_sentence(count: int, *, are_shown: bool) -> str:
    if not count:
        return ""
    why = "this judge was made after their verdicts were opened, or they had tested five candidates"
    if are_shown:
        return (
            f"These figures are from {counted(count, 'retired label')} and may flatter it: {why}. "
            "Press Settle it to test it on fresh labels."
        )
    return f"It is measured on a fresh draw, without {counted(count, 'earlier held-out label')}: {why}."


def agreement_sentence(
    name: str, agreement: Agreement, is_model_labelled: bool, doubt: str | None = None, noun: str = "trace"
) -> str:
    """Put one judge's figures in words. With a `doubt`, it leads with that and claims nothing."""
    who, measured = labellers(is_model_labelled), counted(agreement.n, noun)
    kappa = number(agreement.kappa)
    if doubt:
        exact = f" and agreement {percent(agreement.accuracy)}" * bool(agreement.confusion)
        unknown = f"It is not known how well {name} agrees with {who}, because {doubt}"
        return f"{unknown}: kappa {kappa}{exact} on just the {measured} measured."
    if not agreement.confusion:  # Numbers seldom match exactly.
        off = number(agreement.mean_error)
        return f"Against {who}, {name} is off by {off} on average over {measured}: kappa {kappa}."
    return f"{name} agrees with {who} on {percent(agreement.accuracy)} of {measured}: kappa {kappa}."


def answer_and_evidence(headline: str) -> tuple[str, str]:
    """Split a headline in two, so that a screen can lead with the part in plain words."""
    answer, cut, evidence = headline.partition(": kappa ")
    return (f"{answer}.", f"Kappa {evidence}") if cut else (headline, "")


def raters_sentence(reliability: Reliability, noun: str = "trace") -> str:
    if not reliability.n:
        return f"No {noun} has two raters, so their agreement with each other is not known."
    shared = counted(reliability.n, f"shared {noun}")
    return f"The raters agree with each other at alpha {number(reliability.alpha)} on {shared}."


def noise_sentence(noise: Noise, noun: str = "trace") -> str:
    floor = UNDEFINED if noise.floor is None else f"{noise.floor:.2f}"
    return (
        f"Over {noise.runs} runs the verdict flipped on {share(noise.flips, noun)}. "
        f"On that many {noun}s, the smallest kappa gain worth claiming is {floor}."
    )


def alt_test_sentence(name: str, test: AltTest) -> str:
    won, answer = sum(each.won for each in test.contests), "can" if test.passed else "is not shown to"
    because = f", because {test.doubt}" if test.doubt else ""
    return (
        f"{name} {answer} stand in for a rater{because}: it kept up with {won} of {len(test.contests)} "
        f"(alt-test, epsilon {test.epsilon:g}; winning rate {test.winning_rate:.2f}, "
        f"advantage {test.advantage:.2f})."
    )


def moment(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000):%d %b %Y, %H:%M}"
