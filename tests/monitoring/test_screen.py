from playwright.sync_api import expect

from alignment import load_dataset
from tests.support.live import GOOD, JUDGE, RUDE, released, traffic


def test_from_starting_a_monitor_to_a_test_case(page, app, store):
    released(store, app.model)
    traffic(store, [GOOD] * 20 + [RUDE] * 30)
    page.goto(app.url(store, "monitor", judge=JUDGE))
    expect(page.get_by_text("is not watching live traffic")).to_be_visible()
    expect(page.get_by_text("drops ten points from 66%, expect an alert")).to_be_visible()
    page.get_by_role("spinbutton").fill("100")
    page.keyboard.press("Enter")
    expect(page.get_by_text("about 50 traces a day, each day takes up to 80 model calls")).to_be_visible()
    page.get_by_role("button", name="Start monitoring").click()
    expect(page.get_by_text("The judge passes 40%")).to_be_visible()
    page.get_by_text("Change or stop: 100% of the traffic is scored").click()
    expect(page.get_by_text(f"samepage monitor {JUDGE} --tracking-uri {store.uri} --exp")).to_be_visible()

    page.goto(app.url(store))
    expect(page.get_by_role("alert")).to_contain_text("The app or its traffic changed")
    page.get_by_role("button", name="Look into it").click()
    page.get_by_text("Show 20 traces").click()
    expect(page.locator("div.trace")).to_contain_text(RUDE)
    expect(page.locator("tr[data-trace]")).to_have_count(20)
    page.keyboard.press("x")
    page.get_by_role("button", name="Add to a dataset").click()
    page.get_by_role("button", name="Add 1 trace").click()
    expect(page.get_by_text("Added 1 record")).to_be_visible()
    page.get_by_role("link", name="Monitor").click()
    assert load_dataset(store, "test-cases").kinds["known_failure"] == 1
    page.get_by_role("button", name="Accept as the new normal").click()
    expect(page.get_by_text("Earlier alerts")).to_be_visible()
    page.get_by_text("Change or stop").click()
    page.get_by_role("button", name="Stop", exact=True).click()
    expect(page.get_by_text("is not watching live traffic")).to_be_visible()
    page.reload()
    expect(page.get_by_role("spinbutton")).to_have_value("100")
