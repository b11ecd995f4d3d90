"""Alignments: what is stored of one, and its rows and finding on today's labels."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from alignment.aligning.finding import Basis, compare_rows, headline_of
from alignment.aligning.quoted_trace_text import Quote
from alignment.aligning.retired_labels import MOST_CANDIDATES, is_retired, off_limits, together
from alignment.aligning.rows import Row, has_model_labels, row_of
from alignment.aligning.sampling import Sampling, label_sampling
from alignment.aligning.tolerances import margin_of
from alignment.domain.case import Part
from alignment.domain.evidence import Labelled
from alignment.domain.question import Question
from alignment.domain.records import TraceRecord
from alignment.domain.sides import Side, side_of_group
from alignment.domain.taught_traces import Taught
from alignment.domain.unit_nouns import unit_noun
from alignment.errors import SamepageError
from alignment.judges.convert import StoredDefinition
from alignment.judges.definition import Definition
from alignment.judges.usage import Usage
from alignment.judging.judges import JudgeState, evidence_for
from alignment.judging.lineage import ALIGNMENT, TAUGHT_FILE
from alignment.judging.noise import measured_noise
from alignment.judging.verdicts import stored_errors, stored_verdicts
from alignment.optimizers.interface import Guideline, Rejected, Shown
from alignment.stats.alpha_spending import Z_UNCOUNTED, Look, Looks
from alignment.stats.comparison import Comparison
from alignment.stats.wording import retired_sentence
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.registry import Version
from alignment.store.runs import Record

ALIGNMENT_FILE = "alignment.json"
LATER = "later"  # The tag that names the file of verdicts asked for after the alignment finished.
_LOOKS_TAG = "looks"
_MOST_LOOKS = 200  # What a tag holds. The first sets the pace of spending, and the last ones matter most.


@dataclass(frozen=True)
class LaterRows:
    rows: dict[str, Row]


@dataclass(frozen=True)
class Alignment:
    """A candidate beside the judge that it would replace.

    `rows` are the held-out traces that both judges were asked about, ties and errors included, and `waiting`
    those labelled since. `teach_rows` are as they were taught, with the original's verdicts only.
    `rejected` guidelines and the 0-100 `scores`, by trace id, are from the optimizer's check on that side.
    `quotes` are the traces' words in the candidate, outside its `examples`. `seen` are the labelled held-out
    traces that are retired for it. With `is_retired` it has no others, so `rows` are those and claim nothing.
    """

    run_id: str
    time_ms: int
    question: Question
    optimizer: str
    original_version: int
    original: StoredDefinition
    candidate: StoredDefinition
    summary: str
    guidelines: tuple[Guideline, ...]
    teach_rows: tuple[Row, ...]
    rows: tuple[Row, ...]
    comparison: Comparison
    usage: Usage
    examples: tuple[Shown, ...] = ()
    rejected: tuple[Rejected, ...] = ()
    scores: dict[str, float] = field(default_factory=dict)
    quotes: tuple[Quote, ...] = ()
    seen: tuple[str, ...] = ()
    waiting: tuple[Row, ...] = ()
    basis: Basis = field(default=Basis(), compare=False)

    def __repr__(self) -> str:
        return f"Alignment({self.run_id!r}, judge={self.judge!r}, {self.headline!r})"

    @property
    def is_retired(self) -> bool:
        return self.basis.is_retired

    @property
    def example_ids(self) -> tuple[str, ...]:
        return tuple(example.trace_id for example in self.examples)

    @property
    def seen_sentence(self) -> str:
        return retired_sentence(len(self.seen), are_shown=self.is_retired)

    @property
    def judge(self) -> str:
        return self.question.judge

    @property
    def changed(self) -> bool:
        return self.candidate.digest != self.original.digest

    @property
    def headline(self) -> str:
        if not self.changed:
            return f"The judge was left as it was. {self.summary}"
        return headline_of(self.question.scale, self.rows, self.basis, len(self.waiting))

    @property
    def errors(self) -> list[Row]:
        return [row for row in self.rows if row.error]

    @property
    def is_model_labelled(self) -> bool:
        return has_model_labels(self.rows)

    def require_judge(self, name: str) -> None:
        if self.judge != name:
            raise SamepageError(f"Alignment {self.run_id} is of the judge '{self.judge}', not '{name}'.")


def alignment_records(store: Store, judge: str | None = None) -> list[Record]:
    """Return the alignments' runs, finished or not, the newest first."""
    return runs.find(store, ALIGNMENT, judge)


def finished_records(store: Store, judge: str | None = None) -> list[Record]:
    return [record for record in alignment_records(store, judge) if record.is_finished]


def finished_record(store: Store, run_id: str) -> Record:
    record = next((record for record in alignment_records(store) if record.run_id == run_id), None)
    if record is None:
        raise SamepageError(f"The experiment '{store.experiment_name}' has no alignment {run_id}.")
    if not record.is_finished:
        raise SamepageError(f"Alignment {run_id} did not finish. {record.tags.get('error', '')}".strip())
    return record


def stored_alignment(store: Store, run_id: str) -> Alignment:
    """Return the alignment as it was on its day. It is quick to read, but its figures are not current."""
    return runs.read(store, finished_record(store, run_id), ALIGNMENT_FILE, Alignment)


def earlier_guidelines(store: Store, name: str) -> Iterator[Guideline]:
    """Yield the guidelines of the judge's finished alignments, with the labels behind each."""
    for record in finished_records(store, name):
        yield from stored_alignment(store, record.run_id).guidelines


def load_alignment(store: Store, run_id: str) -> Alignment:
    """Return the alignment, with its rows and finding on today's labels. No model is called."""
    store = store.for_reading()
    taught = runs.read(store, finished_record(store, run_id), TAUGHT_FILE, Taught)
    return on_todays_labels(store, stored_alignment(store, run_id), taught, later_rows(store, run_id))


def later_rows(store: Store, run_id: str) -> dict[str, Row]:
    """Return by trace id the verdicts that were asked for after the alignment finished."""
    record = finished_record(store, run_id)
    return runs.read(store, record, record.tags[LATER], LaterRows).rows if LATER in record.tags else {}


def groups_measured(store: Store, name: str) -> dict[str, set[str]]:
    """Return by each changed candidate's digest the held-out groups that it was run on."""
    found: dict[str, set[str]] = {}
    for record in finished_records(store, name):
        if record.tags["candidate"] != record.tags["original"]:
            rows = (*stored_alignment(store, record.run_id).rows, *later_rows(store, record.run_id).values())
            groups = (row.group for row in rows if side_of_group(row.group) is Side.HELD_OUT)
            found.setdefault(record.tags["candidate"], set()).update(groups)
    return found


def used_up_groups(store: Store, candidate: Definition) -> frozenset[str]:
    """Return the held-out groups that have tested `MOST_CANDIDATES` others, so cannot test this one."""
    measured = groups_measured(store, candidate.name)
    own = measured.pop(candidate.digest, set())
    uses = Counter(group for groups in measured.values() for group in groups)
    return frozenset(group for group, count in uses.items() if count >= MOST_CANDIDATES) - own


def on_todays_labels(
    store: Store, alignment: Alignment, taught: Taught, later: Mapping[str, Row]
) -> Alignment:
    """Join today's held-out labels to the verdicts of both judges, whether in the run or on the traces."""
    question, both = alignment.question, (alignment.original, alignment.candidate)
    judges = [JudgeState(question, Version(0, definition)) for definition in both]
    labelled = evidence_for(store, judges[0]).labelled
    traces = [item.trace for item in labelled]
    taught = _all_off_limits(store, alignment, taught, traces)
    held_out = [item for item in labelled if item.side is Side.HELD_OUT]
    before, after = (stored_verdicts(judge, (item.trace for item in held_out)) for judge in judges)
    refused = stored_errors(judges[1], traces) | stored_errors(judges[0], traces)
    asked = {row.trace_id: row for row in alignment.rows} | dict(later)

    def current(item: Labelled) -> Row:
        row = row_of(item, before.get(item.trace_id), after.get(item.trace_id), None, question)
        if (then := asked.get(item.trace_id)) and _reads_the_same(alignment.original, then, row):
            original, aligned = then.original or row.original, then.aligned or row.aligned
            row = replace(row, original=original, aligned=aligned, error=then.error)
        if row.original and row.aligned:
            return replace(row, error=None)
        error = item.trace.why_unreadable(judges[0].reads) or row.error or refused.get(item.trace_id)
        return replace(row, error=error)

    retired = [item for item in held_out if is_retired(taught, item.trace)]
    digests = [each.digest for each in both]
    sampling = label_sampling(store, alignment.judge, [item.trace_id for item in retired], digests)
    fresh = [current(item) for item in held_out if not taught.covers(item.trace) and sampling.counts(item)]
    rows = tuple(filter(_was_asked, fresh))
    falls_back = bool(retired) and not any(r.original and r.aligned and r.value is not None for r in rows)
    if falls_back:
        sampling = label_sampling(store, alignment.judge)
        rows = tuple(filter(_was_asked, map(current, filter(sampling.counts, retired))))
    used_up = used_up_groups(store, alignment.candidate)
    noise, looks = measured_noise(store, alignment.judge, *digests), _looks_at(store, alignment, rows)
    margin, noun = margin_of(store, alignment.judge), unit_noun(alignment.original.reads)
    basis = Basis(
        noise=noise, is_retired=falls_back, sampling=sampling, looks=looks, margin=margin, noun=noun
    )
    return replace(
        alignment,
        rows=rows,
        comparison=compare_rows(question.scale, rows, basis),
        seen=tuple(item.trace_id for item in retired),
        waiting=tuple(row for row in fresh if not _was_asked(row) and row.group not in used_up),
        basis=basis,
    )


def off_limits_to(store: Store, alignment: Alignment, judge: JudgeState) -> tuple[Taught, Sampling]:
    """Return what cannot test a finished alignment, and how the labels that can were drawn."""
    taught = runs.read(store, finished_record(store, alignment.run_id), TAUGHT_FILE, Taught)
    digests = alignment.original.digest, alignment.candidate.digest
    traces = [item.trace for item in evidence_for(store, judge).labelled]
    sampling = label_sampling(store, alignment.judge, alignment.seen, digests)
    return _all_off_limits(store, alignment, taught, traces), sampling


def _all_off_limits(
    store: Store, alignment: Alignment, taught: Taught, traces: Sequence[TraceRecord]
) -> Taught:
    # A new candidate's own part is in `taught`: its run has not finished, so nothing else knows of it yet.
    is_stored = any(record.run_id == alignment.run_id for record in finished_records(store))
    both = alignment.original, alignment.candidate
    return together(taught, *(off_limits(store, each, traces) for each in both[: 1 + is_stored]))


def candidates_on(store: Store, name: str, rows: Iterable[Row]) -> list[str]:
    """Return the digests of the candidates that were run on any of these rows' groups, the oldest first."""
    groups, measured = {row.group for row in rows}, groups_measured(store, name)
    made = dict.fromkeys(record.tags["candidate"] for record in reversed(finished_records(store, name)))
    return [digest for digest in made if not groups.isdisjoint(measured.get(digest, ()))]


def looks_paid_for(
    store: Store, name: str, digests: Sequence[str | None], rows: Sequence[Row]
) -> Looks | None:
    """Return the looks of an alignment of these two judges on these very rows, so that findings agree."""
    for record in finished_records(store, name):
        if [record.tags["original"], record.tags["candidate"]] == list(digests):
            found = load_alignment(store, record.run_id)
            is_same = {row.trace_id for row in found.rows} == {row.trace_id for row in rows}
            return found.basis.looks if is_same else None
    return None


def _looks_at(store: Store, alignment: Alignment, rows: Sequence[Row]) -> Looks:
    """The looks in every run that gave this candidate, and its place among those on these rows."""
    digest, taken = alignment.candidate.digest, []
    for record in reversed(finished_records(store, alignment.judge)):
        if record.tags["candidate"] == digest:
            stored = stored_alignment(store, record.run_id)
            first, gain = stored.comparison.look, stored.comparison.kappa_gain
            if gain and not first:  # An earlier release stored only the interval.
                first = Look(stored.comparison.aligned.n, (gain.high - gain.low) / (2 * Z_UNCOUNTED))
            taken += [*([first] if first and not stored.is_retired else []), *looks_in(record)]
    earlier = takewhile(lambda other: other != digest, candidates_on(store, alignment.judge, rows))
    return Looks(tuple(taken), 1 + len(list(earlier)))


def _was_asked(row: Row) -> bool:
    return bool(row.error or (row.original and row.aligned))


def _reads_the_same(definition: Definition, then: Row, now: Row) -> bool:
    """A verdict lapses when what the judge read changes."""
    return then.inputs in (None, now.inputs) and (
        Part.EXPECTATIONS not in definition.reads or then.expectations == now.expectations
    )


def is_between(alignment: Alignment, live: Version) -> bool:
    """Tell whether the live version is this alignment's original or its candidate."""
    return live.definition.digest in (alignment.original.digest, alignment.candidate.digest)


def looks_in(record: Record) -> list[Look]:
    return [Look(*each) for each in json.loads(record.tags.get(_LOOKS_TAG, "[]"))]


def record_look(store: Store, record: Record, look: Look | None) -> None:
    """Keep this look with the alignment's run, unless it was on no more labels than the last."""
    taken: Sequence[Look] = looks_in(record)
    if look and not (taken and look.n <= taken[-1].n):
        looks = [*taken[:1], *taken[1:][2 - _MOST_LOOKS :], look]
        text = json.dumps([(each.n, round(each.error, 6)) for each in looks])
        runs.update(store, record, {_LOOKS_TAG: text})
