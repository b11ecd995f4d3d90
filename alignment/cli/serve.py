"""`samepage serve`, `samepage demo` and `samepage invite`."""

import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from alignment.access import SignIn, current_access, is_loopback
from alignment.cli.common import (
    Decorator,
    Output,
    main,
    plain_errors,
    store_options,
    together,
    with_store,
)
from alignment.errors import SamepageError
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.store.connection import Store

_PACKAGE = Path(__file__).parents[1]

_launch_options = together(
    click.option("--port", type=click.IntRange(1, 65535), help="Default: 8501, or the next free one."),
    click.option("--rater", metavar="NAME", help="Who is labeling, so that the app need not ask."),
    click.option("--no-browser", is_flag=True, help="Do not open a browser."),
)


def setting(flag: str, variable: str, **option: Any) -> Decorator:
    """Make a flag that reaches the app through its environment variable, which may also be set directly."""

    def store(context: click.Context, _: click.Parameter, value: str | tuple[str, ...] | None) -> None:
        if value:
            os.environ[variable] = value if isinstance(value, str) else ",".join(value)

    return click.option(
        flag, callback=store, expose_value=False, **{**option, "help": f"{option['help']} [{variable}]"}
    )


@main.command()
@_launch_options
@store_options
@click.option("--host", metavar="ADDRESS", help="Listen here. Any but loopback needs --sign-in and --url.")
@setting("--url", "SAMEPAGE_URL", metavar="URL", help="The address that people open.")
@setting(
    "--sign-in",
    "SAMEPAGE_SIGN_IN",
    type=click.Choice(["invite", "oidc", "proxy"]),
    help="How people are known.",
)
@setting("--owner", "SAMEPAGE_OWNERS", multiple=True, metavar="NAME", help="Everyone else only labels.")
@setting(
    "--expert",
    "SAMEPAGE_EXPERTS",
    multiple=True,
    metavar="PATTERN",
    help="Admit only these, such as '*@example.com'.",
)
@setting(
    "--trusted-proxy",
    "SAMEPAGE_TRUSTED_PROXIES",
    multiple=True,
    metavar="IP",
    help="An address or a network.",
)
@setting("--proxy-header", "SAMEPAGE_PROXY_HEADER", metavar="NAME", help="Default: X-Forwarded-Email.")
@setting(
    "--allow-address",
    "SAMEPAGE_ALLOWED_ADDRESSES",
    multiple=True,
    metavar="URL",
    help="A model server that judges may use.",
)
@setting("--app", "SAMEPAGE_APP", multiple=True, metavar="APP", help="Your app, as for `samepage evaluate`.")
@setting("--scorers", "SAMEPAGE_SCORERS", metavar="MODULE", help="A module or .py file of your own scorers.")
def serve(
    port: int | None,
    rater: str | None,
    no_browser: bool,
    uri: str | None,
    experiment: str | None,
    experiment_id: str | None,
    host: str | None,
) -> None:
    """Open the app. With no store named, it uses the embedded one, which holds the demo."""
    with plain_errors():
        flags = _databricks_app_flags() if os.environ.get("DATABRICKS_APP_PORT") else _listening_flags(host)

        from alignment.demo.seed import offer_demo
        from alignment.store import connection

        is_named = bool(uri or os.environ.get("MLFLOW_TRACKING_URI"))
        uri = connection.tracking_uri(uri)
        if experiment or experiment_id or connection.experiment_is_named():
            _open_first(connection.connect(uri, experiment, experiment_id, create=True).experiment_id)
        elif current_access().sign_in is not SignIn.NONE:
            raise SamepageError("Name the team's experiment with --experiment. Experts reach no other.")
        elif is_named:
            connection.experiments(uri)  # So that a store that is down is reported here.
        else:
            offer_demo()
    _launch(uri, port, rater, no_browser, *flags)


def _databricks_app_flags() -> list[str]:
    """Return the flags for Databricks, whose proxy guards against other sites and promises no Host header."""
    access = current_access()
    if access.sign_in is not SignIn.PROXY or not access.owners:
        raise SamepageError(
            "In app.yaml, name the owners' email addresses in SAMEPAGE_OWNERS, and keep SAMEPAGE_SIGN_IN "
            "as proxy. Then deploy again."
        )
    access.check("0.0.0.0")
    return [
        f"--server.address={os.environ.get('STREAMLIT_SERVER_ADDRESS', '0.0.0.0')}",
        f"--server.port={os.environ['DATABRICKS_APP_PORT']}",
        "--server.allowedHosts=*",
        "--server.enableCORS=false",
        "--server.enableXsrfProtection=false",
    ]


def _listening_flags(host: str | None) -> list[str]:
    access, url = current_access(), os.environ.get("SAMEPAGE_URL")
    access.check(host or "127.0.0.1")
    flags = [f"--server.address={host}"] if host else []
    if not url and is_loopback(host or "127.0.0.1"):
        return flags
    if access.sign_in is SignIn.NONE:
        raise SamepageError("An app that others reach at --url needs --sign-in.")
    if not (public := urlsplit(url or "").hostname):
        raise SamepageError("Give the address that people open, such as --url https://samepage.example.com.")
    return [
        *flags,
        f"--browser.serverAddress={public}",
        *(f"--server.allowedHosts={name}" for name in (public, "localhost", "127.0.0.1")),
    ]


@main.command()
@_launch_options
def demo(port: int | None, rater: str | None, no_browser: bool) -> None:
    """Open the app on the demo, in the embedded store, whatever MLflow's variables say."""
    from alignment.demo.seed import open_demo

    with plain_errors():
        store = open_demo()
    _open_first(store.experiment_id)
    _launch(store.uri, port, rater, no_browser)


def _open_first(experiment_id: str) -> None:
    os.environ.pop("MLFLOW_EXPERIMENT_NAME", None)
    os.environ["MLFLOW_EXPERIMENT_ID"] = experiment_id


def _launch(uri: str, port: int | None, rater: str | None, no_browser: bool, *listening: str) -> None:
    from streamlit.web.cli import main as streamlit

    os.environ["MLFLOW_TRACKING_URI"] = uri
    # Otherwise the server takes the peer's address from a header, and could not tell the proxy from others.
    os.environ["FORWARDED_ALLOW_IPS"] = ""
    if rater:
        os.environ["SAMEPAGE_RATER"] = rater
    # A wheel holds the app inside the package; a checkout holds it beside the package.
    site = _PACKAGE / "site" if (_PACKAGE / "site").is_dir() else _PACKAGE.parent
    flags = [f"--server.port={port}"] * bool(port) + ["--server.headless=true"] * no_browser
    streamlit(["run", str(site / "app.py"), *flags, *listening])


@main.command()
@click.argument("name", required=False)
@click.option(
    "--url",
    envvar="SAMEPAGE_URL",
    default="http://localhost:8501",
    show_default=True,
    help="The app's address.",
)
@click.option("--days", type=float, default=90, show_default=True, help="How long the link works.")
@click.option("--revoke", is_flag=True, help="End NAME's link, and sign them out.")
@with_store()
def invite(
    store: "Store", progress: Progress, name: str | None, url: str, days: float, revoke: bool
) -> Output:
    """Make NAME's personal link, for `serve --sign-in invite`. With no NAME, list the open ones."""
    from alignment.labeling import invites

    if revoke:
        invites.revoke(store, name or "")
        return Output({"revoked": name}, f"Revoked the link of {name}.")
    if name:
        link = invites.invite(store, name, url, days)
        return Output({"name": name, "link": link}, link)
    found = invites.invites(store)
    lines = [f"{each.name}, until {datetime.fromtimestamp(each.expires_at):%d %b %Y}" for each in found]
    return Output({"invites": found}, "\n".join(lines) or "No invite is open.")
