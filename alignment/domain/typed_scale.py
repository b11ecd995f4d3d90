"""A scale from what an owner types."""

from collections.abc import Sequence

from alignment.domain.scale import Kind, Scale, Value, as_number
from alignment.errors import SamepageError


def split_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def scale_from_text(kind: Kind, listed: str, negatives: Sequence[Value] | None = None) -> Scale:
    """`listed` holds the values between commas. Pass/fail is yes and no, and either may be the failure."""
    values: Sequence[Value] = split_list(listed)
    if kind is Kind.PASS_FAIL:
        scale = Scale.pass_fail()
    elif kind is Kind.CATEGORIES:
        scale = Scale.categories(values)
    else:
        numbers = [number for value in values if (number := as_number(value)) is not None]
        if len(numbers) == len(values):
            values = sorted(map(int, numbers) if all(number.is_integer() for number in numbers) else numbers)
        scale = Scale.grades(values)
    return scale if negatives is None else with_negatives(scale, negatives)


def with_negatives(scale: Scale, negatives: Sequence[Value]) -> Scale:
    if unknown := [value for value in negatives if scale.read(value) is None]:
        raise SamepageError(f"The negative answer {unknown[0]!r} is not on the scale.")
    failing = tuple(value for value in scale.values if value in map(scale.read, negatives))
    if len(failing) == len(scale.values) or (scale.kind is Kind.PASS_FAIL and not failing):
        raise SamepageError("At least one answer must pass and, on a pass/fail scale, one must fail.")
    if scale.kind is Kind.PASS_FAIL and failing != scale.negatives:
        return Scale(scale.kind, scale.values[::-1], failing, scale.names[::-1])
    return Scale(scale.kind, scale.values, failing, scale.names)
