"""Calling the user's app, with each call as a trace.

An app is named on a command line or at launch. A browser may only choose among `launch_apps()`.
"""

import asyncio
import inspect
import os
import re
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import mlflow
from mlflow.entities import LiveSpan, SpanType
from mlflow.entities.trace_location import MlflowExperimentLocation

from alignment.clock import now_ms
from alignment.domain.reader import reply_text, with_files
from alignment.errors import SamepageError
from alignment.store.attachments import experiment_downloader
from alignment.store.connection import Store
from alignment.store.databricks import direct_new_traces
from alignment.user_app.remote import (
    APP_TRACE,
    HISTORY,
    OnText,
    address_app,
    as_messages,
    databricks_app,
    endpoint_app,
)
from alignment.user_app.remote_traces import tag_on_arrival
from alignment.user_app.user_code import described, load_module

APP_VARIABLE = "SAMEPAGE_APP"  # Several are separated by commas.
FORMS = "FILE.py:FUNCTION, MODULE:FUNCTION, endpoints:/NAME, apps:/NAME or MODEL@http://HOST/v1"


class App(Protocol):
    @property
    def name(self) -> str: ...

    def check(self, inputs: Mapping[str, Any]) -> None:
        """Raise if these inputs cannot be sent. It calls nothing."""

    def send(self, inputs: Mapping[str, Any], span: LiveSpan, on_text: OnText | None) -> Any:
        """Return the whole output. An app that can stream gives `on_text` each piece as it comes."""


@dataclass(frozen=True)
class AppReply:
    """One call's `outputs` or `error`. Its trace is written behind: `flush_traces` waits for it."""

    trace_id: str
    outputs: Any
    error: str | None
    seconds: float


@dataclass(frozen=True)
class FunctionApp:
    """An app that is a function of the inputs. It may be async, and may yield its reply in pieces."""

    name: str
    function: Callable[..., Any]

    def check(self, inputs: Mapping[str, Any]) -> None:
        self._arguments(inputs)

    def _arguments(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the inputs as they are or, failing that, in the form that the function takes."""
        signature = inspect.signature(self.function)
        forms = [inputs, {HISTORY: [], **inputs}]
        if len(rest := {k: v for k, v in inputs.items() if k != HISTORY or v}) == 1:
            forms.append(rest)
            if "input" in rest and (first := next(iter(signature.parameters), "messages")) != "messages":
                forms.append({first: rest["input"]})  # A bare request had no name of its own.
        if HISTORY in inputs and (messages := as_messages(inputs)):
            forms.append({"messages": messages})
        errors = []
        for form in forms:
            try:
                signature.bind(**form)
            except TypeError as error:
                errors.append(error)
            else:
                return form
        raise SamepageError(
            f"{self.name} takes ({', '.join(signature.parameters)}), but the record's inputs are "
            f"({', '.join(inputs)}): {errors[0]}. Make the names the same."
        )

    def send(self, inputs: Mapping[str, Any], span: LiveSpan, on_text: OnText | None) -> Any:
        pieces = []

        def take(piece: Any) -> None:
            pieces.append(piece)
            if on_text and isinstance(piece, str):
                on_text(piece)

        async def take_all(stream: Any) -> None:
            async for piece in stream:
                take(piece)

        result = self.function(**self._arguments(inputs))
        if inspect.isasyncgen(result):
            _await(take_all(result))
        elif inspect.isgenerator(result):
            for piece in result:
                take(piece)
        else:
            return _await(result) if inspect.iscoroutine(result) else result
        return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces


def _await(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(work)
    # This thread already runs a loop, as a notebook's does.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(copy_context().run, asyncio.run, work).result()


def launch_apps() -> list[str]:
    return [name.strip() for name in os.environ.get(APP_VARIABLE, "").split(",") if name.strip()]


def open_app(app: str | Callable[..., Any]) -> App:
    return _named(app) if isinstance(app, str) else FunctionApp(getattr(app, "__name__", "app"), app)


def call_app(
    store: Store,
    app: App,
    inputs: Mapping[str, Any],
    *,
    tags: Mapping[str, str] | None = None,
    conversation: str | None = None,
    run_id: str = "",
    on_text: OnText | None = None,
) -> AppReply:
    """Call the app, as one trace whose root holds `inputs`. The app's own spans go under that root.

    `on_text` gets the reply in pieces, or all at once from an app that cannot stream.
    """
    streamed: list[str] = []

    def pass_on(piece: str) -> None:
        streamed.append(piece)
        if on_text:
            on_text(piece)

    store.activate()
    direct_new_traces(store)
    destination = MlflowExperimentLocation(store.experiment_id)
    outputs = error = None
    # Without a `run_id`, even a blank one, an evaluation in another thread would claim and delete the trace.
    with (
        mlflow.tracing.context(tags=dict(tags or {}), session_id=conversation),
        mlflow.start_span(short_name(app.name), SpanType.CHAIN, None, destination, run_id=run_id) as span,
    ):
        span.set_inputs(dict(inputs))
        start, called_ms = time.perf_counter(), now_ms()
        try:
            sent = with_files(inputs, experiment_downloader(store.uri, store.experiment_id))
            start = time.perf_counter()  # Fetching a record's files is none of the app's time.
            if (outputs := app.send(sent, span, pass_on if on_text else None)) is None:
                raise SamepageError("The app returned nothing.")
            span.set_outputs(outputs)
        except Exception as raised:  # noqa: BLE001  It is the user's code, and may raise anything.
            error = described(raised)
            span.record_exception(raised)
        seconds = time.perf_counter() - start
        if isinstance(app_trace := span.get_attribute(APP_TRACE), str):
            tag_on_arrival(store, app_trace, inputs, called_ms)
        if conversation:  # The app may have named its own, which would put the trace on either side.
            mlflow.update_current_trace(session_id=conversation)
    if on_text and not streamed and not error:
        on_text(reply_text(outputs))
    return AppReply(span.trace_id, outputs, error, seconds)


def flush_traces() -> None:
    mlflow.flush_trace_async_logging()


def short_name(name: str) -> str:
    """Return the function's, endpoint's or model's own name."""
    return re.split(r"@https?://", name)[0] if "@http" in name else re.split(r":/?", name)[-1]


@cache
def _named(name: str) -> App:
    scheme, _, rest = name.partition(":/")
    if scheme in ("endpoints", "apps") and re.fullmatch(r"[\w.-]+", rest):
        return endpoint_app(rest) if scheme == "endpoints" else databricks_app(rest)
    if served := re.fullmatch(r"(.+?)@(https?://.*)", name):
        return address_app(*served.groups())
    module, _, attribute = name.rpartition(":")
    if not module or not attribute.isidentifier() or scheme in ("http", "https"):
        raise SamepageError(f"That does not name an app. Write {FORMS}.")
    if not callable(function := getattr(load_module(module), attribute, None)):
        raise SamepageError(f"'{module}' has no function called '{attribute}'.")
    return FunctionApp(name, function)
