"""Which held-out labels are retired for a judge, because it may have been made to fit them.

Opening a held-out verdict retires the whole draw, that is every held-out group labelled so far, for the edits
that come later. Leaving out only what was opened would leave out the judge's mistakes. A version or candidate
that exists keeps its labels. What is retired for a candidate is kept with what it was taught, and so passes
to its descendants.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from alignment.domain.after_unblinding import CONSENSUS, first_unblinding
from alignment.domain.flags import FLAG_NAME
from alignment.domain.records import HUMAN, TraceRecord
from alignment.domain.sides import Side, group_of, side_of, side_of_group
from alignment.domain.taught_traces import Taught
from alignment.domain.verdict import verdict_assessments
from alignment.judges.definition import Definition
from alignment.judging.judges import JudgeState, evidence_for
from alignment.judging.lineage import ALIGNMENT, taught_to
from alignment.store import index, registry, runs
from alignment.store.connection import Store

EDITED = "edited"  # In place of an optimizer's name.
MOST_CANDIDATES = 5  # On one draw. With more, an equal judge would win by luck too often.
_OPENED_DRAW = "opened_draw"


@dataclass(frozen=True)
class _OpenedDraw:
    """The held-out groups that one opening retired, and the digests of the versions that existed."""

    groups: frozenset[str]
    versions: frozenset[str]


def groups_at_stake(store: Store, judge: JudgeState) -> frozenset[str]:
    """Return the labelled held-out groups that no opening has retired. All others are free to read."""
    traces = [item.trace for item in evidence_for(store, judge).labelled]
    draw = frozenset(group_of(trace) for trace in traces if side_of(trace) is Side.HELD_OUT)
    return draw - opened_draws(store, judge.name, traces)


def retire_draw(store: Store, judge: JudgeState, groups: Collection[str]) -> None:
    """Record that verdicts on these groups are being read. If one is at stake, all that are get retired."""
    if all(side_of_group(group) is Side.TEACH for group in groups):
        return
    if not (draw := groups_at_stake(store, judge)).isdisjoint(groups):
        versions = frozenset(version.definition.digest for version in registry.versions(store, judge.name))
        title = f"Held-out verdicts of {judge.name} were opened"
        runs.save(store, _OPENED_DRAW, judge.name, title, _OpenedDraw(draw, versions))


def opened_draws(
    store: Store,
    name: str,
    traces: Sequence[TraceRecord],
    before_ms: float = math.inf,
    version: str | None = None,
) -> frozenset[str]:
    """Return the held-out groups retired before that time, and before that version was registered."""
    draws = [
        (record.time_ms, runs.read(store, record, f"{_OPENED_DRAW}.json", _OpenedDraw))
        for record in runs.find(store, _OPENED_DRAW, name)
        if record.is_finished
    ]
    # An opening that has no record was made by an earlier release, or came with a copy of the traces.
    recorded = frozenset[str]().union(*(draw.groups for _, draw in draws))
    held_out = [trace for trace in traces if side_of(trace) is Side.HELD_OUT]
    return _opened_by_flags(name, held_out, before_ms, recorded).union(
        *(draw.groups for time_ms, draw in draws if time_ms < before_ms and version not in draw.versions)
    )


def off_limits(store: Store, definition: Definition, traces: Sequence[TraceRecord]) -> Taught:
    """Return all that cannot test this version or candidate: what it was taught, and what is retired.

    `traces` are the judge's labelled ones. `is_retired` tells the two kinds apart.
    """
    taught, name = taught_to(store, definition), definition.name
    if (edited_ms := _edited_at(store, definition, traces)) is None:
        return taught
    teach = [trace for trace in traces if side_of(trace) is Side.TEACH]
    read = _opened_by_flags(name, teach, edited_ms, frozenset())
    return retiring(taught, read | opened_draws(store, name, traces, edited_ms, definition.digest), traces)


def retiring(taught: Taught, groups: Collection[str], traces: Iterable[TraceRecord]) -> Taught:
    """Return `taught` with these groups retired, and with any other trace that repeats their inputs."""
    inputs = {trace.content.inputs for trace in traces if group_of(trace) in groups and trace.content.inputs}
    return replace(taught, groups=taught.groups.union(groups), inputs=taught.inputs | inputs)


def is_retired(taught: Taught, trace: TraceRecord) -> bool:
    """Tell whether this held-out trace is retired but was not taught: it gives a figure, and no finding."""
    return (
        side_of(trace) is Side.HELD_OUT
        and group_of(trace) in taught.groups
        and trace.trace_id not in taught.trace_ids
    )


def together(*each: Taught) -> Taught:
    return Taught(
        frozenset().union(*(taught.trace_ids for taught in each)),
        frozenset().union(*(taught.groups for taught in each)),
        frozenset().union(*(taught.inputs for taught in each)),
        any(taught.whole_side for taught in each),
    )


def _edited_at(store: Store, definition: Definition, traces: Sequence[TraceRecord]) -> float | None:
    """When people wrote this definition. None for the first version, and for an optimizer's candidate."""
    versions = registry.versions(store, definition.name)
    if versions and versions[0].definition.digest == definition.digest:
        return None
    for record in reversed(runs.find(store, ALIGNMENT, definition.name)):
        if record.is_finished and record.tags["candidate"] == definition.digest != record.tags["original"]:
            return record.time_ms if record.tags["optimizer"] == EDITED else None
    # People registered it themselves, at the latest when it gave its first verdict.
    verdicts = (verdict_assessments(trace, definition.name, by=definition.digest) for trace in traces)
    return min((each.time_ms for found in verdicts for each in found), default=math.inf)


def _opened_by_flags(
    name: str, side: Sequence[TraceRecord], before_ms: float, recorded: frozenset[str]
) -> frozenset[str]:
    """The groups of one side that were opened, with all that had labels when a labelled one was."""
    flags = [
        (flag, group_of(t)) for t in side if (flag := first_unblinding(t, name)) and flag.time_ms < before_ms
    ]
    if not (flags := [(flag, group) for flag, group in flags if group not in recorded]):
        return frozenset()
    labelled_ms: dict[str, float] = {}
    for trace in side:
        times = (
            assessment.time_ms
            for assessment in trace.assessments
            if assessment.name == name and assessment.source_type == HUMAN
        )
        group = group_of(trace)
        labelled_ms[group] = min([*times, labelled_ms.get(group, math.inf)])
    until = -math.inf
    for flag, group in sorted(flags, key=lambda each: each[0].time_ms):
        had_label = labelled_ms[group] <= flag.time_ms or flag.metadata.get(CONSENSUS, "null") != "null"
        if had_label and labelled_ms[group] > until:
            until = flag.time_ms
    opened = frozenset(group for _, group in flags)
    return opened.union(group for group, time_ms in labelled_ms.items() if time_ms <= until)


def seen_trace_ids(store: Store, judge_name: str) -> frozenset[str]:
    """Return the traces whose verdicts people have opened."""
    return frozenset(
        t.trace_id for t in index.trace_infos(store, FLAG_NAME) if first_unblinding(t, judge_name)
    )
