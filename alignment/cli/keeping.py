"""`samepage copy`, `samepage note` and `samepage judges archive`: keeping an experiment over the weeks."""

from typing import TYPE_CHECKING

import click

from alignment.cli.common import Output, with_store
from alignment.cli.judges import judges
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.store.connection import Store


@click.command()
@click.option("--to", required=True, metavar="URI", help="The tracking URI of the store to copy to.")
@click.option("--to-experiment", metavar="NAME", help="Its name there. Default: the same.")
@with_store()
def copy(store: "Store", progress: Progress, to: str, to_experiment: str | None) -> Output:
    """Copy the experiment, whole, to another store. Run it again to resume, or to add what is new."""
    from alignment.operations.copying import copy_experiment

    copied = copy_experiment(store, to, to_experiment, progress=progress)
    data = {key: value for key, value in vars(copied).items() if key != "target"}
    place = {"experiment": copied.target.experiment_name, "experiment_id": copied.target.experiment_id}
    return Output({**place, **data}, copied.summary, status=0 if copied.is_whole else 1)


@click.command()
@click.option("--send", is_flag=True, help="Post it to SAMEPAGE_WEBHOOK now.")
@click.option(
    "--weekly/--no-weekly", default=None, help="Have a running app post it every week, or stop that."
)
@with_store()
def note(store: "Store", progress: Progress, send: bool, weekly: bool | None) -> Output:
    """Show the weekly note: what is new since the last meeting, and what is waiting for each expert."""
    from alignment.overview import weekly_note
    from alignment.stats.wording import moment

    if send and weekly:
        raise click.UsageError("With --weekly the app posts the first note at once, so leave out --send.")
    if weekly is not None:
        weekly_note.set_weekly_note(store, weekly)
    written = weekly_note.send_note(store) if send else weekly_note.weekly_note(store)
    next_ms = weekly_note.next_note_ms(store)
    state = "It was sent." if send else f"The app sends the next on {moment(next_ms)}." if next_ms else ""
    data = {"text": written.text, "waiting": written.waiting, "sent": send, "next_ms": next_ms}
    return Output(data, f"{written.text}\n\n{state}".strip())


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


COMMANDS = (copy, note)
