"""What each rater has done for a judge, and where raters differ."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from alignment.domain.consensus import consensus
from alignment.domain.flags import Flag, FlagKind, current_flags
from alignment.domain.label import Label, current_labels, rater_key
from alignment.domain.provenance import seconds_taken
from alignment.domain.question import Question
from alignment.domain.records import TraceInfo
from alignment.domain.scale import Value
from alignment.domain.sides import place_in_order


@dataclass(frozen=True)
class RaterTally:
    """One rater's answers, less adjudications. `seconds` is the median time of those that were timed."""

    rater: str
    mix: Counter[Value]
    cant_tell: int
    discuss: int
    seconds: float | None
    is_model_labelled: bool

    @property
    def labels(self) -> int:
        return self.mix.total()


@dataclass(frozen=True)
class Disagreement:
    """A trace whose raters' own `labels` differ. `value` is the consensus, or None for a tie."""

    trace: TraceInfo
    labels: Sequence[Label]
    flags: Sequence[Flag]
    value: Value | None
    adjudication: Label | None


def tallies(traces: Iterable[TraceInfo], question: Question) -> list[RaterTally]:
    """Count each rater's answers, the busiest rater first."""
    labels: defaultdict[str, list[Label]] = defaultdict(list)
    flags: Counter[tuple[str, FlagKind]] = Counter()
    names: dict[str, str] = {}
    for trace in traces:
        for flag in current_flags(trace, question.judge):
            names.setdefault(rater_key(flag.rater), flag.rater)
            flags[rater_key(flag.rater), flag.kind] += 1
        for label in current_labels(trace, question.judge, question.scale):
            if not label.is_adjudication:
                names.setdefault(rater_key(label.rater), label.rater)
                labels[rater_key(label.rater)].append(label)
    found = []
    for key, name in names.items():
        times = [seconds for label in labels[key] if (seconds := seconds_taken(label.metadata)) is not None]
        found.append(
            RaterTally(
                name,
                Counter(label.value for label in labels[key]),
                flags[key, FlagKind.CANT_TELL],
                flags[key, FlagKind.DISCUSS],
                statistics.median(times) if times else None,
                any(label.is_model_labelled for label in labels[key]),
            )
        )
    return sorted(found, key=lambda tally: (-tally.labels, tally.rater))


def disagreements(traces: Iterable[TraceInfo], question: Question) -> list[Disagreement]:
    """Return the traces whose raters gave different answers, settled or not. Ties come first."""
    found = []
    for trace in traces:
        labels = current_labels(trace, question.judge, question.scale)
        own = [label for label in labels if not label.is_adjudication]
        if len({label.value for label in own}) > 1:
            adjudication = next((label for label in reversed(labels) if label.is_adjudication), None)
            flags = current_flags(trace, question.judge)
            found.append(Disagreement(trace, own, flags, consensus(labels, question.scale), adjudication))
    return sorted(found, key=lambda each: (each.value is not None, place_in_order(each.trace.trace_id)))
