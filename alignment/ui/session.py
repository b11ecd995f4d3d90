"""The choices that follow a person from screen to screen: experiment, judge and rater.

Each is kept in the URL, so that a reload or a shared link opens the same thing. But a shared link must not
lend its sender's name: for that the URL holds only the key of a cookie, which no other browser has.
A link with `rater=` names whoever opens it on Label alone, and that name signs nothing but labels.
"""

import os
from dataclasses import replace
from functools import partial
from urllib.parse import quote, unquote
from uuid import uuid4

import streamlit as st

from alignment.access import Person
from alignment.domain.digest import digest
from alignment.judge_management.archive import active_names
from alignment.judging.judges import JudgeState, find_judge, judge_names
from alignment.operations.experiments import open_store
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.auth_middleware import team_store
from alignment.ui.sign_in import require_person
from alignment.ui.text import plain
from alignment.ui.widgets import select

SCREEN_MAX_AGE_SECONDS = 2.0

_BROWSER = "samepage_browser"
_RATER_KEY = "me"
_LINKED = "link-"  # Starts the key of a name that came in a link.
_COOKIE = "samepage_rater_"
_COOKIE_SECONDS = 365 * 86_400
_UNSEEN = '<span id="unseen"></span><style>.stElementContainer:has(#unseen) { display: none; }</style>'
# A field sends its text when it loses the focus, which a reload does not take. This may come too late.
_SEND_ON_LEAVING = "window.onbeforeunload = () => document.activeElement?.blur();"


def choice(name: str) -> str | None:
    """Return what was chosen under this name: in the URL, else on an earlier screen."""
    value: str | None = st.query_params.get(name) or st.session_state.get(f"chosen_{name}")
    return value


def choose(name: str, value: str | None) -> None:
    if name == "rater":
        _keep_rater(value)
        return
    st.session_state[f"chosen_{name}"] = value
    if value is None:
        st.query_params.pop(name, None)
    elif st.query_params.get(name) != value:
        st.query_params[name] = value


def browser_id() -> str:
    """Return a random id of this browser, which a cookie holds until the browser is closed."""
    cookie = st.context.cookies.get(_BROWSER)
    is_ours = isinstance(cookie, str) and cookie.isalnum()
    return str(st.session_state.setdefault(_BROWSER, cookie if is_ours else uuid4().hex))


def open_experiment(person: Person) -> None:
    chosen = choice("experiment") if person.is_owner else team_store().experiment_id
    store = st.session_state.get("store")
    if store is None or store.experiment_id != chosen:
        store = st.session_state["store"] = replace(open_store(chosen), max_age=SCREEN_MAX_AGE_SECONDS)
    choose("experiment", store.experiment_id)
    if person.is_owner:
        st.sidebar.caption(f"Experiment: **{plain(store.experiment_name)}**")


def current_store() -> Store:
    store: Store = st.session_state["store"]
    return store


def current_rater(*, for_labels: bool = False) -> str | None:
    """Return who signed in. With no sign-in: the name that was typed, else the one from launch."""
    if name := require_person().name:
        return name
    name, is_linked = _kept_rater()
    return (name if for_labels or not is_linked else None) or os.environ.get("SAMEPAGE_RATER")


def show_rater(person: Person, screen: str) -> None:
    """Say under whose name things are saved where there is no sign-in, and have the browser keep it."""
    if (linked := st.query_params.pop("rater", None)) and screen == "label" and not person.name:
        _keep_rater(linked, is_linked=True)
    name, is_linked = _kept_rater()
    cookies = [f"{_BROWSER}={browser_id()}"]
    if not person.name and (rater := current_rater(for_labels=True)):
        st.sidebar.caption(f"{'Labeling' if is_linked else 'Working'} as **{plain(rater)}**")
    if name and not person.name:
        st.sidebar.button("Not you?", type="tertiary", on_click=_forget_person)
        cookies.append(f"{_COOKIE}{choice(_RATER_KEY)}={quote(name, safe='')}; max-age={_COOKIE_SECONDS}")
    script = "".join(f'document.cookie = "{cookie}; path=/; samesite=lax";' for cookie in cookies)
    st.html(f"{_UNSEEN}<script>{script}{_SEND_ON_LEAVING}</script>", unsafe_allow_javascript=True)


def _forget_person() -> None:
    _keep_rater(None)
    st.session_state[_BROWSER] = uuid4().hex  # The next person must not find this one's unsaved text.


def _kept_rater() -> tuple[str | None, bool]:
    """Return the name that the URL's key stands for in this browser, and whether it came in a link."""
    key = choice(_RATER_KEY) or ""
    cookie = st.context.cookies.get(_COOKIE + key)
    name = st.session_state.get(_COOKIE + key) or (unquote(cookie) if isinstance(cookie, str) else None)
    is_linked = bool(name) and key.startswith(_LINKED)
    _keep_rater(name, is_linked=is_linked)
    return name, is_linked


def _keep_rater(name: str | None, *, is_linked: bool = False) -> None:
    key = _LINKED * is_linked + digest("rater", name)[:10] if name else None
    st.session_state[f"{_COOKIE}{key}"] = name
    choose(_RATER_KEY, key)


def judge_header(title: str) -> JudgeState:
    """Draw the title with the choice of judge beside it, and return the judge. With none, stop the page."""
    store, chosen = current_store(), choice("judge")
    is_owner = require_person().is_owner
    # With every judge archived, the owner must still reach the screen on which a new one is made.
    names = active_names(store) or (judge_names(store) if is_owner else [])
    if chosen and chosen not in names:
        # Labels can exist with no judge; find_judge says so if there are none.
        names, chosen = ([*names, chosen], chosen) if is_owner else (names, None)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.title(title, anchor=False)
        if names:
            chosen = chosen or names[0]
            titles = {name: name for name in names}
            select("Judge", titles, chosen, partial(choose, "judge"), f"judge_{chosen}", width=300)
    if not chosen and not is_owner:
        st.info("There is nothing to label yet.")
        st.stop()
    if not chosen:
        st.info("This experiment has no judge yet. A judge starts from one question about a reply.")
        with st.container(horizontal=True):
            screens.link("judges", "Create a judge")
            screens.link("failures", "Find what goes wrong first", primary=False)
        st.stop()
    choose("judge", chosen)
    return find_judge(store, chosen)
