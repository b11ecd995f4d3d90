import re
import threading

from playwright.sync_api import expect

from tests.support import scenario
from tests.support.scenario import RULE


def test_from_changed_guidance_through_drafts_to_a_measured_edit(page, app, store):
    scenario.set_up(store, app.model, 50, model="small", address=app.model.address)
    main = page.get_by_test_id("stMain")
    page.goto(app.url(store, "judges"))
    main.get_by_label("Guidance", exact=True).fill(RULE)
    main.get_by_role("button", name="Save").click()
    expect(main.get_by_text("Version 1 of the judge does not have the new guidance")).to_be_visible()
    main.get_by_role("button", name="Measure it with the new guidance").click()
    expect(main.get_by_role("button", name="See how it does")).to_be_visible()

    page.goto(app.url(store, "align"))
    main.get_by_text("Workbench:").click()
    prompt = main.get_by_role("textbox", name="Prompt")
    harmful = prompt.input_value().replace(RULE, "Be ![kind](http://127.0.0.1:9/x.png).")
    released, first = threading.Event(), threading.Semaphore(24)

    def holding_back_the_rest(request):
        if not first.acquire(blocking=False):
            released.wait(60)
        return scenario.scripted_judge(request)

    app.model.answer = holding_back_the_rest
    prompt.fill(harmful)
    prompt.press("Control+Enter")
    expect(main.get_by_text(re.compile(r"So far: Fixed 0 and broke [1-9]"))).to_be_visible()
    expect(main.get_by_text(re.compile("by rater_1: Because of reason")).first).to_be_visible()
    released.set()
    expect(main.get_by_text("Teach-side figures flatter")).to_be_visible()

    page.reload()
    expect(prompt).to_have_value(harmful)
    expect(main.get_by_text(f"-{RULE}")).to_be_visible()
    main.get_by_role("button", name="Ask the experts again").first.click()
    expect(main.get_by_text("With the experts again")).to_be_visible()
    main.get_by_role("button", name="Measure on the held-out side").click()
    expect(main.get_by_text("This edit is worse than the candidate")).to_be_visible()
    expect(main.locator("img")).to_have_count(0)
