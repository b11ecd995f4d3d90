"""Carries DSPy's model calls, made from many threads, to the one thread that may use `AskModel`."""

import logging
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, NoReturn, TypeVar

import dspy

from alignment.domain.case import Part
from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.definition import Definition
from alignment.judges.model_requests import ChatRequest
from alignment.judges.models import describe_model
from alignment.mlflow_internals.judges import pydantic_to_response_format
from alignment.mlflow_internals.optimizers import name_trace
from alignment.optimizers.case_text import WHOLE_CHARS, cut, cut_parts
from alignment.optimizers.interface import AskModel, TeachExample

_GATHER_SECONDS = 0.03  # Calls that come this close together go out as one batch.

Result = TypeVar("Result")

for _talker in ("dspy", "mlflow.genai.judges.optimizers"):  # They would print whole prompts.
    logging.getLogger(_talker).setLevel(logging.ERROR)


class _Stopped(BaseException):
    """Ends DSPy's threads. It is no `Exception`, since MLflow and DSPy log those and carry on."""


@dataclass(frozen=True)
class _Call:
    definition: Definition
    scale: Scale | None
    judge_input: JudgeInput | ChatRequest
    answer: "Future[Answer]"


class Relay:
    """A queue of model calls from DSPy's threads. Cancelling, or any error from `ask`, ends the work."""

    def __init__(self, stage: str, ask: AskModel) -> None:
        self._stage, self._ask = stage, ask
        self._calls: SimpleQueue[_Call] = SimpleQueue()
        self._stopped: Future[SamepageError | None] = Future()

    def ask(
        self, definition: Definition, scale: Scale | None, judge_input: JudgeInput | ChatRequest
    ) -> Answer:
        """Ask a model, from any thread inside `run`."""
        call = _Call(definition, scale, judge_input, Future())
        self._calls.put(call)
        either: list[Future[Any]] = [call.answer, self._stopped]
        wait(either, return_when=FIRST_COMPLETED)
        if self._stopped.done():
            raise _Stopped
        return call.answer.result()

    def fail(self, message: str) -> NoReturn:
        """Make `run` raise this message, from any thread inside it."""
        self._stop(SamepageError(message))
        raise _Stopped

    def run(self, work: Callable[[], Result]) -> Result:
        outcome: Future[Result] = Future()

        def work_aside() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:  # noqa: BLE001  It is raised again in the caller's thread.
                outcome.set_exception(error)

        threading.Thread(target=work_aside, daemon=True).start()
        try:
            while not (outcome.done() or self._stopped.done()):
                self._serve()
        finally:
            self._stop(None)
        if failure := self._stopped.result():
            raise failure
        return outcome.result()

    def _stop(self, failure: SamepageError | None) -> None:
        with suppress(InvalidStateError):  # The first cause stands.
            self._stopped.set_result(failure)

    def _serve(self) -> None:
        batches: dict[tuple[str, type], list[_Call]] = defaultdict(list)
        with suppress(Empty):
            while True:
                call = self._calls.get(timeout=_GATHER_SECONDS)
                batches[call.definition.digest, type(call.judge_input)].append(call)
        for calls in batches.values():
            judge_inputs: list[Any] = [call.judge_input for call in calls]
            answers = self._ask(calls[0].definition, calls[0].scale, judge_inputs, self._stage)
            for call, answer in zip(calls, answers, strict=True):
                call.answer.set_result(answer)


class Reflection(dspy.BaseLM):  # type: ignore[misc]
    """The reflection model as DSPy calls it. A reply that is not `usable` ends the alignment."""

    supported_params = frozenset({"response_format"})
    supports_response_schema = True

    def __init__(self, relay: Relay, writer: Definition, usable: Callable[[str], object] = str.strip) -> None:
        super().__init__("samepage/reflection")
        self._relay, self._usable = relay, usable
        self._writer, self._scope = writer, uuid.uuid4().hex  # No reply of an earlier alignment will do.

    def __deepcopy__(self, _: object) -> "Reflection":
        return self

    def __call__(self, prompt: Any = None, *, messages: Any = None, **options: Any) -> list[str]:
        schema = options.get("response_format")
        if isinstance(schema, type):
            schema = pydantic_to_response_format(schema)
        asking = ChatRequest(
            messages or (prompt if isinstance(prompt, list) else [{"role": "user", "content": prompt}]),
            schema if schema and "json_schema" in schema else None,
            self._scope,
        )
        answer = self._relay.ask(self._writer, None, asking)
        if answer.error or not self._usable(answer.value):
            cause = answer.error or f"It replied: {cut(answer.value, 200)!r}"
            self._relay.fail(
                f"The reflection model {describe_model(self._writer)} gave no usable reply. {cause}"
            )
        return [answer.value]


def as_dspy(example: TeachExample, reads: frozenset[Part]) -> dspy.Example:
    """Put the example in MLflow's form. MLflow's conversion drops passages, tool calls and most messages."""
    parts = cut_parts(example.judge_input, reads, WHOLE_CHARS)
    outputs = parts.pop("Reply", "")
    inputs = parts["Request"] if list(parts) == ["Request"] else "\n".join(map(": ".join, parts.items()))
    labelled = dspy.Example(
        result=str(example.value).lower(),
        rationale=" ".join(example.rationales),
        inputs=inputs,
        outputs=outputs,
    ).with_inputs("inputs", "outputs")
    name_trace(labelled, example.trace_id)
    return labelled
