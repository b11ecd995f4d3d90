"""`samepage monitor`."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cache
from time import sleep, strftime
from typing import TYPE_CHECKING

import click

from alignment.cli.common import VERDICTS_KEPT, Output, cap_options, main, with_store
from alignment.cli.serve import setting
from alignment.errors import SamepageError, explain
from alignment.progress import Progress, silent

if TYPE_CHECKING:
    from alignment.judges.usage import Cap
    from alignment.monitoring.monitor_pass import Checked
    from alignment.store.connection import Store

ALERT_STATUS = 3  # A failure is 1, and a wrong flag 2.


@main.command()
@click.argument("judge")
@click.option("--sample-rate", type=float, metavar="R", help="The share of traces to score. Default: as set.")
@click.option("--once", is_flag=True, help="Make one pass and end.")
@click.option("--every", type=click.IntRange(1), default=300, metavar="SECONDS", help="Default: 300.")
@click.option("--here", is_flag=True, help="Score in this process, even where the platform could.")
@click.option("--stop", is_flag=True, help="Stop monitoring, on the platform too.")
@click.option(
    "--accept", type=click.Choice(["app", "errors", "judge", "standard"]), help="Close that alert, and end."
)
@setting("--webhook", "SAMEPAGE_WEBHOOK", metavar="URL", help="Post each new alert here.")
@with_store(resume=VERDICTS_KEPT)
@cap_options
def monitor(
    store: "Store",
    progress: Progress,
    judge: str,
    sample_rate: float | None,
    once: bool,
    every: int,
    here: bool,
    stop: bool,
    accept: str | None,
    cap: "Cap",
) -> Output:
    """Score a sample of live traffic with JUDGE. The status is 3 while an alert is open."""
    from alignment.judges.usage import Meter
    from alignment.judging.judges import find_judge
    from alignment.monitoring import alerts, monitor_pass, settings
    from alignment.monitoring.cost_and_delay import outlook
    from alignment.webhook import webhook

    if stop or accept:
        if accept:
            settings.accept(store, judge, accept)
        if stop:
            settings.stop_monitor(store, judge)
        done = settings.STOPPED if stop else "The alert is closed. The present level is the new baseline."
        return _output(monitor_pass.Checked(0, 0, 0, alerts.open_alerts(store, judge)), done)
    webhook()
    before = settings.monitors(store).get(judge)
    if sample_rate is None:
        if not (before and before.sample_rate):
            rate = (before and before.last_rate) or outlook(store, find_judge(store, judge)).suggested_rate
            raise SamepageError(f"'{judge}' is not being monitored. Start it with --sample-rate {rate:g}")
        sample_rate, here = before.sample_rate, here or before.insists_on_here
    if cap.dollars:
        cap.require_prices([find_judge(store, judge).require_live().definition.model])
    started = settings.start_monitor(store, judge, sample_rate, here=here)
    ahead = outlook(store, find_judge(store, judge))
    who = f"{sample_rate * 100:g}% of the traffic is scored by {started.platform or 'this command'}."
    click.echo(
        f"{who} {ahead.cost_sentence(sample_rate)} {ahead.delay_sentence(sample_rate)}".strip(), err=True
    )
    with Meter(cap).running():  # One cap is for all of the passes.
        if once:
            return _output(monitor_pass.check_monitor(store, judge, progress=progress))
        return _output(_keep_watching(store, judge, every, progress))


def _keep_watching(store: "Store", judge: str, every: int, progress: Progress) -> "Checked":
    """Make passes until it is interrupted, stopped or at its cap. A store or model may be down meanwhile."""
    from alignment.judges.usage import CapReached
    from alignment.monitoring import alerts, monitor_pass

    last, scored, tries = monitor_pass.Checked(0, 0, 0, []), 0, Counter[str]()
    has_bar = progress is not silent
    with suppress(KeyboardInterrupt):
        while True:
            try:
                last = monitor_pass.check_monitor(store, judge, progress=progress, tries=tries)
                scored, news = scored + last.scored, _output(last).text
            except monitor_pass.Stopped:
                break
            except Exception as error:
                if isinstance(error, CapReached) or (message := explain(error)) is None:
                    raise
                news = message
            if has_bar:  # Only the first pass shows a bar, whose line ends here.
                click.echo(err=True)
            _log(news)
            progress, has_bar = _waits_logged(), False
            sleep(every)
    return replace(last, scored=scored, alerts=alerts.open_alerts(store, judge))


def _log(news: str) -> None:
    click.echo(f"{strftime('%H:%M:%S')} {news}", err=True)


def _waits_logged() -> Progress:
    """Return a `Progress` that only says, once, that the pass waits for another job."""
    log_once = cache(_log)
    return lambda stage, done, total: log_once(f"{stage}.") if stage.startswith("Waiting") else None


def _output(checked: "Checked", text: str = "") -> Output:
    counts = {"scored": checked.scored, "verdicts": checked.verdicts, "errors": checked.errors}
    found = "{scored:,} scored now. Recent traces have {verdicts:,} verdicts and {errors:,} errors."
    text = text or found.format(**counts)
    if checked.app_errors:
        text += f" The app ended in an error on {checked.app_errors:,} of {checked.requests:,} requests."
    counts |= {"requests": checked.requests, "app_errors": checked.app_errors}
    lines = [text, *(f"Alert: {each.text} {each.incident.detail}".strip() for each in checked.alerts)]
    data = {**counts, "alerts": [alert.summary for alert in checked.alerts]}
    return Output(data, "\n".join(lines), ALERT_STATUS if checked.alerts else 0)
