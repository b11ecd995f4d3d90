"""Choosing a varied sample of texts: each kind gets its turn, however rare it is."""

import warnings
from collections import Counter
from collections.abc import Sequence

_TEXT_ENDS = 400  # Characters read from each end of a text.
_KINDS = 25


def varied(texts: Sequence[str], seen: Sequence[str], count: int) -> list[int]:
    """Return the places of up to `count` texts, each from the kind that has been seen least so far.

    Kinds are k-means clusters of TF-IDF vectors. Within a kind, the texts keep their order.
    """
    if not texts:
        return []
    kinds = _kinds([*texts, *seen])
    met = Counter(kinds[len(texts) :])
    turns = []
    for place, kind in enumerate(kinds[: len(texts)]):
        turns.append((met[kind], place))
        met[kind] += 1
    return [place for _, place in sorted(turns)[:count]]


def _kinds(texts: Sequence[str]) -> list[int]:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

    # Chinese and Japanese have no spaces, so each of their characters counts as a word.
    hashing = HashingVectorizer(token_pattern=r"[^\W\u3040-\u9fff]+|\w", binary=True, norm=None)
    words = hashing.transform(f"{text[:_TEXT_ENDS]} {text[-_TEXT_ENDS:]}" for text in texts)
    # A word that only one text has, such as an order's number, does not make it another kind.
    shared = words[:, words.getnnz(axis=0) > 1]
    if not shared.shape[1]:
        return [0] * len(texts)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # There may be fewer kinds.
        clustering = KMeans(min(_KINDS, len(texts)), random_state=0)
        return list(map(int, clustering.fit_predict(TfidfTransformer().fit_transform(shared))))
