"""Personal links that sign people in. MLflow holds only a hash of each, which lets nobody in."""

import hashlib
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlencode

from alignment.domain.label import rater_key
from alignment.errors import SamepageError
from alignment.labeling.saving import checked_rater
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

DEFAULT_DAYS = 90
MAX_DAYS = 366
PARAMETER = "invite"
_KIND = "invite"


@dataclass(frozen=True)
class Invite:
    """A person who has a link, and when their last one ends."""

    name: str
    expires_at: float


def invite(store: Store, name: str, address: str, days: float = DEFAULT_DAYS, *, replace: bool = True) -> str:
    """Make a link to the app at `address`. It cannot be shown again, and by default ends earlier ones."""
    name, token = checked_rater(name), secrets.token_urlsafe(32)
    if not 0 < days <= MAX_DAYS:
        raise SamepageError(f"An invite lasts for more than 0 and at most {MAX_DAYS} days.")
    earlier = _records_of(store, name) if replace else []
    tags = {"hash": _hash(token), "expires_at": str(time.time() + days * 86_400)}
    runs.update(store, runs.start(store, _KIND, name, f"Invite: {name}", tags), status="FINISHED")
    _revoke(store, earlier)
    return f"{address.rstrip('/')}/?{urlencode({PARAMETER: token})}"


def revoke(store: Store, name: str) -> None:
    """End all of this person's links."""
    if not (records := _records_of(store, name)):
        raise SamepageError(f"'{name}' has no invite that is still open.")
    _revoke(store, records)


def invites(store: Store) -> list[Invite]:
    """Return the people with a link that can still be used, the last invited first."""
    found: dict[str, Invite] = {}
    for record in _open(store):
        one = Invite(record.subject, float(record.tags["expires_at"]))
        found[rater_key(one.name)] = max(found.get(rater_key(one.name), one), one, key=lambda i: i.expires_at)
    return list(found.values())


def invite_newcomers(store: Store, names: Iterable[str], address: str) -> dict[str, str]:
    """Make a link for each of these people who has none. The others go on with the one that they have."""
    linked = {rater_key(each.name) for each in invites(store.fresh())}
    return {n: invite(store, n, address, replace=False) for n in names if rater_key(n) not in linked}


def invited(store: Store, token: str) -> str | None:
    """Return the name that this link signs in, if it still does."""
    wanted = _hash(token)
    return next((record.subject for record in _open(store) if record.tags["hash"] == wanted), None)


def _open(store: Store) -> list[Record]:
    return [
        record
        for record in runs.find(store, _KIND)
        if record.is_finished
        and "revoked" not in record.tags
        and float(record.tags["expires_at"]) > time.time()
    ]


def _records_of(store: Store, name: str) -> list[Record]:
    return [record for record in _open(store.fresh()) if rater_key(record.subject) == rater_key(name)]


def _revoke(store: Store, records: list[Record]) -> None:
    for record in records:
        runs.update(store, record, {"revoked": "true"})


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
