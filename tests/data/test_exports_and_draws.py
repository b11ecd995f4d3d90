"""A spreadsheet shows held-out mistakes, so it retires their draw. A JSON Lines copy does not."""

import alignment
from alignment.aligning.retired_labels import groups_at_stake
from tests.support import scenario
from tests.support.scenario import JUDGE


def test_a_spreadsheet_with_held_out_verdicts_retires_the_draw(store, model, tmp_path):
    scenario.set_up(store, model, 12)
    judge = alignment.find_judge(store, JUDGE)
    alignment.export(store, tmp_path / "before_any_verdict.csv")
    alignment.score(store, JUDGE)
    alignment.export(store, tmp_path / "copy.jsonl")
    assert groups_at_stake(store, judge)
    alignment.export(store, tmp_path / "rows.csv")
    assert not groups_at_stake(store, judge)
