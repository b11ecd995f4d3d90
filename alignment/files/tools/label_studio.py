"""Label Studio's JSON export: tasks, each with its annotations and predictions."""

from typing import Any

from alignment.files.roles import Role
from alignment.files.tools.table_builder import FREE_TEXT, NOT_SUBMITTED, OF_A_PART, TableBuilder

TOOL = "Label Studio"

# The kinds of result that answer for a whole task, and the field of each that holds the answer.
_ANSWERS = {
    "choices": "choices",
    "rating": "rating",
    "number": "number",
    "taxonomy": "taxonomy",
    "pairwise": "selected",
}
_OF_A_REGION = {"start", "x", "points", "rle", "ranges"}


def wrote(fields: dict[str, Any]) -> bool:
    return isinstance(fields.get("data"), dict) and isinstance(fields.get("annotations"), list)


def flatten(into: TableBuilder) -> None:
    for task in into.records():
        into.add_row({"id": task.get("id"), "data": task["data"], "meta": task.get("meta")})
        for annotation in task["annotations"]:
            if annotation.get("was_cancelled"):
                into.left_out[NOT_SUBMITTED] += len(annotation.get("result") or ())
            else:
                by = annotation.get("completed_by")
                rater = (by.get("email") or by.get("id")) if isinstance(by, dict) else by
                _add(into, Role.LABEL, annotation["result"], rater)
        # Where these are no records, they are only ids.
        for prediction in task.get("predictions") or ():
            if isinstance(prediction, dict):
                _add(into, Role.VERDICT, prediction["result"], prediction.get("model_version"))
        for draft in task.get("drafts") or ():
            into.left_out[NOT_SUBMITTED] += len(draft.get("result") or ()) if isinstance(draft, dict) else 1


def _add(into: TableBuilder, role: Role, results: list[dict[str, Any]], rater: object) -> None:
    """Add the answers among the results, with what was typed into text areas as their reason."""
    whole = [result for result in results if "value" in result and not _OF_A_REGION & result["value"].keys()]
    into.left_out[OF_A_PART] += len(results) - len(whole)
    typed = [result["value"]["text"] for result in whole if result["type"] == "textarea"]
    reason = "\n".join(text if isinstance(text, str) else "\n".join(text) for text in typed)
    for result in whole:
        if field := _ANSWERS.get(result["type"]):
            into.add_answer(role, result["from_name"], rater, result["value"][field], reason)
        elif result["type"] != "textarea":
            into.left_out[f"of the kind '{str(result['type'])[:40]}'"] += 1
    if not any(result["type"] in _ANSWERS for result in whole):
        into.left_out[FREE_TEXT] += len(typed)
