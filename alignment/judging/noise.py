"""The noise floor: asking the live judge the same things several times. The repeats stay in their run."""

import math
from dataclasses import dataclass

from alignment.domain.scale import Value
from alignment.errors import SamepageError
from alignment.judges.answer import JudgeInput
from alignment.judges.runner import run_judge
from alignment.judging.judges import JudgeState, evidence_for, find_judge
from alignment.judging.lineage import taught_to
from alignment.progress import Progress, silent
from alignment.stats.noise import Noise, noise
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.traces import load_judge_inputs

NOISE = "noise"
USUAL_RUNS = 3
MAX_RUNS = 20
MAX_TRACES = 200


@dataclass(frozen=True)
class Repeats:
    """`verdicts` has each run's answer for a trace. `errors` counts the traces that some run failed on."""

    version: int
    verdicts: dict[str, tuple[Value, ...]]
    errors: int
    noise: Noise


def measure_noise(
    store: Store, name: str, *, repeats: int = USUAL_RUNS, progress: Progress = silent
) -> Repeats:
    if not 2 <= repeats <= MAX_RUNS:
        raise SamepageError(f"The noise floor takes 2 to {MAX_RUNS} runs, not {repeats}.")
    store = store.fresh()
    judge = find_judge(store, name)
    live = judge.require_live()
    taught = taught_to(store, live.definition)
    held_out = [item for item in evidence_for(store, judge).held_out if not taught.covers(item.trace)]
    items = {item.trace_id: item for item in held_out[:MAX_TRACES]}
    if not items:
        raise SamepageError(f"'{name}' has no held-out labels to measure its noise on. Label some traces.")
    judge_inputs = load_judge_inputs(store, [item.trace for item in items.values()], judge.reads)
    asked = [ask_again(judge, judge_inputs, f"Run {n + 1} of {repeats}", progress) for n in range(repeats)]
    verdicts = {
        each: tuple(run[each] for run in asked) for each in items if all(each in run for run in asked)
    }
    if not verdicts:
        raise SamepageError("The judge answered no trace in every run. `samepage score` shows its errors.")
    truth = [value for each in verdicts if (value := items[each].value) is not None]
    columns = list(zip(*verdicts.values(), strict=True))
    figures = noise(judge.scale, truth, columns, [items[each].group for each in verdicts])
    found = Repeats(live.number, verdicts, len(items) - len(verdicts), figures)
    runs.save(store, NOISE, name, f"Noise of {name} v{live.number}", found, {"judge": live.definition.digest})
    return found


def measured_noise(store: Store, name: str, *digests: str) -> Noise | None:
    """The newest measurement of each of these definitions, and of those the noisiest."""
    newest = {r.tags["judge"]: r for r in reversed(runs.find(store, NOISE, name)) if r.is_finished}
    found = [runs.read(store, newest[d], f"{NOISE}.json", Repeats).noise for d in digests if d in newest]
    return max(found, key=lambda each: floor_for(each, 1), default=None)


def floor_for(measured: Noise | None, n: int) -> float:
    """The floor on `n` traces. Flips average out, so it shrinks with the root of n."""
    return measured.floor * math.sqrt(measured.flips.n / n) if measured and measured.floor and n else 0.0


def ask_again(
    judge: JudgeState, judge_inputs: list[JudgeInput], stage: str, progress: Progress
) -> dict[str, Value]:
    given: dict[str, Value] = {}

    def report() -> None:
        progress(stage, len(given), len(judge_inputs))

    for place, answer in run_judge(
        judge.require_live().definition, judge.scale, judge_inputs, progress, report
    ):
        if not answer.error:
            given[judge_inputs[place].case.trace_id] = answer.value
    report()
    return given
