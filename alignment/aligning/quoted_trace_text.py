"""Finding traces' own words in a judge's instructions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

WORDS_IN_A_ROW = 6

_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese: a character a word.
_LETTERS = rf"[^\W{_UNSPACED}]+"
_WORD = re.compile(rf"[{_UNSPACED}]|{_LETTERS}(?:[@.+/-]{_LETTERS})*")


@dataclass(frozen=True)
class Quote:
    text: str
    trace_ids: tuple[str, ...]


def find_quotes(passages: Iterable[str], traces: Iterable[tuple[str, str]]) -> tuple[Quote, ...]:
    """Find what `passages` share with `traces`, which are ids and texts: a run of words, or an identifier."""
    worded = [(passage, list(_WORD.finditer(passage))) for passage in passages]
    wanted = {phrase for _, words in worded for _, phrase in _phrases([word[0] for word in words])}
    holders: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for trace_id, text in traces if wanted else ():
        for phrase in wanted.intersection(phrase for _, phrase in _phrases(_WORD.findall(text))):
            holders[phrase].add(trace_id)
    quotes: dict[str, set[str]] = defaultdict(set)
    for passage, words in worded:
        sources: list[set[str]] = [set() for _ in words]
        for start, phrase in _phrases([word[0] for word in words]):
            for each in sources[start : start + len(phrase)]:
                each |= holders[phrase]
        for is_quoted, run in groupby(zip(words, sources, strict=True), key=lambda pair: bool(pair[1])):
            if is_quoted:
                quoted, found = zip(*run, strict=True)
                quotes[passage[quoted[0].start() : quoted[-1].end()]].update(*found)
    return tuple(Quote(text, tuple(sorted(trace_ids))) for text, trace_ids in quotes.items())


def _phrases(words: Sequence[str]) -> Iterator[tuple[int, tuple[str, ...]]]:
    folded = [word.casefold() for word in words]
    yield from enumerate(zip(*(folded[at:] for at in range(WORDS_IN_A_ROW)), strict=False))
    yield from ((at, (word,)) for at, word in enumerate(folded) if _is_identifier(word))


def _is_identifier(word: str) -> bool:
    """Such as an email address, or the number of an order or a phone. A year is none."""
    return "@" in word or (len(word) > 4 and not word.isalpha() and sum(map(str.isdigit, word)) >= 4)
