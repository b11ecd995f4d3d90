"""What an optimizer learns from, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from alignment.judges.answer import Answer, Reading
from alignment.judges.definition import Definition
from alignment.judges.model_requests import ModelRequest
from alignment.labels.scale import Scale, Value


@dataclass(frozen=True)
class Example:
    """A teach trace with its consensus, and the reasons of the raters who gave that answer."""

    reading: Reading
    value: Value
    rationales: tuple[str, ...]
    group: str


@dataclass(frozen=True)
class Guideline:
    text: str
    trace_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Shown:
    """An example in a judge's instructions. `text` holds a teach trace's own words, its label and reasons."""

    text: str
    trace_id: str


@dataclass(frozen=True)
class Lesson:
    """`definition` is the original's where nothing helped.

    `summary` tells the owner in plain words what was learned, or why the judge was left alone.
    """

    definition: Definition
    summary: str
    guidelines: tuple[Guideline, ...] = ()
    examples: tuple[Shown, ...] = ()

    @property
    def example_ids(self) -> tuple[str, ...]:
        return tuple(example.trace_id for example in self.examples)


Asked = Sequence[Reading] | Sequence[ModelRequest]


class Ask(Protocol):
    """An optimizer's only way to a model: an answer for each of `readings`, in order, shown as `stage`."""

    def __call__(
        self, definition: Definition, scale: Scale | None, readings: Asked, stage: str
    ) -> list[Answer]: ...
