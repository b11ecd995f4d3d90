"""A name in a link is taken on Label alone, and signs nothing but labels."""

import pytest
from streamlit.testing.v1 import AppTest


def who(screen):
    import streamlit as st

    from alignment.ui.session import current_rater, show_rater
    from alignment.ui.sign_in import require_person

    show_rater(require_person(), screen)
    st.text(f"{current_rater(for_labels=True)} labels, {current_rater()} decides")


@pytest.mark.parametrize(("name", "labels"), [("label", "chair"), ("agreement", None), ("meeting", None)])
def test_a_link_lends_no_name_to_a_decision(name, labels):
    screen = AppTest.from_function(who, default_timeout=60, args=(name,))
    screen.query_params.update(rater="chair")
    for _ in range(2):
        assert screen.run().text[0].value == f"{labels} labels, None decides"
        assert "chair" not in str(screen.query_params)
