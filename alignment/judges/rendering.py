"""A trace in the form that a judge is given: what its raters see, with images beside the text.

A trace that MLflow reads rightly is passed on untouched, so that its judge is the one that MLflow runs.
"""

import base64
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from mlflow.entities import Span, SpanType, Trace, TraceData

from alignment.domain.case import Case, Part, Passage
from alignment.domain.reader import (
    IMAGE_TYPES,
    Attachment,
    Field,
    Turn,
    exchange_of,
    is_working,
    items_text,
    lists_history,
    marked,
    rendered_parts,
    searches_in,
    unrepeated,
)
from alignment.errors import SamepageError
from alignment.judges.answer import JudgeInput
from alignment.mlflow_internals.constants import SpanAttributeKey


class _Marks:
    """Numbers the images that a judge is to get. Marks of other files are the same everywhere."""

    def __init__(self) -> None:
        self.images: dict[str, str] = {}  # Captions, by data URL.
        self._marks: dict[str, str] = {}

    def given(self, value: Any, case: Case) -> Any:
        """Mark the files in a value that the judge reads, or raise for one that it cannot be given."""
        return marked(value, lambda attachment: self._load(attachment, case))

    def named(self, value: Any) -> Any:
        """Mark the files in a value that the judge may come across, without loading them."""
        return marked(value, lambda attachment: self._marks.get(attachment.source) or str(attachment))

    def _load(self, attachment: Attachment, case: Case) -> str:
        if attachment.source not in self._marks:
            media_type, content = attachment.load(case.download)
            if media_type in IMAGE_TYPES:
                url = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
                mark = f"[{self.images.setdefault(url, f'Image {len(self.images) + 1}')}]"
            elif media_type.startswith("text/"):
                mark = f"{attachment}\n{content.decode(errors='replace')}"
            else:
                raise SamepageError(
                    f"The trace has an attached {attachment.kind} ({media_type}), which raters can open but "
                    "a judge cannot be given. Judges get text, and PNG, JPEG, GIF and WebP images."
                )
            self._marks[attachment.source] = mark
        return self._marks[attachment.source]


def render(judge_input: JudgeInput, reads: Collection[Part]) -> tuple[JudgeInput, list[tuple[str, str]]]:
    """Return the input with marks in place of files, and its images, each as a caption and a data URL."""
    marks = _Marks()
    case = _marked_case(judge_input.case, reads, marks)
    if Part.CONVERSATION in reads:
        turns = tuple(_marked_case(turn, {Part.TOOLS} & {*reads}, marks) for turn in judge_input.turns)
        is_rendered = any(rendered_parts(turn) & {*reads} for turn in judge_input.turns)
        is_rendered = is_rendered or lists_history(judge_input.turns)
        session = tuple(_session(judge_input, marks)) if is_rendered else judge_input.session
        judge_input = replace(judge_input, case=case, session=session, turns=turns)
    else:
        trace = judge_input.trace
        if trace and {Part.TRACE, Part.TOOLS, Part.PASSAGES} & {*reads}:
            if rendered_parts(judge_input.case) & {*reads}:
                trace = _copy(trace, case.inputs, case.outputs, marks)
            if Part.PASSAGES in reads and Part.TRACE not in reads:
                trace = _with_passages(trace, searches_in(judge_input.case.steps), marks)
        if trace and Part.EACH_PASSAGE in reads and case.passage:
            trace = _with_passages(_copy(trace, case.inputs, case.outputs, marks), [[case.passage]], marks)
        judge_input = replace(judge_input, case=case, trace=trace)
    return judge_input, [(caption, url) for url, caption in marks.images.items()]


def _marked_case(case: Case, reads: Collection[Part], marks: _Marks) -> Case:
    def mark(part: Part, value: Any) -> Any:
        return marks.given(value, case) if part in reads else value

    inputs, outputs = mark(Part.REQUEST, case.inputs), mark(Part.REPLY, case.outputs)
    passages = case.passages and tuple(
        replace(p, text=_as_text(mark(Part.EACH_PASSAGE if at == case.passage_at else Part.PASSAGES, p.text)))
        for at, p in enumerate(case.passages)
    )
    so_far = -1 if case.tool_at is None else case.tool_at
    calls = tuple(
        replace(call, arguments=mark(part, call.arguments), result=mark(part, call.result))
        for at, call in enumerate(case.tool_calls)
        for part in [Part.EACH_TOOL if at <= so_far else Part.TOOLS]
    )
    mark(Part.TRACE, [(step.inputs, step.outputs) for step in case.steps])
    expectations = {name: mark(Part.EXPECTATIONS, value) for name, value in case.expectations.items()}
    return replace(
        case,
        inputs=marks.named(inputs),
        outputs=marks.named(outputs),
        passages=passages,
        tool_calls=calls,
        expectations=expectations,
    )


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _session(judge_input: JudgeInput, marks: _Marks) -> Iterator[Trace]:
    """Each turn with only what is new in it, as text. MLflow would send every turn's whole history."""

    def text(items: Sequence[Turn | Field], case: Case) -> str:
        return items_text(
            [
                replace(item, value=marks.given(item.value, case))
                if isinstance(item, Field)
                else replace(item, content=marks.given(item.content, case))
                for item in items
            ]
        )

    exchanges = unrepeated([exchange_of(turn) for turn in judge_input.turns])
    for trace, exchange in zip(judge_input.session, exchanges, strict=True):
        replied = [item for item in exchange.answered if isinstance(item, Field) or not is_working(item)]
        asked = text(exchange.asked, exchange.case)
        yield _copy(trace, asked, text(replied or exchange.answered, exchange.case), marks)


def _copy(trace: Trace, inputs: Any, outputs: Any, marks: _Marks) -> Trace:
    """The trace with this request and reply on its root span, and with marks for the files in all spans."""
    spans = []
    for span in trace.data.spans:
        is_root = span.parent_id is None
        root = {SpanAttributeKey.INPUTS: inputs, SpanAttributeKey.OUTPUTS: outputs} if is_root else {}
        attributes = {key: marks.named(value) for key, value in (span.attributes | root).items()}
        spans.append(_changed(span, attributes))
    return Trace(replace(trace.info, request_preview=None, response_preview=None), TraceData(spans))


def _with_passages(trace: Trace, searches: Sequence[list[Passage] | None], marks: _Marks) -> Trace:
    """MLflow's built-ins read passages only from a retriever span whose outputs are a list of documents."""
    from alignment.mlflow_internals.judges import extract_retrieval_context_from_trace

    found = extract_retrieval_context_from_trace(trace).values()
    texts = [marks.named(passage.text) for search in searches for passage in search or ()]
    root = next((span for span in trace.data.spans if span.parent_id is None), None)
    is_read = found and sorted(map(str, texts)) == sorted(
        str(each["content"]) for search in found for each in search
    )
    if is_read or root is None:
        return trace
    spans = [_changed(root, root.attributes | {SpanAttributeKey.SPAN_TYPE: SpanType.CHAIN})]
    for place, passages in enumerate(search for search in searches if search is not None):
        documents = [
            {"page_content": marks.named(p.text), "metadata": {"doc_uri": p.source}} for p in passages
        ]
        attributes = {
            SpanAttributeKey.REQUEST_ID: root.trace_id,
            SpanAttributeKey.SPAN_TYPE: SpanType.RETRIEVER,
            SpanAttributeKey.OUTPUTS: documents,
        }
        own_id = f"{int(root.span_id, 16) ^ (place + 1):016x}"
        spans.append(_changed(root, attributes, span_id=own_id, parent_span_id=root.span_id))
    return Trace(trace.info, TraceData(spans))


def _changed(span: Span, attributes: dict[str, Any], **fields: str) -> Span:
    encoded = {key: json.dumps(value, default=str) for key, value in attributes.items() if value is not None}
    ids = {"span_id": span.span_id, "parent_span_id": span.parent_id, "trace_id": span.trace_id}
    return Span.from_dict({**span.to_dict(), **ids, "attributes": encoded, **fields})
