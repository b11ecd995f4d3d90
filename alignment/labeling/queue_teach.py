"""Gathers what the teach order needs. It never waits for a model, and runs only the embedded one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache

from alignment.domain.case import Case
from alignment.domain.consensus import consensus
from alignment.domain.label import current_labels
from alignment.domain.reader import plain_text, reply_text
from alignment.domain.records import TraceInfo, TraceRecord
from alignment.domain.scale import Value
from alignment.domain.sides import Side, place_in_order, side_of
from alignment.jobs import Job, start_job
from alignment.judging.judges import JudgeState
from alignment.judging.scoring import stored_verdicts
from alignment.labeling.queue_cases import each_recent_case
from alignment.labeling.session_plan import TraceChoice
from alignment.labeling.teach_order import BATCH, LabelledText, TeachCandidate, next_to_teach
from alignment.optimizers.cuts import cuts_of, probabilities_at
from alignment.progress import Progress
from alignment.store import index
from alignment.store.connection import Store
from alignment.store.traces import load_cases

# The order is chosen from a random sample of this many labelled traces at most, on both sides together,
# and as many of those that raters hold.
_LABELLED_SAMPLE = 600
_KEPT_ENDS = 500  # Characters kept in memory from each end of a text.


@dataclass
class _Refit:
    """The embedded judge's newest probabilities, and how many teach labels its last refit was given."""

    probabilities: dict[str, tuple[float, ...]] = field(default_factory=dict)
    labels: int = 0
    job: Job | None = None


def teach_order(
    store: Store,
    judge: JudgeState,
    choice: TraceChoice,
    pool: Sequence[TraceRecord],
    known: Sequence[TraceInfo],
    in_queue: Collection[str],
    count: int,
) -> list[str]:
    """The ids of the `count` traces of the pool that should teach most."""
    if not pool:
        return []
    labels = {t.trace_id: found for t in known if (found := current_labels(t, judge.name, judge.scale))}
    sample = sorted(labels, key=place_in_order)[:_LABELLED_SAMPLE]
    taken = {*sample, *sorted(in_queue, key=place_in_order)[:_LABELLED_SAMPLE]}
    taught = [t for t in index.records(store, (t for t in known if t.trace_id in taken)) if _teaches(t)]
    values = {t.trace_id: consensus(labels.get(t.trace_id, ()), judge.scale) for t in taught}
    texts = _texts(store, [t.trace_id for t in (*pool, *taught)])
    verdicts = stored_verdicts(judge, [*pool, *taught])
    said = {trace_id: verdict.value for trace_id, verdict in verdicts.items()}
    cuts = cuts_of(judge.live.definition) if judge.live else ()
    chances = {
        trace_id: verdict.probabilities or probabilities_at(judge.scale, cuts, verdict.rationale)
        for trace_id, verdict in verdicts.items()
    }
    if refitted := _refitted(store, judge, choice, pool, values):
        chances = refitted
        said = {key: judge.scale.values[row.index(max(row))] for key, row in refitted.items()} | said
        # A trace that has just joined the pool has no probabilities to compare yet.
        scored = [trace for trace in pool if trace.trace_id in refitted]
        pool = scored if len(scored) >= count else pool
    return next_to_teach(
        judge.scale,
        [
            TeachCandidate(i, texts.get(i, ""), said.get(i), chances.get(i, ()))
            for i in (t.trace_id for t in pool)
        ],
        [LabelledText(texts.get(i, ""), value, said.get(i)) for i, value in values.items()],
        count,
    )


def text_of(case: Case) -> str:
    return f"{plain_text(case.inputs)}\n{reply_text(case.outputs)}"


def _teaches(trace: TraceRecord) -> bool:
    return side_of(trace) is Side.TEACH


def _refitted(
    store: Store,
    judge: JudgeState,
    choice: TraceChoice,
    pool: Sequence[TraceRecord],
    values: dict[str, Value | None],
) -> dict[str, tuple[float, ...]]:
    """The last refit's probabilities. Each batch of new labels starts the next, in the background."""
    if not judge.live or not judge.live.definition.is_embedded or not judge.scale.values:
        return {}
    definition = judge.live.definition
    key = ("teach order", store, definition.digest, repr(choice))
    refit = _refit(key)
    answered = {trace_id: value for trace_id, value in values.items() if value is not None}

    def work(progress: Progress) -> None:
        from alignment.optimizers.head import refitted_probabilities

        cases = load_cases(store, [*(trace.trace_id for trace in pool), *answered])
        candidates = [cases[trace.trace_id] for trace in pool if trace.trace_id in cases]
        labelled = [(cases[trace_id], value) for trace_id, value in answered.items() if trace_id in cases]
        rows = refitted_probabilities(definition, judge.scale, labelled, candidates, progress)
        refit.probabilities = {case.trace_id: row for case, row in zip(candidates, rows, strict=True) if row}

    used_up = refit.probabilities and not any(trace.trace_id in refit.probabilities for trace in pool)
    if refit.job is None or (not refit.job.is_running and (len(answered) >= refit.labels + BATCH or used_up)):
        refit.labels, refit.job = len(answered), start_job(key, work)
    return refit.probabilities


@cache
def _refit(key: object) -> _Refit:
    return _Refit()


def _texts(store: Store, trace_ids: Sequence[str]) -> dict[str, str]:
    texts = _known_texts(store)
    for case in each_recent_case(store, [each for each in trace_ids if each not in texts]):
        text = text_of(case)
        texts[case.trace_id] = text[:_KEPT_ENDS] + text[_KEPT_ENDS:][-_KEPT_ENDS:]
    return texts


@cache
def _known_texts(store: Store) -> dict[str, str]:
    return {}
