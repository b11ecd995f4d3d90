"""The false-pass rate that a judge's owner can live with."""

from alignment.errors import SamepageError
from alignment.store import runs
from alignment.store.connection import Store

_KIND = "tolerance"


def tolerable_rate(store: Store, name: str) -> float | None:
    newest = next((record for record in runs.find(store, _KIND, name) if record.is_finished), None)
    return float(newest.tags["rate"]) if newest else None


def set_tolerable_rate(store: Store, name: str, rate: float) -> None:
    if not 0 < rate < 1:
        raise SamepageError(
            f"The tolerable false-pass rate must lie between 0 and 1, such as 0.1; not {rate}."
        )
    if rate != tolerable_rate(store.fresh(), name):
        record = runs.start(store, _KIND, name, f"Tolerable false passes: {name}", {"rate": repr(rate)})
        runs.update(store, record, status="FINISHED")
