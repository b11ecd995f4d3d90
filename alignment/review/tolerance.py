"""The false-pass rate that a judge's owner can live with."""

from alignment.errors import SamepageError
from alignment.store.connection import Store
from alignment.store.judge_settings import JudgeSetting

_RATE = JudgeSetting("tolerance", "rate", "Tolerable false passes")


def tolerable_rate(store: Store, name: str) -> float | None:
    return _RATE.read(store, name)


def set_tolerable_rate(store: Store, name: str, rate: float) -> None:
    if not 0 < rate < 1:
        raise SamepageError(
            f"The tolerable false-pass rate must lie between 0 and 1, such as 0.1; not {rate}."
        )
    if rate != tolerable_rate(store.fresh(), name):
        _RATE.write(store, name, rate)
