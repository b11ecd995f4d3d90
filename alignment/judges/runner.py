"""The one runner of model calls."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from queue import Empty, SimpleQueue
from typing import Any

from pydantic import TypeAdapter, ValidationError

from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judges import embedded
from alignment.judges.allowed_addresses import require_allowed_address
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.calls import prepare_call
from alignment.judges.definition import Definition
from alignment.judges.model_requests import ModelRequest, takes_requests
from alignment.judges.models import describe_model, is_chat_model, require_key, require_vision
from alignment.judges.usage import CallTally, Usage, current_meter
from alignment.progress import Progress, silent

CONCURRENCY = 32
OLLAMA_CONCURRENCY = 4  # It answers few calls at once and queues the rest, which would then time out.
TIMEOUT_SECONDS = 120
GRACE_SECONDS = 3  # How long a job that is stopped waits for the answers that it has paid for.
_POLL_SECONDS = 0.1
_EMBEDDED_BATCH = 100
# How MLflow's own clients, for decisions and for Databricks' judge, word a refusal that will last.
_LASTING = re.compile(r"HTTP 40[1-4]\b|must be installed|^(Install|Update) ")

Keep = Callable[[int, Answer], None]


def run_judge(
    definition: Definition,
    scale: Scale | None,
    judge_inputs: Iterable[JudgeInput] | Iterable[ModelRequest],
    progress: Progress = silent,
    heartbeat: Callable[[], None] = lambda: None,
    keep: Keep = lambda place, answer: None,
) -> Iterator[tuple[int, Answer]]:
    """Yield each input's place and its answer, as they arrive. Raises if the model cannot be used at all.

    A value is one of the scale's or, with an open scale or none, of the judge's value type. `progress` hears
    of a model's download. `heartbeat` is called while waiting, and may raise to stop the calls. So does the
    cap of a running `Meter`, once the calls in flight have been yielded.

    Inputs are drawn only as they are needed. `keep` stores each answer, even one that arrives after a stop.
    It is called in the thread that made the call, whose place stays taken, so calls never outrun the store.

    Given requests in place of inputs, it sends them to the judge's model, and their values are the replies.
    """
    rest: Iterator[Any] = iter(judge_inputs)
    if (first := next(rest, None)) is None:
        return
    asked = chain([first], rest)
    if not definition.is_embedded:
        run = _RemoteRun(definition, scale, keep, is_judging=isinstance(first, JudgeInput))
        yield from run.answers(asked, heartbeat)
    elif scale is None:
        raise SamepageError("The embedded model can choose among a scale's values, but it cannot write text.")
    else:
        embedded.ensure_model(definition.model, progress)
        start = 0
        while batch := list(islice(asked, _EMBEDDED_BATCH)):
            for place, answer in _run_embedded(definition, scale, batch, heartbeat):
                keep(start + place, answer)
                yield start + place, answer
            start += len(batch)


def _run_embedded(
    definition: Definition, scale: Scale, judge_inputs: list[JudgeInput], heartbeat: Callable[[], None]
) -> Iterator[tuple[int, Answer]]:
    meter, cases = current_meter(), [each.case for each in judge_inputs]
    answers = embedded.answer_cases(definition, scale, cases, lambda stage, done, total: heartbeat())
    for _ in cases:
        if not meter.admit():
            raise meter.refusal()
        start = time.monotonic()
        place, answer = next(answers)
        meter.settle(Usage.of(definition.model, int(not answer.error), answer.input_tokens, 0))
        yield place, replace(answer, seconds=time.monotonic() - start)


class _RemoteRun:
    """One judge's calls, each in a thread of its own."""

    def __init__(self, definition: Definition, scale: Scale | None, keep: Keep, *, is_judging: bool) -> None:
        from alignment.judges.client import ModelClient
        from alignment.mlflow_internals.judges import require_interception

        require_key(definition)
        require_allowed_address(definition)
        self._definition, self._keep, self._meter = definition, keep, current_meter()
        self._call = prepare_call(definition) if is_judging else None
        self._read = _reader(scale, definition.value_type if is_judging else Any)
        usual = OLLAMA_CONCURRENCY if definition.model.startswith("ollama:/") else CONCURRENCY
        self._concurrency = int(_setting("SAMEPAGE_CONCURRENCY", usual)) or 1
        timeout = _setting("SAMEPAGE_MODEL_TIMEOUT", TIMEOUT_SECONDS)
        has_client = is_chat_model(definition) if is_judging else takes_requests(definition)
        if has_client and is_judging:
            require_interception(definition.model)
        self._client = ModelClient(definition, self._concurrency, timeout) if has_client else None
        self._threads: dict[int, threading.Thread] = {}
        self._uncounted: dict[int, CallTally] = {}
        self._arrived: SimpleQueue[tuple[int, Answer]] = SimpleQueue()
        self._failure: Exception | None = None
        self._is_over = False

    def answers(
        self, judge_inputs: Iterator[Any], heartbeat: Callable[[], None]
    ) -> Iterator[tuple[int, Answer]]:
        waiting = enumerate(judge_inputs)
        following = next(waiting, None)
        try:
            while following or self._threads:
                heartbeat()
                if failure := self._ending():
                    raise failure
                if following and len(self._threads) < self._concurrency and self._meter.admit():
                    self._start(*following)
                    following = next(waiting, None)
                    continue
                if not self._threads:
                    raise self._meter.refusal()
                try:
                    place, answer = self._arrived.get(timeout=_POLL_SECONDS)
                except Empty:
                    continue
                del self._threads[place]
                yield place, answer
        finally:
            self._finish()

    def _ending(self) -> Exception | None:
        return self._failure or (self._client.fatal if self._client else None)

    def _start(self, place: int, asked: JudgeInput | ModelRequest) -> None:
        tally = self._uncounted[place] = CallTally()
        # A daemon, so that a call that hangs cannot keep a cancelled command from ending.
        thread = threading.Thread(target=self._work, args=(place, asked, tally), daemon=True)
        self._threads[place] = thread
        thread.start()

    def _work(self, place: int, asked: JudgeInput | ModelRequest, tally: CallTally) -> None:
        answer = self._answer(asked, tally)
        self._count(place)
        if answer.error and (self._is_over or self._ending()):
            return  # The stop may have caused it.
        try:
            self._keep(place, answer)
        except Exception as error:  # noqa: BLE001  It is raised again in the job's own thread.
            self._failure = self._failure or error
        else:
            self._arrived.put((place, answer))

    def _answer(self, asked: JudgeInput | ModelRequest, tally: CallTally) -> Answer:
        from alignment.judges.mlflow_adapter import routed
        from alignment.judges.rendering import render

        client = self._client
        try:
            if isinstance(asked, JudgeInput) and self._call:
                rendered, images = render(asked, self._definition.reads)
                if images:
                    require_vision(self._definition)
                with routed(client, tally, images) if client else tally.waiting_for(0):
                    answer = self._call(rendered)
            elif client and not isinstance(asked, JudgeInput):
                answer = Answer(asked.send(client, tally))
            else:
                answer = Answer(error=f"{self._definition.model} gives only verdicts, and cannot write text.")
        except Exception as error:  # noqa: BLE001  MLflow raises KeyError and more on odd replies.
            answer = Answer(error=_describe(error))
        if not (tally.calls or answer.error):  # One of MLflow's own clients made the call.
            tally.add(answer.input_tokens, answer.output_tokens, 0)
        if not client and answer.error and _LASTING.search(answer.error):
            self._failure = self._failure or SamepageError(
                f"{describe_model(self._definition)}: {answer.error}"
            )
        answer = replace(
            answer,
            input_tokens=tally.input_tokens,
            output_tokens=tally.output_tokens,
            seconds=tally.seconds,
            is_misread_by_mlflow=tally.is_misread_by_mlflow,
        )
        if answer.error:
            return answer
        if (value := self._read(answer.value)) is None:
            return replace(answer, value=None, error=f"The answer {answer.value!r:.80} is not on the scale.")
        return replace(answer, value=value, at_temperature_zero=tally.temperatures == {0})

    def _count(self, place: int) -> None:
        if tally := self._uncounted.pop(place, None):
            self._meter.settle(tally.usage(self._definition.model))

    def _finish(self) -> None:
        """Start no more calls, give those in flight a moment, and count the ones that are left."""
        self._is_over = True
        if self._client:
            self._client.stop()
        deadline = time.monotonic() + GRACE_SECONDS
        try:
            for thread in filter(threading.Thread.is_alive, self._threads.values()):
                thread.join(max(deadline - time.monotonic(), 0))
        finally:
            unanswered = list(self._uncounted)
            for place in unanswered:
                self._count(place)
        for place in self._threads.keys() - unanswered:
            while self._threads[place].is_alive() and not self._failure:  # It is storing its answer.
                self._threads[place].join(_POLL_SECONDS)


def _reader(scale: Scale | None, value_type: Any) -> Callable[[object], Any]:
    adapter = TypeAdapter(value_type)

    def read(answer: object) -> Any:
        if scale and (value := scale.read(answer)) is not None:
            return value
        try:
            typed = adapter.validate_python(answer)
        except ValidationError:
            return None
        return scale.read_verdict(typed) if scale else typed

    return read


def _describe(error: Exception) -> str:
    if isinstance(error, KeyError | AttributeError | TypeError):
        return "The model's reply lacks a result or a rationale."
    return str(error)[:500]


def _setting(variable: str, default: float) -> float:
    try:
        if (value := float(os.environ.get(variable) or default)) > 0:
            return value
    except ValueError:
        pass
    raise SamepageError(f"{variable} must be a number above zero.")
