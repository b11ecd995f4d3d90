"""Langfuse: a downloaded trace, the API's traces or observations, and the tables' batch exports."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from alignment.files.json_records import closing_reply
from alignment.files.roles import Role, name_key
from alignment.files.table import JSON, is_blank, unpacked
from alignment.files.tools.table_builder import FREE_TEXT, NO_TRACE, OF_A_STEP, TableBuilder

TOOL = "Langfuse"

Record = dict[str, Any]

_TABLE_FIELDS = {"bookmarked", "environment", "projectId", "release", "userId"}
_ENCODINGS = 3  # Each of the SDK, the server and the download may put JSON inside a string.


def wrote(fields: Record) -> bool:
    trace = fields.get("trace", fields)
    return isinstance(trace, dict) and (
        {"projectId", "scores"} <= trace.keys()
        or _is_observation(fields)
        or _is_table_row(fields)
        or (isinstance(steps := fields.get("observations"), list) and any(map(_is_observation, steps)))
    )


def flatten(into: TableBuilder) -> None:
    traces: dict[str, tuple[str, Record]] = {}
    steps: defaultdict[str, list[Record]] = defaultdict(list)
    scores: defaultdict[str | None, list[Record]] = defaultdict(list)
    for record in into.records():
        if str(record.get("id")).startswith('"'):  # Some releases write each cell of a CSV file as JSON.
            record = {name: _decoded(cell) for name, cell in record.items()}
        if _is_table_row(record) and not _is_observation(record):
            into.add_row(_with_exchange(record))
            continue
        trace = dict(record.get("trace", record))
        found = [record] if _is_observation(record) else _records("observations", record, trace)
        own = None if _is_observation(record) else trace.get("id")
        if own is not None:
            traces[own] = into.place, trace
        for step in found:
            steps[trace_id := step.get("traceId") or trace["id"]].append(step)
            traces.setdefault(trace_id, (into.place, {}))
        for score in _records("scores", record, trace):
            scores[score.get("traceId", own)].append(score)
    for trace_id, (into.place, trace) in traces.items():
        _add_trace(into, trace_id, trace, steps[trace_id], scores.pop(trace_id, []))
    into.left_out[NO_TRACE] += sum(map(len, scores.values()))


def _is_observation(fields: Any) -> bool:
    return isinstance(fields, dict) and {"traceId", "parentObservationId"} <= fields.keys()


def _is_table_row(fields: Record) -> bool:
    # A batch export has a column for each score, which does not say whether a person gave it.
    names = fields.keys()
    is_theirs = names >= {"timestamp", "sessionId", "input", "output"} and len(names & _TABLE_FIELDS) > 1
    return is_theirs and not names & {"scores", "observations"}


def _records(name: str, record: Record, trace: Record) -> list[Record]:
    # A list may stand in the trace and beside it, or hold only ids.
    found = [item for item in (*(record.get(name) or ()), *(trace.get(name) or ())) if isinstance(item, dict)]
    return list({item.get("id") or id(item): item for item in found}.values())


def _add_trace(
    into: TableBuilder, trace_id: str, trace: Record, steps: list[Record], scores: list[Record]
) -> None:
    """Add a trace's row. With no request or reply of its own, it has its outermost observations'."""
    step_ids = {step["id"] for step in steps}
    roots = [step for step in steps if step.get("parentObservationId") not in step_ids]
    roots.sort(key=lambda step: str(step.get("startTime") or ""))
    trace = trace or {**roots[0], "id": trace_id, "output": None, "type": None}
    for part, candidates in (("input", roots), ("output", roots[::-1])):
        found = (each.get(part) for each in (trace, *candidates))
        trace[part] = next((value for value in found if not is_blank(_decoded(value))), None)
    whole = {
        step["id"]
        for step in roots
        if (len(roots) == 1 and step.get("type") not in ("TOOL", "RETRIEVER"))
        or _decoded(step.get("output")) == _decoded(trace["output"])
    }
    fields = {
        name: value for name, value in trace.items() if name not in ("scores", "observations", "traceId")
    }
    into.add_row({"trace": _with_exchange(fields)})
    inner = (step for step in steps if step.get("parentObservationId") in step_ids)
    # In a batch export of observations, each score is a column.
    into.left_out[OF_A_STEP] += sum(len(_table_scores(step)) for step in inner)
    newest: dict[tuple[Role, str, str], Record] = {}
    for score in scores:
        role = Role.LABEL if name_key(str(score.get("source"))) == "annotation" else Role.VERDICT
        if score.get("observationId") and score["observationId"] not in whole:
            into.left_out[OF_A_STEP] += 1
        elif score.get("dataType") in ("TEXT", "CORRECTION"):
            into.left_out[FREE_TEXT] += 1
        else:
            speaker = role, str(score["name"]), score.get("authorUserId") or "langfuse"
            into.left_out["that a later one replaced"] += speaker in newest
            newest[speaker] = max(
                score, newest.get(speaker, score), key=lambda each: str(each.get("timestamp"))
            )
    for speaker, score in newest.items():
        into.add_answer(*speaker, score.get("stringValue") or score.get("value"), score.get("comment"))


def _table_scores(step: Record) -> list[Any]:
    own = ("input", "output", "metadata", "comments", "tags", "traceTags", "toolCallNames", "toolCalls")
    lists = (unpacked(cell) for name, cell in step.items() if name not in own)
    return [item for cell in lists if isinstance(cell, list) for item in cell if not isinstance(item, dict)]


def _with_exchange(fields: Record) -> Record:
    request, reply = _decoded(fields.get("input")), _decoded(fields.get("output"))
    exchange = {"input": request, "output": closing_reply(request, reply)}
    # They are about the trace, and under this name would be taken for each label's reason.
    fields = {("trace_comments" if name == "comments" else name): value for name, value in fields.items()}
    return {**fields, **exchange, "metadata": unpacked(fields.get("metadata"))}


def _decoded(value: Any) -> Any:
    """Decode JSON that is inside a string. Text such as `42` or `true` stays text."""
    with suppress(ValueError, TypeError, RecursionError):
        for _ in range(_ENCODINGS):
            if not isinstance(inner := JSON.decode(value), str | dict | list | None):
                break
            value = inner
    return value
