"""Every judge, where it stands, and its next step."""

import streamlit as st

from alignment.demo import EXPERIMENT as DEMO
from alignment.overview.standing import Standing, standings
from alignment.stats.wording import counted, labellers, number, percent
from alignment.store import traces
from alignment.ui import screens
from alignment.ui.alerts import show_notices
from alignment.ui.databricks import show_cap_warning
from alignment.ui.experiments import experiment_input, offer_new_experiment
from alignment.ui.news import show_archive, show_news
from alignment.ui.session import current_store
from alignment.ui.text import plain

store = current_store()


def show_figure(standing: Standing) -> None:
    if not ((measured := standing.agreement) and measured.accuracy):
        return
    who = labellers(standing.is_model_labelled)
    if standing.doubt:
        st.markdown(f"How well the live version agrees with {who}")
        st.subheader("Not known yet", anchor=False)
        st.caption(plain(standing.doubt))
        return
    st.markdown(f"The live version agrees with {who}")
    st.subheader(percent(measured.accuracy), anchor=False)  # A metric would cut the interval off.
    evidence = f"Kappa {number(measured.kappa)}, on {counted(measured.n, 'trace')} that it was not taught."
    missing = f" Left out for want of a verdict: {standing.missing:,}." * bool(standing.missing)
    st.caption(f"{evidence}{missing} In brackets: 95% intervals.")


def show(standing: Standing, *, leads: bool) -> None:
    with st.container(border=True):
        about, figure = st.columns([2, 1], gap="large", vertical_alignment="center")
        with about:
            labels = counted(
                standing.labelled, "model-labelled trace" if standing.is_model_labelled else "labelled trace"
            )
            with st.container(horizontal=True, vertical_alignment="center"):
                st.subheader(plain(standing.name), anchor=False, width="content")
                st.markdown(f":gray-badge[{standing.version_text.capitalize()}] :gray-badge[{labels}]")
            # With no judge, the question is only a guess from the name.
            question = f"*{plain(standing.question)}*  \n" if standing.version and standing.question else ""
            st.markdown(question + plain(standing.summary))
            step = standing.next_step
            screens.link(
                step.screen,
                step.title,
                primary=leads,
                key=f"next_{standing.name}",
                judge=standing.name,
                **step.query,
            )
        with figure.container(gap=None):
            show_figure(standing)


with st.container(horizontal=True, vertical_alignment="bottom"):
    st.title("Samepage", anchor=False)
    experiment_input(store)
    offer_new_experiment(store)
st.markdown("Label what your app said, teach its judge from the labels, and see whether the two now agree.")
if store.experiment_name == DEMO:
    st.info(
        "This is a demo: an invented shop's support assistant. Its traces are model-labelled, not experts' "
        "work, and some are left for you to label. Its verdicts are computed on this machine.",
        icon=":material/science:",
    )
show_cap_warning(store)
show_notices(store)
show_news(store)

judges = standings(store)
for standing in judges:
    show(standing, leads=standing is judges[0])
if judges:
    screens.link("failures", "Find what else goes wrong", primary=False)
elif traces.has_traces(store):
    st.info(
        "This experiment has traces but no judge. Not sure what to measure? Read some traces, note what is "
        "wrong, and make judges from your notes."
    )
    with st.container(horizontal=True):
        screens.link("failures", "Find what goes wrong")
        screens.link("traces", "Browse the traces", primary=False)
        screens.link("judges", "Create a judge", primary=False)
else:
    st.info("This experiment has no traces. Trace your app with MLflow, or bring a spreadsheet.")
    screens.link("data", "Import a file")
show_archive(store)
