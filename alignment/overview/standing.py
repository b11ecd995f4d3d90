"""Where each judge stands in the loop, and its one next step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from alignment.aligning.aligning import job_key
from alignment.aligning.alignments import Alignment, load_alignment, stored_alignment
from alignment.domain.evidence import Evidence
from alignment.domain.readiness import GOOD_TEACH, MIN_TEACH
from alignment.domain.unit_nouns import unit_noun
from alignment.errors import SamepageError
from alignment.jobs import find_job
from alignment.judge_management.archive import active_names
from alignment.judging.judges import JudgeState, evidence_for, find_judge
from alignment.review.adopting import last_decision
from alignment.review.caveats import bounds_sentence
from alignment.review.current_alignment import alignments_of_live, waiting_candidates
from alignment.review.figures import Figures, figures_of
from alignment.review.minutes import Act
from alignment.review.review import Review, review_verdicts
from alignment.review.settling_lists import open_list
from alignment.stats.agreement import Agreement
from alignment.stats.comparison import Finding
from alignment.stats.settling import is_too_small
from alignment.stats.wording import answer_and_evidence, counted, waiting_sentence
from alignment.store import registry
from alignment.store.connection import Store
from alignment.store.registry import Version
from alignment.store.runs import Record

LABELS_WORTH_ALIGNING_AGAIN = 20


@dataclass(frozen=True)
class NextStep:
    """A link to a screen. `query` makes it open on what the summary speaks of."""

    screen: str
    title: str
    query: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Standing:
    """Where a judge stands today.

    `agreement` is the live version's, as `samepage agreement` gives it from stored verdicts. `doubt` says why
    that figure cannot be taken as it stands, and `missing` counts the labelled traces that it leaves out.
    """

    name: str
    version: int | None
    summary: str
    next_step: NextStep
    question: str = ""
    labelled: int = 0
    is_model_labelled: bool = False
    agreement: Agreement | None = None
    doubt: str | None = None
    missing: int = 0

    def __repr__(self) -> str:
        return f"<Standing of {self.name}, {self.version_text}: {self.summary} Next: {self.next_step.title}>"

    @property
    def version_text(self) -> str:
        return f"version {self.version}" if self.version else "not registered"


def standings(store: Store) -> list[Standing]:
    """Return where each judge stands, apart from those that are archived."""
    store = store.for_reading()
    return [standing(store, name) for name in active_names(store)]


def standing(store: Store, name: str) -> Standing:
    """Return where one judge stands. One with no scale gets that as its next step."""
    try:
        judge = find_judge(store, name)
    except SamepageError as error:
        found_live = registry.live_versions(store).get(name)
        return Standing(
            name, found_live.number if found_live else None, str(error), NextStep("judges", "Give it a scale")
        )
    evidence = evidence_for(store, judge)
    live = _live_figures(store, judge, evidence)
    summary, step = _next_step(store, judge, evidence, live)
    version = judge.live.number if judge.live else None
    found = Standing(
        name, version, summary, step, judge.question.text, len(evidence.labelled), evidence.is_model_labelled
    )
    if live is None:
        return found
    doubt = live.doubt and f"{live.doubt[0].upper()}{live.doubt[1:]}.{bounds_sentence(live)}"
    return replace(found, agreement=live.judges[0], doubt=doubt, missing=live.missing)


def _live_figures(store: Store, judge: JudgeState, evidence: Evidence) -> Figures | None:
    """Return the live version's figures, or None until it has a verdict on a label that may measure it."""
    if not (judge.live and evidence.labelled):
        return None
    review = review_verdicts(store, judge)
    is_live = (review.source or "").partition(" ")[0] == f"v{judge.live.number}"
    return figures if is_live and (figures := figures_of(review)).counted else None


def _next_step(
    store: Store, judge: JudgeState, evidence: Evidence, live: Figures | None
) -> tuple[str, NextStep]:
    teach, nouns = len(evidence.teach), f"{unit_noun(judge.reads)}s"
    label = NextStep("label", f"Label {nouns}")
    if judge.live is None:
        summary = "It has labels, but no judge of this name is registered."
        return summary, NextStep("judges", "Create the judge")
    if (job := find_job(job_key(store, judge.name))) and job.is_running:
        return "It is being aligned now.", NextStep("align", "Watch the alignment")
    if sent := open_list(store, judge):
        query = {"run": sent.run_id}
        if sent.left:
            return f"It is being settled: {sent.left:,} of {sent.size:,} {nouns} are left to label.", label
        summary = "The experts have labelled the list that should settle it."
        return summary, NextStep("agreement", "See the result", query)
    for waiting in waiting_candidates(store, judge):
        if waiting.comparison.finding is not Finding.WORSE:
            summary = answer_and_evidence(waiting.headline)[0] + waiting_sentence(len(waiting.waiting))
            is_open = waiting.is_retired or (
                waiting.comparison.more_labels and not is_too_small(waiting.comparison.kappa_gain)
            )
            title = "Review and settle it" if is_open else "Review and decide"
            return summary, NextStep("agreement", title, {"run": waiting.run_id})
    if not (records := alignments_of_live(store, judge)):
        if teach < MIN_TEACH:
            return f"It needs about {2 * (MIN_TEACH - teach)} more labels before it can be aligned.", label
        if teach < GOOD_TEACH:
            summary = "It can be aligned now, though more labels would help."
            return summary, NextStep("readiness", "Check readiness")
        summary = "It has enough labels, and this version has not been aligned."
        return summary, NextStep("align", "Align the judge")
    last, review = stored_alignment(store, records[0].run_id), live and live.review
    if review and (unscored := _unscored(review, last)):
        summary = f"Version {judge.live.number} has no verdict on {counted(unscored, 'newer label')}."
        return summary, NextStep("agreement", "Score the new labels", {"source": review.source or ""})
    if review and review.is_retired:
        return "The live version needs fresh held-out labels to be tested on.", label
    if (new := teach - len(last.teach_rows)) >= LABELS_WORTH_ALIGNING_AGAIN:
        summary = f"It has {counted(new, 'new teach label')} since it was last aligned."
        return summary, NextStep("align", "Align again")
    return _last_outcome(store, judge.live, records), label


def _unscored(review: Review, last: Alignment) -> int:
    """Count the labels that have come since the alignment, and lack a verdict that the judge could give."""
    asked = {row.trace_id for row in (*last.rows, *last.teach_rows)}
    return sum(
        not (row.aligned or row.error or row.trace_id in asked)
        and row.value is not None
        and max(label.time_ms for label in row.labels) > last.time_ms
        for row in (*review.rows, *review.newer)
    )


def _last_outcome(store: Store, live: Version, records: Sequence[Record]) -> str:
    """Return what came of aligning, where no candidate is worth a decision."""
    if any(r.tags["candidate"] == live.definition.digest != r.tags["original"] for r in records):
        return "The aligned judge is live."
    if decision := last_decision(records[0]):
        if decision.act is Act.REJECT:
            return f"The candidate was rejected, so version {live.number} stays live."
        if decision.act in (Act.ADOPT, Act.ROLL_BACK):
            return f"The aligned judge was rolled back. Version {live.number} is the earlier judge again."
    last = load_alignment(store, records[0].run_id)
    if last.changed and last.comparison.finding is not Finding.WORSE:
        return f"The aligned judge is not live. Version {live.number} is the judge that it started from."
    return answer_and_evidence(last.headline)[0]
