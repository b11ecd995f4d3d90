"""How much kappa a judge's owner would give up for a cheaper or faster candidate."""

from alignment.errors import SamepageError
from alignment.judging.judges import JudgeOrName, name_of
from alignment.stats.comparison import DEFAULT_MARGIN
from alignment.store import runs
from alignment.store.connection import Store

_KIND = "margin"


def margin_of(store: Store, name: str) -> float:
    newest = next((record for record in runs.find(store, _KIND, name) if record.is_finished), None)
    return float(newest.tags["margin"]) if newest else DEFAULT_MARGIN


def set_margin(store: Store, name: JudgeOrName, margin: float) -> None:
    """Set the loss in kappa within which this judge's candidates count as no worse."""
    if not 0 < margin < 1:
        raise SamepageError(f"The margin must lie between 0 and 1, such as 0.1; not {margin}.")
    if margin != margin_of(store.fresh(), name := name_of(name)):
        record = runs.start(store, _KIND, name, f"Margin for no worse: {name}", {"margin": repr(margin)})
        runs.update(store, record, status="FINISHED")
