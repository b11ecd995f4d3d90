"""A trace without its text: its info and assessments, and digests of what it holds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from alignment.domain.case import Part
from alignment.domain.provenance import SECONDS, SUGGESTED
from alignment.domain.step_ids import step_id

HUMAN = "HUMAN"
LLM_JUDGE = "LLM_JUDGE"

GROUP_TAG = "samepage.group"
RECORD_TAG = "samepage.record"  # The id that an imported file gave the trace.
FIRST_ID_TAG = "samepage.copy.trace"  # The id that the trace had before a copy gave it another.
EVALUATION_TAG = "samepage.evaluation"  # The trace was made to test the app, and is not its traffic.
ANSWERED_TAG = "samepage.answered"  # Someone has answered through Samepage. Only a hint, for quick searches.
IMPORT_KEY = "samepage.import"  # A trace's tag, and a key of an assessment's metadata: which import wrote it.
LAST_TURN = "samepage.last_turn"  # In a label's metadata: the id of the last turn that its rater saw.

NOT_DOWNLOADED = (
    "The trace's spans could not be downloaded. Check that they still exist, and that this machine can read "
    "the experiment's artifact location."
)


@dataclass(frozen=True, slots=True)
class Assessment:
    """One MLflow assessment, uninterpreted. An overridden one has `valid` False and is only history."""

    id: str
    name: str
    value: Any
    source_type: str
    source_id: str
    rationale: str = ""
    time_ms: int = 0
    metadata: Mapping[str, str] = field(default_factory=dict)
    is_expectation: bool = False
    error: str | None = None
    valid: bool = True
    overrides: str | None = None
    span_id: str | None = None  # Set only where it is about one step, and not about the whole trace.
    created_ms: int = field(default=0, compare=False)  # Before `time_ms` if it was edited in place.


def reference_assessments(assessments: Sequence[Assessment]) -> list[Assessment]:
    """The expectations that count, oldest first. Raters' suggestions count only where there are no others."""
    standing = [n for n in assessments if n.is_expectation and n.valid and n.source_type == HUMAN]
    # Up to 0.2.0 a suggestion had no mark. It shows as a rater's addition to someone else's expectations.
    raters = {assessment.source_id for assessment in assessments if SECONDS in assessment.metadata}
    given = [
        assessment
        for assessment in standing
        if SUGGESTED not in assessment.metadata
        and (assessment.source_id not in raters or assessment.source_id == standing[0].source_id)
    ]
    return given or standing


def suggested_by(assessments: Sequence[Assessment]) -> set[str]:
    """The raters whose own words stand in for a reference. Others cannot be shown it and stay blind."""
    newest = {assessment.name: assessment for assessment in reference_assessments(assessments)}
    return {assessment.source_id for assessment in newest.values() if SUGGESTED in assessment.metadata}


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceInfo:
    """A trace as a search returns it, with no spans. `assessments` run from oldest to newest.

    `step_assessments` are about single steps, so they are no labels, verdicts or expectations of the trace.
    """

    trace_id: str
    time_ms: int = 0
    tags: Mapping[str, str] = field(default_factory=dict)
    conversation: str | None = None
    app_version: str | None = None
    assessments: tuple[Assessment, ...] = ()
    step_assessments: tuple[Assessment, ...] = ()

    @property
    def expectations(self) -> dict[str, Any]:
        """People's expectations, which are the ones that MLflow gives to a judge."""
        return {assessment.name: assessment.value for assessment in reference_assessments(self.assessments)}


@dataclass(frozen=True, slots=True)
class Content:
    """Digests of a trace's full parts, None for a part that it lacks. Spans never change, nor does this.

    `rendered` are the parts that a judge is given in another form than MLflow would give them, such as an
    image for its address. `converted` are those whose text is read from a provider's own format.
    `group` stands in for `inputs` in choosing the side, where the root span holds another value or none.
    `tool_spans` has the span of each tool call, and `searches` each search's with its number of passages.
    """

    inputs: str | None
    outputs: str | None
    passages: str | None = None
    reply_chars: int = 0
    has_tools: bool = False
    rendered: frozenset[Part] = frozenset()
    converted: frozenset[Part] = frozenset()
    group: str | None = None
    is_downloaded: bool = True
    tool_spans: tuple[str, ...] = ()
    searches: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceRecord(TraceInfo):
    """A trace, a step under its own id, or a conversation under its first turn's.

    Only a conversation has `turns`. A step has the `content` and the `step_assessments` of its trace.
    """

    content: Content
    turns: "tuple[TraceRecord, ...]" = ()

    def why_unreadable(self, reads: Collection[Part]) -> str | None:
        """Why a judge that `reads` these parts can give no verdict on it, or None if it can."""
        if not self.content.is_downloaded:
            return NOT_DOWNLOADED
        lacking = self.lacks(reads)
        return f"The trace has no {' and no '.join(lacking)}, which the judge reads." if lacking else None

    def lacks(self, reads: Collection[Part]) -> list[Part]:
        """The parts among `reads` that this trace does not have."""
        if not self.content.is_downloaded:
            return [part for part in Part if part in reads]
        expected = self.expectations if Part.EXPECTATIONS in reads else {}
        step = step_id(self.trace_id)
        found = dict(self.content.searches).get(step.span_id, 0) if step else 0
        present = {
            Part.REQUEST: self.content.inputs,
            Part.REPLY: self.content.outputs,
            Part.PASSAGES: self.content.passages,
            Part.TOOLS: self.content.has_tools,
            # Expected tool calls are optional, and a missing reference or guideline is named as such.
            Part.EXPECTATIONS: expected or not {Part.TOOLS, Part.REFERENCE, Part.RULES}.isdisjoint(reads),
            Part.REFERENCE: expected.get("expected_response") or expected.get("expected_facts"),
            Part.RULES: expected.get("guidelines"),
            Part.CONVERSATION: self.conversation,
            Part.EACH_TOOL: step and not step.passage and step.span_id in self.content.tool_spans,
            Part.EACH_PASSAGE: step and step.passage and step.passage <= found,
        }
        return [part for part, is_there in present.items() if part in reads and not is_there]
