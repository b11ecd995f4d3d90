"""Which parts of a case are read in another form than the one that is stored."""

from typing import Any

from alignment.domain.case import Case, Part
from alignment.domain.reader.attachments import attachments_in
from alignment.domain.reader.exchange import holds_history
from alignment.domain.reader.formats import convert, convert_reply
from alignment.domain.reader.messages import unpacked
from alignment.domain.reader.values import records, walk


def values_of(case: Case) -> dict[Part, Any]:
    """Return all that a judge of each part is given of the case."""
    return {
        Part.REQUEST: case.inputs,
        Part.REPLY: case.outputs,
        Part.PASSAGES: [passage.text for passage in case.passages or ()],
        Part.TOOLS: [(call.arguments, call.result) for call in case.tool_calls],
        Part.TRACE: [(step.inputs, step.outputs) for step in case.steps],
        Part.EXPECTATIONS: case.expectations,
    }


def rendered_parts(case: Case) -> frozenset[Part]:
    """Return the parts that a judge is not given as MLflow would give them."""
    parts = {part for part, value in values_of(case).items() if any(attachments_in(value))}
    parts.discard(Part.EXPECTATIONS)  # They change, unlike spans, so a verdict's key looks at them itself.
    if case.stored:
        pairs = zip((Part.REQUEST, Part.REPLY), (case.inputs, case.outputs), case.stored, strict=True)
        parts |= {part for part, value, stored in pairs if value != stored}
    if parts & {Part.REQUEST, Part.REPLY} or _is_misread_as_turn(case) or holds_history(case):
        parts.add(Part.CONVERSATION)
    return frozenset(parts)


def converted_parts(case: Case) -> frozenset[Part]:
    """Return the parts whose plain text is read from a provider's own format."""
    values = {Part.REQUEST: case.inputs, Part.REPLY: case.outputs}
    parts = {part for part, value in values.items() if _is_converted(value)}
    return frozenset(parts | ({Part.REPLY} if convert_reply(case.outputs) is not case.outputs else set()))


def _is_converted(value: Any) -> bool:
    return unpacked(value) is not value or any(
        convert(each) is not each for each in records(list(walk(value)))
    )


def _is_misread_as_turn(case: Case) -> bool:
    # MLflow keeps only the first item of a list, and fails on a number and on LangChain's pairs.
    messages = case.inputs.get("messages") if isinstance(case.inputs, dict) else None
    if messages and not (isinstance(messages, list) and all(isinstance(each, dict) for each in messages)):
        return True
    if isinstance(case.outputs, list):
        return len(case.outputs) > 1
    return isinstance(case.outputs, int | float)
