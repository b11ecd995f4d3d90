"""`samepage score` and `samepage readiness`."""

from collections import Counter
from typing import TYPE_CHECKING

import click

from alignment.cli.aligning import forecast_output, paid
from alignment.cli.common import Output, fields_of, main, with_store
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.judges.usage import Cap
    from alignment.store.connection import Store


@main.command()
@click.argument("judge")
@click.option("--all", "all_traces", is_flag=True, help="Score every trace, not only the labelled ones.")
@click.option("--retry-errors", is_flag=True, help="Also send traces that were too long for the model.")
@paid
def score(store: "Store", progress: Progress, judge: str, cap: "Cap", dry_run: bool, **which: bool) -> Output:
    """Run the live version of JUDGE and store its verdicts."""
    from alignment.aligning.forecasting import forecast_score
    from alignment.errors import SamepageError
    from alignment.judging import scoring

    if dry_run:
        return forecast_output(forecast_score(store, judge, **which), cap)
    result = scoring.score(store, judge, **which, cap=cap, progress=progress)
    causes = dict(Counter(result.errors.values()).most_common(5))
    if causes and not result.verdicts:
        raise SamepageError(
            f"None of the {len(result.errors):,} traces could be scored. {next(iter(causes))}"
        )
    counts = {"scored": result.scored, "reused": result.reused, "errors": len(result.errors)}
    lines = [", ".join(f"{count:,} {name}" for name, count in counts.items())]
    lines += [f"  {count:,} × {cause}" for cause, count in causes.items()]
    lines.append(f"Used {result.usage}.")
    return Output({**counts, "causes": causes, "usage": result.usage}, "\n".join(lines))


@main.command()
@click.argument("judge")
@click.option("--copy-from", metavar="NAME", help="First copy the ignored labels under NAME to the judge.")
@with_store()
def readiness(store: "Store", progress: Progress, judge: str, copy_from: str | None) -> Output:
    """Check whether the labels are enough to align JUDGE."""
    from alignment.aligning import readiness as workflow

    copied = workflow.copy_labels(store, judge, copy_from) if copy_from else 0
    found = workflow.readiness(store, judge)
    data = {
        **fields_of(found, "ready", "counts", "unresolved", "checks"),
        "problems": [f"{problem.finding} {problem.advice}" for problem in found.problems],
        "teach": len(found.evidence.teach),
        "held_out": len(found.evidence.held_out),
        "model_labelled": found.evidence.is_model_labelled,
        "copied": copied,
        "budget": {**vars(found.budget), "labels": found.budget.labels},
        "held_out_shares": found.shares[1],
    }
    counts = ", ".join(f"{value}: {count:,}" for value, count in found.counts.items())
    lines = [f"Copied {copied:,} labels."] * bool(copy_from) + [found.headline, f"Consensus: {counts}"]
    lines += [f"  {problem.status}: {problem.finding} {problem.advice}" for problem in found.problems]
    lines += [found.budget.sentence, *(f"  {n}. {step}" for n, step in enumerate(found.budget.steps, 1))]
    return Output(data, "\n".join(lines))
