"""The owner's view of labeling: who has done what, where raters differ, and the sessions."""

import streamlit as st

from alignment.access import SignIn, current_access
from alignment.domain.flags import FlagKind, current_flags
from alignment.domain.unit_nouns import unit_noun
from alignment.judging.judges import evidence_for, judge_names
from alignment.labeling.saving import answered_traces
from alignment.labeling.sessions import list_sessions
from alignment.labeling.team import Disagreement, RaterTally, disagreements, tallies
from alignment.stats.wording import counted
from alignment.ui import screens
from alignment.ui.session import choice, choose, current_store, judge_header
from alignment.ui.team.disagreements import show_disagreements
from alignment.ui.team.invites import show_invites
from alignment.ui.team.raters import show_raters
from alignment.ui.team.sessions import show_sessions
from alignment.ui.url_widgets import open_tab


def headline(raters: list[RaterTally], differences: list[Disagreement], has_session: bool) -> str:
    people = [each for each in raters if not each.is_model_labelled]
    by_model = sum(each.labels for each in raters if each.is_model_labelled)
    unsettled = [each for each in differences if not each.adjudication]
    ties = sum(each.value is None for each in unsettled)
    next_step = "Send each one their link." if has_session else "Start a session to send them a link."
    sentences = [
        f"{counted(len(people), 'rater')} gave {counted(sum(each.labels for each in people), 'label')}."
        if people
        else f"No expert has labelled yet. {next_step}",
        people and by_model and f"Model-labelled: {by_model:,}.",
        unsettled and f"To settle: {counted(len(unsettled), 'disagreement')}.",
        0 < ties < len(unsettled) and f"Tied: {ties:,}.",
    ]
    return " ".join(map(str, filter(None, sentences)))


store, has_invites = current_store(), current_access().sign_in is SignIn.INVITE
if has_invites and not judge_names(store):  # Experts can note what is wrong before there is a judge.
    st.title("Team", anchor=False)
    show_invites()
    st.stop()
judge = judge_header("Team")
traces, noun = answered_traces(store, judge.name), unit_noun(judge.reads)
raters, differences = tallies(traces, judge.question), disagreements(traces, judge.question)
has_session = any(each.is_open and judge.name in each.plan.judges for each in list_sessions(store))
st.subheader(headline(raters, differences, has_session), anchor=False)

tabs = ["Raters", "Disagreements", "Sessions and links"] + ["Invites"] * has_invites
# Chosen once, so that a first label does not take away the tab in which someone is typing.
choose("tab", choice("tab") or ("Raters" if raters else "Sessions and links"))
with open_tab("tab", tabs) as title:
    if title == "Disagreements":
        show_disagreements(store, judge, differences)
    elif title == "Sessions and links":
        show_sessions(store, judge)
    elif title == "Invites":
        show_invites()
    elif raters:
        show_raters(raters, judge.scale, evidence_for(store, judge).labelled, noun)
        if flagged := sum(bool(current_flags(t, judge.name, FlagKind.DISCUSS)) for t in traces):
            label = f"To discuss: {counted(flagged, noun)}"
            screens.link("traces", label, primary=False, judge=judge.name, disagreement="discuss")
    else:
        st.info(f"Start a session to give each expert a link, or label some {noun}s yourself.")
        screens.link("label", f"Label {noun}s")
