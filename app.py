"""Sign-in and navigation. Start it with `samepage serve`, or with `streamlit run app.py`."""

import streamlit as st

from alignment.ui import screens
from alignment.ui.activity import show_activity, show_index_progress
from alignment.ui.databricks import show_warehouse_wait
from alignment.ui.menu import show_menu, unfold_menu
from alignment.ui.server import MIDDLEWARE, lifespan, show_error
from alignment.ui.session import current_store, open_experiment, show_rater
from alignment.ui.sign_in import require_person, show_person


def main() -> None:
    screens.set_up_page()
    person = require_person()
    page = show_menu(person)
    open_experiment(person)
    show_person(person)
    show_rater(person, page.url_path)
    show_warehouse_wait(person)
    if person.is_owner:
        unfold_menu(person, current_store(), page)
        show_activity(current_store())
        if page.url_path != "label":  # Its card deals with a large experiment by itself.
            show_index_progress(current_store())
    page.run()


# Given a function, Streamlit does not serve pages/ by itself, so a deep link cannot skip main().
app = st.App(main, middleware=MIDDLEWARE, lifespan=lifespan, on_script_error=show_error)
