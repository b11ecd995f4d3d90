"""Questions. Each version is a run; a label schema mirrors the newest for MLflow's review tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Any

from mlflow.exceptions import MlflowException

from alignment.domain.question import Question
from alignment.domain.scale import Kind, Scale
from alignment.errors import SamepageError
from alignment.mlflow_internals.versions import has_databricks_queues
from alignment.store import registry, runs
from alignment.store.cache import cached, forget
from alignment.store.connection import Store
from alignment.store.paging import every

_KIND = "question"
_HAD_JUDGE = "had_judge"
_SCHEMA_INSTRUCTION_CHARS = 1000
_SCHEMA_FIELDS = ("type", "input", "instruction", "enable_comment")
_NOT_OFFERED = ("ENDPOINT_NOT_FOUND", "FEATURE_DISABLED", "NOT_FOUND", "PERMISSION_DENIED")


def saved_questions(store: Store) -> dict[str, Question]:
    """Return the newest version of each question that was saved here."""
    newest = {record.subject: record for record in reversed(runs.find(store, _KIND)) if record.is_finished}
    return {name: runs.read(store, record, f"{_KIND}.json", Question) for name, record in newest.items()}


def save_question(store: Store, question: Question) -> Question:
    """Store it as the next version, unless nothing changed."""
    current = saved_questions(store.fresh()).get(question.judge)
    if current and replace(question, version=current.version) == current:
        return current
    question = replace(question, version=current.version + 1 if current else 1)
    tags = {_HAD_JUDGE: str(question.judge in registry.live_versions(store))}
    runs.save(store, _KIND, question.judge, f"Question {question.version}: {question.judge}", question, tags)
    if _has_schemas(store):
        with _where_offered():
            _mirror(store, question)
    return question


def schema_question(store: Store, name: str) -> Question | None:
    """Return the question of a label schema that was made in MLflow or Databricks."""
    if not (schema := _schemas(store).get(name)):
        return None
    api = _api(store)
    match schema.input:
        case api.InputPassFail(positive_label=passed, negative_label=failed):
            scale = Scale(Kind.PASS_FAIL, (True, False), (False,), (passed or "Pass", failed or "Fail"))
        case api.InputCategorical(options=options, multi_select=False) if len(options) > 1:
            scale = Scale.of(options)
        case api.InputNumeric(min_value=low, max_value=high):
            scale = Scale.number(low, high)
        case _:
            return None
    return Question(name, schema.instruction or "", scale)


def schema_id(store: Store, question: Question) -> str:
    """Return the id of the label schema that asks the question in a review queue, made if it is missing."""
    if not _has_schemas(store):
        raise SamepageError("Review queues on Databricks need MLflow 3.19 or later here. Upgrade MLflow.")
    if question.judge not in _schemas(store.fresh()):
        _mirror(store, question)
    if not (schema := _schemas(store.fresh()).get(question.judge)):
        raise SamepageError(f"The scale of '{question.judge}' is too long for a review queue.")
    return str(schema.question_id if store.is_databricks else schema.schema_id)


def copy_schemas(source: Store, target: Store) -> None:
    """Make the label schemas that the target lacks. For a judge made in MLflow, one may hold its scale."""
    for name in _schemas(source).keys() - _schemas(target).keys():
        with _where_offered():
            if not (source.is_databricks or target.is_databricks):
                schema = _schemas(source)[name]
                asked = {key: getattr(schema, key) for key in _SCHEMA_FIELDS}
                _api(target).create_label_schema(name, experiment_id=target.experiment_id, **asked)
            elif question := schema_question(source, name):
                _mirror(target, question)


def had_judge(store: Store, name: str) -> bool | None:
    """Return whether a question was saved while a judge of this name was registered, if that is recorded."""
    answers = [
        record.tags[_HAD_JUDGE] for record in runs.find(store, _KIND, name) if _HAD_JUDGE in record.tags
    ]
    return "True" in answers if answers else None


def _has_schemas(store: Store) -> bool:
    return not store.is_databricks or has_databricks_queues()


def _api(store: Store) -> Any:
    """Databricks calls a label schema a review question, and saves its answers under its title."""
    store.activate()
    return import_module(
        f"mlflow.genai.{'databricks.review_queues' if store.is_databricks else 'label_schemas'}"
    )


def _schemas(store: Store) -> dict[str, Any]:
    def load() -> dict[str, Any]:
        api, experiment = _api(store), store.experiment_id
        if not store.is_databricks:
            return {schema.name: schema for schema in api.list_label_schemas(experiment, max_results=1000)}
        with _where_offered():
            found = every(lambda token: api.list_review_questions(experiment, page_token=token))
            return {each.title: each for each in found if each.type == "FEEDBACK"}
        return {}

    return cached(store, "schemas", load) if _has_schemas(store) else {}


@contextmanager
def _where_offered() -> Iterator[None]:
    """A workspace without review queues, or an account without rights to them, can do all else."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in _NOT_OFFERED:
            raise


def _mirror(store: Store, question: Question) -> None:
    from alignment.mlflow_internals import label_schemas as limits

    api, scale = _api(store), question.scale
    if len(scale.values) > limits.CATEGORICAL_OPTIONS_MAX_COUNT or any(
        len(str(value)) > limits.CATEGORICAL_OPTION_MAX_LENGTH for value in scale.values
    ):
        return  # No schema can hold this scale.
    answer = (
        api.InputNumeric(scale.low, scale.high)
        if scale.kind is Kind.NUMBER
        else api.InputCategorical([str(value) for value in scale.values])
    )
    instruction = question.text[:_SCHEMA_INSTRUCTION_CHARS]
    asked = {"input": answer, "instruction": instruction, "enable_comment": True}
    if store.is_databricks:
        api.create_review_question(
            store.experiment_id, title=question.judge, type="FEEDBACK", overwrite=True, **asked
        )
    elif schema := _schemas(store.fresh()).get(question.judge):
        # MLflow never lets a schema change its type of input.
        same_type = type(schema.input) is type(answer)
        api.update_label_schema(
            schema.schema_id, instruction=instruction, input=answer if same_type else None
        )
    else:
        api.create_label_schema(question.judge, type="feedback", experiment_id=store.experiment_id, **asked)
    forget(store, "schemas")
