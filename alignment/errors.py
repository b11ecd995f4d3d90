"""Errors whose message is written for the user to read."""

import re

OUR_FAULT = "Something went wrong in Samepage. The server's log has the details."

_CREDENTIALS = re.compile(r"//[^/@\s]+@")
_STORE_LIBRARIES = ("mlflow", "sqlalchemy", "sqlite3", "alembic")
_DISK_FAULTS = {
    "database or disk is full": "Free some space, and try again. What was saved before is safe.",
    "disk I/O error": "Check that its disk has space, and try again.",
    "attempt to write a readonly database": "Allow this account to write to its file and its folder.",
}
_REFUSED = re.compile(r"API request to endpoint (\S+) failed with error code (401|403) (?!.*Host header)")
_REFUSALS = {
    "401": "The MLflow server did not accept the sign-in. Check MLFLOW_TRACKING_USERNAME and "
    "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN.",
    "403": "The MLflow server refused this account (403 for {}). Changes need EDIT on the experiment. "
    "Deleting traces or a dataset, and making a label schema, need MANAGE.",
}
# SQLite's words, which SQLAlchemy may put on a second line.
_DISK_FAULT = re.compile(rf"(?:^|sqlite3\.OperationalError\) )({'|'.join(_DISK_FAULTS)})")


class SamepageError(Exception):
    """Says what happened and what to do next. Pages and commands show the message as it is."""


class Cancelled(SamepageError):
    """The user stopped a job."""

    def __init__(self) -> None:
        super().__init__("Cancelled. The verdicts so far are kept for the next run.")


def explain(error: BaseException) -> str | None:
    """A message for an error that the user can act on. None means that the fault is Samepage's own."""
    if isinstance(error, SamepageError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    if any(kind.__module__.partition(".")[0] in _STORE_LIBRARIES for kind in type(error).__mro__):
        if found := _DISK_FAULT.search(str(error)):
            return f"The MLflow store cannot be written ({found[1]}). {_DISK_FAULTS[found[1]]}"
        if refused := _REFUSED.match(str(error)):
            return _REFUSALS[refused[2]].format(refused[1])
        cause = _CREDENTIALS.sub("//", str(error).strip().partition("\n")[0])
        return f"The MLflow store could not do this: {cause[:400]}"
    return None
