"""What an owner will tolerate in a judge: false passes, and a loss in kappa for a cheaper candidate."""

from alignment.errors import SamepageError
from alignment.judging.judges import JudgeOrName, name_of
from alignment.stats.comparison import DEFAULT_MARGIN
from alignment.store.connection import Store
from alignment.store.judge_settings import JudgeSetting

_MARGIN = JudgeSetting("margin", "margin", "Margin for no worse")
_RATE = JudgeSetting("tolerance", "rate", "Tolerable false passes")


def margin_of(store: Store, name: str) -> float:
    return _MARGIN.read(store, name) or DEFAULT_MARGIN


def tolerable_rate(store: Store, name: str) -> float | None:
    return _RATE.read(store, name)


def set_margin(store: Store, name: JudgeOrName, margin: float) -> None:
    """Set the loss in kappa within which this judge's candidates count as no worse."""
    _set(store, name, _MARGIN, margin, "The margin")


def set_tolerable_rate(store: Store, name: JudgeOrName, rate: float) -> None:
    """Set the share of the experts' failures that this judge may pass."""
    _set(store, name, _RATE, rate, "The tolerable false-pass rate")


def _set(store: Store, judge: JudgeOrName, setting: JudgeSetting, value: float, title: str) -> None:
    if not 0 < value < 1:
        raise SamepageError(f"{title} must lie between 0 and 1, such as 0.1; not {value}.")
    if value != setting.read(store.fresh(), name_of(judge)):
        setting.write(store, name_of(judge), value)
