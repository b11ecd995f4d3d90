"""Finding the passages that an app's searches returned."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from alignment.domain.case import Passage, Step, passage_of
from alignment.domain.reader.opentelemetry import outermost, recorded_documents
from alignment.domain.reader.values import parsed, records, walk, word

_LIST_KEYS = """documents docs passages chunks source_documents source_nodes nodes matches hits results
retrievalResults points contexts context data items result output""".split()  # noqa: SIM905
_INNER_KEYS = ("node", "document", "payload", "_source", "properties", "kwargs", "content", "metadata")
_TEXT_KEYS = ("page_content", "content", "text", "pageContent", "chunk_text")
_MAX_WRAPPERS = 3


def searches_in(steps: Sequence[Step]) -> list[list[Passage] | None]:
    """Return what each search found, or None for one that failed or whose result was not recorded.

    A retriever inside another, such as the search under a reranker, is not what the app used.
    """
    return [found for _, found in _searches(steps)]


def passage_counts(steps: Sequence[Step]) -> tuple[tuple[str, int], ...]:
    """Return the id of each span that found passages, with their number, in the order of `passages_in`."""
    counts: Counter[str] = Counter()
    for step, found in _searches(steps):
        counts[step.span_id] += len(found or ())
    return tuple((+counts).items())


def _searches(steps: Sequence[Step]) -> list[tuple[Step, list[Passage] | None]]:
    retrievers = outermost(steps, lambda step: step.kind == "RETRIEVER")
    if retrievers:
        return [(step, _found_by(step)) for step in sorted(retrievers, key=lambda step: step.start_ns)]
    models = outermost(steps, lambda step: step.kind in ("LLM", "CHAT_MODEL"))
    return [(step, found) for step in models for found in _hosted_searches(step.outputs)]


def passages_in(steps: Sequence[Step]) -> tuple[Passage, ...] | None:
    """Return the passages of all searches, or None unless each is known to have found some or nothing."""
    searches = searches_in(steps)
    found = tuple(passage for search in searches for passage in search or ())
    return found if found or (searches and None not in searches) else None


def _found_by(step: Step) -> list[Passage] | None:
    found = recorded_documents(step) or step.outputs
    if found is None:
        return None
    documents = _documents_in(parsed(found), _MAX_WRAPPERS)
    return [_passage(each) for each in ([found] if documents is None else documents)]


def _documents_in(found: Any, wrappers: int) -> list[Any] | None:
    """Return the documents in a result, or None where it is a single one."""
    if isinstance(found, list) or found in ("", {}):
        return list(found)
    if not isinstance(found, dict) or not wrappers or _text_of(found) is not None:
        return None
    texts, about = found.get("documents"), found.get("metadatas")
    if "ids" in found and isinstance(texts, list) and all(isinstance(each, list) for each in texts):
        # Chroma gives one list for each query, and one for each field.
        flat, about = [text for each in texts for text in each], about if isinstance(about, list) else []
        by_place = dict(enumerate(one for each in about if isinstance(each, list) for one in each))
        return [{"text": text, "metadata": by_place.get(at)} for at, text in enumerate(flat)]
    keys = [key for key in _LIST_KEYS if key in found] or list(found)[: len(found) == 1]
    inner = (_documents_in(found[key], wrappers - 1) for key in keys if isinstance(found[key], list | dict))
    lists = [each for each in inner if each is not None]
    return next(filter(None, lists), []) if lists else None


def _passage(document: Any) -> Passage:
    if isinstance(document, list) and len(document) == 2 and records(document[:1]):
        document = document[0]  # With its score.
    if not isinstance(document, dict):
        return passage_of(document)
    for inner in (document, *records([document.get(key) for key in _INNER_KEYS])):
        if (text := _text_of(inner)) is not None:
            about = inner.get("metadata") or inner.get("meta") or document.get("metadata")
            return passage_of({**document, **inner, "page_content": text, "metadata": about})
    return passage_of(document)


def _text_of(document: Mapping[Any, Any]) -> str | None:
    parts = [word(each, "text") for each in records(document.get("content"))]
    texts = (document[key] for key in _TEXT_KEYS if isinstance(document.get(key), str))
    return next(texts, "\n".join(parts) if any(parts) else None)


def _hosted_searches(outputs: Any) -> Iterator[list[Passage] | None]:
    # OpenAI's file search lists its results only where the request asked for them.
    for call in records(list(walk(parsed(outputs)))):
        if word(call, "type") == "file_search_call":
            found = [
                Passage(word(r, "text"), word(r, "filename") or None) for r in records(call.get("results"))
            ]
            yield None if call.get("results") is None else found
