"""Joining what a generator yielded into the reply that its user saw."""

from itertools import pairwise
from typing import Any

from alignment.domain.reader.attachments import attachment_of
from alignment.domain.reader.items import Turn, is_working
from alignment.domain.reader.messages import read
from alignment.domain.reader.values import records, word

_EVENTS = ("response.", "message_", "content_block_", "ping")  # OpenAI's Responses API, and Anthropic.
_BEDROCK_EVENTS = {"messageStart", "contentBlockStart", "contentBlockStop", "messageStop", "metadata"}


def joined(chunks: Any) -> Any:
    """Return the text of a stream.

    Chunks that are whole things, such as records, are returned as they are.
    """
    if not isinstance(chunks, list):
        return chunks
    for chunk in records(chunks):
        if word(chunk, "type") == "response.completed" and chunk.get("response"):
            return chunk["response"]
    if done := [c.get("item") for c in records(chunks) if word(c, "type") == "response.output_item.done"]:
        return {"output": done}
    texts = [text for text in map(_text_of, chunks) if text is not None]
    if len(texts) < len(chunks) or not any(texts):
        return chunks
    # Some interfaces, such as Gradio's, are sent the whole text so far each time.
    is_growing = len(texts) > 2 and all(new.startswith(old) for old, new in pairwise(texts))
    return texts[-1] if is_growing and len(set(texts) - {""}) > 2 else "".join(texts)


def _text_of(chunk: Any) -> str | None:
    """Return the chunk's text, or None if it is no piece of a text."""
    if not isinstance(chunk, dict):
        is_text = isinstance(chunk, str) and not attachment_of(chunk)
        return chunk if is_text else "" if chunk is None else None
    kind, delta = word(chunk, "type"), chunk.get("contentBlockDelta", chunk)
    delta = delta.get("delta") if isinstance(delta, dict) else None
    if kind.startswith(_EVENTS) or "contentBlockDelta" in chunk:
        if isinstance(delta, dict):
            return word(delta, "text")
        return word(chunk, "delta") if kind == "response.output_text.delta" else ""
    if chunk.keys() <= _BEDROCK_EVENTS:
        return ""
    if isinstance(delta, str | dict):  # LlamaIndex, and MLflow's ChatAgent.
        return delta if isinstance(delta, str) else word(delta, "content")
    deltas = [each.get("delta") for each in records(chunk.get("choices"))]
    if word(chunk, "object") == "chat.completion.chunk" or any(deltas):
        return "".join(word(each, "content") for each in records(deltas[:1]))
    if kind == "AIMessageChunk" or "candidates" in chunk or "done" in chunk:
        texts = [
            item.content for item in read(chunk).items if isinstance(item, Turn) and not is_working(item)
        ]
        return "".join(texts) if all(isinstance(each, str) for each in texts) else None
    return None
