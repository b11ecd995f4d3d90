"""Reading and writing a gate's file of thresholds, which is TOML."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from alignment.errors import SamepageError

MAX_BYTES = 100_000

_Amount = Annotated[float, Field(ge=0)]
_Size = Annotated[float, Field(gt=0)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class DeclaredResources(_Table):
    """What a run's traces cannot show. Parameters are in billions, and `cost` is for one record."""

    total_parameters: _Size | None = None
    active_parameters: _Size | None = None
    bits: _Size = 16
    memory_gb: _Size | None = None
    cost: _Amount | None = None


class Thresholds(_Table):
    """A gate's limits. `at_least` and `at_most` bound scorers' figures. `candidates` go by run name."""

    at_least: dict[str, float] = {}
    at_most: dict[str, float] = {}
    max_p95_seconds: _Amount | None = None
    max_cost: _Amount | None = None
    max_memory_gb: _Amount | None = None
    max_regressed: Annotated[int, Field(ge=0)] | None = None
    max_errors: Annotated[float, Field(ge=0, le=1)] = 0.05
    objective: str | None = None
    candidates: dict[str, DeclaredResources] = {}


def read_thresholds(data: bytes) -> Thresholds:
    if len(data) > MAX_BYTES:
        raise SamepageError(f"A file of thresholds takes up to {MAX_BYTES:,} bytes.")
    try:
        found = Thresholds.model_validate(tomllib.loads(data.decode("utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        table = DeclaredResources if len(first["loc"]) > 1 else Thresholds
        unknown = f"This is not one of {', '.join(table.model_fields)}"
        unknown += ". A scorer's name goes under [at_least] or [at_most]" * (table is Thresholds)
        problem = unknown if first["type"] == "extra_forbidden" else first["msg"]
        raise SamepageError(f"In the thresholds, {'.'.join(map(str, first['loc']))}: {problem}.") from error
    except (ValueError, RecursionError) as error:
        raise SamepageError(f"The thresholds are not TOML in UTF-8: {error}.") from error
    if misplaced := (found.at_least.keys() | found.at_most.keys()) & Thresholds.model_fields.keys():
        raise SamepageError(f"In the thresholds, move {min(misplaced)} above the first [heading].")
    if not (
        found.at_least or found.at_most or any(name.startswith("max_") for name in found.model_fields_set)
    ):
        raise SamepageError("The file sets no threshold. Start with a scorer's name under [at_least].")
    for name, least in found.at_least.items():
        if least > found.at_most.get(name, least):
            raise SamepageError(
                f"In the thresholds, {name} cannot be at least {least:g} and also at most less."
            )
    for name, each in found.candidates.items():
        if each.active_parameters and each.active_parameters > (each.total_parameters or 0):
            raise SamepageError(f"'{name}' needs total_parameters, and no fewer than its active_parameters.")
    return found


def as_toml(values: Mapping[str, Any]) -> str:
    """Write the fields of `Thresholds` as TOML. Blank values and empty tables are left out."""

    def text(value: object) -> str:
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    def key(name: str) -> str:
        return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else text(name)

    def tables(table: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[str]:
        own = [f"{key(k)} = {text(v)}\n" for k, v in table.items() if not isinstance(v, Mapping | None)]
        if own:
            yield f"[{'.'.join(map(key, path))}]\n" * bool(path) + "".join(own)
        for name, inner in table.items():
            if isinstance(inner, Mapping):
                yield from tables(inner, (*path, name))

    return "\n".join(tables(values, ()))
