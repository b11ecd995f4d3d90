"""Where plain MLflow would run a judge in another form than the one that Samepage measured."""

from collections.abc import Iterable

from alignment.domain.case import Part
from alignment.domain.records import Content, TraceInfo
from alignment.domain.verdict import MISREAD, verdict_assessments
from alignment.judges.definition import Definition

_REASONS = {
    Part.EACH_TOOL: "Plain MLflow would ask once about the whole trace. Use `alignment.scorer`.",
    Part.EACH_PASSAGE: "Plain MLflow does not ask about each passage in this way. Use `alignment.scorer`.",
    Part.CONVERSATION: "Plain MLflow builds a conversation differently, and repeats history that turns hold.",
    Part.PASSAGES: "Plain MLflow finds and judges passages differently.",
    Part.TOOLS: "Plain MLflow gives a judge the tool calls differently.",
}
_OF_REPLIES = "Plain MLflow misreads this model's replies, which hold thinking or other words."
_OF_TRACES = (
    "Plain MLflow would send these traces differently: it gives a judge no images, and only what the root "
    "span holds, as it is stored."
)


def why_only_samepage(
    definition: Definition, contents: Iterable[Content] = (), scored: Iterable[TraceInfo] = ()
) -> str | None:
    """Return why the judge's figures hold only where Samepage runs it, or None if plain MLflow runs it alike.

    `contents` are traces that it would judge, and `scored` ones that it has. Without them, only the
    kind of judge is considered.
    """
    reads = definition.reads
    if reason := next((reason for part, reason in _REASONS.items() if part in reads), None):
        return reason
    verdicts = (assessment for trace in scored for assessment in verdict_assessments(trace, definition.name))
    if any(
        MISREAD in assessment.metadata and assessment.source_id == definition.model for assessment in verdicts
    ):
        return _OF_REPLIES
    return _OF_TRACES if any(content.rendered & reads for content in contents) else None
