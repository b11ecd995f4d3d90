"""The content of one trace, as judges and raters read it."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

_TEXT_KEYS = ("page_content", "content", "text")
_SOURCE_KEYS = ("doc_uri", "source", "url", "title")


class Part(StrEnum):
    """A part of a trace that a judge reads, and that its raters must therefore see."""

    REQUEST = "request"
    REPLY = "reply"
    PASSAGES = "passages"
    EXPECTATIONS = "expectations"
    TRACE = "trace"  # Every step, through MLflow's tools.
    CONVERSATION = "conversation"
    TOOLS = "tools"
    # With one of these, the question is asked of each such step in turn, and not of the trace.
    EACH_TOOL = "tool call"
    EACH_PASSAGE = "passage"
    # Particular expectations. They come with EXPECTATIONS, and narrow the traces that can be judged.
    REFERENCE = "reference answer"
    RULES = "guidelines"


EACH = {"tool": Part.EACH_TOOL, "passage": Part.EACH_PASSAGE}


def step_part(reads: Collection[Part]) -> Part | None:
    """Return the kind of step of which a judge is asked, or None for a judge of traces or conversations."""
    return next((part for part in EACH.values() if part in reads), None)


@dataclass(frozen=True)
class Passage:
    text: str
    source: str | None = None


def passage_of(document: Any) -> Passage:
    if not isinstance(document, dict):
        return Passage(str(document))
    text = next((document[key] for key in _TEXT_KEYS if isinstance(document.get(key), str)), None)
    metadata = document["metadata"] if isinstance(document.get("metadata"), dict) else {}
    source = next(
        (fields[key] for fields in (metadata, document) for key in _SOURCE_KEYS if fields.get(key)), None
    )
    return Passage(json.dumps(document, ensure_ascii=False) if text is None else text, source and str(source))


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Any = None
    result: Any = None
    error: str | None = None


@dataclass(frozen=True)
class Step:
    """One piece of the app's work. `depth` is 0 for the whole request, 1 for its parts, and so on."""

    name: str
    kind: str
    depth: int = 0
    inputs: Any = None
    outputs: Any = None
    error: str | None = None
    seconds: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    streamed: bool = False  # Its outputs are what a generator yielded.
    start_ns: int = field(default=0, compare=False)
    span_id: str = field(default="", compare=False)


@dataclass(frozen=True)
class Case:
    """The content of one trace. It holds no feedback, so it is safe to give to a judge or a rater.

    `inputs` and `outputs` are the root span's; either is None where the trace lacks it. Where they had to be
    found elsewhere, or joined from a stream, `stored` has the two as the root span holds them.
    `passages` is None where no search's result is known, and empty where the searches found nothing.
    `steps` has each step before its parts. `error` is set where the request as a whole failed.
    `download` gives the bytes of one of MLflow's attachments.
    The case of one step is its trace's, with its place in `tool_calls` or `passages` as `tool_at` or
    `passage_at`.
    """

    trace_id: str
    inputs: Any = None
    outputs: Any = None
    passages: tuple[Passage, ...] | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    expectations: Mapping[str, Any] = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    error: str | None = None
    stored: tuple[Any, Any] | None = field(default=None, compare=False, repr=False)
    is_downloaded: bool = field(default=True, compare=False)
    download: Callable[[str, str], bytes] | None = field(default=None, compare=False, repr=False)
    tool_at: int | None = None
    passage_at: int | None = None

    @property
    def tool_call(self) -> ToolCall | None:
        return None if self.tool_at is None else self.tool_calls[self.tool_at]

    @property
    def passage(self) -> Passage | None:
        return None if self.passage_at is None or not self.passages else self.passages[self.passage_at]

    @property
    def tools_offered(self) -> list[Any]:
        """The tools that the app's model could choose from, as they were described to it."""
        offers = (
            step.details.get("tools offered") or (isinstance(step.inputs, dict) and step.inputs.get("tools"))
            for step in self.steps
            if step.kind in ("LLM", "CHAT_MODEL")
        )
        return list(
            {str(tool): tool for offer in offers if isinstance(offer, list) for tool in offer}.values()
        )
