"""How long a team takes over its labels."""

import statistics
from collections.abc import Iterable

from alignment.domain.evidence import Labelled
from alignment.domain.provenance import seconds_taken


def pace(items: Iterable[Labelled]) -> float | None:
    """Return the median seconds that a trace's raters spent on it together, or None if none was timed."""
    spent = [
        total for item in items if (total := sum(seconds_taken(each.metadata) or 0 for each in item.labels))
    ]
    return statistics.median(spent) if spent else None


def duration(seconds: float) -> str:
    minutes = max(1, round(seconds / 60))
    return f"{seconds / 3600:,.1f} hours" if seconds >= 3600 else f"{minutes} minute{'s' * (minutes != 1)}"
