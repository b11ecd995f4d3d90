"""The small world of `scenario`, in a workspace."""

from alignment.judging.judges import create_judge, draft_judge
from tests.support import scenario


def set_up(workspace, store, count):
    """Gives the judge, and the replies by trace id. Nothing is labelled."""
    workspace.answer = scenario.scripted_judge
    replies = {
        workspace.add_trace(store.experiment_id, row["inputs"], row["outputs"]): row["outputs"]
        for row in scenario.rows(count)
    }
    judge = create_judge(store, draft_judge(scenario.JUDGE, scenario.QUESTION, model="databricks:/chat"))
    return judge, replies
