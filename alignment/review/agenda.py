"""The traces that are worth a meeting's time, the most telling first."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from alignment.aligning.rows import Row, is_broken, row_of
from alignment.domain.evidence import Labelled
from alignment.domain.flags import FLAG_NAME, Flag, current_flags
from alignment.domain.scale import Scale
from alignment.domain.sides import Side, group_of, side_of_group
from alignment.judging.judges import JudgeState, evidence_for
from alignment.review.review import Review
from alignment.stats.rows import is_ordered
from alignment.store import index
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units


@dataclass(frozen=True)
class Agenda:
    """The traces to discuss, with the labels of the meeting's day and the raters' `flags`."""

    flags: tuple[Flag, ...]
    flagged: tuple[Row, ...]
    disputed: tuple[Row, ...]
    teach_mistakes: tuple[Row, ...]
    held_out_mistakes: tuple[Row, ...]


def draw_up_agenda(store: Store, judge: JudgeState, review: Review) -> Agenda:
    scored = {row.trace_id: row for row in (*review.rows, *review.uncounted, *review.newer)}
    items = {item.trace_id: item for item in evidence_for(store, judge).labelled}
    flags = []
    raised = (trace for trace in index.trace_infos(store, FLAG_NAME) if current_flags(trace, judge.name))
    for trace in judged_units(store, raised, judge.reads):
        item = items.setdefault(trace.trace_id, Labelled(trace, (), None, group_of(trace)))
        settled = max((label.time_ms for label in item.labels if label.is_adjudication), default=0)
        flags += [flag for flag in current_flags(trace, judge.name) if flag.time_ms > settled]

    def with_verdicts(item: Labelled) -> Row:
        row = scored.get(item.trace_id)
        return row_of(item, row.original, row.aligned) if row else row_of(item, None, None)

    rows = [with_verdicts(item) for item in items.values()]
    flag_counts = Counter(flag.trace_id for flag in flags)
    flagged = (row for row in rows if row.trace_id in flag_counts)
    mistakes = most_telling(filter(is_mistake, rows), judge.scale)
    disputed = sorted(filter(is_disputed, rows), key=lambda row: (row.value is not None, _support(row)))
    return Agenda(
        flags=tuple(flags),
        flagged=tuple(sorted(flagged, key=lambda row: -flag_counts[row.trace_id])),
        disputed=tuple(disputed),
        teach_mistakes=tuple(row for row in mistakes if not is_held_out(row)),
        held_out_mistakes=tuple(filter(is_held_out, mistakes)),
    )


def is_held_out(row: Row) -> bool:
    return side_of_group(row.group) is Side.HELD_OUT


def is_mistake(row: Row) -> bool:
    """Tell whether the later judge is wrong, or the earlier one where only that has answered."""
    verdict = row.aligned or row.original
    return verdict is not None and row.value is not None and verdict.value != row.value


def is_disputed(row: Row) -> bool:
    return len({label.value for label in row.labels}) > 1 and not any(e.is_adjudication for e in row.labels)


def most_telling(rows: Iterable[Row], scale: Scale) -> list[Row]:
    """Sort the newly broken first, then false passes, far misses, united raters, reasons and a sure judge."""

    def weight(row: Row) -> tuple[float, ...]:
        if not (verdict := row.aligned or row.original) or row.value is None:
            return ()
        return (
            is_broken(row),
            scale.is_negative(row.value) and not scale.is_negative(verdict.value),
            abs(scale.rank(row.value) - scale.rank(verdict.value)) if is_ordered(scale) else 0,
            _support(row),
            any(label.rationale for label in row.labels),
            max(verdict.probabilities, default=0),
        )

    return sorted(rows, key=weight, reverse=True)


def _support(row: Row) -> int:
    """Raters for the consensus, less those against it."""
    return sum(1 if label.value == row.value else -1 for label in row.labels)
