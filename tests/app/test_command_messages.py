"""What commands say after Ctrl-C, for an archived judge, and for a judge of steps."""

from unittest import mock

import pytest
from click.testing import CliRunner

import alignment
from alignment.cli import main
from alignment.labeling.lists import open_lists
from tests.support.scenario import JUDGE
from tests.support.settling import open_finding
from tests.support.steps import learner, record_agent


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["align", "a"], "paid for so far are kept. Run the same command again"),
        (["score", "a"], "paid for so far are kept. Run the same command again"),
        (
            ["evaluate", "d", "--stored", "--check", "facts"],
            "paid for so far are kept. Run it again with --resume",
        ),
        (["copy", "--to", "elsewhere"], "copied so far is kept. Run the same command again"),
        (["noise", "a"], "Aborted!"),  # Its verdicts are not kept.
    ],
)
def test_ctrl_c_says_how_to_go_on_where_that_is_possible(samepage, command, advice):
    with mock.patch("alignment.store.connection.Store.fresh", side_effect=KeyboardInterrupt):
        [line] = samepage(*command, status=1).strip().splitlines()
    assert advice in line


def test_an_archived_judge_is_not_settled(samepage, store, model, app, page):
    run_id = open_finding(store, model, 131)[1].run_id
    alignment.archive_judge(store, JUDGE)
    calls = len(model.requests)
    for flags in ([], ["--dry-run"]):
        assert f"`samepage judges archive {JUDGE} --undo`" in samepage("settle", run_id, *flags, status=1)
    assert len(model.requests) == calls and not open_lists(store.fresh())
    samepage("judges", "archive", JUDGE, "--undo")
    assert samepage("settle", run_id)["traces"]

    alignment.archive_judge(store, JUDGE)  # With a list out, the screen must not go on by itself.
    page.goto(app.url(store, "agreement", judge=JUDGE, run=run_id))
    page.get_by_text("is archived, so experts cannot label").wait_for()


def test_a_judge_of_steps_is_spoken_of_in_steps(store, model, app, page):
    model.answer = learner
    alignment.create_judge(
        store, alignment.draft_judge("right", "Right?", each="tool", model="openai:/scripted")
    )
    for trace_id, spans in record_agent(store, 14):
        alignment.save_label(store, "right", trace_id, "ann", "yes", step=spans["refund"])
    assert alignment.standings(store)[0].next_step.title == "Label tool calls"
    where = ["--tracking-uri", store.uri, "--experiment-id", store.experiment_id]
    for command, words in (("noise", "that many tool calls"), ("agreement", "No tool call has two raters")):
        assert words in CliRunner().invoke(main, [command, "right", *where]).stdout
    page.goto(app.url(store, "team"))
    page.get_by_text("No tool call has two raters").wait_for()
