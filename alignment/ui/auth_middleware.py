"""Keeps strangers out, in front of Streamlit, however people sign in."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from urllib.parse import quote

import streamlit as st
from mlflow.exceptions import MlflowException
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from alignment.access import SignIn, current_access
from alignment.domain.digest import digest
from alignment.labeling import invites
from alignment.store.connection import Store, connect

# How the auth middleware tells the pages who is there. A browser's own copy is always removed.
PERSON_HEADER = "x-samepage-person"

_REVOKED_WITHIN_SECONDS = 5
_REFUSALS = {
    SignIn.INVITE: "Open your personal link to sign in. If it has expired, ask for a new one.",
    SignIn.PROXY: "You are not signed in, or your account has no access here.",
    SignIn.OIDC: 'You are not signed in. <a href="auth/login">Sign in</a>',
}
_WRONG_ACCOUNT = (
    "This account has no access here, or its email address is not verified. "
    '<a href="auth/logout">Use another account</a>'
)
_OIDC_ROUTES = ("auth/login", "auth/logout", "oauth2callback")
_PAGE = """<!doctype html><html lang="en"><title>Samepage</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<main style="font: 1.2rem system-ui; max-width: 36rem; margin: 20vh auto; padding: 1rem">
<h1>Samepage</h1><p>{}</p></main></html>"""


@cache
def team_store() -> Store:
    """Return the experiment named at launch. It holds the invites, and experts reach no other."""
    return replace(connect(), max_age=_REVOKED_WITHIN_SECONDS)


class AuthMiddleware:
    """Refuses each request that is not a known person's, and tells the pages who is there."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        access = current_access()
        if scope["type"] == "lifespan" or access.sign_in is SignIn.NONE or _route(scope) == "_stcore/health":
            return await self.app(scope, receive, send)
        if access.sign_in is SignIn.OIDC and scope["type"] == "http" and _route(scope) in _OIDC_ROUTES:
            return await self._sign_in_or_out(scope, receive, send)
        connection = HTTPConnection(scope)
        offered = connection.query_params.get(invites.PARAMETER) if access.sign_in is SignIn.INVITE else None
        try:
            name = await run_in_threadpool(_name_of, connection, offered)
        except MlflowException:
            return await _refuse("The store is not answering. Try again shortly.", 503, scope, receive, send)
        if not name or not access.person(name):
            is_wrong_account = access.sign_in is SignIn.OIDC and name is not None
            refusal = _WRONG_ACCOUNT if is_wrong_account else _REFUSALS[access.sign_in]
            return await _refuse(refusal, 403, scope, receive, send)
        if offered and scope["type"] == "http":
            return await _keep_in_cookie(connection, offered)(scope, receive, send)

        async def receive_while_invited() -> Message:
            # Callbacks and fragments run without app.py, so a revoked link is stopped here.
            message = await receive()
            if message["type"] == "websocket.receive":
                with suppress(MlflowException):  # An outage signs nobody out.
                    if not await run_in_threadpool(_name_of, connection, offered):
                        await send({"type": "websocket.close", "code": 1008})
                        return {"type": "websocket.disconnect", "code": 1008}
            return message

        headers = [pair for pair in scope["headers"] if pair[0] != PERSON_HEADER.encode()]
        scope = {**scope, "headers": [*headers, (PERSON_HEADER.encode(), quote(name).encode())]}
        return await self.app(scope, receive_while_invited, send)

    async def _sign_in_or_out(self, scope: Scope, receive: Receive, send: Send) -> None:
        from alignment.ui.oidc import login_url

        is_first_step = _route(scope) == "auth/login" and not scope["query_string"]
        await (RedirectResponse(login_url(), 303) if is_first_step else self.app)(scope, receive, send)


def _route(scope: Scope) -> str:
    base = st.get_option("server.baseUrlPath").strip("/")
    return str(scope["path"]).removeprefix(f"/{base}/" if base else "/")


def _name_of(connection: HTTPConnection, offered: str | None) -> str | None:
    access = current_access()
    if access.sign_in is SignIn.OIDC:
        from alignment.ui.oidc import verified_email

        return verified_email(connection.cookies)
    if access.sign_in is SignIn.PROXY:
        # With two, one may be the browser's own, which the proxy failed to remove.
        names = connection.headers.getlist(access.proxy_header)
        return (
            names[0]
            if connection.client and access.trusts(connection.client.host) and len(names) == 1
            else None
        )
    if offered:  # It may have been made a moment ago, by another process.
        return invites.invited(team_store(), offered) or invites.invited(team_store().fresh(), offered)
    token = connection.cookies.get(_cookie_name())
    return invites.invited(team_store(), token) if token else None


def _keep_in_cookie(connection: HTTPConnection, token: str) -> Response:
    """Move the token out of the address bar, where a shared screen or a copied link would give it away."""
    url = connection.url.remove_query_params(invites.PARAMETER)
    screen = quote(url.path.rpartition("/")[2])  # Relative, since a proxy may serve the app under any path.
    response = RedirectResponse(f"./{screen}?{url.query}".removesuffix("?"), 303)
    is_https = "https" in (connection.url.scheme, connection.headers.get("x-forwarded-proto"))
    response.set_cookie(
        _cookie_name(), token, max_age=invites.MAX_DAYS * 86_400, httponly=True, secure=is_https
    )
    return response


def _cookie_name() -> str:
    # Cookies ignore ports, and one host may serve several teams.
    return f"samepage_{digest(team_store().experiment_id, team_store().experiment_name)[:8]}"


async def _refuse(message: str, status: int, scope: Scope, receive: Receive, send: Send) -> None:
    refusal = HTMLResponse(_PAGE.format(message), status) if scope["type"] == "http" else WebSocketClose(1008)
    await refusal(scope, receive, send)
