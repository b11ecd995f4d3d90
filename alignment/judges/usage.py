"""What model calls use and cost, and the cap that stops a job."""

import json
import math
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

from alignment.errors import SamepageError
from alignment.judges.models import OWN_ADDRESS
from alignment.stats.wording import counted

CHARS_A_TOKEN = 4


class CapReached(SamepageError):
    """A job needed a further call, and its cap allowed none."""


@dataclass(frozen=True)
class Usage:
    """`dollars` is at list prices, and None if any model is `unpriced`."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = 0.0
    unpriced: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: str, calls: int, input_tokens: int, output_tokens: int) -> "Usage":
        if not calls:
            return cls()
        if (price := price_of(model)) is None:
            return cls(calls, input_tokens, output_tokens, None, (model,))
        return cls(calls, input_tokens, output_tokens, input_tokens * price[0] + output_tokens * price[1])

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.dollars is None or other.dollars is None else self.dollars + other.dollars,
            tuple(sorted({*self.unpriced, *other.unpriced})),
        )

    def __str__(self) -> str:
        if not self.calls:
            return "no model calls"
        names = (model.removeprefix(f"{OWN_ADDRESS}:/") for model in self.unpriced)
        unknown = f"cost unknown (no price for {', '.join(names)})"
        cost = unknown if self.dollars is None else money(self.dollars)
        return f"{counted(self.calls, 'call')}, {counted(self.tokens, 'token')}, {cost}"


def money(dollars: float) -> str:
    return "no charge" if not dollars else "under $0.01" if dollars < 0.01 else f"${dollars:,.2f}"


@cache
def price_of(model: str) -> tuple[float, float] | None:
    """Dollars for a token read and a token written, from the catalogue that MLflow ships."""
    from mlflow.utils.providers import get_models

    provider, _, name = model.partition(":/")
    if provider == "local":
        return 0.0, 0.0
    found = next((each for each in get_models(provider) if each["model"] == name), None) if name else None
    # The catalogue also writes zero for a price that it does not know.
    if not found or not (read := found["input_cost_per_token"]):
        return None
    written = found["output_cost_per_token"]
    return (read, written or 0.0) if written or found["mode"] == "embedding" else None


@dataclass(frozen=True)
class Cap:
    """The most that one job may use. Calls that are in flight when it is reached still finish."""

    calls: int | None = None
    tokens: int | None = None
    dollars: float | None = None

    def __post_init__(self) -> None:
        for unit, most in vars(self).items():
            if most is not None and not 0 < most < math.inf:
                raise SamepageError(f"A cap on {unit} must be a number above zero, not {most}.")

    def __str__(self) -> str:
        limits = (
            self.calls and counted(self.calls, "call"),
            self.tokens and counted(self.tokens, "token"),
            self.dollars and f"${self.dollars:,g}",
        )
        return " or ".join(limit for limit in limits if limit)

    def is_reached_by(self, usage: Usage) -> bool:
        return bool(
            (self.calls and usage.calls >= self.calls)
            or (self.tokens and usage.tokens >= self.tokens)
            or (self.dollars and (usage.dollars is None or usage.dollars >= self.dollars))
        )

    def require_prices(self, models: Iterable[str]) -> None:
        if self.dollars and (unpriced := sorted({model for model in models if price_of(model) is None})):
            raise SamepageError(
                f"No price is known for {', '.join(unpriced)}, so a cap in dollars could not hold. "
                "Cap calls or tokens instead."
            )


NO_CAP = Cap()
NOTHING = Usage()


@dataclass(frozen=True)
class Exchange:
    """One request that a model answered. A verdict can take several."""

    input_tokens: int
    output_tokens: int
    seconds: float

    @classmethod
    def of(cls, request: Mapping[str, Any], reply: Mapping[str, Any], seconds: float) -> "Exchange":
        """Where a server reports no tokens they are reckoned from the text, so that a cap still holds."""
        usage = reply["usage"] if isinstance(reply.get("usage"), dict) else {}
        read = usage.get("prompt_tokens") or usage.get("input_tokens")
        written = usage.get("completion_tokens") or usage.get("output_tokens") or 0
        if not (isinstance(read, int) and isinstance(written, int)):
            said = "" if "input" in request else reply  # Embeddings are not paid for by their length.
            read, written = (len(json.dumps(x, ensure_ascii=False)) // CHARS_A_TOKEN for x in (request, said))
        return cls(read, written, seconds)


class Meter:
    """Counts the calls that the runner makes inside `running()`. `before` counts toward the cap only."""

    def __init__(self, cap: Cap = NO_CAP, before: Usage = NOTHING) -> None:
        self.usage = NOTHING
        self._cap, self._before, self._in_flight = cap, before, 0
        self._lock = threading.Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _meter.set(self)
        try:
            yield
        finally:
            _meter.reset(token)

    def admit(self) -> bool:
        """Whether one more call may start. If so, `settle` must follow."""
        with self._lock:
            if self._cap.is_reached_by(self._before + self.usage + Usage(self._in_flight)):
                return False
            self._in_flight += 1
            return True

    def settle(self, used: Usage) -> None:
        with self._lock:
            self._in_flight -= 1
            self.usage += used

    def refusal(self) -> CapReached:
        return CapReached(
            f"Stopped at the cap of {self._cap}, after {self._before + self.usage}. The verdicts so far are "
            "kept, so starting again resumes it."
        )


_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)


def current_meter() -> Meter:
    return _meter.get() or Meter()
