"""What is new in an experiment since its last meeting, who is behind, and what to do about it."""

from dataclasses import dataclass
from functools import partial
from itertools import islice

from alignment.clock import now_ms
from alignment.domain.label import is_human_feedback
from alignment.errors import SamepageError
from alignment.judge_management.archive import active_names
from alignment.judging.judges import find_judge
from alignment.labeling.assignment import Assignment
from alignment.labeling.selection import count_waiting
from alignment.labeling.session_plan import DAY_MS, WEEK_MS, LabelingSession
from alignment.labeling.sessions import list_sessions, session_counts
from alignment.monitoring.alerts import alerts_since, open_alerts
from alignment.overview.standing import NextStep
from alignment.review.meetings import MEETING, open_actions
from alignment.stats.wording import counted
from alignment.store import index, runs
from alignment.store.cache import cached
from alignment.store.connection import Store
from alignment.store.traces import search

MAX_COUNTED = 1000  # MLflow counts traces only by listing them.
LABELS_WORTH_A_MEETING = 20
_NAMED = 5


@dataclass(frozen=True)
class RaterShare:
    """One rater's part of an open session, in its present week if it is weekly."""

    rater: str
    session: str
    judge: str
    done: int
    target: int
    is_behind: bool


@dataclass(frozen=True)
class News:
    """What happened after `since_ms`: the last meeting's start, or a week ago if there has been none.

    `traces` stops at one more than `MAX_COUNTED`. `labels` are by judge. `actions` are those still open.
    """

    since_ms: int
    has_met: bool
    traces: int
    labels: dict[str, int]
    alerts: int
    alerted_judges: tuple[str, ...]
    shares: tuple[RaterShare, ...]
    actions: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<News: {' '.join(filter(None, (self.summary, self.who_is_behind)))}>"

    @property
    def behind(self) -> list[RaterShare]:
        return sorted((each for each in self.shares if each.is_behind), key=lambda s: s.done / s.target)

    @property
    def summary(self) -> str:
        traces = _counted(self.traces, "new trace")
        if self.traces > MAX_COUNTED:
            traces = f"over {MAX_COUNTED:,} new traces"
        labels = _counted(sum(self.labels.values()), "new label")
        return f"{traces}, {labels} and {_counted(self.alerts, 'alert')}."

    @property
    def who_is_behind(self) -> str:
        named = [f"{each.rater} ({each.done:,} of {each.target:,})" for each in self.behind]
        more = f" and {len(named) - _NAMED:,} more" * (len(named) > _NAMED)
        return f"Behind with labeling: {', '.join(named[:_NAMED])}{more}." if named else ""

    @property
    def next_step(self) -> NextStep | None:
        if self.alerted_judges:
            return NextStep("monitor", "Look into the alert", {"judge": self.alerted_judges[0]})
        if self.behind:
            return NextStep("team", "See who is behind", {"judge": self.behind[0].judge})
        most = max(self.labels, key=self.labels.__getitem__, default=None)
        if most and self.labels[most] >= LABELS_WORTH_A_MEETING:
            return NextStep("meeting", "Hold the next meeting", {"judge": most})
        if most and self.traces and all(each.done >= each.target for each in self.shares):
            return NextStep("team", "Have the new traces labelled", {"judge": most})
        return None


def has_begun(store: Store) -> bool:
    """Return whether the experiment has had a meeting or a labeling session."""
    return bool(runs.find(store, MEETING) or list_sessions(store))


def news(store: Store) -> News:
    """Return what is new since the last meeting on any judge."""
    store = store.for_reading()
    now, names = now_ms(), active_names(store)
    met_ms = next((record.time_ms for record in runs.find(store, MEETING) if record.is_finished), None)
    since_ms = met_ms or now - now % 3_600_000 - WEEK_MS  # By the hour, so that the count can be cached.
    return News(
        since_ms=since_ms,
        has_met=met_ms is not None,
        traces=cached(store, ("new traces", since_ms), lambda: _count_traces(store, since_ms), waits=False),
        labels={name: _count_labels(store, name, since_ms) for name in names},
        alerts=alerts_since(store, since_ms),
        alerted_judges=tuple(alert.judge for alert in open_alerts(store)),
        shares=tuple(
            RaterShare(rater, each.plan.name, each.plan.judges[0], done, each.plan.target, is_behind)
            for each in list_sessions(store)
            if each.is_open
            for rater, done in session_counts(store, each).items()
            for is_behind in [done < _due(each, now) and _has_traces_left(store, each, rater)]
        ),
        actions=tuple(action.text for name in names for action in open_actions(store, name)),
    )


def traces_left(store: Store, session: LabelingSession, rater: str, most: int) -> int:
    """Count the traces that the session has for the rater, up to `most`."""
    try:
        judges = tuple(find_judge(store, name) for name in session.plan.judges)
    except SamepageError:  # One was deleted, so the session hands out nothing.
        return 0
    return count_waiting(Assignment(store, rater, judges, session), most) if most > 0 else 0


def _has_traces_left(store: Store, session: LabelingSession, rater: str) -> bool:
    if not index.is_whole(store):  # Home must not wait for the list of all traces.
        return True
    count = partial(traces_left, store, session, rater, 1)
    return bool(cached(store, ("traces left", session.id, rater), count, waits=False))


def _counted(count: int, noun: str) -> str:
    return counted(count, noun) if count else f"no {noun}"


def _due(session: LabelingSession, now: int) -> int:
    """Return how many traces a rater should have answered: a seventh of the target for each whole day."""
    days = (now - (session.round_start(now) or session.started_ms)) // DAY_MS
    return session.plan.target * min(days, 7) // 7


def _count_traces(store: Store, since_ms: int) -> int:
    return sum(1 for _ in islice(search(store, f"trace.timestamp_ms > {since_ms}"), MAX_COUNTED + 1))


def _count_labels(store: Store, name: str, since_ms: int) -> int:
    return sum(
        assessment.name == name and assessment.time_ms > since_ms and is_human_feedback(assessment)
        for trace in index.labelled(store, name)
        for assessment in trace.assessments
    )
