"""Aligning, and the owner's controls over it: the prompt, trying several, and the learning curve."""

import shlex
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TextIO

import click

from alignment.cli.common import VERDICTS_KEPT, Output, cap_options, fields_of, main, together, with_store
from alignment.errors import SamepageError
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.aligning.alignments import Alignment
    from alignment.aligning.teach_comparison import TeachComparison
    from alignment.judges.usage import Cap, Usage
    from alignment.store.connection import Store

_run = click.option(
    "--run",
    "run_id",
    metavar="RUN_ID",
    help="This alignment's candidate, or this draft. Default: the live one.",
)
_OPTIMIZERS = "guidelines (default), memalign, gepa or simba; head for the embedded model."
_optimizer = click.option("--optimizer", metavar="NAME", help=_OPTIMIZERS)
_helper_models = together(
    click.option(
        "--reflection-model", metavar="URI", help="Writes the guidelines. Default: the model that judges."
    ),
    click.option("--embedding-model", metavar="URI", help="Finds similar traces, for memalign."),
)
_LABEL_FIELDS = ("value", "rater", "rationale")

# For the body of a command that calls models. It gets `cap` and `dry_run`.
paid = together(
    click.option("--dry-run", is_flag=True, help="Forecast the calls, tokens and cost, and call no model."),
    with_store(resume=VERDICTS_KEPT),
    cap_options,
)


@main.command()
@click.argument("judge")
@_optimizer
@_helper_models
@click.option("--model", metavar="URI", help="Put the candidate on this model. Default: the judge's own.")
@paid
def align(store: "Store", progress: Progress, judge: str, cap: "Cap", dry_run: bool, **chosen: Any) -> Output:
    """Learn a candidate from the teach labels, and measure it on the held-out ones."""
    from alignment.aligning import aligning
    from alignment.aligning.forecasting import forecast_alignment

    if dry_run:
        return forecast_output(forecast_alignment(store, judge, **chosen), cap)
    return _alignment_output(aligning.align(store, judge, **chosen, cap=cap, progress=progress))


@main.command()
@click.argument("judge")
@_run
@with_store()
def prompt(store: "Store", progress: Progress, judge: str, run_id: str | None) -> Output:
    """Show JUDGE's guidelines with their labels, the trace text in its prompt, and contradictory labels."""
    from alignment.aligning import prompts

    found, clashes = prompts.read_prompt(store, judge, run_id), prompts.contradictions(store, judge)
    lines = [] if found.guidelines else ["It has no guidelines."]
    guidelines = []
    for number, guideline in enumerate(found.guidelines, 1):
        labels = [(row.trace_id, label) for row in found.rows_behind(guideline) for label in row.labels]
        reasons = [{"trace_id": each, **fields_of(label, *_LABEL_FIELDS)} for each, label in labels]
        guidelines.append({"text": guideline.text, "labels": reasons})
        lines.append(f"Guideline {number}: {guideline.text}")
        lines += ["  {trace_id}: {value}, by {rater}. {rationale}".format(**each) for each in reasons]
    lines += ["", found.trace_text_sentence]
    lines += [
        f"Example {n}, from {e.trace_id or 'a trace'}:\n{e.text}" for n, e in enumerate(found.examples, 1)
    ]
    lines += [f"Quoted from {quote.trace_ids[0]}: {quote.text}" for quote in found.quotes]
    answers = [{item.trace_id: item.value for item in items} for items in clashes]
    if clashes:
        lines += ["", prompts.contradictions_sentence(clashes)]
        lines += ["  " + ", ".join(f"{trace}: {value}" for trace, value in each.items()) for each in answers]
    data = {"guidelines": guidelines, "examples": found.examples, "quotes": found.quotes}
    # A trace may hold control characters, which a terminal would obey.
    text = "".join(each if each.isprintable() or each == "\n" else " " for each in "\n".join(lines))
    return Output({**data, "contradictions": answers, "instructions": found.definition.instructions}, text)


@main.command()
@click.argument("judge")
@_run
@click.option(
    "--instructions", type=click.File(encoding="utf-8-sig"), metavar="FILE", help="The whole new prompt."
)
@click.option("--rubric", is_flag=True, help="Give it the experts' question and guidance.")
@click.option("--cut", "cuts", type=int, multiple=True, metavar="N", help="Cut its 0-100 score at N.")
@click.option("--teach-only", is_flag=True, help="Run it on the teach side alone, and keep it as a draft.")
@click.option("--reword", type=(int, str), multiple=True, metavar="N TEXT", help="Reword guideline N.")
@click.option("--drop", type=int, multiple=True, metavar="N", help="Drop guideline N.")
@click.option("--add", multiple=True, metavar="TEXT", help="Add a guideline.")
@click.option("--drop-example", "drop_examples", type=int, multiple=True, metavar="N", help="Drop example N.")
@click.option("--remove-trace-text", is_flag=True, help="Remove every example and quotation.")
@paid
def edit(
    store: "Store",
    progress: Progress,
    judge: str,
    run_id: str | None,
    cap: "Cap",
    dry_run: bool,
    instructions: TextIO | None,
    teach_only: bool,
    **changes: Any,
) -> Output:
    """Edit JUDGE's prompt, and measure the new candidate. `samepage prompt` gives the guidelines' numbers."""
    from alignment.aligning.editing import MAX_PROMPT_CHARS, Edit, against_parent, edit_prompt
    from alignment.aligning.forecasting import forecast_edit, forecast_try_edit
    from alignment.aligning.workbench import try_edit

    try:
        text = instructions.read(MAX_PROMPT_CHARS + 1) if instructions else None
    except UnicodeDecodeError as error:
        raise SamepageError("The prompt's file is not UTF-8 text. Save it as UTF-8.") from error
    wanted = Edit(dict(changes.pop("reword")), **changes, instructions=text)
    if dry_run:
        forecast = forecast_try_edit if teach_only else forecast_edit
        return forecast_output(forecast(store, judge, wanted, run_id=run_id), cap)
    if teach_only:
        return _draft_output(try_edit(store, judge, wanted, run_id=run_id, cap=cap, progress=progress))
    found = edit_prompt(store, judge, wanted, run_id=run_id, cap=cap, progress=progress)
    output, parent = _alignment_output(found), against_parent(store, found)
    data = _alignment_data(found)
    if not parent:
        return Output({**data, "parent": None}, output.text)
    compared = fields_of(parent.comparison, "finding", "kappa_gain", "fixed", "broken")
    text = f"{parent.sentence}\n\nAgainst version {found.original_version}: {output.text}"
    return Output({**data, "parent": {"run_id": parent.run_id, **compared}}, text)


def _draft_output(found: "TeachComparison") -> Output:
    from alignment.aligning.teach_comparison import FLATTERS

    kinds = ("fixed", "broken", "still_wrong", "disputed")
    ids = {kind: [row.trace_id for row in getattr(found, kind)] for kind in kinds}
    data = (
        fields_of(found, "run_id", "before", "after") | ids | {"errors": len(found.errors), "note": FLATTERS}
    )
    lines = [found.sentence, found.figures_sentence]
    lines += [f"  {kind.replace('_', ' '):11} {each}" for kind in kinds[:3] for each in ids[kind]]
    lines += [f"The first error: {row.error}" for row in found.errors[:1]]
    again = f"samepage edit {shlex.quote(found.definition.name)} --run {found.run_id}"
    return Output(data, "\n".join([*lines, FLATTERS, f"To measure this draft there: {again}"]))


@main.command("try-several")
@click.argument("judge")
@click.option("--optimizer", "optimizers", multiple=True, metavar="NAME", help="Repeat it for each.")
@click.option(
    "--model", "models", multiple=True, metavar="URI", help="A model to try beside the judge's own."
)
@_helper_models
@paid
def try_several(
    store: "Store", progress: Progress, judge: str, cap: "Cap", dry_run: bool, **chosen: Any
) -> Output:
    """Compare optimizers and models on the teach labels, and measure only the winner on the held-out ones."""
    from alignment.aligning import try_several as comparing
    from alignment.aligning.alignments import load_alignment
    from alignment.aligning.forecasting import forecast_several
    from alignment.stats.wording import number

    if dry_run:
        return forecast_output(forecast_several(store, judge, **chosen), cap)
    found = comparing.try_several(store, judge, **chosen, cap=cap, progress=progress)
    assert found.alignment
    final = _alignment_output(load_alignment(store, found.alignment))
    lines = [f"{found.sentence} {found.start_sentence}".strip()]
    for entry in found.entries:
        paid = f"{entry.time_text} a verdict, {entry.cost_text} for 1,000"
        figures = f"kappa {number(entry.kappa)}, n = {entry.n}, {paid}"
        lines.append(f"  {entry.title}: {entry.error or figures}")
    lines += [f"Comparing used {found.usage}.", "", f"The winner is {found.winner.title}.", final.text]
    return Output({**vars(found), "alignment": final.data}, "\n".join(lines))


@main.command()
@click.argument("judge")
@_optimizer
@_helper_models
@paid
def curve(store: "Store", progress: Progress, judge: str, cap: "Cap", dry_run: bool, **chosen: Any) -> Output:
    """Find out, from the teach labels alone, whether more labels are still helping JUDGE."""
    from alignment.aligning.forecasting import forecast_curve
    from alignment.aligning.learning_curve import learning_curve
    from alignment.stats.wording import number

    if dry_run:
        return forecast_output(forecast_curve(store, judge, **chosen), cap)
    found = learning_curve(store, judge, **chosen, cap=cap, progress=progress)
    lines = [f"  {p.labels:5,} labels: kappa {number(p.kappa)}, n = {p.n}" for p in found.points]
    text = "\n".join([found.sentence, *lines, f"Used {found.usage}."])
    return Output({**vars(found), "sentence": found.sentence}, text)


@main.command()
@click.argument("run_id")
@click.option(
    "--until",
    type=click.Choice(["better", "no-worse", "good-enough"]),
    default="better",
    show_default=True,
    help="The question to settle: the finding, the margin, or the false-pass limit.",
)
@click.option(
    "--margin", type=float, metavar="K", help="Set the kappa that a cheaper judge may lose. At first 0.1."
)
@paid
def settle(
    store: "Store",
    progress: Progress,
    run_id: str,
    until: str,
    margin: float | None,
    cap: "Cap",
    dry_run: bool,
) -> Output:
    """Measure alignment RUN_ID on today's labels and, while it is open, list the traces to label next."""
    from alignment.aligning.alignments import finished_record
    from alignment.aligning.tolerances import set_margin
    from alignment.review import settling
    from alignment.review.settling_cost import forecast_settle

    if dry_run:
        return forecast_output(forecast_settle(store, run_id, until=until), cap)
    if margin is not None:
        set_margin(store, finished_record(store, run_id).subject, margin)
    found = settling.settle(store, run_id, until=until, cap=cap, progress=progress)
    alignment = replace(found.alignment, usage=found.usage)
    data = fields_of(found, "traces", "until", "outcome", "sentence", "more_labels", "pooled")
    lines = [_alignment_output(alignment).text, "", found.sentence, *(f"  {each}" for each in found.traces)]
    lines += ["Run this again when they are labelled."] * bool(found.traces)
    return Output({**_alignment_data(alignment), **data}, "\n".join(lines))


def forecast_output(usage: "Usage", cap: "Cap") -> Output:
    from alignment.aligning.forecasting import forecast_sentence

    return Output({"forecast": usage}, forecast_sentence(usage, cap))


def _alignment_data(found: "Alignment") -> dict[str, Any]:
    compared = ("original", "aligned", "kappa_gain", "finding", "more_labels", "confidence", "no_worse")
    return {
        **fields_of(found, "run_id", "optimizer", "changed", "summary"),
        "guidelines": [guideline.text for guideline in found.guidelines],
        "taught": [row.trace_id for row in found.teach_rows],
        "held_out": [row.trace_id for row in found.rows if row.value is not None],
        "errors": len(found.errors),
        **fields_of(found.comparison, *compared),
        "usage": found.usage,
        "seen": found.seen,
        "examples": len(found.examples),
        "quotes": len(found.quotes),
        "model_labelled": found.is_model_labelled,
    }


def _alignment_output(found: "Alignment") -> Output:
    from alignment.stats.wording import no_worse_sentence, number, percent

    comparison, data = found.comparison, _alignment_data(found)
    judges = {"original": comparison.original} | ({"aligned": comparison.aligned} if found.changed else {})
    lines = [found.headline]
    lines += [
        f"  {name:9} agreement {percent(j.accuracy)}, kappa {number(j.kappa)}, n = {j.n}"
        for name, j in judges.items()
    ]
    if comparison.no_worse and found.candidate.model != found.original.model:
        lines.append(no_worse_sentence(comparison.no_worse))
    if found.errors:
        lines.append(f"Left out for errors: {len(found.errors)}. The first: {found.errors[0].error}")
    lines += [found.seen_sentence] * bool(found.seen) + [f"Used {found.usage}."]
    if found.changed:
        held = "Its prompt holds trace text. " * bool(found.examples or found.quotes)
        to_read = f"{held}To read it: samepage prompt {shlex.quote(found.judge)} --run {found.run_id}"
        lines += [found.summary, to_read, f"To make it live: samepage adopt {found.run_id}"]
        if comparison.more_labels or found.is_retired:
            lines.append(f"To settle it on few labels: samepage settle {found.run_id}")
    return Output(data, "\n".join(lines))
