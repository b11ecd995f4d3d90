"""Turns, fields and tool calls as HTML."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import groupby
from typing import Any

from alignment.domain.case import ToolCall
from alignment.domain.reader import (
    HOSTED,
    REASONING,
    SYSTEM,
    TOOL,
    USER,
    Attachment,
    Field,
    Turn,
    attachment_of,
    attachments_in,
    holds_messages,
    items_text,
    marked,
    parsed,
    plain_text,
    read,
    speaker,
    split_text,
)
from alignment.ui.trace_view.media import attachment_html
from alignment.ui.trace_view.text import text_html

# Past these, a value is shown as indented text, which costs the browser far less than elements do.
_MAX_DEPTH = 5
_MAX_ITEMS = 200

_MAIN_LINES = 40
_SHORT = 60


def fold(title: str, body: str, *, note: str = "", kind: str = "") -> str:
    aside = f' <span class="t-note">{escape(note)}</span>' if note else ""
    return (
        f'<details class="t-fold {kind}"><summary><bdi>{escape(title)}</bdi>{aside}'
        f'</summary><div class="t-folded">{body}</div></details>'
    )


def absent(words: str) -> str:
    return f'<p class="t-absent">{words}</p>'


def error_html(title: str, message: str) -> str:
    return f'<div class="t-error"><div class="t-label">{title}</div>{text_html(message)}</div>'


def items_html(items: Sequence[Turn | Field], *, main: bool, depth: int = 0, voice: str | None = None) -> str:
    """Return turns and fields as HTML. `main` ones are formatted, and a lone `voice` is not named."""
    turns = [item for item in items if isinstance(item, Turn)]
    named = any(turn.name or turn.role != voice for turn in turns if _is_speech(turn))
    tools: dict[str | None, str] = {turn.call_id: turn.calls for turn in turns if turn.calls and turn.call_id}
    html = []
    for kind, group in groupby(items, key=_kind):
        run = list(group)
        fields = fields_html([item for item in run if isinstance(item, Field)], main=main, depth=depth)
        speech = "".join(_turn(item, tools, main, depth, named) for item in run if isinstance(item, Turn))
        html.append(f'<div class="t-files">{speech}</div>' if kind is Attachment else fields + speech)
    return "".join(html)


def _kind(item: Turn | Field) -> type:
    return Attachment if isinstance(item, Turn) and isinstance(item.content, Attachment) else type(item)


def _is_speech(turn: Turn) -> bool:
    return turn.calls is None and turn.role not in (None, SYSTEM, REASONING, HOSTED, TOOL)


def _turn(turn: Turn, tools: Mapping[str | None, str], main: bool, depth: int, named: bool) -> str:
    spoken = _is_speech(turn) or turn.role is None
    body = value_html(turn.content, main=main and spoken, depth=depth + 1)
    if turn.role in (SYSTEM, REASONING):
        title = "Instructions to the assistant" if turn.role == SYSTEM else "The assistant’s reasoning"
        return fold(title, body, note=turn.name or "")
    if turn.role == HOSTED:
        return fold("A tool that the model ran", body, note=turn.name or "")
    if turn.role is None or (spoken and (turn.continued or not named)):
        return f'<div class="t-turn">{body}</div>'
    title = speaker(turn)
    if turn.role == TOOL and not turn.name and turn.call_id in tools:
        title += f" ({tools[turn.call_id]})"
    kind = (
        "t-error" if turn.failed else "t-tool" if not spoken else "t-user" if turn.role == USER else "t-other"
    )
    return f'<div class="t-turn {kind}"><div class="t-label" dir="auto">{escape(title)}</div>{body}</div>'


def passage_html(text: str) -> str:
    pieces = split_text(text.strip())
    return "".join(
        attachment_html(piece, main=False) if isinstance(piece, Attachment) else text_html(piece)
        for piece in pieces
    )


def fields_html(fields: Sequence[Field], *, main: bool = False, depth: int = 0) -> str:
    rows = []
    for field in fields:
        value = field.value
        short = not isinstance(value, Mapping | list | tuple) and len(str(value)) <= _SHORT
        name = field.name.replace("_", " ").strip() or field.name
        rows.append(
            f'<div class="{"t-short" if short else "t-field"}"><dt dir="auto">{escape(name)}</dt>'
            f"<dd>{value_html(value, main=main, depth=depth + 1)}</dd></div>"
        )
    return f"<dl>{''.join(rows)}</dl>" if rows else ""


def value_html(value: Any, *, main: bool = False, depth: int = 0) -> str:
    if found := attachment_of(value):
        return attachment_html(found, main=main)
    if isinstance(value, str) and depth < _MAX_DEPTH and (record := parsed(value)) is not value and record:
        if main:  # A reply may be judged on being well-formed JSON, so its exact text stays at hand.
            formatted = value_html(record, depth=depth + 1)
            exact = text_html(str(marked(value)))
            return f'<div class="t-formatted">{formatted}</div><div class="t-exact">{exact}</div>'
        value = record
    if isinstance(value, str) and len(pieces := split_text(value)) > 1:
        return "".join(value_html(piece, main=main, depth=_MAX_DEPTH) for piece in pieces)
    if not isinstance(value, Mapping | list | tuple):
        text = value if isinstance(value, str) else plain_text(value)
        if not text.strip():
            return absent("Empty")
        return text_html(text, markdown=True, lines=_MAIN_LINES) if main else text_html(text)
    if not value:
        return absent("Empty")
    if depth >= _MAX_DEPTH or len(value) > _MAX_ITEMS:
        files = (attachment_html(each, main=main) for each in attachments_in(value))
        return text_html(plain_text(value)) + "".join(files)
    if holds_messages(value):
        messages = read(value)
        return items_html(messages.items, main=main, depth=depth) + settings_html(messages.settings)
    if isinstance(value, Mapping):
        return fields_html([Field(str(name), item) for name, item in value.items()], main=main, depth=depth)
    items = "".join(f"<li>{value_html(item, main=main, depth=depth + 1)}</li>" for item in value)
    return f'<ol class="t-list">{items}</ol>'


def settings_html(settings: Sequence[Field], title: str = "Technical details") -> str:
    if not settings:
        return ""
    return fold(title, text_html(items_text(settings)), kind="t-settings")


def _result_html(result: Any) -> str:
    """LangChain wraps a result in a message, whose speaker would only repeat the card's title."""
    if holds_messages(result):
        messages = read(result)
        match messages.items:
            case [Turn(role=role, failed=False) as turn] if role == TOOL:
                return value_html(turn.content) + settings_html(messages.settings)
    return value_html(result)


def tool_call_html(call: ToolCall) -> str:
    parts = f'<div><div class="t-label">Given</div>{value_html(call.arguments)}</div>'
    if call.result is not None:
        parts += f'<div><div class="t-label">Result</div>{_result_html(call.result)}</div>'
    if call.error:
        parts += error_html("Failed", call.error)
    return (
        f'<li><div class="t-name" dir="auto">{escape(call.name)}</div><div class="t-pair">{parts}</div></li>'
    )
