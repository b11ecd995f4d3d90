"""`samepage judges`: list, create, try, change, export, import and archive judges."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from alignment.cli.common import (
    FILE,
    Output,
    fields_of,
    json_option,
    main,
    plain_errors,
    show,
    together,
    with_store,
)
from alignment.domain.case import EACH
from alignment.judges.definition import EMBEDDED_MODEL
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.domain.scale import Scale
    from alignment.store.connection import Store
    from alignment.store.registry import Version

_MODEL_HELP = "A model URI, or a name at --address."


def _read_parameters(context: click.Context, option: click.Parameter, lines: tuple[str, ...]) -> object:
    from alignment.judges.parameters import parse_parameters

    with plain_errors():
        return parse_parameters(lines) if lines else None


_model_options = together(
    click.option(
        "--address", metavar="URL", help="An OpenAI-compatible server, such as http://localhost:8000/v1."
    ),
    click.option(
        "--parameter",
        "parameters",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_read_parameters,
        help="A sampling parameter, such as reasoning_effort=low; repeatable.",
    ),
)
_scale_options = together(
    click.option("--categories", metavar="A,B,…", help="In place of yes (pass) and no (fail)."),
    click.option("--grades", metavar="1,2,…", help="In place of yes and no; from lowest to highest."),
    click.option("--negative", metavar="A,…", help="The answers that count as a failure."),
)


def _scale(categories: str | None, grades: str | None, negative: str | None) -> "Scale":
    from alignment.domain.scale import Kind
    from alignment.domain.typed_scale import scale_from_text, split_list

    if categories and grades:
        raise click.UsageError("Give --categories or --grades, not both.")
    kind = Kind.CATEGORIES if categories else Kind.GRADES if grades else Kind.PASS_FAIL
    return scale_from_text(kind, categories or grades or "", split_list(negative) if negative else None)


def _registered(
    store: "Store", version: "Version", done: str, before: "Version | None" = None, *, is_new: bool = True
) -> Output:
    """Describe a version that was registered in the place of `before`."""
    from alignment.judge_management.new_versions import model_cautions
    from alignment.judges.models import describe_model
    from alignment.judges.parameters import model_text, sampling_of

    definition = version.definition
    name, model = definition.name, describe_model(definition)
    replaced = before.number if before and before.number != version.number else None
    warnings = model_cautions(store, definition, was_named=True)
    lines = [f"{done} '{name}': version {version.number}, on {model_text(definition)}."]
    if replaced:
        state = "is live, and has not been measured" if is_new else "is live"
        lines.append(f"It {state}. To go back: samepage judges restore {shlex.quote(name)} {replaced}")
    data = {"name": name, "version": version.number, "model": model, "parameters": sampling_of(definition)}
    data |= {"replaced": replaced, "unmeasured": bool(replaced) and is_new, "warnings": warnings}
    return Output(data, "\n".join([*lines, *(f"Warning: {each}" for each in warnings)]))


@main.group(invoke_without_command=True)
@with_store()
def judges(store: "Store", progress: Progress) -> Output:
    """List the judges, where each stands and its next step; or work on one."""
    from alignment.overview.standing import standings
    from alignment.store import registry

    found, skipped = standings(store), list(registry.skipped(store).values())
    lines = [
        f"{each.name} ({each.version_text}): {each.summary}\n  Next: {each.next_step.title}" for each in found
    ]
    lines = lines or ["No judges yet. See `samepage judges create --help`."]
    lines += [f"Skipped {each.name}: {each.reason}" for each in skipped]
    return Output({"judges": found, "skipped": skipped}, "\n".join(lines))


@judges.command("versions")
@click.argument("name")
@with_store()
def versions_(store: "Store", progress: Progress, name: str) -> Output:
    """Show every version of judge NAME."""
    from alignment.judge_management.new_versions import model_cautions
    from alignment.judges.models import describe_model
    from alignment.judges.parameters import model_text, sampling_of
    from alignment.judging.judges import live_version
    from alignment.store import registry

    warnings = model_cautions(store, live_version(store, name).definition)
    versions = registry.versions(store, name)
    found = [
        {
            "version": v.number,
            "model": describe_model(v.definition),
            "parameters": sampling_of(v.definition),
            "instructions": v.definition.instructions,
        }
        for v in versions
    ]
    blocks = [
        f"Version {v.number}, on {model_text(v.definition)}\n{v.definition.instructions}" for v in versions
    ]
    blocks += [f"Warning: {each}" for each in warnings]
    return Output({"versions": found, "warnings": warnings}, "\n\n".join(blocks))


@judges.command()
@click.argument("name")
@click.option("--question", required=True, help="In plain words; raters are asked the same.")
@click.option(
    "--reads",
    help="Default: request,reply; with --each, request. "
    "Also: passages, expectations, tools, trace, conversation.",
)
@click.option("--each", type=click.Choice(list(EACH)), help="Ask it of each tool call or retrieved passage.")
@_scale_options
@click.option("--model", default=EMBEDDED_MODEL, show_default=True, help=_MODEL_HELP)
@_model_options
@click.option("--guidance", default="", help="For the experts and the judge, beside the question.")
@with_store(create=True)
def create(
    store: "Store",
    progress: Progress,
    name: str,
    question: str,
    reads: str | None,
    categories: str | None,
    grades: str | None,
    negative: str | None,
    **options: Any,
) -> Output:
    """Register a judge from a question."""
    from alignment.domain.typed_scale import split_list
    from alignment.judging.judges import create_judge, draft_judge

    scale = _scale(categories, grades, negative)
    draft = draft_judge(
        name, question, reads=None if reads is None else split_list(reads), scale=scale, **options
    )
    return _registered(store, create_judge(store, draft).require_live(), "Created")


@judges.command()
@json_option
def builtins(as_json: bool) -> None:
    """List MLflow's built-in judges, with what each asks and needs."""
    from alignment.judges.builtins import BUILTINS

    found = [
        {"builtin": key, "name": b.name, "question": b.question, "answers": b.scale.values, "needs": b.needs}
        for key, b in BUILTINS.items()
    ]
    lines = ("{builtin}\n  {question}\n  Needs {needs}.".format(**each) for each in found)
    show(Output({"builtins": found}, "\n".join(lines)), as_json)


@judges.command()
@click.argument("builtin")
@click.option("--model", required=True, help=_MODEL_HELP)
@_model_options
@click.option("--name", default="", help="Default: MLflow's name for it, such as relevance_to_query.")
@click.option("--guideline", "guidelines", multiple=True, help="For those that take guidelines; repeatable.")
@click.option("--each", type=click.Choice(["passage"]), help="For RetrievalRelevance: label each passage.")
@with_store(create=True)
def add(store: "Store", progress: Progress, builtin: str, model: str, **options: Any) -> Output:
    """Register one of MLflow's built-in judges. `samepage judges builtins` lists them."""
    from alignment.judging.judges import create_judge, draft_builtin

    judge = create_judge(store, draft_builtin(builtin, model, **options))
    return _registered(store, judge.require_live(), "Created")


@judges.command("set-model")
@click.argument("name")
@click.argument("model")
@_model_options
@with_store()
def set_model(store: "Store", progress: Progress, name: str, model: str, **options: Any) -> Output:
    """Put judge NAME on MODEL, as a new live version that needs a new baseline."""
    from alignment.judge_management.new_versions import change_model
    from alignment.judging.judges import live_version

    before = live_version(store, name)
    return _registered(store, change_model(store, name, model, **options), "Changed", before)


@judges.command("set-scale")
@click.argument("name")
@_scale_options
@click.option("--question", default="", help="What raters are asked.")
@with_store()
def set_scale(store: "Store", progress: Progress, name: str, question: str, **scale: str | None) -> Output:
    """Hold a judge that answers with text or any number to a scale (default: yes or no), as a new version."""
    from alignment.judge_management.new_versions import give_scale
    from alignment.judging.judges import live_version

    before = live_version(store, name)
    return _registered(store, give_scale(store, name, _scale(**scale), question), "Changed", before)


@judges.command()
@click.argument("name")
@click.argument("version", type=int)
@with_store()
def restore(store: "Store", progress: Progress, name: str, version: int) -> Output:
    """Make an earlier VERSION of judge NAME live again, as its next version."""
    from alignment.judge_management.new_versions import restore_version
    from alignment.judging.judges import live_version

    before, done = live_version(store, name), f"Restored version {version} of"
    return _registered(store, restore_version(store, name, version), done, before, is_new=False)


@judges.command()
@click.argument("name")
@click.option("--output", type=FILE, help="Default: NAME.yaml.")
@with_store()
def export(store: "Store", progress: Progress, name: str, output: Path | None) -> Output:
    """Write the live version of judge NAME to a YAML file, and show how plain MLflow runs it."""
    from alignment.aligning.prompts import read_prompt
    from alignment.judge_management.export_and_import import export_judge

    exported = export_judge(store, name, str(output) if output else None)
    Path(exported.file_name).write_text(exported.text, encoding="utf-8")
    prompt = read_prompt(store, name)
    held = f"{prompt.trace_text_sentence} `samepage prompt` shows it.\n" * prompt.holds_trace_text
    data = {"file": exported.file_name, "trace_text": prompt.holds_trace_text}
    return Output(
        data | fields_of(exported, "snippet", "only_samepage"),
        f"{held}Wrote {exported.file_name}. In plain MLflow:\n\n{exported.snippet}",
    )


@judges.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--name", help="Default: the name in the file.")
@click.option("--model", help=f"In place of the file's. {_MODEL_HELP}")
@_model_options
@click.option(
    "--new-version",
    "as_new_version",
    is_flag=True,
    help="If the name is taken, go live under it, unmeasured.",
)
@with_store(create=True)
def import_(store: "Store", progress: Progress, file: BinaryIO, **options: Any) -> Output:
    """Register the judge in FILE, which `samepage judges export` wrote."""
    from alignment.judge_management.export_and_import import import_judge
    from alignment.judges.file import MAX_BYTES
    from alignment.store import registry

    before = registry.live_versions(store)
    judge = import_judge(store, file.read(MAX_BYTES + 1), **options)
    return _registered(store, judge.require_live(), "Imported", before.get(judge.name))


@judges.command("try")
@click.argument("name")
@click.option("--trace", "trace_id", metavar="ID", help="Default: the newest one that it can read.")
@with_store()
def try_(store: "Store", progress: Progress, name: str, trace_id: str | None) -> Output:
    """Run judge NAME on one trace, and store nothing."""
    from alignment.judging.judges import find_judge
    from alignment.judging.trying import try_judge

    trial = try_judge(store, find_judge(store, name), trace_id, progress)
    case, verdict = trial.case, trial.verdict
    data = {"trace_id": case.trace_id, "value": verdict.value, "rationale": verdict.rationale}
    return Output(data, f"{case.trace_id}: {verdict.value}\n{verdict.rationale}")


@judges.command()
@click.argument("name", required=False)
@click.option("--undo", is_flag=True, help="Bring NAME back.")
@with_store()
def archive(store: "Store", progress: Progress, name: str | None, undo: bool) -> Output:
    """Take judge NAME off Home and the lists, and stop its monitor. With no NAME, list the archive."""
    from alignment.judge_management import archive

    if undo and not name:
        raise click.UsageError("Name the judge to bring back.")
    if name:
        (archive.unarchive_judge if undo else archive.archive_judge)(store, name)
    archived, deleted = archive.archived_names(store), archive.deleted_names(store)
    lines = [f"Archived: {each}" for each in archived] + [f"Deleted in MLflow: {each}" for each in deleted]
    return Output({"archived": archived, "deleted": deleted}, "\n".join(lines) or "No judge is archived.")
