"""Commands that bring data in and take it out."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from alignment.cli.common import FILE, Decorator, Output, main, together, with_store
from alignment.files.roles import Role, Use
from alignment.files.table import quoted_names
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.store.connection import Store

Pairs = list[tuple[str, str]]

_PLAIN_ROLES = {
    "context": (Role.CONTEXT, "Retrieved passages."),
    "expectation": (Role.EXPECTATION, "What a good reply holds."),
    "rater-column": (Role.RATER, "Who gave the row's label."),
    "group": (Role.GROUP, "Rows that share it are never split between teach and held-out."),
    "conversation": (Role.CONVERSATION, "The id of the conversation."),
    "tag": (Role.TAG, "Something to filter and slice by."),
    "id": (Role.ID, "The record's own id."),
    "trace-id": (Role.TRACE_ID, "The stored trace that the row is about."),
}


def _pairs(_: click.Context, option: click.Option, texts: tuple[str, ...]) -> Pairs:
    if wrong := [text for text in texts if not text.partition("=")[0].strip() or "=" not in text]:
        raise click.BadParameter(f"'{wrong[0]}' is not of the form {option.metavar}.")
    return [(name.strip(), value) for name, _, value in (text.partition("=") for text in texts)]


def _pair_option(name: str, metavar: str, help_text: str) -> Decorator:
    return click.option(f"--{name}", multiple=True, metavar=metavar, callback=_pairs, help=help_text)


_role_options = together(
    *(
        click.option(f"--{flag}", f"{role}_columns", multiple=True, metavar="COL", help=help_text)
        for flag, (role, help_text) in _PLAIN_ROLES.items()
    )
)


@main.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--input", "inputs", multiple=True, metavar="COL", help="The request. Repeat it for several.")
@click.option("--output", metavar="COL", help="The reply.")
@_pair_option("label", "JUDGE=COL", "People's labels. Several columns for one judge are several raters.")
@_pair_option("final", "JUDGE=COL", "The settled label, which outranks the raters'.")
@_pair_option("verdict", "JUDGE=COL", "A judge's recorded verdicts.")
@click.option("--rater", metavar="NAME", help="Who gave the labels, where the file does not say.")
@click.option("--rationale", multiple=True, metavar="[LABEL_COL=]COL", help="The reasons for a label.")
@_role_options
@click.option(
    "--ignore", multiple=True, metavar="COL", help="Leave out a column that its name would bring in."
)
@_pair_option("value", "OLD=NEW", "Read the answer OLD as NEW. An empty NEW leaves it out.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option("--existing", is_flag=True, help="Make no traces: label those with the same request and reply.")
@click.option("--correction", is_flag=True, help="Let labels with no named rater replace an earlier file's.")
@with_store(create=True, resume="What was imported so far is kept. Run the same command again to go on.")
def import_command(
    store: "Store",
    progress: Progress,
    file: Path,
    label: Pairs,
    final: Pairs,
    verdict: Pairs,
    rationale: tuple[str, ...],
    value: Pairs,
    **options: Any,
) -> Output:
    """Add traces, labels and verdicts from CSV, TSV, Excel, Parquet, JSON or JSON Lines.

    COL is a column's name, or a path such as `passage.text`. Columns that you do not name are used if their
    names are clear, such as `question`, `response` and `context`. Importing a file again adds nothing.
    """
    from alignment.data.importing import import_file

    answers = {Role.LABEL: label, Role.FINAL: final, Role.VERDICT: verdict}
    uses = [
        *(Use(column, role, judge) for role, pairs in answers.items() for judge, column in pairs),
        *(Use(column, Role.RATIONALE, of) for of, _, column in (text.rpartition("=") for text in rationale)),
    ]
    for role, _ in _PLAIN_ROLES.values():
        uses += [Use(column, role) for column in options.pop(f"{role}_columns")]
    done = import_file(store, file, uses=uses, values=dict(value), progress=progress, **options)
    lines = []
    if done.other_sheets:
        lines.append(
            f"Read the sheet '{done.sheet}'. --sheet reads another: {quoted_names(done.other_sheets)}."
        )
    lines += [done.summary, *(f"'{name}' takes {answers}." for name, answers in done.judges.items())]
    if done.unused_columns:
        lines.append(f"Columns left out: {quoted_names(done.unused_columns)}.")
        if not (done.judges or done.labels):
            lines.append("To bring in labels, run it again with --label JUDGE=COL.")
    return Output(done, "\n".join(lines))


@main.command("undo-import")
@click.argument("run_id", required=False)
@with_store()
def undo_command(store: "Store", progress: Progress, run_id: str | None) -> Output:
    """Remove what an import added, by default the latest one. Traces that later work rests on stay."""
    from alignment.data.undoing import undo_import

    undone = undo_import(store, run_id, progress)
    return Output(undone, undone.summary)


@main.command("export")
@click.argument("file", type=FILE)
@click.option("--judge", metavar="NAME", help="Only the traces with labels or verdicts for this judge.")
@click.option(
    "--held-out",
    is_flag=True,
    help="Show held-out verdicts in JSON Lines too. Later edits then need fresh held-out labels.",
)
@with_store()
def export_command(store: "Store", progress: Progress, file: Path, **options: Any) -> Output:
    """Write traces, labels, consensus and verdicts to a .xlsx, .csv or .jsonl FILE.

    A spreadsheet has one row for each trace, and shows held-out verdicts, so later edits need fresh held-out
    labels. JSON Lines keeps everything, with those verdicts sealed. Each can be imported.
    """
    from alignment.data.exporting import export

    done = export(store, file, progress=progress, **options)
    return Output(done, done.summary)
