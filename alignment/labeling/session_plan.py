"""A labeling session: who labels which traces for which judges."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from alignment.domain.label import rater_key
from alignment.domain.records import TraceInfo

DAY_MS = 24 * 3600 * 1000
WEEK_MS = 7 * DAY_MS


@dataclass(frozen=True)
class TraceChoice:
    """The conditions that a trace must all meet. `text` is looked for in the request and the reply."""

    since_ms: int | None = None
    until_ms: int | None = None
    last_days: int | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    text: str = ""
    run_id: str = ""
    filter: str = ""

    @property
    def is_everything(self) -> bool:
        return self == TraceChoice()

    @property
    def summary(self) -> str:
        conditions = [
            self.since_ms is not None and f"since {_day(self.since_ms)}",
            self.until_ms is not None and f"until {_day(self.until_ms - 1)}",
            self.last_days is not None and f"of the last {self.last_days:,} days",
            *(f"tagged {name}={value}" for name, value in self.tags.items()),
            self.text and f"that mention “{self.text}”",
            self.run_id and f"of run {self.run_id}",
            self.filter and f"where {self.filter}",
        ]
        return (
            "all traces" if self.is_everything else f"traces {', '.join(map(str, filter(None, conditions)))}"
        )

    def admits(self, trace: TraceInfo, now_ms: int) -> bool:
        """Tell whether the trace's time and tags fit. The other conditions take a search of the store."""
        return (
            (self.since_ms is None or trace.time_ms >= self.since_ms)
            and (self.until_ms is None or trace.time_ms < self.until_ms)
            and (self.last_days is None or trace.time_ms >= now_ms - self.last_days * DAY_MS)
            and self.tags.items() <= trace.tags.items()
        )


@dataclass(frozen=True)
class SessionPlan:
    """Who labels which traces for which judges.

    `target` is the traces for each rater, each week if `weekly`. `overlap` is the share labelled twice.
    """

    name: str
    judges: tuple[str, ...]
    raters: tuple[str, ...]
    target: int = 50
    overlap: float = 0.2
    weekly: bool = False
    traces: TraceChoice = field(default_factory=TraceChoice)

    @property
    def summary(self) -> str:
        return (
            f"For {', '.join(self.judges)}: {self.target:,} traces a rater{' a week' * self.weekly}, "
            f"{self.overlap:.0%} labelled twice, from {self.traces.summary}."
        )

    def includes(self, rater: str) -> bool:
        return rater_key(rater) in map(rater_key, self.raters)


@dataclass(frozen=True)
class LabelingSession:
    """A plan that has been started."""

    id: str
    plan: SessionPlan
    started_ms: int
    is_open: bool = True

    def round_start(self, now_ms: int) -> int:
        """Return the time from which answers count towards the target."""
        weeks = max(now_ms - self.started_ms, 0) // WEEK_MS if self.plan.weekly else 0
        return self.started_ms + weeks * WEEK_MS if weeks else 0


@dataclass(frozen=True)
class Overlap:
    """How many of the traces that were `labelled` in a session were labelled `twice`."""

    twice: int
    labelled: int

    @property
    def summary(self) -> str:
        if not self.labelled:
            return "Nothing is labelled yet."
        return (
            f"Labelled twice so far: {self.twice:,} of {self.labelled:,} ({self.twice / self.labelled:.0%})."
        )


def _day(time_ms: int) -> date:
    return date.fromtimestamp(time_ms / 1000)
