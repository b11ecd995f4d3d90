"""Trying a judge on one trace. Nothing is stored."""

from dataclasses import dataclass
from itertools import islice

from alignment.domain.case import Case
from alignment.domain.records import TraceRecord
from alignment.domain.sides import Side, side_of
from alignment.domain.verdict import Verdict
from alignment.errors import SamepageError
from alignment.judges.runner import run_judge
from alignment.judges.usage import NO_CAP, Cap, Meter
from alignment.judging.judges import JudgeOrName, JudgeState, find_judge
from alignment.progress import Progress, silent
from alignment.store import traces
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units

_NEWEST = 100


@dataclass(frozen=True)
class Trial:
    """A judge's verdict on one trace, with what it read. A conversation has `turns`."""

    judge: JudgeState
    case: Case
    verdict: Verdict
    turns: tuple[Case, ...] = ()

    def __repr__(self) -> str:
        verdict = f"{self.verdict.value!r}, {self.verdict.rationale!r:.300}"
        return f"<Trial of {self.judge.name!r} on {self.case.trace_id}: {verdict}>"


def traces_to_try(store: Store, judge: JudgeState) -> list[TraceRecord]:
    """Return recent traces that the judge can read, of the teach side if possible: people tune on them."""
    newest = (
        traces.trace_info_of(trace.info) for trace in islice(traces.search(store, page_size=_NEWEST), _NEWEST)
    )
    readable = [trace for trace in judged_units(store, newest, judge.reads) if not trace.lacks(judge.reads)]
    return [trace for trace in readable if side_of(trace) is Side.TEACH] or readable


def try_judge(
    store: Store,
    judge: JudgeOrName,
    trace_id: str | None = None,
    progress: Progress = silent,
    *,
    cap: Cap = NO_CAP,
) -> Trial:
    """Run a judge or a draft on one trace, by default the newest that it can read."""
    judge = find_judge(store.fresh(), judge) if isinstance(judge, str) else judge
    definition = judge.require_live().definition
    cap.require_prices([definition.model])
    found = (
        judged_units(store, [traces.load_trace_info(store, trace_id)], judge.reads)
        if trace_id
        else traces_to_try(store, judge)
    )
    if not found:
        raise SamepageError(
            f"No recent trace has all that the judge reads: {', '.join(sorted(judge.reads))}."
        )
    if problem := found[0].why_unreadable(judge.reads):
        raise SamepageError(problem)
    judge_inputs = traces.load_judge_inputs(store, [found[0].trace_id], judge.reads)
    with Meter(cap).running():
        [(_, answer)] = run_judge(
            definition, judge.scale, judge_inputs, progress, lambda: progress("Asking the judge", 0, 0)
        )
    if not (verdict := answer.verdict):
        raise SamepageError(answer.error)
    return Trial(judge, judge_inputs[0].case, verdict, judge_inputs[0].turns)
