"""What model calls use and cost, and the cap that stops a job."""

import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from alignment.errors import SamepageError
from alignment.judges.models import OWN_ADDRESS, catalogue_entry
from alignment.stats.wording import counted

CHARS_A_TOKEN = 4
_RESUMES = "The verdicts so far are kept, so starting again resumes it."


class CapReached(SamepageError):
    """A job needed a further call, and its cap allowed none."""


@dataclass(frozen=True)
class Usage:
    """The calls and tokens that were used.

    `dollars` is at list prices, and None if any model is `unpriced`.
    """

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


def price_of(model: str) -> tuple[float, float] | None:
    """Return the dollars for a token read and a token written, from the catalogue that MLflow ships."""
    if model.startswith("local:/"):
        return 0.0, 0.0
    # The catalogue also writes zero for a price that it does not know.
    if not (found := catalogue_entry(model)) or not (read := found["input_cost_per_token"]):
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


@dataclass
class CallTally:
    """The calls behind one answer, which can take several. `temperatures` holds None where none was sent."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0
    temperatures: set[float | None] = field(default_factory=set)
    is_misread_by_mlflow: bool = False
    _awaited_tokens: int | None = None

    @contextmanager
    def waiting_for(self, input_tokens: int) -> Iterator[None]:
        """Count a request while it is on its way: it is paid for even if nobody waits for its reply."""
        self._awaited_tokens = input_tokens
        try:
            yield
        finally:
            self._awaited_tokens = None

    def add(self, input_tokens: int, output_tokens: int, seconds: float) -> None:
        self._awaited_tokens = None
        self.calls += 1
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        self.seconds += seconds

    def usage(self, model: str) -> Usage:
        awaited = self._awaited_tokens
        calls, read = self.calls + (awaited is not None), self.input_tokens + (awaited or 0)
        return Usage.of(model, calls, read, self.output_tokens)


class Meter:
    """Counts and caps the calls that the runner makes inside `running()`.

    The cap is on `spent` and on `before`, an earlier part of the same start. `resumed` is what the job had
    used when it was stopped, and counts toward `usage` only. A meter that is made inside another's block
    counts toward that one too, and stops at its cap.
    """

    def __init__(self, cap: Cap = NO_CAP, before: Usage = NOTHING, *, advice: str = _RESUMES) -> None:
        self.cap, self.spent, self.resumed = cap, NOTHING, NOTHING
        self._before, self._advice, self._in_flight = before, advice, 0
        outer = _meter.get()
        self._meters: tuple[Meter, ...] = (self, *(outer._meters if outer else ()))
        self._lock: threading.Lock = outer._lock if outer else threading.Lock()

    @property
    def usage(self) -> Usage:
        return self.resumed + self.spent

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _meter.set(self)
        try:
            yield
        finally:
            _meter.reset(token)

    def admit(self) -> bool:
        """Tell whether one more call may start. If so, `settle` must follow."""
        with self._lock:
            if self._at_its_cap():
                return False
            for meter in self._meters:
                meter._in_flight += 1
            return True

    def settle(self, used: Usage) -> None:
        with self._lock:
            for meter in self._meters:
                meter._in_flight -= 1
                meter.spent += used

    def refusal(self) -> CapReached:
        full = self._at_its_cap() or self
        return CapReached(
            f"Stopped at the cap of {full.cap}, after {full._before + full.spent}. {self._advice}"
        )

    def _at_its_cap(self) -> "Meter | None":
        return next(
            (m for m in self._meters if m.cap.is_reached_by(m._before + m.spent + Usage(m._in_flight))), None
        )


_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)


def current_meter() -> Meter:
    return _meter.get() or Meter()
