"""Where plain MLflow would run a judge in another form than the one that Samepage measured."""

from collections.abc import Iterable

from alignment.judges.definition import Definition
from alignment.labels.case import Part
from alignment.labels.records import Content

_REASONS = {
    Part.CONVERSATION: "Plain MLflow builds a conversation differently, and repeats history that turns hold.",
    Part.PASSAGES: "Plain MLflow finds and judges passages differently.",
    Part.TOOLS: "Plain MLflow gives a judge the tool calls differently.",
}
_OF_TRACES = (
    "Plain MLflow would send these traces differently: it gives a judge no images, and only what the root "
    "span holds, as it is stored."
)


def why_only_samepage(definition: Definition, contents: Iterable[Content] = ()) -> str | None:
    """Why the judge's figures hold only where Samepage runs it, or None if plain MLflow runs it alike.

    `contents` are traces that it would judge. Without them, only the kind of judge is considered.
    """
    reads = definition.reads
    if reason := next((reason for part, reason in _REASONS.items() if part in reads), None):
        return reason
    return _OF_TRACES if any(content.rendered & reads for content in contents) else None
