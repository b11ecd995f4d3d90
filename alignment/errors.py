"""Errors whose message is written for the user to read."""

import re

OUR_FAULT = "Something went wrong in Samepage. The server's log has the details."

_CREDENTIALS = re.compile(r"//[^/@\s]+@")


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
    if any(kind.__module__.partition(".")[0] in ("mlflow", "sqlalchemy") for kind in type(error).__mro__):
        cause = _CREDENTIALS.sub("//", str(error).strip().partition("\n")[0])
        return f"The MLflow store could not do this: {cause[:400]}"
    return None
