"""Labels and verdicts in cells: one value, parallel lists, a record by rater, or a list of records."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from alignment.domain.scale import Kind, Scale, Value, as_number
from alignment.errors import SamepageError
from alignment.files.roles import ROLE_BY_NAME, Role, name_key
from alignment.files.table import is_blank, unpacked

_VALUE_KEYS = ("value", "label", "rating", "score", "verdict", "grade", "result", "choices", "taxonomy")
_RATER_KEYS = ("userid", "user", "username", "author", "authoruserid", "email", "agent")
_NOT_SUBMITTED = ("draft", "discarded")
_RATIONALE_KEYS = ("rationale", "comment", "reason", "explanation", "feedback", "reasoning")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!)")


@dataclass(frozen=True, slots=True)
class CellAnswer:
    """One answer in a cell. `rater` is empty where the file names none; in a list it then has a `number`."""

    rater: str
    number: int | None
    value: Value
    rationale: str
    is_submitted: bool


def answers_in(cell: Any, raters: Any, rationales: Any) -> Iterator[CellAnswer]:
    cell = _by_rater(unpacked(cell))
    if is_blank(cell):
        return
    found: list[tuple[Any, int | None, Any, Any]]
    if isinstance(cell, dict) and not _is_answer(cell):
        reasons = unpacked(rationales)
        reasons = reasons if isinstance(reasons, dict) else {}
        found = [(rater, None, item, reasons.get(rater)) for rater, item in cell.items()]
    elif isinstance(cell, list):
        names, reasons = parallel(raters, cell, "raters"), parallel(rationales, cell, "rationales")
        found = list(zip(names, range(1, len(cell) + 1), cell, reasons, strict=True))
    else:
        found = [(raters, None, cell, rationales)]
    for rater, number, value, rationale in found:
        fields = {}
        if isinstance(value, dict):
            if not _is_answer(value):
                raise SamepageError(f"a record with none of the fields {', '.join(_VALUE_KEYS)}")
            fields = {name_key(name): item for name, item in value.items()}
            rater = text_of(_rater_in(fields)) or rater
            rationale = next((fields[key] for key in _RATIONALE_KEYS if key in fields), rationale)
            value = next((fields[key] for key in _VALUE_KEYS if fields.get(key) is not None), None)
        if isinstance(value, list | dict):  # Several choices are one answer.
            value = " + ".join(sorted(map(_choice, value))) if isinstance(value, list) else text_of(value)
        if not is_blank(value):
            why = text_of(rationale).replace("\0", "")  # For PostgreSQL.
            is_submitted = name_key(text_of(fields.get("status"))) not in _NOT_SUBMITTED
            yield CellAnswer(" ".join(text_of(rater).split()), number, value, why, is_submitted)


def is_pass_or_fail(answer: Value) -> bool:
    scale = Scale.infer([answer])
    return scale is not None and scale.kind is Kind.PASS_FAIL


def typed(answer: Value) -> Value:
    """Return a number or truth value as what it is, and any other text with its spaces tidied."""
    if isinstance(answer, bool):
        return answer
    text = " ".join(unicodedata.normalize("NFKC", str(answer)).split())
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise SamepageError("is a spreadsheet's error, not an answer")
    if _THOUSANDS.fullmatch(text):
        raise SamepageError(f"could be {text.replace(',', '.')} or {text.replace(',', '')}")
    number = as_number(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    if number is not None and not re.match(r"0\d", text):
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return {"true": True, "false": False}.get(text.lower(), text)


def text_of(value: Any) -> str:
    """Return a name, id or remark as text, the same from a spreadsheet's cell as from JSON."""
    if is_blank(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_answer(record: dict[str, Any]) -> bool:
    return any(name_key(name) in _VALUE_KEYS for name in record)


def _rater_in(fields: dict[str, Any]) -> Any:
    names = [*(name for name in fields if ROLE_BY_NAME.get(name) is Role.RATER), *_RATER_KEYS]
    return next((fields[name] for name in names if not is_blank(fields.get(name))), None)


def _by_rater(cell: Any) -> Any:
    # Hugging Face's datasets keep a list of records as one record of lists.
    if isinstance(cell, dict) and _is_answer(cell) and all(isinstance(each, list) for each in cell.values()):
        is_even = len(set(map(len, cell.values()))) == 1
        if is_even and len(cell) > 1:
            return [dict(zip(cell, items, strict=True)) for items in zip(*cell.values(), strict=True)]
    return cell


def _choice(item: Any) -> str:
    # A choice in a taxonomy is the path to it.
    return " > ".join(map(text_of, item)) if isinstance(item, list) else text_of(item)


def parallel(cell: Any, answers: list[Any], what: str) -> list[Any]:
    """Return the cell's item for each of the answers."""
    items = unpacked(cell)
    if is_blank(items):
        return [None] * len(answers)
    items = items if isinstance(items, list) else [cell]
    if len(items) != len(answers):
        raise SamepageError(f"a list of {len(answers)} answers, but {len(items)} {what} to go with them")
    return items
