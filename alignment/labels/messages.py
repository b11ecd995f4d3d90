"""The reader's names, at their earlier address."""

from alignment.labels.reader import (
    ASSISTANT,
    SYSTEM,
    TOOL,
    USER,
    Field,
    Turn,
    holds_messages,
    items_text,
    parsed,
    plain_text,
    read,
    reply_text,
)

__all__ = [
    "ASSISTANT",
    "SYSTEM",
    "TOOL",
    "USER",
    "Field",
    "Turn",
    "holds_messages",
    "items_text",
    "parsed",
    "plain_text",
    "read",
    "reply_text",
]
