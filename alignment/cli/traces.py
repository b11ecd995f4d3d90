"""`samepage traces`."""

from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from alignment.cli.common import DAY, Output, fields_of, main, with_store
from alignment.errors import SamepageError
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.browsing.rows import TraceAnswers, TraceRow
    from alignment.store.connection import Store

_LIMIT = 1_000


@main.command()
@click.option("--judge", metavar="NAME", help="Whose labels and verdicts. Default: every judge's.")
@click.option("--label", default="", metavar="VALUE", help="The consensus, or with --rater their answer.")
@click.option("--verdict", default="", metavar="VALUE", help="The judge's stored answer.")
@click.option("--rater", default="", metavar="NAME", help="Only what this rater answered or flagged.")
@click.option(
    "--disagreement",
    type=click.Choice(["raters", "judge", "discuss"]),
    help="The raters differ, the verdict is not the label, or a rater asked to discuss it.",
)
@click.option("--text", default="", help="Words in the request or the reply.")
@click.option("--tag", "tags", multiple=True, metavar="NAME=VALUE", help="Can be repeated.")
@click.option("--app-version", default="", metavar="VERSION")
@click.option("--since", type=DAY, metavar="YYYY-MM-DD", help="The first day.")
@click.option("--until", type=DAY, metavar="YYYY-MM-DD", help="The last day.")
@click.option("--limit", type=click.IntRange(0), default=_LIMIT, show_default=True, help="0 for all.")
@click.option(
    "--held-out",
    is_flag=True,
    help="Show and match held-out labels and verdicts too. Later edits then need fresh held-out labels.",
)
@with_store()
def traces(
    store: "Store",
    progress: Progress,
    judge: str | None,
    disagreement: str | None,
    text: str,
    tags: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    limit: int,
    held_out: bool,
    **conditions: Any,
) -> Output:
    """List traces with their labels and verdicts, the newest first."""
    from alignment.browsing.row_actions import open_held_out
    from alignment.browsing.rows import Dispute, TraceFilter
    from alignment.browsing.search import find_traces
    from alignment.judging.judges import find_judge, judge_names
    from alignment.labeling.session_plan import TraceChoice
    from alignment.labeling.sessions import days_in_ms, read_tags
    from alignment.stats.wording import counted

    store = store.fresh()
    judges = [find_judge(store, judge)] if judge else []
    for name in () if judge else judge_names(store):
        with suppress(SamepageError):  # It answers in free text.
            judges.append(find_judge(store, name))
    since_ms, until_ms = days_in_ms(since, until)
    choice = TraceChoice(since_ms, until_ms, tags=read_tags(tags), text=text.strip())
    wanted = TraceFilter(choice, dispute=Dispute(disagreement) if disagreement else None, **conditions)
    found = find_traces(store, judges, wanted, limit or None, held_out=held_out)
    for each in judges if held_out else ():
        open_held_out(store, each)
    more = " More match: raise --limit." * found.has_more
    hidden = " Held-out labels and verdicts are neither shown nor matched." * bool(judges and not held_out)
    return Output(
        {"traces": [_fields(row) for row in found.rows], "more": found.has_more},
        "\n".join([*map(_line, found.rows), f"{counted(len(found.rows), 'trace')}.{more}{hidden}"]),
    )


def _fields(row: "TraceRow") -> dict[str, Any]:
    return {
        **fields_of(row, "trace_id", "side", "request", "reply", "tags"),
        **fields_of(row.trace, "time_ms", "app_version"),
        "hidden": row.is_hidden,
        "judges": {name: _answer_fields(answers) for name, answers in row.answers.items()},
    }


def _answer_fields(answers: "TraceAnswers") -> dict[str, Any]:
    labels = [
        {**fields_of(each, "rater", "value", "rationale"), "adjudication": each.is_adjudication}
        for each in answers.labels
    ]
    verdict = answers.verdicts[-1] if answers.verdicts else None
    return {"labels": labels, "consensus": answers.consensus, "verdict": verdict}


def _line(row: "TraceRow") -> str:
    answers = [
        f"{name}: label {'-' if a.consensus is None else a.consensus}, "
        f"verdict {'-' if a.verdict is None else a.verdict}"
        for name, a in row.answers.items()
        if a.labels or a.verdicts
    ]
    request = "".join(filter(str.isprintable, row.request[:60]))  # A trace must not steer the terminal.
    return "  ".join(
        [row.trace_id, f"{row.side.replace('_', ' '):8}", request, *(f"[{each}]" for each in answers)]
    )
