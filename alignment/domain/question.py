"""What raters are asked. Alignment never changes it."""

from dataclasses import dataclass

from alignment.domain.scale import Scale


@dataclass(frozen=True)
class Question:
    """`version` counts the owner's saves from 1; it is 0 for a question inferred from the judge."""

    judge: str
    text: str
    scale: Scale
    guidance: str = ""
    version: int = 0
