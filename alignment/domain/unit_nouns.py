"""What a judge gives one verdict on, in the word that people read."""

from collections.abc import Collection

from alignment.domain.case import Part, step_part


def unit_noun(reads: Collection[Part]) -> str:
    """Return "trace", "conversation", "tool call" or "passage", for a judge that reads these parts."""
    if part := step_part(reads):
        return part.value
    return "conversation" if Part.CONVERSATION in reads else "trace"
