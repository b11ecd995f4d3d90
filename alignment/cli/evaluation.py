"""`samepage dataset`, `evaluate`, `runs`, `compare` and `gate`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from alignment.cli.common import FILE, Output, cap_options, fields_of, main, with_store
from alignment.domain.dataset import Dataset, Merge, RecordKind, differences
from alignment.errors import SamepageError
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.store.connection import Store

_SHOWN = 10
_preview_option = click.option("--preview", is_flag=True, help="Show what would change, and change nothing.")


@main.group(invoke_without_command=True)
@with_store()
def dataset(store: "Store", progress: Progress) -> Output:
    """List the datasets; or fill one, or write it to a file."""
    from alignment.evaluation.datasets import dataset_names, load_dataset

    found = [_described(load_dataset(store, name)) for name in dataset_names(store)]
    lines = [each.text for each in found] or ["No dataset yet. `samepage dataset --help` lists the ways."]
    return Output({"datasets": [each.data for each in found]}, "\n".join(lines))


@dataset.command()
@click.argument("name")
@click.option("--session", metavar="NAME", help="A labeling session. Default: every expectation here.")
@click.option("--overwrite", is_flag=True, help="Also undo later corrections and removals.")
@_preview_option
@with_store()
def sync(store: "Store", progress: Progress, name: str, preview: bool, **options: Any) -> Output:
    """Merge the expectations that experts wrote into the dataset NAME."""
    from alignment.evaluation.datasets import sync_dataset

    return _merged(sync_dataset(store, name, preview=preview, **options), preview)


@dataset.command()
@click.argument("name")
@click.argument("trace_id")
@click.option(
    "--kind",
    type=click.Choice([kind.value for kind in RecordKind]),
    help="Default: known_failure for a new record; one that is there keeps its own.",
)
@with_store()
def add(store: "Store", progress: Progress, name: str, trace_id: str, kind: str | None) -> Output:
    """Make a trace a test case in the dataset NAME, by default as a known failure."""
    from alignment.evaluation.datasets import add_to_dataset

    return _merged(add_to_dataset(store, name, trace_id, kind), preview=False)


@dataset.command("import")
@click.argument("file", type=FILE)
@click.option("--name", help="Default: the file's name.")
@_preview_option
@with_store(create=True)
def import_(store: "Store", progress: Progress, file: Path, name: str | None, preview: bool) -> Output:
    """Merge the records of a .jsonl FILE into a dataset."""
    from alignment.evaluation.datasets import import_dataset

    return _merged(import_dataset(store, file, name, preview=preview), preview)


@dataset.command()
@click.argument("name")
@click.argument("file", type=FILE)
@with_store()
def export(store: "Store", progress: Progress, name: str, file: Path) -> Output:
    """Write the dataset NAME to a .jsonl FILE, for your repository."""
    from alignment.evaluation.datasets import export_dataset

    return _described(export_dataset(store, name, file))


@dataset.command()
@click.argument("name")
@with_store()
def delete(store: "Store", progress: Progress, name: str) -> Output:
    """Delete the dataset NAME and its thresholds. Its runs and traces stay."""
    from alignment.evaluation.datasets import delete_dataset

    found = _described(delete_dataset(store, name))
    return Output(found.data, f"Deleted {name}.")


@dataset.command()
@click.argument("name")
@click.argument("file", type=FILE, required=False)
@with_store()
def thresholds(store: "Store", progress: Progress, name: str, file: Path | None) -> Output:
    """Print the gate's thresholds for the dataset NAME, or first store those of a TOML FILE."""
    from alignment.evaluation.datasets import load_dataset
    from alignment.evaluation.thresholds import load_thresholds, save_thresholds

    if file:
        save_thresholds(store, load_dataset(store, name).name, file.read_bytes())
    text = load_thresholds(store, name)
    return Output({"thresholds": text}, text.rstrip())


@main.command()
@click.argument("dataset_name", metavar="[DATASET]", required=False)
@click.option("--file", type=FILE, help="Take the records from a dataset's file.")
@click.option("--traces", type=int, metavar="N", help="Take the newest N traces.")
@click.option("--filter", "narrow", default="", help="An MLflow filter on those traces.")
@click.option(
    "--app",
    help="Run this again: FILE.py:FUNCTION, MODULE:FUNCTION, endpoints:/NAME, apps:/NAME or MODEL@URL.",
)
@click.option("--stored", is_flag=True, help="Score the stored answers as they are.")
@click.option("--check", "checks", multiple=True, metavar="NAME[=SETTING]", help="A ready-made check.")
@click.option("--judge", "judges", multiple=True, metavar="NAME", help="A judge's live version.")
@click.option("--scorers", metavar="MODULE", help="A module or .py file of your own scorers.")
@click.option("--name", default="", help="The run's name. Default: the app's.")
@click.option("--concurrency", type=int, default=8, show_default=True, help="Calls of the app at once.")
@click.option(
    "--resume/--no-resume",
    default=None,
    help="Reuse the app's answers from its last run on this data, if that did not finish.",
)
@click.option("--dry-run", is_flag=True, help="Check everything, and call nothing.")
@with_store(create=True, resume="The answers paid for so far are kept. Run it again with --resume to go on.")
@cap_options
def evaluate(
    store: "Store",
    progress: Progress,
    dataset_name: str | None,
    file: Path | None,
    traces: int | None,
    narrow: str,
    scorers: str | None,
    name: str,
    concurrency: int,
    dry_run: bool,
    **choices: Any,
) -> Output:
    """Score the app on a DATASET, a file or traces, as one run."""
    from alignment.evaluation import summary
    from alignment.evaluation.own_scorers import load_scorers
    from alignment.evaluation.plan import Traces, plan_evaluation
    from alignment.evaluation.running import run_plan
    from alignment.store.evaluations import usage_of

    given = [
        each for each in (dataset_name, file, None if traces is None else Traces(traces, narrow)) if each
    ]
    if len(given) != 1 or (narrow and traces is None):
        raise SamepageError("Give one of a dataset's name, --file or --traces. Only --traces takes --filter.")
    with redirect_stdout(sys.stderr):  # What the user's code prints must not spoil --json.
        plan = plan_evaluation(store, given[0], scorers=load_scorers(scorers) if scorers else (), **choices)
        preamble = "\n".join([plan.summary, *plan.notes])
        planned = {"records": len(plan.dataset.records), "version": plan.dataset.version, "notes": plan.notes}
        if dry_run:
            return Output(planned, preamble)
        click.echo(preamble, err=True)
        found = run_plan(store, plan, name, concurrency, progress)
    scores = {}
    lines = [summary.headline(found)]
    for figure in summary.figures(found):
        column, standing = figure.column, summary.validation(store, figure.column)
        shown = fields_of(figure, "estimate", "n", "errors", "not_counted")
        scores[column.name] = {**shown, "validation": standing or None}
        asides = [f"{figure.errors:,} errors" * bool(figure.errors), standing]
        lines.append(f"  {column.name}: {'; '.join(filter(None, [figure.text, *asides]))}")
    errors = [error for row in found.rows for error in (row.error, *(s.error for s in row.scores.values()))]
    if first := next(filter(None, errors), None):
        lines.append(f"The first error: {first}")
    usage = usage_of(store, found.run.run_id)
    lines += [f"The judges used {usage}."] * bool(plan.judges)
    data = {
        "run_id": found.run.run_id,
        **planned,
        "scorers": scores,
        "app_errors": sum(bool(row.error) for row in found.rows),
        "p95_seconds": summary.p95_seconds(found),
        "cost": summary.mean_cost(found),
        "usage": usage,
    }
    return Output(
        data, "\n".join([*lines, f"Run {found.run.run_id}, on version {found.run.version} of the data."])
    )


@main.command()
@with_store()
def runs(store: "Store", progress: Progress) -> Output:
    """List the evaluations, the newest first."""
    from alignment.stats.wording import moment
    from alignment.store.evaluations import evaluation_runs

    found = evaluation_runs(store)
    lines = [f"{r.run_id}  {moment(r.time_ms)}  {r.name}  {r.dataset} {r.version}".rstrip() for r in found]
    return Output({"runs": found}, "\n".join(lines) or "No evaluation yet. `samepage evaluate` makes one.")


@main.command()
@click.argument("run_a")
@click.argument("run_b")
@click.option(
    "--lower-is-better", multiple=True, metavar="SCORER", help="Such as a time or a count of faults."
)
@with_store()
def compare(
    store: "Store", progress: Progress, run_a: str, run_b: str, lower_is_better: tuple[str, ...]
) -> Output:
    """Show what improved and regressed from RUN_A to RUN_B. Each is a run's id or name."""
    from alignment.evaluation.comparing import compare_runs
    from alignment.evaluation.summary import diagnoses, validation

    found = compare_runs(store, run_a, run_b, lower_is_better=lower_is_better)
    scorers = {}
    lines = [found.headline]
    for name, change in found.changes.items():
        rows = [new for _, new in change.regressed]
        stages = diagnoses(store, found.after, rows, [name])
        standing = validation(store, change.column)
        scorers[name] = {
            "improved": len(change.improved),
            "regressed": len(change.regressed),
            **fields_of(change, "finding", "difference", "why_not_ranked"),
            "n": change.after.n,
            "before": change.before.estimate,
            "after": change.after.estimate,
            "noise_floor": change.floor,
            "validation": standing or None,
            "regressions": [
                {"trace_id": row.trace_id, "request": row.request, "diagnosis": stages[row.trace_id]}
                for row in rows
            ],
        }
        asides = [standing, f"noise floor {change.noise_text}" * bool(change.noise_text)]
        rates = f"{change.before.text} → {change.after.text}"
        outcome = "not ranked" if change.why_not_ranked else f"{change.finding}, {change.difference_text}"
        lines.append(f"{name}: {rates}; {'; '.join(filter(None, [outcome, *asides]))}")
        if change.why_not_ranked not in (None, found.why_not_ranked):
            lines.append(f"  {change.why_not_ranked}")
        lines.append(f"  {len(change.improved):,} improved, {len(rows):,} regressed")
        lines += [
            f"  - {row.request} [{stages[row.trace_id].stage}] {stages[row.trace_id].reason}"
            for row in rows[:_SHOWN]
        ]
    data = {"scorers": scorers, "paired": len(found.pairs), "new_app_errors": len(found.broken)}
    return Output({**data, "why_not_ranked": found.why_not_ranked}, "\n".join(lines))


@main.command()
@click.argument("candidates", metavar="[THRESHOLDS] RUN...", nargs=-1, required=True)
@click.option("--baseline", metavar="RUN", help="The run that max_regressed counts from.")
@click.option("--summary", type=FILE, help="Also add the Markdown to the end of this file.")
@with_store()
def gate(
    store: "Store",
    progress: Progress,
    candidates: tuple[str, ...],
    baseline: str | None,
    summary: Path | None,
) -> Output:
    """Hold each RUN against a TOML file of THRESHOLDS, or else those stored with its dataset.

    The status is 1 unless a run meets them all.
    """
    from alignment.evaluation import gate as workflow
    from alignment.ui.evaluation.gate_summary import gate_markdown

    first, *rest = candidates
    is_file = first.lower().endswith(".toml") or (rest and Path(first).exists() and not Path(first).is_dir())
    decision = workflow.gate(
        store, first if is_file else None, rest if is_file else candidates, baseline=baseline
    )
    markdown = gate_markdown(decision)
    if summary:
        with summary.open("a", encoding="utf-8") as file:
            file.write(markdown)
    data = {
        **fields_of(decision, "passed", "headline", "unchecked_judges"),
        "winner": decision.winner and decision.winner.evaluation.run.run_id,
        "candidates": [
            {
                "run_id": each.evaluation.run.run_id,
                "name": each.name,
                "eliminated_by": each.why_it_fell,
                "objective": each.objective,
                "thresholds": [{**vars(hurdle), "met": hurdle.met} for hurdle in each.hurdles],
            }
            for each in decision.contenders
        ],
    }
    return Output(data, markdown, 0 if decision.passed else 1)


def _described(found: Dataset) -> Output:
    missing = ", ".join(kind.caption.lower() for kind in found.missing_kinds)
    return Output(
        {"name": found.name, "records": len(found.records), "version": found.version, "kinds": found.kinds},
        f"{found.name}: {len(found.records):,} records, version {found.version}"
        + f"; missing kinds: {missing}" * bool(missing),
    )


def _merged(merge: Merge, preview: bool) -> Output:
    lines = [f"{'Preview: ' * preview}{merge.summary}."]
    lines += [f"  + {new.title} {new.expectations!s:.120}" for new in merge.added]
    for old, new in merge.changed:
        lines.append(f"  ~ {old.title}")
        lines += [f"      {part}: {before!r} → {after!r}" for part, before, after in differences(old, new)]
    if not preview and len(merge.writes) > _SHOWN:
        del lines[1:]
    if merge.held_back:
        lines.append(
            f"Left alone, as corrected or removed since: {merge.held_back:,}. --overwrite takes them too."
        )
    counts = {"added": len(merge.added), "changed": len(merge.changed)}
    return Output(counts | fields_of(merge, "untouched", "held_back"), "\n".join(lines))
