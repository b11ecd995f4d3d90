"""Users' text on Streamlit's Markdown surfaces, and the words for a rater and a flag."""

import re

from alignment.domain.flags import Flag, FlagKind
from alignment.domain.label import MODEL_RATER, Label
from alignment.labeling.team import RaterTally

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
# A word holds no bracket or backtick, which could end its code span or a colour around it.
_PIECE = re.compile(r"[\w:/@.+%#?&<>=~-]+|.")
# Streamlit finds links, icons, emoji and arrows after it has read the escapes, but not in a code span.
_LIVE = re.compile(r"(?i:https?://|www\.)|@[\w-]|:(?!\d\d:)[\w+-]+:|^(?:<->|->|<-|--|[<>~]=)$")


def plain(text: object) -> str:
    """Return Markdown that shows `text` as it is, on one line, and adds nothing to what is copied from it."""
    return _PIECE.sub(lambda piece: _shown(piece[0]), " ".join(str(text).split()))


def _shown(piece: str) -> str:
    code = piece.rstrip(".:?") if _LIVE.search(piece) else ""
    return (code and f"`{code}`") + _PUNCTUATION.sub(r"\\\g<0>", piece.removeprefix(code))


def shown_name(author: RaterTally | Label) -> str:
    """Return the rater's name, marked if a model gave their labels."""
    return author.rater + " (model-labelled)" * (author.is_model_labelled and author.rater != MODEL_RATER)


def flag_title(flag: Flag) -> str:
    return "Can’t tell" if flag.kind is FlagKind.CANT_TELL else "Wants to discuss"
