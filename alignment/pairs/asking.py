"""Starting and closing a comparison. Its pairs reach the experts as a list, by the links they have."""

from collections.abc import Sequence
from dataclasses import replace

from alignment.domain.case import Case
from alignment.domain.digest import digest
from alignment.domain.flags import answers_by
from alignment.domain.label import rater_key
from alignment.domain.pairs import PAIR_QUESTION, PAIR_TAG, SHOWN_AS, vote_for
from alignment.domain.provenance import Origin
from alignment.domain.records import EVALUATION_TAG, HUMAN, Assessment
from alignment.domain.sides import place_in_order
from alignment.errors import SamepageError
from alignment.judging.judges import PAIR_JUDGE
from alignment.labeling.lists import MAX_LISTED, close_list, send_list
from alignment.labeling.saving import save_label
from alignment.pairs import comparisons
from alignment.pairs.comparisons import Pair, PairComparison
from alignment.pairs.matching_replies import Replies, from_runs, from_versions
from alignment.pairs.pair_files import PairFile, from_file
from alignment.pairs.win_rate import WinRate, votes_of, win_rate
from alignment.progress import Progress, silent
from alignment.store import index
from alignment.store.assessments import assessment_id_for
from alignment.store.connection import Store
from alignment.store.locks import work_lock
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces

DEFAULT_LIMIT = 200
MAX_NAME_CHARS = 200


def start_pairs(
    store: Store,
    name: str | None = None,
    *,
    runs: Sequence[str] = (),
    versions: Sequence[str] = (),
    file: PairFile | None = None,
    limit: int = DEFAULT_LIMIT,
    progress: Progress = silent,
) -> WinRate:
    """Ask the experts to choose between the replies of two `runs`, of two app `versions`, or in a `file`.

    They get a random `limit` of the pairs, each for one expert. A file's votes are kept, beyond the limit
    too. Starting it again under its name adds what is new, and opens it if it was closed.
    """
    if (len(runs), len(versions), bool(file)) not in ((2, 0, False), (0, 2, False), (0, 0, True)):
        raise SamepageError("Name two runs, two app versions or one file.")
    if not 0 < limit <= MAX_LISTED:
        raise SamepageError(f"The limit must be from 1 to {MAX_LISTED:,} pairs.")
    store = store.fresh()
    progress("Pairing the replies", 0, 0)
    if file:
        found, replies = from_file(file)
    else:
        first, second = runs or versions
        found, replies = (from_runs if runs else from_versions)(store, first, second, limit)
    name = " ".join((name or " vs ".join(found.sides)[:MAX_NAME_CHARS]).split())
    if not 0 < len(name) <= MAX_NAME_CHARS:
        raise SamepageError(f"A comparison's name takes 1 to {MAX_NAME_CHARS} characters.")
    with work_lock(store):
        _start(store, replace(found, name=name), replies, limit, progress)
    return win_rate(store, name)


def close_pairs(store: Store, name: str) -> None:
    """Hand out no more of this comparison's pairs. Its votes stay."""
    store = store.fresh()
    with work_lock(store):
        comparisons.mark_closed(store, comparisons.find_record(store, name))
        _send(store, _waiting(store, _open_comparisons(store)))


def _start(
    store: Store, new: PairComparison, found: Sequence[Replies], limit: int, progress: Progress
) -> None:
    record = comparisons.comparison_records(store).get(new.name)
    earlier = comparisons.read_comparison(store, record) if record else new
    if earlier.sides != new.sides or (earlier.source is new.source and earlier.ids != new.ids):
        first, second = earlier.sides
        raise SamepageError(f"'{new.name}' already compares “{first}” with “{second}”. Choose another name.")
    pairs = {pair.trace_id: pair for pair in earlier.pairs}
    id_by_key = {name: key for key, pair in pairs.items() for name in (digest(key), pair.traces, *pair.keys)}

    def id_of(each: Replies) -> str:
        """A row of this comparison's own export names its pair."""
        stored = id_by_key.get(digest(each.given_id)) or id_by_key.get(each.traces or each.key)
        return stored or trace_id_for(store, "pair", new.name, each.key)

    replies = {id_of(each): each for each in found}
    unvoted = sorted((key for key, each in replies.items() if not each.votes), key=place_in_order)
    for beyond in unvoted[limit:]:
        del replies[beyond]
    added = {key: _pair(key, each) for key, each in replies.items() if key not in pairs}
    comparison = replace(earlier, pairs=(*earlier.pairs, *added.values()))
    if earlier.source is new.source and (added or new.left_out):
        comparison = replace(comparison, left_out=new.left_out)
    others = [each for each in _open_comparisons(store) if each.name != new.name]
    waiting = [
        key for key in _waiting(store, [comparison, *others]) if not (key in replies and replies[key].votes)
    ]
    if len(waiting) > MAX_LISTED:
        raise SamepageError(
            f"At most {MAX_LISTED:,} pairs can wait for votes. Close another comparison first."
        )
    write_traces(store, [_trace(new.name, pair, replies[key]) for key, pair in added.items()], progress)
    _add_votes(store, [(pairs[key], each) for key, each in replies.items() if key in pairs])
    comparisons.save_comparison(store, comparison)
    _send(store, waiting)


def _pair(trace_id: str, found: Replies) -> Pair:
    is_swapped = bool(int(digest("swapped", trace_id), 16) % 2)
    return Pair(
        trace_id, is_swapped, found.group, found.traces, found.verdicts, (found.key, digest(trace_id))
    )


def _trace(name: str, pair: Pair, found: Replies) -> NewTrace:
    shown = dict(zip(SHOWN_AS, found.replies[:: -1 if pair.is_swapped else 1], strict=True))
    assessments = (
        Assessment(
            assessment_id_for(pair.trace_id, rater),
            PAIR_QUESTION.judge,
            vote_for(vote.preference, is_swapped=pair.is_swapped),
            HUMAN,
            vote.rater,
            vote.rationale,
        )
        for rater, vote in {rater_key(vote.rater): vote for vote in found.votes}.items()
    )
    return NewTrace(
        Case(pair.trace_id, found.request, shown),
        tuple(assessments),
        {EVALUATION_TAG: "true", PAIR_TAG: name},
    )


def _add_votes(store: Store, found: Sequence[tuple[Pair, Replies]]) -> None:
    """A vote that its rater has given before is not saved again, so that an old file undoes no edit."""
    stored = {trace.trace_id: trace for trace in index.labelled(store, PAIR_JUDGE.name)}
    for pair, replies in found:
        for vote in replies.votes:
            value, trace = vote_for(vote.preference, is_swapped=pair.is_swapped), stored.get(pair.trace_id)
            if not (trace and any(n.value == value for n in answers_by(trace, PAIR_JUDGE.name, vote.rater))):
                save_label(store, PAIR_JUDGE, pair.trace_id, vote.rater, value, vote.rationale)


def _open_comparisons(store: Store) -> list[PairComparison]:
    records = comparisons.comparison_records(store).values()
    return [comparisons.read_comparison(store, record) for record in records if comparisons.is_open(record)]


def _waiting(store: Store, asked: Sequence[PairComparison]) -> list[str]:
    """In random order within each comparison, so that the votes so far are always a fair sample."""
    waiting = []
    for comparison in asked:
        unvoted = {pair.trace_id for pair in comparison.pairs} - votes_of(store, comparison).keys()
        waiting += sorted(unvoted, key=place_in_order)
    return waiting


def _send(store: Store, waiting: Sequence[str]) -> None:
    if waiting:
        send_list(store, PAIR_JUDGE, waiting, Origin.RANDOM)
    else:
        close_list(store, PAIR_JUDGE.name, Origin.RANDOM)
