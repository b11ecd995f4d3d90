"""The columns of an exported spreadsheet, and one trace's row in it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from alignment.aligning.sampling import picked_by
from alignment.domain.case import Case
from alignment.domain.consensus import consensus
from alignment.domain.copied_version import CopiedVersion
from alignment.domain.evidence import labels_with_origins
from alignment.domain.label import ADJUDICATION, MODEL_LABELLED, current_labels, is_human_feedback, rater_key
from alignment.domain.question import Question
from alignment.domain.reader import marked, plain_text, reply_text
from alignment.domain.records import GROUP_TAG, RECORD_TAG, Assessment, TraceInfo
from alignment.domain.scale import Value
from alignment.domain.verdict import JUDGE_DIGEST, JUDGE_VERSION, TAUGHT, verdict_assessments
from alignment.files.jsonl_export import tags_of
from alignment.files.table import PICKED_ENDING, TAUGHT_ENDING, WEIGHT_ENDING
from alignment.files.tools.own_spreadsheet import BETWEEN_PASSAGES, CONTENT, RATIONALE_ENDING, TAG_START

Cells = dict[tuple[int, int, str, str], Any]  # Each key sorts its column into place, and ends with its title.


def consensus_by_judge(trace: TraceInfo, questions: Mapping[str, Question]) -> dict[str, Value | None]:
    """Return the consensus for each judge under whose name the trace has labels. None is a tie."""
    return {
        name: consensus(labels, question.scale)
        for name, question in questions.items()
        if (labels := current_labels(trace, name, question.scale))
    }


def answer_cells(
    trace: TraceInfo,
    names: Sequence[str],
    questions: Mapping[str, Question],
    versions: Sequence[CopiedVersion],
    weights: Mapping[str, float],
    failure_modes: Collection[str],
) -> Cells:
    """Return the cells that follow the trace's content: each author's newest answer, and its tags."""
    cells: Cells = {}
    agreed = consensus_by_judge(trace, questions)
    taught = {version.digest for version in versions if trace.trace_id in version.taught.trace_ids}
    for place, name in enumerate(names):
        if name in agreed:
            cells[place, 0, "", f"{name}: consensus"] = "(tie)" if agreed[name] is None else agreed[name]
            if origin := picked_by(labels_with_origins(trace, questions[name])):
                cells[place, 0, "", name + PICKED_ENDING] = origin
        if name in weights:
            cells[place, 0, "", name + WEIGHT_ENDING] = round(weights[name], 4)
        labels = [each for each in trace.assessments if each.name == name and is_human_feedback(each)]
        newest = {_author(each): each for each in (*reversed(verdict_assessments(trace, name)), *labels)}
        for (order, kind, who), answer in newest.items():
            title = f"{name}: {kind} by {who}"
            value = questions[name].scale.read(answer.value) if name in questions else None
            cells[place, order, who, title] = answer.value if value is None else value
            if answer.rationale:
                cells[place, order, who, title + RATIONALE_ENDING] = answer.rationale
            if TAUGHT in answer.metadata or answer.metadata.get(JUDGE_DIGEST) in taught:
                cells[place, order, who, title + TAUGHT_ENDING] = True
    if failure_modes:
        cells[len(names), 0, "", "failure modes"] = "\n".join(failure_modes)
    tags = {tag: value for tag, value in tags_of(trace).items() if not tag.startswith("samepage.")}
    return cells | {(len(names), 1, "", TAG_START + tag): value for tag, value in tags.items()}


def header_of(rows: Iterable[Cells]) -> list[str]:
    return [*CONTENT, *(title for *_, title in sorted({key for cells in rows for key in cells}))]


def row_of(trace: TraceInfo, case: Case, answers: Cells, header: Sequence[str]) -> list[Any]:
    content = (
        trace.trace_id,
        trace.tags.get(RECORD_TAG),
        _request_text(case.inputs),
        None if case.outputs is None else reply_text(case.outputs),
        _context(case),
        trace.expectations or None,
        trace.tags.get(GROUP_TAG),
        trace.conversation,
    )
    cells = {title: value for (*_, title), value in answers.items()}
    cells |= zip(CONTENT, content, strict=True)
    return [cells.get(title) for title in header]


def _context(case: Case) -> object:
    """Return the passages, or on a step's row the step itself."""
    if case.tool_call:
        return {key: marked(value) for key, value in asdict(case.tool_call).items() if value is not None}
    if case.passage:
        return case.passage.text
    return [] if case.passages == () else BETWEEN_PASSAGES.join(each.text for each in case.passages or ())


def _request_text(inputs: Any) -> str | None:
    if isinstance(inputs, dict) and len(inputs) == 1 and isinstance(only := next(iter(inputs.values())), str):
        return str(marked(only))
    return None if inputs is None else plain_text(inputs)


def _author(assessment: Assessment) -> tuple[int, str, str]:
    """Return the place of the answer's column, the kind of answer, and who gave it."""
    if not is_human_feedback(assessment):
        version = assessment.metadata.get(JUDGE_VERSION)
        return 1, "verdict", f"v{version}" if version else assessment.source_id
    kind = "final label" if ADJUDICATION in assessment.metadata else "label"
    by_model = "model-labelled " * (MODEL_LABELLED in assessment.metadata)
    return 2, by_model + kind, rater_key(assessment.source_id)
