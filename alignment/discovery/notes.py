"""Asking the experts the open question on a varied sample, and reading their notes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from alignment.discovery.variety import varied
from alignment.domain.label import Label, rater_key
from alignment.domain.open_question import is_complaint, open_answers
from alignment.domain.provenance import Origin
from alignment.domain.records import TraceInfo, TraceRecord
from alignment.domain.sides import Side, group_of, place_in_order, side_of
from alignment.errors import SamepageError
from alignment.judging.judges import NO_JUDGE
from alignment.labeling.answer_status import awaits_answer
from alignment.labeling.lists import close_list, open_lists, send_list, unanswered_ids
from alignment.labeling.teach_order import text_of
from alignment.store import index
from alignment.store.batches import chunks
from alignment.store.connection import Store
from alignment.store.traces import load_cases

SAMPLE = 50
MAX_SAMPLE = 200

_POOL = 400  # The sample is chosen among this many teach traces, taken in the fixed random order.
_CHUNK = 200


@dataclass(frozen=True)
class OpenAnswers:
    """What the experts have said so far. `answers` are oldest first, and `waiting` traces have none yet."""

    answers: Sequence[Label]
    waiting: int

    @property
    def notes(self) -> list[Label]:
        """The answers that say what is wrong."""
        return list(filter(is_complaint, self.answers))

    @property
    def traces_read(self) -> int:
        return len({answer.trace_id for answer in self.answers})


def note_key(note: Label) -> str:
    """Return a name for the note that stays the same when its author rewords it."""
    return key_of_note(note.trace_id, note.rater)


def key_of_note(trace_id: str, rater: str) -> str:
    return f"{trace_id} {rater_key(rater)}"


def answers_so_far(store: Store) -> OpenAnswers:
    """Return the answers to the open question. Any on a held-out trace are left out: they shape judges."""
    answers = [answer for trace in _read(store) for answer in open_answers(trace)]
    waiting = sum(len(unanswered_ids(store, NO_JUDGE, sent)) for sent in open_lists(store, NO_JUDGE.name))
    return OpenAnswers(sorted(answers, key=lambda answer: (answer.time_ms, answer.trace_id)), waiting)


def ask_experts(store: Store, count: int = SAMPLE) -> int:
    """Put unread teach traces, of every kind in turn, first on the Label screen, and count them."""
    if not 0 < count <= MAX_SAMPLE:
        raise SamepageError(f"Ask for 1 to {MAX_SAMPLE} traces at a time.")
    read = [trace.trace_id for trace in _read(store)][:_POOL]
    pool = _pool(store)
    texts = {key: text_of(case) for key, case in load_cases(store, [*pool, *read]).items()}
    places = varied([texts.get(each, "") for each in pool], [texts.get(each, "") for each in read], count)
    if not (chosen := [pool[place] for place in places]):
        raise SamepageError("No unread trace is left on the teach side. The others are kept to test judges.")
    return len(send_list(store, NO_JUDGE, chosen, Origin.VARIED).trace_ids)


def stop_asking(store: Store) -> None:
    """Take the unread traces off the Label screen. The notes stay."""
    for sent in open_lists(store.fresh(), NO_JUDGE.name):
        close_list(store, NO_JUDGE.name, sent.origin)


def _read(store: Store) -> list[TraceRecord]:
    return list(_teach_side(store, [t for t in index.labelled(store, NO_JUDGE.name) if open_answers(t)]))


def _pool(store: Store) -> list[str]:
    """Return one trace of each group, unless that gives too few."""
    unread = [trace for trace in index.trace_infos(store) if awaits_answer(trace, NO_JUDGE.question)]
    unread.sort(key=lambda trace: place_in_order.__wrapped__(trace.trace_id))
    first: dict[str, str] = {}
    repeats = []
    for trace in _teach_side(store, unread[: 4 * _POOL]):
        if first.setdefault(group_of(trace), trace.trace_id) != trace.trace_id:
            repeats.append(trace.trace_id)
        if len(first) == _POOL:
            break
    return [*first.values(), *repeats[: max(MAX_SAMPLE - len(first), 0)]]


def _teach_side(store: Store, traces: Sequence[TraceInfo]) -> Iterator[TraceRecord]:
    for chunk in chunks(traces, _CHUNK):
        records = index.records(store, chunk)
        yield from (t for t in records if side_of(t) is Side.TEACH and not t.lacks(NO_JUDGE.reads))
