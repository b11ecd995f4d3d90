"""Which of a trace's expectations are its reference: what its judge reads, and its raters see."""

from collections.abc import Sequence

from alignment.labels.provenance import SECONDS, SUGGESTED
from alignment.labels.records import HUMAN, Note


def reference_notes(notes: Sequence[Note]) -> list[Note]:
    """The expectations that count, oldest first. Raters' suggestions count only where there are no others."""
    standing = [n for n in notes if n.is_expectation and n.valid and n.source_type == HUMAN]
    # Up to 0.2.0 a suggestion had no mark. It shows as a rater's addition to someone else's expectations.
    raters = {note.source_id for note in notes if SECONDS in note.metadata}
    given = [
        note
        for note in standing
        if SUGGESTED not in note.metadata
        and (note.source_id not in raters or note.source_id == standing[0].source_id)
    ]
    return given or standing


def suggested_by(notes: Sequence[Note]) -> set[str]:
    """The raters whose own words stand in for a reference. Others cannot be shown it and stay blind."""
    newest = {note.name: note for note in reference_notes(notes)}
    return {note.source_id for note in newest.values() if SUGGESTED in note.metadata}
