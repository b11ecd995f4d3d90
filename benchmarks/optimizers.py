"""Held-out kappa gain, calls, tokens and time of any optimizers, on any tasks, with any model.

python -m benchmarks.optimizers --tasks DIR --model openai:/gpt-4.1-mini --embedding-model URI --cache FILE
python -m benchmarks.optimizers --scripted

Run it again with the same --cache to resume: a stored reply still counts, with the time that it first took.
"""

import argparse
import json
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.neighbors import NearestNeighbors

from alignment.domain.digest import digest
from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.convert import value_type_of
from alignment.judges.definition import Definition, instructions_for
from alignment.judges.model_requests import ChatRequest
from alignment.judges.models import choose_model
from alignment.judges.runner import run_judge
from alignment.optimizers.case_text import WHOLE_CHARS, as_shown, chars_read
from alignment.optimizers.catalog import Settings, choose, learn, on_model
from alignment.optimizers.interface import Asked, TeachExample
from alignment.optimizers.learned_text import with_learned
from alignment.progress import silent
from alignment.stats.agreement import kappa_of
from alignment.stats.comparison import Comparison, compare
from alignment.stats.estimate import Floats
from alignment.stats.wording import number
from benchmarks.tasks import Row, load_task

# MemAlign as MLflow runs it: the nearest examples are looked up for each verdict. Samepage does not offer it.
RETRIEVING = "memalign-retrieving"
RESAMPLES = 2000
FAILED = "Failed: "
COLUMNS = (
    "Task | Optimizer | n | Original kappa | Gain (99% interval) | Calls | Tokens | Model seconds | "
    "Tokens a verdict | Outcome"
)


@dataclass(frozen=True)
class Trial:
    name: str
    judge: Definition
    scale: Scale
    teach: Sequence[TeachExample]
    held_out: Sequence[TeachExample]


@dataclass(frozen=True)
class Result:
    """Both judges' held-out verdicts, and each call of the aligning with its seconds."""

    before: Sequence[Answer]
    after: Sequence[Answer]
    calls: Sequence[tuple[Answer, float]]
    outcome: str

    @property
    def tokens_to_align(self) -> int:
        return sum(answer.input_tokens + answer.output_tokens for answer, _ in self.calls)


class Replies:
    """An `Ask` that keeps replies on disk. As in the app, a repeated request is counted once."""

    def __init__(self, cache: sqlite3.Connection) -> None:
        self._cache = cache
        self.used: dict[str, tuple[Answer, float]] = {}

    def __call__(
        self, definition: Definition, scale: Scale | None, judge_inputs: Asked, stage: str
    ) -> list[Answer]:
        keys = [
            digest(replace(definition, name="").digest, asdict(each.case))
            if isinstance(each, JudgeInput)
            else (replace(each, scope="") if isinstance(each, ChatRequest) else each).key(definition)
            for each in judge_inputs
        ]
        for key in keys:
            if row := self._cache.execute(
                "SELECT answer, seconds FROM replies WHERE key = ?", [key]
            ).fetchone():
                self.used[key] = Answer(**json.loads(row[0])), row[1]
        new = {key: reading for key, reading in zip(keys, judge_inputs, strict=True) if key not in self.used}
        new_keys, last = list(new), time.monotonic()
        for place, answer in run_judge(definition, scale, list(new.values()), silent, lambda: None):
            seconds, last = time.monotonic() - last, time.monotonic()
            self.used[new_keys[place]] = answer, seconds
            if not answer.error:
                row = new_keys[place], json.dumps(asdict(answer)), seconds
                self._cache.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", row)
        return [self.used[key][0] for key in keys]


def run(trial: Trial, name: str, options: argparse.Namespace, cache: sqlite3.Connection) -> Result:
    aligning, measuring = Replies(cache), Replies(cache)
    judge_inputs = [example.judge_input for example in trial.held_out]
    before = measuring(trial.judge, trial.scale, judge_inputs, "")
    optimizer = "memalign" if name == RETRIEVING else name
    settings = choose(trial.judge, optimizer, options.reflection_model, options.embedding_model)
    try:
        if name == RETRIEVING:
            after = _retrieving(trial, settings, aligning, measuring)
            outcome = "Examples looked up each time."
        else:
            lesson = learn(trial.judge, settings, trial.scale, trial.teach, aligning, silent)
            after, outcome = measuring(lesson.definition, trial.scale, judge_inputs, ""), lesson.summary
    except SamepageError as error:
        after, outcome = before, f"{FAILED}{error}"
    return Result(before, after, list(aligning.used.values()), outcome)


def compared(trial: Trial, before: Sequence[Answer], after: Sequence[Answer]) -> Comparison:
    rows = [
        (example.value, old.value, new.value, example.group)
        for example, old, new in zip(trial.held_out, before, after, strict=True)
        if not old.error and not new.error
    ]
    if not rows:
        raise SystemExit(f"No held-out verdict came back. {before[0].error or after[0].error}")
    return compare(trial.scale, *zip(*rows, strict=True))


def table_row(trial: Trial, name: str, result: Result) -> str:
    found = compared(trial, result.before, result.after)
    is_same = all(old.value == new.value for old, new in zip(result.before, result.after, strict=True))
    cells = (
        trial.name,
        name,
        found.aligned.n,
        number(found.original.kappa),
        "unchanged" if is_same else number(found.kappa_gain),
        len(result.calls),
        f"{result.tokens_to_align:,}",
        f"{sum(seconds for _, seconds in result.calls):.0f}",
        f"{prompt_tokens(result.before):.0f} to {prompt_tokens(result.after):.0f}",
        result.outcome,
    )
    return f"| {' | '.join(map(str, cells))} |"


def against_the_goals(tasks: Sequence[tuple[Trial, dict[str, Result]]], few: str) -> Iterator[str]:
    """Means over the tasks, with 95% intervals from resampling each task's held-out groups."""
    arms = [name for name in tasks[0][1] if not any(r[name].outcome.startswith(FAILED) for _, r in tasks)]
    chance = np.random.default_rng(0)
    drawn = [
        _resampled_gains(trial, {name: results[name] for name in arms}, chance) for trial, results in tasks
    ]
    gains = {name: np.mean([each[name] for each in drawn], axis=0) for name in arms}
    added = {
        name: fmean(prompt_tokens(r[name].after) - prompt_tokens(r[name].before) for _, r in tasks)
        for name in arms
    }

    def interval(values: Floats) -> str:
        low, high = np.quantile(values[1:], [0.025, 0.975])
        return f"{values[0]:+.3f} ({low:+.3f} to {high:+.3f})"

    for name in arms:
        yield f"{name}: mean gain {interval(gains[name])}, and {added[name]:.0f} more tokens a verdict."
    for rival in gains.keys() & {"memalign", RETRIEVING}:
        for name, times in ((few, 1), ("guidelines", 1), ("guidelines", 1.5)):
            if name in gains:
                lead = interval(gains[name] - times * gains[rival])
                yield f"{name} less {times} x the gain of {rival}: {lead}"


def _resampled_gains(
    trial: Trial, results: dict[str, Result], chance: np.random.Generator
) -> dict[str, Floats]:
    """Each optimizer's kappa gain on the held-out traces that all answered, then on resamples of them."""
    columns = [next(iter(results.values())).before, *(result.after for result in results.values())]
    groups = defaultdict(list)
    for example, *answers in zip(trial.held_out, *columns, strict=True):
        if not any(answer.error for answer in answers):
            groups[example.group].append((example.value, *(answer.value for answer in answers)))
    rows, gains = list(groups.values()), []
    for picks in (range(len(rows)), *chance.integers(len(rows), size=(RESAMPLES, len(rows)))):
        truth, *verdicts = zip(*(row for pick in picks for row in rows[pick]), strict=True)
        before, *after = (kappa_of(trial.scale, truth, said) or 0 for said in verdicts)
        gains.append(np.array(after) - before)
    return dict(zip(results, np.array(gains).T, strict=True))


def prompt_tokens(answers: Sequence[Answer]) -> float:
    return fmean(answer.input_tokens for answer in answers)


def _retrieving(trial: Trial, settings: Settings, aligning: Replies, measuring: Replies) -> list[Answer]:
    from alignment.optimizers.from_mlflow.memalign import RETRIEVED, distil, embed

    judge, embedder = trial.judge, on_model(trial.judge, settings.embedding_model)
    guidelines = distil(judge, trial.teach, aligning, on_model(judge, settings.reflection_model))
    memory = NearestNeighbors(n_neighbors=RETRIEVED, metric="cosine")
    memory.fit(embed(judge, trial.teach, aligning, embedder))
    nearest = memory.kneighbors(embed(judge, trial.held_out, measuring, embedder), return_distance=False)
    answers = []
    for example, places in zip(trial.held_out, nearest, strict=True):
        shown = [as_shown(trial.teach[place], judge.reads, WHOLE_CHARS) for place in places]
        answers += measuring(with_learned(judge, guidelines, shown), trial.scale, [example.judge_input], "")
    return answers


def real_trials(options: argparse.Namespace) -> Iterator[Trial]:
    model, parameters = choose_model(options.model, options.address)
    for name in options.names or sorted(path.name for path in options.tasks.iterdir() if path.is_dir()):
        task = load_task(options.tasks, name)
        task = task.sample(len(task.rows))
        if options.longest:
            short = (
                row for row in task.rows if chars_read(JudgeInput(row.case), task.reads) <= options.longest
            )
            task = replace(task, rows=tuple(short))
        teach, held_out = task.split(options.draw)
        brief = _brief_rationale(task.scale, options.rationale_chars) if options.rationale_chars else {}
        instructions = instructions_for(task.question, task.reads)
        judge = Definition(name, instructions, model, value_type_of(task.scale), parameters | brief)
        sides = teach[: options.teach], held_out[: options.held_out]
        yield Trial(name, judge, task.scale, *([_example(row) for row in rows] for rows in sides))


def _example(row: Row) -> TeachExample:
    reasons = (label.rationale for label in row.labels if label.value == row.value and label.rationale)
    return TeachExample(JudgeInput(row.case), row.value, tuple(reasons), row.group)


def _brief_rationale(scale: Scale, chars: int) -> dict:
    fields = {"result": {"enum": scale.values}, "rationale": {"type": "string", "maxLength": chars}}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema}}}


def scripted_trials(options: argparse.Namespace, stack: ExitStack) -> Iterator[Trial]:
    """Their kappas say nothing of real models. They show how calls and tokens grow."""
    from tests.support import faults
    from tests.support.model_server import ModelServer

    server = stack.enter_context(ModelServer(faults.scripted))
    os.environ |= {"OPENAI_API_BASE": server.address, "OPENAI_API_KEY": server.key}
    for chars in (200, 800, 4000):
        teach = faults.examples(options.teach, chars, noise=0.1)
        held_out = faults.examples(options.held_out, chars, noise=0.1, start=options.teach)
        yield Trial(f"{chars} characters", faults.JUDGE, Scale.pass_fail(), teach, held_out)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--tasks", type=Path, metavar="DIR", help="holds a folder for each task")
    source.add_argument("--scripted", action="store_true", help="made-up traces and a scripted model")
    parser.add_argument("--names", nargs="+", help="the tasks to run; by default, all")
    names = ["guidelines", "memalign", RETRIEVING, "gepa", "simba"]
    parser.add_argument("--optimizers", nargs="+", choices=names, default=names)
    parser.add_argument("--model", help="the judge's model")
    parser.add_argument("--address", help="of an OpenAI-compatible server that runs the model")
    parser.add_argument("--reflection-model")
    parser.add_argument("--embedding-model")
    parser.add_argument("--teach", type=int, default=100, help="labels to learn from")
    parser.add_argument("--few", type=int, metavar="LABELS", help="also run guidelines on this many")
    parser.add_argument(
        "--at-once", type=int, default=1, help="alignments, for a model that answers in batches"
    )
    parser.add_argument("--held-out", type=int, default=200)
    parser.add_argument("--longest", type=int, metavar="CHARS", help="leave out longer traces")
    parser.add_argument("--draw", type=int, default=0, help="which random split")
    parser.add_argument("--rationale-chars", type=int, help="cut the judge's rationales, for a slow model")
    parser.add_argument("--cache", default=":memory:", metavar="FILE")
    options = parser.parse_args()
    if options.scripted:
        options.reflection_model, options.embedding_model = None, "openai:/scripted"
    elif not options.model:
        parser.error("--tasks needs --model")
    elif not options.embedding_model and {"memalign", RETRIEVING} & set(options.optimizers):
        parser.error("MemAlign needs --embedding-model; or leave it out with --optimizers")
    return options


def main() -> None:
    options = parse_options()
    few = f"guidelines, {options.few} labels"

    # Threads that import these at the same time would find them half loaded.
    import_module("mlflow.genai.judges")
    import_module("alignment.optimizers.guidelines")
    if {"memalign", RETRIEVING} & set(options.optimizers):
        import_module("alignment.optimizers.from_mlflow.memalign")

    def run_arm(trial: Trial, arm: str) -> Result:
        cache = sqlite3.connect(options.cache, timeout=60, isolation_level=None)
        cache.execute("CREATE TABLE IF NOT EXISTS replies (key PRIMARY KEY, answer, seconds)")
        if arm == few:
            trial, arm = replace(trial, teach=trial.teach[: options.few]), "guidelines"
        return run(trial, arm, options, cache)

    print(f"| {COLUMNS} |\n{'|---' * (COLUMNS.count('|') + 1)}|")
    arms, tasks = options.optimizers + [few] * bool(options.few), []
    with ExitStack() as stack, ThreadPoolExecutor(options.at_once) as pool:
        trials = list(scripted_trials(options, stack) if options.scripted else real_trials(options))
        started = [{arm: pool.submit(run_arm, trial, arm) for arm in arms} for trial in trials]
        for trial, running in zip(trials, started, strict=True):
            tasks.append((trial, {arm: future.result() for arm, future in running.items()}))
            print(*(table_row(trial, *each) for each in tasks[-1][1].items()), sep="\n", flush=True)
    print("", *against_the_goals(tasks, few), sep="\n")


if __name__ == "__main__":
    main()
