"""Proof that the server asked a rater about a trace. An answer is saved only with its ticket.

The key is kept in the store, so that tickets outlast a restart and hold in every process.
"""

import hmac
import re
import secrets
import threading
from collections.abc import Iterable
from typing import NamedTuple

from alignment.domain.digest import digest
from alignment.domain.label import rater_key
from alignment.domain.provenance import Origin
from alignment.store import runs
from alignment.store.connection import Store

_KIND = "tickets"


class Ticket(NamedTuple):
    """What a rater was asked about a trace, and why.

    The browser cannot read the first three fields, and so cannot tell the trace's side. It can read how many
    `questions` came with the trace, and the `last_turn` of a conversation.
    """

    judge: str
    session_id: str | None
    origin: Origin | None
    questions: int = 1
    last_turn: str = ""


class _Keys:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.all: list[str] = []


def sign(store: Store, rater: str, trace_id: str, ticket: Ticket) -> str:
    """Return the ticket in the form that the browser gets, and sends back."""
    return _signed(signing_key(store), rater, trace_id, ticket)


def verify(
    store: Store, rater: str, trace_id: str, signed: str, questions: Iterable[tuple[str, str | None]]
) -> Ticket | None:
    """Return the ticket, if it is for one of these judges and sessions. The store is not asked for keys."""
    stated = re.fullmatch(r"\w+\.([0-9]{1,3})\.(.*)", signed)
    count, last_turn = (int(stated[1]), stated[2]) if stated else (1, "")
    for judge, session_id in questions:
        for ticket in (Ticket(judge, session_id, origin, count, last_turn) for origin in (*Origin, None)):
            for key in store.state.part(_Keys).all:
                if hmac.compare_digest(signed.encode(), _signed(key, rater, trace_id, ticket).encode()):
                    return ticket
    return None


def signing_key(store: Store) -> str:
    """Return the key that this process signs with, which it makes if the experiment has none."""
    keys = store.state.part(_Keys)
    with keys.lock:
        if not (keys.all or read_keys(store)):
            key = secrets.token_hex(32)
            record = runs.start(store, _KIND, "", "Key of the Label screen", {"key": key})
            runs.update(store, record, status="FINISHED")
            keys.all = [key]
    return keys.all[0]


def read_keys(store: Store) -> list[str]:
    """Read the experiment's keys again. Processes that start together may each make one, so all are good."""
    keys, stored = store.state.part(_Keys), runs.find(store.fresh(), _KIND)
    keys.all = list(dict.fromkeys([*keys.all, *(record.tags["key"] for record in stored)]))
    return keys.all


def _signed(key: str, rater: str, trace_id: str, ticket: Ticket) -> str:
    stated = f".{ticket.questions}.{ticket.last_turn}" if ticket.questions > 1 or ticket.last_turn else ""
    text = digest(rater_key(rater), trace_id, ticket[:3]) + stated
    return hmac.digest(key.encode(), text.encode(), "sha256").hex()[:32] + stated
