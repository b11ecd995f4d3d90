"""Choosing a rater's next traces. Spans are read only for the few hundred at the front of the order."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice

from alignment.clock import now_ms
from alignment.domain.case import Part, step_part
from alignment.domain.digest import digest
from alignment.domain.flags import assessments_by, is_example
from alignment.domain.label import rater_key
from alignment.domain.open_question import quotes_another_rater
from alignment.domain.provenance import Origin
from alignment.domain.records import TraceInfo, TraceRecord, suggested_by
from alignment.domain.sides import Side, side_of
from alignment.domain.step_ids import trace_id_of
from alignment.errors import SamepageError
from alignment.judging.judges import NO_JUDGE, PAIR_JUDGE, JudgeState, find_judge
from alignment.labeling.lists import open_lists, unanswered_ids, waiting_traces
from alignment.labeling.queue_cases import each_recent_case
from alignment.labeling.queue_order import (
    Pick,
    awaits_answer,
    first_turns,
    shuffle_sides,
    sort_into_lanes,
    with_second_opinions,
)
from alignment.labeling.queue_steps import by_trace, step_picks, with_steps
from alignment.labeling.queue_teach import teach_order
from alignment.labeling.saving import answered_traces
from alignment.labeling.session_plan import LabelingSession, TraceChoice
from alignment.labeling.sessions import chosen_among, mentions, store_filter
from alignment.labeling.teach_order import POOL
from alignment.store import index
from alignment.store.connection import Store, shown_uri
from alignment.store.index_refresh import PAGE, index_refresh_of
from alignment.store.judged_units import judged_units
from alignment.store.trace_index import trace_index_of
from alignment.store.traces import list_turns, search, trace_info_of

_CHUNK = 250
_NEWEST_A_PICK = 4
_UNKNOWN_RATERS = 2
_LISTED_AHEAD = 6
_FEWEST = 40  # With no session there is no share to keep to, and a shorter queue would run out.


@dataclass(frozen=True)
class Assignment:
    """What one rater is asked. The first judge decides which teach traces are worth most.

    `listed` are the judges whose lists have reached the rater. They need not be among `judges`.
    """

    store: Store
    rater: str
    judges: tuple[JudgeState, ...]
    session: LabelingSession | None = None
    listed: tuple[JudgeState, ...] = ()

    @property
    def asked(self) -> dict[str, JudgeState]:
        return {judge.name: judge for judge in (*self.listed, *self.judges)}

    def parts_read(self, judges: Iterable[str]) -> frozenset[Part]:
        return frozenset(part for name in judges for part in self.asked[name].reads)

    @property
    def session_id(self) -> str | None:
        return self.session.id if self.session else None

    def is_blind(self, judge: str, trace: TraceInfo) -> bool:
        """Whether the rater can be shown what the judge reads, without another rater's words."""
        if is_example(trace) or quotes_another_rater(self.asked[judge].question.guidance, trace, self.rater):
            return False
        authors = suggested_by(trace.assessments) if Part.EXPECTATIONS in self.asked[judge].reads else ()
        return all(rater_key(author) == rater_key(self.rater) for author in authors)

    def counts(self, judge: str, session_id: str | None) -> bool:
        """Whether an answer to this question, asked in this session, counts towards the rater's goal."""
        return session_id == self.session_id and any(judge == own.name for own in self.judges)

    @property
    def key(self) -> str:
        """The same for as long as the rater has the same work, whatever becomes of the guidance."""
        names = [judge.name for judge in self.judges]
        return digest(self.scope, names, self.session_id)

    @property
    def scope(self) -> str:
        """Whose unsaved answers these are. It leaves out the store's password, which may change."""
        return digest(shown_uri(self.store.uri), self.store.experiment_id, rater_key(self.rater))

    @property
    def reads(self) -> frozenset[Part]:
        return self.parts_read(judge.name for judge in self.judges)

    @property
    def choice(self) -> TraceChoice:
        return self.session.plan.traces if self.session else TraceChoice()


@dataclass(frozen=True)
class Selection:
    """`turns` has the ids of each conversation's traces, the first one first. `listed` have open lists."""

    picks: list[Pick]
    done: set[str]
    turns: Mapping[str, Sequence[str]]
    listed: tuple[JudgeState, ...] = ()


def select_traces(
    assignment: Assignment,
    count: int,
    holders: Mapping[str, Collection[str]],
    passed: Collection[str] = (),
    kept: Collection[str] = (),
    *,
    opening: bool = False,
) -> Selection:
    """The rater's next `count` traces, or fewer: those of the open lists, then `select_own`'s.

    A rater holds only a few listed traces at a time, and gets no other work while more are free.
    """
    store = assignment.store
    judges, waiting, free = {}, set(), []
    for sent in open_lists(store):
        with suppress(SamepageError):  # Its judge was deleted.
            judge = judges[sent.judge] = find_judge(store, sent.judge)
            unanswered = unanswered_ids(store, judge, sent)
            waiting.update(unanswered)
            ids = [each for each in unanswered if each not in passed and not holders.get(each)]
            free.append(_listed(replace(assignment, listed=(judge,)), judge, sent.origin, ids))
    # Pairs come by the hundred, so a rater can hold more of them and leave plenty for the others.
    most = max(_LISTED_AHEAD, min(len(waiting) // _UNKNOWN_RATERS, _FEWEST) * (PAIR_JUDGE.name in judges))
    ahead = list(islice(chain(*free), most + 1))
    first = list({pick.trace_id: pick for pick in ahead[: min(count, most)]}.values())
    room = count - len(first) if len(ahead) <= most else 0
    own = select_own(assignment, room, holders, {*passed, *waiting}, kept, opening=opening)
    conversations = {pick.trace.conversation for pick in first if pick.trace.conversation}
    turns = {**own.turns, **_turns(list_turns(store, conversations))}
    return Selection([*first, *own.picks], own.done, turns, tuple(judges.values()))


def _listed(assignment: Assignment, judge: JudgeState, origin: Origin, ids: Sequence[str]) -> Iterator[Pick]:
    for trace in waiting_traces(assignment.store, judge, ids):
        if awaits_answer(trace, judge.question, assignment.rater) and assignment.is_blind(judge.name, trace):
            yield Pick(trace, (judge.name,), origin, is_listed=True)


def select_own(
    assignment: Assignment,
    count: int,
    holders: Mapping[str, Collection[str]],
    passed: Collection[str] = (),
    kept: Collection[str] = (),
    *,
    opening: bool = False,
) -> Selection:
    """The next traces of the rater's session, or of their judge where they have none.

    `holders` gives the session's raters who have a trace prefetched, and `passed` the traces not to offer.
    This rater's `kept` traces will count towards the target. An `opening` refill does not wait for the list
    of all traces. It has only teach traces, since a held-out one must be drawn from them all.
    """
    is_closed = assignment.session and not assignment.session.is_open
    if is_closed or NO_JUDGE in assignment.judges:  # The open question's traces all come from its list.
        count = 0
    store, select_from = assignment.store, partial(_refill, assignment, count, holders, passed, kept)
    if PAIR_JUDGE in assignment.judges:  # So do all pairs, which are no traces of the app.
        return _refill(
            assignment, 0, holders, passed, kept, answered_traces(store, PAIR_JUDGE.name), opening=True
        )
    if opening:
        return select_from(_newest(assignment, _NEWEST_A_PICK * count), opening=True)
    known = index.whole(store)
    # The front of the order will do, unless it has run short of fresh traces that the judges can read.
    if assignment.choice.is_everything and Part.CONVERSATION not in assignment.reads:
        front = known.front()
        selection, plan = select_from(front), assignment.session and assignment.session.plan
        wanted = min(count, plan.target - len({*selection.done, *kept})) if plan else count
        fresh = sum(pick.origin in (Origin.RANDOM, Origin.TEACH_ORDER) for pick in selection.picks)
        if len(front) == known.size or 4 * fresh >= wanted:
            return selection
    return select_from(known.everything())


def _refill(
    assignment: Assignment,
    count: int,
    holders: Mapping[str, Collection[str]],
    passed: Collection[str],
    kept: Collection[str],
    known: Sequence[TraceInfo],
    *,
    opening: bool = False,
) -> Selection:
    store, session = assignment.store, assignment.session
    conversations = {trace.conversation for trace in known if trace.conversation}
    turns = _turns(known if opening else trace_index_of(store).turns(conversations))
    traces = known if opening else chosen_among(store, assignment.choice, known)
    if Part.CONVERSATION in assignment.reads:
        first = first_turns(known)
        traces = [first[name] for name in {trace.conversation for trace in traces} if name]
    if step_part(assignment.reads):
        traces = known = with_steps(store, traces, assignment.reads, {*holders, *passed})
    questions = [judge.question for judge in assignment.judges]
    lanes = sort_into_lanes(traces, questions, assignment.rater, holders, session, now_ms())

    def readable(picks: Sequence[Pick]) -> Iterator[tuple[Pick, TraceRecord]]:
        return _readable(assignment, [pick for pick in picks if pick.trace_id not in passed], turns)

    begun = list(_picks(readable(lanes.begun)))
    # A trace that the rater is part of the way through is finished first.
    started = {trace_id_of(each) for each in (*kept, *lanes.done)} if step_part(assignment.reads) else set()
    # A rater takes a part of what is left, so that nobody sits on it all.
    raters = len(session.plan.raters) if session else _UNKNOWN_RATERS
    room = min(count, len(lanes.fresh) // raters + len(lanes.second) + 1) if lanes.fresh else count
    if session:
        room = min(room, session.plan.target - len({*lanes.done, *kept}) - len(begun))
    else:
        room = max(room, min(count, _FEWEST))
    fresh = _fresh(assignment, readable(lanes.fresh), known, holders, room, opening) if room > 0 else []
    if started:
        in_view = {trace_id_of(each) for each in kept}
        rest = readable([pick for pick in lanes.fresh if trace_id_of(pick.trace_id) in started])
        next_steps = {pick.trace_id: _as_fresh(assignment, pick, record) for pick, record in rest}
        fresh = [*next_steps.values(), *(pick for pick in fresh if pick.trace_id not in next_steps)]
        fresh.sort(key=lambda pick: trace_id_of(pick.trace_id) not in in_view)
    if opening:
        return Selection(fresh[: max(room, 0)], lanes.done, turns)
    new = chain(
        with_second_opinions(
            fresh, _picks(readable(lanes.second)), lanes, session.plan.overlap if session else 0
        ),
        _picks(readable(lanes.spare)),
    )
    urgent = chain(begun, _picks(readable(lanes.again + lanes.ties + lanes.live)))
    return Selection(list(islice(chain(urgent, islice(new, max(room, 0))), count)), lanes.done, turns)


def _fresh(
    assignment: Assignment,
    readable: Iterator[tuple[Pick, TraceRecord]],
    known: Sequence[TraceInfo],
    holders: Collection[str],
    count: int,
    opening: bool,
) -> list[Pick]:
    """A trace's steps stay together, and its first stands for them in choosing."""
    held_out: list[Pick] = []
    pool: dict[str, tuple[Pick, TraceRecord]] = {}
    together: dict[str, list[Pick]] = {}
    for seen, steps in enumerate(by_trace(readable)):
        picks = [_as_fresh(assignment, *each) for each in steps]
        pick, record = picks[0], steps[0][1]
        together[pick.trace_id] = picks
        if side_of(record) is Side.HELD_OUT:
            held_out.append(pick)
        elif len(pool) < POOL:
            pool[pick.trace_id] = (pick, record)
        if (len(pool) == POOL and len(held_out) >= count) or seen > 4 * POOL:
            break
    if opening:
        return [pick for first in pool for pick in together[first]]
    wanted = max((count + 1) // 2, count - len(held_out))
    candidates = [record for _, record in pool.values()]
    best = teach_order(
        assignment.store, assignment.judges[0], assignment.choice, candidates, known, holders, wanted
    )
    mixed = shuffle_sides(held_out[:count], [pool[trace_id][0] for trace_id in best], assignment.rater)
    return [pick for first in mixed for pick in together[first.trace_id]]


def _as_fresh(assignment: Assignment, pick: Pick, record: TraceRecord) -> Pick:
    in_order = Origin.RANDOM if assignment.choice.is_everything else Origin.FILTERED
    return replace(pick, origin=in_order if side_of(record) is Side.HELD_OUT else Origin.TEACH_ORDER)


def _readable(
    assignment: Assignment, picks: Sequence[Pick], turns: Mapping[str, Sequence[str]]
) -> Iterator[tuple[Pick, TraceRecord]]:
    """Each pick with the questions whose judge can read the trace, if there are any."""
    reads = {judge.name: judge.reads for judge in assignment.judges}
    for start in range(0, len(picks), _CHUNK):
        chunk = _with_text(assignment, picks[start : start + _CHUNK], turns)
        traces = [pick.trace for pick in chunk]
        cases = each_recent_case(assignment.store, index.unread(assignment.store, traces))
        records = index.records(assignment.store, traces, cases)
        if Part.CONVERSATION in assignment.reads:  # What a judge needs, such as tools, may be in any turn.
            records = judged_units(assignment.store, records, assignment.reads)
        found = zip(chunk, records, strict=True)
        for pick, record in step_picks(found, assignment.reads) if step_part(assignment.reads) else found:
            judges = tuple(
                judge
                for judge in pick.judges
                if not record.lacks(reads[judge]) and assignment.is_blind(judge, record)
            )
            if judges and (record.content.inputs or record.content.outputs):
                yield replace(pick, judges=judges), record


def _with_text(
    assignment: Assignment, picks: Sequence[Pick], turns: Mapping[str, Sequence[str]]
) -> Sequence[Pick]:
    if not (text := assignment.choice.text):
        return picks
    whole = Part.CONVERSATION in assignment.reads
    parts = [turns[pick.trace.conversation or ""] if whole else [pick.trace_id] for pick in picks]
    holds = _holds_text(assignment.store, text)
    unread = [trace_id for ids in parts for trace_id in ids if trace_id not in holds]
    holds |= {case.trace_id: mentions(case, text) for case in each_recent_case(assignment.store, unread)}
    return [pick for pick, ids in zip(picks, parts, strict=True) if any(map(holds.get, ids))]


@cache
def _holds_text(store: Store, text: str) -> dict[str, bool]:
    return {}


def _picks(readable: Iterator[tuple[Pick, TraceRecord]]) -> Iterator[Pick]:
    return (pick for pick, _ in readable)


def _newest(assignment: Assignment, count: int) -> list[TraceInfo]:
    store, choice = assignment.store, assignment.choice
    if Part.CONVERSATION in assignment.reads:
        return []  # Finding a conversation's first turn takes the whole list.
    newest = (
        trace_info_of(trace.info)
        for trace in search(store, store_filter(store, choice), page_size=min(count, PAGE) or 1)
    )
    traces: Iterator[TraceInfo] = islice(newest, count)
    # The rater's earlier answers count towards the goal.
    if assignment.session or index_refresh_of(store).is_large:
        answered = (t for judge in assignment.judges for t in answered_traces(store, judge.name))
        traces = chain(traces, (t for t in answered if assessments_by(t, assignment.rater)))
    return list({t.trace_id: t for t in traces if choice.admits(t, now_ms())}.values())


def _turns(traces: Sequence[TraceInfo]) -> dict[str, list[str]]:
    turns = defaultdict(list)
    for trace in sorted(traces, key=lambda trace: (trace.time_ms, trace.trace_id)):
        if trace.conversation:
            turns[trace.conversation].append(trace.trace_id)
    return turns
