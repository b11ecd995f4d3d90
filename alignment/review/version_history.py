"""Every version of a judge, and every recorded judge of its name, measured on common ground."""

from dataclasses import dataclass

from alignment.aligning.sampling import label_sampling
from alignment.judging.judges import JudgeState, evidence_for
from alignment.review.review import labelled_sources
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
    unfair = frozenset[str]().union(*(source.unfair for source in sources))
    retired = unfair.difference(*(source.unfair - source.retired for source in sources))
    sampling = label_sampling(store, judge.name, retired)
    fair = [
        (item, value)
        for item in evidence.labelled
        if item.trace_id not in unfair and sampling.counts(item) and (value := item.value) is not None
    ]
    found = []
    for source in sources:
        rows = [(item, value) for item, value in fair if item.trace_id in source.verdicts]
        verdicts = [source.verdicts[item.trace_id].value for item, _ in rows]
        figures = measure(
            judge.scale, [value for _, value in rows], verdicts, sampling.sample([item for item, _ in rows])
        )
        title = source.title + " (live)" * source.is_live
        found.append(
            Measured(
                title, bool(source.digest), figures.n, figures.accuracy, figures.kappa, len(fair) - len(rows)
            )
        )
    return tuple(found)
