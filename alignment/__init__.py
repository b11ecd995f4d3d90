"""Samepage: align MLflow judges with the experts who know better. docs/python.md shows each call."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, Any

from alignment.defaults import apply_defaults

apply_defaults()

if TYPE_CHECKING:
    from alignment.api import *  # noqa: F403
    from alignment.optimizers.standalone import GuidelinesOptimizer as GuidelinesOptimizer
else:

    def __getattr__(name: str) -> Any:
        """Return a name of `alignment.api`, which is loaded on first use because it brings in MLflow."""
        if name in _PACKAGE_MODULES or (name.startswith("_") and name != "__all__"):
            raise AttributeError(name)
        if name == "GuidelinesOptimizer":  # It alone needs `mlflow.genai`, which is slow to import.
            return import_module("alignment.optimizers.standalone").GuidelinesOptimizer
        return getattr(import_module("alignment.api"), name)

    def __dir__() -> list[str]:
        return [*import_module("alignment.api").__all__, "GuidelinesOptimizer"]

    _PACKAGE_MODULES = {module.name for module in pkgutil.iter_modules(__path__)}  # noqa: F405
