"""Between our definitions and MLflow's judges. `mlflow.genai` is slow to import, so it loads on first use."""

import os
import re
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast, get_args, get_origin

from pydantic import PlainSerializer, PlainValidator

from alignment.domain.scale import Kind, Scale
from alignment.judges.builtins import BUILTINS
from alignment.judges.definition import Definition
from alignment.judges.models import OWN_ADDRESS, address_of
from alignment.judges.stored import load_judge

if TYPE_CHECKING:
    from mlflow.genai.judges import Judge
    from mlflow.genai.scorers import Scorer

_METRIC_NAME = re.compile(r"[/\w.\- :]*")
_OWN_FIELDS = ("instructions", "model", "feedback_value_type", "inference_params")
_BUILTIN_OPTIONS = (
    "guidelines",
    "should_exact_match",
    "should_consider_ordering",
    "session_level",
    "model_api",
    "extra_headers",
)


# An MLflow server refuses a stored judge that tells it where to send requests. So an own address is kept in
# the description, on which MLflow never acts. Plain MLflow takes the address from its operator's environment.
_BEFORE_ADDRESS = "\n\nSamepage calls this model at "


def to_judge(definition: Definition) -> "Judge":
    from mlflow.genai.judges import make_judge

    judge: Judge
    if definition.native:
        judge = load_judge(definition.native)
    elif definition.builtin:
        judge = _builtin_class(definition.builtin)(**arguments_of(definition))
    else:
        judge = make_judge(feedback_value_type=definition.value_type, **arguments_of(definition))
    if (aggregations := aggregations_for(definition)) is not None:  # `make_judge` does not take them.
        judge.aggregations = aggregations
    return judge


def aggregations_for(definition: Definition) -> list[Any] | None:
    """Return the aggregations to give MLflow, or None for its default.

    It refuses a metric whose name has combining marks, as Hindi and Thai do, after the calls are paid for.
    """
    if not _METRIC_NAME.fullmatch(definition.name):
        return []
    return None if definition.aggregations is None else list(definition.aggregations)


def own_aggregations(definition: Definition) -> list[str] | None:
    """Return the judge's aggregations where making it from its arguments would give others."""
    usual = _aggregations_of(to_judge(replace(definition, aggregations=None)))
    return None if definition.aggregations in (None, usual) else list(definition.aggregations or ())


def _aggregations_of(scorer: "Scorer") -> tuple[str, ...]:
    """`mlflow.genai.evaluate` reports the mean of a scorer that names none. Only names can be stored."""
    named = ["mean"] if scorer.aggregations is None else scorer.aggregations
    return tuple(each for each in named if isinstance(each, str))


def arguments_of(definition: Definition) -> dict[str, Any]:
    """Return the arguments of the built-in's class, or those of `make_judge` but for the value type."""
    description, parameters = definition.description, dict(definition.inference_params)
    if address_of(definition):
        description = f"{description or ''}{_BEFORE_ADDRESS}{parameters.pop('api_base')}"
    arguments = {
        "name": definition.name,
        "description": description,
        "model": definition.model,
        "inference_params": parameters,
        **definition.options,
        "instructions": None if definition.builtin else definition.instructions,
    }
    return {key: value for key, value in arguments.items() if value}


def builtin_definition(builtin: str, arguments: dict[str, Any]) -> Definition:
    """Define a built-in judge. One with no model has MLflow's default only if the user set that default."""
    judge = _builtin_class(builtin)(**arguments)
    model = arguments.get("model") or os.environ.get("MLFLOW_GENAI_JUDGE_DEFAULT_MODEL", "")
    parameters = arguments.get("inference_params") or {}
    definition = Definition(
        judge.name,
        judge.instructions,
        model,
        judge.feedback_value_type,
        parameters,
        judge.description,
        {key: arguments[key] for key in _BUILTIN_OPTIONS if arguments.get(key)},
        builtin=builtin,
        aggregations=_aggregations_of(judge),
    )
    return _with_described_address(definition)


def _with_described_address(definition: Definition) -> Definition:
    description, separator, address = (definition.description or "").rpartition(_BEFORE_ADDRESS)
    if not separator or not definition.model.startswith(f"{OWN_ADDRESS}:/"):
        return definition
    parameters = {**definition.inference_params, "api_base": address.strip()}
    return replace(definition, description=description or None, inference_params=parameters)


@cache
def _builtin_class(name: str) -> "type[Judge]":
    from mlflow.genai import scorers

    class KnowledgeRetention(scorers.KnowledgeRetention):
        """MLflow's judge of this name, made storable. It is stored under that name, and loads as it."""

        @property
        def instructions(self) -> str:
            return cast("Judge", self.last_turn_scorer).instructions

        def model_dump(self, **options: Any) -> dict[str, Any]:
            return super().model_dump(exclude={"last_turn_scorer"}, **options)

    return KnowledgeRetention if name == "KnowledgeRetention" else cast("type[Judge]", getattr(scorers, name))


def definition_of(scorer: "Scorer") -> Definition | None:
    """Return the scorer's definition, or None for one that is code and not a judge."""
    from mlflow.genai.judges import Judge

    if not isinstance(scorer, Judge):
        return None
    if (builtin := type(scorer).__name__) in BUILTINS:
        given = {key: value for key, value in scorer if value is not None and key != "last_turn_scorer"}
        return builtin_definition(builtin, given)
    stored = scorer.model_dump()
    if stored.get("builtin_scorer_class"):  # The other built-ins, such as RegexMatch, are code.
        return None
    definition = Definition(
        scorer.name,
        scorer.instructions,
        getattr(scorer, "model", None) or "",
        scorer.feedback_value_type,
        description=scorer.description,
        aggregations=_aggregations_of(scorer),
    )
    if not (made := stored.get("instructions_judge_pydantic_data")):
        return replace(definition, native=stored)
    options = {key: value for key, value in made.items() if key not in _OWN_FIELDS}
    if stored.get("session_level"):
        options["session_level"] = stored["session_level"]
    parameters = made.get("inference_params") or {}
    return _with_described_address(
        replace(definition, model=made["model"], inference_params=parameters, options=options)
    )


def scale_of(definition: Definition) -> Scale | None:
    """Return the scale that the judge's value type fixes. Plain `int`, `float` and `str` leave it open."""
    if definition.builtin:
        return BUILTINS[definition.builtin].scale
    if definition.value_type in (bool, bool | None):
        return Scale.pass_fail(True, False)
    options = get_args(definition.value_type)
    return Scale.of(options) if get_origin(definition.value_type) is Literal and len(options) > 1 else None


def value_type_of(scale: Scale) -> Any:
    if scale.kind is Kind.NUMBER:
        return float
    return bool if isinstance(scale.values[0], bool) else Literal[scale.values]


def _load(stored: Definition | dict[str, Any]) -> Definition | None:
    return stored if isinstance(stored, Definition) else definition_of(load_judge(stored))


# In our records a definition is stored in MLflow's own form, which plain MLflow can load.
StoredDefinition = Annotated[
    Definition, PlainSerializer(lambda definition: to_judge(definition).model_dump()), PlainValidator(_load)
]
