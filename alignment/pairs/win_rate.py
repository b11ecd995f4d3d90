"""What the votes on a comparison say, and how often each judge sided with the experts."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from alignment.domain.case import Case, Part, step_part
from alignment.domain.label import MODEL_RATER, current_labels
from alignment.domain.pairs import PAIR_QUESTION, SHOWN_AS, Preference, preference_for, preference_of
from alignment.domain.results import ScorerKind, score_of
from alignment.evaluation.results import load_evaluation
from alignment.judging.judges import FreeText, find_judge
from alignment.judging.verdicts import stored_verdicts
from alignment.pairs.comparisons import (
    Pair,
    PairComparison,
    PairSource,
    find_record,
    is_open,
    read_comparison,
)
from alignment.pairs.matching_replies import Vote
from alignment.stats.alpha_spending import Z_UNCOUNTED
from alignment.stats.comparison import Finding, finding_of
from alignment.stats.estimate import Estimate, Rate, rate
from alignment.stats.mean_change import mean_change
from alignment.stats.wording import counted, labellers, percent
from alignment.store import index, registry
from alignment.store.connection import Store


@dataclass(frozen=True)
class JudgeSiding:
    """One judge, on the pairs where the experts preferred a reply and it has a verdict on both.

    It favoured the `same` reply, the `other` one, or `neither`. `when_it_chose` leaves out the last.
    """

    judge: str
    same: Rate
    other: int
    neither: int
    when_it_chose: Rate


@dataclass(frozen=True)
class WinRate:
    """How often the experts preferred the second of `sides`. A tie is half a win.

    Each of the `voted` pairs counts once, with its votes averaged. It is among the `wins`, `losses` or
    `ties` by the way that they lean.
    """

    name: str
    sides: tuple[str, str]
    is_open: bool
    pairs: int
    voted: int
    votes: int
    wins: int
    losses: int
    ties: int
    win_rate: Estimate | None
    finding: Finding
    judges: tuple[JudgeSiding, ...]
    left_out: Mapping[str, int]
    headline: str
    detail: str

    def __repr__(self) -> str:
        return f"<WinRate of {self.name}: {self.headline}>"


def win_rate(store: Store, name: str) -> WinRate:
    """Return the result of a comparison, on the votes so far."""
    store = store.for_reading()
    record = find_record(store, name)
    comparison = read_comparison(store, record)
    votes = votes_of(store, comparison)
    voted = [pair for pair in comparison.pairs if pair.trace_id in votes]
    leans = [fmean(vote.preference.lean for vote in votes[pair.trace_id]) for pair in voted]
    groups = [pair.group for pair in voted]
    lead = mean_change(leans, groups)
    share = lead and Estimate(*((1 + each) / 2 for each in (lead.value, lead.low, lead.high)))
    # People watch the votes arrive, so until the last one a preference must hold at 99%.
    are_votes_coming = is_open(record) and len(voted) < len(comparison.pairs)
    finding = finding_of(mean_change(leans, groups, z=Z_UNCOUNTED) if are_votes_coming else lead)
    preferred = list(map(preference_for, leans))
    wins, losses, ties = map(preferred.count, (Preference.SECOND, Preference.FIRST, Preference.NEITHER))
    decided = [(pair, choice) for pair, choice in zip(voted, preferred, strict=True) if choice.lean]
    judged = judges_preferences(store, comparison) if decided else {}
    sidings = (_siding(judge, preferences, decided) for judge, preferences in judged.items())
    counts = f"Of {counted(len(comparison.pairs), 'pair')}, {len(voted):,} voted on"
    counts += f": {wins:,} won, {losses:,} lost and {ties:,} tied. A tie is half a win." if voted else "."
    left_out = (f"Left out: {counted(n, 'request')} where {why}." for why, n in comparison.left_out.items())
    return WinRate(
        name,
        comparison.sides,
        is_open(record),
        len(comparison.pairs),
        len(voted),
        sum(map(len, votes.values())),
        wins,
        losses,
        ties,
        share,
        finding,
        tuple(filter(None, sidings)),
        comparison.left_out,
        _headline(comparison, share, finding, votes),
        " ".join([counts, *left_out]),
    )


def _headline(
    comparison: PairComparison, share: Estimate | None, finding: Finding, votes: Mapping[str, list[Vote]]
) -> str:
    first, second = (f"“{side}”" for side in comparison.sides)
    if share is None:
        return f"Nobody has chosen between {first} and {second} yet."
    winner = {Finding.BETTER: second, Finding.WORSE: first}.get(finding)
    who = labellers(any(vote.rater == MODEL_RATER for each in votes.values() for vote in each)).capitalize()
    answer = f"{who} prefer {winner}." if winner else f"{who} show no clear preference."
    if not (winner or share.low <= 0.5 <= share.high):
        answer = f"{who} lean to {second if share.value > 0.5 else first}, but votes are still coming."
    result = f"{second} wins {percent(share)} against {first}, on {counted(len(votes), 'pair')}"
    if comparison.left_out and comparison.source is not PairSource.FILE:
        result += " where both gave a reply and the two differ"
    return f"{answer} {result}."


def _siding(
    judge: str, preferences: Mapping[str, Preference], decided: list[tuple[Pair, Preference]]
) -> JudgeSiding | None:
    rows = [
        (preferences[p.trace_id].lean * choice.lean, p.group)
        for p, choice in decided
        if p.trace_id in preferences
    ]
    if not rows:
        return None
    same, chose = (
        rate([match > 0 for match, _ in each], [group for _, group in each])
        for each in (rows, [row for row in rows if row[0]])
    )
    return JudgeSiding(judge, same, chose.n - chose.count, same.n - chose.n, chose)


def votes_of(store: Store, comparison: PairComparison) -> dict[str, list[Vote]]:
    """Return each rater's current vote, by the id of each pair that has any."""
    swapped = {pair.trace_id: pair.is_swapped for pair in comparison.pairs}
    found = defaultdict(list)
    for trace in index.labelled(store, PAIR_QUESTION.judge):
        if trace.trace_id in swapped:
            for label in current_labels(trace, PAIR_QUESTION.judge, PAIR_QUESTION.scale):
                preference = preference_of(label.value, is_swapped=swapped[trace.trace_id])
                found[trace.trace_id].append(Vote(label.rater, preference, label.rationale))
    return dict(found)


def replies_of(case: Case, pair: Pair) -> tuple[Any, Any]:
    """Return the first side's reply and the second's."""
    a, b = (case.outputs[letter] for letter in SHOWN_AS)
    return (b, a) if pair.is_swapped else (a, b)


def judges_preferences(store: Store, comparison: PairComparison) -> dict[str, dict[str, Preference]]:
    """Return, by judge and pair, the reply that got the better verdict. No model is called."""
    found: defaultdict[str, dict[str, Preference]] = defaultdict(dict)
    scores = {PairSource.RUNS: _scores_in_runs, PairSource.VERSIONS: _scores_of_traces}.get(comparison.source)
    by_judge = scores(store, comparison) if scores else {}
    for pair in comparison.pairs:
        for judge, preference in pair.verdicts.items():
            found[judge][pair.trace_id] = preference
        for judge, sides in by_judge.items():
            first, second = (
                side.get(each) for side, each in zip(sides, pair.traces or ("", ""), strict=True)
            )
            if first is not None and second is not None:
                found[judge][pair.trace_id] = preference_for(second - first)
    return dict(found)


# By judge, each side's scores by trace id. Higher is better.
_Scores = dict[str, list[dict[str, float | None]]]


def _scores_in_runs(store: Store, comparison: PairComparison) -> _Scores:
    first, second = (load_evaluation(store, run_id) for run_id in comparison.ids)
    return {
        column.name: [
            {
                row.trace_id: (n := row.number(column.name)) and (-n if column.lower_is_better else n)
                for row in run.rows
            }
            for run in (first, second)
        ]
        for column in second.columns
        if column.kind is not ScorerKind.CHECK
        and (other := first.column(column.name))
        and other.digest == column.digest
    }


def _scores_of_traces(store: Store, comparison: PairComparison) -> _Scores:
    wanted, found = {each for pair in comparison.pairs for each in pair.traces or ()}, {}
    for name, live in registry.live_versions(store).items():
        if step_part(live.definition.reads) or Part.CONVERSATION in live.definition.reads:
            continue
        try:
            judge = find_judge(store, name)
        except FreeText:
            continue
        traces = index.records(store, (t for t in index.trace_infos(store, name) if t.trace_id in wanted))
        verdicts = stored_verdicts(judge, traces)
        found[name] = [{key: score_of(each.value, judge.scale).number for key, each in verdicts.items()}] * 2
    return found
