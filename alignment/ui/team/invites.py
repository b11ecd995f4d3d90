"""The Team screen's invites."""

from contextlib import suppress
from datetime import datetime
from urllib.parse import urljoin

import streamlit as st

from alignment.domain.label import rater_key
from alignment.errors import SamepageError
from alignment.labeling import invites
from alignment.ui.auth_middleware import team_store
from alignment.ui.sign_in import require_person
from alignment.ui.text import plain
from alignment.ui.widgets import showing_failure


def app_address() -> str:
    return urljoin(st.context.url or "/", ".")


def show_invites() -> None:
    """Draw the form that makes a link, and the people who have one."""
    store = team_store().fresh()
    with st.form("invite", clear_on_submit=True), st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Name", placeholder="Whom to invite", help="Their labels are saved under it.")
        days = st.number_input("Days", 1, invites.MAX_DAYS, invites.DEFAULT_DAYS, width=160)
        submitted = st.form_submit_button("Make a link", type="primary")
    if submitted:
        with showing_failure():
            link = invites.invite(store, name, app_address(), days, replace=not _is_me(name))
            st.success(
                "This link signs you in. It is shown once, and your earlier one still works."
                if _is_me(name)
                else f"Send this link to **{plain(name)}** alone. It is shown once, and ends earlier ones."
            )
            st.code(link, language=None, wrap_lines=True)
    for each in invites.invites(store):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"**{plain(each.name)}**, until {datetime.fromtimestamp(each.expires_at):%d %b %Y}",
                width="stretch",
            )
            if _is_me(each.name):
                st.caption("This is you", width="content")
            else:
                st.button("Revoke", key=f"revoke_{rater_key(each.name)}", on_click=_revoke, args=(each.name,))


def _is_me(name: str) -> bool:
    """Tell whether it is the owner's own name. One who ended their own link would be shut out."""
    return rater_key(name) == rater_key(require_person().name or "")


def _revoke(name: str) -> None:
    with suppress(SamepageError):  # Someone else has just done so.
        invites.revoke(team_store(), name)
