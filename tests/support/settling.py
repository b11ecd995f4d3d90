"""Traffic on which a candidate is better, but the first labels cannot show it.

One reply in ten promises a refund, which raters fail and only a judge that knows RULE does. Both judges fail
rude replies, and both miss a few others.
"""

from dataclasses import dataclass

import alignment
from alignment.domain.digest import digest
from alignment.judging.judges import create_judge, draft_judge
from tests.support.scenario import JUDGE, QUESTION, RULE, scripted_judge
from tests.support.traces import add_traces

__all__ = ["JUDGE", "RULE", "Traffic", "open_finding"]

LABELLED = 70
_REPLIES = ["We promise a refund."] * 2 + ["Go away."] * 4 + ["Ask someone else."] + ["Here is how."] * 13


@dataclass
class Traffic:
    replies: dict
    unlabelled: list

    @property
    def truth(self):
        return {key: "yes" if "Here is how" in reply else "no" for key, reply in self.replies.items()}

    def differ(self, trace_id):
        return "refund" in self.replies[trace_id]

    def verdict(self, trace_id, knows_rule):
        return (
            "no" if "Go away" in self.replies[trace_id] or (knows_rule and self.differ(trace_id)) else "yes"
        )

    def accuracy(self, knows_rule):
        return sum(self.verdict(key, knows_rule) == value for key, value in self.truth.items()) / len(
            self.replies
        )


def labelled_traffic(store, model, count):
    """Register the judge, store `count` traces, and label the first ones.

    The ids, and so the random order, follow from `count`, which must differ between the tests of one store.
    """
    model.answer = scripted_judge
    create_judge(store, draft_judge(JUDGE, QUESTION, model="openai:/scripted"))
    replies = add_traffic(store, count)
    return Traffic(replies, list(replies)[LABELLED:])


def open_finding(store, model, count):
    """Return `labelled_traffic`, and the measured candidate that knows RULE."""
    traffic = labelled_traffic(store, model, count)
    return traffic, alignment.edit_prompt(store, JUDGE, alignment.Edit(add=[RULE]))


def add_traffic(store, count, start=0):
    replies = {n: f"{_REPLIES[7 * n % len(_REPLIES)]} (reply {n:04d})" for n in range(start, start + count)}
    rows = (
        {
            "trace_id": f"tr-{digest(count, n)}",
            "inputs": {"question": f"Question {n:04d}?"},
            "outputs": reply,
            "labels": [(JUDGE, "rater_1", "yes" if "Here is how" in reply else "no", "")] * (n < LABELLED),
        }
        for n, reply in replies.items()
    )
    return dict(zip(add_traces(store, rows), replies.values(), strict=True))
