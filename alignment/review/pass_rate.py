"""How often the app really passes, from the labels that are a fair sample of its traces."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from alignment.aligning.sampling import label_sampling
from alignment.domain.case import Part, step_part
from alignment.domain.conversation import as_labelled
from alignment.domain.evidence import Labelled
from alignment.domain.label import Label
from alignment.domain.provenance import ORIGIN, Origin
from alignment.domain.scale import Value
from alignment.domain.sides import Side, group_of, side_of
from alignment.jobs import Job, find_job, start_job
from alignment.judging.answers_in_runs import SCORING
from alignment.judging.judges import JudgeState, evidence_for
from alignment.progress import Progress
from alignment.review.traffic import list_units
from alignment.review.verdict_sources import default_source, find_sources
from alignment.stats.estimate import Estimate, Rate, rate
from alignment.stats.pass_rate import evenly_labelled_until, pass_rate
from alignment.stats.rows import sorted_sample
from alignment.stats.sample import sample_of
from alignment.store import index, runs
from alignment.store.cache import cached
from alignment.store.connection import Store
from alignment.store.index_refresh import index_refresh_of
from alignment.store.judged_content import records_as_judged
from alignment.store.judged_units import judged_units

# Scored traces stand for the app only once they are nearly all: a judge is first run on the labelled ones.
SCORED_SHARE = 0.95

# A source's title, and the id, verdict, group and time of each held-out trace.
_Judged = tuple[str, list[tuple[str, Value, str, int]]]


@dataclass(frozen=True)
class AppPassRate:
    """The app's pass rate up to `until_ms`, after which too few traces are labelled to stand for the rest.

    Until `source` has scored the experiment, `judged` is None and `estimate` is the labels' own.
    `undrawn` held-out labels are left out, since they did not come from Samepage's random order.
    """

    estimate: Estimate | None
    labelled: Rate
    undrawn: int
    source: str | None = None
    judged: Rate | None = None
    until_ms: int | None = None


def app_pass_rate(store: Store, judge: JudgeState, source_name: str | None = None) -> AppPassRate | None:
    """Estimate the pass rate on the held-out half, which nobody chose. None if no answer is a failure."""
    scale = judge.scale
    if not scale.negatives:
        return None
    items = [item for item in evidence_for(store, judge).labelled if item.side is Side.HELD_OUT]
    if weighted := _from_pools(store, judge, items):
        return weighted
    undrawn = sum(not was_drawn(item.labels) for item in items)
    items = [item for item in items if was_drawn(item.labels) and item.value is not None]
    items, until_ms = _evenly_labelled(store, judge, items)
    fair = {item.trace_id: item.value for item in items if item.value is not None}
    labelled = rate([not scale.is_negative(fair[i.trace_id]) for i in items], [i.group for i in items])
    own = AppPassRate(labelled.estimate, labelled, undrawn, until_ms=until_ms)
    if not until_ms:
        return own

    judged = None
    if is_quick(store):
        judged = _judged(store, judge, source_name)
    elif reading_verdicts(store, judge, source_name):
        judged = read_verdicts(store, judge, source_name).result
    title, rows = judged or (None, [])
    if not (rows := [row for row in rows if row[3] <= until_ms]):
        return own
    trace_ids, verdicts, groups, _ = zip(*rows, strict=True)
    found = pass_rate(scale, [fair.get(each) for each in trace_ids], verdicts, groups)
    return (
        AppPassRate(found.corrected, found.labelled, undrawn, title, found.judged, until_ms) if found else own
    )


def _evenly_labelled(
    store: Store, judge: JudgeState, items: Sequence[Labelled]
) -> tuple[list[Labelled], int | None]:
    """The labels that are a fair sample of the traces up to some time, and that time."""
    if not items:
        return [], None
    labelled = [item.trace.time_ms for item in items]
    # An edit does not draw a trace again. The app's clock may run ahead of the rater's.
    drawn = [max(i.trace.time_ms, min(each.began_ms or each.time_ms for each in i.labels)) for i in items]

    def arrivals() -> list[int]:
        # Traces stand in for their steps, which would take spans to list.
        units = list_units(store, index.trace_infos(store), judge.reads & {Part.CONVERSATION})
        return [each.time_ms for each in units]

    until_ms = min(drawn)
    if max(labelled) > until_ms and index.is_whole(store):
        arrived = cached(store, ("arrivals", judge.reads), arrivals, waits=False)
        until_ms = evenly_labelled_until(arrived, labelled, drawn)
    return [item for item in items if item.trace.time_ms <= until_ms], until_ms


def _from_pools(store: Store, judge: JudgeState, held_out: Sequence[Labelled]) -> AppPassRate | None:
    """The rate from random and settling labels together, if they reach every kind of verdict in the pool."""
    sampling = label_sampling(store, judge.name)
    drawn = [item for item in held_out if was_drawn(item.labels) or item.trace_id in sampling.drawn]
    fair = [item for item in drawn if item.value is not None]
    sample = sample_of(sampling.sample(fair))
    if not (strata := sample.strata) or np.isin(strata.of_unlabelled, strata.of_rows, invert=True).sum() > (
        (1 - SCORED_SHARE) * len(strata.of_unlabelled)
    ):
        return None
    even, until_ms = _evenly_labelled(store, judge, fair)
    if len(even) < len(fair):
        return None
    passed = np.array([item.value is not None and not judge.scale.is_negative(item.value) for item in fair])
    sample, (hits,) = sorted_sample(sample, passed.astype(float))
    labelled = sample.rate(hits > 0)
    return AppPassRate(labelled.estimate, labelled, len(held_out) - len(drawn), until_ms=until_ms)


def list_ahead(store: Store, judge: JudgeState) -> None:
    """List all traces first, if the judge was run on them all. Its labels and pass rate share that list."""
    if any(record.tags.get("traces") == "all" for record in runs.find(store, SCORING, judge.name)):
        index.whole(store)


def reading_verdicts(store: Store, judge: JudgeState, source_name: str | None = None) -> Job | None:
    """Return the job that reads a large experiment's verdicts. Until it ends, only labels are used."""
    return None if is_quick(store) else find_job(_job_key(store, judge, source_name))


def is_quick(store: Store) -> bool:
    return not store.max_age or not index_refresh_of(store).is_large


def _job_key(store: Store, judge: JudgeState, source_name: str | None) -> Hashable:
    return "pass rate", store, judge.name, source_name


def read_verdicts(store: Store, judge: JudgeState, source_name: str | None = None) -> Job:
    """Start that job. It can take minutes, so a screen starts it only when asked."""

    def work(progress: Progress) -> _Judged | None:
        progress("Reading the verdicts on all traces", 0, 0)
        return _judged(store, judge, source_name)

    scorings = sum(record.status != "RUNNING" for record in runs.find(store, SCORING, judge.name))
    state = judge.live, index_refresh_of(store).passes, scorings
    return start_job(_job_key(store, judge, source_name), work, unless_done_for=state)


def _judged(store: Store, judge: JudgeState, source_name: str | None) -> _Judged | None:
    everything, answered = index.trace_infos(store), index.trace_infos(store, judge.name)
    if not answered or len(answered) < SCORED_SHARE * len(list_units(store, everything, judge.reads)):
        return None
    is_of_traces = Part.CONVERSATION not in judge.reads and not step_part(judge.reads)
    whole = records_as_judged(store, answered) if is_of_traces else judged_units(store, answered, judge.reads)
    traces = [as_labelled(trace, judge.name) for trace in whole if side_of(trace) is Side.HELD_OUT]
    sources = find_sources(store, judge, traces)
    source = next((each for each in sources if each.name == source_name), None) or default_source(sources)
    if source is None or len(source.verdicts) < SCORED_SHARE * len(traces):
        return None
    fair = (t for t in traces if t.trace_id in source.verdicts and t.trace_id not in source.unfair)
    rows = [(t.trace_id, source.verdicts[t.trace_id].value, group_of(t), t.time_ms) for t in fair]
    return source.title, rows


def was_drawn(labels: Sequence[Label]) -> bool:
    """Tell whether the random order brought the trace to a rater. Any other label may have been picked."""
    return any(label.metadata.get(ORIGIN) == Origin.RANDOM for label in labels)
