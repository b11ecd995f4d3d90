"""Exporting a judge to a file, and importing one."""

import re
from dataclasses import dataclass, replace

from alignment.errors import SamepageError
from alignment.judges.file import JudgeFile, read_file, write_file
from alignment.judges.models import with_model
from alignment.judges.snippet import snippet_for
from alignment.labels.evidence import gather
from alignment.labels.taught import Taught
from alignment.store import index, registry
from alignment.store.connection import Store
from alignment.store.questions import save_question
from alignment.store.units import units
from alignment.workflows.judging.changing import register_with_past
from alignment.workflows.judging.judges import (
    JudgeState,
    check_runnable,
    checked_name,
    checked_question,
    find_judge,
)
from alignment.workflows.judging.lineage import taught_to


@dataclass(frozen=True)
class Exported:
    """`snippet` runs the file with MLflow alone, and also heads `text` as a comment."""

    file_name: str
    text: str
    snippet: str


def export_judge(store: Store, name: str, file_name: str | None = None) -> Exported:
    """The live version, with its question and digests of the traces that it learned from."""
    judge = find_judge(store, name)
    definition = judge.require_live().definition
    file_name = file_name or re.sub(r"[^\w-]", "_", name) + ".yaml"
    body = write_file(JudgeFile(definition, judge.question, taught_to(store, definition)))
    snippet = snippet_for(definition, file_name)
    heading = ["A judge from Samepage. In plain MLflow:", "", *snippet.splitlines()]
    return Exported(file_name, "".join(f"# {line}".rstrip() + "\n" for line in heading) + body, snippet)


def import_judge(
    store: Store,
    content: bytes,
    *,
    name: str | None = None,
    model: str | None = None,
    address: str | None = None,
    as_new_version: bool = False,
) -> JudgeState:
    """Register the file's judge, under another `name` or on another `model` if one is given."""
    store = store.fresh()
    found = read_file(content)
    definition = replace(found.definition, name=checked_name(name or found.definition.name))
    if model or address:
        definition = with_model(definition, model or definition.model, address)
    question = checked_question(replace(found.question, judge=definition.name), definition)
    check_runnable(definition, question.scale)
    live = registry.live_versions(store).get(definition.name)
    if live and live.definition.digest != definition.digest and not as_new_version:
        raise SamepageError(
            f"There is already a judge called '{definition.name}'. Import the file under another name, or "
            "as that judge's next version (--new-version)."
        )
    taught = found.taught or Taught()
    if definition.has_learned and not (taught.inputs or taught.groups):
        # Nothing says which labels it learned from, so it may have been any that are here now.
        names = {definition.name, found.definition.name}
        traces = {trace.trace_id: trace for each in names for trace in index.labelled(store, each)}
        records = units(store, traces.values(), definition.reads)
        labelled = (
            item for each in names for item in gather(records, replace(question, judge=each), ()).labelled
        )
        taught = Taught(whole_side=True).adding(item.trace for item in labelled)
    version = register_with_past(store, definition, taught)
    return JudgeState(save_question(store, question), version)
