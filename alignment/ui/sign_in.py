"""Who is using the app."""

from urllib.parse import unquote

import streamlit as st

from alignment.access import Person, SignIn, current_access
from alignment.ui.auth_middleware import PERSON_HEADER
from alignment.ui.text import plain


def current_person() -> Person | None:
    """Return who the auth middleware let in. With no sign-in the app is on loopback, and its user owns it."""
    access = current_access()
    if access.sign_in is SignIn.NONE:
        return Person(None, is_owner=True)
    return access.person(unquote(st.context.headers.get(PERSON_HEADER, "")))


def require_person() -> Person:
    """Return the `current_person`. A page that is somehow run without the auth middleware shows nothing."""
    if not (person := current_person()):
        st.stop()
    return person


def show_person(person: Person) -> None:
    if person.name:
        st.sidebar.caption(f"Signed in as **{plain(person.name)}**")
    if current_access().sign_in is SignIn.OIDC:
        st.sidebar.button("Sign out", on_click=st.logout, type="tertiary")
