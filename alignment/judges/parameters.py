"""A judge's sampling parameters, such as `temperature` and `reasoning_effort`, under OpenAI's names."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.judges.models import describe_model

_Count = Annotated[int, Field(gt=0)]
_Penalty = Annotated[float, Field(ge=-2, le=2)]
_Word = Annotated[str, Field(pattern=r"^\w{1,20}$")]
_MAX_CHARS = 1000
_JSON: TypeAdapter[JsonValue] = TypeAdapter(JsonValue)

# LiteLLM takes many more, and some of those name an address to call or code to load.
SAMPLING: dict[str, Any] = {
    "temperature": Annotated[float, Field(ge=0, le=2)],
    "top_p": Annotated[float, Field(ge=0, le=1)],
    "top_k": int,
    "seed": int,
    "stop": str | list[str],
    "max_tokens": _Count,
    "max_completion_tokens": _Count,
    "frequency_penalty": _Penalty,
    "presence_penalty": _Penalty,
    "reasoning_effort": _Word,
    "thinking": dict[str, JsonValue],
    "verbosity": _Word,
}


def sampling_of(definition: Definition) -> dict[str, Any]:
    return {name: value for name, value in definition.inference_params.items() if name in SAMPLING}


def with_parameters(definition: Definition, parameters: Mapping[str, Any] | None) -> Definition:
    """Return the judge with these in place of its sampling parameters. A value of None leaves one out."""
    if parameters is None:
        return definition
    check_parameters(parameters)
    given = {name: value for name, value in parameters.items() if value is not None}
    if given and definition.is_embedded:
        raise SamepageError("The embedded model does not sample, so it takes no parameters.")
    others = {name: value for name, value in definition.inference_params.items() if name not in SAMPLING}
    return replace(definition, inference_params=others | given)


def check_parameters(parameters: Mapping[str, Any]) -> None:
    for name, value in parameters.items():
        if name not in SAMPLING:
            near = difflib.get_close_matches(name[:80], SAMPLING, n=1)
            hint = f"Did you mean '{near[0]}'?" if near else f"It can set: {', '.join(SAMPLING)}."
            raise SamepageError(f"A judge cannot set the parameter '{name[:80]}'. {hint}")
        try:
            TypeAdapter(SAMPLING[name] | None).validate_python(value, strict=True)
        except ValidationError as error:
            raise SamepageError(f"{name} cannot be {value!r:.60}. {error.errors()[0]['msg']}.") from error


def parse_parameters(lines: Iterable[str]) -> dict[str, Any]:
    """Read `NAME=VALUE` lines. A value is JSON or a bare word, and an empty one is None."""
    found = {}
    for line in filter(str.strip, lines):
        name, equals, text = (part.strip() for part in line.partition("="))
        if not equals or len(line) > _MAX_CHARS:
            raise SamepageError(
                f"Write a parameter as NAME=VALUE, such as reasoning_effort=low, not '{line[:80]}'."
            )
        try:
            found[name] = _JSON.validate_json(f"0{text}" if text[:1] == "." else text) if text else None
        except ValidationError:
            found[name] = text
    return found


def model_text(definition: Definition) -> str:
    """Describe the judge's model, with its sampling parameters."""
    return ", ".join([describe_model(definition), *parameter_lines(definition)])


def parameter_lines(definition: Definition) -> list[str]:
    """Write the judge's sampling parameters as `parse_parameters` reads them."""
    return [
        f"{name}={value if SAMPLING[name] is _Word else _JSON.dump_json(value).decode()}"
        for name, value in sampling_of(definition).items()
    ]
