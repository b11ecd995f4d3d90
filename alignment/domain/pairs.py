"""Two replies to one request, and the experts' votes on them.

A pair is a trace of its own, whose outputs are the replies as they are shown. A vote is a label on it.
"""

from enum import StrEnum

from alignment.domain.question import Question
from alignment.domain.scale import Kind, Scale, Value

PAIR_TAG = "samepage.pair"  # A trace's tag: the name of its comparison. It is not the app's traffic.

SHOWN_AS = ("A", "B")
TIE = "tie"

PAIR_QUESTION = Question(
    "samepage_better_reply",
    "Which reply is better?",
    Scale(Kind.CATEGORIES, (*SHOWN_AS, TIE), (), ("A is better", "B is better", "Tie")),
    version=1,
)


class Preference(StrEnum):
    """A vote or a verdict in terms of the two things that are compared, whichever was shown as A."""

    FIRST = "a"
    SECOND = "b"
    NEITHER = "tie"

    @property
    def lean(self) -> int:
        return {Preference.FIRST: -1, Preference.NEITHER: 0, Preference.SECOND: 1}[self]


def preference_for(lean: float) -> Preference:
    """Return the second for a positive number, and the first for a negative one."""
    return Preference.NEITHER if not lean else Preference.SECOND if lean > 0 else Preference.FIRST


def preference_of(vote: Value, *, is_swapped: bool) -> Preference:
    lean = 0 if vote == TIE else 1 if vote == SHOWN_AS[1] else -1
    return preference_for(-lean if is_swapped else lean)


def vote_for(preference: Preference, *, is_swapped: bool) -> str:
    return TIE if not preference.lean else SHOWN_AS[(preference.lean > 0) != is_swapped]
