"""What a review rests on: labels and verdicts side by side. Every figure follows from this alone."""

from dataclasses import dataclass, replace

from alignment.aligning.alignments import candidates_on, later_rows, load_alignment, looks_paid_for
from alignment.aligning.finding import Basis
from alignment.aligning.rows import Row, row_of
from alignment.aligning.sampling import label_sampling, was_chosen_to_teach
from alignment.aligning.tolerances import margin_of, tolerable_rate
from alignment.domain.evidence import Evidence, Labelled
from alignment.domain.question import Question
from alignment.domain.unit_nouns import unit_noun
from alignment.errors import Cancelled, SamepageError
from alignment.judges.usage import Cap, CapReached, Meter
from alignment.judging.judges import JudgeState, evidence_for
from alignment.judging.noise import measured_noise
from alignment.judging.scoring import score_traces
from alignment.judging.verdicts import stored_errors
from alignment.labeling.pace import pace
from alignment.progress import Progress
from alignment.review.verdict_sources import Source, default_source, find_sources, named_source, unfair_to_any
from alignment.stats.wording import retired_sentence
from alignment.store.connection import Store

ORIGINAL, ALIGNED = "Original", "Aligned"


@dataclass(frozen=True)
class Review(Basis):
    """Labels beside the verdicts of no judge, one, or two. A lone judge's verdict is `Row.aligned`.

    `rows` count in the figures, on today's labels; `uncounted` were taught or chosen to teach. With
    `is_retired` there is nothing else, so `rows` are the retired ones and claim nothing.
    `newer` labels wait for verdicts.
    `candidates` were tried on the draw of the alignment `run_id`. `remarks` say what stands in for what.
    """

    question: Question
    names: tuple[str, ...]
    rows: tuple[Row, ...]
    uncounted: tuple[Row, ...] = ()
    tolerable: float | None = None
    seconds_a_trace: float | None = None
    source: str | None = None
    other_sources: tuple[str, ...] = ()
    run_id: str | None = None
    newer: tuple[Row, ...] = ()
    candidates: int = 0
    remarks: tuple[str, ...] = ()
    picked: int = 0  # Labels that do not count, since a verdict or a person chose their traces.

    @property
    def is_paired(self) -> bool:
        return len(self.names) == 2

    @property
    def subject(self) -> str:
        """The later judge, at the start of a sentence."""
        return "The aligned judge" if self.run_id and self.is_paired else self.names[-1]


def review_alignment(store: Store, judge: JudgeState, run_id: str) -> Review:
    """Set the original beside the candidate, on today's held-out labels."""
    alignment = load_alignment(store, run_id)
    alignment.require_judge(judge.name)
    evidence = evidence_for(store, replace(judge, question=alignment.question))
    asked = {row.trace_id: row for row in alignment.teach_rows} | later_rows(store, run_id)
    taught = {row.trace_id for row in alignment.teach_rows}
    review = Review(
        alignment.question,
        (ORIGINAL, ALIGNED),
        alignment.rows,
        uncounted=tuple(
            row_of(item, (row := asked[item.trace_id]).original, row.aligned, row.error)
            for item in evidence.labelled
            if item.trace_id in taught
        ),
        **vars(alignment.basis),
        run_id=run_id,
        newer=alignment.waiting,
        candidates=len({alignment.candidate.digest, *candidates_on(store, judge.name, alignment.rows)}),
        remarks=(alignment.seen_sentence,) if alignment.seen else (),
    )
    if not alignment.changed:
        rows, uncounted = (
            tuple(replace(row, original=None, aligned=row.original) for row in side)
            for side in (review.rows, review.uncounted)
        )
        names, remarks = (f"Version {alignment.original_version}",), (alignment.headline, *review.remarks)
        review = replace(review, names=names, rows=rows, uncounted=uncounted, remarks=remarks)
    return _completed(store, review, evidence)


def review_verdicts(
    store: Store, judge: JudgeState, source: str | None = None, against: str | None = None
) -> Review:
    """Set stored verdicts beside every label that may measure them. No model is called.

    `against` names an earlier source to compare with, on the traces that are fair to both.
    """
    evidence = evidence_for(store, judge)
    sources = labelled_sources(store, judge, evidence)
    chosen = named_source(sources, source) if source else default_source(sources)
    earlier = named_source(sources, against) if against else None
    if earlier and earlier is chosen:
        raise SamepageError(f"'{against}' would be compared with itself. Name two different sources.")
    judges = [each for each in (earlier, chosen) if each]
    unfair, retired = unfair_to_any(judges)
    refused = stored_errors(judge, (item.trace for item in evidence.labelled))

    def row(item: Labelled) -> Row:
        before, after = (each.verdicts.get(item.trace_id) if each else None for each in (earlier, chosen))
        error = None
        if chosen and chosen.is_live and not after:
            error = item.trace.why_unreadable(judge.reads) or refused.get(item.trace_id)
        return row_of(item, before, after, error, judge.question)

    every = [row(item) for item in evidence.labelled]
    taught, digests = unfair - retired, [each.digest for each in judges]
    sampling = label_sampling(store, judge.name, retired, digests)
    rows = tuple(each for each in every if each.trace_id not in unfair and sampling.counts(each))
    newer: tuple[Row, ...] = ()
    is_retired = bool(retired) and not any(each.aligned and each.value is not None for each in rows)
    if is_retired:
        sampling = label_sampling(store, judge.name)
        newer = rows
        rows = tuple(each for each in every if each.trace_id in retired and sampling.counts(each))
    remarks = [retired_sentence(len(retired), are_shown=is_retired)] if retired else []
    if judge.live and chosen and not (source or chosen.is_live):
        remarks.append(
            f"Version {judge.live.number} has no verdicts yet. These were recorded by {chosen.name}."
        )
    review = Review(
        judge.question,
        tuple(each.title for each in judges),
        rows,
        uncounted=tuple(each for each in every if each.trace_id in taught or was_chosen_to_teach(each)),
        newer=newer,
        is_retired=is_retired,
        sampling=sampling,
        looks=looks_paid_for(store, judge.name, digests, rows),
        margin=margin_of(store, judge.name),
        noun=unit_noun(judge.reads),
        noise=measured_noise(store, judge.name, *(each.digest for each in judges if each.digest)),
        source=chosen.name if chosen else None,
        other_sources=tuple(each.name for each in sources if each.verdicts and each not in judges),
        remarks=tuple(remarks),
    )
    return _completed(store, review, evidence)


def with_gaps_scored(
    store: Store, judge: JudgeState, review: Review, against: str | None, cap: Cap, progress: Progress
) -> Review:
    """Run the live version, if it is under review, where it has no verdict. Stored ones outlast a failure."""
    live = f"v{judge.live.number}" if judge.live else None
    if against:
        against = named_source(labelled_sources(store, judge, evidence_for(store, judge)), against).name
    lacking = {
        row.trace_id
        for row in (*review.rows, *review.newer)
        if (review.source == live and not row.aligned) or (against == live and not row.original)
    }
    if not (live and lacking):
        return review
    traces = [item.trace for item in evidence_for(store, judge).labelled if item.trace_id in lacking]
    cap.require_prices([judge.require_live().definition.model])
    try:
        with Meter(cap).running():
            failure = next(iter(score_traces(store, judge, traces, progress).errors.values()), None)
    except (Cancelled, CapReached):
        raise
    except SamepageError as error:
        failure = str(error)
    review = review_verdicts(store, judge, review.source, against)
    if failure and not any(row.aligned for row in review.rows):
        raise SamepageError(f"'{judge.name}' has no stored verdicts, and could not be run. {failure}")
    remarks = (*review.remarks, f"Not every trace could be scored. {failure}") if failure else review.remarks
    return replace(review, remarks=remarks)


def labelled_sources(store: Store, judge: JudgeState, evidence: Evidence) -> list[Source]:
    return find_sources(store, judge, [item.trace for item in evidence.labelled])


def _completed(store: Store, review: Review, evidence: Evidence) -> Review:
    tolerable = tolerable_rate(store, review.question.judge)
    every = label_sampling(store, review.question.judge)
    picked = sum(not (every.counts(item) or was_chosen_to_teach(item)) for item in evidence.labelled)
    return replace(review, tolerable=tolerable, seconds_a_trace=pace(evidence.labelled), picked=picked)
