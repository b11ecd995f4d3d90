"""Where each judge stands in the loop, and its one next step."""

from dataclasses import dataclass

from alignment.errors import SamepageError
from alignment.labels.evidence import Evidence
from alignment.labels.readiness import GOOD_TEACH, MIN_TEACH
from alignment.stats.agreement import Agreement
from alignment.stats.comparison import Finding
from alignment.stats.wording import answer_and_evidence, counted
from alignment.store import registry
from alignment.store.connection import Store
from alignment.workflows.jobs import find_job
from alignment.workflows.judging.judges import JudgeState, evidence_for, find_judge, judge_names
from alignment.workflows.teaching.adopting import last_decision, why_not_adoptable
from alignment.workflows.teaching.aligning import job_key
from alignment.workflows.teaching.alignments import (
    Alignment,
    alignment_records,
    finished_record,
    load_alignment,
)

LABELS_WORTH_ALIGNING_AGAIN = 20


@dataclass(frozen=True)
class Step:
    screen: str
    title: str


@dataclass(frozen=True)
class Standing:
    """`agreement` is the live version's, from the last alignment that measured it."""

    name: str
    version: int | None
    summary: str
    next_step: Step
    question: str = ""
    labelled: int = 0
    is_model_labelled: bool = False
    agreement: Agreement | None = None

    @property
    def version_text(self) -> str:
        return f"version {self.version}" if self.version else "not registered"


def standings(store: Store) -> list[Standing]:
    return [standing(store, name) for name in judge_names(store)]


def standing(store: Store, name: str) -> Standing:
    try:
        judge = find_judge(store, name)
    except SamepageError as error:
        live = registry.live_versions(store).get(name)
        return Standing(name, live.number if live else None, str(error), Step("judges", "Give it a scale"))
    evidence = evidence_for(store, judge)
    finished = [record for record in alignment_records(store, name) if record.is_finished]
    last = load_alignment(store, finished[0].run_id) if finished else None
    summary, step = _next_step(store, judge, evidence, last)
    version = judge.live.number if judge.live else None
    counts = len(evidence.labelled), evidence.is_model_labelled
    return Standing(name, version, summary, step, judge.question.text, *counts, _measured(judge, last))


def _next_step(
    store: Store, judge: JudgeState, evidence: Evidence, last: Alignment | None
) -> tuple[str, Step]:
    teach, label = len(evidence.teach), Step("label", "Label traces")
    if judge.live is None:
        return "It has labels, but no judge of this name is registered.", Step("judges", "Create the judge")
    if (job := find_job(job_key(store, judge.name))) and job.is_running:
        return "It is being aligned now.", Step("align", "Watch the alignment")
    if last is None or _measured(judge, last) is None:
        if teach < MIN_TEACH:
            return f"It needs about {2 * (MIN_TEACH - teach)} more labels before it can be aligned.", label
        if teach < GOOD_TEACH:
            return "It can be aligned now, though more labels would help.", Step(
                "readiness", "Check readiness"
            )
        return "It has enough labels, and this version has not been measured.", Step(
            "align", "Align the judge"
        )
    is_live = last.changed and last.candidate.digest == judge.live.definition.digest
    if (
        not is_live
        and last.comparison.finding is not Finding.WORSE
        and not why_not_adoptable(last, judge.live)
        and not last_decision(finished_record(store, last.run_id))
    ):
        return answer_and_evidence(last.headline)[0], Step("agreement", "Review and decide")
    if (new := teach - len(last.teach_rows)) >= LABELS_WORTH_ALIGNING_AGAIN:
        return f"It has {counted(new, 'new teach label')} since it was last aligned.", Step(
            "align", "Align again"
        )
    return (
        "The aligned judge is live. New labels keep its figures current." if is_live else last.headline,
        label,
    )


def _measured(judge: JudgeState, last: Alignment | None) -> Agreement | None:
    if judge.live is None or last is None:
        return None
    measured = {
        last.candidate.digest: last.comparison.aligned,
        last.original.digest: last.comparison.original,
    }
    return measured.get(judge.live.definition.digest)
