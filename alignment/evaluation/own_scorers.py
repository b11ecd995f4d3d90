"""The user's own `@scorer` functions and `Scorer` classes."""

import os
import re
from typing import TYPE_CHECKING

from alignment.errors import SamepageError
from alignment.judges.convert import definition_of
from alignment.judges.definition import Definition
from alignment.judges.models import require_model
from alignment.user_app.user_code import described, load_module

if TYPE_CHECKING:
    from mlflow.genai.scorers import Scorer

SCORERS_VARIABLE = "SAMEPAGE_SCORERS"
AGGREGATIONS = ("min", "max", "mean", "median", "variance", "p90")


def launch_scorers() -> list["Scorer"]:
    return load_scorers(name) if (name := os.environ.get(SCORERS_VARIABLE)) else []


def load_scorers(module_name: str) -> list["Scorer"]:
    """Return the module's scorers, and one of each class that it defines and does not use itself."""
    from mlflow.genai.scorers import Scorer

    module = load_module(module_name)
    public = [value for name, value in vars(module).items() if not name.startswith("_")]
    found = list({id(value): value for value in public if isinstance(value, Scorer)}.values())
    for kind in public:
        is_own = isinstance(kind, type) and issubclass(kind, Scorer) and kind.__module__ == module.__name__
        if is_own and not kind.__subclasses__() and not any(isinstance(each, kind) for each in found):
            try:
                found.append(kind())
            except (ValueError, TypeError) as error:
                raise SamepageError(
                    f"Give the fields of {kind.__name__} defaults, or make one in '{module_name}'. "
                    + " ".join(described(error).split())
                ) from error
    if not found:
        raise SamepageError(f"'{module_name}' has no @scorer function and no Scorer class.")
    return found


def check_scorer(scorer: "Scorer") -> None:
    """Refuse what MLflow would find out only after every record was scored, or not at all."""
    for name in scorer.aggregations or ():
        if isinstance(name, str) and name not in AGGREGATIONS:
            raise SamepageError(f"'{scorer.name}' asks for '{name}'. MLflow has: {', '.join(AGGREGATIONS)}.")
    if definition := definition_of(scorer):
        if not definition.model:
            raise SamepageError(
                f"Give '{scorer.name}' a model=, or MLflow would pick a provider for your data."
            )
        check_model_uri(definition)


def check_model_uri(definition: Definition) -> None:
    require_model(definition)
    if definition.model != "databricks" and not re.fullmatch(r"[\w.-]+:/+[^/\s].*", definition.model):
        raise SamepageError(
            f"The model of '{definition.name}' is '{definition.model}'. Write PROVIDER:/NAME."
        )
