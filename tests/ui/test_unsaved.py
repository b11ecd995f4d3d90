"""In a browser: unsaved text outlasts a reload and a visit elsewhere, and shows for its author alone."""

from playwright.sync_api import expect

import alignment
from alignment.domain.dataset import Example
from alignment.evaluation.datasets import merge_records
from tests.support.browsers import wait_until_drawn


def test_a_record_that_is_being_typed_is_kept_for_its_author(page, app, store):
    merge_records(store, "d", [record := Example({"q": "Fee?"}, {"expected_response": "Stored."})])
    page.goto(app.url(store, "datasets", record=record.key))
    answer = page.get_by_label("Expected answer")
    answer.fill("Typed.")
    answer.blur()
    expect(page.get_by_role("button", name="Undo my changes")).to_be_visible()
    page.reload()
    expect(answer).to_have_value("Typed.")

    page.get_by_role("link", name="Judges").click()
    expect(answer).to_have_count(0)
    page.get_by_role("link", name="Datasets").click()
    expect(answer).to_have_value("Typed.")

    cookies = page.context.cookies()
    page.context.clear_cookies()  # As another person, who was sent the link.
    page.reload()
    expect(answer).to_have_value("Stored.")
    wait_until_drawn(page)
    page.context.add_cookies(cookies)
    page.reload()
    page.get_by_role("button", name="Save the record").click()
    expect(page.get_by_text("Saved.")).to_be_visible()
    expect(page.get_by_role("button", name="Undo my changes")).to_have_count(0)
    assert alignment.load_dataset(store, "d").records[0].expectations == {"expected_response": "Typed."}
