"""Whether a text states a fact, going by its words alone."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

_WORD = re.compile(r"\d+(?:[.,:]\d+)*|[^\W\d_]+")
_THOUSANDS = re.compile(r",(?=\d{3}\b)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_CLAUSE_END = re.compile(r"[.!?;:,]\s|\n|\s(?:and|but)\s")
_FILLERS = frozenset(
    """a an and are as at be by can do does for from has have how i if in is it its much my of on or s that
    the their them there they this to was we were what when which will with you your""".split()  # noqa: SIM905
)
_NEGATIONS = frozenset({"no", "not", "never", "cannot", "nor", "neither", "without"})


def words_of(text: str) -> set[str]:
    """Return its numbers and telling words, without case or a plural's `s`. Each negation is "not"."""
    plain = re.sub(r"(?:\bca|\bwo)?n['’]t\b", " not", unicodedata.normalize("NFKC", text).casefold())
    words = set(_WORD.findall(_THOUSANDS.sub("", plain))) - _FILLERS
    return {"not" if word in _NEGATIONS else word.removesuffix("s") for word in words}


def coverage(fact: str, text: str) -> float:
    """Return the share of the fact's words that are in the text."""
    if not (wanted := words_of(fact)):
        return float(fact.strip().casefold() in text.casefold())
    return len(wanted & words_of(text)) / len(wanted)


def states(text: str, fact: str) -> bool:
    """Tell whether the text has all the fact's words, and not only in clauses that deny the fact."""
    if coverage(fact, text) < 1:
        return False
    holding = [each for each in _CLAUSE_END.split(text) if coverage(fact, each) == 1]
    is_claim = len(words_of(fact)) > 1 and not any(map(str.isdigit, fact)) and "not" not in words_of(fact)
    return not (is_claim and holding and all("not" in words_of(each) for each in holding))


def sentences(text: str) -> list[str]:
    return list(filter(None, _SENTENCE_END.split(text.strip())))


def listed(expectations: Mapping[str, Any], name: str) -> list[str]:
    """Return an expectation as a list of texts. A document is named by its `doc_uri`."""
    value = expectations.get(name) or []
    items = value if isinstance(value, list) else [value]
    return [str(item.get("doc_uri", item) if isinstance(item, Mapping) else item) for item in items]
