"""No label is lost or doubled when the tab, the app or the store goes away."""

from playwright.sync_api import expect

from alignment.store.traces import load_trace_info
from tests.support.app_server import AppServer
from tests.support.labeling import LabelScreen, add_judge, add_numbered, stored_labels
from tests.support.store_server import Relay, mlflow_server


def test_every_label_is_saved_once_through_outages_and_restarts(store, store_uri, page, tmp_path):
    judge = add_judge(store)
    add_numbered(store, 20)
    with (
        mlflow_server(store_uri, tmp_path) as address,
        Relay(address) as relay,
        AppServer(relay.address, tmp_path, env={"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}) as app,
    ):
        url = app.url(store, "label", rater="rater_1")
        card = LabelScreen(page, url)
        answered = [card.press("1"), card.press("1")]
        page.reload()
        card.wait_until_saved()

        # The store takes the label and goes down before it can say so.
        relay.loses_replies = True
        answered.append(card.press("1"))
        expect(card.status).to_have_text("1 not saved")
        answered.append(card.press("1"))
        expect(card.status).to_have_text("2 not saved")
        expect(page.locator("#alarm")).to_contain_text("The store is not answering")
        assert len(stored_labels(store, judge)) == 3
        relay.loses_replies = relay.is_down = False
        card.wait_until_saved()

        # The tab is closed with a label unsaved, and opened again while the store is still down.
        relay.is_down = True
        answered.append(card.press("1"))
        expect(card.status).to_have_text("1 not saved")
        closed, page = page, page.context.new_page()
        closed.close()
        page.goto(url)
        expect(page.get_by_text("1 not saved")).to_be_visible()
        relay.is_down = False
        expect(page.locator("#status")).to_have_text("All saved")
        card = LabelScreen(page)

        assert card.trace_id
        app.stop()
        answered += [card.press("1"), card.press("1")]
        expect(card.status).to_have_text("2 not saved")
        app.start()
        card.wait_until_saved()
        answered.append(card.press("1"))
        card.wait_until_saved()

    assert sorted(label.trace_id for label in stored_labels(store, judge)) == sorted(answered)
    assert all(len(load_trace_info(store, trace_id).assessments) == 1 for trace_id in answered)
