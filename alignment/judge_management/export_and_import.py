"""Exporting a judge to a file, and importing one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from alignment.domain.evidence import gather
from alignment.domain.taught_traces import Taught
from alignment.errors import SamepageError
from alignment.judge_management.new_versions import is_same_version, register_with_past
from alignment.judges.definition import Definition
from alignment.judges.file import JudgeFile, read_file, write_file
from alignment.judges.models import with_model
from alignment.judges.parameters import with_parameters
from alignment.judges.plain_mlflow import why_only_samepage
from alignment.judges.snippet import snippet_for
from alignment.judging.judges import (
    JudgeOrName,
    JudgeState,
    check_runnable,
    checked_name,
    checked_question,
    find_judge,
)
from alignment.judging.lineage import taught_to
from alignment.store import index, registry
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units
from alignment.store.locks import work_lock
from alignment.store.questions import saved_questions
from alignment.store.registry import Version

_NOT_IN_FILE_NAMES = re.compile(r"(?![\w-])[\x00-\x7f]")


class NameTaken(SamepageError):
    """The file's judge, `new`, would replace `live`."""

    def __init__(self, live: Version, new: Definition) -> None:
        super().__init__(
            f"There is already a judge called '{live.definition.name}'. Import the file under another name, "
            "or as that judge's next version (--new-version)."
        )
        self.live, self.new = live, new


@dataclass(frozen=True)
class ExportedJudge:
    """A judge's YAML `text`, headed by the `snippet` that runs it with MLflow alone.

    `only_samepage` says why the judge's figures would not hold there, if they would not.
    """

    file_name: str
    text: str
    snippet: str
    only_samepage: str | None = None

    def __repr__(self) -> str:
        return f"<Exported {self.file_name!r}: {len(self.text):,} characters>"


def export_judge(store: Store, name: JudgeOrName, file_name: str | None = None) -> ExportedJudge:
    """Write the live version as YAML, with its question and digests of the traces that it learned from."""
    judge = find_judge(store, name)
    definition = judge.require_live().definition
    file_name = file_name or _NOT_IN_FILE_NAMES.sub("_", judge.name) + ".yaml"
    body = write_file(JudgeFile(definition, judge.question, taught_to(store, definition)))
    if caution := why_only_samepage(
        definition, index.recent_contents(store), index.labelled(store, judge.name)
    ):
        caution = f"Only Samepage's runner scores this judge as it was measured. {caution}"
    snippet = snippet_for(definition, file_name, caution)
    heading = ["A judge from Samepage. In plain MLflow:", "", *snippet.splitlines()]
    return ExportedJudge(
        file_name, "".join(f"# {line}".rstrip() + "\n" for line in heading) + body, snippet, caution
    )


def import_judge(
    store: Store,
    content: bytes,
    *,
    name: str | None = None,
    model: str | None = None,
    address: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    as_new_version: bool = False,
) -> JudgeState:
    """Register the file's judge, under another `name` or on another `model` if one is given."""
    store = store.fresh()
    found = read_file(content)
    definition = replace(found.definition, name=checked_name(name or found.definition.name))
    if model or address:
        definition = with_model(definition, model or definition.model, address)
    definition = with_parameters(definition, parameters)
    question = checked_question(replace(found.question, judge=definition.name), definition)
    check_runnable(definition, question.scale)
    registry.refuse_skipped(store, definition.name, "Import the file under another name.")
    taught = found.taught or Taught()
    if definition.has_learned and not (taught.inputs or taught.groups):
        # Nothing says which labels it learned from, so it may have been any that are here now.
        names = {definition.name, found.definition.name}
        traces = {trace.trace_id: trace for each in names for trace in index.labelled(store, each)}
        records = judged_units(store, traces.values(), definition.reads)
        labelled = (
            item for each in names for item in gather(records, replace(question, judge=each), ()).labelled
        )
        taught = Taught(whole_side=True).adding(item.trace for item in labelled)
    with work_lock(store):
        live = registry.live_versions(store).get(definition.name)
        if live and not is_same_version(live.definition, definition) and not as_new_version:
            raise NameTaken(live, definition)
        version = register_with_past(store, definition, taught, question)
    return JudgeState(saved_questions(store)[definition.name], version)
