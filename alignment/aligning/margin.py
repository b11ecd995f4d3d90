"""How much kappa a judge's owner would give up for a cheaper or faster candidate."""

from alignment.errors import SamepageError
from alignment.judging.judges import JudgeOrName, name_of
from alignment.stats.comparison import DEFAULT_MARGIN
from alignment.store.connection import Store
from alignment.store.judge_settings import JudgeSetting

_MARGIN = JudgeSetting("margin", "margin", "Margin for no worse")


def margin_of(store: Store, name: str) -> float:
    margin = _MARGIN.read(store, name)
    return DEFAULT_MARGIN if margin is None else margin


def set_margin(store: Store, name: JudgeOrName, margin: float) -> None:
    """Set the loss in kappa within which this judge's candidates count as no worse."""
    if not 0 < margin < 1:
        raise SamepageError(f"The margin must lie between 0 and 1, such as 0.1; not {margin}.")
    if margin != margin_of(store.fresh(), name := name_of(name)):
        _MARGIN.write(store, name, margin)
