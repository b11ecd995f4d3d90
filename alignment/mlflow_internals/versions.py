"""The versions of MLflow that Samepage runs on, and the refusal of one that has changed what it relies on."""

from collections.abc import Iterator
from contextlib import contextmanager

import mlflow
from packaging.version import Version

from alignment.errors import SamepageError

OLDEST, NEWEST_TESTED = Version("3.17"), Version("3.19")


class UnsupportedMlflow(SamepageError):
    """The installed MLflow lacks a part that Samepage relies on."""

    def __init__(self, change: str) -> None:
        super().__init__(
            f"Samepage cannot work with MLflow {mlflow.__version__}: {change}. Upgrade Samepage, or run "
            f"pip install --upgrade 'mlflow>={OLDEST},<{NEWEST_TESTED.major}.{NEWEST_TESTED.minor + 1}'."
        )


def has_databricks_queues() -> bool:
    """Tell whether MLflow can give a Databricks review queue its members, which it can from 3.19 on."""
    return Version(mlflow.__version__).release >= (3, 19)


@contextmanager
def relied_on() -> Iterator[None]:
    """Raise `UnsupportedMlflow` if the block looks for a module or a name that MLflow does not have."""
    try:
        yield
    except ImportError as error:
        if (error.name or "").partition(".")[0] != "mlflow":
            raise
        raise UnsupportedMlflow(str(error).partition(" (")[0]) from error
    except AttributeError as error:
        raise UnsupportedMlflow(str(error)) from error
