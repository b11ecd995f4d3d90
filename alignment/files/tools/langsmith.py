"""LangSmith's runs, as its SDK, its command and its bulk export write them."""

from typing import Any

from alignment.files.json_records import closing_reply
from alignment.files.roles import Role
from alignment.files.table import unpacked
from alignment.files.tools.table_builder import FREE_TEXT, OF_A_STEP, TableBuilder

TOOL = "LangSmith"

_THREAD_KEYS = ("thread_id", "session_id", "conversation_id")
_FEEDBACK_LISTS = ("feedback", "feedbacks")
_MAX_RATERS = 1000


def wrote(fields: dict[str, Any]) -> bool:
    return {"run_type", "inputs"} <= fields.keys()


def flatten(into: TableBuilder) -> None:
    """Give each run a row, unless its parent is in the file: then it is a step of that trace."""
    run_ids = {_id(run) for run in into.records()} - {None}
    for run in into.records():
        into.left_out[OF_A_STEP] += sum(map(_count_answers, _records(run.pop("child_runs", None))))
        if run.get("parent_run_id") in run_ids:
            into.left_out[OF_A_STEP] += _count_answers(run)
            continue
        feedback = [each for name in _FEEDBACK_LISTS for each in _pop_records(run, name)]
        stats = unpacked(run.pop("feedback_stats", None)) or {}
        metadata = {**(unpacked(run.get("extra")) or {}).get("metadata", {}), **_metadata(run)}
        inputs = unpacked(run["inputs"])
        # There `session_id` is the project, and `trace_id` names no trace of this store.
        for theirs, ours in (("session_id", "project_id"), ("trace_id", "root_run_id")):
            if theirs in run:
                run[ours] = run.pop(theirs)
        fields = {
            "feedback_stats": {name: _answers(into, each) for name, each in stats.items()},
            **run,
            "id": _id(run),
            "inputs": inputs,
            "outputs": closing_reply(inputs, unpacked(run.get("outputs"))),
            "thread_id": next(filter(None, (run.get("thread_id"), *map(metadata.get, _THREAD_KEYS))), None),
        }
        into.add_row({name: value for name, value in fields.items() if value not in (None, {})})
        for each in feedback:
            _add_feedback(into, each)


def _id(run: dict[str, Any]) -> Any:
    return run.get("id") or run.get("run_id")


def _metadata(run: dict[str, Any]) -> dict[str, Any]:
    return unpacked(run.get("metadata") or run.get("custom_metadata")) or {}


def _records(cell: Any) -> list[dict[str, Any]]:
    found = unpacked(cell)
    return found if isinstance(found, list) and all(isinstance(each, dict) for each in found) else []


def _pop_records(run: dict[str, Any], name: str) -> list[dict[str, Any]]:
    return _records(run.pop(name)) if _records(run.get(name)) else []


def _count_answers(run: dict[str, Any]) -> int:
    stats = (unpacked(run.get("feedback_stats")) or {}).values()
    in_lists = sum(len(_records(run.get(name))) for name in _FEEDBACK_LISTS)
    own = sum((each.get("n") or 1) if isinstance(each, dict) else 1 for each in stats)
    return max(own, in_lists) + sum(map(_count_answers, _records(run.get("child_runs"))))


def _answers(into: TableBuilder, stats: Any) -> Any:
    """Keep `avg` where it is everyone's score, and turn the counts of `values` into a list of answers."""
    if not isinstance(stats, dict):
        return stats
    average, count = stats.get("avg"), int(stats.get("n") or 1)
    if stats.get("stdev") is not None:
        is_shared = stats["stdev"] == 0
    else:
        is_shared = stats["min"] == stats.get("max") if stats.get("min") is not None else average in (0, 1)
    if average is not None and count > 1 and not is_shared:
        into.left_out["of which the file has only the average"] += count
        average = None
    counts = stats.get("values") or {}
    if sum(counts.values()) > _MAX_RATERS:
        raise ValueError("more answers than a run can have raters")
    values = [value for value, times in counts.items() for _ in range(times)]
    # Comments come in no order, so only a lone answer's is known to be its reason.
    comments = "comments" if count == 1 else "some_comments"
    found = {"avg": average, "values": values, comments: "\n".join(stats.get("comments") or ())}
    return {name: value for name, value in found.items() if name == "avg" or value}


def _add_feedback(into: TableBuilder, feedback: dict[str, Any]) -> None:
    # People annotate in the `app`. All else comes from evaluators or code.
    source = feedback.get("feedback_source") or {}
    role = Role.LABEL if source.get("type") == "app" else Role.VERDICT
    rater = (source.get("user_name") or source.get("user_id")) if role is Role.LABEL else "langsmith"
    value = feedback.get("value") if isinstance(feedback.get("value"), str) else feedback.get("score")
    into.left_out[FREE_TEXT] += value is None
    into.add_answer(role, feedback["key"], rater, value, feedback.get("comment"))
