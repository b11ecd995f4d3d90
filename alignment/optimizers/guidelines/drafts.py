"""Verdicts beside their labels, and the guidelines drawn from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import TypeVar

from alignment.domain.scale import Scale, Value
from alignment.judges.answer import Answer
from alignment.judges.definition import Definition
from alignment.optimizers.interface import Guideline, Shown, TeachExample
from alignment.optimizers.learned_text import guidelines_in, with_learned
from alignment.stats.rows import is_ordered

Item = TypeVar("Item")


@dataclass(frozen=True)
class Judged:
    example: TeachExample
    answer: Answer

    @property
    def trace_id(self) -> str:
        return self.example.trace_id

    @property
    def is_mistake(self) -> bool:
        return bool(self.answer.value != self.example.value)

    def miss(self, scale: Scale, value: Value) -> float:
        """Return how far `value` is from the label."""
        steps = abs(scale.rank(value) - scale.rank(self.example.value))
        return steps if is_ordered(scale) else min(steps, 1)


def in_turn(kinds: Iterable[Sequence[Item]]) -> list[Item]:
    """Return the first of each kind, then the second of each, and so on."""
    return [case for case in chain(*zip_longest(*kinds)) if case]


@dataclass(frozen=True)
class Rule:
    """A new guideline. `replaces` holds earlier ones' texts; `worth` is its gain in the check."""

    text: str
    trace_ids: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    worth: float = 0


@dataclass(frozen=True)
class Draft:
    """A change to what `original` has learned, within `room` characters."""

    original: Definition
    room: int
    rules: Sequence[Rule] = ()
    examples: Sequence[Shown] = ()

    @property
    def guidelines(self) -> tuple[Guideline, ...]:
        """The new ones, the best first, then the earlier ones that still stand, as far as they fit."""
        gone = {text for rule in self.rules for text in (rule.text, *rule.replaces)}
        new = [Guideline(r.text, r.trace_ids, r.replaces) for r in sorted(self.rules, key=lambda r: -r.worth)]
        left, fitting = self.room - sum(len(example.text) for example in self.examples), []
        for guideline in new + [old for old in guidelines_in(self.original) if old.text not in gone]:
            if len(guideline.text) <= left:
                fitting.append(guideline)
                left -= len(guideline.text)
        return tuple(fitting)

    @property
    def definition(self) -> Definition:
        return with_learned(self.original, self.guidelines, self.examples)

    def with_rules(self, rules: Sequence[Rule]) -> "Draft":
        """Return the draft with those of `rules` that fit. Its check then sees what they push out."""
        fitting = {guideline.text for guideline in replace(self, rules=rules).guidelines}
        return replace(self, rules=[rule for rule in rules if rule.text in fitting])

    def with_examples(self, examples: Sequence[Shown]) -> "Draft":
        """Add examples. The weakest new rules give way to them, and earlier guidelines do not."""
        draft = replace(self, rules=sorted(self.rules, key=lambda rule: -rule.worth))
        while draft.rules and replace(draft, examples=examples).guidelines != draft.guidelines:
            draft = replace(draft, rules=draft.rules[:-1])
        return replace(draft, examples=examples)
