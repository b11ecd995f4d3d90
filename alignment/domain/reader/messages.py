"""Reading a request or reply as turns and named fields.

The shapes are a string, plain fields, OpenAI's chat and Responses formats, Anthropic's messages, LangChain's
and LangGraph's messages, MLflow's agent interfaces, and all that `formats` converts to these.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from alignment.domain.case import ToolCall
from alignment.domain.reader.attachments import attachment_of
from alignment.domain.reader.formats import convert, convert_reply
from alignment.domain.reader.items import (
    ASSISTANT,
    FOLDED,
    HOSTED,
    REASONING,
    ROLES,
    SETTINGS,
    SYSTEM,
    TOOL,
    USER,
    Field,
    ParsedContent,
    Turn,
    is_working,
)
from alignment.domain.reader.values import is_empty, parsed, word

_CALL_TYPES = {"function_call", "custom_tool_call", "tool_use", "tool_call"}
_RESULT_TYPES = {"function_call_output", "custom_tool_call_output", "tool_result"}
_TEXT_TYPES = {"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal"}
_REASONING_TYPES = {"reasoning", "thinking", "redacted_thinking"}

# Keys that only wrap messages or the main text, so their names tell a reader nothing.
_WRAPPERS = {"messages", "message", "input", "inputs", "output", "outputs", "request", "response"}
_WRAPPERS |= {"choices", "delta", "generations", "item"}
_MAIN_TEXT = _WRAPPERS | {"question", "query", "prompt", "answer", "reply", "result", "text", "content"}

_USUAL_STATUSES = ("completed", "success")
_MAX_DEPTH = 12


def read(value: Any) -> ParsedContent:
    """Return the turns and fields of a request, or of any other value."""
    content, value = ParsedContent(), unpacked(value)
    if found := attachment_of(value):
        content.items.append(Turn(None, found))
    elif holds_messages(value):
        _read_messages(value, content)
    elif isinstance(value, dict):
        content.items.extend(Field(str(name), item) for name, item in value.items())
        if len(value) == 1 and (name := next(iter(value))) in _MAIN_TEXT and isinstance(value[name], str):
            content.items[0] = Turn(None, value[name])
    elif value is not None:
        content.items.append(Turn(None, value))
    return content


def read_reply(outputs: Any) -> ParsedContent:
    return read(convert_reply(unpacked(outputs)))


def unpacked(value: Any) -> Any:
    """Return the messages that a text holds as JSON, as OpenTelemetry stores them; else the value."""
    inner = parsed(value)
    is_lone = isinstance(inner, dict) and "role" in inner and "model" not in inner  # An app's own record.
    return inner if inner is not value and not is_lone and holds_messages(inner) else value


def split_reply(reply: ParsedContent) -> tuple[list[Turn | Field], list[Turn | Field]]:
    """Return the conversation that a reply repeats, as LangGraph's do, and what is new in it."""
    roles = [item.role if isinstance(item, Turn) else None for item in reply.items]
    start = max((place + 1 for place, role in enumerate(roles) if role == USER), default=0)
    if ASSISTANT not in roles[start:]:
        return [], reply.items
    before = reply.items[:start]
    fields: list[Turn | Field] = [item for item in before if isinstance(item, Field)]
    return [item for item in before if isinstance(item, Turn)], fields + reply.items[start:]


def split_tool_calls(items: Sequence[Turn | Field]) -> tuple[list[Turn | Field], list[ToolCall]]:
    """Take out the calls of tools, each with its result. A reply that is nothing else keeps them."""
    others: list[Turn | Field] = []
    calls: list[ToolCall] = []
    unanswered: dict[str | None, int] = {}
    for item in items:
        if isinstance(item, Turn) and item.calls is not None:
            unanswered[item.call_id] = len(calls)
            calls.append(ToolCall(item.calls, item.content))
        elif isinstance(item, Turn) and item.role == TOOL and item.call_id and item.call_id in unanswered:
            place = unanswered.pop(item.call_id)
            if item.failed:
                calls[place] = replace(calls[place], error=str(item.content or "No reason was recorded."))
            else:
                calls[place] = replace(calls[place], result=item.content)
        else:
            others.append(item)
    spoke = any(isinstance(item, Turn) and not is_working(item) for item in others)
    return (others, calls) if spoke else (list(items), [])


def holds_messages(value: Any, depth: int = 0) -> bool:
    if depth > 5:
        return False
    value = convert(value)
    if isinstance(value, list | tuple):
        return any(holds_messages(item, depth + 1) for item in value)
    return isinstance(value, dict) and (
        _is_message(value)
        or value.keys() >= {FOLDED, "messages"}
        or value.get("object") == "response"
        or any(_wraps_messages(key, item, depth + 1) for key, item in value.items())
        or ("model" in value and isinstance(value.get("input"), str))
    )


def _wraps_messages(key: Any, value: Any, depth: int = 0) -> bool:
    return key in _WRAPPERS and (holds_messages(value, depth) or (key == "messages" and _are_pairs(value)))


def _are_pairs(value: Any) -> bool:
    """Return whether it is LangChain's shorthand, as in `[("user", "Hello")]`."""
    return isinstance(value, list | tuple) and any(map(_is_pair, value))


def _is_pair(value: Any) -> bool:
    is_two = isinstance(value, list | tuple) and len(value) == 2
    return is_two and isinstance(value[0], str) and value[0] in ROLES


def _is_message(value: Mapping[Any, Any]) -> bool:
    kind = word(value, "type")
    if word(value, "role"):
        return "content" in value or "tool_calls" in value
    return (kind.lower() in ROLES and "content" in value) or kind in _CALL_TYPES | _RESULT_TYPES


def _read_messages(value: Any, into: ParsedContent, depth: int = 0) -> None:
    value = convert(value)
    if _is_pair(value):
        _read_message({"role": value[0], "content": value[1]}, into)
    elif isinstance(value, list | tuple) and depth < _MAX_DEPTH:
        for item in value:
            _read_messages(item, into, depth + 1)
    elif not isinstance(value, dict) or depth >= _MAX_DEPTH:
        into.items.append(Turn(None, value))
    elif word(value, "role") and _is_message(value):
        _read_message(value, into)
    elif word(value, "type") in {*_CALL_TYPES, *_RESULT_TYPES, *_REASONING_TYPES, HOSTED}:
        _read_part(value, Turn(ASSISTANT), into)
    elif _is_message(value):
        _read_message(value, into)
    elif holds_messages(value):
        _read_envelope(value, into, depth)
    else:
        into.items.append(Field(word(value, "type") or "item", value))


def _read_envelope(value: Mapping[Any, Any], into: ParsedContent, depth: int) -> None:
    """Read a request or response of an API: messages, with settings beside them."""
    rest = dict(value)
    if "object" not in rest:  # A response only echoes its instructions.
        for key in ("system", "instructions"):
            if rest.get(key):
                _read_content(rest.pop(key), Turn(SYSTEM), into)
    options = {"instructions", "reasoning", "text"} if rest.get("object") == "response" else set()
    if word(rest, "type").startswith("ChatGeneration"):
        options.add("text")  # A copy of the message's.
    for key, item in rest.items():
        if _wraps_messages(key, item) or (key == "messages" and FOLDED in rest):
            _read_messages(item, into, depth + 1)
        elif key == "input" and isinstance(item, str):
            into.items.append(Turn(USER, item))
        elif key == "params" and isinstance(item, dict):
            _read_fields(item, into)
        elif key in options and item:
            into.settings.append(Field(key, item))
        else:
            _read_fields({key: item}, into)


def _read_message(message: Mapping[Any, Any], into: ParsedContent) -> None:
    rest = dict(message)
    role = rest.pop("role") if word(rest, "role") else rest.pop("type")
    name = rest.pop("name") if word(rest, "name") else None
    turn = Turn(ROLES.get(role.lower(), role), name=name)
    content = rest.pop("content", None)
    calls = rest.pop("tool_calls") if isinstance(rest.get("tool_calls"), list) else []
    start = len(into.items)
    if turn.role == TOOL:
        failed = rest.get("status") == "error" and bool(rest.pop("status"))
        call_id = word(rest, "tool_call_id") or None
        into.items.append(replace(turn, content=_result(content), call_id=call_id, failed=failed))
    elif content not in (None, "", []):
        _read_content(content, turn, into)
    if word(rest, "refusal"):
        into.items.append(replace(turn, content=rest.pop("refusal")))
    # LangChain lists Anthropic's calls twice: in the content, and as `tool_calls`.
    in_content = {item.call_id for item in into.items[start:] if isinstance(item, Turn) and item.call_id}
    for call in calls:
        if not isinstance(call, dict):
            into.items.append(Field("tool_calls", call))
        elif word(call, "id") not in in_content:
            _read_call(call, into)
    if len(into.items) == start:
        into.items.append(turn)
    if name and not any(isinstance(item, Turn) and item.name for item in into.items[start:]):
        into.items.insert(start, Field("name", name))  # Which of several agents called the tool.
    _read_fields(rest, into)


def _read_content(content: Any, turn: Turn, into: ParsedContent) -> None:
    for part in content if isinstance(content, list) else [content]:
        start = len(into.items)
        if found := attachment_of(part):
            into.items.append(replace(turn, content=found))
        elif isinstance(part, dict) and word(part, "type"):
            _read_part(part, turn, into)
        else:
            into.items.append(replace(turn, content=part))
        if any(isinstance(item, Turn) and item.role == turn.role for item in into.items[start:]):
            turn = replace(turn, continued=True)


def _read_part(part: Mapping[Any, Any], turn: Turn, into: ParsedContent) -> None:
    rest = dict(part)
    kind = rest.pop("type")
    if kind in _CALL_TYPES:
        _read_call(rest, into)
        return
    if kind in _TEXT_TYPES:
        turn = replace(turn, content=_take(rest, "text", "refusal"))
    elif kind in _RESULT_TYPES:
        call_id = word(rest, "call_id") or word(rest, "tool_use_id") or None
        failed = bool(rest.pop("is_error", False))
        turn = Turn(TOOL, _result(_take(rest, "output", "content")), call_id=call_id, failed=failed)
    elif kind in _REASONING_TYPES:
        turn = Turn(REASONING, _result(_take(rest, "thinking", "reasoning", "summary", "content")))
    elif kind == HOSTED:
        turn = Turn(HOSTED, _take(rest, "content"), name=str(_take(rest, "name")))
    else:
        into.items.append(replace(turn, content=part))
        return
    if turn.content or turn.role != REASONING:
        into.items.append(turn)
    _read_fields(rest, into)


def _read_call(call: Mapping[Any, Any], into: ParsedContent) -> None:
    rest = dict(call)
    if isinstance(rest.get("function"), dict) and not rest.keys() & rest["function"].keys():
        rest |= rest.pop("function")
    name = rest.pop("name") if word(rest, "name") else "unnamed"
    arguments = parsed(_take(rest, "arguments", "args", "input"))
    call_id = word(rest, "call_id") or word(rest, "id") or None
    into.items.append(Turn(ASSISTANT, arguments, calls=name, call_id=call_id))
    _read_fields(rest, into)


def _take(fields: dict[Any, Any], *keys: str) -> Any:
    return next((fields.pop(key) for key in keys if not is_empty(fields.get(key))), "")


def _read_fields(fields: Mapping[Any, Any], into: ParsedContent) -> None:
    for name, value in fields.items():
        if name == FOLDED and isinstance(value, dict):
            into.settings.extend(Field(str(key), v) for key, v in value.items() if not is_empty(v))
        elif not is_empty(value):
            is_setting = name in SETTINGS or (name == "status" and value in _USUAL_STATUSES)
            (into.settings if is_setting else into.items).append(Field(str(name), value))


def _result(content: Any) -> Any:
    """Return a tool's result, which may be a list of texts and files, or JSON in a string."""
    if isinstance(content, list) and all(_is_text(part) or attachment_of(part) for part in content):
        parts: list[Any] = [attachment_of(part) or part["text"] for part in content]
        return parsed("\n\n".join(parts)) if all(isinstance(part, str) for part in parts) else parts
    return parsed(content)


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and part.keys() == {"type", "text"} and word(part, "type") in _TEXT_TYPES
