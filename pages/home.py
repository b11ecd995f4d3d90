"""Every judge, where it stands, and its next step."""

import streamlit as st

from alignment.demo import EXPERIMENT as DEMO
from alignment.domain.unit_nouns import unit_noun
from alignment.overview.standing import Standing, standings
from alignment.stats.wording import counted, labellers, number, percent
from alignment.store import traces
from alignment.store.registry import live_versions
from alignment.ui import screens
from alignment.ui.alerts import show_notices
from alignment.ui.databricks import show_cap_warning
from alignment.ui.experiments import experiment_input, offer_new_experiment
from alignment.ui.news import show_archive, show_news
from alignment.ui.session import current_store
from alignment.ui.text import plain

store = current_store()


def show_figure(standing: Standing, noun: str) -> None:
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
    evidence = f"Kappa {number(measured.kappa)}, on {counted(measured.n, noun)} that it was not taught."
    missing = f" Left out with no verdict: {standing.missing:,}." * bool(standing.missing)
    st.caption(f"{evidence}{missing} In brackets: 95% intervals.")


def show(standing: Standing, *, leads: bool) -> None:
    live = live_versions(store).get(standing.name)
    noun = unit_noun(live.definition.reads if live else ())
    with st.container(border=True):
        about, figure = st.columns([2, 1], gap="medium", vertical_alignment="center")
        with about:
            labels = counted(standing.labelled, f"{'model-' * standing.is_model_labelled}labelled {noun}")
            with st.container(horizontal=True, vertical_alignment="center"):
                st.subheader(plain(standing.name), anchor=False, width="content")
                st.markdown(f":gray-badge[{standing.version_text.capitalize()}] :gray-badge[{labels}]")
            # With no judge, the question is only a guess from the name.
            question = f"*{plain(standing.question)}*  \n" if standing.version and standing.question else ""
            st.markdown(question + plain(standing.summary))
            step, name = standing.next_step, standing.name
            screens.link(step.screen, step.title, primary=leads, key=f"next_{name}", judge=name, **step.query)
        with figure.container(gap=None):
            show_figure(standing, noun)


with st.container(horizontal=True, vertical_alignment="bottom"):
    st.title("Samepage", anchor=False)
    experiment_input(store)
    offer_new_experiment(store)
judges = standings(store)
if store.experiment_name == DEMO:
    st.info(
        "A demo of an invented shop's assistant, judged on this machine. Its labels are model-labelled, not "
        "experts' work, and some traces are left for you to label.",
        icon=":material/science:",
    )
elif not judges:
    st.markdown("Label what your app said, teach its judge from the labels, and see whether the two agree.")
show_cap_warning(store)
show_notices(store)
show_news(store)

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
    screens.show_no_traces()
show_archive(store)
