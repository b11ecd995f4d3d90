"""promptfoo's results, from its JSON or JSON Lines output."""

from typing import Any

from alignment.files.roles import Role, Use
from alignment.files.tools.table_builder import TableBuilder

TOOL = "promptfoo"

_JUDGE = "success"
_ERROR = 2  # Its `ResultFailureReason` where the provider or a grader raised an error.


def wrote(fields: dict[str, Any]) -> bool:
    prompt = fields.get("prompt")
    return "success" in fields and isinstance(prompt, dict) and "raw" in prompt


def flatten(into: TableBuilder) -> None:
    """Keep `success` for the assertions' verdict: promptfoo overwrites it with a person's rating."""
    into.declare(Use("prompt.raw", Role.INPUT))
    into.declare(Use("response.output", Role.OUTPUT))
    into.declare(Use("success", Role.VERDICT, _JUDGE))
    into.declare(Use("gradingResult.reason", Role.RATIONALE, "success"))
    for result in into.records():
        grading = dict(result.get("gradingResult") or {})
        parts = grading.get("componentResults") or []
        ratings = [part for part in parts if (part.get("assertion") or {}).get("type") == "human"]
        if ratings:
            checks = [part for part in parts if part not in ratings]
            result["success"] = all(part["pass"] for part in checks) if checks else None
            grading["reason"] = "\n".join(part.get("reason") or "" for part in checks)
        is_error = result.get("failureReason") == _ERROR or (result.get("error") and not grading)
        if is_error or any((part.get("metadata") or {}).get("graderError") for part in parts):
            into.left_out["where promptfoo recorded an error"] += 1
            result["success"] = None
        provider = result.get("provider") or {}
        model = (provider.get("label") or provider.get("id")) if isinstance(provider, dict) else provider
        fields = {**result, "gradingResult": {**grading, "reason": grading.get("reason") or ""}}
        for rating in ratings[-1:]:
            fields |= {"human": rating["pass"], "human_comment": rating.get("comment")}
            into.declare(Use("human", Role.LABEL, _JUDGE))
            into.declare(Use("human_comment", Role.RATIONALE, "human"))
        into.add_row({**fields, "model": model} if model else fields)
