"""The commands that review a judge and decide on a candidate."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from alignment.cli.common import (
    FILE,
    VERDICTS_KEPT,
    Output,
    cap_options,
    fields_of,
    main,
    together,
    with_store,
)
from alignment.errors import SamepageError
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.judges.usage import Cap
    from alignment.store.connection import Store

_source = click.option(
    "--source", metavar="NAME", help="Whose verdicts: a version, as v2, or a recorded judge."
)
_against = click.option("--against", metavar="NAME", help="An earlier source to compare with.")
_decision = together(
    click.argument("run_id"),
    click.option("--by", metavar="NAME", help="Who decided. Default: your account's name."),
    click.option("--why", default="", metavar="TEXT", help="The reason."),
    with_store(),
)


@main.command()
@click.argument("judge")
@click.option("--epsilon", type=float, default=0.2, show_default=True, help="The alt-test's head start.")
@_source
@_against
@click.option("--no-score", is_flag=True, help="Call no model: count traces without a verdict as missing.")
@click.option(
    "--min-kappa", type=float, metavar="K", help="Exit with 1 unless the held-out kappa is at least K."
)
@with_store(resume=VERDICTS_KEPT)
@cap_options
def agreement(
    store: "Store",
    progress: Progress,
    judge: str,
    epsilon: float,
    no_score: bool,
    min_kappa: float | None,
    **options: Any,
) -> Output:
    """Measure JUDGE on all labelled traces that it was not taught."""
    from alignment.review import caveats
    from alignment.review.figures import agreement as measured
    from alignment.review.min_kappa import check_kappa
    from alignment.stats import wording

    if not 0 <= epsilon <= 1:
        raise SamepageError(f"Epsilon must be between 0 and 1, not {epsilon}.")
    if min_kappa is not None and not -1 <= min_kappa <= 1:
        raise SamepageError(f"The least kappa must be between -1 and 1, not {min_kappa}.")
    figures = measured(store, judge, **options, score=not no_score, progress=progress)
    review = figures.review
    test, found = figures.alt_test(epsilon), figures.comparison
    notes = [*review.remarks, *caveats.alerts(figures), *caveats.caveats(figures)]
    data = {
        **(vars(figures.judges[-1]) if figures.judges else {"n": 0, "accuracy": None, "kappa": None}),
        "alpha": figures.raters.alpha,
        "shared": figures.raters.n,
        **fields_of(figures, "rater_pairs", "missing", "doubt", "headline"),
        "alt_test": test,
        **fields_of(review, "source", "other_sources"),
        "unresolved": len(figures.tied),
        "taught": len(review.uncounted),
        "model_labelled": figures.is_model_labelled,
        "notes": notes,
    }
    if found:
        data |= {"against": found.original, **fields_of(found, "kappa_gain", "finding", "no_worse")}
    lines = []
    if figures.counted:
        lines += [caveats.baseline_sentence(figures), wording.raters_sentence(figures.raters, review.noun)]
        lines += [caveats.tolerance_sentence(figures)] if figures.scale.negatives else []
        lines += [caveats.stand_in_sentence(figures, test)] if test else []
    text = "\n  ".join([figures.headline, *lines, *notes])
    if min_kappa is None:
        return Output(data, text)
    check = check_kappa(figures, min_kappa)
    return Output({**data, "min_kappa": check}, f"{text}\n{check.sentence}", status=int(not check.passed))


@main.command()
@click.argument("judge")
@click.option("--output", "-o", type=FILE, help="The HTML file. Default: JUDGE-report.html.")
@click.option(
    "--rows",
    type=FILE,
    help="Also write the rows behind it, as .csv or .xlsx. Later edits then need fresh labels.",
)
@click.option("--figures-only", is_flag=True, help="Leave out all trace text.")
@click.option("--run", "run_id", metavar="RUN_ID", help="Report on this alignment.")
@click.option("--meeting", "meeting_id", metavar="RUN_ID", help="Report on this meeting, as it stood.")
@_source
@_against
@with_store()
def report(store: "Store", progress: Progress, judge: str, output: Path | None, **options: Any) -> Output:
    """Write one HTML file on JUDGE, from stored verdicts. By default on what Agreement opens on."""
    from alignment.ui.review import report_file

    progress("Reading labels", 0, 0)
    done = report_file.report(store, judge, output, **options)
    written = " and ".join(str(path) for path in (done.path, done.rows) if path)
    return Output(done, f"{done.headline}\nWrote {written}.")


@main.command()
@click.argument("judge")
@click.option("--runs", "repeats", type=int, default=3, show_default=True, help="How often to ask.")
@with_store()
@cap_options
def noise(store: "Store", progress: Progress, judge: str, repeats: int, cap: "Cap") -> Output:
    """Ask JUDGE the same held-out traces several times. Findings then heed its noise."""
    from alignment.judging.noise import measure_noise
    from alignment.stats.wording import noise_sentence

    found = measure_noise(store, judge, repeats=repeats, cap=cap, progress=progress)
    errors = f" Left out for errors: {found.errors:,}." * bool(found.errors)
    data = {**vars(found.noise), "version": found.version, "errors": found.errors}
    return Output(data, noise_sentence(found.noise, found.noun) + errors)


@main.command()
@click.argument("judge")
@click.argument("rate", type=float)
@with_store()
def tolerate(store: "Store", progress: Progress, judge: str, rate: float) -> Output:
    """Set the share of failures that JUDGE may pass, such as 0.1."""
    from alignment.aligning.tolerances import set_tolerable_rate
    from alignment.judging.judges import find_judge

    set_tolerable_rate(store, find_judge(store, judge).name, rate)
    return Output({"tolerable": rate}, f"'{judge}' may pass up to {100 * rate:g}% of failures.")


@main.command()
@_decision
def adopt(store: "Store", progress: Progress, run_id: str, by: str | None, why: str) -> Output:
    """Register the candidate of alignment RUN_ID as the judge's live version."""
    from alignment.review import adopting

    version = adopting.adopt(store, run_id, by=by, why=why)
    return Output({"version": version}, f"Adopted as version {version}.")


@main.command()
@click.option("--label-more", is_flag=True, help="Put the decision off until there are more labels.")
@_decision
def reject(store: "Store", progress: Progress, run_id: str, label_more: bool, **decided: Any) -> Output:
    """Record that the candidate of alignment RUN_ID is not adopted."""
    from alignment.review.adopting import decline
    from alignment.review.minutes import CAPTIONS, Act

    minute = decline(store, run_id, Act.LABEL_MORE if label_more else Act.REJECT, **decided)
    hint = f" To hand the experts the traces that tell most: samepage settle {run_id}" * label_more
    return Output({"decision": minute.act, "by": minute.by}, f"{CAPTIONS[minute.act]}.{hint}")


@main.command("roll-back")
@_decision
def roll_back(store: "Store", progress: Progress, run_id: str, by: str | None, why: str) -> Output:
    """Undo the adoption of alignment RUN_ID, by registering the earlier judge again."""
    from alignment.review import adopting

    version = adopting.roll_back(store, run_id, by=by, why=why)
    return Output({"version": version}, f"The earlier judge is live again, as version {version}.")
