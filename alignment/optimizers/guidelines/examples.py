"""Examples, for a judge that guidelines leave with many mistakes. They take room, and hold trace text."""

from collections import Counter
from collections.abc import Sequence

from alignment.optimizers.case_text import SHORT_CHARS, as_shown, chars_read
from alignment.optimizers.guidelines.drafts import Draft, Judged, in_turn
from alignment.optimizers.learned import guidelines_in
from alignment.optimizers.lesson import Shown

MOST_EXAMPLES = 4

_MANY_MISTAKES = 0.15
_MISTAKES_THAT_OUTWEIGH_RULES = 1 / 3  # Then examples may take some room from the new guidelines.
_SHARE_TAKEN = 0.8


def choose_examples(learned: Draft, studied: Sequence[Judged], wrong: float) -> list[Shown]:
    """Each verdict in turn, the most missed first. `wrong` is the share of mistakes that guidelines leave."""
    if wrong < _MANY_MISTAKES:
        return []
    spare = learned.room - sum(len(guideline.text) for guideline in learned.guidelines)
    if wrong >= _MISTAKES_THAT_OUTWEIGH_RULES:
        earlier = sum(len(guideline.text) for guideline in guidelines_in(learned.original))
        spare = max(spare, round((learned.room - earlier) * _SHARE_TAKEN))

    reads = learned.original.reads
    best_first = sorted(
        studied,
        key=lambda c: (not c.is_mistake, not c.example.rationales, chars_read(c.example.reading, reads)),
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
