"""Examples, for a judge that gives no score and that guidelines leave with many mistakes.

They take room, and hold trace text.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from scipy.special import bdtr

from alignment.optimizers.case_text import SHORT_CHARS, as_shown, chars_read, is_shown
from alignment.optimizers.guidelines.checking import DraftCheck, DraftOutcome, is_enough
from alignment.optimizers.guidelines.drafts import Draft, Judged, in_turn
from alignment.optimizers.interface import Shown
from alignment.optimizers.learned_text import guidelines_in

MOST_EXAMPLES = 4

_MANY_MISTAKES = 0.15
_MISTAKES_THAT_OUTWEIGH_RULES = 1 / 3  # Then examples may take some room from the new guidelines.
_SHARE_TAKEN = 0.8
_SIGN_TEST_LEVEL = 0.05
_CONFIDENCE = 0.75


def with_helpful_examples(learned: DraftOutcome, check: DraftCheck) -> DraftOutcome | None:
    """Return the outcome with examples, if they help on the groups that they do not come from."""
    judged = [replace(check.cases[key], answer=answer) for key, answer in learned.answers.items()]
    if not (examples := choose_examples(learned.draft, judged, fmean(case.is_mistake for case in judged))):
        return None
    draft = learned.draft.with_examples(examples)
    definition, groups = draft.definition, {check.cases[each.trace_id].example.group for each in examples}
    others = [
        c for c in judged if c.example.group not in groups and not is_shown(c.example.judge_input, definition)
    ]
    answers = check.run(definition, [case.trace_id for case in others if case.is_mistake])
    if not any(gain > 0 for gain in check.gains(learned.answers, answers).values()):
        return None
    answers |= check.run(definition, [case.trace_id for case in others if not case.is_mistake])
    # Where they do not fit a small context there are no answers, and the guidelines stand without them.
    if not is_enough(answers, [case.trace_id for case in others]):
        return None
    gains, shown = check.gains(learned.answers, answers).values(), DraftOutcome(draft, answers)
    # A judge that needs examples has a kappa near 0, which few labels fix poorly. A sign test says more.
    is_luck = bdtr(sum(gain < 0 for gain in gains), len(gains), 0.5) > _SIGN_TEST_LEVEL
    return None if is_luck or check.confidence(shown, learned) < _CONFIDENCE else shown


def choose_examples(learned: Draft, studied: Sequence[Judged], wrong: float) -> list[Shown]:
    """Choose each verdict in turn, the most missed first. Guidelines leave the share `wrong` of mistakes."""
    if wrong < _MANY_MISTAKES:
        return []
    spare = learned.room - sum(len(guideline.text) for guideline in learned.guidelines)
    if wrong >= _MISTAKES_THAT_OUTWEIGH_RULES:
        earlier = sum(len(guideline.text) for guideline in guidelines_in(learned.original))
        spare = max(spare, round((learned.room - earlier) * _SHARE_TAKEN))

    reads = learned.original.reads
    best_first = sorted(
        studied,
        key=lambda c: (not c.is_mistake, not c.example.rationales, chars_read(c.example.judge_input, reads)),
    )
    missed = Counter(case.example.value for case in studied if case.is_mistake)
    overused = Counter(case.answer.value for case in studied if case.is_mistake)
    verdicts = dict.fromkeys(value for value, _ in (*missed.most_common(), *overused.most_common()))
    by_verdict = [[case for case in best_first if case.example.value == value] for value in verdicts]
    chosen, shown_verdicts = [], set()
    for case in in_turn(by_verdict)[:MOST_EXAMPLES]:
        shown = as_shown(case.example, reads, SHORT_CHARS)
        if (spare := spare - len(shown.text)) < 0:
            break
        chosen.append(shown)
        shown_verdicts.add(case.example.value)
    return chosen if len(shown_verdicts) > 1 else []  # One verdict alone would be copied.
