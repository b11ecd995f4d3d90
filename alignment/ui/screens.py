"""The screens, in the order of the work."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import streamlit as st

from alignment.access import Person
from alignment.review.sharing import shared_meetings
from alignment.ui.auth_middleware import team_store
from alignment.user_app.apps import launch_apps


@dataclass(frozen=True)
class Screen:
    """An entry of the navigation."""

    title: str
    icon: str
    group: str = ""
    for_experts: bool = False
    is_offered: Callable[[Person], bool] = lambda person: True


def _has_shared_meetings(person: Person) -> bool:
    return not person.is_owner and bool(shared_meetings(team_store()))


SET_UP, ASK, TEACH, USE = "1 · Set up", "2 · Ask the experts", "3 · Teach the judge", "4 · Put it to work"

# The key is the screen's address and the name of its script in pages/.
SCREENS = {
    "home": Screen("Home", "home"),
    "data": Screen("Data", "upload_file", SET_UP),
    "traces": Screen("Traces", "table_rows", SET_UP),
    "failures": Screen("Failure modes", "troubleshoot", SET_UP),
    "judges": Screen("Judges", "gavel", SET_UP),
    "label": Screen("Label", "edit_note", ASK, for_experts=True),
    "chat": Screen("Chat", "chat", ASK, for_experts=True, is_offered=lambda person: bool(launch_apps())),
    "team": Screen("Team", "groups", ASK),
    "readiness": Screen("Readiness", "checklist", TEACH),
    "align": Screen("Align", "tune", TEACH),
    "agreement": Screen("Agreement", "handshake", TEACH),
    "meeting": Screen("Meeting", "co_present", TEACH),
    "shared": Screen("Meetings", "co_present", TEACH, for_experts=True, is_offered=_has_shared_meetings),
    "datasets": Screen("Datasets", "list_alt", USE),
    "evaluate": Screen("Evaluate", "science", USE),
    "monitor": Screen("Monitor", "monitor_heart", USE),
}
_MEETING_SCREENS = ("meeting", "shared")


# Streamlit's own margins would take a quarter of a projector's 1280 by 720. To save a line more, a choice
# beside a screen's title has its label on the left. The dark theme's blue is too dim for text.
_STYLE = """<style>
[data-testid="stMainBlockContainer"] { padding-top: 3.75rem; }
@media (min-width: 48rem) {
  [data-testid="stMainBlockContainer"] { padding: 3.75rem 2.5rem 4rem; }
  [data-testid="stBottomBlockContainer"] { padding: 1rem 2.5rem 1.5rem; }
}
[data-testid="stSidebarHeader"] { height: 2.25rem; margin-bottom: 0; }
.stHeading h1 { padding-top: 0; }
.stHorizontalBlock > :has(h1) ~ * .stSelectbox { display: flex; gap: 0.6rem; align-items: center; }
.stHorizontalBlock > :has(h1) ~ * .stSelectbox > label { flex: none; gap: 0.3rem; margin: 0; }
.stHorizontalBlock > :has(h1) ~ * .stSelectbox > div { flex: 1; min-width: 0; }
[role="tab"][aria-selected="true"] p, button[data-variant][data-selected] p,
.stSlider [data-testid$="Value"] {
  color: light-dark(#0B62AD, #7DB9F2);
}
</style>"""


def set_up_page() -> None:
    # A Material icon would be fetched from the web.
    st.set_page_config(page_icon="⚖️", layout="wide", initial_sidebar_state=230)
    st.html(_STYLE)


def navigation(person: Person) -> dict[str, list[st.Page]]:
    """Return the person's screens, by group. The address of any other leads to the nearest that they have."""
    # The default page has no address of its own, and links to Label need one.
    start = [] if person.is_owner else [st.Page(_start_labeling, default=True, visibility="hidden")]
    groups: dict[str, list[st.Page]] = {"": start}
    offered = [n for n, s in SCREENS.items() if (person.is_owner or s.for_experts) and s.is_offered(person)]
    for name, screen in SCREENS.items():
        if name in offered:
            icon = f":material/{screen.icon}:"
            page = st.Page(script(name), title=screen.title, icon=icon, default=name == "home")
        else:
            page = st.Page(
                partial(_lead_on, name, offered), title=screen.title, url_path=name, visibility="hidden"
            )
        groups.setdefault(screen.group if person.is_owner else "", []).append(page)
    return groups


def _lead_on(name: str, offered: Collection[str]) -> None:
    """Go to the nearest screen that the person has. A meeting has one link for owners and experts alike."""
    if name in _MEETING_SCREENS and "meeting" in st.query_params:
        for other in set(_MEETING_SCREENS).intersection(offered):
            st.switch_page(script(other), query_params=st.query_params.to_dict())
        st.title("Meeting", anchor=False)
        st.info("This meeting is not shared with you. Its chair can share it.")
        link("label", "Go to your labeling")
    else:
        st.switch_page(script("home" if "home" in offered else "label"))


def _start_labeling() -> None:
    st.switch_page(script("label"))


def script(name: str) -> str:
    return f"pages/{name}.py"


def link(name: str, label: str, *, primary: bool = True, key: str | None = None, **query: str) -> None:
    """Draw a button that opens another screen. `label` is Markdown."""
    icon = f":material/{SCREENS[name].icon}:"
    if st.button(label, icon=icon, type="primary" if primary else "secondary", key=key):
        st.switch_page(script(name), query_params=query)


def show_no_traces() -> None:
    st.info("This experiment has no traces. Trace your app with MLflow, or bring a spreadsheet.")
    link("data", "Import a file")
