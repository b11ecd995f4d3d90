"""The form that starts an evaluation. It offers only the apps and scorers that were named at launch."""

from collections.abc import Sequence

import streamlit as st

from alignment.domain.case import step_part
from alignment.errors import SamepageError
from alignment.evaluation.checks import CHECKS
from alignment.evaluation.datasets import dataset_names, load_dataset
from alignment.evaluation.ideal_replies import judges_of_ideal_replies, unread_ideal_replies
from alignment.evaluation.own_scorers import launch_scorers
from alignment.evaluation.plan import MAX_RECORDS, Traces, plan_evaluation
from alignment.evaluation.resuming import unfinished_run
from alignment.evaluation.running import MAX_NAME_CHARS, job_key, run_plan
from alignment.jobs import start_job
from alignment.stats.wording import moment
from alignment.store import registry
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.evaluation.add_to_dataset import chosen_dataset
from alignment.ui.spending_cap import cap_input
from alignment.ui.text import plain
from alignment.ui.unsaved import kept
from alignment.ui.widgets import showing_failure
from alignment.user_app.apps import open_app

_TRACES = "(the newest traces)"  # No dataset's name starts with a bracket.
_STORED = "None: score the stored answers"
RECORDS_FIELD, NAME_FIELD = "new_run_records", "new_run_name"


def show_form(store: Store, apps: Sequence[str]) -> None:
    st.subheader("Choose what to test your app on, and what scores its answers.", anchor=False)
    what, how = st.columns(2, gap="large")
    with what:
        records = _records_input(store)
        dataset = records if isinstance(records, str) else ""
        offered = [*dict.fromkeys(apps), _STORED]
        chosen = st.selectbox("App", offered, **kept("new_run_app", offered[0]))
        app = chosen if chosen in apps else None  # A browser can send any text as its choice.
        if not apps:
            st.caption("To have your app answer again, start Samepage with `--app`.")
    with how:
        checks, live = _checks_input(), registry.live_versions(store)
        names = [name for name, version in live.items() if not step_part(version.definition.reads)]
        judges = st.multiselect("Judges", names, **kept("new_run_judges", [])) if names else []
        own = {scorer.name: scorer for scorer in launch_scorers()}
        used = st.multiselect("Your own scorers", own, **kept("new_run_scorers", list(own))) if own else []
        if dataset:
            _point_to_ideal_replies(store, dataset, judges)
    with st.expander("Options: name and cap", icon=":material/settings:", key="new_options"):
        title = st.text_input("Name of the run", max_chars=MAX_NAME_CHARS, width=420, **kept(NAME_FIELD))
        cap = cap_input(store)
    resume = _offer_resuming(store, dataset, app) if app else False
    if st.button("Start the run", type="primary", icon=":material/play_arrow:"):
        with showing_failure():
            if isinstance(cap, SamepageError):
                raise cap
            plan = plan_evaluation(
                store,
                records,
                app=app,
                stored=app is None,
                judges=judges,
                checks=checks,
                scorers=[scorer for name, scorer in own.items() if name in used],
                resume=resume,
                cap=cap,
            )
            st.session_state["evaluation_plan"] = " ".join([plan.summary, *plan.notes])
            start_job(job_key(store), lambda progress: run_plan(store, plan, title, progress=progress).run)
            st.rerun()


def _point_to_ideal_replies(store: Store, dataset: str, judges: Sequence[str]) -> None:
    if hint := unread_ideal_replies(store, load_dataset(store, dataset).records, judges):
        st.info(plain(hint), icon=":material/lightbulb:")
        if not judges_of_ideal_replies(store):
            screens.link("judges", "Add the judge Correctness", primary=False)


def _records_input(store: Store) -> str | Traces:
    names = dataset_names(store)
    field = kept(RECORDS_FIELD, chosen_dataset(store) if names else _TRACES)
    chosen: str = st.selectbox("Records", [*names, _TRACES], **field)
    if chosen != _TRACES:
        return chosen
    with st.container(horizontal=True):
        newest = st.number_input("How many", 1, MAX_RECORDS, step=50, **kept("new_run_newest", Traces.newest))
        where = st.text_input("MLflow filter", placeholder="tags.region = 'eu'", **kept("new_run_filter"))
    return Traces(newest, where.strip())


def _offer_resuming(store: Store, dataset: str, app: str) -> bool:
    try:
        earlier = unfinished_run(store, dataset, open_app(app))
    except SamepageError:  # Starting the run says why the app cannot be opened.
        return False
    return earlier is not None and st.checkbox(
        f"Reuse the app’s answers from the unfinished run of {moment(earlier.record.time_ms)}",
        earlier.is_same_app,
        key=f"resume_{earlier.record.run_id}",
        help="Untick this if the app has changed since.",
    )


def _checks_input() -> list[str]:
    """Ask for checks, and return each as NAME=SETTING."""
    checks, field = [], kept("new_run_checks", [])
    for name in st.multiselect(
        "Checks, which cost nothing", CHECKS, format_func=lambda n: CHECKS[n].title, **field
    ):
        check, setting = CHECKS[name], ""
        if check.example:
            setting = st.text_input(check.title, placeholder=check.example, **kept(f"new_run_check_{name}"))
        st.caption(f"**{check.title}.** {plain(check.rule)}")
        checks.append(f"{name}={setting}")
    return checks
