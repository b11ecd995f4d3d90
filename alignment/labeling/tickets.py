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

_making = threading.Lock()
_keys: dict[Store, list[str]] = {}


class Asked(NamedTuple):
    """What a ticket is for. The browser cannot read it, and so cannot tell the trace's side.

    It can read the rest: how many `questions` came with the trace, and the `last_turn` of a conversation.
    """

    judge: str
    session_id: str | None
    origin: Origin | None
    questions: int = 1
    last_turn: str = ""


def ticket_for(store: Store, rater: str, trace_id: str, asked: Asked) -> str:
    prepare_tickets(store)
    return _signed(_keys[store][0], rater, trace_id, asked)


def redeemed(
    store: Store, rater: str, trace_id: str, ticket: str, questions: Iterable[tuple[str, str | None]]
) -> Asked | None:
    """Which of these judges and sessions it is for, by the keys read so far. The store is not asked."""
    stated = re.fullmatch(r"\w+\.([0-9]{1,3})\.(.*)", ticket)
    count, last_turn = (int(stated[1]), stated[2]) if stated else (1, "")
    for judge, session_id in questions:
        for asked in (Asked(judge, session_id, origin, count, last_turn) for origin in (*Origin, None)):
            for key in _keys.get(store, ()):
                if hmac.compare_digest(ticket.encode(), _signed(key, rater, trace_id, asked).encode()):
                    return asked
    return None


def prepare_tickets(store: Store) -> None:
    if store not in _keys:
        with _making:
            read_keys(store)
            if store not in _keys:
                key = secrets.token_hex(32)
                record = runs.start(store, _KIND, "", "Key of the Label screen", {"key": key})
                runs.update(store, record, status="FINISHED")
                _keys[store] = [key]


def read_keys(store: Store) -> None:
    """Processes that start together may each make a key, so all are good."""
    if stored := [record.tags["key"] for record in runs.find(store.fresh(), _KIND)]:
        _keys[store] = list(dict.fromkeys([*_keys.get(store, ()), *stored]))


def _signed(key: str, rater: str, trace_id: str, asked: Asked) -> str:
    stated = f".{asked.questions}.{asked.last_turn}" if asked.questions > 1 or asked.last_turn else ""
    text = digest(rater_key(rater), trace_id, asked[:3]) + stated
    return hmac.digest(key.encode(), text.encode(), "sha256").hex()[:32] + stated
