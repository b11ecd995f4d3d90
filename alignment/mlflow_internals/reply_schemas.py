"""A speed-up: MLflow builds a judge's reply schema again for each call, which is much of its work."""

from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from alignment.mlflow_internals.versions import relied_on

with relied_on():
    from mlflow.genai.judges.adapters import gateway_adapter
    from mlflow.genai.judges.instructions_judge import InstructionsJudge


def cache_reply_schemas(is_ours: Callable[[], object]) -> None:
    """Have the calls that `is_ours` tells reuse their schemas. A later MLflow may go without."""
    make_model = getattr(InstructionsJudge, "_create_response_format_model", None)
    make_schema = getattr(gateway_adapter, "pydantic_to_response_format", None)
    if not (make_model and make_schema):
        return

    def key(judge: Any, fields: list[Any]) -> tuple[object, ...]:
        """By identity, since `Literal`s are equal whatever the order of their values."""
        return type(judge), *((field.name, id(field.value_type), field.description) for field in fields)

    @cached(LRUCache(64), key, Lock())
    def model_of(judge: Any, fields: list[Any]) -> tuple[Any, list[Any]]:
        return make_model(judge), fields  # The fields stay alive, so that no other type takes their ids.

    def reused_model(judge: Any) -> Any:
        return model_of(judge, judge.get_output_fields())[0] if is_ours() else make_model(judge)

    schema_of = lru_cache(64)(make_schema)

    def reused_schema(model: Any) -> Any:
        return deepcopy(schema_of(model)) if is_ours() else make_schema(model)

    setattr(InstructionsJudge, "_create_response_format_model", reused_model)  # noqa: B010
    setattr(gateway_adapter, "pydantic_to_response_format", reused_schema)  # noqa: B010
