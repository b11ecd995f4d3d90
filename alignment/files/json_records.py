"""Reading JSON and JSON Lines. Both are a run of JSON values, so a wrong extension does no harm."""

import json
import re
from collections.abc import Iterator
from typing import Any

from alignment.errors import SamepageError
from alignment.files.limits import check_value, too_deep
from alignment.files.roles import ROLE_BY_NAME, Role, name_key
from alignment.files.table import ENVELOPES, JSON, FileRow

_NEXT_VALUE = re.compile(r"\S")
_LIST_NAMES = ("data", "rows", "records", "items", "examples", "results", "traces", "runs")


def read_json(text: str) -> list[FileRow]:
    values = list(_values(text))
    if len(values) == 1 and (records := _records_in(values[0][1])) is not None:
        values = [(f"Record {number}", record) for number, record in enumerate(records, 1)]
    return [_row(place, value) for place, value in values]


def _values(text: str) -> Iterator[tuple[str, Any]]:
    line, counted, end = 1, 0, 0
    while start := _NEXT_VALUE.search(text, end):
        line += text.count("\n", counted, start.start())
        counted = start.start()
        try:
            value, end = JSON.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            # The parser notices a line that was cut short only when it reaches the next one.
            began = f", in the record that starts on line {line}" if error.lineno != line else ""
            raise SamepageError(
                f"Line {error.lineno} is not valid JSON{began}. {error.msg}: character {error.colno}."
            ) from error
        except RecursionError as error:
            raise too_deep(f"Line {line}") from error
        except ValueError as error:
            raise SamepageError(f"Line {line} holds a number that is too large to store.") from error
        yield f"Line {line}", value


def _records_in(document: Any) -> list[Any] | None:
    if not isinstance(document, dict):
        return document if isinstance(document, list) and not is_messages(document) else None
    if isinstance(document.get("observations"), list) and document.keys() & {"trace", "scores", "id"}:
        return None  # One Langfuse trace.
    lists = [value for name, value in document.items() if _is_list_of_records(name, value, document)]
    if len(lists) == 1:
        return list(lists[0])
    if len(document) == 1 and isinstance(inner := document.get("data"), dict):
        return _records_in(inner)
    if isinstance(inner := document.get("results"), dict) and isinstance(inner.get("results"), list):
        return list(inner["results"])  # promptfoo's output.
    return _table_in(document)


def _is_list_of_records(name: str, value: Any, document: dict[str, Any]) -> bool:
    # Under a name that we do not know, its items must hold the exchanges, and the document must not.
    if not isinstance(value, list) or is_messages(value) or not all(isinstance(item, dict) for item in value):
        return False
    is_record = _has_exchange(document) or any(f"{field}." in ENVELOPES for field in document)
    return name in _LIST_NAMES or (bool(value) and _has_exchange(value[0]) and not is_record)


def _has_exchange(record: dict[str, Any]) -> bool:
    return any(ROLE_BY_NAME.get(name_key(name)) in (Role.INPUT, Role.OUTPUT) for name in record)


def _table_in(document: dict[str, Any]) -> list[Any] | None:
    """Return the records of a table that was saved by its columns or by its rows' names, as pandas can."""
    parts = list(document.values())
    if len(parts) < 2:
        return None
    if document.keys() - {"index"} == {"columns", "data"} and all(isinstance(part, list) for part in parts):
        names, rows = list(map(str, document["columns"])), document["data"]
        if all(isinstance(cells, list) and len(cells) == len(set(names)) for cells in rows):
            return [dict(zip(names, cells, strict=False)) for cells in rows]
    elif all(isinstance(part, list) and not is_messages(part) for part in parts):
        if len(set(map(len, parts))) == 1 and "columns" not in document:
            return [dict(zip(document, cells, strict=True)) for cells in zip(*parts, strict=True)]
    elif all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(name.isdigit() for name in parts[0]):
            return [{name: part[row] for name, part in document.items()} for row in parts[0]]
        if not any(name_key(name) in ROLE_BY_NAME for name in document):
            return parts
    return None


def _row(place: str, value: Any) -> FileRow:
    check_value(value, place)
    if is_messages(value):
        return FileRow(place, {"messages": value})
    if not isinstance(value, dict):
        raise SamepageError(
            f'{place} is not a record with named fields, such as {{"input": …, "output": …}}.'
        )
    return FileRow(place, value)


def is_messages(value: Any) -> bool:
    """Return whether it is a chat in the form of OpenAI, or of LangChain and Ragas."""
    return isinstance(value, list) and bool(value) and all(map(_speaker, value))


def split_chat(messages: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], Any]:
    """Return the request and the reply: the assistant's closing message, and all before it."""
    *earlier, last = messages
    if _speaker(last) not in ("assistant", "ai"):
        return messages, None
    is_plain = isinstance(last.get("content"), str) and not last.get("tool_calls")
    return earlier, last["content"] if is_plain else last


def closing_reply(inputs: Any, outputs: Any) -> Any:
    """Cut an agent's output to its last message, where it is the whole conversation and nothing else."""
    if isinstance(outputs, dict) and outputs.keys() == {"messages"} and is_messages(outputs["messages"]):
        reply = split_chat(outputs["messages"])[1]
        return reply if inputs and isinstance(reply, str) else outputs
    return outputs


def _speaker(message: Any) -> str | None:
    if not isinstance(message, dict):
        return None
    if "role" in message:
        return str(message["role"]).strip().lower() or "unnamed"
    is_typed = "content" in message and message.get("type") in ("human", "ai", "system", "tool")
    return message["type"] if is_typed else None
