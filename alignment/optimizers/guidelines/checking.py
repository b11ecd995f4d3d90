"""Trying a draft on teach labels that it was not drawn from, and keeping only what helps there.

Running the judge once for each guideline would multiply the cost. So it runs once with all of them, and
says which one decided. If it does not say, each is tried alone on a few of the verdicts that changed.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy.special import bdtr, betaincinv

from alignment.errors import SamepageError
from alignment.judges.answer import Answer
from alignment.judges.definition import Definition
from alignment.labels.scale import Scale, Value
from alignment.optimizers.case_text import is_shown
from alignment.optimizers.guidelines.drafts import Draft, Judged, Rule, in_turn
from alignment.optimizers.learned import with_learned
from alignment.optimizers.lesson import Ask, Asked, Guideline
from alignment.stats.agreement import kappa_of
from alignment.stats.wording import counted

CASES_CHECKED = 150

_AGREEMENTS_SAMPLED = 30
_PROBES = 4
_SPOT_CHECKS = 3
_MOST_ERRORS = 0.2
# The share of resamples in which kappa must rise; no change counts as half. A weak model's verdicts move with
# any change to its prompt, and will sometimes gain by luck. A rule for a rare case mends only one or two,
# so less will do where a draft breaks one at most, and also mends the mistakes that it was drawn from.
_CONFIDENCE, _LOWER_CONFIDENCE = 0.9, 0.75
_SOURCES_TRIED = 4
_RESAMPLES = 200
_STAGE = "Checking guidelines on the teach side"
_CITE = Guideline(
    "If a guideline with a mark in square brackets decides your answer, put that mark in your rationale."
)


class CheckFailed(SamepageError):
    """Too many of a check's calls failed for it to say whether a draft helps."""


class CheckingCalls:
    """An `Ask` that keeps the answers, so that a call that failed is not taken for a draft that did."""

    def __init__(self, ask: Ask) -> None:
        self._ask, self._count = ask, 0
        self._errors: list[str] = []

    def __call__(
        self, definition: Definition, scale: Scale | None, readings: Asked, stage: str
    ) -> list[Answer]:
        answers = self._ask(definition, scale, readings, stage)
        self._count += len(answers)
        self._errors += [answer.error for answer in answers if answer.error]
        return answers

    @property
    def failures(self) -> str:
        """A sentence on the calls that failed, or nothing where none did."""
        if not self._errors:
            return ""
        [(cause, _)] = Counter(self._errors).most_common(1)
        return f"{len(self._errors):,} of {counted(self._count, 'checking call')} failed. {cause}"

    def require_answers(self) -> None:
        if self._errors and len(self._errors) == self._count:
            raise CheckFailed(f"The judge failed on every trace once it had guidelines. {self._errors[0]}")
        if len(self._errors) > self._count * _MOST_ERRORS:
            raise CheckFailed(f"Guidelines could not be checked: {self.failures}")


@dataclass(frozen=True)
class Kept:
    """What is left of a draft, and the verdicts under it by trace id."""

    draft: Draft
    answers: dict[str, Answer]


def check_rules(
    draft: Draft, scale: Scale, studied: Sequence[Judged], judged: Sequence[Judged], ask: Ask
) -> Kept | None:
    """Return the part of the draft, drawn from `studied`, that is likely to raise kappa on `judged`, if any.

    Raises `CheckFailed` where failed calls may be why there is none.
    """
    calls = CheckingCalls(ask)
    if not (kept := _helpful_part(draft, scale, studied, judged, calls)):
        calls.require_answers()
    return kept


def _helpful_part(
    draft: Draft, scale: Scale, studied: Sequence[Judged], judged: Sequence[Judged], ask: Ask
) -> Kept | None:
    candidate = _marked(draft) if len(draft.rules) > 1 else draft.definition
    answers = _try(candidate, scale, judged, ask)
    cases = [case for case in judged if case.trace_id in answers]
    changed = [case for case in cases if answers[case.trace_id].value != case.answer.value]
    gains = {case.trace_id: case.gain(scale, answers[case.trace_id]) for case in changed}
    if not any(gain > 0 for gain in gains.values()):
        return None

    helpful, credited = _helpful_rules(draft, scale, changed, answers, gains, ask)
    pruned = replace(draft, rules=[replace(rule, worth=rule.worth / len(cases)) for rule in helpful])
    if not pruned.rules:
        return None
    if len(helpful) < len(draft.rules):
        # What a model says about its reasons may be wrong, so the verdicts that changed are asked again.
        answers |= _confirmed(pruned.definition, scale, changed, credited, answers, ask)
    after = [answers[case.trace_id].value for case in cases]
    broken = sum(case.gain(scale, answers[case.trace_id]) < 0 for case in cases)
    confidence = _confidence(scale, cases, after)
    is_gentle = broken <= 1 and confidence >= _LOWER_CONFIDENCE
    if confidence >= _CONFIDENCE or (is_gentle and _mends_its_sources(pruned, scale, studied, ask)):
        return Kept(pruned, answers)
    return None


def examples_help(draft: Draft, scale: Scale, judged: Sequence[Judged], ask: Ask) -> bool:
    """`judged` has the verdicts under the same draft without its examples."""
    # Where they do not fit a small context there are no answers, and the guidelines stand without them.
    answers = _try(draft.definition, scale, judged, ask)
    cases = [case for case in judged if case.trace_id in answers]
    gains = [case.gain(scale, answers[case.trace_id]) for case in cases]
    mended, broken = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    # A judge that needs examples has a kappa near 0, which few labels fix poorly. A sign test says more.
    if not mended or bdtr(broken, mended + broken, 0.5) > 1 - _CONFIDENCE:
        return False
    return _confidence(scale, cases, [answers[case.trace_id].value for case in cases]) >= _LOWER_CONFIDENCE


def _mends_its_sources(draft: Draft, scale: Scale, studied: Sequence[Judged], ask: Ask) -> bool:
    """Half of them at least."""
    cited = {trace_id for rule in draft.rules for trace_id in rule.trace_ids}
    mistakes = [c for c in studied if c.is_mistake and c.trace_id in cited][:_SOURCES_TRIED]
    answers = _verdicts(draft.definition, scale, mistakes, ask) if mistakes else {}
    mended = sum(not answers[c.trace_id].error and c.gain(scale, answers[c.trace_id]) > 0 for c in mistakes)
    return mended >= max(len(mistakes) / 2, 1)


def _try(candidate: Definition, scale: Scale, judged: Sequence[Judged], ask: Ask) -> dict[str, Answer]:
    """Verdicts by trace id, or none if too many are errors. A draft that mends no mistake goes no further."""
    cases = [case for case in judged if not is_shown(case.example.reading, candidate)][:CASES_CHECKED]
    mistakes, others = [c for c in cases if c.is_mistake], [c for c in cases if not c.is_mistake]
    replies = _verdicts(candidate, scale, mistakes, ask)
    gains = [case.gain(scale, reply) for case in mistakes if not (reply := replies[case.trace_id]).error]
    if not mistakes or (gains and max(gains) <= 0):
        return {}
    sampled, rest = others[:_AGREEMENTS_SAMPLED], others[_AGREEMENTS_SAMPLED:]
    replies |= _verdicts(candidate, scale, sampled, ask)
    if rest and not _is_clear_gain(scale, mistakes, sampled, len(rest), replies):
        replies |= _verdicts(candidate, scale, rest, ask)
    answers = {trace_id: reply for trace_id, reply in replies.items() if not reply.error}
    return answers if len(answers) >= len(replies) * (1 - _MOST_ERRORS) else {}


def _is_clear_gain(
    scale: Scale, mistakes: Sequence[Judged], sampled: Sequence[Judged], rest: int, replies: dict[str, Answer]
) -> bool:
    """Whether the other agreements, breaking as often as the sample allows, would undo half at most."""
    gains = [
        c.gain(scale, replies[c.trace_id]) for c in (*mistakes, *sampled) if not replies[c.trace_id].error
    ]
    broken = sum(replies[case.trace_id].value != case.answer.value for case in sampled)
    if broken == len(sampled):
        return False
    highest_rate = betaincinv(broken + 1, len(sampled) - broken, _CONFIDENCE)
    return bool(highest_rate * rest <= np.sign(gains).sum() / 2)


def _confirmed(
    pruned: Definition,
    scale: Scale,
    changed: Sequence[Judged],
    credited: set[str],
    answers: dict[str, Answer],
    ask: Ask,
) -> dict[str, Answer]:
    """Of those `credited` to the rules that stay, a few; the rest follow only if one of them differs."""
    mended = [case for case in changed if case.trace_id in credited]
    others = [case for case in changed if case.trace_id not in credited]
    again = _verdicts(pruned, scale, others + mended[:_SPOT_CHECKS], ask)
    if any(again[case.trace_id].value != answers[case.trace_id].value for case in mended[:_SPOT_CHECKS]):
        again |= _verdicts(pruned, scale, mended[_SPOT_CHECKS:], ask)
    return again | {c.trace_id: c.answer for c in changed if c.trace_id in again and again[c.trace_id].error}


def _verdicts(definition: Definition, scale: Scale, cases: Sequence[Judged], ask: Ask) -> dict[str, Answer]:
    answers = ask(definition, scale, [case.example.reading for case in cases], _STAGE)
    return {case.trace_id: answer for case, answer in zip(cases, answers, strict=True)}


def _marked(draft: Draft) -> Definition:
    marks = {rule.text: f"[G{n}] " for n, rule in enumerate(draft.rules, 1)}
    marked = [Guideline(marks.get(each.text, "") + each.text) for each in draft.guidelines]
    return with_learned(draft.original, [*marked, _CITE], ())


def _helpful_rules(
    draft: Draft,
    scale: Scale,
    changed: Sequence[Judged],
    answers: dict[str, Answer],
    gains: dict[str, float],
    ask: Ask,
) -> tuple[list[Rule], set[str]]:
    """Those that mended more than they broke, with their gain as worth, and the traces mended."""
    if len(draft.rules) == 1:
        return [replace(draft.rules[0], worth=sum(gains.values()))], set()
    decided = [
        {trace_id for trace_id in gains if re.search(rf"\bG{n}\b", answers[trace_id].rationale)}
        for n in range(1, len(draft.rules) + 1)
    ]
    unexplained = 0.0
    if not any(decided):
        mended, broken = ([c for c in changed if (gains[c.trace_id] > 0) is good] for good in (True, False))
        probes = in_turn([mended, broken])[:_PROBES]
        decided = [_changed_by(replace(draft, rules=[r]), scale, probes, ask) for r in draft.rules]
        unexplained = sum(gains[c.trace_id] for c in probes if not any(c.trace_id in ids for ids in decided))
    rules = [
        replace(rule, worth=sum(gains[trace_id] for trace_id in ids))
        for rule, ids in zip(draft.rules, decided, strict=True)
    ]
    # Where no rule alone explains a gain, it takes several of them, so the harmless ones stay.
    helpful = [rule for rule in rules if rule.worth > 0 or (rule.worth == 0 and unexplained > 0)]
    theirs = chain(*(ids for rule, ids in zip(rules, decided, strict=True) if rule in helpful))
    return helpful, {trace_id for trace_id in theirs if gains[trace_id] > 0}


def _changed_by(draft: Draft, scale: Scale, cases: Sequence[Judged], ask: Ask) -> set[str]:
    answers = _verdicts(draft.definition, scale, cases, ask)
    return {c.trace_id for c in cases if answers[c.trace_id].value not in (None, c.answer.value)}


def _confidence(scale: Scale, cases: Sequence[Judged], after: Sequence[Value]) -> float:
    rows = [(case.example.value, case.answer.value, new) for case, new in zip(cases, after, strict=True)]
    signs = []
    for picks in np.random.default_rng(0).integers(len(rows), size=(_RESAMPLES, len(rows))):
        truth, *verdicts = zip(*(rows[pick] for pick in picks), strict=True)
        # Kappa is undefined only where judge and experts give one and the same answer throughout.
        old, new = (1.0 if (kappa := kappa_of(scale, truth, said)) is None else kappa for said in verdicts)
        signs.append(np.sign(round(new - old, 9)))
    return float(np.mean(signs) + 1) / 2
