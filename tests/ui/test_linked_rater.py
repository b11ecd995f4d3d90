"""A name in a link is taken for labeling, and never for what is minuted in a meeting."""

import pytest
from streamlit.testing.v1 import AppTest


def who():
    import streamlit as st

    from alignment.ui.session import current_rater

    st.text(str(current_rater()))


@pytest.mark.parametrize(("query", "name"), [({}, "chair"), ({"meeting": "1"}, "None")])
def test_a_meetings_link_lends_no_name(query, name):
    screen = AppTest.from_function(who, default_timeout=60)
    screen.query_params.update(query, rater="chair")
    assert screen.run().text[0].value == name
    assert "rater" not in screen.query_params
