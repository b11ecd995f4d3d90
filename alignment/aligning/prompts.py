"""What a judge's prompt holds: its guidelines with their labels, and text from traces."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from alignment.aligning.alignments import Alignment, finished_records, stored_alignment
from alignment.aligning.quoted_trace_text import Quote, find_quotes
from alignment.aligning.rows import Row
from alignment.aligning.trace_text_cache import cached_in_experiment
from alignment.domain.case import Part
from alignment.domain.evidence import Evidence, Labelled
from alignment.domain.taught_traces import Taught
from alignment.judges.builtin_as_prompt import restated
from alignment.judges.definition import LEARNED_HEADING, VARIABLE, Definition, as_plain_text
from alignment.judging.drafts import find_draft
from alignment.judging.judges import JudgeOrName, JudgeState, evidence_for, find_judge, name_of
from alignment.judging.lineage import taught_to
from alignment.judging.paying_once import stream_judge_inputs
from alignment.judging.verdicts import key_of
from alignment.optimizers.case_text import parts_of
from alignment.optimizers.interface import Guideline, Shown
from alignment.optimizers.learned_text import as_stored, examples_in, guidelines_in
from alignment.stats.wording import counted
from alignment.store import registry
from alignment.store.connection import Store
from alignment.store.registry import Version


@dataclass(frozen=True)
class Prompt:
    """A candidate's, or with no `run_id` the live version's. `rows` are the taught labels, by trace id.

    An example's `trace_id` is empty where no alignment here added it.
    """

    definition: Definition
    run_id: str | None
    guidelines: tuple[Guideline, ...]
    examples: tuple[Shown, ...]
    quotes: tuple[Quote, ...]
    rows: Mapping[str, Row]

    def __repr__(self) -> str:
        guidelines = counted(len(self.guidelines), "guideline")
        return f"<Prompt of {self.definition.name!r}: {guidelines}. {self.trace_text_sentence}>"

    @property
    def holds_trace_text(self) -> bool:
        return bool(self.examples or self.quotes)

    @property
    def trace_text_sentence(self) -> str:
        counts = {"example": len(self.examples), "quotation": len(self.quotes)}
        if held := " and ".join(counted(count, noun) for noun, count in counts.items() if count):
            return f"The prompt holds trace text: {held}. It goes wherever the judge goes."
        return "No trace text was found in the prompt."

    def rows_behind(self, guideline: Guideline) -> list[Row]:
        return [self.rows[each] for each in guideline.trace_ids if each in self.rows]


def read_prompt(store: Store, name: JudgeOrName, run_id: str | None = None) -> Prompt:
    """Read what a candidate or draft, or else the live version, has learned. No model is called."""
    store, name = store.for_reading(), name_of(name)
    draft = find_draft(store, name, run_id)
    definition = draft.definition if draft else candidate_or_live(store, name, run_id)
    guidelines, examples = [each.text for each in guidelines_in(definition)], examples_in(definition)
    drafted = draft.guidelines if draft else ()
    sources = {as_stored(each.text): each.trace_ids for each in drafted if each.trace_ids}
    rows: dict[str, Row] = {}
    quotes = None
    # A guideline may have been kept through several alignments, and only the first knows its labels.
    for earlier in _made_it_first(store, definition) if definition.has_learned else ():
        if quotes is None and earlier.candidate.instructions == definition.instructions:
            quotes = earlier.quotes
        linked = {" ".join(each.text.split()): each.trace_ids for each in earlier.guidelines}
        linked |= {each.text.strip(): (each.trace_id,) for each in earlier.examples if each.trace_id}
        sources = {as_plain_text(text): ids for text, ids in linked.items() if ids} | sources
        rows = {row.trace_id: row for row in earlier.teach_rows} | rows
        if quotes is not None and sources.keys() >= {*guidelines, *examples}:
            break
    if quotes is None:
        teach = evidence_for(store, find_judge(store, name)).teach if draft else []
        read = taught_to(store, definition).trace_ids | {item.trace_id for item in teach}
        quotes = quotes_in(store, definition, read)
    return Prompt(
        definition,
        run_id,
        tuple(Guideline(text, sources.get(text, ())) for text in guidelines),
        tuple(Shown(text, sources.get(text, ("",))[0]) for text in examples),
        quotes,
        rows,
    )


def candidate_or_live(store: Store, name: str, run_id: str | None) -> Definition:
    """Return the candidate of this alignment, which must be of this judge, or else the live version."""
    if not run_id:
        return find_judge(store, name).require_live().definition
    alignment = stored_alignment(store, run_id)
    alignment.require_judge(name)
    return alignment.candidate


@cached_in_experiment
def _quotes(
    store: Store, passages: tuple[str, ...], reads: frozenset[Part], trace_ids: frozenset[str]
) -> tuple[Quote, ...]:
    judge_inputs = stream_judge_inputs(store, sorted(trace_ids), reads)
    texts = ((each.case.trace_id, "\n".join(parts_of(each, reads).values())) for each in judge_inputs)
    return find_quotes(passages, texts)


def quotes_in(store: Store, definition: Definition, trace_ids: frozenset[str]) -> tuple[Quote, ...]:
    """Find these traces' words in what was learned, outside the examples and the owner's own text."""
    if not trace_ids:
        return ()
    owners = "\n".join(
        restated(each.definition).instructions for each in untaught_versions(store, definition.name)
    )
    lines = definition.instructions.partition(LEARNED_HEADING)[0].splitlines()
    passages = [part for line in lines if line not in owners for part in VARIABLE.split(line)[::2]]
    passages += [guideline.text for guideline in guidelines_in(definition)]
    found = _quotes(store, tuple(passages), definition.reads, trace_ids)
    return tuple(quote for quote in found if quote.text not in owners)


def untaught_versions(store: Store, name: str) -> list[Version]:
    """Return those that have learned from no label, the first one first."""
    plain = (each for each in registry.versions(store, name) if not each.definition.has_learned)
    return [each for each in plain if taught_to(store, each.definition) == Taught()]


def contradictions(store: Store, name: JudgeOrName) -> list[list[Labelled]]:
    """Find the sets of teach traces that read the same to the judge, yet have different answers."""
    store = store.for_reading()
    judge = find_judge(store, name)
    return contradictions_in(judge, evidence_for(store, judge))


def contradictions_in(judge: JudgeState, evidence: Evidence) -> list[list[Labelled]]:
    alike = defaultdict(list)
    for item in evidence.teach:
        alike[key_of(judge.require_live().definition, item.trace)].append(item)
    return [items for items in alike.values() if len({item.value for item in items}) > 1]


def contradictions_sentence(found: Sequence[Sequence[Labelled]]) -> str:
    return (
        f"{sum(map(len, found)):,} teach labels contradict each other: their traces read the same to the "
        "judge, so it cannot agree with them all."
    )


def _made_it_first(store: Store, definition: Definition) -> Iterator[Alignment]:
    records = finished_records(store, definition.name)
    for record in sorted(records, key=lambda record: record.tags["candidate"] != definition.digest):
        yield stored_alignment(store, record.run_id)
