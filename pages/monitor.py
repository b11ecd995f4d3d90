"""How a judge does on live traffic, and what changed if something did."""

from functools import partial

import streamlit as st

from alignment.domain.unit_nouns import unit_noun
from alignment.jobs import find_job
from alignment.monitoring import settings
from alignment.monitoring.alerts import TITLES, AlertCause, closed_alerts, open_alerts
from alignment.monitoring.cost_and_delay import outlook
from alignment.monitoring.state import state_of
from alignment.monitoring.trend import Trend, trend
from alignment.operations import schedule
from alignment.stats.wording import counted, moment, percent
from alignment.store.live_traffic import scheduled_rates
from alignment.ui import screens
from alignment.ui.alerts import show_alert
from alignment.ui.charts.style import show
from alignment.ui.charts.trend import errors_chart, has_useful_correction, rate_chart
from alignment.ui.jobs import show_job
from alignment.ui.session import choice, choose, current_store, judge_header
from alignment.ui.text import plain
from alignment.ui.unsaved import forget, kept
from alignment.ui.widgets import bound, showing_failure

PERIODS = {"2 days": 2, "30 days": 30, "90 days": 90}

store, judge = current_store(), judge_header("Monitor")
judge.require_live()
schedule.attend(store)
monitor = settings.monitors(store).get(judge.name)
running = monitor if monitor and monitor.sample_rate else None


def check_now() -> None:
    schedule.start_pass(store, judge.name, by_hand=True)


def show_headline(found: Trend) -> None:
    latest, errors, noun = found.latest, found.latest_app_errors, unit_noun(judge.reads)
    if not running:
        answer = f"“{judge.name}” is not watching live traffic."
        details = ["Start it to score a share of new traces, and to get an alert when the pass rate falls."]
    elif not (latest and latest.judged.n):
        answer = f"No live {noun} has a verdict yet."
        details = ["The chart starts when your app sends new traces to this experiment."]
    elif not judge.scale.negatives:
        answer = f"The judge gave {counted(latest.judged.n, 'verdict')} in its latest day."
        details = ["No answer on its scale fails, so it has no pass rate."]
    else:
        scope = "the replies" if errors and errors.count else "live traffic"
        answer = f"The judge passes {percent(latest.judged.estimate)} of {scope}."
        details = [f"It judged {counted(latest.judged.n, noun)} in the day to {latest.time:%d %b}."]
        if latest.corrected and has_useful_correction(found):
            details.append(f"Corrected for its own errors, the rate is {percent(latest.corrected)}.")
        details += ["No alert is open."] * (not alerts)
    if running and errors and errors.count:
        answer += f" The app fails with an error on {percent(errors.estimate)} of requests."
        details.append(f"In the latest day, {errors.count:,} of {counted(errors.n, 'request')} ended in one.")
    st.subheader(plain(answer), anchor=False)
    st.markdown(" ".join(details))


def show_trend(found: Trend) -> None:
    if judge.scale.negatives and found.points:
        show(rate_chart(found), "The pass rate over time, raw and corrected, with 95% intervals", "rates")
        if not found.baseline:
            st.caption("Label some traces and run this version on them, to correct the rate for its errors.")
        elif not has_useful_correction(found):
            st.caption(
                "A rate corrected for the judge’s errors would be too uncertain to show. "
                "Align the judge, label more traces or score more of the traffic."
            )
        elif found.baseline.is_model_labelled:
            st.caption("The correction rests on model-labelled traces.")
    if errors := sum(point.errors for point in found.points):
        st.markdown(
            f"{counted(errors, unit_noun(judge.reads))} could not be scored. An error never counts as a fail."
        )
    if any(rate.count for rate in found.app_errors.values()):
        alt = "The share of requests that ended in an error, with 95% intervals"
        show(errors_chart(found), alt, "errors")


def show_check(question: str, cause: AlertCause, evidence: str, otherwise: str) -> None:
    badge = ":green-badge[No change found]" if evidence else ":gray-badge[Not checked yet]"
    has_changed = any(alert.cause is cause for alert in alerts)
    st.markdown(f"**{question}** {':red-badge[Changed]' if has_changed else badge}")
    st.markdown(plain(evidence) or otherwise)


def show_checks(watched: settings.Monitor) -> None:
    state = state_of(watched)
    own, experts = st.columns(2, border=True)
    with own:
        otherwise = "Each day it scores its held-out labelled traces again, to see if its answers move."
        show_check("Is the judge steady?", AlertCause.JUDGE, state.watch.judge_evidence, otherwise)
    with experts:
        otherwise = "A few live traces a day go to the Label screen, to find out."
        show_check(
            "Do the experts still agree?", AlertCause.STANDARD, state.watch.experts_evidence, otherwise
        )
        if state.waiting:
            label = f"Label {counted(state.waiting, f'live {unit_noun(judge.reads)}')}"
            screens.link("label", label, primary=False, judge=judge.name)


def show_settings() -> None:
    if problem := settings.why_not_monitorable(judge):
        st.info(plain(problem))
    is_elsewhere = not running and settings.platform_for(store, judge.require_live().definition)
    if outside := scheduled_rates(store)[judge.name] if is_elsewhere else 0:
        st.markdown("It was started in MLflow. Start it here too, for the chart and the alerts.")
    ahead = outlook(store, judge)
    # The suggestion moves with the traffic, and a new default would clear what was typed.
    suggested = st.session_state.setdefault(f"rate_{store.experiment_id}_{judge.name}", ahead.suggested_rate)
    now = 100.0 * (
        running.sample_rate if running else outside or (monitor and monitor.last_rate) or suggested
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        field = kept(f"typed_rate_{judge.name}_{now}", now)
        rate = (
            st.number_input("Traffic to score (%)", 0.0, 100.0, step=5.0, format="%g", width=200, **field)
            / 100
        )
        action, kind = ("Change", "secondary") if running else ("Start monitoring", "primary")
        is_pressed = st.button(action, type=kind, disabled=bool(problem))  # type: ignore[arg-type]
        if running or outside:
            st.button("Stop", on_click=settings.stop_monitor, args=(store, judge.name))
    if not rate:
        st.error("Score more than 0% of the traffic.")
    elif is_pressed:
        with showing_failure():
            settings.start_monitor(store, judge.name, rate, here=bool(monitor and monitor.insists_on_here))
            forget(f"typed_rate_{judge.name}_")
            check_now()
            st.rerun()
    if rate and not problem:
        st.markdown(plain(f"{ahead.cost_sentence(rate)} {ahead.delay_sentence(rate)}"))
    if running:
        st.markdown("This app checks every few minutes. To keep checking while it is closed, run:")
        st.code(running.command(store), language=None, wrap_lines=True)


days = PERIODS.get(choice("period") or "", 30)
found = trend(store, monitor, days) if monitor else Trend()
alerts = open_alerts(store, judge.name)
show_headline(found)
job = find_job(schedule.job_key(store, judge.name))
if not (job and job.error and any(job.error == alert.incident.detail for alert in alerts)):  # Said once.
    show_job(job)
for alert in alerts:
    show_alert(store, judge, alert)
if not running:
    with st.container(border=True):
        show_settings()
if monitor:
    with st.container(horizontal=True, vertical_alignment="center"):
        field = bound("period_shown", f"{days} days", partial(choose, "period"))
        st.segmented_control("Period", PERIODS, required=True, label_visibility="collapsed", **field)
        if running:
            st.button("Check now", on_click=check_now, icon=":material/refresh:")
        if checked_ms := state_of(monitor).checked_ms:
            st.markdown(f"Last checked: {moment(checked_ms)}")
show_trend(found)
if running:
    show_checks(running)
    scored = f"{100 * running.sample_rate:g}% of the traffic is scored, by {running.platform or 'Samepage'}"
    with st.expander(f"Change or stop: {scored}", key="monitor_settings", icon=":material/settings:"):
        show_settings()
if earlier := closed_alerts(store, judge.name, most=10):
    with st.expander("Earlier alerts"):
        for alert in earlier:
            story = plain(f"{alert.incident.evidence} {alert.ending}")
            st.markdown(f"**{moment(alert.record.time_ms)}: {TITLES[alert.cause]}.** {story}")
