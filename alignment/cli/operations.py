"""`samepage copy`, `samepage note` and `samepage doctor`."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from alignment.cli.common import (
    Output,
    ProgressBars,
    json_option,
    main,
    show,
    store_options,
    with_store,
)
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.store.connection import Store


@main.command()
@click.option("--to", required=True, metavar="URI", help="The tracking URI of the store to copy to.")
@click.option("--to-experiment", metavar="NAME", help="Its name there. Default: the same.")
@with_store(resume="What was copied so far is kept. Run the same command again to go on.")
def copy(store: "Store", progress: Progress, to: str, to_experiment: str | None) -> Output:
    """Copy the experiment, whole, to another store. Run it again to resume, or to add what is new."""
    from alignment.operations.copying import copy_experiment

    copied = copy_experiment(store, to, to_experiment, progress=progress)
    data = {key: value for key, value in vars(copied).items() if key != "target"}
    place = {"experiment": copied.target.experiment_name, "experiment_id": copied.target.experiment_id}
    return Output({**place, **data}, copied.summary, status=0 if copied.is_whole else 1)


@main.command()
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


@main.command()
@click.option("--call-models", is_flag=True, help="Have each judge answer on one trace. This may cost money.")
@store_options
@json_option
def doctor(as_json: bool, **options: Any) -> None:
    """Check the store, permissions, models and versions, and say how to mend what is broken."""
    from alignment.operations import doctor

    with closing(ProgressBars()) as progress:
        checks = doctor.doctor(**options, progress=progress)
    is_broken = any(check.status is doctor.DoctorStatus.BROKEN for check in checks)
    lines = [f"{check.status:8} {check.name}: {check.found} {check.mend}".rstrip() for check in checks]
    show(Output({"ok": not is_broken, "checks": checks}, "\n".join(lines), int(is_broken)), as_json)
