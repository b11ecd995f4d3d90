"""The sample of a window of live traffic, and the verdicts on it."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from alignment.clock import now_ms
from alignment.domain.case import Part
from alignment.domain.digest import digest
from alignment.domain.records import Assessment, TraceInfo
from alignment.domain.verdict import (
    JUDGE_DIGEST,
    JUDGE_VERSION,
    error_assessments,
    verdict_assessments,
    verdict_of,
)
from alignment.judging.judges import JudgeState
from alignment.judging.scoring import score_traces
from alignment.judging.verdicts import stored_verdicts
from alignment.mlflow_internals.constants import AssessmentMetadataKey
from alignment.monitoring.settings import EarlierSetting, Monitor
from alignment.progress import Progress
from alignment.stats.judge_drift import Share
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units
from alignment.store.live_traffic import LiveTrace
from alignment.store.tallies import HourTally, hour_of

QUIET_MS = 5 * 60_000
MAX_TRIES = 3


@dataclass(frozen=True)
class SampledTrace:
    """A trace, or a conversation under its first turn's id and its last turn's time.

    `passed` is None with no verdict. `is_due` says that one was to be expected.
    """

    trace: TraceInfo
    time_ms: int
    version: int
    passed: bool | None = None
    judged_ms: int = 0
    error: str | None = None
    is_due: bool = True
    has_failed: bool = False  # The app did.

    @property
    def group(self) -> str:
        return self.trace.conversation or self.trace.trace_id

    @property
    def hour(self) -> int:
        return hour_of(self.time_ms)


def is_sampled(identity: str, sample_rate: float) -> bool:
    """Tell whether the trace is in the sample.

    A higher rate keeps every trace of a lower one, and all judges share their traces.
    """
    return int(digest("sample", identity), 16) < sample_rate * 16**32


def score_sample(
    store: Store,
    judge: JudgeState,
    monitor: Monitor,
    traffic: Sequence[LiveTrace],
    tries: Counter[str],
    progress: Progress,
) -> tuple[list[SampledTrace], int]:
    """Score the traffic's sample, and return it, oldest first, with the number of new verdicts.

    `tries` counts each trace's errors. It holds the verdicts that earlier settings drew, too. Only the
    present one asks for new verdicts.
    """
    now = EarlierSetting(monitor.sample_rate, bool(monitor.platform), sys.maxsize)
    settings, ready = [now, *monitor.earlier], _ready(judge, traffic)
    drawn = {
        name: found
        for name, last in ready.items()
        if (found := [each for each in settings if _draws(each, name, last.trace.time_ms)])
    }
    traces: Sequence[TraceInfo] = [ready[name].trace for name in drawn]
    if Part.CONVERSATION in judge.reads:
        traces = conversations = judged_units(store, traces, judge.reads)
    seen, due = [], set()
    for trace, (name, drawn_by) in zip(traces, drawn.items(), strict=True):
        each = _as_stored(judge, trace, ready[name], drawn_by)
        if now in drawn_by:
            due.add(trace.trace_id)
        if now in drawn_by or each.passed is not None:
            seen.append(each)
    if monitor.platform:
        return seen, 0

    if Part.CONVERSATION in judge.reads:  # One that has grown needs a new verdict.
        current = stored_verdicts(judge, conversations)
        lacking = [each for each in conversations if each.trace_id in due and each.trace_id not in current]
    else:
        lacking = judged_units(store, (each.trace for each in seen if each.passed is None), judge.reads)
    records, number = {record.trace_id: record for record in lacking}, judge.require_live().number
    asked = [
        r for r in records.values() if tries[r.trace_id] < MAX_TRIES and not r.why_unreadable(judge.reads)
    ]
    scored = score_traces(store, judge, asked, progress)
    tries.update(scored.errors.keys())
    for trace_id in tries.keys() - records.keys():
        del tries[trace_id]
    for place, each in enumerate(seen):
        trace_id = each.trace.trace_id
        if verdict := scored.verdicts.get(trace_id):
            passed = not judge.scale.is_negative(verdict.value)
            seen[place] = SampledTrace(each.trace, each.time_ms, number, passed, now_ms())
        elif each.passed is None and trace_id in records:
            unreadable = records[trace_id].why_unreadable(judge.reads)
            error = unreadable or scored.errors.get(trace_id, f"The judge failed {MAX_TRIES} times.")
            seen[place] = replace(each, error=error, is_due=not unreadable)
    return seen, scored.scored


def verdict_assessment(
    judge: JudgeState, trace: TraceInfo, *, scheduled_only: bool = False
) -> tuple[Assessment, int] | None:
    """Return the newest verdict from Samepage or from a schedule, and its version.

    Other tools' do not count.
    """
    version = judge.require_live()
    for assessment in verdict_assessments(trace, judge.name):
        marks = assessment.metadata
        if JUDGE_DIGEST not in marks:
            number = marks.get(AssessmentMetadataKey.SCORER_VERSION, "")
            if AssessmentMetadataKey.SOURCE_RUN_ID not in marks and (number.isdecimal() or scheduled_only):
                return assessment, int(number) if number.isdecimal() else version.number
        elif not scheduled_only:  # Samepage scores labelled traces too, which are no fair sample.
            is_live = marks[JUDGE_DIGEST] == version.definition.digest
            return assessment, version.number if is_live else int(marks[JUDGE_VERSION])
    return None


def tallies_of(seen: Iterable[SampledTrace]) -> list[HourTally]:
    hours = defaultdict(list)
    for each in seen:
        if each.passed is not None or (each.error and not each.has_failed):
            hours[each.hour, each.version].append(each)
    tallies = []
    for (hour, version), found in hours.items():
        scored = [each for each in found if each.passed is not None]
        share = Share.of([bool(each.passed) for each in scored], [each.group for each in scored])
        counts = len(scored), share.rate.count, len(found) - len(scored)
        tallies.append(HourTally(hour, version, *counts, round(share.worth, 2)))
    return tallies


def came_late(seen: Iterable[SampledTrace], counted: Iterable[HourTally]) -> list[SampledTrace]:
    """Return the verdicts that their hours' tallies lack, which are the newest of each hour."""
    left, late = Counter({(t.time_ms, t.version): round(t.scored) for t in counted}), []
    for each in sorted((each for each in seen if each.passed is not None), key=lambda each: each.judged_ms):
        left[each.hour, each.version] -= 1
        if left[each.hour, each.version] < 0:
            late.append(each)
    return sorted(late, key=lambda each: each.time_ms)


def _draws(setting: EarlierSetting, identity: str, time_ms: int) -> bool:
    """Whether the trace may be in that setting's sample. A platform draws in a way of its own."""
    return time_ms <= setting.until_ms and (setting.on_platform or is_sampled(identity, setting.sample_rate))


def _ready(judge: JudgeState, traffic: Sequence[LiveTrace]) -> dict[str, LiveTrace]:
    """By the id that is sampled, oldest first: each finished trace, or a quiet conversation's last turn."""
    if Part.CONVERSATION not in judge.reads:
        return {each.trace.trace_id: each for each in traffic if each.ended_ms is not None}
    last = {each.trace.conversation: each for each in traffic if each.trace.conversation}
    quiet_since = now_ms() - QUIET_MS
    quiet = [(name, each) for name, each in last.items() if each.ended_ms and each.ended_ms <= quiet_since]
    return dict(sorted(quiet, key=lambda each: each[1].trace.time_ms))


def _as_stored(
    judge: JudgeState, trace: TraceInfo, last: LiveTrace, drawn_by: Sequence[EarlierSetting]
) -> SampledTrace:
    assessments = (verdict_assessment(judge, trace, scheduled_only=each.on_platform) for each in drawn_by)
    found, time_ms = next(filter(None, assessments), None), last.trace.time_ms
    if found and (verdict := verdict_of(found[0], judge.scale)):
        passed, judged_ms = not judge.scale.is_negative(verdict.value), found[0].time_ms
        return SampledTrace(trace, time_ms, found[1], passed, judged_ms)
    errors = (each.error for each in error_assessments(trace, judge.name))
    error = "The answer is not on the scale." if found else next(errors, None)
    return SampledTrace(trace, time_ms, judge.require_live().number, error=error, has_failed=last.has_failed)
