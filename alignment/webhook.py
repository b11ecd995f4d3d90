"""Posting a message to the operator's webhook, in the form that its receiver shows."""

import html
import os
from collections.abc import Mapping
from urllib.parse import urlencode, urlsplit

import requests

from alignment.errors import SamepageError
from alignment.store.connection import Store

WEBHOOK_VARIABLE = "SAMEPAGE_WEBHOOK"
_SECONDS = 10


def webhook() -> str | None:
    """Return the webhook's address, if one is set. It is a secret, so no message repeats it."""
    if (address := os.environ.get(WEBHOOK_VARIABLE)) and not address.startswith(("http://", "https://")):
        raise SamepageError(f"{WEBHOOK_VARIABLE} must be an address that starts with https:// or http://.")
    return address or None


def screen_link(store: Store, screen: str = "", **query: str) -> str | None:
    """Return the address of a screen, which signs nobody in. None unless `SAMEPAGE_URL` is set."""
    address = os.environ.get("SAMEPAGE_URL", "").rstrip("/")
    query = {"experiment": store.experiment_id, **query}
    return f"{address}/{screen}?{urlencode(query)}" if urlsplit(address).hostname else None


def post(store: Store, text: str, url: str | None, fields: Mapping[str, object]) -> str | None:
    """Post plain `text`, a link and `fields` for programs. Return why it was not taken, or None if it was."""
    if not (address := webhook()):
        return f"{WEBHOOK_VARIABLE} is not set"
    body = {**fields, "text": text, "experiment": store.experiment_name, "url": url}
    parts = urlsplit(address)
    host = parts.hostname or ""
    # Only Teams gets the card: other receivers give `type` and `attachments` meanings of their own.
    if "/paths/invoke" in parts.path or host.endswith(".webhook.office.com"):
        body |= _teams_message(f"Samepage: {store.experiment_name}", text, url)
    elif host == "hooks.slack.com":  # It would read <!channel> as a mention.
        body["text"] = html.escape(text, quote=False)
    try:
        reply = requests.post(address, json=body, timeout=_SECONDS, allow_redirects=False)
    except requests.RequestException as error:
        return type(error).__name__
    return None if 200 <= reply.status_code < 300 else f"HTTP {reply.status_code}"


def _teams_message(title: str, text: str, url: str | None) -> dict[str, object]:
    # A workflow answers 202 before it runs, and then fails on a body with no Adaptive Card.
    # A TextRun is never read as Markdown, unlike a TextBlock.
    runs = [{"text": title, "weight": "Bolder"}, *({"text": line} for line in text.splitlines() if line)]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", **run}]} for run in runs],
        "actions": [{"type": "Action.OpenUrl", "title": "Open Samepage", "url": url}] if url else [],
    }
    kind = "application/vnd.microsoft.card.adaptive"
    return {"type": "message", "attachments": [{"contentType": kind, "contentUrl": None, "content": card}]}
