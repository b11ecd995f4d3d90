"""`samepage pairs`: ask experts which of two replies is better, and read the win rate."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from alignment.cli.common import FILE, Output, main, with_store
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.pairs.win_rate import WinRate
    from alignment.store.connection import Store


def _text(found: "WinRate") -> str:
    from alignment.stats.wording import share

    judges = (
        f"  {each.judge} favoured the experts' reply on {share(each.same)}; "
        f"the other on {each.other:,}, and neither on {each.neither:,}."
        for each in found.judges
    )
    state = " Experts get the rest on the Label screen." * (found.is_open and found.voted < found.pairs)
    return "\n".join([f"{found.name}: {found.headline}", f"  {found.detail}{state}", *judges])


@main.group(invoke_without_command=True)
@with_store()
def pairs(store: "Store", progress: Progress) -> Output:
    """List the comparisons of two replies, each with its win rate; or work on one."""
    from alignment.pairs.comparisons import comparison_records
    from alignment.pairs.win_rate import win_rate

    found = [win_rate(store, name) for name in comparison_records(store)]
    text = "\n\n".join(map(_text, found)) or "No comparison yet. See `samepage pairs start --help`."
    return Output({"comparisons": found}, text)


@pairs.command()
@click.argument("name", required=False)
@click.option("--runs", nargs=2, metavar="RUN RUN", help="Two evaluation runs, by id or name.")
@click.option("--versions", nargs=2, metavar="OLD NEW", help="Two values of the traces' app_version.")
@click.option("--file", "path", type=click.Path(dir_okay=False), help="Two replies a row, and any votes.")
@click.option("--limit", default=200, show_default=True, help="The most pairs to ask about, drawn at random.")
@click.option("--request", metavar="COLUMN", help="The file's column of requests.")
@click.option("--reply", "replies", metavar="COLUMN", multiple=True, help="Twice: reply a, then reply b.")
@click.option("--vote", metavar="COLUMN", help="People's votes: a, b or tie.")
@click.option("--verdict", "verdicts", metavar="COLUMN", multiple=True, help="A judge's a, b or tie.")
@click.option("--rater", metavar="NAME", help="Who gave the votes, where the file does not say.")
@with_store(create=True)
def start(
    store: "Store",
    progress: Progress,
    name: str | None,
    runs: tuple[str, str] | None,
    versions: tuple[str, str] | None,
    path: str | None,
    limit: int,
    **columns: Any,
) -> Output:
    """Put pairs of replies before the experts, blind, as the comparison NAME."""
    from alignment.pairs.asking import start_pairs
    from alignment.pairs.pair_files import PairFile

    if not path and any(columns.values()):
        raise click.UsageError("Columns and --rater go with --file.")
    file = PairFile(path, **columns) if path else None
    found = start_pairs(
        store, name, runs=runs or (), versions=versions or (), file=file, limit=limit, progress=progress
    )
    return Output(found, _text(found))


@pairs.command()
@click.argument("name")
@with_store()
def show(store: "Store", progress: Progress, name: str) -> Output:
    """Show the win rate of the comparison NAME, and how often each judge sided with the experts."""
    from alignment.pairs.win_rate import win_rate

    found = win_rate(store, name)
    return Output(found, _text(found))


@pairs.command()
@click.argument("name")
@click.argument("path", type=FILE)
@with_store()
def export(store: "Store", progress: Progress, name: str, path: Path) -> Output:
    """Write the pairs and votes of NAME to a .csv, .xlsx or .jsonl file, which `start --file` reads."""
    from alignment.pairs.pair_files import export_pairs
    from alignment.stats.wording import counted

    rows = export_pairs(store, name, path)
    return Output({"path": str(path), "rows": rows}, f"Wrote {counted(rows, 'row')} to {path}.")


@pairs.command()
@click.argument("name")
@with_store()
def close(store: "Store", progress: Progress, name: str) -> Output:
    """Hand out no more pairs of the comparison NAME. Its votes stay."""
    from alignment.pairs.asking import close_pairs

    close_pairs(store, name)
    return Output({"closed": name}, f"Closed '{name}'.")
