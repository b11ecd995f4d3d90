"""On Home: what is new since the last meeting, the weekly note, and the archive of judges."""

import streamlit as st

from alignment.judge_management import archive
from alignment.overview.news import has_begun, news
from alignment.overview.weekly_note import next_note_ms, set_weekly_note
from alignment.stats.wording import moment
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.text import plain
from alignment.ui.widgets import change
from alignment.webhook import WEBHOOK_VARIABLE, webhook

_ACTIONS_SHOWN = 3


def show_news(store: Store) -> None:
    """Show what is new since the last meeting. With neither a meeting nor a session, draw nothing."""
    if not has_begun(store):
        return
    found = news(store)
    since = f"Since the meeting of {moment(found.since_ms)}" if found.has_met else "In the last 7 days"
    with st.container(border=True, horizontal=True, vertical_alignment="center", key="news"):
        lines = [f"**{since}:** {found.summary}", plain(found.who_is_behind)]
        lines += [f"Still to do: {plain(text)}" for text in found.actions[:_ACTIONS_SHOWN]]
        if (more := len(found.actions) - _ACTIONS_SHOWN) > 0:
            lines.append(f"The next meeting lists {more:,} more.")
        st.markdown("  \n".join(filter(None, lines)), width="stretch")
        # An open alert has its own line and link, just above.
        if (step := found.next_step) and not found.alerted_judges:
            screens.link(step.screen, step.title, primary=False, key="news_step", **step.query)
        with st.popover("Weekly note", type="tertiary"):
            _show_note_setting(store)


def _show_note_setting(store: Store) -> None:
    st.markdown("Posts what is waiting for each expert to your team's chat. It holds no sign-in link.")
    due_ms = next_note_ms(store)
    if due_ms is None and not webhook():
        st.markdown(f"First set `{WEBHOOK_VARIABLE}` to a Slack or Teams webhook, and restart the app.")
    elif st.button("Send it now and every week" if due_ms is None else "Stop sending it"):
        change(set_weekly_note, store, due_ms is None)
    if due_ms is not None:
        st.caption(f"The next one is due on {moment(due_ms)}, while the app runs.")


def show_archive(store: Store) -> None:
    active, deleted = archive.active_names(store), archive.deleted_names(store)
    archived = [name for name in archive.archived_names(store) if name not in deleted]
    if not (active or archived or deleted):
        return
    count = len(archived) + len(deleted)
    title = f"Archive ({count})" if count else "Archive"
    with st.popover(title, type="tertiary", key="archive"):
        for name in archived:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"**{plain(name)}**")
                if st.button("Bring back", key=f"unarchive_{name}"):
                    change(archive.unarchive_judge, store, name)
        for name in deleted:
            st.markdown(f"**{plain(name)}** was deleted in MLflow. Its labels are kept.")
            screens.link("judges", "Create it again", primary=False, key=f"again_{name}", judge=name)
        if active:
            chosen = st.selectbox("Judge to archive", active)
            st.caption("It leaves Home and the lists, and its monitor stops. Nothing is deleted.")
            if st.button("Archive it"):
                change(archive.archive_judge, store, chosen)
