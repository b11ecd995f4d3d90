"""What a request or a reply is read as: turns and named fields."""

from dataclasses import dataclass, field
from typing import Any

USER, ASSISTANT, SYSTEM, TOOL, REASONING = "user", "assistant", "system", "tool", "reasoning"
HOSTED = "hosted_tool"  # A search or other tool that the model's provider ran itself.

ROLES = {
    **dict.fromkeys(["user", "human", "humanmessagechunk"], USER),
    **dict.fromkeys(["assistant", "ai", "aimessagechunk"], ASSISTANT),
    **dict.fromkeys(["system", "developer"], SYSTEM),
    **dict.fromkeys(["tool", "function"], TOOL),
}

# These count as settings only beside messages: in a plain record, `temperature` may be a patient's.
SETTINGS = frozenset(
    """additional_kwargs background call_id completed_at created created_at encrypted_content
    finish_reason frequency_penalty generation_info id include index llm_output logprobs
    max_completion_tokens max_output_tokens max_tokens model n object parallel_tool_calls
    presence_penalty previous_response_id reasoning_effort response_format response_metadata role run
    seed service_tier signature stop stop_reason stop_sequence store stream stream_options
    system_fingerprint temperature tool_call_id tool_choice tool_use_id tools top_k top_logprobs top_p
    truncation type usage usage_metadata cache_control""".split()  # noqa: SIM905
)
FOLDED = "samepage.settings"  # Under this key, a converted record has further settings.


@dataclass(frozen=True)
class Field:
    """A named value. The value may itself be read."""

    name: str
    value: Any


@dataclass(frozen=True)
class Turn:
    """A message, or one use of a tool.

    A turn that `calls` a tool has its arguments as `content`, and a TOOL turn has the result;
    `call_id` pairs the two. `role` is None for bare text. A message of several parts gives a turn for each,
    and all but the first are `continued`.
    """

    role: str | None
    content: Any = ""
    name: str | None = None
    calls: str | None = None
    call_id: str | None = None
    failed: bool = False
    continued: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class ParsedContent:
    """A value as its `items` of content, in order, and its `settings`: ids, model options, token counts."""

    items: list[Turn | Field] = field(default_factory=list)
    settings: list[Field] = field(default_factory=list)


def is_working(turn: Turn) -> bool:
    """Return whether a turn is the app's own work, which its user did not see."""
    return turn.calls is not None or turn.role in (TOOL, REASONING, HOSTED)


def starts_question(item: Turn | Field) -> bool:
    return isinstance(item, Turn) and item.role == USER and not item.continued


def speaker(turn: Turn) -> str:
    if turn.calls is not None:
        return f"Tool call ({turn.calls})"
    role = turn.role or ""
    titles = {SYSTEM: "Instructions", TOOL: "Tool error" if turn.failed else "Tool result", HOSTED: "Tool"}
    title = titles.get(role) or role[:1].upper() + role[1:]
    return f"{title} ({turn.name})" if turn.name else title
