"""Stepping through a list, an item or a page at a time."""

from collections.abc import Callable, Sequence

import streamlit as st


def pager(
    count: int,
    key: str,
    *,
    size: int = 1,
    noun: str = "",
    param: str | None = None,
    ids: Sequence[str] = (),
    on_move: Callable[[int], None] | None = None,
) -> range:
    """Draw Previous, Next and "3 of 20", and return the positions of the items to show.

    A list that fits on one page of several items gets no buttons. With `param` the URL keeps the place, and
    a link can set it. With `ids`, one an item, the place follows its item when the list shifts. `on_move`
    is called with the position that a button leads to.
    """
    names = ids or [str(position + 1) for position in range(count)]
    if not count or count <= size > 1:
        return range(count)

    def remember(position: int) -> None:
        st.session_state[f"{key}_place"] = names[position]
        if param and st.query_params.get(param) != names[position]:
            st.query_params[param] = names[position]

    def move(position: int) -> None:
        remember(position)
        if on_move:
            on_move(position)

    wanted = (param and st.query_params.get(param)) or st.session_state.get(f"{key}_place", "")
    is_past_end = not ids and wanted.isdecimal() and wanted != "0"
    position = names.index(wanted) if wanted in names else count - 1 if is_past_end else 0
    start = position - position % size
    shown = range(start, min(start + size, count))
    remember(start)
    with st.container(horizontal=True, vertical_alignment="center", width="content"):
        for title, to in (("Previous", start - size), ("Next", start + size)):
            label, is_off = f"{title} {noun}".strip(), not 0 <= to < count
            st.button(label, button_key(key, to > start), disabled=is_off, on_click=move, args=(to,))
        last = f"–{shown.stop:,}" if len(shown) > 1 else ""
        st.markdown(f"**{start + 1:,}{last} of {count:,}**", width="content")
    return shown


def button_key(key: str, is_next: bool) -> str:
    """Return the widget key of a pager's Next or Previous button, by which a script finds it."""
    return f"{key}_pager_{'next' if is_next else 'previous'}"
