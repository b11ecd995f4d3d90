"""`gepa` and `simba`: DSPy's searches over the judge's instructions, with MLflow's settings."""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, ClassVar

import dspy
import dspy.evaluate.evaluate
import dspy.utils.parallelizer
import gepa.core.engine
from dspy.utils.callback import BaseCallback
from mlflow.genai.judges.optimizers import GEPAAlignmentOptimizer, SIMBAAlignmentOptimizer
from tqdm import tqdm

from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judges.answer import Answer
from alignment.judges.definition import LEARNED_HEADING, VARIABLE, Definition, as_plain_text, instructions_for
from alignment.judges.runner import CONCURRENCY
from alignment.mlflow_internals import optimizers
from alignment.optimizers.case_text import WHOLE_CHARS, as_shown
from alignment.optimizers.from_mlflow.relay import Reflection, Relay, as_dspy
from alignment.optimizers.interface import AskModel, Guideline, Lesson, TeachExample
from alignment.optimizers.learned_text import REWRITTEN, with_learned
from alignment.stats.wording import counted

_UNREAD_REPLIES = 6


class _NoBar(tqdm):  # type: ignore[type-arg]
    _instances: ClassVar[set[Any]] = set()  # DSPy clears these, and would drop our own bar with them.

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["disable"] = True
        super().__init__(*arguments, **options)


# Neither has a setting for its progress bar, and DSPy's goes to stdout, where `--json` prints.
dspy.utils.parallelizer.tqdm = dspy.evaluate.evaluate.tqdm = SimpleNamespace(tqdm=_NoBar)
setattr(gepa.core.engine, "tqdm", _NoBar)  # noqa: B010


class _Parses(BaseCallback):  # type: ignore[misc]
    """DSPy logs a reflection that it cannot read, and carries on as if it had no idea to try."""

    def __init__(self, relay: Relay, title: str) -> None:
        self._relay, self._title = relay, title
        self._read = self._unread = 0

    def on_adapter_parse_end(self, call_id: str, outputs: Any, exception: Exception | None = None) -> None:
        self._read, self._unread = self._read + (not exception), self._unread + bool(exception)
        if self._unread >= _UNREAD_REPLIES:
            self.require_one_read()

    def require_one_read(self) -> None:
        if self._unread and not self._read:
            self._relay.fail(
                f"{self._title} could read no reply of the reflection model. Name a stronger one."
            )


def learn_by_search(
    name: str,
    original: Definition,
    scale: Scale,
    examples: Sequence[TeachExample],
    ask: AskModel,
    writer: Definition,
) -> Lesson:
    """Run SIMBA, which adds to the owner's prompt and drops earlier learning, or GEPA, which rewrites it."""
    title, is_gepa = name.upper(), name == "gepa"
    optimizer = (GEPAAlignmentOptimizer if is_gepa else SIMBAAlignmentOptimizer)(model=writer.model)
    if len(examples) < (least := optimizer.get_min_traces_required()):
        raise SamepageError(f"{title} needs {least} teach labels, and there are {len(examples)}.")
    start = original if is_gepa else with_learned(original, (), ())
    records = [as_dspy(example, original.reads) for example in examples]
    by_text = {(r["inputs"], r["outputs"]): example for r, example in zip(records, examples, strict=True)}
    signature = dspy.Signature("inputs, outputs -> result, rationale", start.instructions)
    relay = Relay(f"{title} is trying instructions", ask)
    answers: list[Answer] = []

    def lesson_of(program: dspy.Predict) -> Lesson:
        text = program.signature.instructions
        if text == signature.instructions and not program.demos:
            return Lesson(start, "")
        if is_gepa:
            return Lesson(_rewritten(start, text), "GEPA rewrote the instructions.")
        advice = text.removeprefix(signature.instructions).split("\n\n")
        guidelines = tuple(Guideline(each) for each in dict.fromkeys(advice) if each.strip())
        demos = (by_text[demo["inputs"], demo["outputs"]] for demo in program.demos)
        shown = tuple(dict.fromkeys(as_shown(demo, original.reads, WHOLE_CHARS) for demo in demos))
        summary = f"SIMBA added {counted(len(guidelines), 'guideline')} and {counted(len(shown), 'example')}."
        return Lesson(with_learned(start, guidelines, shown), summary, guidelines, shown)

    class Judge(dspy.Predict):  # type: ignore[misc]
        def forward(self, inputs: str, outputs: str) -> dspy.Prediction:
            answer = relay.ask(lesson_of(self).definition, scale, by_text[inputs, outputs].judge_input)
            answers.append(answer)
            if len(answers) >= least and sum(bool(each.error) for each in answers) > len(answers) / 2:
                cause = next(each.error for each in answers if each.error)
                relay.fail(f"The judge failed on most of {title}'s calls. {cause}")
            prediction = dspy.Prediction(result=answer.value, rationale=answer.error or answer.rationale)
            if dspy.settings.trace is not None:
                dspy.settings.trace.append((self, {"inputs": inputs, "outputs": outputs}, prediction))
            return prediction

    def search() -> dspy.Predict:
        lm, parses = Reflection(relay, writer), _Parses(relay, title)
        with dspy.context(lm=lm, callbacks=[parses], num_threads=CONCURRENCY, trace=[], disable_history=True):
            program = optimizers.search(optimizer, Judge(signature), records)
        parses.require_one_read()
        return program

    lesson = lesson_of(relay.run(search))
    if lesson.definition in (start, original):
        if len(errors := [each.error for each in answers if each.error]) > len(answers) / 5:
            raise SamepageError(
                f"{title} could not tell what helps: {len(errors):,} of its {len(answers):,} checking calls "
                f"failed. {errors[0]}"
            )
        return Lesson(original, f"{title} found nothing better on {counted(len(examples), 'teach label')}.")
    return lesson


def _rewritten(start: Definition, text: str) -> Definition:
    """A rewrite may drop or invent template variables. The judge must still read what the raters saw."""
    text = text.replace(LEARNED_HEADING, "\n\n").replace(REWRITTEN, "").strip()
    is_valid = "{{" not in VARIABLE.sub("", text) and VARIABLE.search(text)
    if not is_valid or replace(start, instructions=text).reads != start.reads:
        text = instructions_for(as_plain_text(VARIABLE.sub(r"<\1>", text)), start.reads)
    return replace(start, instructions=text + LEARNED_HEADING + REWRITTEN)
