"""The one runner of model calls."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import Any

from pydantic import TypeAdapter, ValidationError

from alignment.errors import SamepageError
from alignment.judges import embedded
from alignment.judges.addresses import own_headers, require_allowed_address
from alignment.judges.answer import Answer, Reading
from alignment.judges.calls import prepare_call
from alignment.judges.definition import Definition
from alignment.judges.models import address_of, chat_url, describe_model, require_key
from alignment.judges.plain_calls import is_plain_call, prepare_plain_call
from alignment.judges.usage import Exchange, Usage, current_meter
from alignment.labels.scale import Scale
from alignment.progress import Progress

CONCURRENCY = 32
OLLAMA_CONCURRENCY = 4  # It answers few calls at once and queues the rest, which would then time out.
TIMEOUT_SECONDS = 120
_POLL_SECONDS = 0.1


def run_judge(
    definition: Definition,
    scale: Scale | None,
    readings: Sequence[Reading],
    progress: Progress,
    heartbeat: Callable[[], None],
) -> Iterator[tuple[int, Answer]]:
    """Yield each reading's place and its answer, as they arrive. Raises if the model cannot be used at all.

    A value is one of the scale's or, with an open scale or none, of the judge's value type. `progress` hears
    of a model's download. `heartbeat` is called while waiting, and may raise to stop the calls. So does the
    cap of a running `Meter`, once the calls in flight have been yielded.
    """
    if not readings:
        return
    if not definition.is_embedded:
        yield from _run_remote(definition, scale, readings, heartbeat)
    elif scale is None:
        raise SamepageError("The embedded model can choose among a scale's values, but it cannot write text.")
    else:
        embedded.ensure_model(definition.model, progress)
        yield from _run_embedded(definition, scale, readings, heartbeat)


def _run_embedded(
    definition: Definition, scale: Scale, readings: Sequence[Reading], heartbeat: Callable[[], None]
) -> Iterator[tuple[int, Answer]]:
    meter, cases = current_meter(), [reading.case for reading in readings]
    answers = embedded.answer_cases(definition, scale, cases, lambda stage, done, total: heartbeat())
    for _ in cases:
        if not meter.admit():
            raise meter.refusal()
        start = time.monotonic()
        place, answer = next(answers)
        meter.settle(Usage.of(definition.model, int(not answer.error), answer.input_tokens, 0))
        yield place, replace(answer, seconds=time.monotonic() - start)


def _run_remote(
    definition: Definition, scale: Scale | None, readings: Sequence[Reading], heartbeat: Callable[[], None]
) -> Iterator[tuple[int, Answer]]:
    from alignment.judges.transport import Line

    require_key(definition)
    require_allowed_address(definition)
    is_plain = is_plain_call(definition)
    call = (prepare_plain_call if is_plain else prepare_call)(definition)
    read = _reader(scale, definition.value_type)
    usual = OLLAMA_CONCURRENCY if definition.model.startswith("ollama:/") else CONCURRENCY
    concurrency = min(int(_setting("SAMEPAGE_CONCURRENCY", usual)) or 1, len(readings))
    timeout = _setting("SAMEPAGE_MODEL_TIMEOUT", TIMEOUT_SECONDS)
    url = chat_url(address) if (address := address_of(definition)) and not is_plain else None
    line = Line(describe_model(definition), concurrency, timeout, own_headers(definition), url)

    meter, capped = current_meter(), threading.Event()

    def answer(place: int) -> tuple[int, Answer | None]:
        if not meter.admit():
            capped.set()
            return place, None
        with line.carrying() as exchanges:
            try:
                said = call(readings[place])
            except Exception as error:  # noqa: BLE001  MLflow raises KeyError and more on odd replies.
                said = Answer(error=_describe(error))
        said, calls = _with_use(said, exchanges), len(exchanges) or int(not said.error)
        meter.settle(Usage.of(definition.model, calls, said.input_tokens, said.output_tokens))
        if said.error:
            return place, said
        if (value := read(said.value)) is None:
            return place, replace(
                said, value=None, error=f"The answer {said.value!r:.80} is not on the scale."
            )
        return place, replace(said, value=value, at_temperature_zero=line.sends_temperature)

    # Its threads are daemons, so a call that hangs cannot keep a cancelled command from ending.
    pool = ThreadPool(concurrency)
    try:
        arriving = pool.imap_unordered(answer, range(len(readings)))
        waiting = len(readings)
        while waiting:
            heartbeat()
            try:
                place, found = arriving.next(_POLL_SECONDS)
            except multiprocessing.TimeoutError:
                if line.fatal:
                    break
                continue
            waiting -= 1
            if found and not (line.fatal and found.error):  # Answers that were paid for are kept, even now.
                yield place, found
        if line.fatal:
            raise line.fatal
        if capped.is_set():
            raise meter.refusal()
    finally:
        line.close()
        pool.terminate()


def _with_use(said: Answer, exchanges: Sequence[Exchange]) -> Answer:
    return replace(
        said,
        input_tokens=max(sum(each.input_tokens for each in exchanges), said.input_tokens),
        output_tokens=max(sum(each.output_tokens for each in exchanges), said.output_tokens),
        seconds=sum(each.seconds for each in exchanges),
    )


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
