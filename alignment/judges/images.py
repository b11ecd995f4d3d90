"""Images that go to a model with a judge's request."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.judges.models import catalogue_entry, describe_model, is_chat_model, provider_of

_images: ContextVar[Sequence[tuple[str, str]]] = ContextVar("images", default=())


def can_see(definition: Definition) -> bool:
    """Tell whether the model may take images.

    One that MLflow's catalogue does not list is left to refuse them.
    """
    if not is_chat_model(definition):
        return False
    # The catalogue has gaps for Databricks, and a deployment on Azure can have any model's name.
    is_listed = provider_of(definition.model) not in ("databricks", "azure")
    entry = catalogue_entry(definition.model) if is_listed else None
    return entry is None or bool(entry["supports_vision"])


@contextmanager
def attached(definition: Definition, images: Sequence[tuple[str, str]]) -> Iterator[None]:
    """Add images, each a caption and a data URL, to the judge's requests inside the block."""
    if images and not can_see(definition):
        raise SamepageError(f"The trace has an image, which {describe_model(definition)} cannot see.")
    token = _images.set(images)
    try:
        yield
    finally:
        _images.reset(token)


def with_images(text: str) -> str | list[dict[str, Any]]:
    """Return a user message's content in OpenAI's form: the text, then the attached images."""
    parts: list[dict[str, Any]] = []
    for caption, url in _images.get():
        parts += [{"type": "text", "text": caption}, {"type": "image_url", "image_url": {"url": url}}]
    return [{"type": "text", "text": text}, *parts] if parts else text
