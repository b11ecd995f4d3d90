"""What was typed for a new judge outlasts a reload, until the judge is created."""

from streamlit.testing.v1 import AppTest


def form(store):
    from alignment.ui.judges.form import show_new_judge_form

    show_new_judge_form(store, None)


def test_the_text_of_a_new_judge_survives_a_reload(store, model):
    def opened():
        screen = AppTest.from_function(form, args=(store,), default_timeout=60)
        screen.session_state["store"], screen.session_state["samepage_browser"] = store, "own"
        return screen.run()

    def texts(screen):
        return screen.text_input[0].value, screen.text_area[0].value

    first = opened()
    first.text_input[0].set_value("polite")
    first.text_area[0].set_value("Is it polite?").run()
    again = opened()
    assert (texts(again), again.warning.len) == (("polite", "Is it polite?"), 0)
    again.text_input[1].set_value("scripted")
    again.button(key="create_new").click().run()
    assert not again.error, again.error[0].value
    assert texts(again) == texts(opened()) == ("", "")
