"""Which traces a rater may be given, and which come first. It needs no spans, so it can see every trace."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from alignment.domain.digest import digest
from alignment.domain.flags import FLAG_NAME, FlagKind
from alignment.domain.label import rater_key
from alignment.domain.provenance import ORIGIN, Origin
from alignment.domain.question import Question
from alignment.domain.records import HUMAN, TraceInfo
from alignment.domain.sides import place_in_order
from alignment.labeling.answer_status import AnswerStatus, counted_answers, is_finished
from alignment.labeling.session_plan import LabelingSession

Holders = Mapping[str, Collection[str]]  # By trace, the keys of the session's raters who have it prefetched.


@dataclass(frozen=True, slots=True)
class Pick:
    """A trace, and the judges whose questions are asked. Answering again keeps the first `origin`."""

    trace: TraceInfo
    judges: tuple[str, ...]
    origin: Origin | None = None
    is_from_list: bool = False  # It was sent to all the experts, and is no part of a session.

    @property
    def trace_id(self) -> str:
        return self.trace.trace_id


@dataclass
class Priorities:
    """The traces that a rater may be given, most urgent first. Each list is in the fixed random order."""

    begun: list[Pick] = field(default_factory=list)  # The rater has answered only some of their questions.
    again: list[Pick] = field(default_factory=list)
    ties: list[Pick] = field(default_factory=list)
    live: list[Pick] = field(default_factory=list)  # Sent by monitoring, and with no answer yet.
    unlabelled: list[Pick] = field(default_factory=list)
    second: list[Pick] = field(default_factory=list)  # With one answer in the session.
    spare: list[Pick] = field(default_factory=list)  # With answers from outside it.
    done: set[str] = field(default_factory=set)  # The traces that count towards the rater's goal.
    assigned: int = 0  # The session's traces that someone has answered or holds.
    doubled: int = 0  # Those of them with two raters.


def prioritise(
    traces: Iterable[TraceInfo],
    questions: Sequence[Question],
    rater: str,
    holders: Holders,
    session: LabelingSession | None,
    now_ms: int,
) -> Priorities:
    """Sort the traces by why this rater should get them. `holders` includes this rater."""
    found, me = Priorities(), rater_key(rater)
    judges = tuple(question.judge for question in questions)
    for trace in sorted(traces, key=lambda trace: place_in_order(trace.trace_id)):
        holding = set(holders.get(trace.trace_id, ()))
        if not holding and not any(a.source_type == HUMAN or a.name == FLAG_NAME for a in trace.assessments):
            found.unlabelled.append(Pick(trace, judges))
            continue
        statuses = [AnswerStatus(trace, question) for question in questions]
        counted = counted_answers(trace, judges, rater, session, now_ms)
        if finished := is_finished(counted, judges):
            found.done.add(trace.trace_id)
        in_session = holding | {key for each in statuses for key in each.raters_in(session)}
        found.assigned += len(in_session) > 0
        found.doubled += len(in_session) > 1
        if me in holding:
            continue
        unanswered = [each for each in statuses if me not in each.answers]
        # Someone who holds a trace that they have not answered yet is about to.
        free = [each for each in unanswered if holding <= each.answers.keys()]
        wants_second = session and len(in_session) == 1 and me not in in_session
        is_spare = not holding and not (
            session and any(session.plan.includes(key) for each in statuses for key in each.answers)
        )
        began_as = next((o for o in Origin if counted and o == counted[0].metadata.get(ORIGIN)), None)
        for picks, origin, asked in (
            (found.begun, began_as, unanswered if counted and not finished else []),
            (found.again, None, [each for each in statuses if each.asks_again(me)]),
            (found.ties, Origin.TIE_BREAK, [each for each in free if each.is_tied]),
            (found.live, Origin.ALERT, [each for each in free if each.awaits(FlagKind.FROM_ALERT)]),
            (found.live, Origin.SPOT_CHECK, [each for each in free if each.awaits(FlagKind.SPOT_CHECK)]),
            (found.unlabelled, None, [each for each in free if not each.answers]),
            (found.second, Origin.SECOND_OPINION, unanswered if wants_second else []),
            (found.spare, Origin.SECOND_OPINION, unanswered if is_spare else []),
        ):
            if asked:
                picks.append(Pick(trace, tuple(each.judge for each in asked), origin))
                break
    return found


def shuffle_sides(held_out: Sequence[Pick], teach: Sequence[Pick], rater: str) -> list[Pick]:
    """Mix the two sides, each in its own order. A coin orders every pair, so the rater sees no pattern."""
    mixed: list[Pick] = []
    for both in zip_longest(held_out, teach):
        pair = list(filter(None, both))
        # The coin is the pair's: one of a trace's own could keep it second in refill after refill.
        mixed += pair if int(digest(rater, [pick.trace_id for pick in pair]), 16) % 2 else pair[::-1]
    return mixed


def with_second_opinions(
    unlabelled: Iterable[Pick], second: Iterable[Pick], so_far: Priorities, overlap: float
) -> Iterator[Pick]:
    """Yield the unlabelled traces, and one that another rater has wherever that stays within the overlap."""
    assigned, doubled = so_far.assigned, so_far.doubled
    unlabelled, second = iter(unlabelled), iter(second)
    while True:
        if doubled + 1 <= round(overlap * assigned, 6) and (pick := next(second, None)):
            doubled += 1
        elif pick := next(unlabelled, None):
            assigned += 1
        else:
            return
        yield pick
