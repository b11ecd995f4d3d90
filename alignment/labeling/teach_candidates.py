"""Gathers what `teach_order` compares. It never waits for a model, and runs only the embedded one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from alignment.domain.consensus import consensus
from alignment.domain.label import current_labels
from alignment.domain.records import TraceInfo, TraceRecord
from alignment.domain.scale import Value
from alignment.domain.sides import Side, place_in_order, side_of
from alignment.jobs import Job, start_job
from alignment.judging.judges import JudgeState
from alignment.judging.verdicts import stored_verdicts
from alignment.labeling.case_cache import short_texts
from alignment.labeling.session_plan import TraceChoice
from alignment.labeling.teach_order import BATCH, LabelledText, TeachCandidate, next_to_teach
from alignment.optimizers.score_cuts import cuts_of, probabilities_at
from alignment.progress import Progress
from alignment.store import index
from alignment.store.connection import Store
from alignment.store.traces import load_cases

# The order is chosen from a random sample of this many labelled traces at most, on both sides together,
# and as many of those that raters hold.
_LABELLED_SAMPLE = 600
_MAX_REFITS = 32


@dataclass
class _Refit:
    """The embedded judge's newest probabilities, and how many teach labels its last refit was given."""

    probabilities: dict[str, tuple[float, ...]] = field(default_factory=dict)
    labels: int = 0
    job: Job | None = None


class _Refits:
    def __init__(self) -> None:
        self.of = lru_cache(_MAX_REFITS)(lambda _key: _Refit())


def teach_order(
    store: Store,
    judge: JudgeState,
    choice: TraceChoice,
    pool: Sequence[TraceRecord],
    traces: Sequence[TraceInfo],
    in_queue: Collection[str],
    count: int,
) -> list[str]:
    """Return the ids of the `count` traces of the pool that should teach most, given those in `traces`."""
    if not pool:
        return []
    labels = {t.trace_id: found for t in traces if (found := current_labels(t, judge.name, judge.scale))}
    sample = {i for ids in (labels, in_queue) for i in sorted(ids, key=place_in_order)[:_LABELLED_SAMPLE]}
    records = index.records(store, (t for t in traces if t.trace_id in sample))
    taught = [t for t in records if side_of(t) is Side.TEACH]
    values = {t.trace_id: consensus(labels.get(t.trace_id, ()), judge.scale) for t in taught}
    texts = short_texts(store, [t.trace_id for t in (*pool, *taught)])
    verdicts = stored_verdicts(judge, [*pool, *taught])
    guesses = {trace_id: verdict.value for trace_id, verdict in verdicts.items()}
    cuts = cuts_of(judge.live.definition) if judge.live else ()
    chances = {
        trace_id: verdict.probabilities or probabilities_at(judge.scale, cuts, verdict.rationale)
        for trace_id, verdict in verdicts.items()
    }
    ids = [trace.trace_id for trace in pool]
    if refitted := _refitted(store, judge, choice, ids, values):
        chances = refitted
        guesses = {key: judge.scale.values[row.index(max(row))] for key, row in refitted.items()} | guesses
        # A trace that has just joined the pool has no probabilities to compare yet.
        scored = [trace_id for trace_id in ids if trace_id in refitted]
        ids = scored if len(scored) >= count else ids
    candidates = [TeachCandidate(i, texts.get(i, ""), guesses.get(i), chances.get(i, ())) for i in ids]
    labelled = [LabelledText(texts.get(i, ""), value, guesses.get(i)) for i, value in values.items()]
    return next_to_teach(judge.scale, candidates, labelled, count)


def _refitted(
    store: Store, judge: JudgeState, choice: TraceChoice, pool: Sequence[str], values: dict[str, Value | None]
) -> dict[str, tuple[float, ...]]:
    """Return the last refit's probabilities. Each batch of new labels starts the next, in the background."""
    if not judge.live or not judge.live.definition.is_embedded or not judge.scale.values:
        return {}
    definition = judge.live.definition
    key = ("teach order", store, definition.digest, repr(choice))
    refit: _Refit = store.state.part(_Refits).of(key)
    answered = {trace_id: value for trace_id, value in values.items() if value is not None}

    def work(progress: Progress) -> None:
        from alignment.optimizers.linear_head import refitted_probabilities

        cases = load_cases(store, [*pool, *answered])
        candidates = [cases[trace_id] for trace_id in pool if trace_id in cases]
        labelled = [(cases[trace_id], value) for trace_id, value in answered.items() if trace_id in cases]
        rows = refitted_probabilities(definition, judge.scale, labelled, candidates, progress)
        refit.probabilities = {case.trace_id: row for case, row in zip(candidates, rows, strict=True) if row}

    used_up = refit.probabilities and refit.probabilities.keys().isdisjoint(pool)
    if refit.job is None or (not refit.job.is_running and (len(answered) >= refit.labels + BATCH or used_up)):
        refit.labels, refit.job = len(answered), start_job(key, work)
    return refit.probabilities
