"""A judge as a YAML file that people can read, review and keep in a repository."""

import json
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from alignment.domain.question import Question
from alignment.domain.scale import Scale, Value
from alignment.domain.taught_traces import Taught
from alignment.errors import SamepageError
from alignment.judges.builtins import BUILTINS
from alignment.judges.convert import arguments_of, builtin_definition, definition_of, own_aggregations
from alignment.judges.definition import Definition
from alignment.judges.models import (
    OWN_ADDRESS,
    PROVIDERS,
    address_of,
    choose_model,
    provider_of,
    require_model,
)
from alignment.judges.parameters import SAMPLING, check_parameters, sampling_of
from alignment.judges.snippet import type_name

FORMAT = 1
MAX_BYTES = 10_000_000
_MAX_DEPTH = 20
_SECRETS = ("api_key", "extra_headers", "headers")
_PLAIN_TYPES = {type_name(kind): kind for base in (bool, int, float, str) for kind in (base, base | None)}


@dataclass(frozen=True)
class JudgeFile:
    """What a judge's file holds. `taught` is None where it does not say what the judge has learned from."""

    definition: Definition
    question: Question
    taught: Taught | None


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", protected_namespaces=())


class _Arguments(_Section):
    """Only what is safe to take from a file: no code, no headers."""

    name: str
    description: str | None = None
    model: str = Field(min_length=1)  # MLflow would fill in a provider.
    instructions: str | None = None
    inference_params: dict[str, Any] | None = None
    generate_rationale_first: bool = False
    include_timing_in_conversation: bool = False
    session_level: str | None = None
    model_api: str | None = None
    guidelines: str | list[str] | None = None
    should_exact_match: bool = False
    should_consider_ordering: bool = False


class _Document(_Section):
    samepage: int
    question: str
    guidance: str = ""
    scale: Scale
    builtin: str | None = None
    answers: list[Value] | str = "str"
    judge: _Arguments
    aggregations: tuple[Literal["min", "max", "mean", "median", "variance", "p90"], ...] | None = None
    learned_from: Taught | None = None


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "|" if "\n" in text else None
    ),
)


def write_file(judge: JudgeFile) -> str:
    definition, question = judge.definition, judge.question
    if definition.native:
        raise SamepageError(f"'{definition.name}' needs more than a file to run, so it cannot be exported.")
    require_model(definition)
    is_listed = get_origin(definition.value_type) is Literal
    answers = list(get_args(definition.value_type)) if is_listed else type_name(definition.value_type)
    public = replace(
        definition,
        inference_params=_without_secrets(definition.inference_params),
        options=_without_secrets(definition.options),
    )
    scale = {each.name: getattr(question.scale, each.name) for each in fields(Scale) if each.compare}
    document = {
        "samepage": FORMAT,
        "question": question.text,
        "guidance": question.guidance,
        "scale": {key: value for key, value in scale.items() if value not in (None, ())},
        **({"builtin": definition.builtin} if definition.builtin else {"answers": answers}),
        "judge": arguments_of(public),
    }
    if (aggregations := own_aggregations(definition)) is not None:
        document["aggregations"] = aggregations
    if judge.taught:
        document["learned_from"] = _learned_from(judge.taught)
    plain = json.loads(json.dumps(document))  # Enums and tuples become text and lists.
    return yaml.dump(plain, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def _without_secrets(settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in _SECRETS}


def _learned_from(taught: Taught) -> dict[str, Any]:
    """Most groups only repeat a digest of inputs."""
    groups = taught.groups - {f"inputs:{inputs}" for inputs in taught.inputs}
    return {"whole_side": taught.whole_side, "groups": sorted(groups), "inputs": sorted(taught.inputs)}


def read_file(content: bytes) -> JudgeFile:
    loaded = _load(content)
    if not isinstance(loaded, dict) or not isinstance(loaded.get("samepage"), int):
        raise SamepageError("This is not a judge's file. Make one with `samepage judges export`.")
    if loaded["samepage"] > FORMAT:
        raise SamepageError("A newer Samepage wrote this file. Upgrade Samepage to open it.")
    try:
        document = _Document.model_validate(loaded)
    except ValidationError as error:
        first = error.errors()[0]
        raise SamepageError(f"In the file, {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    definition = _definition(document)
    if document.aggregations is not None:
        definition = replace(definition, aggregations=document.aggregations)
    _check_destination(definition)
    check_parameters(sampling_of(definition))
    question = Question(definition.name, document.question, document.scale, document.guidance)
    return JudgeFile(definition, question, document.learned_from)


def _check_destination(definition: Definition) -> None:
    """In LiteLLM, to which MLflow passes other providers, even a model's name can be an address."""
    from alignment.mlflow_internals.providers import is_supported_provider

    provider, address = provider_of(definition.model), address_of(definition)
    if provider == OWN_ADDRESS:
        choose_model(definition.model, str(address or ""))
    elif not (provider in PROVIDERS or is_supported_provider(provider)) or "://" in definition.model:
        raise SamepageError(f"A file cannot name the model '{definition.model[:80]}'. Put another in it.")
    if others := definition.inference_params.keys() - {*SAMPLING, "head", *["api_base"] * bool(address)}:
        raise SamepageError(
            f"A file cannot set the parameter '{min(others)[:80]}', since some would send a provider's key "
            f"to another address. It can set: {', '.join(SAMPLING)}."
        )


def _load(content: bytes) -> Any:
    if len(content) > MAX_BYTES:
        raise SamepageError(f"A judge's file takes up to {MAX_BYTES // 10**6} MB.")
    try:
        depth = 0
        for event in yaml.parse(content, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > _MAX_DEPTH:
                raise SamepageError(
                    f"A judge's file cannot use YAML aliases, or nest over {_MAX_DEPTH} deep."
                )
        return yaml.safe_load(content)
    except (yaml.YAMLError, ValueError) as error:
        raise SamepageError(f"The file is not YAML: {' '.join(str(error).split())[:300]}") from error


def _definition(document: _Document) -> Definition:
    from mlflow.exceptions import MlflowException
    from mlflow.genai.judges import make_judge

    arguments, answers = document.judge.model_dump(exclude_defaults=True), document.answers
    if document.builtin and document.builtin not in BUILTINS:
        raise SamepageError(f"In the file, '{document.builtin}' is not a built-in judge.")
    if not answers or (isinstance(answers, str) and answers not in _PLAIN_TYPES):
        raise SamepageError("In the file, answers must be a list of values, or bool, int, float or str.")
    try:
        if document.builtin:
            return builtin_definition(document.builtin, arguments)
        kind: Any = _PLAIN_TYPES[answers] if isinstance(answers, str) else Literal[tuple(answers)]
        definition = definition_of(make_judge(**arguments, feedback_value_type=kind))
    except (MlflowException, TypeError, ValidationError) as error:
        raise SamepageError(
            f"MLflow cannot make the file's judge: {' '.join(str(error).split())[:300]}"
        ) from error
    assert definition
    return definition
