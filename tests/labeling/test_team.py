"""The owner's side: the Team screen and the commands."""

import json

from click.testing import CliRunner
from playwright.sync_api import expect

from alignment.cli import main
from alignment.domain.label import MODEL_LABELLED
from alignment.labeling import invites
from alignment.labeling.saving import answered_traces, save_cant_tell, save_label
from alignment.labeling.team import disagreements, tallies
from tests.support.labeling import LabelScreen, add_judge, add_numbered, stored_labels, typed_name


def test_the_owner_sees_the_mix_settles_a_tie_and_hands_out_a_link(app, store, page):
    judge = add_judge(store)
    tied, agreed, *_ = add_numbered(store, 5)
    save_label(
        store, judge, tied, "rater_1", "yes", "**Clear** ![x](x.png)", metadata={"samepage.seconds": "4"}
    )
    save_label(store, judge, tied, "rater_2", "no", "Too short")
    save_label(store, judge, agreed, "rater_1", "no")
    save_label(store, judge, agreed, "model_1", "no", metadata={MODEL_LABELLED: "true"})
    save_cant_tell(store, judge, agreed, "rater_2")
    traces = answered_traces(store, judge.name)
    assert [(t.rater, t.mix, t.cant_tell, t.seconds) for t in tallies(traces, judge.question)] == [
        ("rater_1", {"yes": 1, "no": 1}, 0, 4),
        ("model_1", {"no": 1}, 0, None),
        ("rater_2", {"no": 1}, 1, None),
    ]
    assert [each.trace.trace_id for each in disagreements(traces, judge.question)] == [tied]

    page.goto(app.url(store, "team", me=typed_name(page, app, "owner")))
    expect(
        page.get_by_text("2 raters gave 3 labels. Model-labelled: 1. To settle: 1 disagreement")
    ).to_be_visible()
    expect(page.locator(".ytick").get_by_text("model_1 (model-labelled)")).to_be_visible()

    page.get_by_role("tab", name="Disagreements").click()
    for words in ("**Clear** ![x](x.png)", "Too short", "Reply 0"):
        expect(page.get_by_text(words)).to_be_visible()
    page.get_by_role("radiogroup").get_by_text("No").click()
    page.get_by_role("button", name="Settle").click()
    expect(page.get_by_text("Every disagreement is settled.")).to_be_visible()
    settled = [(each.rater, each.value) for each in stored_labels(store, judge) if each.trace_id == tied]
    assert settled == [("rater_1", "yes"), ("rater_2", "no"), ("owner", "no")]

    page.get_by_role("tab", name="Sessions and links").click()
    page.get_by_role("textbox", name="Raters, one a line").fill("rater_3\nrater & 4")
    page.get_by_role("button", name="Start the session").click()
    expect(page.get_by_text("Nothing is labelled yet.")).to_be_visible()
    link = page.get_by_test_id("stCode").last.inner_text()
    card = LabelScreen(page, link)
    card.press("1")
    card.wait_until_saved()
    assert "rater & 4" in {label.rater for label in stored_labels(store, judge)}
    page.goto(app.url(store, "team", tab="Sessions and links"))
    expect(page.get_by_text("Labelled twice so far: 0 of 1 (0%).")).to_be_visible()


def test_the_commands_label_and_run_a_session(store):
    judge = add_judge(store)
    [trace_id] = add_numbered(store, 1, tags={"region": "eu"})

    def run(*arguments):
        where = ["--tracking-uri", store.uri, "--experiment-id", store.experiment_id, "--json"]
        result = CliRunner().invoke(main, [*arguments, *where])
        return json.loads(result.stdout) if result.exit_code == 0 else result.stderr

    start = ("session", "start", "Week", "--judge", "helpful", "--rater", "rater_1", "--since", "2020-01-01")
    assert "NAME=VALUE" in run(*start, "--tag", "region")
    link = f"http://localhost:8501/label?experiment={store.experiment_id}&rater=rater_1"
    assert run(*start, "--tag", "region=eu")["raters"] == [{"rater": "rater_1", "done": 0, "link": link}]
    assert [each["plan"]["name"] for each in run("session")["sessions"]] == ["Week"]
    assert run("session", "close", "Week") == {"closed": "Week"}
    assert run("session") == {"sessions": []}

    invites.invite(store, "rater_1", "http://localhost:8501")
    kept, made = run(*start, "--rater", "rater_2")["raters"]
    assert kept["link"] is None and invites.invited(store, made["link"].rpartition("=")[2]) == "rater_2"

    first = run("label", "helpful", trace_id, "PASS", "--rater", "rater_1")
    assert run("label", "helpful", trace_id, "no", "--rater", "rater_1")["replaces"] == first["label_id"]
    assert "It takes yes, no" in run("label", "helpful", trace_id, "maybe", "--rater", "rater_1")
    run("label", "helpful", trace_id, "yes", "--rater", "owner", "--adjudicate")
    assert [(each.value, each.is_adjudication) for each in stored_labels(store, judge)] == [
        ("no", False),
        ("yes", True),
    ]
