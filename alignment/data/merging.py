"""Which of a file's answers are new to a stored trace, and which stored ones they replace."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from alignment.data.counting import kind_of
from alignment.domain.flags import FLAG_NAME, FLAGGED_JUDGE, FlagKind
from alignment.domain.label import ADJUDICATION, rater_key
from alignment.domain.records import HUMAN, IMPORT_KEY, Assessment, TraceInfo
from alignment.domain.scale import Scale, Value, spelling
from alignment.domain.verdict import JUDGE_VERSION
from alignment.errors import SamepageError
from alignment.files.entries import FileEntry, content_key, speaker_of
from alignment.files.roles import name_key
from alignment.store.assessments import assessment_id_for

_ID = re.compile(r"[\w:/.-]{20,}")


def with_history(entry: FileEntry, trace: TraceInfo, trace_ids: Mapping[str, str]) -> list[Assessment]:
    """Return an export's assessments that the trace lacks.

    Ids are unique across a store, so a copy has its own.
    """
    is_original = trace.trace_id == entry.case.trace_id
    ids = {
        assessment.id: assessment.id if is_original else assessment_id_for(trace.trace_id, assessment.id)
        for assessment in entry.assessments
    }
    known = {assessment.id for assessment in (*trace.assessments, *trace.step_assessments)}
    # The store takes every assessment as valid until another overrides it, so that order must be kept, and
    # a replaced assessment whose successor is not in the file must be left out.
    replaced = {assessment.overrides for assessment in entry.assessments}
    kept = {
        assessment.id: assessment
        for assessment in entry.assessments
        if assessment.valid or assessment.id in replaced
    }
    order = TopologicalSorter(
        {assessment.id: kept.keys() & {assessment.overrides} for assessment in kept.values()}
    )
    try:
        ordered = [kept[each] for each in order.static_order()]
    except CycleError as error:
        raise SamepageError(f"{entry.place} has labels that override each other in a circle.") from error

    def moved(text: str) -> str:
        """Metadata can name another assessment, or a turn of the conversation."""
        return _ID.sub(lambda old: ids.get(old[0]) or trace_ids.get(old[0], old[0]), text)

    return [
        replace(
            assessment,
            id=ids[assessment.id],
            overrides=ids[assessment.overrides] if assessment.overrides in kept else None,
            metadata={key: moved(text) for key, text in assessment.metadata.items()},
        )
        for assessment in ordered
        if ids[assessment.id] not in known
    ]


def from_cells(
    said: Sequence[Assessment], trace: TraceInfo, key: str, scales: Mapping[str, Scale | None]
) -> list[Assessment]:
    """Return the answers that are new. The latest import stands, but an old file never undoes an edit."""
    history = defaultdict(list)
    for assessment in trace.assessments:
        history[speaker_of(assessment)].append(assessment)
    successors = {assessment.overrides: assessment for assessment in trace.assessments}
    assessments = []
    for assessment in said:
        earlier, scale = history[speaker_of(assessment)], scales.get(assessment.name)
        standing = next((other for other in reversed(earlier) if other.valid), None)
        last_word = standing or (successors.get(earlier[-1].id) if earlier else None)
        is_edited = last_word is None or IMPORT_KEY not in last_word.metadata
        settled = earlier if is_edited else [standing] if standing else []
        if not any(
            _repeats(assessment, other, scale) for other in (*settled, *_exported_as(assessment, trace))
        ):
            overrides = standing.id if standing else None
            assessments.append(
                replace(
                    assessment,
                    id=assessment_id_for(trace.trace_id, key, speaker_of(assessment)),
                    overrides=overrides,
                )
            )
    return assessments


def misread(
    rows: Sequence[tuple[TraceInfo, Sequence[Assessment]]],
    columns: Collection[str],
    same_file: Collection[str],
) -> dict[str, list[Assessment]]:
    """Find, by trace id, what an earlier import stored from a column that now has another role.

    All its answers must be the same, and it must be of an import in `same_file`, or be a judge's verdicts
    that were taken for final labels.
    """
    names = set(map(name_key, columns))
    found: defaultdict[object, dict[str, Assessment]] = defaultdict(dict)
    differing = set()
    for trace, said in rows:
        speakers = set(map(speaker_of, said))
        for old in trace.assessments:
            is_imported = old.valid and IMPORT_KEY in old.metadata and _role(old) != "other"
            if not is_imported or speaker_of(old) in speakers or name_key(old.source_id) not in names:
                continue
            for new in said:
                if rater_key(new.source_id) != rater_key(old.source_id) or _role(new) in (
                    _role(old),
                    "other",
                ):
                    continue
                is_judges = (_role(old), _role(new)) == ("final", "verdicts")
                if is_judges or (new.name == old.name and old.metadata[IMPORT_KEY] in same_file):
                    found[speaker_of(old)][trace.trace_id] = old
                    if not _is_same(new.value, old.value, Scale.infer([new.value, old.value])):
                        differing.add(speaker_of(old))
    by_trace = defaultdict(list)
    for speaker in found.keys() - differing:
        for trace_id, assessment in found[speaker].items():
            by_trace[trace_id].append(assessment)
    return by_trace


def withdrawal(assessment: Assessment, key: str) -> Assessment:
    """Return the flag that takes an assessment back.

    Undoing the import removes it, which revives the assessment.
    """
    return Assessment(
        assessment_id_for(key, "withdraws", assessment.id),
        FLAG_NAME,
        FlagKind.WITHDRAWN.value,
        assessment.source_type,
        assessment.source_id,
        metadata={FLAGGED_JUDGE: assessment.name},
        overrides=assessment.id,
    )


def is_overruled(said: Sequence[Assessment], trace: TraceInfo, withdrawn: Sequence[Assessment]) -> bool:
    """Whether a final label from an earlier import outranks labels that this file gives."""
    judges = {n.name for n in said if _role(n) == "labels"} - {n.name for n in said if _role(n) == "final"}
    finals = (
        assessment
        for assessment in trace.assessments
        if assessment.valid and _role(assessment) == "final" and assessment not in withdrawn
    )
    return any(assessment.name in judges and IMPORT_KEY in assessment.metadata for assessment in finals)


def _role(assessment: Assessment) -> str:
    return (
        "final"
        if kind_of(assessment) == "labels" and ADJUDICATION in assessment.metadata
        else kind_of(assessment)
    )


def _exported_as(assessment: Assessment, trace: TraceInfo) -> list[Assessment]:
    """Our spreadsheet credits a verdict to its version, and an expectation to nobody."""
    named = [other for other in trace.assessments if other.name == assessment.name]
    if assessment.is_expectation:
        return [
            other for other in named if other.is_expectation and other.valid and other.source_type == HUMAN
        ]
    versions = (other for other in named if f"v{other.metadata.get(JUDGE_VERSION)}" == assessment.source_id)
    return list(versions) if _role(assessment) == "verdicts" else []


def _repeats(assessment: Assessment, stored: Assessment, scale: Scale | None) -> bool:
    if assessment.rationale and content_key(assessment.rationale) != content_key(stored.rationale):
        return False
    if assessment.is_expectation or not isinstance(stored.value, Value):
        return bool(content_key(assessment.value) == content_key(stored.value))
    return _is_same(assessment.value, stored.value, scale)


def _is_same(first: Value, second: Value, scale: Scale | None) -> bool:
    if scale and (value := scale.read(first)) is not None:
        return value == scale.read(second)
    return isinstance(second, Value) and spelling(first) == spelling(second)
