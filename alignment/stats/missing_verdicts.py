"""What traces without a verdict could have done to a figure. They are seldom a chance sample of the rest."""

from collections import Counter
from collections.abc import Sequence

from alignment.domain.scale import Scale, Value
from alignment.stats.rows import is_ordered


def filled(
    scale: Scale, truth: Sequence[Value], verdicts: Sequence[Value | None], *, right: bool
) -> list[Value]:
    """Return the verdicts, with every missing one made right, or made as wrong as it can be."""
    answers = [value for value, _ in Counter([*truth, *scale.values]).most_common()]
    if is_ordered(scale) and answers:
        given = [*answers, *(verdict for verdict in verdicts if verdict is not None)]
        answers = [min(given, key=scale.rank), max(given, key=scale.rank)]

    def wrong(label: Value) -> Value:
        if is_ordered(scale):
            return max(answers, key=lambda end: abs(scale.rank(end) - scale.rank(label)))
        return next((answer for answer in answers if answer != label), label)

    return [
        verdict if verdict is not None else label if right else wrong(label)
        for label, verdict in zip(truth, verdicts, strict=True)
    ]
