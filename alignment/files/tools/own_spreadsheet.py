"""The spreadsheet that Samepage exports: how its columns are named, and reading it back."""

import re
from typing import Any

from alignment.domain.label import MODEL_LABELLED
from alignment.files.roles import Role, Use
from alignment.files.spreadsheets import unguarded
from alignment.files.table import TAUGHT_ENDING, Signature, is_blank
from alignment.files.tools.table_builder import TableBuilder

TOOL = "Samepage"

CONTENT = ("trace_id", "id", "request", "reply", "context", "expectations", "group", "conversation_id")
BETWEEN_PASSAGES = "\n\n⁂\n\n"
RATIONALE_ENDING = ", rationale"
TAG_START = "tag: "

_KINDS = {"label": Role.LABEL, "final label": Role.FINAL, "verdict": Role.VERDICT}
_ANSWER = re.compile(rf"(.+?): (model-labelled )?({'|'.join(_KINDS)}) by ?(.*)")


def wrote(fields: dict[str, Any]) -> bool:
    # People delete columns that they do not need, so a column of answers is enough.
    names = fields.keys()
    return names >= set(CONTENT) or bool(names & {"trace_id", "reply"} and any(map(_ANSWER.fullmatch, names)))


def flatten(into: TableBuilder) -> None:
    is_guarded = into.source.sheet is None
    for record in into.records():
        fields = {name: unguarded(cell) if is_guarded else cell for name, cell in record.items()}
        if is_blank(context := fields.get("context") or ""):
            fields["context"] = None
        elif BETWEEN_PASSAGES in context:
            fields["context"] = context.split(BETWEEN_PASSAGES)
        into.add_row(fields)
    for column in into.source.columns:
        explained = column.removesuffix(RATIONALE_ENDING)
        if column.endswith(TAUGHT_ENDING):
            continue
        if answer := _ANSWER.fullmatch(explained):
            judge, by_model, kind, who = answer.groups()
            if explained == column:
                into.declare(Use(column, _KINDS[kind], judge), *(row.get(column) for row in into.rows))
                into.signatures[column] = Signature(who or kind, {MODEL_LABELLED: "true"} if by_model else {})
            else:
                into.declare(Use(column, Role.RATIONALE, explained))
        elif column.startswith(TAG_START):
            into.declare(Use(column, Role.TAG))
            into.signatures[column] = Signature(column.removeprefix(TAG_START))
