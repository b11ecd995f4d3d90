"""The Databricks workspace that the SDK's own settings name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

from alignment.errors import SamepageError

if TYPE_CHECKING:
    from databricks.sdk import WorkspaceClient

_RETRY_SECONDS = 10  # The SDK's default is five minutes.


def workspace_settings() -> frozenset[tuple[str, str]]:
    return frozenset((name, value) for name, value in os.environ.items() if name.startswith("DATABRICKS_"))


@contextmanager
def workspace(what: str) -> Iterator["WorkspaceClient"]:
    """One client for the process: a new one costs several requests and a new token. It renews its token."""
    try:
        yield _client(workspace_settings())
    except (OSError, ValueError) as error:  # The SDK's own errors are OSErrors.
        cause = str(error).partition(". Config: ")[0]
        raise SamepageError(f"{what} could not be opened: {cause[:300]}") from error


def chat_endpoints() -> list[str]:
    """The serving endpoints that take chat requests and are ready."""
    from databricks.sdk.service.serving import EndpointStateReady

    with workspace("The list of serving endpoints") as client:
        return sorted(
            each.name
            for each in client.serving_endpoints.list()
            if each.name and each.task == "llm/v1/chat"
            if each.state and each.state.ready is EndpointStateReady.READY
        )


@lru_cache(maxsize=1)
def _client(settings: frozenset[tuple[str, str]]) -> "WorkspaceClient":
    from databricks.sdk import WorkspaceClient
    from databricks.sdk.config import Config

    return WorkspaceClient(config=Config(retry_timeout_seconds=_RETRY_SECONDS))
