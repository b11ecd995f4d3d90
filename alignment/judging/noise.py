"""The noise floor: asking the live judge the same things several times. The repeats stay in their run."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from alignment.domain.records import TraceRecord
from alignment.domain.scale import Value
from alignment.domain.unit_nouns import unit_noun
from alignment.errors import SamepageError
from alignment.judges.answer import JudgeInput
from alignment.judges.runner import run_judge
from alignment.judges.usage import NO_CAP, Cap, Meter
from alignment.judging.judges import JudgeOrName, JudgeState, evidence_for, find_judge
from alignment.judging.lineage import taught_to
from alignment.judging.paying_once import stream_judge_inputs
from alignment.progress import Progress, silent
from alignment.stats.noise import Noise, noise
from alignment.stats.wording import noise_sentence
from alignment.store import runs
from alignment.store.connection import Store

NOISE = "noise"
USUAL_RUNS = 3
MAX_RUNS = 20
MAX_TRACES = 200
_NOT_RESUMED = "Repeated verdicts are not kept, so the next start needs a cap that allows them all."


@dataclass(frozen=True)
class Repeats:
    """One measurement of a version's noise.

    `verdicts` has each run's answer for a trace. `errors` counts the traces that some run failed on.
    """

    version: int
    verdicts: dict[str, tuple[Value, ...]]
    errors: int
    noise: Noise
    noun: str = "trace"

    def __repr__(self) -> str:
        return f"<Noise of version {self.version}: {noise_sentence(self.noise, self.noun)}>"


def measure_noise(
    store: Store,
    name: JudgeOrName,
    *,
    repeats: int = USUAL_RUNS,
    cap: Cap = NO_CAP,
    progress: Progress = silent,
) -> Repeats:
    """Ask the live version about the same held-out traces several times, and store how much it varies."""
    if not 2 <= repeats <= MAX_RUNS:
        raise SamepageError(f"The noise floor takes 2 to {MAX_RUNS} runs, not {repeats}.")
    store = store.fresh()
    judge = find_judge(store, name)
    name, live, noun = judge.name, judge.require_live(), unit_noun(judge.reads)
    cap.require_prices([live.definition.model])
    taught = taught_to(store, live.definition)
    held_out = [item for item in evidence_for(store, judge).held_out if not taught.covers(item.trace)]
    items = {item.trace_id: item for item in held_out[:MAX_TRACES]}
    if not items:
        raise SamepageError(f"'{name}' has no held-out labels to measure its noise on. Label some {noun}s.")
    if cap.calls and cap.calls < (needed := repeats * len(items)):
        raise SamepageError(f"The noise floor takes {needed:,} calls, which the cap of {cap} does not allow.")
    title, tags = f"Noise of {name} v{live.number}", {"judge": live.definition.digest}
    with runs.running(store, NOISE, name, title, tags, Meter(cap, advice=_NOT_RESUMED)) as record:
        traces = [item.trace for item in items.values()]
        asked = [
            ask_again(store, judge, traces, f"Run {n + 1} of {repeats}", progress) for n in range(repeats)
        ]
        verdicts = {
            each: tuple(run[each] for run in asked) for each in items if all(each in run for run in asked)
        }
        if not verdicts:
            raise SamepageError(
                f"The judge answered no {noun} in every run. `samepage score` shows its errors."
            )
        truth = [value for each in verdicts if (value := items[each].value) is not None]
        columns = list(zip(*verdicts.values(), strict=True))
        figures = noise(judge.scale, truth, columns, [items[each].group for each in verdicts])
        found = Repeats(live.number, verdicts, len(items) - len(verdicts), figures, noun)
        runs.write(store, record, f"{NOISE}.json", found)
    return found


def measured_noise(store: Store, name: str, *digests: str) -> Noise | None:
    """Return the noisiest of these definitions' newest measurements."""
    newest = {r.tags["judge"]: r for r in reversed(runs.find(store, NOISE, name)) if r.is_finished}
    found = [runs.read(store, newest[d], f"{NOISE}.json", Repeats).noise for d in digests if d in newest]
    return max(found, key=lambda each: floor_for(each, 1), default=None)


def floor_for(measured: Noise | None, n: int) -> float:
    """Return the floor on `n` traces. Flips average out, so it shrinks with the root of n."""
    return measured.floor * math.sqrt(measured.flips.n / n) if measured and measured.floor and n else 0.0


def ask_again(
    store: Store, judge: JudgeState, traces: Sequence[TraceRecord | str], stage: str, progress: Progress
) -> dict[str, Value]:
    """Return by trace id the live version's verdicts when it is asked anew. None is reused or stored."""
    verdicts: dict[str, Value] = {}
    asked: list[str] = []

    def judge_inputs() -> Iterator[JudgeInput]:
        for each in stream_judge_inputs(store, traces, judge.reads):
            asked.append(each.case.trace_id)
            yield each

    def report() -> None:
        progress(stage, len(verdicts), len(traces))

    definition = judge.require_live().definition
    for place, answer in run_judge(definition, judge.scale, judge_inputs(), progress, report):
        if not answer.error:
            verdicts[asked[place]] = answer.value
    report()
    return verdicts
