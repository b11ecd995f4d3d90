from datetime import UTC, datetime

from alignment import check_monitor, start_monitor
from alignment.monitoring import monitor_pass, settings
from tests.support import workspace_scenario
from tests.support.scenario import JUDGE


def test_databricks_is_asked_to_score_and_a_pass_only_watches(workspace, either, monkeypatch):
    just_after_the_traces = round(datetime(2026, 1, 1, 0, 1, tzinfo=UTC).timestamp() * 1000)
    for module in (monitor_pass, settings):
        monkeypatch.setattr(module, "now_ms", lambda: just_after_the_traces)
    workspace_scenario.set_up(workspace, either, 4)
    assert start_monitor(either, JUDGE, 0.25).platform == "Databricks"
    assert workspace.scorers[either.experiment_id][JUDGE][-1]["sample_rate"] == 0.25
    assert check_monitor(either, JUDGE).scored == 0
    start_monitor(either, JUDGE, 1, here=True)
    assert workspace.scorers[either.experiment_id][JUDGE][-1]["sample_rate"] == 0
    assert check_monitor(either, JUDGE).scored == 4
