"""Who decided what, when and why. Each minute is one tag of a run, where MLflow's own UI shows it too."""

import getpass
import os
import time
from dataclasses import dataclass
from enum import StrEnum

from pydantic import TypeAdapter

from alignment.errors import SamepageError
from alignment.labeling.saving import checked_rater
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

MAX_MINUTE_CHARS = 1000
_PREFIX = "minute."


class Act(StrEnum):
    ADOPT = "adopt"
    REJECT = "reject"
    LABEL_MORE = "label_more"
    ROLL_BACK = "roll_back"
    JUDGE_WRONG = "judge_wrong"
    LABEL_WRONG = "label_wrong"
    GUIDANCE_UNCLEAR = "guidance_unclear"
    ACTION = "action"
    ACTION_DONE = "action_done"


CAPTIONS = {
    Act.ADOPT: "Adopted",
    Act.REJECT: "Rejected",
    Act.LABEL_MORE: "Decided to label more",
    Act.ROLL_BACK: "Rolled back",
    Act.JUDGE_WRONG: "The judge is wrong",
    Act.LABEL_WRONG: "The label is wrong",
    Act.GUIDANCE_UNCLEAR: "The guidance is unclear",
    Act.ACTION: "Action",
    Act.ACTION_DONE: "Action done",
}


@dataclass(frozen=True)
class Minute:
    """One decision.

    It is `about` the trace that was ruled on, the action done, or the version that went live.
    `preview` is how that trace begins, so that a reader knows it without its id.
    """

    id: str
    act: Act
    by: str
    time_ms: int
    text: str = ""
    about: str = ""
    preview: str = ""


MINUTE_JSON = TypeAdapter(Minute)


def default_author() -> str:
    """Return who acts where nobody gave a name: the rater named at launch, else the machine's account."""
    return os.environ.get("SAMEPAGE_RATER") or getpass.getuser()


def draft_minute(act: Act, by: str | None, text: str = "", about: str = "") -> Minute:
    """Make a minute without storing it, so that bad input is refused before anything is done."""
    text = " ".join("".join(each if each.isprintable() else " " for each in text).split())
    if len(text) > MAX_MINUTE_CHARS:
        raise SamepageError(f"The note is longer than {MAX_MINUTE_CHARS:,} characters.")
    now = time.time_ns()
    return Minute(str(now), act, checked_rater(by or default_author()), now // 1_000_000, text, about)


def store_minute(store: Store, record: Record, minute: Minute) -> Minute:
    runs.update(store, record, {_PREFIX + minute.id: MINUTE_JSON.dump_json(minute).decode()})
    return minute


def minutes_of(record: Record) -> list[Minute]:
    """Return the run's minutes, the oldest first."""
    texts = (text for key, text in sorted(record.tags.items()) if key.startswith(_PREFIX))
    return [MINUTE_JSON.validate_json(text) for text in texts]
