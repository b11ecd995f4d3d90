"""Loading the user's own Python. Only a command line or a launch setting may name it, never a browser."""

import importlib
import importlib.util
import os
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

import mlflow

from alignment.domain.digest import digest
from alignment.errors import SamepageError

_EXPERIMENT_VARIABLES = ("MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME")


def load_module(name: str) -> ModuleType:
    """Load a module that can be imported from the working directory, or a .py file by its path."""
    uri, chosen = mlflow.get_tracking_uri(), {key: os.environ.get(key) for key in _EXPERIMENT_VARIABLES}
    try:
        if name.endswith(".py"):
            return _from_file(Path(name).resolve())
        _reach(Path.cwd())
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:  # It is the user's code, and may raise anything.
        raise SamepageError(f"'{name}' could not be loaded. {described(error)}") from error
    finally:
        # Apps often choose their store and experiment as they load. That must not move Samepage.
        if mlflow.get_tracking_uri() != uri:
            mlflow.set_tracking_uri(uri)
        for key, value in chosen.items():
            os.environ.pop(key, None)
            os.environ.update({key: value} if value else {})


def described(error: BaseException) -> str:
    return (str(error) if isinstance(error, SamepageError) else f"{type(error).__name__}: {error}")[:500]


@cache
def _from_file(path: Path) -> ModuleType:
    _reach(path.parent)
    # A name of its own, since the user's app.py must not take the place of another module called `app`.
    spec = importlib.util.spec_from_file_location(f"{path.stem}_{digest(path)[:8]}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _reach(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
