"""Whether a judge's labels are enough to align it and to measure the result."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from alignment.domain.evidence import Evidence, Labelled
from alignment.domain.scale import Scale, Value
from alignment.domain.verdict import Verdict

MIN_TEACH = 10
GOOD_TEACH = 50
GOOD_HELD_OUT = 50
GOOD_HELD_OUT_FAILURES = 10
NEGATIVE_SHARE = 0.3
LEAST_MINORITY_SHARE = 0.2  # "About 30%" is met from here.
LEAST_OF_EACH_VERDICT = 3
LEAST_RATIONALE_WORDS = 3
MOST_REPEATS = 2


class ReadinessStatus(StrEnum):
    MET = "met"
    ADVISED = "advised"
    BLOCKS = "blocks"


@dataclass(frozen=True)
class ReadinessCheck:
    """One item of the checklist.

    `title` is true whether or not it is met; `advice` says what to do if not.
    """

    key: str
    title: str
    status: ReadinessStatus
    finding: str
    advice: str = ""


def check(key: str, title: str, is_met: bool, finding: str, advice: str) -> ReadinessCheck:
    if is_met:
        return ReadinessCheck(key, title, ReadinessStatus.MET, finding)
    return ReadinessCheck(key, title, ReadinessStatus.ADVISED, finding, advice)


def count_values(items: Sequence[Labelled], scale: Scale) -> dict[Value, int]:
    """Count the traces by consensus, in the scale's order."""
    counts = Counter(item.value for item in items if item.value is not None)
    return {value: counts[value] for value in scale.values or sorted(counts)}


def teach_check(evidence: Evidence, noun: str) -> ReadinessCheck:
    count, title = len(evidence.teach), "Labels to teach from"
    goal = MIN_TEACH if count < MIN_TEACH else GOOD_TEACH
    finding = f"{count} labelled {_plural(noun, count)} can teach the judge."
    # Half of all traces are held out, so each teach label takes about two.
    advice = f"Label about {2 * (goal - count)} more {noun}s."
    if count < MIN_TEACH:
        advice = f"Aligning needs {MIN_TEACH}. {advice}"
        return ReadinessCheck("teach", title, ReadinessStatus.BLOCKS, finding, advice)
    return check("teach", title, count >= GOOD_TEACH, finding, f"{GOOD_TEACH} to 100 work better. {advice}")


def balance_check(evidence: Evidence, noun: str) -> ReadinessCheck | None:
    scale, total = evidence.question.scale, len(evidence.teach)
    if not total or not scale.values:
        return None
    if not scale.negatives:
        value, count = min(count_values(evidence.teach, scale).items(), key=lambda pair: pair[1])
        finding = f"The rarest answer, “{scale.caption(value)}”, has {count} of {total} teach labels."
        advice = f"Label more such {noun}s. If some answers mean failure, mark them on the Judges screen."
        return check("balance", "Balance", count >= LEAST_OF_EACH_VERDICT, finding, advice)
    negative = _failures(evidence.teach, scale)
    minority, kind = min((negative, "fail"), (total - negative, "pass"))
    wanted = math.ceil((NEGATIVE_SHARE * total - minority) / (1 - NEGATIVE_SHARE))
    advice = f"The judge learns best when at least 30% {kind}. Label about {wanted} more {noun}s that {kind}."
    finding = f"{negative} of {total} teach labels are negative."
    return check("balance", "Balance", minority >= LEAST_MINORITY_SHARE * total, finding, advice)


def coverage_check(evidence: Evidence, verdicts: Mapping[str, Verdict], noun: str) -> ReadinessCheck | None:
    scale, title = evidence.question.scale, "The judge's passes and fails"
    if not evidence.teach or not scale.negatives:
        return None
    values = [verdicts[item.trace_id].value for item in evidence.teach if item.trace_id in verdicts]
    fails = sum(map(scale.is_negative, values))
    is_met = min(fails, len(values) - fails) >= LEAST_OF_EACH_VERDICT
    if not is_met and len(values) < len(evidence.teach):
        finding = f"The judge has scored {len(values)} of the {len(evidence.teach)} teach {noun}s."
        return check("unscored", title, False, finding, f"Run the judge on the labelled {noun}s to find out.")
    finding = f"Of the teach {noun}s, the judge passes {len(values) - fails} and fails {fails}."
    scarce = "fails" if 2 * fails < len(values) else "passes"
    advice = f"Score all traces, then label more: the queue will offer those that it {scarce}."
    return check("coverage", title, is_met, finding, advice)


def rationale_check(evidence: Evidence) -> ReadinessCheck | None:
    scale = evidence.question.scale
    wanted = [item for item in evidence.teach if not scale.negatives or item.value in scale.negatives]
    if not wanted:
        return None
    uses = Counter(text for item in evidence.teach for text in {text.casefold() for text in item.rationales})
    real = sum(
        any(_is_real(text) and uses[text.casefold()] <= MOST_REPEATS for text in item.rationales)
        for item in wanted
    )
    kind = "negative teach labels" if scale.negatives else "teach labels"
    finding = f"{real} of {len(wanted)} {kind} have a reason of their own."
    advice = "Add a sentence that says why, under My labels. Blank or repeated reasons teach nothing."
    return check("rationales", "Reasons", 2 * real >= len(wanted), finding, advice)


def held_out_check(evidence: Evidence, noun: str) -> ReadinessCheck:
    count = len(evidence.held_out)
    verb = "is" if count == 1 else "are"
    finding = f"{count} labelled {_plural(noun, count)} {verb} held out to measure the result."
    wanted = 2 * (GOOD_HELD_OUT - count)
    advice = f"With under {GOOD_HELD_OUT}, only a very large gain shows. Label about {wanted} more {noun}s."
    return check("held_out", "Labels to measure with", count >= GOOD_HELD_OUT, finding, advice)


def held_out_failures_check(evidence: Evidence) -> ReadinessCheck | None:
    scale = evidence.question.scale
    if not evidence.held_out or not scale.negatives:
        return None
    count = _failures(evidence.held_out, scale)
    finding = f"{count} of {len(evidence.held_out)} held-out labels are negative."
    advice = f"It takes {GOOD_HELD_OUT_FAILURES} to see whether the judge lets failures through. Label more."
    return check(
        "held_out_failures", "Failures among the held-out", count >= GOOD_HELD_OUT_FAILURES, finding, advice
    )


def ties_check(evidence: Evidence, noun: str) -> ReadinessCheck | None:
    if not any(len(item.labels) > 1 for item in evidence.labelled):
        return None
    count = len(evidence.unresolved)
    tied = f"Raters are tied on {count} {_plural(noun, count)}."
    finding = tied if count else f"Every labelled {noun} has a consensus."
    advice = f"Tied {noun}s are left out. Ask a further rater, or settle them on the Team screen."
    return check("ties", "Ties", not count, finding, advice)


def _failures(items: Sequence[Labelled], scale: Scale) -> int:
    return sum(item.value in scale.negatives for item in items)


def _is_real(rationale: str) -> bool:
    """Chinese, Japanese and Thai put no spaces between words."""
    return len(rationale.split()) >= LEAST_RATIONALE_WORDS or (
        not rationale.isascii() and len(rationale) >= 8
    )


def _plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"
