"""What an optimizer learns from, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from alignment.domain.scale import Scale, Value
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.definition import Definition
from alignment.judges.model_requests import ModelRequest


@dataclass(frozen=True)
class TeachExample:
    """A teach trace with its consensus, and the reasons of the raters who gave that answer."""

    judge_input: JudgeInput
    value: Value
    rationales: tuple[str, ...]
    group: str

    @property
    def trace_id(self) -> str:
        return self.judge_input.case.trace_id


@dataclass(frozen=True)
class Guideline:
    """A learned rule, with the teach traces behind it and the texts of the earlier ones that it replaces."""

    text: str
    trace_ids: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rejected:
    """A guideline that was tried and not kept, with the teach traces that it came from, fixed and broke."""

    text: str
    trace_ids: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()


@dataclass(frozen=True)
class Shown:
    """An example in a judge's instructions. `text` holds a teach trace's own words, its label and reasons."""

    text: str
    trace_id: str


@dataclass(frozen=True)
class Lesson:
    """What an optimizer learned. `definition` is the original's where nothing helped.

    `summary` tells the owner in plain words what was learned, or why the judge was left alone.
    `scores` are the 0-100 scores that teach traces got in the check, by trace id.
    """

    definition: Definition
    summary: str
    guidelines: tuple[Guideline, ...] = ()
    examples: tuple[Shown, ...] = ()
    rejected: tuple[Rejected, ...] = ()
    scores: dict[str, float] = field(default_factory=dict)


Asked = Sequence[JudgeInput] | Sequence[ModelRequest]


class AskModel(Protocol):
    """An optimizer's only way to a model: an answer for each input, in order, shown as `stage`."""

    def __call__(
        self, definition: Definition, scale: Scale | None, judge_inputs: Asked, stage: str
    ) -> list[Answer]: ...
