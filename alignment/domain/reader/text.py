"""A request, a reply or any other value as plain text. A file in it becomes a short mark."""

from collections.abc import Sequence
from typing import Any

from alignment.domain.reader.attachments import attachment_of, marked
from alignment.domain.reader.items import Field, Turn, is_working, speaker
from alignment.domain.reader.messages import holds_messages, read, read_reply, split_reply, unpacked

_MAX_DEPTH = 12


def plain_text(value: Any) -> str:
    """Return readable text for any value, without settings. A lone message is its text, with no speaker."""
    return _text(unpacked(value), 0)


def reply_text(outputs: Any) -> str:
    """Return what the app told its user: no repeated request, reasoning or tools, unless that is all."""
    _, new = split_reply(read_reply(outputs))
    spoken = [item for item in new if isinstance(item, Field) or not is_working(item)]
    return items_text(spoken or new)


def _text(value: Any, depth: int) -> str:
    value = attachment_of(value) or (marked(value) if isinstance(value, str) else value)
    if not isinstance(value, dict | list | tuple):
        return _scalar_text(value)
    if depth >= _MAX_DEPTH:
        return _flat_text(value)
    if isinstance(value, dict) or holds_messages(value):
        return items_text(read(value).items, depth + 1)
    return "\n".join("- " + _text(item, depth + 1).replace("\n", "\n  ") for item in value)


def items_text(items: Sequence[Turn | Field], depth: int = 0) -> str:
    turns = [item for item in items if isinstance(item, Turn)]
    voices = {speaker(turn) for turn in turns}
    one_voice = len(voices) == 1 and voices <= {"", "User", "Assistant"}
    blocks = []
    for item in items:
        if isinstance(item, Field):
            name, value = item.name, item.value
        else:
            name, value = "" if one_voice else speaker(item), item.content
        text = _text(value, depth)
        if name and text and isinstance(value, dict | list | tuple):
            blocks.append(f"{name}:\n  " + text.replace("\n", "\n  "))
        else:
            blocks.append(f"{name}: {text}" if name else text)
    return ("\n\n" if any("\n" in block for block in blocks) and turns else "\n").join(blocks)


def _scalar_text(value: Any) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _flat_text(value: Any) -> str:
    """Return every key and value in order, without recursion, so that no nesting is too deep."""
    words, waiting = [], [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            for key, inner in reversed(item.items()):
                waiting += [inner, f"{key}:"]
        elif isinstance(item, list | tuple):
            waiting += reversed(item)
        else:
            words.append(_scalar_text(attachment_of(item) or item))
    return " ".join(words)
