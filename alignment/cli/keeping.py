"""`samepage copy`: an experiment, whole, in another store."""

from typing import TYPE_CHECKING

import click

from alignment.cli.common import Output, with_store
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.store.connection import Store


@click.command()
@click.option("--to", required=True, metavar="URI", help="The tracking URI of the store to copy to.")
@click.option("--to-experiment", metavar="NAME", help="Its name there. Default: the same.")
@with_store()
def copy(store: "Store", progress: Progress, to: str, to_experiment: str | None) -> Output:
    """Copy the experiment, whole, to another store. Run it again to resume, or to add what is new."""
    from alignment.workflows.copying import copy_experiment

    copied = copy_experiment(store, to, to_experiment, progress=progress)
    data = {key: value for key, value in vars(copied).items() if key != "target"}
    place = {"experiment": copied.target.experiment_name, "experiment_id": copied.target.experiment_id}
    return Output({**place, **data}, copied.summary, status=0 if copied.is_whole else 1)


COMMANDS = (copy,)
