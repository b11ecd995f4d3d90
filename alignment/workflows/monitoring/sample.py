"""The sample of a window of live traffic, and the verdicts on it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from mlflow.tracing.constant import AssessmentMetadataKey

from alignment.clock import now_ms
from alignment.labels.case import Part
from alignment.labels.digest import digest
from alignment.labels.records import LLM_JUDGE, Listing, Note
from alignment.labels.verdict import JUDGE_DIGEST, JUDGE_VERSION, verdict_notes, verdict_of
from alignment.progress import Progress
from alignment.stats.drift import Share
from alignment.store import live
from alignment.store.connection import Store
from alignment.store.tallies import HOUR_MS, Tally
from alignment.store.units import units
from alignment.workflows.judging.judges import JudgeState
from alignment.workflows.judging.scoring import cannot_read, score_traces, stored_verdicts
from alignment.workflows.monitoring.settings import Monitor

QUIET_MS = 5 * 60_000
MAX_TRIES = 3


@dataclass(frozen=True)
class Seen:
    """A trace, or a conversation under its first turn's id and its last turn's time.

    `passed` is None with no verdict. `is_due` says that one was to be expected.
    """

    trace: Listing
    time_ms: int
    version: int
    passed: bool | None = None
    lag_ms: int = 0
    judged_ms: int = 0
    error: str | None = None
    is_due: bool = True

    @property
    def group(self) -> str:
        return self.trace.conversation or self.trace.trace_id

    @property
    def hour(self) -> int:
        return self.time_ms - self.time_ms % HOUR_MS


def is_sampled(identity: str, sample_rate: float) -> bool:
    """A higher rate keeps every trace of a lower one, and all judges share their traces."""
    return int(digest("sample", identity), 16) < sample_rate * 16**32


def look(
    store: Store, judge: JudgeState, monitor: Monitor, since_ms: int, tries: Counter[str], progress: Progress
) -> tuple[list[Seen], int]:
    """The window's sample, oldest first, and how many verdicts were new. `tries` counts each one's errors."""
    progress("Reading traces", 0, 0)
    ready = _ready(store, judge, since_ms, 1 if monitor.platform else monitor.sample_rate)
    traces: Sequence[Listing] = [trace for trace, _ in ready.values()]
    if Part.CONVERSATION in judge.reads:
        traces = conversations = units(store, traces, judge.reads)
    seen = [
        _as_stored(judge, trace, last.time_ms, ended_ms, scheduled_only=bool(monitor.platform))
        for trace, (last, ended_ms) in zip(traces, ready.values(), strict=True)
    ]
    if monitor.platform:
        return seen, 0

    if Part.CONVERSATION in judge.reads:  # One that has grown needs a new verdict.
        current = stored_verdicts(judge, conversations)
        lacking = [each for each in conversations if each.trace_id not in current]
    else:
        lacking = units(store, (each.trace for each in seen if each.passed is None), judge.reads)
    records, number = {record.trace_id: record for record in lacking}, judge.require_live().number
    asked = [r for r in records.values() if tries[r.trace_id] < MAX_TRIES and not cannot_read(judge, r)]
    scored = score_traces(store, judge, asked, progress)
    tries.update(scored.errors.keys())
    for trace_id in tries.keys() - records.keys():
        del tries[trace_id]
    for place, (each, (_, ended_ms)) in enumerate(zip(seen, ready.values(), strict=True)):
        trace_id = each.trace.trace_id
        if verdict := scored.verdicts.get(trace_id):
            passed, now = not judge.scale.is_negative(verdict.value), now_ms()
            lag_ms = each.lag_ms if each.lag_ms > 0 else now - ended_ms
            seen[place] = Seen(each.trace, each.time_ms, number, passed, lag_ms, now)
        elif each.passed is None and trace_id in records:
            unreadable = cannot_read(judge, records[trace_id])
            error = unreadable or scored.errors.get(trace_id, f"The judge failed {MAX_TRIES} times.")
            seen[place] = Seen(each.trace, each.time_ms, number, error=error, is_due=not unreadable)
    return seen, scored.scored


def verdict_note(
    judge: JudgeState, trace: Listing, *, scheduled_only: bool = False
) -> tuple[Note, int] | None:
    """The newest verdict from Samepage or from a schedule, and its version. Other tools' do not count."""
    version = judge.require_live()
    for note in verdict_notes(trace, judge.name):
        marks = note.metadata
        if JUDGE_DIGEST not in marks:
            number = marks.get(AssessmentMetadataKey.SCORER_VERSION, "")
            if AssessmentMetadataKey.SOURCE_RUN_ID not in marks and (number.isdecimal() or scheduled_only):
                return note, int(number) if number.isdecimal() else version.number
        elif not scheduled_only:  # Samepage scores labelled traces too, which are no fair sample.
            is_live = marks[JUDGE_DIGEST] == version.definition.digest
            return note, version.number if is_live else int(marks[JUDGE_VERSION])
    return None


def tallies_of(seen: Iterable[Seen]) -> list[Tally]:
    hours = defaultdict(list)
    for each in seen:
        if each.passed is not None or each.error:
            hours[each.hour, each.version].append(each)
    tallies = []
    for (hour, version), found in hours.items():
        scored = [each for each in found if each.passed is not None]
        share = Share.of([bool(each.passed) for each in scored], [each.group for each in scored])
        lag = median(max(each.lag_ms, 0) for each in scored) / 1000 if scored else 0
        counts = len(scored), share.rate.count, len(found) - len(scored)
        tallies.append(Tally(hour, version, *counts, round(share.worth, 2), lag))
    return tallies


def came_late(seen: Iterable[Seen], counted: Iterable[Tally]) -> list[Seen]:
    """The verdicts that their hours' tallies lack, which are the newest of each hour."""
    left, late = Counter({(t.time_ms, t.version): round(t.scored) for t in counted}), []
    for each in sorted((each for each in seen if each.passed is not None), key=lambda each: each.judged_ms):
        left[each.hour, each.version] -= 1
        if left[each.hour, each.version] < 0:
            late.append(each)
    return sorted(late, key=lambda each: each.time_ms)


def _ready(store: Store, judge: JudgeState, since_ms: int, rate: float) -> dict[str, tuple[Listing, int]]:
    """By the id that is sampled, oldest first: each finished trace, or a quiet conversation's last turn."""
    is_whole = Part.CONVERSATION in judge.reads
    sampled = (
        (trace, ended)
        for trace, ended in live.traffic(store, since_ms)
        if is_sampled((is_whole and trace.conversation) or trace.trace_id, rate)
    )
    found = sorted(sampled, key=lambda each: (each[0].time_ms, each[0].trace_id))
    if not is_whole:
        return {trace.trace_id: (trace, ended) for trace, ended in found if ended is not None}
    last = {trace.conversation: (trace, ended) for trace, ended in found if trace.conversation}
    quiet_since = now_ms() - QUIET_MS
    quiet = [(name, (t, ended)) for name, (t, ended) in last.items() if ended and ended <= quiet_since]
    return dict(sorted(quiet, key=lambda each: each[1][0].time_ms))


def _as_stored(judge: JudgeState, trace: Listing, time_ms: int, ended_ms: int, scheduled_only: bool) -> Seen:
    found = verdict_note(judge, trace, scheduled_only=scheduled_only)
    if found and (verdict := verdict_of(found[0], judge.scale)):
        passed = not judge.scale.is_negative(verdict.value)
        return Seen(trace, time_ms, found[1], passed, found[0].time_ms - ended_ms, found[0].time_ms)
    errors = (n.error for n in trace.notes if n.name == judge.name and n.source_type == LLM_JUDGE)
    error = "The answer is not on the scale." if found else next(filter(None, errors), None)
    return Seen(trace, time_ms, judge.require_live().number, error=error)
