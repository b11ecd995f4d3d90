"""One budget from today's labels to a decision, in the order in which it is best spent."""

from dataclasses import dataclass

from alignment.aligning.rows import truth_of
from alignment.aligning.sampling import Sampling
from alignment.domain.evidence import Evidence
from alignment.domain.readiness import GOOD_HELD_OUT, GOOD_TEACH
from alignment.labeling.pace import duration, pace
from alignment.stats.labels_needed import USUAL_GAIN, labels_to_settle
from alignment.stats.wording import counted


@dataclass(frozen=True)
class Budget:
    """The labels still to give: at random `before_aligning`, then `to_settle` a usual gain.

    `minutes` is at the team's measured pace, and None until the Label screen has timed a label.
    """

    before_aligning: int
    to_settle: int
    minutes: float | None

    @property
    def labels(self) -> int:
        return self.before_aligning + self.to_settle

    @property
    def sentence(self) -> str:
        if not self.labels:
            return f"The labels at hand would likely show a kappa gain of {USUAL_GAIN} from aligning."
        time = f", or {duration(60 * self.minutes)} at the team's pace," if self.minutes else ""
        labels = counted(self.labels, "more label")
        return (
            f"Plan on about {labels}{time} to learn whether aligning helps, for a kappa gain of {USUAL_GAIN}."
        )

    @property
    def steps(self) -> list[str]:
        first = f"Label {self.before_aligning:,} more, as the Label screen offers them."
        align = (
            "Align the judge." if self.before_aligning else "Align now. More random labels would add little."
        )
        settle = (
            f"If it is not yet clear, press Settle it on Agreement: about {self.to_settle:,} labels, "
            "where the two judges differ. A larger gain takes fewer."
        )
        return [*[first] * bool(self.before_aligning), align, *[settle] * bool(self.to_settle)]


def budget_for(evidence: Evidence, sampling: Sampling) -> Budget:
    """Plan random labels until each side has enough, and then labels drawn by verdict, which tell more."""
    held_out = [item for item in evidence.held_out if sampling.counts(item)]
    # The Label screen offers the two sides in turn.
    first = 2 * max(GOOD_TEACH - len(evidence.teach), GOOD_HELD_OUT - len(held_out), 0)
    truth, weights = truth_of(held_out), list(sampling.weights(held_out).values())
    settling = labels_to_settle(evidence.question.scale, truth, weights, len(held_out) + first // 2)
    seconds = pace(evidence.labelled)
    return Budget(first, settling, seconds and seconds * (first + settling) / 60)
