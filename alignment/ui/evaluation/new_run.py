"""The form that starts an evaluation. It offers only the apps and scorers that were named at launch."""

from collections.abc import Sequence
from contextlib import suppress

import streamlit as st
from pydantic import BaseModel, Field, ValidationError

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
from alignment.ui.cap import cap_input
from alignment.ui.evaluation.add_to_dataset import chosen_dataset
from alignment.ui.session import choice, choose
from alignment.ui.text import plain
from alignment.ui.widgets import showing_failure
from alignment.user_app.apps import open_app

_TRACES = "(the newest traces)"  # No dataset's name starts with a bracket.
_STORED = "None: score the stored answers"


class RunForm(BaseModel):
    """What the form holds. It is kept in the URL, so that it outlasts a run that fails, and a reload."""

    data: str = ""
    newest: int = Field(default=Traces.newest, ge=1, le=MAX_RECORDS)
    filter: str = ""
    app: str = ""
    name: str = ""
    checks: dict[str, str] = {}
    judges: list[str] = []
    unused_scorers: list[str] = []


def change_form(**values: str) -> None:
    choose("form", _form_in_url().model_copy(update=values).model_dump_json(exclude_defaults=True))
    for name in values:
        st.session_state.pop(f"new_{name}", None)


def show_form(store: Store, apps: Sequence[str]) -> None:
    form = _form_in_url()
    st.subheader("Choose what to test your app on, and what scores its answers.", anchor=False)
    what, how = st.columns(2, gap="large")
    # Streamlit forgets a widget that is off screen, so each takes its default from the form in the URL.
    with what:
        sources = [*dataset_names(store), _TRACES]
        start = _place(sources, form.data, chosen_dataset(store))
        form.data = st.selectbox("Records", sources, start, key="new_data")
        if form.data == _TRACES:
            with st.container(horizontal=True):
                form.newest = st.number_input("How many", 1, MAX_RECORDS, form.newest, 50, key="new_newest")
                example = "tags.region = 'eu'"
                form.filter = st.text_input(
                    "MLflow filter", form.filter, placeholder=example, key="new_filter"
                )
        offered = [*dict.fromkeys(apps), _STORED]
        form.app = st.selectbox("App", offered, _place(offered, form.app), key="new_app")
        if not apps:
            st.caption("To have your app answer again, start Samepage with `--app`.")
    with how:
        form.checks = _checks(form.checks)
        live = registry.live_versions(store)
        names = [name for name, version in live.items() if not step_part(version.definition.reads)]
        judges = [name for name in form.judges if name in names]
        form.judges = st.multiselect("Judges", names, judges, key="new_judges") if names else []
        if own := {scorer.name: scorer for scorer in launch_scorers()}:
            used = [name for name in own if name not in form.unused_scorers]
            used = st.multiselect("Your own scorers", own, used, key="new_own")
            form.unused_scorers = [name for name in own if name not in used]
        if form.data != _TRACES:
            _point_to_ideal_replies(store, form.data, form.judges)
    with st.expander("Options: name and cap", icon=":material/settings:", key="new_options"):
        form.name = st.text_input("Name of the run", form.name, MAX_NAME_CHARS, "new_name", width=420)
        cap = cap_input(store)
    choose("form", form.model_dump_json(exclude_defaults=True))
    app = form.app if form.app in apps else None  # A browser can send any text as its choice.
    resume = _offer_resuming(store, "" if form.data == _TRACES else form.data, app) if app else False
    if st.button("Start the run", type="primary", icon=":material/play_arrow:"):
        with showing_failure():
            if isinstance(cap, SamepageError):
                raise cap
            plan = plan_evaluation(
                store,
                Traces(form.newest, form.filter.strip()) if form.data == _TRACES else form.data,
                app=app,
                stored=app is None,
                judges=form.judges,
                checks=[f"{name}={setting}" for name, setting in form.checks.items()],
                scorers=[scorer for name, scorer in own.items() if name not in form.unused_scorers],
                resume=resume,
                cap=cap,
            )
            st.session_state["evaluation_plan"] = " ".join([plan.summary, *plan.notes])
            start_job(
                job_key(store), lambda progress: run_plan(store, plan, form.name, progress=progress).run
            )
            st.rerun()


def _point_to_ideal_replies(store: Store, dataset: str, judges: Sequence[str]) -> None:
    if hint := unread_ideal_replies(store, load_dataset(store, dataset).records, judges):
        st.info(plain(hint), icon=":material/lightbulb:")
        if not judges_of_ideal_replies(store):
            screens.link("judges", "Add the judge Correctness", primary=False)


def _form_in_url() -> RunForm:
    with suppress(ValidationError):  # The address was cut short.
        return RunForm.model_validate_json(choice("form") or "{}")
    return RunForm()


def _place(options: Sequence[str], *wanted: str) -> int:
    return next((options.index(each) for each in wanted if each in options), 0)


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


def _checks(earlier: dict[str, str]) -> dict[str, str]:
    chosen = st.multiselect(
        "Checks, which cost nothing",
        CHECKS,
        [name for name in earlier if name in CHECKS],
        format_func=lambda name: CHECKS[name].title,
        key="new_checks",
    )
    settings = dict.fromkeys(chosen, "")
    for name in chosen:
        check = CHECKS[name]
        if check.example:
            settings[name] = st.text_input(
                check.title, earlier.get(name, ""), placeholder=check.example, key=f"set_{name}"
            )
        st.caption(f"**{check.title}.** {plain(check.rule)}")
    return settings
