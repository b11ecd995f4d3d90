"""The form in which a model is to give guidelines, and reading its reply, which may be in another."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from alignment.domain.scale import Kind, Scale

_BULLET = r"(?:[-*•]|\d+[.)])\s+"
_SOURCES = re.compile(
    r"(?:\s*(?:\[(?:from|cases?|replaces|and|E?\d|[\s,;:#])+\]"
    r"|\((?:from )?cases?[\s:](?:and|E?\d|[\s,#])+\)))+(\.?)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Written:
    """A guideline, with the numbers of the cases behind it and of the earlier guidelines that it replaces."""

    text: str
    cases: frozenset[int] = frozenset()
    replaces: frozenset[int] = frozenset()


def reply_format(scale: Scale, may_replace: bool) -> dict[str, Any]:
    """Return a schema that makes the model pick a verdict. Left free, a small one advises the app."""
    text, numbers = {"type": "string"}, _list_of({"type": "integer"})
    verdict = text if scale.kind is Kind.NUMBER else text | {"enum": [str(value) for value in scale.values]}
    fields = {"verdict": verdict, "when": text, "cases": numbers}
    if may_replace:
        fields["replaces"] = numbers
    schema = _object_of({"rationale": text, "result": _list_of(_object_of(fields))})
    return {"type": "json_schema", "json_schema": {"name": "guidelines", "schema": schema, "strict": True}}


def read_guidelines(reply: str) -> list[Written] | None:
    """Read the guidelines in a model's reply. Return None if it holds no list of them."""
    reply = reply.rpartition("</think>")[2]
    for opening in re.finditer(r'\{\s*"|\[\s*["{]', reply):
        try:
            # This passes over what follows the JSON, and over a last guideline that was cut short.
            found = from_json(reply[opening.start() :].replace("\n", " "), allow_partial=True)
        except ValueError:
            continue
        if isinstance(found, dict):
            found = found.get("result", found.get("guidelines"))
        if isinstance(found, str | list):
            items = found.splitlines() if isinstance(found, str) else found
            read = [_from_object(item) if isinstance(item, dict) else _from_line(str(item)) for item in items]
            sentences = [each for each in read if " " in each.text]
            return sentences if sentences or found == [] else None
    return [_from_line(line) for line in re.findall(rf"^\s*{_BULLET}(\S+ .+)$", reply, re.MULTILINE)] or None


def _from_object(item: dict[str, Any]) -> Written:
    if "verdict" in item and (when := str(item.get("when") or "").strip()):
        when = re.sub(r"^(?:when(?:ever)?|if)\s+", "", when, flags=re.IGNORECASE)
        when = re.sub(r"^(?:The|An?|It|There)\b", lambda word: word[0].lower(), when)
        text = f"Answer {item['verdict']} when {when.rstrip('.')}."
    else:
        text = max((v for k, v in item.items() if isinstance(v, str) and k != "verdict"), key=len, default="")
    line = _from_line(text)
    cases, replaces = (map(int, re.findall(r"\d{1,4}", str(item.get(key)))) for key in ("cases", "replaces"))
    return Written(line.text, line.cases.union(cases), line.replaces.union(replaces))


def _from_line(line: str) -> Written:
    text = re.sub(f"^{_BULLET}", "", " ".join(line.replace("**", "").split()))
    sources = _SOURCES.search(text)
    marks = re.findall(r"(E?)(\d{1,4})", sources[0].upper()) if sources else []
    return Written(
        re.sub(r"\.\.$", ".", _SOURCES.sub(r"\1", text)),
        frozenset(int(number) for is_earlier, number in marks if not is_earlier),
        frozenset(int(number) for is_earlier, number in marks if is_earlier),
    )


def _object_of(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _list_of(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}
