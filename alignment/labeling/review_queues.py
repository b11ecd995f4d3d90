"""Handing a labeling session to the store's own review queues, for experts who work there."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from alignment.domain.case import Part, step_part
from alignment.domain.label import rater_key
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState, find_judge
from alignment.labeling.assignment import Assignment
from alignment.labeling.selection import Selector
from alignment.labeling.session_plan import LabelingSession
from alignment.labeling.sessions import close_session, list_sessions
from alignment.progress import Progress, silent
from alignment.store.connection import Store
from alignment.store.questions import schema_id
from alignment.store.review_queues import fill_queue


@dataclass(frozen=True)
class HandedQueue:
    """One rater's review queue. `link` is None where no MLflow server is in front of the database."""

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
    if refusal := why_not_handed_over(session, judges):
        raise SamepageError(refusal)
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


def why_not_handed_over(session: LabelingSession, judges: Iterable[JudgeState]) -> str | None:
    """Return why review queues cannot take this session, or None if they can."""
    if any(Part.CONVERSATION in judge.reads or step_part(judge.reads) for judge in judges):
        return "A review queue asks about single traces, not about whole conversations or steps."
    return (
        "A review queue does not refill. Hand over a session that is not weekly."
        if session.plan.weekly
        else None
    )


def next_steps(store: Store) -> str:
    """Say what the owner must still do, for the labels to arrive under each rater's name."""
    if store.is_databricks:
        detail = "Give each rater CAN EDIT on the experiment, and access to any traces in Unity Catalog."
    elif tells_raters_apart(store):
        detail = "Each rater signs in to MLflow under their name in the session."
    else:
        detail = "With no sign-in MLflow saves them all under one name, so each trace went to one queue only."
    return f"Labels from the queues count here. {detail}"


def tells_raters_apart(store: Store) -> bool:
    """Tell whether the store's own UI saves each answer under its author's name, which takes a sign-in."""
    has_account = store.uri.startswith("http") and urlsplit(store.uri).username
    return store.is_databricks or bool(has_account or os.environ.get("MLFLOW_TRACKING_USERNAME"))


def _shares(
    store: Store, session: LabelingSession, judges: tuple[JudgeState, ...], progress: Progress
) -> dict[str, list[str]]:
    """Choose each rater's traces as the Label screen would: in rounds, each a part of what is left."""
    plan = session.plan
    shares: dict[str, list[str]] = {rater: [] for rater in plan.raters}
    holders: defaultdict[str, set[str]] = defaultdict(set)
    waiting = list(plan.raters)
    while waiting:
        progress("Choosing traces", sum(map(len, shares.values())), plan.target * len(shares))
        rater = waiting.pop(0)
        share = shares[rater]
        # Under one name, the second answer to a trace would replace the first.
        excluded = () if tells_raters_apart(store) else set(holders)
        selector = Selector(Assignment(store, rater, judges, session), holders, excluded, share)
        selection = selector.select(plan.target - len(share))
        for pick in selection.picks:
            share.append(pick.trace_id)
            holders[pick.trace_id].add(rater_key(rater))
        if selection.picks and len(share) < plan.target:
            waiting.append(rater)
    return {rater: share for rater, share in shares.items() if share}
