"""Widgets whose choice is kept in the URL, so that it outlasts a reload and a visit to another screen."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Literal
from urllib.parse import quote, unquote

import streamlit as st
from streamlit.elements.lib.mutable_tab_container import TabContainer

from alignment.ui.session import choice, choose
from alignment.ui.widgets import bound, select


def url_select(
    label: str,
    param: str,
    titles: Mapping[str, str],
    default: str | None = None,
    width: int | Literal["stretch"] = "stretch",
) -> str:
    """Draw a select box of the `titles`, and return the key of the chosen one."""
    chosen = choice(param) or ""
    if chosen in titles:
        choose(param, chosen)
    else:
        chosen = default or next(iter(titles))
    select(label, titles, chosen, partial(choose, param), f"{param}_{label}_{chosen}", width=width)
    return chosen


def url_multiselect(label: str, param: str, titles: Mapping[str, str]) -> list[str]:
    """Draw a multiselect of the `titles`, if there are any, and return the keys of the chosen ones."""
    if not titles:
        return []
    chosen = [each for each in map(unquote, (choice(param) or "").split(",")) if each in titles]
    choose(param, choice(param))
    field = bound(param, chosen, lambda keys: choose(param, ",".join(map(quote, keys)) or None))
    st.multiselect(label, titles, format_func=titles.__getitem__, placeholder="None", **field)
    return chosen


def url_tabs(param: str, names: Sequence[str], default: str | None = None) -> dict[str, TabContainer]:
    """Draw tabs, and return them by name. Only the chosen one is `open`."""
    if (chosen := choice(param)) in names:
        choose(param, chosen)
    shown = chosen if chosen in names else default or names[0]
    tabs = st.tabs(names, **bound(f"{param}s", shown, partial(choose, param)))
    return dict(zip(names, tabs, strict=True))


@contextmanager
def open_tab(param: str, names: Sequence[str], default: str | None = None) -> Iterator[str]:
    """Draw `url_tabs`, enter the one that is open, and yield its name."""
    name, tab = next(each for each in url_tabs(param, names, default).items() if each[1].open)
    with tab:
        yield name
