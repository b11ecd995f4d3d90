"""Converting one message and its parts from a provider's format to OpenAI's and Anthropic's words."""

import re
from collections.abc import Mapping
from typing import Any

from alignment.domain.reader.attachments import attachment_of
from alignment.domain.reader.items import ASSISTANT, FOLDED, HOSTED, ROLES, TOOL
from alignment.domain.reader.values import is_empty, records, word

Record = Mapping[Any, Any]

_THOUGHTS = ("reasoning_content", "reasoning", "thinking")
_ABOUT_A_MESSAGE = frozenset(
    """annotations citations container context_management extras parsed phase provider_specific_fields
    reasoning_details stop_details thinking_blocks thought_signature chunk_position""".split()  # noqa: SIM905
)
_HOSTED = re.compile(
    r"(?:file_search|web_search|tool_search|code_interpreter|mcp)_call|mcp_list_tools|compaction"
    r"|(?:server|mcp)_tool_\w+|\w+_tool_result"
)
_THINKING = re.compile(r"\s*<(think|thinking)>(.*?)</\1>\s*(.*)", re.DOTALL)
_PYDANTIC_ROLES = {"system-prompt": "system", "user-prompt": "user", "retry-prompt": TOOL}


def folding(record: Record, keys: frozenset[str] | set[str]) -> Record:
    """Return the record with these keys among its settings, or itself where they hold nothing."""
    folded = {key: record[key] for key in record if key in keys and not is_empty(record[key])}
    if not folded:
        return record
    return _without(record, *folded) | {FOLDED: {**record.get(FOLDED, {}), **folded}}


def message(record: Record) -> Record:
    """Return a message with its parts, reasoning among them, under `content`. Other records stay."""
    if word(record, "kind") in ("request", "response") and records(record.get("parts")):
        return _pydantic_message(record)
    role = word(record, "role") or word(record, "type").lower()
    if not word(record, "role") and not (role in ROLES and "content" in record):
        return item(record)
    parts_key = next((key for key in ("parts", "blocks") if isinstance(record.get(key), list)), None)
    if parts_key and is_empty(record.get("content")):
        record = _without(record, parts_key) | {"content": record[parts_key]}
        record = {**record, "role": ASSISTANT} if role == "model" else record
    elif "content" not in record and "tool_calls" not in record:
        return record
    is_reply = ROLES.get(role) == ASSISTANT or role == "model"
    if isinstance(content := record.get("content"), list):
        parts = [_part(each) if isinstance(each, dict) else each for each in _with_citations_joined(content)]
        if len(parts) != len(content) or any(new is not old for new, old in zip(parts, content, strict=True)):
            is_result = ROLES.get(role) == TOOL and any(map(_is_result, parts))
            record = {**record, "content": parts} | ({"role": "user"} if is_result else {})
    return folding(_reply(record), _ABOUT_A_MESSAGE) if is_reply else record


def item(record: Record) -> Record:
    """Convert a part with a `type`, which the Responses API also lists outside any message."""
    kind = word(record, "type")
    if _HOSTED.fullmatch(kind):
        name = word(record, "name") or kind.removesuffix("_call").replace("_", " ")
        return _hosted(name, record)
    if kind == "image_generation_call" and attachment_of(record.get("result")):
        return {"role": ASSISTANT, "content": record["result"], FOLDED: _without(record, "result")}
    if kind == "redacted_thinking":
        return folding(record, {"data"})
    if kind == "reasoning" and all(isinstance(record.get(key), list) for key in ("summary", "content")):
        both = record["summary"] + record["content"]
        return _without(record, "content") | {"summary": both} if record["content"] else record
    return folding(record, _ABOUT_A_MESSAGE) if kind in ("text", "output_text", "reasoning") else record


def _reply(record: Record) -> Record:
    content, rest = record.get("content"), dict(record)
    before = [_thought(rest.pop(key)) for key in _THOUGHTS if word(record, key)]
    if isinstance(content, str) and (found := _THINKING.match(content)):
        before, content = [*before, _thought(found[2].strip())], found[3]
    after = []
    if isinstance(audio := rest.get("audio"), dict) and attachment_of(audio.get("data")):
        after = [each for each in (audio.get("transcript"), rest.pop("audio")["data"]) if each]
    if not (before or after):
        return record
    middle = content if isinstance(content, list) else [] if is_empty(content) else [content]
    return rest | {"content": [*before, *middle, *after]}


def _with_citations_joined(parts: list[Any]) -> list[Any]:
    # Anthropic cuts a sentence into parts wherever a citation starts or ends.
    if not any(word(each, "text") and each.get("citations") for each in records(parts)):
        return parts
    joined: list[Any] = []
    for each in parts:
        if joined and all(isinstance(one, dict) and word(one, "text") for one in (joined[-1], each)):
            cited = [*records(joined[-1].get("citations")), *records(each.get("citations"))]
            joined[-1] = {**each, "text": joined[-1]["text"] + each["text"], "citations": cited}
        else:
            joined.append(each)
    return joined


def _part(part: Record) -> Any:
    if attachment_of(part):
        return part
    if kind := word(part, "type"):
        return _opentelemetry_part(part, kind)
    if kind := word(part, "block_type"):
        return _llama_index_part(_without(part, "block_type"), kind)
    filled = {key: value for key, value in part.items() if not is_empty(value)}
    if isinstance(part.get("text"), str):  # Gemini's and Bedrock's parts are known by their keys.
        text = _thought(part["text"]) if part.get("thought") else {"type": "text", "text": part["text"]}
        rest = folding(_without(filled, "text", "thought"), {"thought_signature", "thoughtSignature"})
        return {**rest, **text}
    key, inner = next(((k, v) for k, v in filled.items() if isinstance(v, dict)), ("", {}))
    if key in ("function_call", "functionCall", "toolUse"):
        return {**_without(inner, "toolUseId"), "type": "tool_use", "id": _call_id(inner)}
    if key in ("function_response", "functionResponse", "toolResult"):
        result = inner.get("response", inner.get("content"))
        if isinstance(result, list):
            result = [_part(each) if isinstance(each, dict) else each for each in result]
        return _result(_call_id(inner), result, inner.get("status") == "error")
    if key == "reasoningContent":
        thought = inner.get("reasoningText")
        return (
            _thought(word(thought, "text")) if isinstance(thought, dict) else _thought("") | {FOLDED: inner}
        )
    if key in ("executable_code", "code_execution_result", "executableCode", "codeExecutionResult"):
        return _hosted("code", inner)
    return _thought("") | {FOLDED: filled} if key == "cachePoint" else part


def _opentelemetry_part(part: Record, kind: str) -> Record:
    if kind == "text" and "text" not in part and word(part, "content"):
        return _without(part, "content") | {"text": part["content"]}
    if kind == "tool_call_response":
        return _result(word(part, "id"), part.get("response", part.get("result")))
    if kind == "reasoning" and word(part, "text") and "reasoning" not in part:
        return _without(part, "text") | {"reasoning": part["text"]}
    return item(part)


def _llama_index_part(part: Record, kind: str) -> Record:
    if kind == "thinking":
        return _thought(word(part, "content"))
    if kind == "tool_call":
        return _call(part.get("tool_name"), part.get("tool_kwargs"), part.get("tool_call_id"))
    return {**part, "type": kind}


def _pydantic_message(record: Record) -> Record:
    messages = []
    for part in records(record["parts"]):
        kind, content = word(part, "part_kind"), part.get("content")
        if kind.endswith("tool-call"):
            content = [_call(part.get("tool_name"), part.get("args"), part.get("tool_call_id"))]
        elif kind.endswith("tool-return"):
            content = [_result(word(part, "tool_call_id"), content)]
        elif kind == "thinking":
            content = [_thought(content)]
        messages.append({"role": _PYDANTIC_ROLES.get(kind, ASSISTANT), "content": content})
    return {"messages": messages, FOLDED: _without(record, "parts")}


def _thought(text: Any) -> dict[str, Any]:
    return {"type": "thinking", "thinking": text}


def _call(name: Any, arguments: Any, call_id: Any) -> Record:
    return {"type": "tool_use", "name": name, "input": arguments, "id": call_id}


def _call_id(inner: Record) -> str:
    # Gemini may give a call no id, and then pairs it with its result by name.
    return word(inner, "toolUseId") or word(inner, "id") or word(inner, "name")


def _result(call_id: str, content: Any, failed: bool = False) -> Record:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": failed}


def _is_result(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "tool_result"


def _hosted(name: str, record: Record) -> Record:
    shown = _without(record, "type", "id", "name", "tool_use_id")
    return {"type": HOSTED, "name": name, "content": {k: v for k, v in shown.items() if not is_empty(v)}}


def _without(record: Record, *keys: str) -> dict[Any, Any]:
    return {key: value for key, value in record.items() if key not in keys}
