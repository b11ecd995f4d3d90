"""Moved to `stats.false_passes`."""

from alignment.stats.false_passes import ToleranceStatus as ToleranceStatus
