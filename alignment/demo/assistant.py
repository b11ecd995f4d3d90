"""Two versions of a small assistant that searches the help articles and quotes them. It needs no model."""

import json
import math
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import Any

import mlflow

from alignment.evaluation.fact_matching import sentences, words_of


def version_1(request: str) -> str:
    """Find the article that shares the most words with the request, and quote all of it."""
    [found] = search(request, weigh_words=False)
    return f"{found['page_content']} [1]"


def version_2(request: str) -> str:
    """Search better, since rare words count for more, and keep to the one sentence that fits best."""
    [found] = search(request, weigh_words=True)
    asked = words_of(request)
    return f"{max(sentences(found['page_content']), key=lambda each: _weight(asked & words_of(each)))} [1]"


@mlflow.trace(span_type="RETRIEVER")
def search(request: str, weigh_words: bool) -> list[dict[str, Any]]:
    asked = words_of(request)

    def fit(source: str) -> float:
        shared = asked & words_of(_articles()[source])
        return _weight(shared) + _weight(asked & words_of(source)) if weigh_words else len(shared)

    best = max(_articles(), key=fit)
    return [{"page_content": _articles()[best], "metadata": {"doc_uri": best}}]


def _weight(words: set[str]) -> float:
    """Return the sum of the words' inverse document frequencies."""
    return math.fsum(math.log(len(_articles()) / (_articles_with()[word] or 1)) for word in words)


@cache
def _articles() -> dict[str, str]:
    return dict(json.loads((files(__package__) / "articles.json").read_bytes()))


@cache
def _articles_with() -> Counter[str]:
    return Counter(word for text in _articles().values() for word in words_of(text))
