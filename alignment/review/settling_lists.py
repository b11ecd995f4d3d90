"""The list that settling has with the experts. A judge has one at a time."""

from dataclasses import dataclass

from alignment.aligning.sampling import SETTLING
from alignment.domain.provenance import Origin
from alignment.judging.judges import JudgeState
from alignment.labeling.lists import close_list, open_lists, unanswered_ids, waiting_traces
from alignment.stats.settling import Goal
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

LIST_TAG = "list"  # On the settling run that sent a list: its id.


@dataclass(frozen=True)
class OpenList:
    """A list that was drawn for the alignment `run_id`, of which `left` traces await an answer."""

    step: Record
    size: int
    left: int

    @property
    def run_id(self) -> str:
        return self.step.tags["alignment"]

    @property
    def until(self) -> Goal:
        return Goal(self.step.tags["until"])


def open_list(store: Store, judge: JudgeState) -> OpenList | None:
    for sent in open_lists(store, judge.name, Origin.SETTLE):
        for step in runs.find(store, SETTLING, judge.name):
            if step.tags.get(LIST_TAG) == sent.id:
                left = unanswered_ids(store, judge, sent)
                # A deleted trace gets no answer. Traces are loaded only until one is found to wait.
                is_done = next(waiting_traces(store, judge, left), None) is None
                return OpenList(step, len(sent.trace_ids), 0 if is_done else len(left))
    return None


def stop_settling(store: Store, name: str, run_id: str) -> None:
    """Take the list back from the experts, if it is this alignment's. Labels that were given stay."""
    last = next((step for step in runs.find(store.fresh(), SETTLING, name) if LIST_TAG in step.tags), None)
    if last and last.tags["alignment"] == run_id:
        close_list(store, name, Origin.SETTLE)


def last_step(store: Store, name: str, run_id: str) -> Record | None:
    return next((step for step in runs.find(store, SETTLING, name) if step.tags["alignment"] == run_id), None)
