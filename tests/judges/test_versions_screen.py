"""What Judges, Readiness and Align keep, ask and report, in a browser."""

import re

from playwright.sync_api import expect

from alignment.judging.judges import create_judge, draft_judge
from alignment.store import registry
from tests.judges.test_kinds_screen import type_into
from tests.support import scenario
from tests.support.model_server import refusal
from tests.support.scenario import JUDGE

# Streamlit would make links, an icon, emoji, an arrow and an image of these.
COPIED = (
    "See http://localhost:8000/v1?a=1_2, www.x.org or ann@x.org -> --allow-address openai:/ft:a:smile:1 "
    "at 12:30:45 :material/home: :material_home: -- `http://x`]![i](http://127.0.0.1:9/i.png) $a$ >= *b*"
)


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_changing_the_model_asks_first_and_can_be_undone(app, store, page):
    create_judge(store, draft_judge("a", "Q?", model="anthropic:/older"))
    create_judge(
        store, draft_judge("b", "Q?", model="small", address=app.model.address, parameters={"seed": 1})
    )
    create_judge(store, draft_judge("c", "Q?"))
    page.goto(app.url(store, "judges", judge="a"))
    page.get_by_role("tab", name="New judge").click()
    name = page.get_by_label("Model name").locator("visible=true")
    expect(name).to_have_value("small")
    expect(page.get_by_label("Address", exact=True)).to_have_value(app.model.address)

    page.get_by_role("tab", name="a", exact=True).click()
    page.get_by_text("Change the model").click()
    expect(name).to_have_value("older")
    type_into(page, "Model name", "newer")
    type_into(page, "Parameters (optional), one to a line", "temperature=0.5")
    press(page, "Use this model")
    expect(page.get_by_role("dialog")).to_contain_text("anthropic:/newer, temperature=0.5")
    assert len(registry.versions(store, "a")) == 1
    press(page, "Make it live")
    expect(page.get_by_text("Version 2 is live. It has not been measured.")).to_be_visible()
    page.get_by_text("Version 1 ·").click()
    press(page, "Restore version 1")
    press(page, "Make it live")
    expect(page.get_by_text("Version 3 is live")).to_be_visible()
    models = [each.definition.model for each in registry.versions(store, "a")]
    assert models == ["anthropic:/older", "anthropic:/newer", "anthropic:/older"]


def test_failed_calls_are_shown_and_options_survive_a_reload_and_another_screen(app, store, page):
    scenario.set_up(store, app.model, 30, model="openai:/gpt-4.1-mini")
    app.model.answer = lambda request: refusal(400, COPIED)
    main = page.get_by_test_id("stMain")
    page.goto(app.url(store, "readiness"))
    expect(main.get_by_text("Forecast: about 30 calls")).to_be_visible()
    press(page, "Run the judge")
    alert = main.get_by_role("alert")
    expect(alert).to_contain_text("See")
    assert COPIED in alert.text_content() and not alert.locator("a, img").count()
    press(page, "Dismiss")
    expect(alert).to_have_count(0)

    def expect_options(dollars):
        expect(main.get_by_text("Optimizer: gepa.")).to_be_visible()
        expect(main.get_by_text(f"The cap of ${dollars} will likely stop it first.")).to_be_visible()

    def open_screen(title):
        page.get_by_test_id("stSidebarNav").get_by_text(title).click()
        expect(main.get_by_role("heading", name=title, exact=True)).to_be_visible()

    app.model.answer, start = scenario.scripted_judge, re.compile(r"^(tune )?(icon )?Align$")
    open_screen("Align")
    main.get_by_text("Options: optimizer").click()
    main.get_by_text("gepa", exact=True).click()
    type_into(page, "Cap in dollars", "0")
    asked = len(app.model.requests)
    main.get_by_role("button", name=start).click()
    expect(alert.get_by_text("must be a number above zero")).to_be_visible()
    assert len(app.model.requests) == asked
    type_into(page, "Cap in dollars", "0.0005")
    expect_options(0.0005)
    open_screen("Judges")
    open_screen("Align")
    expect_options(0.0005)
    page.reload()
    expect_options(0.0005)

    main.get_by_role("button", name=start).click()
    expect(alert.get_by_text("Stopped at the cap of $0.0005")).to_be_visible()
    page.goto(app.url(store, "align", judge=JUDGE))
    expect_options(0.0005)

    open_screen("Judges")
    main.get_by_text("Change the model").click()
    type_into(page, "Model name", "gpt-4.1-nano")
    press(page, "Use this model")
    press(page, "Measure it first")
    expect(main.get_by_text("Traces go to openai:/gpt-4.1-mini and openai:/gpt-4.1-nano.")).to_be_visible()
