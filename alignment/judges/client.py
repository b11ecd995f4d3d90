"""The model client: chat and embedding calls that are retried, slowed, counted and stopped in one way."""

import json
import random
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from alignment.errors import SamepageError
from alignment.judges.allowed_addresses import key_problem
from alignment.judges.definition import Definition
from alignment.judges.models import OWN_ADDRESS, address_of, describe_model, provider_of
from alignment.judges.provider_errors import TOO_LONG, Refusal, RefusalCause, without_secrets
from alignment.judges.replies import Reply, read_reply
from alignment.judges.throttle import Throttle
from alignment.judges.transport import Dropped, HttpTransport, Response, TimedOut, Unreachable, transport_for
from alignment.judges.truncation import text_length, was_cut
from alignment.judges.usage import CHARS_A_TOKEN, CallTally
from alignment.mlflow_internals.judges import is_response_format_error

ATTEMPTS = 4  # For a fault that may pass: a 5xx, a dropped connection, a timeout.
LONGEST_RATE_LIMIT_SECONDS = 300  # With no reply for this long, a rate limit is not going to lift.
FAILURES_IN_A_ROW = 8  # Traces that used up their attempts, with no reply in between.

_NO_SCHEMA = re.compile(r"output format|response_?(json_?)?schema|mime type|json mode", re.I)
_NO_PARAMETER = re.compile(
    r"support|unrecognized|unknown|invalid|not (permitted|allowed)|deprecated|must be|too large|>", re.I
)
_LASTING = {
    RefusalCause.CREDIT: "has no credit left, or has reached a spending limit",
    RefusalCause.ACCESS: "refused access",
    RefusalCause.NO_MODEL: "was not found",
    RefusalCause.OTHER: "refused the call",
}


class ModelUnavailable(SamepageError):
    """No further call can succeed, so the job ends."""


class Refused(SamepageError):
    """The provider refused one request. Others may still succeed."""

    def __init__(self, message: str, refusal: Refusal) -> None:
        super().__init__(message)
        self.refusal = refusal


class _PassingFault(Exception):
    pass


class ModelClient:
    """One job's calls to one model, shared by its threads. Each call is added to the given `CallTally`.

    A call raises `SamepageError` where it has no answer. Once `fatal` is set, no further call is made.
    """

    def __init__(self, definition: Definition, concurrency: int, timeout: float) -> None:
        self.definition = definition
        self.fatal: ModelUnavailable | None = None
        self._model, self._timeout = describe_model(definition), timeout
        self._throttle = Throttle(concurrency)
        self._refused: set[str] = set()  # What we add to a request, and the model turned out not to take.
        self._has_replied = False
        self._last_reply_at = time.monotonic()
        self._failures = 0
        try:
            self._transport = transport_for(definition, concurrency, timeout)
        except SamepageError:
            raise
        except Exception as error:  # Each cloud's SDK has errors of its own for missing credentials.
            raise self._cannot_call(error) from error

    def chat(self, request: Mapping[str, Any], tally: CallTally) -> Reply:
        """Send a request in OpenAI's form, without the model. The temperature is 0 unless it is set."""
        transport = self._transport
        if _has_images(request) and isinstance(transport, HttpTransport) and transport.drops_images:
            raise SamepageError(f"The trace has an image, which {self._model} cannot see.")
        request = dict(request)
        if address_of(self.definition):
            request.pop("api_base", None)
        if not request.keys() & {"temperature", "top_p", "thinking"}:
            request["temperature"] = 0
        reply = self._send(request, tally)
        self._require_whole_prompt(request, reply, tally)
        if reply.problem:
            raise SamepageError(reply.problem)
        return reply

    def embed(self, texts: Sequence[str], tally: CallTally) -> list[list[float]]:
        """Return a vector for each text."""
        rows = self._send({"input": list(texts)}, tally).body.get("data") or []
        if len(rows) != len(texts):
            raise SamepageError("Its reply does not hold an embedding for each text.")
        return [row["embedding"] for row in rows]

    def stop(self) -> None:
        """Send nothing more. Requests that are on their way still get their replies."""
        self._throttle.stop()
        self._transport.close()

    def _send(self, request: Mapping[str, Any], tally: CallTally) -> Reply:
        faults = 0
        while True:
            try:
                if reply := self._try_once(request, tally):
                    return reply
            except _PassingFault as fault:
                faults += 1
                is_down = isinstance(fault.__cause__, Unreachable)
                is_silent = isinstance(fault.__cause__, TimedOut) and not self._has_replied
                if is_silent or faults >= (2 if is_down and not self._has_replied else ATTEMPTS):
                    self._failures += 1
                    if is_down or self._failures >= (2 if is_silent else FAILURES_IN_A_ROW):
                        raise self._give_up(str(fault)) from fault
                    raise SamepageError(f"{self._model} {fault}") from fault
                self._throttle.stopped.wait(0.25 * 2**faults * random.uniform(0.5, 1))

    def _try_once(self, request: Mapping[str, Any], tally: CallTally) -> Reply | None:
        """The reply, or None where the request should simply be sent again."""
        with self._throttle.turn() as sent_at:
            sent = {key: value for key, value in request.items() if key not in self._refused}
            chars = text_length(sent["messages"]) if "messages" in sent else sum(map(len, sent["input"]))
            with tally.waiting_for(chars // CHARS_A_TOKEN):
                response = self._post(sent, sent_at)
                if not (refusal := Refusal.of(response.status, response.text)):
                    reply = self._read(response, is_chat="messages" in sent)
                    # Where a server reports no tokens they are reckoned from the text, so that a cap holds.
                    read = reply.input_tokens or chars // CHARS_A_TOKEN
                    written = reply.output_tokens or len(reply.text) // CHARS_A_TOKEN
                    tally.add(read, written, time.monotonic() - sent_at)
                    tally.temperatures.add(sent.get("temperature"))
                    return reply
            self._handle(refusal, sent, response, sent_at)
            return None

    def _post(self, sent: dict[str, Any], sent_at: float) -> Response:
        address = self._transport.address
        try:
            return self._transport.send(sent)
        except TimedOut as error:
            self._throttle.slow_down(sent_at)
            problem = f"did not answer within {self._timeout:g} s (SAMEPAGE_MODEL_TIMEOUT sets this)."
            raise _PassingFault(problem) from error
        except Unreachable as error:
            problem = f"cannot be reached at {address}. Check the address, and that the server is running."
            raise _PassingFault(problem) from error
        except Dropped as error:
            raise _PassingFault(f"dropped the connection at {address}.") from error
        except Exception as error:  # The request could not be signed, or put in the provider's form.
            raise self._cannot_call(error) from error

    def _read(self, response: Response, *, is_chat: bool) -> Reply:
        try:
            body = dict(json.loads(response.text))
        except (ValueError, TypeError) as error:
            problem = f"{self._transport.address} did not answer with JSON."
            if self._has_replied:
                raise _PassingFault(f"failed: {problem}") from error
            raise self._give_up(f"is not a chat API: {problem}") from error
        self._has_replied, self._last_reply_at, self._failures = True, time.monotonic(), 0
        self._throttle.speed_up()
        embedded = Reply(input_tokens=0 if is_chat else (body.get("usage") or {}).get("prompt_tokens") or 0)
        return replace(read_reply(body) if is_chat else embedded, body=body)

    def _handle(self, refusal: Refusal, sent: Mapping[str, Any], response: Response, sent_at: float) -> None:
        """Return where the request should be sent again, and else raise for the trace or for the job."""
        cause = refusal.cause(has_images=_has_images(sent))
        message = without_secrets(refusal.message, self._transport.secrets.items())
        where = f"(HTTP {response.status} from {self._transport.address}): {message}"
        if cause is RefusalCause.RATE_LIMIT:
            self._wait_out(refusal, response, sent_at, message)
        elif cause is RefusalCause.FAULT:
            self._throttle.slow_down(sent_at, min(_retry_after(response) or 0, LONGEST_RATE_LIMIT_SECONDS))
            raise _PassingFault(f"failed with HTTP {refusal.status}: {message}")
        elif cause is RefusalCause.TOO_LONG:
            raise Refused(f"{TOO_LONG} {self._model} said: {message}", refusal)
        elif cause is RefusalCause.FLAGGED:
            raise Refused(f"The content filter of {self._model} refused this trace: {message}", refusal)
        elif cause is RefusalCause.IMAGE:
            raise Refused(f"The trace has an image, which {self._model} cannot see: {message}", refusal)
        elif cause is RefusalCause.BAD_REQUEST:
            self._leave_out_or_raise(refusal, sent, where)
        elif cause is RefusalCause.ACCESS and refusal.body.lstrip().startswith("<") and self._has_replied:
            raise _PassingFault(f"refused access {where}")  # A firewall that dislikes one trace's text.
        elif cause in (RefusalCause.KEY, RefusalCause.ACCESS):
            problem, advice = key_problem(self.definition)
            problem = problem or ("refused the key" if cause is RefusalCause.KEY else _LASTING[cause])
            raise self._give_up(f"{problem} {where.rstrip('.')}. {advice}".strip())
        else:
            raise self._give_up(f"{_LASTING[cause]} {where}")

    def _leave_out_or_raise(self, refusal: Refusal, sent: Mapping[str, Any], where: str) -> None:
        is_schema = is_response_format_error(refusal.message) or _NO_SCHEMA.search(refusal.message)
        named = [name for name in sent.keys() & self.definition.inference_params if refusal.names(name)]
        if sent.get("temperature") == 0 and refusal.names("temperature"):
            self._refused.add("temperature")
        elif is_schema and "response_format" in sent:
            self._refused.add("response_format")
        elif named and _NO_PARAMETER.search(refusal.message):
            raise self._give_up(f"refused the judge's parameter {min(named)} {where}")
        else:
            raise Refused(f"{self._model} refused the request {where}", refusal)

    def _wait_out(self, refusal: Refusal, response: Response, sent_at: float, message: str) -> None:
        if "PerDay" in refusal.body:  # Gemini advises a wait of seconds even then.
            raise self._give_up(f"has used up its quota for the day: {message}")
        waited = time.monotonic() - self._last_reply_at
        asked = _retry_after(response)
        pause = min(max(waited, 0.5), 20) if asked is None else max(asked, 0.05)
        if waited + pause > LONGEST_RATE_LIMIT_SECONDS:
            raise self._give_up(f"is rate limited for more than {LONGEST_RATE_LIMIT_SECONDS} s: {message}")
        self._throttle.slow_down(sent_at, pause)

    def _require_whole_prompt(self, request: Mapping[str, Any], reply: Reply, tally: CallTally) -> None:
        provider, tokens = provider_of(self.definition.model), reply.input_tokens
        is_ollama = provider.startswith("ollama") or reply.body.get("system_fingerprint") == "fp_ollama"

        def recount(messages: list[Mapping[str, Any]]) -> int:
            return self._send({**request, "messages": messages, "max_tokens": 1}, tally).input_tokens

        may_cut = is_ollama or provider in (OWN_ADDRESS, "gateway")
        if may_cut and was_cut(request["messages"], tokens, recount, is_ollama=is_ollama):
            raise SamepageError(
                f"The prompt is too long for the context of {self._model}: the server cut it to {tokens:,} "
                "tokens, so the model did not see all of it. For Ollama, raise OLLAMA_CONTEXT_LENGTH."
            )

    def _cannot_call(self, error: Exception) -> ModelUnavailable:
        cause = str(getattr(error, "detail", None) or error) or type(error).__name__
        return self._give_up(f"cannot be called: {without_secrets(cause.partition('. Config: ')[0], ())}")

    def _give_up(self, problem: str) -> ModelUnavailable:
        self.fatal = self.fatal or ModelUnavailable(f"{self._model} {problem}")
        self._throttle.stop()
        return self.fatal


def _has_images(request: Mapping[str, Any]) -> bool:
    contents = (message.get("content") for message in request.get("messages", ()))
    return any(
        part.get("type") == "image_url" for each in contents if isinstance(each, list) for part in each
    )


def _retry_after(response: Response) -> float | None:
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', response.text)  # Google's APIs send no header.
    asked = response.retry_after or (in_body[1] if in_body else "")
    try:
        return float(asked) if re.fullmatch(r"\d+\.\d+", asked) else Retry().parse_retry_after(asked)
    except InvalidHeader:
        return None
