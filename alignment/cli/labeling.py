"""`samepage label` and `samepage session`."""

import os
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from alignment.access import SignIn
from alignment.cli.common import DAY, Output, main, with_store
from alignment.labeling.session_plan import LabelingSession, SessionPlan, TraceChoice
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.store.connection import Store

_app_option = click.option(
    "--app",
    envvar="SAMEPAGE_URL",
    metavar="URL",
    default="http://localhost:8501",
    show_default=True,
    help="For the raters' links.",
)


@main.command()
@click.argument("judge")
@click.argument("trace_id")
@click.argument("value")
@click.option("--rater", metavar="NAME", required=True, help="It replaces this rater's earlier label.")
@click.option("--rationale", default="", help="The reason for the answer.")
@click.option(
    "--step", metavar="SPAN_ID", help="For a judge of steps. SPAN_ID/3 is a search's third passage."
)
@click.option("--adjudicate", is_flag=True, help="Settle the trace's answer. The raters' own labels stay.")
@with_store()
def label(
    store: "Store", progress: Progress, judge: str, trace_id: str, rater: str, adjudicate: bool, **answer: Any
) -> Output:
    """Save VALUE as a rater's answer to JUDGE's question about one trace, or one of its steps."""
    from alignment.labeling import saving

    save = saving.adjudicate if adjudicate else saving.save_label
    assessment = save(store, judge, trace_id, rater, **answer)
    return Output(
        {"label_id": assessment.id, "value": assessment.value, "replaces": assessment.overrides},
        f"Saved {assessment.value!r} from {assessment.source_id}"
        f"{', replacing their last' * bool(assessment.overrides)}.",
    )


@main.group(invoke_without_command=True)
@_app_option
@with_store()
def session(store: "Store", progress: Progress, app: str) -> Output:
    """List the open labeling sessions, with each rater's count and link; or start or close one."""
    from alignment.labeling.sessions import list_sessions

    found = [_described(store, each, app) for each in list_sessions(store) if each.is_open]
    return Output(
        {"sessions": [each.data for each in found]},
        "\n\n".join(each.text for each in found)
        or "No session is open. See `samepage session start --help`.",
    )


@session.command()
@click.argument("name")
@click.option("--judge", "judges", metavar="NAME", multiple=True, required=True, help="Repeat it for more.")
@click.option("--rater", "raters", metavar="NAME", multiple=True, required=True, help="Repeat it for more.")
@click.option("--target", default=SessionPlan.target, show_default=True, help="Traces for each rater.")
@click.option("--overlap", default=SessionPlan.overlap, show_default=True, help="The share labelled twice.")
@click.option("--weekly", is_flag=True, help="Start each rater's count again every seven days.")
@click.option("--since", type=DAY, metavar="YYYY-MM-DD", help="Only traces from this day on.")
@click.option("--until", type=DAY, metavar="YYYY-MM-DD", help="Only traces up to and including this day.")
@click.option("--last-days", type=int, metavar="N", help="Only traces of the last N days, as time goes on.")
@click.option("--tag", "tags", metavar="NAME=VALUE", multiple=True, help="Only traces with this tag.")
@click.option("--text", default="", help="Only traces with these words in the request or the reply.")
@click.option("--run", metavar="ID", default="", help="Only the traces of this MLflow run.")
@click.option("--filter", "mlflow_filter", default="", help="Only traces that match this MLflow filter.")
@_app_option
@with_store()
def start(
    store: "Store",
    progress: Progress,
    app: str,
    since: datetime | None,
    until: datetime | None,
    last_days: int | None,
    tags: tuple[str, ...],
    text: str,
    run: str,
    mlflow_filter: str,
    **plan: Any,
) -> Output:
    """Start the labeling session NAME, and print each rater's link."""
    from alignment.labeling.sessions import days_in_ms, read_tags, start_session

    traces = TraceChoice(*days_in_ms(since, until), last_days, read_tags(tags), text, run, mlflow_filter)
    return _described(store, start_session(store, SessionPlan(**plan, traces=traces)), app, is_new=True)


@session.command()
@click.argument("name")
@with_store()
def close(store: "Store", progress: Progress, name: str) -> Output:
    """Close the labeling session NAME. Its labels stay."""
    from alignment.labeling.sessions import close_session

    close_session(store, name)
    return Output({"closed": name}, f"Closed '{name}'.")


@session.command("hand-over")
@click.argument("name")
@with_store()
def hand_over(store: "Store", progress: Progress, name: str) -> Output:
    """Move the session NAME to the review queues of MLflow or Databricks, and close it here."""
    from alignment.labeling import review_queues

    queues = review_queues.hand_over(store, name, progress)
    lines = [f"{each.rater}: {each.traces:,} in {each.link or repr(each.name)}" for each in queues]
    return Output({"queues": queues}, "\n".join([*lines, review_queues.next_steps(store)]))


def _described(store: "Store", found: LabelingSession, app: str, *, is_new: bool = False) -> Output:
    from alignment.labeling import invites
    from alignment.labeling.sessions import overlap_reached, rater_link, session_counts

    plan, overlap = found.plan, overlap_reached(store, found)
    # The app may have been told by a flag, but its owner needed an invite too.
    sign_in = os.environ.get("SAMEPAGE_SIGN_IN")
    if sign_in == SignIn.INVITE if sign_in else invites.invites(store):
        links = invites.invite_newcomers(store, plan.raters, app) if is_new else {}
    else:
        links = {rater: rater_link(app, store, rater) for rater in plan.raters}
    raters = [
        {"rater": rater, "done": done, "link": links.get(rater)}
        for rater, done in session_counts(store, found).items()
    ]
    lines = [
        f"  {each['rater']}: {each['done']} of {plan.target}  {each['link'] or 'by their invite link'}"
        for each in raters
    ]
    return Output(
        {"id": found.id, "plan": plan, "raters": raters, "overlap": overlap},
        "\n".join([f"{plan.name}: {plan.summary} {overlap.summary}", *lines]),
    )
