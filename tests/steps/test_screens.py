"""In a browser: from step labels to an adopted judge, and from votes to a win rate."""

import re

from playwright.sync_api import expect

import alignment
from alignment.domain.step_ids import trace_id_of
from alignment.store import registry
from tests.app.test_main_loop import app_model, go_to  # noqa: F401
from tests.support.labeling import LabelScreen
from tests.support.scenario import RULE
from tests.support.steps import learner, record_agent
from tests.support.traces import add_traces

# Presses a key, and tells what is on screen in the very next frame.
_NEXT_FRAME = """(view, key) => new Promise((done) => requestAnimationFrame(() => {
  const before = view.dataset.trace;
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key }));
  requestAnimationFrame(() => done([before, view.dataset.trace]));
}))"""


def answer(rater_queue, key):
    before, after = rater_queue.view.evaluate(_NEXT_FRAME, key)
    assert before != after
    return after


def test_from_step_labels_to_an_adopted_judge(page, app, store, app_model):  # noqa: F811
    app_model.answer = learner
    recorded = record_agent(store, 36)
    refunds = {f"{trace}/{spans['refund']}" for trace, spans in recorded}
    draft = alignment.draft_judge(
        "right_call", "Was this the right call?", each="tool", model="openai:/scripted"
    )
    alignment.create_judge(store, draft)

    rater_queue = LabelScreen(page, app.url(store, "label", judge="right_call", rater="ann"))
    for _ in recorded:
        first = rater_queue.trace_id
        expect(rater_queue.view.get_by_role("group", name="Tool call 1 of 2")).to_contain_text("find_order")
        second = answer(rater_queue, "1")
        assert second in refunds and trace_id_of(second) == trace_id_of(first)
        rater_queue.press("2")
    rater_queue.wait_until_saved()

    go_to(page, "Readiness")
    expect(page.get_by_text(re.compile(r"Ready to align, with \d+ tool calls"))).to_be_visible()
    page.get_by_role("button", name="Go to Align").click()
    page.get_by_test_id("stMain").get_by_role("button", name=re.compile(r"^(tune )?(icon )?Align$")).click()
    page.get_by_role("button", name="See agreement").click()
    expect(page.get_by_text("agrees with the experts better than the original").first).to_be_visible()
    page.get_by_role("button", name="Adopt").first.click()
    expect(page.get_by_text(re.compile("version 2", re.IGNORECASE)).first).to_be_visible()
    assert RULE in registry.live_versions(store)["right_call"].definition.instructions


def test_from_votes_to_a_win_rate(page, app, store):
    add_traces(
        store, [{"inputs": {"question": f"Where is order {n}?"}, "outputs": "Soon."} for n in range(14)]
    )
    for name, reply in (("terse", "Wait."), ("warm", "It is on its way, and should reach you tomorrow.")):
        alignment.evaluate(
            store,
            alignment.Traces(14),
            app=lambda question, r=reply: f"{r} ({question})",
            checks=["no_personal_data"],
            name=name,
        )
    compare = app.url(store, "evaluate", evaluate_tab="Compare")
    page.goto(compare)
    page.get_by_role("button", name="Ask the experts").click()
    expect(page.get_by_text("Nobody has chosen between")).to_be_visible()

    rater_queue, keys = LabelScreen(page, app.url(store, "label", rater="ann")), []
    for n in range(14):
        assert rater_queue.trace_id
        is_a = "tomorrow" in rater_queue.view.get_by_role("group", name="Reply A").inner_text()
        expect(page.get_by_text(re.compile("terse|warm"))).to_have_count(0)
        keys.append("t" if n == 1 else "a" if is_a else "b")
        assert answer(rater_queue, keys[-1]) or n > 5  # A rater holds half of the pairs at first.
    rater_queue.wait_until_saved()
    assert {"a", "b"} <= set(keys)

    page.goto(compare)
    expect(
        page.get_by_text(re.compile(r"The experts prefer “warm”\. “warm” wins 96% \(\d+% to 100%\)"))
    ).to_be_visible()
    expect(page.get_by_text("13 won, 0 lost and 1 tied")).to_be_visible()
