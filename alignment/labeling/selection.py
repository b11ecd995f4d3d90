"""Choosing a rater's next traces. Spans are read only for the few hundred at the front of the order."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from alignment.clock import now_ms
from alignment.domain.case import Part, step_part
from alignment.domain.conversation import first_turns
from alignment.domain.flags import assessments_by
from alignment.domain.provenance import Origin
from alignment.domain.records import TraceInfo, TraceRecord
from alignment.domain.sides import Side, side_of
from alignment.domain.step_ids import trace_id_of
from alignment.errors import SamepageError
from alignment.judging.judges import NO_JUDGE, PAIR_JUDGE, JudgeState, find_judge
from alignment.labeling.answer_status import awaits_answer
from alignment.labeling.assignment import Assignment
from alignment.labeling.case_cache import each_recent_case, mentioning
from alignment.labeling.lists import open_lists, unanswered_ids, waiting_traces
from alignment.labeling.saving import answered_traces
from alignment.labeling.sessions import chosen_among, store_filter
from alignment.labeling.step_selection import Readable, by_trace, step_picks, with_steps
from alignment.labeling.teach_candidates import teach_order
from alignment.labeling.teach_order import POOL
from alignment.labeling.trace_order import (
    Holders,
    Pick,
    Priorities,
    prioritise,
    shuffle_sides,
    with_second_opinions,
)
from alignment.store import index
from alignment.store.batches import chunks
from alignment.store.index_refresh import PAGE, index_refresh_of
from alignment.store.judged_units import judged_units
from alignment.store.trace_index import trace_index_of
from alignment.store.traces import list_turns, search, trace_info_of

_CHUNK = 250
_NEWEST_A_PICK = 4
_UNKNOWN_RATERS = 2
_FROM_LISTS = 6
_FEWEST = 40  # With no session there is no share to keep to, and a shorter queue would run out.


@dataclass(frozen=True)
class Selection:
    """A rater's next traces, and those that count towards their goal so far."""

    picks: list[Pick]
    done: set[str]
    turns: Mapping[str, Sequence[str]]  # The ids of each conversation's traces, the first one first.
    list_judges: tuple[JudgeState, ...] = ()


def select_traces(
    assignment: Assignment,
    count: int,
    holders: Holders,
    excluded: Collection[str] = (),
    held: Collection[str] = (),
    *,
    opening: bool = False,
) -> Selection:
    """Return the rater's next `count` traces, or fewer: those of the open lists, then the `Selector`'s.

    A rater holds only a few traces of the lists at a time, and gets no other work while more are free.
    """
    store = assignment.store
    judges, waiting, free = {}, set(), []
    for sent in open_lists(store):
        with suppress(SamepageError):  # Its judge was deleted.
            judge = judges[sent.judge] = find_judge(store, sent.judge)
            unanswered = unanswered_ids(store, judge, sent)
            waiting.update(unanswered)
            ids = [each for each in unanswered if each not in excluded and not holders.get(each)]
            free.append(_from_list(replace(assignment, list_judges=(judge,)), sent.origin, ids))
    # Pairs come by the hundred, so a rater can hold more of them and leave plenty for the others.
    most = max(_FROM_LISTS, min(len(waiting) // _UNKNOWN_RATERS, _FEWEST) * (PAIR_JUDGE.name in judges))
    ahead = list(islice(chain(*free), most + 1))
    first = list({pick.trace_id: pick for pick in ahead[: min(count, most)]}.values())
    room = count - len(first) if len(ahead) <= most else 0
    own = Selector(assignment, holders, {*excluded, *waiting}, held, opening).select(room)
    conversations = {pick.trace.conversation for pick in first if pick.trace.conversation}
    turns = {**own.turns, **_turns(list_turns(store, conversations))}
    return Selection([*first, *own.picks], own.done, turns, tuple(judges.values()))


def count_waiting(assignment: Assignment, most: int) -> int:
    """Count the traces, besides the lists', that the rater would get if they worked alone, up to `most`."""
    return Selector(assignment, {}).count(most)


def _from_list(assignment: Assignment, origin: Origin, ids: Sequence[str]) -> Iterator[Pick]:
    [judge] = assignment.list_judges
    for trace in waiting_traces(assignment.store, judge, ids):
        if awaits_answer(trace, judge.question, assignment.rater) and assignment.is_blind(judge.name, trace):
            yield Pick(trace, (judge.name,), origin, is_from_list=True)


@dataclass
class Selector:
    """Chooses the next traces of a rater's session, or of their judge where they have none.

    When the screen is `opening` it does not wait for the list of all traces. It then gives only teach traces,
    since a held-out one must be drawn from them all.
    """

    assignment: Assignment
    holders: Holders
    excluded: Collection[str] = ()
    held: Collection[str] = ()  # This rater's, which will count towards the target.
    opening: bool = False
    _turns: Mapping[str, Sequence[str]] = field(default_factory=dict, init=False)

    def select(self, count: int) -> Selection:
        assignment, session = self.assignment, self.assignment.session
        # The open question's traces all come from its list. So do pairs, which are no traces of the app.
        if PAIR_JUDGE in assignment.judges:
            return replace(self, opening=True)._among(answered_traces(assignment.store, PAIR_JUDGE.name), 0)
        if NO_JUDGE in assignment.judges or (session and not session.is_open):
            count = 0
        if self.opening:
            return self._among(_newest(assignment, _NEWEST_A_PICK * count), count)
        trace_index = index.whole(assignment.store)
        # The front of the order will do, unless it is short of unlabelled traces that the judges can read.
        if self._can_use_front:
            selection = self._among(front := trace_index.front(), count)
            wanted = min(count, self._left_of_target(selection.done)) if session else count
            unlabelled = sum(pick.origin in (Origin.RANDOM, Origin.TEACH_ORDER) for pick in selection.picks)
            if len(front) == trace_index.size or 4 * unlabelled >= wanted:
                return selection
        return self._among(trace_index.everything(), count)

    def count(self, most: int) -> int:
        assignment, session = self.assignment, self.assignment.session
        trace_index, count = index.whole(assignment.store), 0
        sources = (
            (trace_index.front, trace_index.everything) if self._can_use_front else (trace_index.everything,)
        )
        for traces in sources if not session or session.is_open else ():
            found, _ = self._prioritise(traces())
            room = max(self._left_of_target(found.done) - len(found.begun), 0) if session else most
            picks = self._in_order(found, self._picks(found.begun), self._picks(found.unlabelled), room)
            if (count := len(list(islice(picks, most)))) == most:
                break
        return count

    @property
    def _can_use_front(self) -> bool:
        return self.assignment.choice.is_everything and Part.CONVERSATION not in self.assignment.reads

    def _prioritise(self, everything: Sequence[TraceInfo]) -> tuple[Priorities, Sequence[TraceInfo]]:
        """Return the priorities, and the traces with the steps in their place if the judge is of steps."""
        assignment, store = self.assignment, self.assignment.store
        conversations = {trace.conversation for trace in everything if trace.conversation}
        self._turns = _turns(everything if self.opening else trace_index_of(store).turns(conversations))
        traces = everything if self.opening else chosen_among(store, assignment.choice, everything)
        if Part.CONVERSATION in assignment.reads:
            first = first_turns(everything)
            traces = [first[name] for name in {trace.conversation for trace in traces} if name]
        if step_part(assignment.reads):
            traces = everything = with_steps(store, traces, assignment.reads, {*self.holders, *self.excluded})
        questions = [judge.question for judge in assignment.judges]
        found = prioritise(traces, questions, assignment.rater, self.holders, assignment.session, now_ms())
        return found, everything

    def _among(self, traces: Sequence[TraceInfo], count: int) -> Selection:
        session, (found, traces) = self.assignment.session, self._prioritise(traces)
        begun = list(self._picks(found.begun))
        # A rater takes a part of what is left, so that nobody sits on it all.
        raters = len(session.plan.raters) if session else _UNKNOWN_RATERS
        share = len(found.unlabelled) // raters + len(found.second) + 1 if found.unlabelled else count
        room = min(share, self._left_of_target(found.done) - len(begun)) if session else max(share, _FEWEST)
        room = max(min(room, count), 0)
        unlabelled = self._from_both_sides(found.unlabelled, traces, room) if room else []
        if step_part(self.assignment.reads):
            unlabelled = self._begun_traces_first(unlabelled, found.unlabelled, found.done)
        picks = unlabelled[:room] if self.opening else self._in_order(found, begun, unlabelled, room)
        return Selection(list(islice(picks, count)), found.done, self._turns)

    def _in_order(
        self, found: Priorities, begun: Iterable[Pick], unlabelled: Iterable[Pick], room: int
    ) -> Iterator[Pick]:
        """Yield the urgent picks, which come even after the target is met, and then `room` others."""
        overlap = self.assignment.session.plan.overlap if self.assignment.session else 0
        mixed = with_second_opinions(unlabelled, self._picks(found.second), found, overlap)
        yield from chain(begun, self._picks(found.again + found.ties + found.live))
        yield from islice(chain(mixed, self._picks(found.spare)), room)

    def _left_of_target(self, done: Collection[str]) -> int:
        session = self.assignment.session
        return session.plan.target - len({*done, *self.held}) if session else 0

    def _from_both_sides(self, picks: Sequence[Pick], traces: Sequence[TraceInfo], count: int) -> list[Pick]:
        """Mix held-out and teach traces. A trace's steps stay together, and its first stands for them."""
        assignment = self.assignment
        held_out: list[Pick] = []
        pool: list[TraceRecord] = []
        together: dict[str, list[Pick]] = {}
        for seen, steps in enumerate(by_trace(self._readable(picks))):
            pick, record = steps[0]
            together[pick.trace_id] = [self._with_origin(*each) for each in steps]
            if side_of(record) is Side.HELD_OUT:
                held_out.append(pick)
            elif len(pool) < POOL:
                pool.append(record)
            if (len(pool) == POOL and len(held_out) >= count) or seen > 4 * POOL:
                break
        if self.opening:
            return [pick for first in pool for pick in together[first.trace_id]]
        judge, wanted = assignment.judges[0], max((count + 1) // 2, count - len(held_out))
        best = teach_order(assignment.store, judge, assignment.choice, pool, traces, self.holders, wanted)
        mixed = shuffle_sides(held_out[:count], [together[each][0] for each in best], assignment.rater)
        return [pick for first in mixed for pick in together[first.trace_id]]

    def _begun_traces_first(self, chosen: list[Pick], unlabelled: list[Pick], done: set[str]) -> list[Pick]:
        """Put first the other steps of the traces that the rater is part of the way through."""
        begun, in_view = set(map(trace_id_of, (*self.held, *done))), set(map(trace_id_of, self.held))
        rest = self._readable([pick for pick in unlabelled if trace_id_of(pick.trace_id) in begun])
        steps = {pick.trace_id: self._with_origin(pick, record) for pick, record in rest}
        picks = [*steps.values(), *(pick for pick in chosen if pick.trace_id not in steps)]
        return sorted(picks, key=lambda pick: trace_id_of(pick.trace_id) not in in_view)

    def _with_origin(self, pick: Pick, record: TraceRecord) -> Pick:
        in_order = Origin.RANDOM if self.assignment.choice.is_everything else Origin.FILTERED
        return replace(pick, origin=in_order if side_of(record) is Side.HELD_OUT else Origin.TEACH_ORDER)

    def _picks(self, picks: Sequence[Pick]) -> Iterator[Pick]:
        return (pick for pick, _ in self._readable(picks))

    def _readable(self, picks: Sequence[Pick]) -> Iterator[Readable]:
        """Yield each pick with the questions whose judge can read the trace, if there are any."""
        assignment, store, reads = self.assignment, self.assignment.store, self.assignment.reads
        picks = [pick for pick in picks if pick.trace_id not in self.excluded]
        for chunk in map(self._with_phrase, chunks(picks, _CHUNK)):
            traces = [pick.trace for pick in chunk]
            records = index.records(store, traces, each_recent_case(store, index.unread(store, traces)))
            if Part.CONVERSATION in reads:  # What a judge needs, such as tools, may be in any turn.
                records = judged_units(store, records, reads)
            found = zip(chunk, records, strict=True)
            for pick, record in step_picks(found, reads) if step_part(reads) else found:
                judges = tuple(
                    name
                    for name in pick.judges
                    if not record.lacks(assignment.parts_read([name])) and assignment.is_blind(name, record)
                )
                if judges and (record.content.inputs or record.content.outputs):
                    yield replace(pick, judges=judges), record

    def _with_phrase(self, picks: Sequence[Pick]) -> Sequence[Pick]:
        if not (phrase := self.assignment.choice.text):
            return picks
        whole = Part.CONVERSATION in self.assignment.reads
        parts = [self._turns[pick.trace.conversation or ""] if whole else [pick.trace_id] for pick in picks]
        matches = mentioning(self.assignment.store, list(chain(*parts)), phrase)
        return [pick for pick, ids in zip(picks, parts, strict=True) if not matches.isdisjoint(ids)]


def _newest(assignment: Assignment, count: int) -> list[TraceInfo]:
    store, choice = assignment.store, assignment.choice
    if Part.CONVERSATION in assignment.reads:
        return []  # Finding a conversation's first turn takes the whole list.
    newest = search(store, store_filter(store, choice), page_size=min(count, PAGE) or 1)
    traces = [trace_info_of(trace.info) for trace in islice(newest, count)]
    # The rater's earlier answers count towards the goal.
    if assignment.session or index_refresh_of(store).is_large:
        answered = (t for judge in assignment.judges for t in answered_traces(store, judge.name))
        traces += [t for t in answered if assessments_by(t, assignment.rater)]
    return list({t.trace_id: t for t in traces if choice.admits(t, now_ms())}.values())


def _turns(traces: Iterable[TraceInfo]) -> dict[str, list[str]]:
    turns = defaultdict(list)
    for trace in sorted(traces, key=lambda trace: (trace.time_ms, trace.trace_id)):
        if trace.conversation:
            turns[trace.conversation].append(trace.trace_id)
    return turns
