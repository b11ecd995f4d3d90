"""Should this version of the app ship? Run it on test cases, compare runs, and hold them to thresholds."""

import streamlit as st

from alignment.demo import EXPERIMENT as DEMO
from alignment.demo import release
from alignment.evaluation.datasets import dataset_names
from alignment.evaluation.running import job_key
from alignment.jobs import find_job, start_job
from alignment.store.evaluations import evaluation_runs
from alignment.store.traces import has_traces
from alignment.ui import screens
from alignment.ui.evaluation.comparison import can_rank_newest, show_comparison
from alignment.ui.evaluation.gate import show_gate
from alignment.ui.evaluation.new_run import NAME_FIELD, RECORDS_FIELD, show_form
from alignment.ui.evaluation.preferences import names_without_runs, show_preferences
from alignment.ui.evaluation.results import show_results
from alignment.ui.jobs import show_job
from alignment.ui.session import choice, choose, current_store
from alignment.ui.text import plain
from alignment.ui.unsaved import forget
from alignment.ui.url_widgets import open_tab
from alignment.user_app.apps import launch_apps

NEW = "New run"
store = current_store()
is_demo = store.experiment_name == DEMO
st.title("Evaluate", anchor=False)

if st.query_params.pop("tab", None) == "new":
    choose("evaluate_tab", NEW)
    forget(RECORDS_FIELD)  # It starts from the dataset in the link.

job = find_job(job_key(store))
is_running = show_job(job)
runs, voted_on = evaluation_runs(store), names_without_runs(store)
if is_running and (choice("evaluate_tab") == NEW or not runs or "evaluation_plan" in st.session_state):
    st.caption(plain(st.session_state.setdefault("evaluation_plan", "")))
    st.stop()

if st.session_state.pop("evaluation_plan", None) is not None and job and not (job.error or job.was_cancelled):
    for name in ("run", "before", "others", "evaluate_tab"):
        choose(name, None)
    forget(NAME_FIELD)

if is_demo and not (runs or voted_on) and not choice("evaluate_tab"):
    st.subheader("The assistant has a second version. Should it ship?", anchor=False)
    st.markdown("Run both on the same questions, and see which answers got better or worse. It needs no key.")
    if st.button("Evaluate both versions", type="primary", icon=":material/play_arrow:"):
        start_job(job_key(store), lambda progress: release.evaluate_both_versions(store, progress))
        st.rerun()
    st.stop()

apps = [*launch_apps(), *release.APPS * is_demo]
if not (runs or voted_on):
    if dataset_names(store) or has_traces(store):
        show_form(store, apps)
    else:
        st.info("There is nothing to evaluate on yet. A run tests your app on a dataset of requests.")
        screens.link("datasets", "Start a dataset")
    st.stop()

names = ["Results"] * bool(runs) + ["Compare"] * (len(runs) > 1 or bool(voted_on)) + ["Gate"] * bool(runs)
if choice("evaluate_tab") not in (*names, NEW):
    choose("evaluate_tab", "Compare" if can_rank_newest(store, runs) else names[0])
with open_tab("evaluate_tab", [*names, NEW]) as name:
    if name == "Results":
        show_results(store, runs)
    elif name == "Compare":
        if len(runs) > 1:
            show_comparison(store, runs)
        show_preferences(store, voted_on)
    elif name == "Gate":
        show_gate(store, runs)
    else:
        show_form(store, apps)
