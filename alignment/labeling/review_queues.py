"""Handing a labeling session to the store's own review queues, for experts who work there."""

from collections import defaultdict
from dataclasses import dataclass

from alignment.domain.case import Part, step_part
from alignment.domain.label import rater_key
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState, find_judge
from alignment.labeling.queue import Assignment, select_own
from alignment.labeling.session_plan import LabelingSession
from alignment.labeling.sessions import close_session, list_sessions
from alignment.progress import Progress, silent
from alignment.store.connection import Store
from alignment.store.questions import schema_id
from alignment.store.review_queues import fill_queue


@dataclass(frozen=True)
class HandedQueue:
    """`link` is None where the store is a database, with no MLflow server in front of it."""

    rater: str
    name: str
    traces: int
    link: str | None


def hand_over(store: Store, name: str, progress: Progress = silent) -> list[HandedQueue]:
    """Put each rater's remaining traces in a review queue of their own, and close the session here.

    A queue marks a trace as done for everyone, so raters cannot share one. After a failure, call it again.
    """
    store = store.fresh()
    session = next((each for each in list_sessions(store) if each.is_open and each.plan.name == name), None)
    if session is None:
        raise SamepageError(f"There is no open labeling session called '{name}'.")
    judges = tuple(find_judge(store, judge) for judge in session.plan.judges)
    if session.plan.weekly:
        raise SamepageError("A review queue does not refill. Hand over a session that is not weekly.")
    if any(Part.CONVERSATION in judge.reads or step_part(judge.reads) for judge in judges):
        raise SamepageError(
            "A review queue asks about single traces, not about whole conversations or steps."
        )
    if not (shares := _shares(store, session, judges, progress)):
        raise SamepageError(f"The session '{name}' has no traces left to hand over.")
    schemas = [schema_id(store, judge.question) for judge in judges]
    queues: list[HandedQueue] = []
    for rater, traces in shares.items():
        progress("Filling the queues", len(queues), len(shares))
        title = f"{name} ({session.id[:6]}): {rater}"  # A closed session's name can be used again.
        queues.append(
            HandedQueue(rater, title, len(traces), fill_queue(store, title, rater, schemas, traces))
        )
    close_session(store, name)
    return queues


def next_steps(store: Store) -> str:
    """What the owner must still do, for the labels to arrive under each rater's name."""
    return "Labels from the queues count here. " + (
        "Give each rater CAN EDIT on the experiment, and access to its traces if they are in Unity Catalog."
        if store.is_databricks
        else "MLflow tells raters apart only if its server makes them sign in."
    )


def _shares(
    store: Store, session: LabelingSession, judges: tuple[JudgeState, ...], progress: Progress
) -> dict[str, list[str]]:
    """As the Label screen would refill them.

    A refill takes only a part of what is left, so it takes rounds.
    """
    plan = session.plan
    shares: dict[str, list[str]] = {rater: [] for rater in plan.raters}
    holders: defaultdict[str, set[str]] = defaultdict(set)
    waiting = list(plan.raters)
    while waiting:
        progress("Choosing traces", sum(map(len, shares.values())), plan.target * len(shares))
        rater = waiting.pop(0)
        share = shares[rater]
        selection = select_own(
            Assignment(store, rater, judges, session), plan.target - len(share), holders, kept=share
        )
        for pick in selection.picks:
            share.append(pick.trace_id)
            holders[pick.trace_id].add(rater_key(rater))
        if selection.picks and len(share) < plan.target:
            waiting.append(rater)
    return {rater: share for rater, share in shares.items() if share}
