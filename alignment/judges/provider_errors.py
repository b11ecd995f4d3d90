"""What a provider's error means: for one trace, for the moment, or for the whole job.

The status alone does not tell. OpenRouter answers 403 to one flagged input, OpenAI 429 to one large request,
and Anthropic 400 once the credit is spent.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

TOO_LONG = "The trace is too long for the model."


class RefusalCause(Enum):
    TOO_LONG = auto()
    FLAGGED = auto()
    IMAGE = auto()
    BAD_REQUEST = auto()
    RATE_LIMIT = auto()
    FAULT = auto()  # It may pass.
    KEY = auto()
    CREDIT = auto()
    ACCESS = auto()
    NO_MODEL = auto()
    OTHER = auto()


_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|maximum (context|prompt|input)|too many (input )?tokens"
    r"|(prompt|input|string)( is)? too long|input token count|input tokens exceed|max_new_tokens"
    r"|reduce the length of the messages|payload size exceeds|request size cannot exceed",
    re.I,
)
_FLAGGED = re.compile(
    r"flagged|moderation|content[ _](filter|policy|management)|guardrail|violates usage", re.I
)
_IMAGE = re.compile(r"image|vision|multi-?modal", re.I)
_CREDIT = re.compile(
    r"insufficient[ _](quota|balance|credit)|credit balance is too low|API usage limits|spend(ing)? limit"
    r"|billing[ _](hard[ _]limit|not[ _]active)|budget (has been |limit )?exceeded|credits are depleted",
    re.I,
)
_KEY = re.compile(r"API key (not valid|expired)|(incorrect|invalid) API key", re.I)
_ACCESS = re.compile(r"organization has been (disabled|restricted)|location is not supported", re.I)
_NO_MODEL = re.compile(
    r"model[ _]not[ _](found|exist|available)|(invalid|unknown) model\b|not a valid model|decommissioned"
    r"|model identifier is invalid|on-demand throughput",
    re.I,
)


@dataclass(frozen=True)
class Refusal:
    """A provider's error. `code` holds its own names for it, and `body` all that it sent."""

    status: int
    message: str
    code: str = ""
    body: str = ""

    @classmethod
    def of(cls, status: int, text: str) -> "Refusal | None":
        """Return the error in a response, if any. Some providers send theirs with HTTP 200."""
        try:
            body = json.loads(text)
        except ValueError:
            body = None
        body = body[0] if isinstance(body, list) and body else body  # Vertex AI
        fields = body if isinstance(body, dict) else {}
        if status == 200:
            choices = fields.get("choices")
            first = choices[0] if isinstance(choices, list) and choices else None
            is_error = fields.get("object") == "error"  # vLLM and Mistral
            error = (
                fields.get("error")
                or (isinstance(first, dict) and first.get("error"))
                or (is_error and fields)
            )
            if not error:
                return None
        else:
            error = fields.get("error") or fields.get("detail") or fields
        details: Mapping[str, Any] = error if isinstance(error, dict) else {"message": error}
        if status == 200 and re.fullmatch(r"[45]\d\d", str(details.get("code"))):
            status = int(details["code"])
        code = " ".join(str(details[name]) for name in ("code", "type", "error_code") if details.get(name))
        return cls(status, str(details.get("message") or text)[:2000], code, text)

    def cause(self, *, has_images: bool = False) -> RefusalCause:
        status, text = self.status, f"{self.code} {self._own_words}"
        if status == 402 or _CREDIT.search(text):
            return RefusalCause.CREDIT
        if status == 429:
            is_too_large = "request too large" in text.lower()  # Larger than a whole minute's allowance.
            return RefusalCause.TOO_LONG if is_too_large else RefusalCause.RATE_LIMIT
        if status == 401 or _KEY.search(text):
            return RefusalCause.KEY
        if status == 413 or (_TOO_LONG.search(text) and (status < 500 or "exceed" in text)):
            return RefusalCause.TOO_LONG
        if status < 500 and _FLAGGED.search(text):
            return RefusalCause.FLAGGED
        if has_images and status != 403 and _IMAGE.search(text):
            return RefusalCause.IMAGE
        if status >= 500 or status in (408, 409, 424, 498) or "overloaded" in text.lower():
            return RefusalCause.FAULT
        if status == 403 or _ACCESS.search(text):
            return RefusalCause.ACCESS
        if status == 404 or _NO_MODEL.search(text):
            return RefusalCause.NO_MODEL
        return RefusalCause.BAD_REQUEST if status in (200, 400, 415, 422) else RefusalCause.OTHER

    def names(self, parameter: str) -> bool:
        """Tell whether it is about this parameter of the request."""
        name = re.escape(parameter).replace("_", "_?")
        return bool(re.search(rf"(?<![a-z]){name}(?![a-z_])", self._own_words, re.I))

    @property
    def _own_words(self) -> str:
        """A validation error may go on to quote the whole request, with the trace's text."""
        return re.split("""['"]input['"]:""", self.message)[0]


def is_too_long(error: str | None) -> bool:
    """Tell whether the error would come again for the same judge and trace, so that it is not sent again."""
    return bool(error and error.startswith(TOO_LONG))


def without_secrets(text: str, headers: Iterable[tuple[str, str]]) -> str:
    """Return a server's message on one short line, without the key that some quote, whole or masked."""
    for name, value in headers:
        if re.search("authorization|key|token|secret", name, re.I) and (secret := value.rpartition(" ")[2]):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[key]", text)
    return re.sub(r"\S*\*{3,}\S*", "[key]", " ".join(text[:2000].split()))[:300]
