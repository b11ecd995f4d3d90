"""What surrounds every page: start-up, response headers, and errors."""

import ctypes
import platform
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from alignment.access import SignIn, current_access
from alignment.errors import OUR_FAULT, explain
from alignment.labeling.outbox import trouble_with
from alignment.operations.schedule import repeating_passes
from alignment.ui.auth_middleware import AuthMiddleware
from alignment.ui.card import show_unsaved
from alignment.ui.sign_in import current_person
from alignment.ui.widgets import show_failure

# Trace text is escaped wherever it is drawn; this makes the browser refuse remote content even so.
_POLICY = (
    "img-src 'self' data: blob:; media-src 'self' data: blob:; font-src 'self' data:; "
    "object-src 'none'; frame-ancestors 'self'"
)
_M_ARENA_MAX = -8


class _SecurityHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(
                    {"Content-Security-Policy": _POLICY, "Referrer-Policy": "same-origin"}
                )
            await send(message)

        await self.app(scope, receive, send_with_headers)


MIDDLEWARE = [Middleware(_SecurityHeaders), Middleware(AuthMiddleware)]


@asynccontextmanager
async def lifespan(_: st.App) -> AsyncIterator[None]:
    current_access().check(st.get_option("server.address"))  # `streamlit run` gets here without `serve`.
    if current_access().sign_in is SignIn.OIDC:
        from alignment.ui.oidc import check_settings

        check_settings()
    # Every screen needs it. Loading it before the first session also keeps threads from racing its imports.
    import_module("mlflow.genai")
    if platform.libc_ver()[0] == "glibc":
        # Each run of a screen is a new thread, and glibc would keep up to eight heaps a core for them.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)
    with repeating_passes():
        yield


def show_error(error: Exception) -> bool:
    """Show an error that no page caught. Streamlit has already written its traceback to the log."""
    message = explain(error) or f"{OUR_FAULT} Your labels are safe."
    if not ((person := current_person()) and person.is_owner):
        message = trouble_with(error)
    show_failure(message)
    show_unsaved()
    return True
