"""Running a judge's live version on traces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from alignment.domain.records import TraceRecord
from alignment.domain.verdict import Verdict
from alignment.judges.usage import NO_CAP, NOTHING, Cap, Meter, Usage
from alignment.judging.answers_in_runs import RETRIED, SCORING
from alignment.judging.judges import JudgeOrName, JudgeState, evidence_for, find_judge
from alignment.judging.paying_once import AnswerLog, scoring_lock
from alignment.progress import Progress, silent
from alignment.store import index, runs
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units


@dataclass(frozen=True)
class Scored:
    """What scoring gave: `verdicts` and `errors` by trace id. `scored` counts the new verdicts.

    `usage` is given by `score`, and includes that of the stopped runs which it resumed.
    """

    verdicts: Mapping[str, Verdict]
    errors: Mapping[str, str]
    scored: int = 0
    usage: Usage = NOTHING

    @property
    def reused(self) -> int:
        return len(self.verdicts) - self.scored

    def __repr__(self) -> str:
        return f"Scored(scored={self.scored}, reused={self.reused}, errors={len(self.errors)}, {self.usage})"


def score(
    store: Store,
    name: JudgeOrName,
    *,
    all_traces: bool = False,
    cap: Cap = NO_CAP,
    retry_errors: bool = False,
    progress: Progress = silent,
) -> Scored:
    """Give the live version's verdict to the labelled traces, or to all.

    A trace that was too long for the model is not sent again, except with `retry_errors`. It waits for any
    other job that is scoring with the judge, and then reuses its verdicts.
    """
    store, meter = store.fresh(), Meter(cap)
    name = find_judge(store, name).name
    with scoring_lock(store, name, progress):
        judge = find_judge(store, name)
        definition = judge.require_live().definition
        cap.require_prices([definition.model])
        tags = {"traces": "all" if all_traces else "labelled", "original": definition.digest}
        tags |= {RETRIED: "true"} if retry_errors else {}
        with runs.running(store, SCORING, name, f"Score with {name}", tags, meter):
            progress("Reading traces", 0, 0)
            if all_traces:
                traces = judged_units(store, index.trace_infos(store), judge.reads)
            else:
                traces = [item.trace for item in evidence_for(store, judge).labelled]
            scored = score_traces(store, judge, traces, progress, retry_errors=retry_errors)
    return replace(scored, usage=meter.usage)


def score_traces(
    store: Store,
    judge: JudgeState,
    traces: Sequence[TraceRecord],
    progress: Progress = silent,
    *,
    retry_errors: bool = False,
) -> Scored:
    """Give the live version's verdict to these traces, conversations or steps."""
    log = AnswerLog(store, progress=progress, retry_errors=retry_errors)
    answers = log.live_answers(judge, traces)
    verdicts = {trace_id: verdict for trace_id, answer in answers.items() if (verdict := answer.verdict)}
    errors = {trace_id: answer.error for trace_id, answer in answers.items() if answer.error}
    return Scored(verdicts, errors, log.scored)
