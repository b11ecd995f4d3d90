"""The ways to cut a review's traces into slices."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from alignment.aligning.rows import Row
from alignment.stats.agreement import Agreement

MAX_TAGS = 8
_WEEK_MS = 7 * 86_400_000
_MOST_WEEKS = 10


@dataclass(frozen=True)
class Slicing:
    """One way to slice: each row's key. `order` sorts slices by one of their rows; else the largest leads."""

    title: str
    keys: tuple[str | None, ...]
    is_tag: bool = False
    order: Callable[[Row], int] | None = None


@dataclass(frozen=True)
class SliceFigures:
    """One slice. `judges` follow the review's names, and `lost` says that the later one is clearly worse."""

    title: str
    rows: tuple[Row, ...]
    judges: tuple[Agreement, ...]
    lost: bool


def slicings(rows: Sequence[Row]) -> list[Slicing]:
    """Return the slicings that make at least two slices, and do not give nearly every trace its own."""
    if not rows:
        return []
    versions = tuple(row.app_version for row in rows)
    tags = Counter(name for row in rows for name in row.tags if not name.startswith("samepage."))
    by_tag = (
        Slicing(f"Tag: {name}", tuple(row.tags.get(name) for row in rows), is_tag=True)
        for name in sorted(tags, key=lambda name: (-tags[name], name))
    )
    found = [each for each in by_tag if _is_useful(each) and each.keys != versions][:MAX_TAGS]
    fixed = (
        Slicing("App version", versions),
        Slicing("Reply length", _lengths(rows), order=lambda row: row.reply_chars),
        Slicing("Time", _times(rows), order=lambda row: row.time_ms),
    )
    return found + [each for each in fixed if _is_useful(each)]


def _is_useful(slicing: Slicing) -> bool:
    return 2 <= len(set(slicing.keys)) <= len(slicing.keys) / 2


def _lengths(rows: Sequence[Row]) -> tuple[str, ...]:
    lengths = sorted(row.reply_chars for row in rows)
    short, long = lengths[len(lengths) // 3], lengths[2 * len(lengths) // 3]
    names = f"Up to {short:,}", f"{short + 1:,} to {long:,}", f"Over {long:,}"
    return tuple(f"{names[(row.reply_chars > short) + (row.reply_chars > long)]} characters" for row in rows)


def _times(rows: Sequence[Row]) -> tuple[str, ...]:
    """By week, or by month over a long span. In UTC, so that a stored meeting is cut alike everywhere."""
    times = [row.time_ms for row in rows]
    days = [datetime.fromtimestamp(time_ms / 1000, UTC).date() for time_ms in times]
    if max(times) - min(times) > _MOST_WEEKS * _WEEK_MS:
        return tuple(day.isoformat()[:7] for day in days)
    return tuple(f"Week of {day - timedelta(day.weekday())}" for day in days)
