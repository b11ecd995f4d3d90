"""The one reader of traces: messages, passages, steps and attachments, whatever recorded them.

`steps` finds a trace's request, reply and passages. `messages` reads a request or reply as turns and fields,
once `formats` has converted it. What is not recognised stays a field, so reading never loses content.
"""

# Each name that is imported here is public.
# mypy: implicit-reexport
# ruff: noqa: F401

from alignment.domain.reader.attachments import (
    IMAGE_TYPES,
    Attachment,
    attachment_of,
    attachments_in,
    marked,
    split_text,
    with_files,
)
from alignment.domain.reader.exchange import (
    Exchange,
    exchange_of,
    holds_history,
    lists_history,
    other_calls,
    preview,
    unrepeated,
)
from alignment.domain.reader.items import (
    ASSISTANT,
    HOSTED,
    REASONING,
    SYSTEM,
    TOOL,
    USER,
    Field,
    Turn,
    is_working,
    speaker,
    starts_question,
)
from alignment.domain.reader.judged_parts import converted_parts, rendered_parts, values_of
from alignment.domain.reader.messages import holds_messages, read, split_reply, split_tool_calls
from alignment.domain.reader.passages import passage_counts, searches_in
from alignment.domain.reader.steps import case_from, case_of_step, tool_spans
from alignment.domain.reader.text import items_text, plain_text, reply_text
from alignment.domain.reader.values import parsed
