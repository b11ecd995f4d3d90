"""A row of the table of traces, and the conditions that it can meet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from alignment.domain.consensus import consensus
from alignment.domain.digest import digest
from alignment.domain.flags import Flag, FlagKind, current_flags
from alignment.domain.label import Label, current_labels, own_answers, rater_key
from alignment.domain.records import TraceInfo, TraceRecord
from alignment.domain.scale import Scale, Value
from alignment.domain.sides import Side
from alignment.domain.verdict import JUDGE_DIGEST, JUDGE_VERSION, verdict_assessments, verdict_of
from alignment.judging.judges import JudgeState
from alignment.labeling.session_plan import TraceChoice


class Dispute(StrEnum):
    RATERS = "raters"  # They gave different answers.
    JUDGE = "judge"  # The verdict is not the label.
    DISCUSS = "discuss"  # A rater asked to discuss it.


@dataclass(frozen=True)
class SignedVerdict:
    by: str
    value: Value
    rationale: str


@dataclass(frozen=True)
class TraceAnswers:
    """What is said of one trace under one judge's name. Of the `verdicts`, the last is the one to go by."""

    labels: Sequence[Label] = ()
    consensus: Value | None = None
    verdicts: Sequence[SignedVerdict] = ()
    flags: Sequence[Flag] = ()

    @property
    def verdict(self) -> Value | None:
        return self.verdicts[-1].value if self.verdicts else None


@dataclass(frozen=True)
class TraceRow:
    """A hidden row has no `answers`, and its `trace` has no feedback either."""

    trace: TraceRecord
    side: Side
    request: str
    reply: str
    answers: Mapping[str, TraceAnswers]
    is_hidden: bool

    @property
    def trace_id(self) -> str:
        return self.trace.trace_id

    @property
    def tags(self) -> dict[str, str]:
        return {name: value for name, value in self.trace.tags.items() if not name.startswith("samepage.")}


@dataclass(frozen=True)
class TraceFilter:
    """A trace must meet every condition that is set, and those on answers under one and the same judge.

    `label` is the consensus or, with a `rater`, their own answer. `ids` names traces. `codes` names labelled
    ones by their `short_code`, so that a link can hold hundreds; they were picked by their answers.
    """

    traces: TraceChoice = field(default_factory=TraceChoice)
    app_version: str = ""
    rater: str = ""
    label: str = ""
    verdict: str = ""
    dispute: Dispute | None = None
    ids: tuple[str, ...] = ()
    codes: frozenset[str] = frozenset()

    @property
    def needs_people(self) -> bool:
        """Whether only a trace that someone has answered or flagged can match."""
        return bool(self.rater or self.label or self.dispute or self.codes)

    @property
    def reads_answers(self) -> bool:
        return self.needs_people or bool(self.verdict)

    def admits(self, trace: TraceInfo, now_ms: int) -> bool:
        """Return whether the trace meets the conditions on all but its text and answers."""
        return self.traces.admits(trace, now_ms) and self.app_version in ("", trace.app_version)

    def matches(self, answers: TraceAnswers, scale: Scale) -> bool:
        label, rater = answers.consensus, rater_key(self.rater)
        if rater:
            given: list[Label | Flag] = [*answers.labels, *answers.flags]
            if all(rater_key(each.rater) != rater for each in given):
                return False
            label = own_answers(answers.labels).get(rater)
        if self.label and (label is None or label != scale.read(self.label)):
            return False
        if self.verdict and (answers.verdict is None or answers.verdict != scale.read_verdict(self.verdict)):
            return False
        match self.dispute:
            case Dispute.RATERS:
                return len(set(own_answers(answers.labels).values())) > 1
            case Dispute.JUDGE:
                return label is not None and answers.verdict not in (None, label)
            case Dispute.DISCUSS:
                return any(
                    f.kind is FlagKind.DISCUSS and rater in ("", rater_key(f.rater)) for f in answers.flags
                )
        return True


def short_code(trace_id: str) -> str:
    return digest("code", trace_id)[:7]


def answers_on(
    trace: TraceInfo, judge: JudgeState, verdicts: Sequence[SignedVerdict] | None = None
) -> TraceAnswers:
    """Return what is said of the trace. Without `verdicts`, the one that is stored on it is used."""
    labels = current_labels(trace, judge.name, judge.scale)
    return TraceAnswers(
        labels,
        consensus(labels, judge.scale),
        _stored_verdict(trace, judge) if verdicts is None else verdicts,
        current_flags(trace, judge.name),
    )


def _stored_verdict(trace: TraceInfo, judge: JudgeState) -> list[SignedVerdict]:
    """Return the live version's verdict, else another version's or MLflow's, but never a candidate's."""
    signed = []
    if live := judge.live:
        own = verdict_assessments(trace, judge.name, by=live.definition.digest)
        signed = [(assessment, f"Version {live.number}") for assessment in own]
    for assessment in verdict_assessments(trace, judge.name):
        if number := assessment.metadata.get(JUDGE_VERSION):
            signed.append((assessment, f"Version {number}"))
        elif JUDGE_DIGEST not in assessment.metadata:
            signed.append((assessment, assessment.source_id))
    for assessment, by in signed:
        if verdict := verdict_of(assessment, judge.scale):
            return [SignedVerdict(by, verdict.value, verdict.rationale)]
    return []
