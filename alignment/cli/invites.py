"""`samepage invite`: personal sign-in links."""

from datetime import datetime
from typing import TYPE_CHECKING

import click

from alignment.cli.common import Output, with_store
from alignment.progress import Progress

if TYPE_CHECKING:
    from alignment.store.connection import Store


@click.command()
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


COMMANDS = (invite,)
