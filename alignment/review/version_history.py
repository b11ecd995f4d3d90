"""Every version of a judge, and every recorded judge of its name, measured on common ground."""

from dataclasses import dataclass

from alignment.aligning.rows import truth_of
from alignment.aligning.sampling import label_sampling
from alignment.judging.judges import JudgeState, evidence_for
from alignment.review.review import labelled_sources
from alignment.review.verdict_sources import Source, unfair_to_any
from alignment.stats.agreement import measure
from alignment.stats.estimate import Estimate
from alignment.store.connection import Store


@dataclass(frozen=True)
class Measured:
    title: str
    is_version: bool
    n: int
    accuracy: Estimate | None
    kappa: Estimate | None
    missing: int = 0  # Labelled traces that it has no verdict on.


def history(store: Store, judge: JudgeState) -> tuple[Measured, ...]:
    """Measure each version, from the first. A trace that any of them was taught measures none of them."""
    evidence = evidence_for(store, judge)
    sources = labelled_sources(store, judge, evidence)
    unfair, retired = unfair_to_any(sources)
    sampling = label_sampling(store, judge.name, retired)
    labelled = (item for item in evidence.labelled if item.value is not None)
    fair = [item for item in labelled if item.trace_id not in unfair and sampling.counts(item)]

    def measured(source: Source) -> Measured:
        items = [item for item in fair if item.trace_id in source.verdicts]
        verdicts = [source.verdicts[item.trace_id].value for item in items]
        found = measure(judge.scale, truth_of(items), verdicts, sampling.sample(items))
        title, missing = source.title + " (live)" * source.is_live, len(fair) - len(items)
        return Measured(title, bool(source.digest), found.n, found.accuracy, found.kappa, missing)

    return tuple(map(measured, sources))
