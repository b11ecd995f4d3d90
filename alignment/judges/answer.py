"""What goes into a judge and what comes out."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from alignment.domain.case import Case
from alignment.domain.verdict import Verdict
from alignment.judges.provider_errors import is_too_long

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
    """What a model answered and what that used: either a `value` or an `error`, which is never a verdict.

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

    @classmethod
    def of(cls, verdict: Verdict) -> "Answer":
        """Return a stored verdict as an answer, which used no tokens and no time."""
        return cls(
            verdict.value,
            verdict.rationale,
            probabilities=verdict.probabilities,
            is_misread_by_mlflow=verdict.is_misread_by_mlflow,
        )

    @property
    def is_final(self) -> bool:
        """Whether it is worth keeping: a verdict, or an error that would only come again."""
        return not self.error or is_too_long(self.error)

    @property
    def verdict(self) -> Verdict | None:
        if self.error:
            return None
        return Verdict(self.value, self.rationale, self.probabilities, self.is_misread_by_mlflow)
