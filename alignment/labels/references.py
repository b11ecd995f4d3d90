"""Whose words a trace's reference holds."""

from alignment.labels.records import reference_notes, suggested_by

__all__ = ["reference_notes", "suggested_by"]
