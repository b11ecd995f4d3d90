"""The answers that a judge and its raters may give, and how each may be spelled."""

import math
import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, lru_cache

from alignment.errors import SamepageError

Value = bool | int | float | str

MAX_VALUES = 30
MAX_INFERRED_GRADES = 11  # 0 to 10; more distinct whole numbers than this are a number, not grades.

_YES = ("yes", "true", "y", "1")
_NO = ("no", "false", "n", "0")
_PASS = ("pass", "passed")
_FAIL = ("fail", "failed")
_SYNONYMS = (("yes", "true", "y"), ("no", "false", "n"))  # On any scale, also beside "partly".
_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")


class Kind(StrEnum):
    PASS_FAIL = "pass_fail"
    CATEGORIES = "categories"
    GRADES = "grades"
    NUMBER = "number"


@dataclass(frozen=True)
class Scale:
    """`values` is pass then fail, categories as listed, grades from lowest to highest, or empty for a number.

    `negatives` are the values that count as a failure; it is empty where nobody has said which do.
    `names` optionally gives each value a caption. A scale `is_open` where the judge was never told it: raters
    keep to it, but a verdict may lie off it, and then agrees with no label.
    """

    kind: Kind
    values: tuple[Value, ...] = ()
    negatives: tuple[Value, ...] = ()
    names: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    is_open: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if self.kind is Kind.NUMBER:
            return
        if not 2 <= len(self.values) <= MAX_VALUES:
            raise SamepageError(f"A scale needs 2 to {MAX_VALUES} values; this one has {len(self.values)}.")
        spellings = {spelling(value) for value in self.values}
        if len(spellings) < len(self.values) or "" in spellings:
            raise SamepageError("A scale's values must not be blank, and must differ by more than case.")
        if unknown := [value for value in self.negatives if value not in self.values]:
            raise SamepageError(f"The negative value {unknown[0]!r} is not on the scale.")
        if self.names and len(self.names) != len(self.values):
            raise SamepageError("Give a caption for every value of the scale, or for none.")

    @classmethod
    def pass_fail(cls, passed: Value = "yes", failed: Value = "no") -> "Scale":
        return cls(Kind.PASS_FAIL, (passed, failed), (failed,))

    @classmethod
    def categories(cls, values: Sequence[Value], negatives: Sequence[Value] = ()) -> "Scale":
        return cls(Kind.CATEGORIES, tuple(values), tuple(negatives))

    @classmethod
    def grades(
        cls, values: Sequence[Value], negatives: Sequence[Value] | None = None, names: Sequence[str] = ()
    ) -> "Scale":
        """Grades from lowest to highest. Unless told otherwise, those below the middle are negative."""
        below_middle = values[: len(values) // 2]
        return cls(
            Kind.GRADES, tuple(values), tuple(below_middle if negatives is None else negatives), tuple(names)
        )

    @classmethod
    def number(cls, low: float | None = None, high: float | None = None) -> "Scale":
        return cls(Kind.NUMBER, low=low, high=high)

    @classmethod
    def of(cls, options: Sequence[Value]) -> "Scale":
        """The scale with exactly these options, such as those of a judge's `Literal` type."""
        if len(options) == 2:
            for passed, failed in (options, options[::-1]):
                if spelling(passed) in _YES + _PASS and spelling(failed) in _NO + _FAIL:
                    return cls.pass_fail(passed, failed)
        numbers = {option: number for option in options if (number := as_number(option)) is not None}
        if len(numbers) == len(options):
            return cls.grades(sorted(numbers, key=numbers.__getitem__))
        return cls.categories(options)

    @classmethod
    def infer(cls, answers: Iterable[object]) -> "Scale | None":
        """The scale that holds every answer given, or None where they look like free text."""
        seen: dict[str, Value] = {}
        for answer in answers:
            if isinstance(answer, Value) and spelling(answer):
                seen.setdefault(spelling(answer), answer.strip() if isinstance(answer, str) else answer)
        if not seen:
            return None
        if seen.keys() <= set(_PASS + _FAIL):
            return cls.pass_fail("pass", "fail")
        if seen.keys() <= set(_YES + _NO + _PASS + _FAIL):
            return cls.pass_fail()
        numbers = [number for answer in seen.values() if (number := as_number(answer)) is not None]
        if len(numbers) == len(seen):
            whole = all(number.is_integer() for number in numbers)
            if whole and 0 < max(numbers) - min(numbers) < MAX_INFERRED_GRADES:
                return cls.grades(range(int(min(numbers)), int(max(numbers)) + 1))
            return cls.number()
        for words in _SYNONYMS:
            for repeat in [word for word in words if word in seen][1:]:
                del seen[repeat]
        return cls.categories([seen[key] for key in sorted(seen)]) if 2 <= len(seen) <= MAX_VALUES else None

    def read(self, answer: object) -> Value | None:
        """The value that `answer` spells, or None if it is off the scale."""
        if not isinstance(answer, Value):
            return None
        if self.kind is not Kind.NUMBER:
            return self._by_spelling.get(spelling(answer))
        number = as_number(answer)
        if number is None or (self.low is not None and number < self.low):
            return None
        return None if self.high is not None and number > self.high else number

    def read_verdict(self, answer: object) -> Value | None:
        """Like `read`, but an open scale also takes another number, or another word where none is a failure.

        Where answers pass or fail, an unknown word does neither, so it must be an error.
        """
        if (value := self.read(answer)) is not None or not (self.is_open and isinstance(answer, Value)):
            return value
        bare = answer.strip().strip("*\"'").rstrip(".!") if isinstance(answer, str) else answer
        if (value := self.read(bare)) is not None:
            return value
        if self.kind in (Kind.PASS_FAIL, Kind.CATEGORIES):
            return answer if spelling(answer) and not self.negatives else None
        if (number := as_number(answer)) is None or self.kind is Kind.NUMBER:
            return number
        if len(self._numbered) < len(self.values):
            return None
        return int(number) if number.is_integer() else number

    def is_negative(self, value: Value) -> bool:
        return self.is_negative_at(self.rank(value)) if self.is_open else value in self.negatives

    def is_negative_at(self, rank: float) -> bool:
        """Off the scale, a grade goes with the nearest one."""
        if not self.negatives:
            return False
        if self.kind is Kind.GRADES:
            rank = min(max(round(rank), 0), len(self.values) - 1)
        return self.values[int(rank)] in self.negatives

    def rank(self, value: Value) -> float:
        """Where a value stands: its place in `values`, or the number itself.

        Off the scale, a grade keeps its distance from the others, and other answers share one further place.
        """
        if self.kind is Kind.NUMBER:
            return float(value)
        if value in self.values:
            return self.values.index(value)
        if self.kind is not Kind.GRADES:
            return len(self.values)
        after = bisect(self._numbered, (float(value),), 1, len(self.values) - 1)
        (low, low_place), (high, high_place) = self._numbered[after - 1 : after + 1]
        return low_place + (high_place - low_place) * (float(value) - low) / (high - low)

    def caption(self, value: Value) -> str:
        """A value as people read it."""
        if self.names and value in self.values:
            return self.names[self.values.index(value)]
        if isinstance(value, bool):
            return "Yes" if value else "No"
        text = value.replace("_", " ") if isinstance(value, str) else f"{value:g}"
        return text[:1].upper() + text[1:]

    @property
    def allowed(self) -> str:
        """What it takes, for a message: "yes, no" or "a number from 0 up to 1"."""
        limits = (("from", self.low), ("up to", self.high))
        number = ["a number", *(f"{word} {limit:g}" for word, limit in limits if limit is not None)]
        return ", ".join(map(str, self.values)) or " ".join(number)

    @cached_property
    def _numbered(self) -> list[tuple[float, int]]:
        """The values that are numbers, the lowest first, each with its place."""
        numbers = enumerate(map(as_number, self.values))
        return sorted((number, place) for place, number in numbers if number is not None)

    @cached_property
    def _by_spelling(self) -> dict[str, Value]:
        known = {spelling(name): value for name, value in zip(self.names, self.values, strict=False)}
        if self.kind is Kind.PASS_FAIL:
            passed, failed = self.values
            # "Is it toxic?" passes on "no", so yes and no follow the words, not the outcome.
            yes, no = (failed, passed) if spelling(passed) in _NO else (passed, failed)
            known |= dict.fromkeys(_PASS, passed) | dict.fromkeys(_FAIL, failed)
            if spelling(yes) in _YES + _PASS:
                known |= dict.fromkeys(_YES, yes) | dict.fromkeys(_NO, no)
        own = {spelling(value): value for value in self.values}
        for words in _SYNONYMS:
            if meant := [own[word] for word in words if word in own]:
                known |= dict.fromkeys(words, meant[0])
        return known | own


def as_number(answer: Value) -> float | None:
    if isinstance(answer, bool):
        return None
    text = str(answer).strip().lower()
    return float(text) if _NUMERAL.fullmatch(text) and math.isfinite(float(text)) else None


@lru_cache(maxsize=4096, typed=True)
def spelling(answer: Value) -> str:
    """One form for all the ways to write an answer: case, spacing, `_` or `-` between words, 4 or 4.0."""
    if (number := as_number(answer)) is not None:
        return str(int(number)) if number.is_integer() else repr(number)
    return " ".join(re.sub(r"(?<=\w)[_-](?=\w)", " ", str(answer).casefold()).split())
