"""Who has answered a question on a trace, and whether that counts towards their target."""

from collections.abc import Sequence

from alignment.domain.consensus import consensus
from alignment.domain.flags import Flag, FlagKind, answers_by, current_answer, current_flags
from alignment.domain.label import Label, current_labels, rater_key
from alignment.domain.provenance import QUESTIONS, SESSION
from alignment.domain.question import Question
from alignment.domain.records import Assessment, TraceInfo
from alignment.domain.scale import as_number
from alignment.labeling.session_plan import LabelingSession


class AnswerStatus:
    """The labels and "can't tell"s that one question has on one trace, by the rater's key."""

    def __init__(self, trace: TraceInfo, question: Question) -> None:
        self.trace, self.judge = trace, question.judge
        labels = current_labels(trace, self.judge, question.scale)
        answers: list[Flag | Label] = [*current_flags(trace, self.judge, FlagKind.CANT_TELL), *labels]
        self.answers = {rater_key(each.rater): each for each in answers}
        # A tie among labels that a model wrote is not worth an expert's time before unlabelled traces.
        self.is_tied = (
            not all(label.is_model_labelled for label in labels) and consensus(labels, question.scale) is None
        )

    def awaits(self, kind: FlagKind) -> bool:
        return not self.answers and bool(current_flags(self.trace, self.judge, kind))

    def asks_again(self, rater: str) -> bool:
        requests = current_flags(self.trace, self.judge, FlagKind.ASK_AGAIN)
        own = current_answer(self.trace, self.judge, rater) if requests else None
        return own is not None and own.time_ms <= requests[-1].time_ms

    def raters_in(self, session: LabelingSession | None) -> list[str]:
        return [
            key for key, each in self.answers.items() if session and each.metadata.get(SESSION) == session.id
        ]


def awaits_answer(trace: TraceInfo, question: Question, rater: str | None = None) -> bool:
    """Tell whether nobody has answered, or the rater is asked again: any rater, if none is named."""
    status = AnswerStatus(trace, question)
    return not status.answers or any(map(status.asks_again, [rater] if rater else status.answers))


def counted_answers(
    trace: TraceInfo, judges: Sequence[str], rater: str, session: LabelingSession | None, now_ms: int
) -> list[Assessment]:
    """Return the rater's answers here, one a judge, that were first given in the session's present round."""
    return [
        answer
        for judge in judges
        if (answer := current_answer(trace, judge, rater))
        if session is None
        or (
            answer.metadata.get(SESSION) == session.id
            and answers_by(trace, judge, rater)[0].time_ms >= session.round_start(now_ms)
        )
    ]


def is_finished(answers: Sequence[Assessment], judges: Sequence[str]) -> bool:
    """Tell whether these `counted_answers` cover all that the rater was asked, so that the trace counts."""
    asked = max((as_number(answer.metadata.get(QUESTIONS, "")) or 1 for answer in answers), default=1)
    return len(answers) >= min(asked, len(judges))
