"""Which traces a rater may be handed, and in what mix. It needs no spans, so it can look at every trace."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from itertools import zip_longest

from alignment.domain.consensus import consensus
from alignment.domain.digest import digest
from alignment.domain.flags import FLAG_NAME, Flag, FlagKind, answers_by, current_flags
from alignment.domain.label import Label, current_labels, rater_key
from alignment.domain.provenance import ORIGIN, QUESTIONS, SESSION, Origin
from alignment.domain.question import Question
from alignment.domain.records import HUMAN, Assessment, TraceInfo
from alignment.domain.scale import as_number
from alignment.domain.sides import place_in_order
from alignment.labeling.session_plan import LabelingSession


@dataclass(frozen=True, slots=True)
class Pick:
    """A trace, and the judges whose questions are asked. Answering again keeps the first `origin`.

    One that `is_listed` comes from a list that was sent to the experts, and is no part of a session.
    """

    trace: TraceInfo
    judges: tuple[str, ...]
    origin: Origin | None = None
    is_listed: bool = False

    @property
    def trace_id(self) -> str:
        return self.trace.trace_id


@dataclass
class Lanes:
    """Each list is in the fixed random order. `done` are the traces that count towards the rater's goal.

    `begun` have the rater's answer to only some of the questions that they were asked.
    `live` were sent by monitoring, and have no answer yet.
    `second` have one answer in the session; `spare` have answers from outside it, and come last.
    `handed` counts the session's traces that someone has answered or holds, and `doubled` those with two.
    """

    begun: list[Pick] = field(default_factory=list)
    again: list[Pick] = field(default_factory=list)
    ties: list[Pick] = field(default_factory=list)
    live: list[Pick] = field(default_factory=list)
    fresh: list[Pick] = field(default_factory=list)
    second: list[Pick] = field(default_factory=list)
    spare: list[Pick] = field(default_factory=list)
    done: set[str] = field(default_factory=set)
    handed: int = 0
    doubled: int = 0


def sort_into_lanes(
    traces: Iterable[TraceInfo],
    questions: Sequence[Question],
    rater: str,
    holders: Mapping[str, Collection[str]],
    session: LabelingSession | None = None,
    now_ms: int = 0,
) -> Lanes:
    """`holders` gives, for a trace, the keys of the session's raters who have it prefetched, this one too."""
    lanes, me = Lanes(), rater_key(rater)
    judges = tuple(question.judge for question in questions)
    for trace in sorted(traces, key=lambda trace: place_in_order(trace.trace_id)):
        holding = set(holders.get(trace.trace_id, ()))
        if not holding and not any(n.source_type == HUMAN or n.name == FLAG_NAME for n in trace.assessments):
            lanes.fresh.append(Pick(trace, judges))
            continue
        standings = [_Standing(trace, question) for question in questions]
        counted = counted_answers(trace, judges, rater, session, now_ms)
        if finished := is_finished(counted, judges):
            lanes.done.add(trace.trace_id)
        in_session = holding | {key for each in standings for key in each.raters_in(session)}
        lanes.handed += len(in_session) > 0
        lanes.doubled += len(in_session) > 1
        if me in holding:
            continue
        unanswered = [each for each in standings if me not in each.answers]
        # Someone who holds a trace that they have not answered yet is about to.
        free = [each for each in unanswered if holding <= each.answers.keys()]
        wants_second = session and len(in_session) == 1 and me not in in_session
        is_spare = not holding and not (
            session and any(session.plan.includes(key) for each in standings for key in each.answers)
        )
        began_as = next((o for o in Origin if counted and o == counted[0].metadata.get(ORIGIN)), None)
        for lane, origin, asked in (
            (lanes.begun, began_as, unanswered if counted and not finished else []),
            (lanes.again, None, [each for each in standings if each.asks_again(me)]),
            (lanes.ties, Origin.TIE_BREAK, [each for each in free if each.is_tied]),
            (lanes.live, Origin.ALERT, [each for each in free if each.awaits(FlagKind.FROM_ALERT)]),
            (lanes.live, Origin.SPOT_CHECK, [each for each in free if each.awaits(FlagKind.SPOT_CHECK)]),
            (lanes.fresh, None, [each for each in free if not each.answers]),
            (lanes.second, Origin.SECOND_OPINION, unanswered if wants_second else []),
            (lanes.spare, Origin.SECOND_OPINION, unanswered if is_spare else []),
        ):
            if asked:
                lane.append(Pick(trace, tuple(each.judge for each in asked), origin))
                break
    return lanes


def awaits_answer(trace: TraceInfo, question: Question, rater: str | None = None) -> bool:
    """Whether nobody has answered, or the rater is asked again: any rater, if none is named."""
    standing = _Standing(trace, question)
    return not standing.answers or any(map(standing.asks_again, [rater] if rater else standing.answers))


def counted_answers(
    trace: TraceInfo, judges: Iterable[str], rater: str, session: LabelingSession | None, now_ms: int
) -> list[Assessment]:
    """The rater's answers here, one a judge, that were first given in the session's present round."""
    counted = []
    for judge in judges:
        answers = answers_by(trace, judge, rater)
        if (standing := [assessment for assessment in answers if assessment.valid]) and (
            session is None
            or (
                standing[-1].metadata.get(SESSION) == session.id
                and answers[0].time_ms >= session.round_start(now_ms)
            )
        ):
            counted.append(standing[-1])
    return counted


def is_finished(answers: Sequence[Assessment], judges: Sized) -> bool:
    """Whether these `counted_answers` cover all that the rater was asked, so that the trace counts."""
    asked = max((as_number(assessment.metadata.get(QUESTIONS, "")) or 1 for assessment in answers), default=1)
    return len(answers) >= min(asked, len(judges))


def first_turns(traces: Iterable[TraceInfo]) -> dict[str, TraceInfo]:
    """The trace that carries each conversation's labels."""
    newest_first = sorted(traces, key=lambda trace: (trace.time_ms, trace.trace_id), reverse=True)
    return {trace.conversation: trace for trace in newest_first if trace.conversation}


def shuffle_sides(held_out: Sequence[Pick], teach: Sequence[Pick], rater: str) -> list[Pick]:
    """Half from each side, each in its own order. A coin orders every pair, so the rater sees no pattern."""
    mixed: list[Pick] = []
    for both in zip_longest(held_out, teach):
        pair = list(filter(None, both))
        # The coin is the pair's: one of a trace's own could keep it second in refill after refill.
        mixed += pair if int(digest(rater, [pick.trace_id for pick in pair]), 16) % 2 else pair[::-1]
    return mixed


def with_second_opinions(
    fresh: Iterable[Pick], second: Iterable[Pick], lanes: Lanes, overlap: float
) -> Iterator[Pick]:
    """The fresh traces, with one that another rater has wherever that stays within the overlap."""
    handed, doubled = lanes.handed, lanes.doubled
    fresh, second = iter(fresh), iter(second)
    while True:
        if doubled + 1 <= round(overlap * handed, 6) and (pick := next(second, None)):
            doubled += 1
        elif pick := next(fresh, None):
            handed += 1
        else:
            return
        yield pick


class _Standing:
    """What people have answered to one question on one trace."""

    def __init__(self, trace: TraceInfo, question: Question) -> None:
        self.judge = question.judge
        labels = current_labels(trace, self.judge, question.scale)
        unsure = current_flags(trace, self.judge, FlagKind.CANT_TELL)
        said: list[Flag | Label] = [*unsure, *labels]
        self.answers = {rater_key(each.rater): each for each in said}
        # A tie among labels that a model wrote is not worth an expert's time before unlabelled traces.
        self.is_tied = (
            not all(label.is_model_labelled for label in labels) and consensus(labels, question.scale) is None
        )
        self._asked_ms = max(
            (f.time_ms for f in current_flags(trace, self.judge, FlagKind.ASK_AGAIN)), default=0
        )
        self._trace = trace

    def awaits(self, kind: FlagKind) -> bool:
        return not self.answers and bool(current_flags(self._trace, self.judge, kind))

    def asks_again(self, rater: str) -> bool:
        if not self._asked_ms:
            return False
        own = [assessment for assessment in answers_by(self._trace, self.judge, rater) if assessment.valid]
        return bool(own) and own[-1].time_ms <= self._asked_ms

    def raters_in(self, session: LabelingSession | None) -> list[str]:
        return [
            key for key, each in self.answers.items() if session and each.metadata.get(SESSION) == session.id
        ]
