"""What an evaluation found. It is stored with its run in this form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from alignment.domain.dataset import RecordKind
from alignment.domain.scale import Kind, Scale, as_number


class ScorerKind(StrEnum):
    CHECK = "check"
    CODE = "code"
    JUDGE = "judge"


@dataclass(frozen=True)
class Score:
    """One scorer's answer. `number` is 1 or 0 for a pass or a fail, and None for an error or no order."""

    text: str = ""
    number: float | None = None
    failed: bool = False
    rationale: str = ""
    error: str | None = None


@dataclass(frozen=True)
class Column:
    """One scorer of a run. `digest` identifies its definition, and `version` is a registered judge's."""

    name: str
    kind: ScorerKind
    digest: str
    is_pass_fail: bool
    version: int | None = None
    lower_is_better: bool = False
    is_of_conversations: bool = False


@dataclass(frozen=True)
class ResultRow:
    """One record. `inputs` has a digest for each field, and `expected` one for the expectations.

    `error` is the app's, and such a record has no scores. A scorer that does not apply has none either.
    """

    trace_id: str
    request: str
    inputs: Mapping[str, str]
    expected: str
    group: str
    scores: Mapping[str, Score] = field(default_factory=dict)
    error: str | None = None
    seconds: float | None = None
    cost: float | None = None
    kind: RecordKind | None = None
    conversation: str | None = None

    @property
    def failures(self) -> list[str]:
        return [name for name, score in self.scores.items() if score.failed]

    @property
    def has_error(self) -> bool:
        return bool(self.error) or any(score.error for score in self.scores.values())

    def number(self, scorer: str) -> float | None:
        return self.scores[scorer].number if scorer in self.scores else None


@dataclass(frozen=True)
class Run:
    """An evaluation's run. `app` is empty where stored answers were scored, and `dataset` for traces."""

    run_id: str
    name: str
    time_ms: int
    dataset: str = ""
    version: str = ""
    app: str = ""
    is_ours: bool = True

    def shares_data_with(self, other: "Run") -> bool:
        """Tell whether both ran on one dataset, or on the same records under two names."""
        return self.dataset == other.dataset or bool(self.version and self.version == other.version)


@dataclass(frozen=True)
class Evaluation:
    """A run's results: a column for each scorer, and a row for each record."""

    run: Run
    columns: tuple[Column, ...]
    rows: tuple[ResultRow, ...]

    def __repr__(self) -> str:
        return (
            f"Evaluation({self.run}, columns={[each.name for each in self.columns]}, rows={len(self.rows)})"
        )

    def column(self, name: str) -> Column | None:
        return next((column for column in self.columns if column.name == name), None)


def is_pass_fail(scale: Scale) -> bool:
    return bool(scale.negatives) and scale.kind in (Kind.PASS_FAIL, Kind.CATEGORIES)


def score_of(answer: Any, scale: Scale, rationale: str = "") -> Score:
    if (value := scale.read_verdict(answer)) is None:
        return Score(error=f"The answer {answer!r:.80} is not one of: {scale.allowed}.", rationale=rationale)
    failed = scale.is_negative(value)
    number = None
    if is_pass_fail(scale):
        number = float(not failed)
    elif scale.kind is not Kind.CATEGORIES:
        number = scale.rank(value) + 1 if as_number(value) is None else as_number(value)
    return Score(scale.caption(value), number, failed, rationale)
