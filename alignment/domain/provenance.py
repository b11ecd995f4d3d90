"""How a label came about, as its metadata records it. Labels made outside the Label screen have none."""

from collections.abc import Mapping
from enum import StrEnum

from alignment.domain.scale import as_number

# Keys of the metadata of a label, and of a "can't tell".
GUIDANCE_VERSION = "samepage.guidance"
SECONDS = "samepage.seconds"
SESSION = "samepage.session"
ORIGIN = "samepage.origin"
QUESTIONS = "samepage.questions"  # How many the rater was asked about the trace, if more than one.

SUGGESTED = "samepage.suggested"  # A key of an expectation's metadata: a rater wrote it while labeling.

CHAT_TAG = "samepage.chat"  # A trace's tag: who made it on the Chat screen. It is not the app's traffic.


class Origin(StrEnum):
    """Why the trace was put before the rater. Only RANDOM is a fair sample of the experiment."""

    RANDOM = "random"  # The fixed random order, over the whole experiment.
    FILTERED = "filtered"  # That order, within the traces that a session chose.
    TEACH_ORDER = "teach_order"
    SECOND_OPINION = "second_opinion"
    TIE_BREAK = "tie_break"
    SPOT_CHECK = "spot_check"  # Drawn at random, but from recent traffic alone.
    ALERT = "alert"
    CHAT = "chat"
    DISPUTED = "disputed"  # A teach trace whose label the judge is sure is wrong.
    SETTLE = "settle"  # Drawn by chance, but mostly from where two judges differ.
    PICKED = "picked"  # An owner chose it on the Traces screen.
    VARIED = "varied"  # Chosen for being unlike the others, for the open question.
    NOTED = "noted"  # A note on the open question, confirmed as a judge's failure.


# A held-out trace that was first labelled for one of these reasons is no part of a random draw.
PICKED_ORIGINS = frozenset(
    {Origin.ALERT, Origin.CHAT, Origin.SETTLE, Origin.PICKED, Origin.VARIED, Origin.NOTED}
)


def seconds_taken(metadata: Mapping[str, str]) -> float | None:
    return as_number(metadata.get(SECONDS, ""))
