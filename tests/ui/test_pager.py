"""The one pager: its buttons, its place in the URL, and lists that change under it."""

import pytest
from streamlit.testing.v1 import AppTest


def screen(**options):
    import streamlit as st

    from alignment.ui.pager import pager

    items = st.session_state["items"]
    ids = items if options.pop("by_id", False) else ()
    st.text("".join(items[at] for at in pager(len(items), "list", ids=ids, **options)))


def opened(items, link=None, **options):
    app = AppTest.from_function(screen, kwargs=options, default_timeout=30)
    app.session_state["items"] = list(items)
    app.query_params.update(link or {})
    return app.run()


def test_pages_cover_the_list_once_and_stop_at_its_ends():
    app = opened("abcde", size=2)
    assert app.button[0].disabled
    pages = [(app.text[0].value, app.markdown[0].value)]
    while not app.button[1].disabled:
        app.button[1].click().run()
        pages.append((app.text[0].value, app.markdown[0].value))
    assert pages == [("ab", "**1–2 of 5**"), ("cd", "**3–4 of 5**"), ("e", "**5 of 5**")]
    app.session_state["items"] = list("abc")
    assert app.run().text[0].value == "c"


@pytest.mark.parametrize("items", ["", "ab"])
def test_one_page_has_no_buttons(items):
    app = opened(items, size=2)
    assert (app.text[0].value, len(app.button)) == (items, 0)


@pytest.mark.parametrize(("place", "shown"), [("2", "b"), ("99", "c"), ("0", "a"), ("-1", "a"), ("x", "a")])
def test_a_link_sets_the_place(place, shown):
    assert opened("abc", {"place": place}, param="place").text[0].value == shown


def test_the_place_follows_its_item_when_the_list_shifts():
    app = opened("abc", param="item", by_id=True)
    app.button[1].click().run()
    app.session_state["items"] = list("xyabc")
    assert (app.run().text[0].value, app.markdown[0].value) == ("b", "**4 of 5**")
