"""Text that someone has typed and not yet saved. It outlasts a reload, and other people do not see it.

It is kept in this process under the person's name and a random id, of which the URL holds the id alone.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from uuid import uuid4

import streamlit as st

from alignment.store.connection import Store
from alignment.ui.session import choice, choose
from alignment.ui.sign_in import require_person

_PARAM = "draft"
_MOST_AUTHORS = 200


class _UnsavedTexts:
    def __init__(self) -> None:
        self.of = lru_cache(_MOST_AUTHORS)(lambda person, draft_id: dict[str, str]())


def unsaved_texts(store: Store) -> dict[str, str]:
    """Return what this person has typed, by field."""
    draft_id = choice(_PARAM)
    return store.state.part(_UnsavedTexts).of(require_person().name, draft_id) if draft_id else {}


def kept_text(store: Store, field: str, key: str) -> dict[str, Any]:
    """Return the arguments of a text widget that starts from what was last typed into this field."""
    if (text := unsaved_texts(store).get(field)) is not None:
        st.session_state.setdefault(key, text)
    choose(_PARAM, choice(_PARAM))

    def keep() -> None:
        choose(_PARAM, choice(_PARAM) or uuid4().hex)
        unsaved_texts(store)[field] = st.session_state[key]

    return {"key": key, "on_change": keep}


def forget_texts(store: Store, fields: Iterable[str]) -> None:
    texts = unsaved_texts(store)
    for field in list(fields):
        texts.pop(field, None)
    if not texts:
        choose(_PARAM, None)
