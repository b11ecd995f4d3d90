"""Reading a chat model's reply: its text without the thinking, why it stopped, and the verdict in it."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from alignment.errors import SamepageError

_THINKING = r"think|thinking|thought|reasoning|seed:think"
_THINKING_START = re.compile(
    rf"\s*(<({_THINKING})>|\[THINK\]|◁think▷|<\|channel\|?>(analysis|thought))", re.I
)
_THINKING_END = rf"</({_THINKING})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|<channel\|>"
_OBJECT_OR_END = re.compile(rf'\{{\s*"|(?P<end>{_THINKING_END})', re.I)
_DECODER = json.JSONDecoder(strict=False)  # As MLflow reads it: models put line breaks in strings.
_UNFINISHED = "The model stopped while it was still thinking."


@dataclass(frozen=True)
class Reply:
    """One answer of a chat model. `problem` says why it cannot be used. A count is 0 if none was reported."""

    text: str = ""
    tool_calls: tuple[Mapping[str, Any], ...] = ()
    problem: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    had_thinking_block: bool = False
    body: Mapping[str, Any] = field(default_factory=dict, repr=False)  # As the provider sent it.


def read_reply(body: Mapping[str, Any]) -> Reply:
    """Read a reply in OpenAI's, Anthropic's or Gemini's form."""
    try:
        chat = _in_openai_form(body)
        usage, [choice, *_] = chat.get("usage") or {}, chat["choices"] or [{}]
        message = choice.get("message") or {}
        text, calls = _text_of(message.get("content")), tuple(message.get("tool_calls") or ())
        read = int(usage.get("prompt_tokens") or 0)
        # xAI leaves the tokens of reasoning out of the completion's count, and charges for them.
        written = max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - read)
    except (KeyError, TypeError, ValueError, AttributeError):
        return Reply(problem=f"The reply is not a chat completion: {json.dumps(body):.200}")
    problem, finish = None, choice.get("finish_reason")
    # MLflow 3.17's translations drop these two reasons.
    is_blocked = body.get("stop_reason") == "refusal" or "blockReason" in (body.get("promptFeedback") or {})
    if refusal := message.get("refusal"):
        problem = f"The model refused to answer: {refusal!s:.300}"
    elif finish == "content_filter" or is_blocked:
        problem = "The model refused to answer, or its provider's content filter blocked the reply."
    elif finish in ("length", "model_length"):
        problem = (
            "The reply was cut off at the model's token limit. Raise max_tokens, or lower reasoning_effort."
        )
    elif not (text.strip() or calls):
        problem = f"The model's reply is empty (finish reason: {finish or 'none'})."
    blocks = body.get("content") if isinstance(body.get("content"), list) else None
    return Reply(text, calls, problem, read, written, any(b["type"] == "thinking" for b in blocks or ()))


def _in_openai_form(body: Mapping[str, Any]) -> Mapping[str, Any]:
    """MLflow's translations would join the thinking to the text, so it is taken out first."""
    from alignment.mlflow_internals.providers import AnthropicAdapter, GeminiAdapter, config_of

    adapter: Any
    if isinstance(body.get("content"), list):
        blocks = [block for block in body["content"] if block["type"] in ("text", "tool_use")]
        adapter, body = AnthropicAdapter, {**body, "content": blocks}
    elif body.keys() & {"candidates", "promptFeedback"}:
        [candidate, *_] = body.get("candidates") or [{}]
        parts = [part for part in candidate.get("content", {}).get("parts", ()) if not part.get("thought")]
        # A candidate with no text would be dropped, and with it the reason why it has none.
        candidates = [{**candidate, "content": {"parts": parts or [{"text": " "}]}}] if candidate else []
        adapter, body = GeminiAdapter, {**body, "candidates": candidates}
    else:
        return dict(body.get("final_result", body))  # SAP AI Core wraps it.
    return dict(adapter.model_to_chat(body, config_of("")).model_dump())


def _text_of(content: Any) -> str:
    if isinstance(content, list):  # Mistral's and Databricks' reasoning models send typed parts.
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return str(content or "")


def after_thinking(text: str) -> str:
    """Return the text that follows the model's thinking. The opening tag may have been part of the prompt."""
    _, _, start = _scan(text)
    return text[start:].strip()


def json_in(text: str, fields: Collection[str] = ("result", "rationale")) -> str:
    """Return the JSON object that is the model's answer, found after its thinking and among other words.

    Where the reply could be read in two ways it raises, since a guess might store what a model only quoted.
    """
    from alignment.mlflow_internals.judges import strip_code_blocks

    objects, broken, start = _scan(text)
    rest = text[start:].strip()
    if len(objects) == 1 and objects[0][0] == strip_code_blocks(rest):
        return objects[0][0]
    answers = [(source, found) for source, found in objects if found.keys() >= set(fields)]
    if not answers or any(text.startswith(f'"{name}"', at) for at in broken for name in fields):
        raise SamepageError(f"The reply holds no verdict in JSON: {rest!r:.200}")
    if len({repr(found.get("result", found)) for _, found in answers}) > 1:
        raise SamepageError(f"The reply holds several verdicts that differ: {rest!r:.200}")
    return answers[-1][0]


def is_misread_by_mlflow(reply: Reply, answer: str) -> bool:
    """Tell whether plain MLflow would fail on this reply, or find something other than `answer` in it."""
    from alignment.mlflow_internals.judges import strip_code_blocks

    return reply.had_thinking_block or strip_code_blocks(reply.text) != answer


def _scan(text: str) -> tuple[list[tuple[str, dict[str, Any]]], list[int], int]:
    """What follows the thinking: its JSON objects, where unreadable ones' first keys are, and its start.

    A tag inside a JSON string is skipped with its object: a judge may quote one from the trace.
    """
    objects: list[tuple[str, dict[str, Any]]] = []
    broken: list[int] = []
    start = at = 0
    while found := _OBJECT_OR_END.search(text, at):
        at = found.end()
        if found["end"]:
            objects, broken, start = [], [], at
            continue
        try:
            value, at = _DECODER.raw_decode(text, found.start())
            objects.append((text[found.start() : at], value))
        except (ValueError, RecursionError):
            broken.append(at - 1)
    if _THINKING_START.match(text, start):
        raise SamepageError(_UNFINISHED)
    return objects, broken, start
