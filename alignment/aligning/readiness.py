"""Readiness: the checklist before aligning, and rescuing labels that would be ignored."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from alignment.aligning.ignored_labels import IgnoredCause, IgnoredLabels, find_ignored_labels
from alignment.aligning.label_budget import Budget, budget_for
from alignment.aligning.sampling import Sampling, label_sampling
from alignment.domain import readiness as checks
from alignment.domain.case import step_part
from alignment.domain.evidence import Evidence
from alignment.domain.readiness import ReadinessCheck, ReadinessStatus, count_values
from alignment.domain.records import HUMAN, NOT_DOWNLOADED
from alignment.domain.scale import Value
from alignment.domain.unit_nouns import unit_noun
from alignment.judging.judges import JudgeOrName, JudgeState, evidence_for, find_judge
from alignment.judging.verdicts import stored_verdicts
from alignment.optimizers.catalog import optimizers_for
from alignment.stats.raters import ratings_of, reliability
from alignment.stats.wording import counted, raters_sentence
from alignment.store import index, registry
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.connection import Store
from alignment.store.traces import load_trace_info

COPIED_FROM = "samepage.copied_from"

# By cause: a title, where the labels are, and what to do.
_IGNORED = {
    IgnoredCause.NEAR_MISS: ("Almost the judge's name", "under “{name}”", "Copy them to the judge's name."),
    IgnoredCause.UNMATCHED: (
        "A name that no judge has",
        "under “{name}”",
        "If they answer this judge's question, copy them to its name.",
    ),
    IgnoredCause.EXPECTATION: (
        "Expectations, not feedback",
        "saved as expectations",
        "Copy them as feedback.",
    ),
    IgnoredCause.NOT_HUMAN: (
        "Not marked as a person's",
        "marked as coming from code, which is MLflow's default",
        "If people gave them, copy them as people's labels.",
    ),
    IgnoredCause.WHOLE_TRACE: ("On a whole trace", "on a whole trace and not on a step", "Label its steps."),
    IgnoredCause.OFF_SCALE: ("Off the scale", "not on the scale ({values})", "Label those traces again."),
}


@dataclass(frozen=True)
class Readiness:
    """A judge's labels with the `checks` on them, and those that are `ignored`."""

    evidence: Evidence
    checks: list[ReadinessCheck]
    ignored: list[IgnoredLabels]
    sampling: Sampling
    noun: str = "trace"

    def __repr__(self) -> str:
        return f"<Readiness of {self.evidence.question.judge!r}: {self.headline}>"

    @property
    def ready(self) -> bool:
        return all(check.status is not ReadinessStatus.BLOCKS for check in self.checks)

    @property
    def headline(self) -> str:
        if not self.ready:
            return f"Not ready to align. {self.problems[0].finding} {self.problems[0].advice}"
        teach, held_out = self.evidence.teach, self.evidence.held_out
        sides = f"{counted(len(teach), self.noun)} to teach from and {len(held_out):,} held out"
        advice = f" {counted(len(self.problems), 'thing')} would make the result better."
        return f"Ready to align, with {sides}.{advice if self.problems else ''}"

    @property
    def counts(self) -> dict[Value, int]:
        return count_values(self.evidence.labelled, self.evidence.question.scale)

    @cached_property
    def budget(self) -> Budget:
        return budget_for(self.evidence, self.sampling)

    @cached_property
    def shares(self) -> tuple[dict[Value, float], ...]:
        """The share of each answer on the teach side, and on the held-out side as it is weighted."""
        held_out, found = list(filter(self.sampling.counts, self.evidence.held_out)), []
        for side in (self.evidence.teach, held_out):
            weights, shares = self.sampling.weights(side), dict.fromkeys(self.counts, 0.0)
            for item in side:
                if item.value is not None:
                    shares[item.value] += weights[item.trace_id] / len(side)
            found.append(shares)
        return tuple(found)

    @property
    def unresolved(self) -> int:
        return len(self.evidence.unresolved)

    @property
    def problems(self) -> list[ReadinessCheck]:
        """What is not met, with what blocks first."""
        unmet = [check for check in self.checks if check.status is not ReadinessStatus.MET]
        unmet.sort(key=lambda check: check.status is not ReadinessStatus.BLOCKS)
        return [*unmet, *map(describe, self.ignored)]


def readiness(store: Store, name: JudgeOrName) -> Readiness:
    """Check whether the labels are enough to align the judge."""
    store = store.for_reading()
    judge = find_judge(store, name)
    ignored = ignored_labels_of(store, judge)  # First, since through a server it lists every trace.
    evidence = evidence_for(store, judge)
    sampling = label_sampling(store, judge.name)
    return Readiness(
        evidence, checklist(judge, evidence, sampling), ignored, sampling, unit_noun(judge.reads)
    )


def checklist(
    judge: JudgeState, evidence: Evidence, sampling: Sampling | None = None
) -> list[ReadinessCheck]:
    verdicts = stored_verdicts(judge, (item.trace for item in evidence.teach))
    noun = unit_noun(judge.reads)
    found = [
        _judge_check(judge),
        checks.teach_check(evidence, noun),
        checks.balance_check(evidence, noun),
        checks.coverage_check(evidence, verdicts, noun) if judge.live else None,
        checks.rationale_check(evidence),
        checks.held_out_check(evidence, noun),
        checks.held_out_failures_check(evidence),
        _raters_check(evidence, sampling or Sampling(), noun),
        checks.ties_check(evidence, noun),
        _unreadable_check(judge, evidence, noun),
        _download_check(evidence, noun),
    ]
    return [check for check in found if check]


def ignored_labels_of(store: Store, judge: JudgeState) -> list[IgnoredLabels]:
    traces = index.answered(store, or_assessed=judge.name)
    return find_ignored_labels(
        traces, judge.question, registry.live_versions(store).keys(), of_steps=bool(step_part(judge.reads))
    )


def copy_labels(store: Store, name: JudgeOrName, from_name: str, cause: IgnoredCause | None = None) -> int:
    """Copy ignored labels to the judge's name as people's feedback, and count them. The originals stay."""
    store = store.fresh()
    judge = find_judge(store, name)
    copied = 0
    for ignored in ignored_labels_of(store, judge):
        if ignored.name == from_name and ignored.can_be_copied and cause in (None, ignored.cause):
            for trace, assessment in ignored.found:
                label = replace(
                    assessment,
                    id=assessment_id_for(assessment.id, judge.name),
                    name=judge.name,
                    value=judge.scale.read(assessment.value),
                    source_type=HUMAN,
                    metadata={**assessment.metadata, COPIED_FROM: assessment.id},
                    is_expectation=False,
                    overrides=None,
                )
                write_assessment(store, load_trace_info(store, trace.trace_id), label)
                copied += 1
    return copied


def describe(ignored: IgnoredLabels) -> ReadinessCheck:
    labels = "1 label is" if len(ignored.found) == 1 else f"{len(ignored.found)} labels are"
    commonest = Counter(f"{assessment.value!r:.40}" for _, assessment in ignored.found).most_common(3)
    values = ", ".join(value for value, _ in commonest)
    title, finding, advice = _IGNORED[ignored.cause]
    finding = finding.format(name=ignored.name, values=values)
    return checks.check(ignored.cause, title, False, f"{labels} {finding}, and so ignored.", advice)


def _judge_check(judge: JudgeState) -> ReadinessCheck | None:
    if judge.why_skipped:
        finding, advice = f"Samepage cannot run “{judge.name}”.", judge.why_skipped
    elif judge.live is None:
        finding = f"No judge is registered as “{judge.name}”."
        advice = "Create it on the Judges screen; its labels are kept."
    elif not judge.live.definition.model:
        finding, advice = "The judge names no model.", "Choose one on the Judges screen."
    elif not optimizers_for(judge.live.definition):
        finding = "No optimizer can align this kind of judge."
        advice = "Create a judge from a question instead."
    else:
        return None
    return ReadinessCheck("judge", "A judge to align", ReadinessStatus.BLOCKS, finding, advice)


def _raters_check(evidence: Evidence, sampling: Sampling, noun: str) -> ReadinessCheck | None:
    items = evidence.labelled
    ratings = [ratings_of(item.labels) for item in items]
    found = reliability(evidence.question.scale, ratings, sampling.sample(items))
    if found.alpha is None:
        return None
    advice = "No judge can match raters who differ this much. Make the guidance clearer first."
    finding = raters_sentence(found, noun)
    return checks.check("raters", "Agreement among raters", not found.too_low, finding, advice)


def _download_check(evidence: Evidence, noun: str) -> ReadinessCheck | None:
    if not (count := sum(not item.trace.content.is_downloaded for item in evidence.unreadable)):
        return None
    finding = f"{count} of the labelled {noun}s could not be downloaded, and so are ignored."
    return checks.check("not_downloaded", "Traces that do not load", False, finding, NOT_DOWNLOADED)


def _unreadable_check(judge: JudgeState, evidence: Evidence, noun: str) -> ReadinessCheck | None:
    traces = [item.trace for item in evidence.unreadable if item.trace.content.is_downloaded]
    if not traces:
        return None
    lacking = " or ".join(sorted({part for trace in traces for part in trace.lacks(judge.reads)}))
    finding = f"{len(traces)} of the labelled {noun}s have no {lacking}, and so are ignored."
    advice = f"Record the {lacking} on them, or use a judge that does not read that."
    return ReadinessCheck("unreadable", "What the judge reads", ReadinessStatus.ADVISED, finding, advice)
