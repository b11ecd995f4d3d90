"""Every screen still opens, in plain words, after traces or a judge are deleted in MLflow."""

from dataclasses import replace
from pathlib import Path

from streamlit.testing.v1 import AppTest

from alignment.aligning.aligning import align
from alignment.review.meetings import start_meeting
from alignment.store import cache
from alignment.ui.screens import SCREENS
from tests.support import scenario
from tests.support.scenario import JUDGE

PAGES = Path(__file__).parents[2] / "pages"


def show(folder, names, opened):
    import streamlit as st

    from alignment.errors import SamepageError

    pages = [st.Page(folder / f"{name}.py", url_path=name, default=name == opened) for name in names]
    try:
        st.navigation(pages).run()
    except SamepageError as error:  # The app shows it as it is.
        st.error(str(error))


def text_on(store, name, **link):
    screen = AppTest.from_function(show, args=(PAGES, list(SCREENS), name), default_timeout=60)
    screen.session_state["store"] = store
    screen.query_params.update(judge=JUDGE, **link)
    assert not screen.run().exception, name
    assert screen.title or screen.error or screen.markdown, name
    return " ".join(
        each.value for kind in ("markdown", "caption", "info", "warning") for each in screen.get(kind)
    )


def test_deleted_traces_and_a_deleted_judge(store, model, monkeypatch):
    from mlflow.genai.scorers import delete_scorer

    monkeypatch.setenv("SAMEPAGE_RATER", "rater_1")
    trace_ids = scenario.set_up(store, model, 40)
    run_id = align(store, JUDGE).run_id
    start_meeting(store, JUDGE)
    shown, names = replace(store, max_age=600), sorted(SCREENS.keys() - {"chat", "shared"})
    assert "40 labelled traces" in text_on(shown, "home")

    store.client.delete_traces(store.experiment_id, trace_ids=trace_ids[10:])
    for name in names:  # The trace index still has them.
        text_on(shown, name)
    store.activate()
    delete_scorer(name=JUDGE, experiment_id=store.experiment_id, version="all")
    cache.forget(store)
    texts = {name: text_on(shown, name) for name in names}
    assert "was deleted in MLflow. Its labels are kept." in texts["home"]
    assert "was deleted after this alignment" in text_on(shown, "agreement", run=run_id)
