"""The owner's controls over alignment, on the screen and by command."""

import re

from playwright.sync_api import expect

from alignment.aligning.alignments import alignment_records, load_alignment
from tests.support import scenario
from tests.support.model_server import refusal
from tests.support.scenario import JUDGE, RULE

HOSTILE = "Mind ![x](http://127.0.0.1:9/x.png) and {{ trace }}"


def test_capping_resuming_and_editing_on_the_screen(page, app, store):
    scenario.set_up(store, app.model, 50, model="small", address=app.model.address)
    app.model.answer = scenario.needing_examples
    page.goto(app.url(store, "align"))
    main = page.get_by_test_id("stMain")
    start = main.get_by_role("button", name=re.compile(r"^(tune )?(icon )?Align$"))
    expect(main.get_by_text(re.compile(r"Forecast: about \d+ calls.*cost unknown"))).to_be_visible()
    main.get_by_text("Options: optimizer").click()
    main.get_by_label("Cap on calls").fill("75")
    main.get_by_label("Cap on calls").press("Enter")
    expect(main.get_by_text("The cap of 75 calls will likely stop it first.")).to_be_visible()
    start.click()
    expect(main.get_by_role("alert").get_by_text("Stopped at the cap of 75 calls")).to_be_visible()
    expect(main.get_by_text("Stopped at the cap")).to_have_count(1)
    start.click()
    main.get_by_role("button", name="See agreement").click()

    main.get_by_text(re.compile(r"The prompt holds trace text: \d examples")).click()
    # Playwright would scroll inside the expander while it unfolds, and the button would slide from under it.
    expander = main.locator("details", has_text="Remove it").element_handle()
    page.wait_for_function("box => box.open && box.scrollHeight <= box.clientHeight", arg=expander)
    main.get_by_role("button", name="Remove it").click()
    expect(main.get_by_label("Guideline 1")).to_have_value(RULE)
    main.get_by_text("Show its 1 label").click()
    expect(page.get_by_text(re.compile(r"by rater_1: Because of reason"))).to_be_visible()
    main.get_by_text("Remove all trace text").click()
    main.get_by_label("New guidelines").fill(HOSTILE)
    app.model.answer = lambda request: refusal(401, "No such key.")
    main.get_by_role("button", name="Measure the edited judge").click()
    expect(main.locator(".st-key-expander_editor").get_by_role("alert")).to_be_in_viewport()
    app.model.answer = scenario.needing_examples
    main.get_by_role("button", name="Measure the edited judge").click()
    expect(main.get_by_text(re.compile(r"added 1 guideline, removed \d examples"))).to_be_visible()
    expect(main.get_by_label("Guideline 2")).to_have_value(HOSTILE.replace("{{", "{ {"))
    expect(main.locator("img")).to_have_count(0)
    assert "(reply " not in load_alignment(store, alignment_records(store)[0].run_id).candidate.instructions


def test_the_commands(samepage, store, model):
    scenario.set_up(store, model, 70)
    assert samepage("align", JUDGE, "--dry-run")["forecast"]["dollars"] is None and not model.requests
    tried = samepage("try-several", JUDGE, "--model", "openai:/other", "--max-calls", 5000)
    assert len(tried["entries"]) == 4 and tried["alignment"]["finding"] == "better"
    assert tried["usage"]["calls"] + tried["alignment"]["usage"]["calls"] == len(model.requests)
    run = ("--run", tried["alignment"]["run_id"])
    [guideline] = samepage("prompt", JUDGE, *run)["guidelines"]
    assert (guideline["text"], guideline["labels"][0]["rater"]) == (RULE, "rater_1")
    edited = samepage("edit", JUDGE, *run, "--reword", 1, "Be kind.", "--remove-trace-text")
    assert (edited["guidelines"], edited["examples"], edited["finding"]) == (["Be kind."], 0, "inconclusive")
    assert samepage("curve", JUDGE)["points"][0]["labels"] == 0
