"""The Judges screen, in a browser."""

from mlflow.genai import scorers
from mlflow.genai.judges import make_judge
from playwright.sync_api import expect

from alignment.judging.judges import find_judge
from alignment.store import registry
from tests.support.kinds import MODEL, register


def type_into(page, label, text):
    field = page.get_by_label(label, exact=True).locator("visible=true")
    field.fill(text)
    field.blur()


def test_choosing_a_builtin_then_exporting_and_importing_it(app, store, page):
    page.goto(app.url(store, "judges"))
    expect(page.get_by_text("The key comes from OPENAI_API_KEY")).to_be_visible()
    page.get_by_text("A built-in", exact=True).click()
    page.get_by_text("ConversationalGuidelines", exact=True).click()
    type_into(page, "Guidelines, one to a line", "Never quote a price.")
    page.get_by_role("button", name="Create the judge").click()
    expect(page.get_by_role("alert")).to_contain_text("Type the model's name.")
    type_into(page, "Model name", "gpt-4o")
    page.get_by_role("button", name="Create the judge").click()
    expect(page.get_by_text("is an alias")).to_be_visible()

    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the file").click()
    page.get_by_role("tab", name="New judge").click()
    page.get_by_text("A file", exact=True).click()
    file = {"name": "judge.yaml", "mimeType": "text/yaml", "buffer": download.value.path().read_bytes()}
    page.locator("input[type=file]").set_input_files(file)
    type_into(page, "Name (optional)", "copy")
    page.get_by_role("button", name="Import the judge").click()
    expect(page.get_by_text("Check its model")).to_be_visible()
    copy = find_judge(store, "copy")
    assert copy.live.definition.builtin == "ConversationalGuidelines"
    assert "Never quote a price." in copy.question.guidance

    page.get_by_role("tab", name="New judge").click()
    page.get_by_text("A file", exact=True).click()
    page.locator("input[type=file]").set_input_files({**file, "buffer": file["buffer"].replace(b"4o", b"5")})
    type_into(page, "Name (optional)", "copy")
    page.get_by_role("button", name="Import the judge").click()
    page.get_by_role("button", name="Make it live").click()
    expect(page.get_by_text("Version 2 is live. It has not been measured.")).to_be_visible()


def test_a_judge_that_cannot_run_yet_is_offered_what_it_lacks(app, store, page):
    register(store, make_judge("tone", "Describe {{ outputs }}.", MODEL))
    register(store, scorers.Safety())

    page.goto(app.url(store, "judges", judge="tone"))
    expect(page.get_by_role("button", name="Give it this scale")).to_be_visible()
    page.get_by_role("button", name="Give it this scale").click()
    page.get_by_role("button", name="Make it live").click()
    expect(page.get_by_text("Version 2 is live")).to_be_visible()
    assert find_judge(store, "tone").scale.values == ("yes", "no")

    page.goto(app.url(store, "judges", judge="safety"))
    expect(page.get_by_text("names no model")).to_be_visible()
    page.get_by_role("button", name="Use this model").click()  # It starts on the other judge's.
    page.get_by_role("button", name="Make it live").click()
    expect(page.get_by_text("Version 2 is live")).to_be_visible()
    assert registry.live_versions(store)["safety"].definition.model == MODEL
