"""Moved to `review.verdict_sources`."""

from alignment.review.verdict_sources import find_sources as find_sources
