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
from alignment.domain.steps import all_assessments
from alignment.domain.verdict import JUDGE_VERSION
from alignment.errors import SamepageError
from alignment.files.entries import FileEntry, author_of, content_key
from alignment.files.roles import name_key
from alignment.store.assessments import assessment_id_for

_ID = re.compile(r"[\w:/.-]{20,}")


def with_history(entry: FileEntry, trace: TraceInfo, trace_ids: Mapping[str, str]) -> list[Assessment]:
    """Return an export's assessments that the trace lacks. In a copy they get ids of their own."""
    is_original = trace.trace_id == entry.case.trace_id
    ids = {
        each.id: each.id if is_original else assessment_id_for(trace.trace_id, each.id)
        for each in entry.assessments
    }
    stored = {each.id for each in all_assessments(trace)}
    # The store takes every assessment as valid until another overrides it, so that order must be kept, and
    # a replaced assessment whose successor is not in the file must be left out.
    replaced = {each.overrides for each in entry.assessments}
    by_id = {each.id: each for each in entry.assessments if each.valid or each.id in replaced}
    order = TopologicalSorter({each.id: by_id.keys() & {each.overrides} for each in by_id.values()})
    try:
        ordered = [by_id[each] for each in order.static_order()]
    except CycleError as error:
        raise SamepageError(f"{entry.place} has labels that override each other in a circle.") from error

    def moved(text: str) -> str:
        """Return the text with the new ids of the assessments and turns that it names."""
        return _ID.sub(lambda old: ids.get(old[0]) or trace_ids.get(old[0], old[0]), text)

    return [
        replace(
            assessment,
            id=ids[assessment.id],
            overrides=ids[assessment.overrides] if assessment.overrides in by_id else None,
            metadata={key: moved(text) for key, text in assessment.metadata.items()},
        )
        for assessment in ordered
        if ids[assessment.id] not in stored
    ]


def from_cells(
    given: Sequence[Assessment], trace: TraceInfo, key: str, scales: Mapping[str, Scale | None]
) -> list[Assessment]:
    """Return the answers that are new. The latest import stands, but an old file never undoes an edit."""
    history = defaultdict(list)
    for assessment in trace.assessments:
        history[author_of(assessment)].append(assessment)
    successors = {assessment.overrides: assessment for assessment in trace.assessments}
    assessments = []
    for assessment in given:
        earlier, scale = history[author_of(assessment)], scales.get(assessment.name)
        standing = next((other for other in reversed(earlier) if other.valid), None)
        last_word = standing or (successors.get(earlier[-1].id) if earlier else None)
        is_edited = last_word is None or IMPORT_KEY not in last_word.metadata
        settled = earlier if is_edited else [standing] if standing else []
        if not any(_repeats(assessment, other, scale) for other in settled + _exported_as(assessment, trace)):
            new_id = assessment_id_for(trace.trace_id, key, author_of(assessment))
            assessments.append(replace(assessment, id=new_id, overrides=standing.id if standing else None))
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
    for trace, given in rows:
        authors = set(map(author_of, given))
        for old in trace.assessments:
            is_imported = old.valid and IMPORT_KEY in old.metadata and _role(old) != "other"
            if not is_imported or author_of(old) in authors or name_key(old.source_id) not in names:
                continue
            for new in given:
                is_same_rater = rater_key(new.source_id) == rater_key(old.source_id)
                if not is_same_rater or _role(new) in (_role(old), "other"):
                    continue
                is_judges = (_role(old), _role(new)) == ("final", "verdicts")
                if is_judges or (new.name == old.name and old.metadata[IMPORT_KEY] in same_file):
                    found[author_of(old)][trace.trace_id] = old
                    if not _is_same(new.value, old.value, Scale.infer([new.value, old.value])):
                        differing.add(author_of(old))
    by_trace = defaultdict(list)
    for author in found.keys() - differing:
        for trace_id, assessment in found[author].items():
            by_trace[trace_id].append(assessment)
    return by_trace


def withdrawal(assessment: Assessment, key: str) -> Assessment:
    """Return the flag that takes an assessment back, until undoing the import removes the flag."""
    return Assessment(
        assessment_id_for(key, "withdraws", assessment.id),
        FLAG_NAME,
        FlagKind.WITHDRAWN.value,
        assessment.source_type,
        assessment.source_id,
        metadata={FLAGGED_JUDGE: assessment.name},
        overrides=assessment.id,
    )


def is_overruled(given: Sequence[Assessment], trace: TraceInfo, withdrawn: Sequence[Assessment]) -> bool:
    """Return whether a final label from an earlier import outranks labels that this file gives."""
    judges = {n.name for n in given if _role(n) == "labels"} - {n.name for n in given if _role(n) == "final"}
    imported = (each for each in trace.assessments if each.valid and IMPORT_KEY in each.metadata)
    return any(each.name in judges and _role(each) == "final" and each not in withdrawn for each in imported)


def _role(assessment: Assessment) -> str:
    kind = kind_of(assessment)
    return "final" if kind == "labels" and ADJUDICATION in assessment.metadata else kind


def _exported_as(assessment: Assessment, trace: TraceInfo) -> list[Assessment]:
    """Return what our spreadsheet may have written so: it signs a verdict "v2", and an expectation not."""
    named = [other for other in trace.assessments if other.name == assessment.name]
    if assessment.is_expectation:
        return [each for each in named if each.is_expectation and each.valid and each.source_type == HUMAN]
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
