"""Noticing that Ollama cut a prompt, which it does from the front and without a word.

The only sign is the count of prompt tokens: the context's size, or in later versions half of it and two.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

_MOST_CHARS_A_TOKEN = 6  # Prose has about four, and JSON fewer.
_OFFSETS = (-1, 0, 2, 3)
_PADDING = " 0" * 16


def text_length(messages: Sequence[Mapping[str, Any]]) -> int:
    """Return the characters of the messages' text, without their images."""
    contents = (message.get("content") or "" for message in messages)
    return sum(len(c) if isinstance(c, str) else sum(len(p.get("text", "")) for p in c) for c in contents)


def was_cut(
    messages: Sequence[Mapping[str, Any]],
    tokens: int,
    recount: Callable[[list[Mapping[str, Any]]], int],
    *,
    is_ollama: bool,
) -> bool:
    """Tell whether the server read only `tokens` of the messages.

    Without `is_ollama`, it only may be behind them. Where the count leaves doubt, `recount` sends a slightly
    longer prompt. A cut one keeps its count.
    """
    chars = text_length(messages)
    if tokens < 256 or chars < tokens:
        return False
    sizes = [tokens - offset for offset in _OFFSETS]
    is_round = any(size >= 1024 and size.bit_count() == 1 for size in sizes)
    is_round |= is_ollama and any(size % 512 == 0 or size % 500 == 0 for size in sizes)
    is_few = chars > _MOST_CHARS_A_TOKEN * tokens
    if is_round and is_few:
        return True
    if not (is_round or (is_few and is_ollama)):
        return False
    *earlier, last = messages
    content = last.get("content") or ""
    padded = (
        content + _PADDING if isinstance(content, str) else [*content, {"type": "text", "text": _PADDING}]
    )
    return recount([*earlier, {**last, "content": padded}]) == tokens
