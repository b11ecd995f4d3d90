"""Review queues: MLflow's own, or those of Databricks."""

from collections.abc import Sequence

from alignment.store.connection import Store, shown_uri
from alignment.store.paging import every


def fill_queue(
    store: Store, name: str, rater: str, schema_ids: Sequence[str], trace_ids: Sequence[str]
) -> str | None:
    """Make the rater's queue if it is missing, and add the traces. Gives its link, if it has one."""
    store.activate()
    fill = _fill_on_databricks if store.is_databricks else _fill_on_mlflow
    return fill(store, name, rater, list(schema_ids), list(trace_ids))


def _fill_on_mlflow(
    store: Store, name: str, rater: str, schema_ids: list[str], trace_ids: list[str]
) -> str | None:
    from mlflow.genai import review_queues as api

    experiment = store.experiment_id
    queues = every(lambda token: api.list_review_queues(experiment_id=experiment, page_token=token))
    queue = next((each for each in queues if each.name == name), None) or api.create_review_queue(
        name, queue_type="custom", users=[rater], schema_ids=schema_ids, experiment_id=experiment
    )
    api.add_items_to_review_queue(queue.queue_id, item_ids=trace_ids)
    page = f"#/experiments/{experiment}/review-queue?selectedQueueId={queue.queue_id}"
    return f"{shown_uri(store.uri).rstrip('/')}/{page}" if store.uri.startswith("http") else None


def _fill_on_databricks(
    store: Store, name: str, rater: str, schema_ids: list[str], trace_ids: list[str]
) -> str:
    from mlflow.genai.databricks import review_queues as api

    experiment = store.experiment_id
    queues = every(lambda token: api.list_review_queues(experiment, page_token=token))
    queue = next((each for each in queues if each.display_name == name), None) or api.create_review_queue(
        experiment, name, question_ids=schema_ids
    )
    # By default MLflow would let the rater edit the experiment and its tables. That is for a person to grant.
    api.set_review_queue_members(experiment, queue.queue_id, [rater], grant_access=False)
    api.add_review_queue_items(experiment, queue.queue_id, trace_ids=trace_ids, grant_access=False)
    return queue.url
