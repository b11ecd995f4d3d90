"""An experiment moves into a workspace, and out again."""

import alignment
from alignment.domain.sides import side_of
from alignment.labeling import saving
from alignment.operations.copying import copy_experiment
from tests.support.traces import add_traces


def sides(store):
    return sorted(
        (side_of(item.trace), item.value) for item in alignment.readiness(store, "ok").evidence.labelled
    )


def test_into_a_workspace_and_out(store, either):
    alignment.create_judge(store, alignment.draft_judge("ok", "Is it polite?", model="databricks:/served"))
    rows = [
        {"inputs": {"question": q}, "outputs": "Yes.", "labels": [("ok", "rater_1", "yes", "")]}
        for q in "abc"
    ]
    first, *_ = add_traces(store, rows)
    saving.save_label(store, alignment.find_judge(store, "ok"), first, "rater_1", "no")

    copied = copy_experiment(store, "databricks", either.experiment_name)
    assert (copied.is_whole, copied.traces, copied.assessments, copied.versions) == (True, 3, 4, 1)
    assert sides(either) == sides(store)
    assert "Nothing is new" in copy_experiment(store, "databricks", either.experiment_name).summary
    assert sides(copy_experiment(either, store.uri, f"{store.experiment_name} again").target) == sides(store)
