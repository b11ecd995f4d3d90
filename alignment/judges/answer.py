"""What goes into a judge and what comes out."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from alignment.domain.case import Case

if TYPE_CHECKING:
    from mlflow.entities import Trace


@dataclass(frozen=True)
class JudgeInput:
    """One trace, ready for a judge. `trace` and `session` are copies that carry no feedback.

    For a judge of conversations, `session` and `turns` hold every turn, the first one first.
    """

    case: Case
    trace: "Trace | None" = None
    session: "tuple[Trace, ...]" = ()
    turns: tuple[Case, ...] = ()


@dataclass(frozen=True)
class Answer:
    """Either a `value` or an `error`. An error is never a verdict.

    `probabilities` follow the scale's values, where the model gives them.
    """

    value: Any = None
    rationale: str = ""
    error: str | None = None
    probabilities: tuple[float, ...] = ()
    input_tokens: int = 0
    output_tokens: int = 0
    at_temperature_zero: bool = False
    is_misread_by_mlflow: bool = False  # The reply held more than the verdict, such as thinking.
    seconds: float = field(default=0, compare=False)  # The model's own time, without waits for a turn.
