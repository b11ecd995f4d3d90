"""Argilla's records: nested, flattened, or as its server's API gives them."""

from collections import defaultdict
from typing import Any

from alignment.files.label_cells import parallel
from alignment.files.roles import RATIONALE_WORDS, Role, Use, words_of
from alignment.files.table import is_blank, unpacked
from alignment.files.tools.table_builder import NOT_SUBMITTED, OF_A_PART, TableBuilder

TOOL = "Argilla"

Answers = dict[str, list[dict[str, Any]]]

_RESPONSES, _SUGGESTION = ".responses", ".suggestion"
_PENDING = "on pending records that hold drafts, which only an export with flatten=True tells apart"
_MAYBE_DRAFTS = (
    "The file does not say which answers were submitted, and some may be drafts. "
    "If your raters save drafts, import an export made with flatten=True instead."
)


def wrote(fields: dict[str, Any]) -> bool:
    is_flat = any(name.endswith((f"{_RESPONSES}.users", f"{_SUGGESTION}.agent")) for name in fields)
    return is_flat or _is_nested(fields) or "_server_id" in fields


def flatten(into: TableBuilder) -> None:
    """Make each question's column, under its own name, a list of records that name their raters."""
    completed = (_answers(record)[0] for record in into.records() if record.get("status") == "completed")
    enough = min(filter(None, map(_count_raters, completed)), default=None)
    for record in into.records():
        is_nested = _is_nested(record)
        responses, suggestions = _answers(record)
        if not any(answer["status"] for given in responses.values() for answer in given):
            _drop_drafts(into, responses, record.get("status"), enough)
        _use_comments(responses)
        for role, found, parent, ending in (
            (Role.LABEL, responses, "responses", _RESPONSES),
            (Role.VERDICT, suggestions, "suggestions", _SUGGESTION),
        ):
            for question, given in found.items():
                answers = [answer for answer in given if not _is_part(answer["value"])]
                into.left_out[OF_A_PART] += len(given) - len(answers)
                column = f"{parent}.{question}" if is_nested else question + ending
                record[column] = answers
                if answers and not _is_comment(question):
                    into.declare(Use(column, role, question), *(answer["value"] for answer in answers))
        into.add_row({name: cell for name, cell in record.items() if cell != []})


def _drop_drafts(into: TableBuilder, responses: Answers, status: object, enough: int | None) -> None:
    """Leave out what a record's status shows to hold drafts, where its answers have no status of their own.

    Argilla calls a record completed once a set number of raters have submitted, which is at most `enough`,
    the fewest on any completed record. So a pending record with that many holds unsubmitted answers.
    """
    raters = _count_raters(responses)
    if status == "pending" and enough and raters >= enough:
        count = sum(len(given) for question, given in responses.items() if not _is_comment(question))
        into.left_out[NOT_SUBMITTED if enough == 1 else _PENDING] += count
        responses.clear()
    elif raters and (status == "pending" or (enough and raters > enough)):
        into.cautions.add(_MAYBE_DRAFTS)


def _count_raters(responses: Answers) -> int:
    return len({answer["rater"] for given in responses.values() for answer in given})


def _answers(record: dict[str, Any]) -> tuple[Answers, Answers]:
    """Take the responses and the suggestions out of the record, each by question."""
    return _nested(record) if _is_nested(record) else _flat(record)


def _is_nested(record: dict[str, Any]) -> bool:
    return isinstance(unpacked(record.get("fields")), dict) and "responses" in record


def _nested(record: dict[str, Any]) -> tuple[Answers, Answers]:
    record["fields"] = unpacked(record["fields"])
    given = unpacked(record.pop("responses")) or {}
    suggested = unpacked(record.pop("suggestions", None)) or {}
    responses: Answers = defaultdict(list)
    if isinstance(given, list):
        for response in given:
            for question, answer in (response.get("values") or {}).items():
                responses[question].append(_answer(answer["value"], response.get("user_id"), response))
    else:
        for question, answers in given.items():
            responses[question] = [
                _answer(each["value"], each.get("user_id"), each) for each in answers or ()
            ]
    if isinstance(suggested, list):
        suggested = {each.get("question_name") or each["question_id"]: each for each in suggested}
    suggestions = {
        question: [_answer(each["value"], each.get("agent") or "argilla", {})]
        for question, each in suggested.items()
        if each
    }
    return responses, suggestions


def _flat(record: dict[str, Any]) -> tuple[Answers, Answers]:
    responses: Answers = {}
    suggestions: Answers = {}
    for column in list(record):
        if column.endswith(_RESPONSES):
            values = unpacked(record.pop(column)) or []
            values = values if isinstance(values, list) else [values]
            users, states = (
                parallel(record.pop(f"{column}.{n}", None), values, n) for n in ("users", "status")
            )
            responses[column.removesuffix(_RESPONSES)] = [
                _answer(value, user, {"status": state})
                for value, user, state in zip(values, users, states, strict=True)
            ]
        elif column.endswith(_SUGGESTION):
            value, agent = unpacked(record.pop(column)), record.pop(f"{column}.agent", None)
            record.pop(f"{column}.score", None)
            answers = [] if is_blank(value) else [_answer(value, agent or "argilla", {})]
            suggestions[column.removesuffix(_SUGGESTION)] = answers
    return responses, suggestions


def _answer(value: Any, rater: object, about: dict[str, Any]) -> dict[str, Any]:
    return {"rater": rater, "value": value, "status": about.get("status")}


def _is_part(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) and "start" in item for item in value)


def _is_comment(question: str) -> bool:
    return not RATIONALE_WORDS.isdisjoint(words_of(question))


def _use_comments(responses: Answers) -> None:
    """Make what a rater typed under a question such as `comment` the reason for their other answers."""
    asked = [name for name in responses if not _is_comment(name)]
    for question in [name for name in responses if name not in asked]:
        typed = {answer["rater"]: answer["value"] for answer in responses[question]}
        own = [name for name in asked if set(words_of(name)) <= set(words_of(question))]
        explained = [each for name in own or asked for each in responses[name] if each["rater"] in typed]
        if all(isinstance(text, str) for text in typed.values()):
            for answer in explained:
                answer["rationale"] = "\n".join(
                    filter(None, (answer.get("rationale"), typed[answer["rater"]]))
                )
            used = {answer["rater"] for answer in explained}
            responses[question] = [answer for answer in responses[question] if answer["rater"] not in used]
