"""Exporting traces with their labels, consensus and verdicts."""

import io
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import IO, Any

from mlflow.entities import Trace

from alignment.aligning.retired_labels import off_limits, retire_draw
from alignment.aligning.sampling import dump_pools, label_sampling, picked_by
from alignment.domain.case import Case, Part, step_part
from alignment.domain.consensus import consensus
from alignment.domain.copied_version import CopiedVersion
from alignment.domain.evidence import labels_with_origins
from alignment.domain.flags import FLAG_NAME
from alignment.domain.label import ADJUDICATION, MODEL_LABELLED, current_labels, is_human_feedback, rater_key
from alignment.domain.question import Question
from alignment.domain.reader import marked, plain_text, reply_text
from alignment.domain.records import GROUP_TAG, RECORD_TAG, Assessment, TraceInfo
from alignment.domain.scale import Value
from alignment.domain.steps import as_traces
from alignment.domain.verdict import JUDGE_DIGEST, JUDGE_VERSION, TAUGHT, verdict_assessments
from alignment.errors import SamepageError
from alignment.files import archive
from alignment.files.spreadsheets import write_csv, write_excel
from alignment.files.table import PICKED_ENDING, TAUGHT_ENDING, WEIGHT_ENDING
from alignment.files.tools.own_spreadsheet import BETWEEN_PASSAGES, CONTENT, RATIONALE_ENDING, TAG_START
from alignment.judging.judges import JudgeOrName, evidence_for, find_judge, name_of, settled_scale
from alignment.progress import Progress, silent
from alignment.review.verdict_sources import find_sources
from alignment.stats.wording import counted
from alignment.store import imports, index, registry
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units
from alignment.store.spans import recorded_spans
from alignment.store.trace_files import download_attachments
from alignment.store.traces import list_turns, load_traces

FORMATS = {"xlsx": "Excel", "csv": "CSV", "jsonl": "JSON Lines"}

Cells = dict[tuple[int, int, str, str], Any]

_BATCH = 500


@dataclass(frozen=True)
class ExportedTraces:
    """`without_spans` and `without_attachments` name the traces of which these could not be downloaded."""

    path: Path
    traces: int
    without_spans: list[str] = field(default_factory=list)
    without_attachments: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        lacking = {"text": self.without_spans, "attachments": self.without_attachments}
        remarks = (
            f"The {what} of {counted(len(ids), 'trace')} could not be downloaded, such as {ids[0]}."
            for what, ids in lacking.items()
            if ids
        )
        return " ".join([f"Wrote {counted(self.traces, 'trace')} to {self.path}.", *remarks])


def export(
    store: Store, path: str | PathLike[str], judge: JudgeOrName | None = None, progress: Progress = silent
) -> ExportedTraces:
    """Write a .csv, .xlsx or .jsonl file: every trace, or only those with answers under `judge`."""
    path = Path(path)
    if path.suffix.lower().removeprefix(".") not in FORMATS:
        raise SamepageError(f"Name a file that ends in .{', .'.join(FORMATS)}, not '{path.name}'.")
    if not path.parent.is_dir():
        raise SamepageError(f"There is no folder '{path.parent}'.")
    # An export that fails half way must not spoil an earlier file of that name.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with (draft := Path(folder, path.name)).open("wb") as file:
            done = _write(store, file, path, name_of(judge) if judge else None, progress)
        draft.replace(path)
    return done


def export_bytes(
    store: Store, extension: str, judge: str | None = None, only: Sequence[TraceInfo] | None = None
) -> bytes:
    """Return the file for a download.

    `only` chooses the traces, each with just the assessments that it has.
    """
    file = io.BytesIO()
    _write(store, file, Path(f"traces.{extension}"), judge, silent, only)
    return file.getvalue()


def _write(
    store: Store,
    file: IO[bytes],
    path: Path,
    judge: str | None,
    progress: Progress,
    only: Sequence[TraceInfo] | None = None,
) -> ExportedTraces:
    store, extension = store.fresh(), path.suffix.lower().removeprefix(".")
    progress("Reading labels", 0, 0)
    if judge:
        find_judge(store, judge)  # It names the cause if there is no such judge.
    found = {trace.trace_id: trace for trace in (index.trace_infos(store, judge) if only is None else only)}
    if (
        only is None and judge and Part.CONVERSATION in find_judge(store, judge).reads
    ):  # Its answers are about all the turns.
        conversations = {trace.conversation for trace in found.values() if trace.conversation}
        found |= {turn.trace_id: turn for turn in list_turns(store, conversations)}
    live = registry.live_versions(store)
    of_steps = {
        name: each.definition.reads for name, each in live.items() if step_part(each.definition.reads)
    }
    noted = {
        assessment.name for trace in found.values() for assessment in trace.step_assessments
    } & of_steps.keys()
    if extension == "jsonl":
        found = {trace.trace_id: trace for trace in as_traces(found.values())}
    elif judge in of_steps:
        found = {step.trace_id: step for step in judged_units(store, found.values(), of_steps[judge])}
    elif not judge and only is None:  # A row for each step that has answers, after its trace's.
        steps = (
            s for name in noted for s in judged_units(store, index.trace_infos(store, name), of_steps[name])
        )
        found |= {step.trace_id: step for step in steps}
    traces = sorted(found.values(), key=lambda trace: (trace.time_ms, trace.trace_id))
    used = {
        assessment.name
        for trace in traces
        for assessment in trace.assessments
        if not assessment.is_expectation
    } - {FLAG_NAME}
    names = [judge] if judge else sorted(used | noted)
    questions = {}
    for name in names:
        with suppress(SamepageError):  # Free-text answers have no scale, and so no consensus.
            questions[name] = find_judge(store, name).question
    done = ExportedTraces(path, len(traces))
    whole = _with_content(store, traces, done, progress)
    versions = tuple(version for name in questions for version in _versions(store, name))
    weights = {name: drawn for name in questions if (drawn := _weights(store, name, only))}
    if extension == "jsonl":
        # Registered judges stay behind, so a scale that one of them shapes must go with the labels.
        settled = tuple(
            each for name, each in questions.items() if name in live or settled_scale(store, name)
        )
        pools = {name: dump_pools(store, name) for name in weights}
        for number, (trace, case, loaded) in enumerate(whole):
            own = {name: each[trace.trace_id] for name, each in weights.items() if trace.trace_id in each}
            line = replace(_line(trace, case, questions), weights=own)
            if loaded:
                files = download_attachments(loaded)
                if None in files.values():
                    done.without_attachments.append(trace.trace_id)
                pieces = {name: archive.encoded(data) for name, data in files.items() if data is not None}
                line = replace(line, spans=tuple(recorded_spans(loaded)), attachments=pieces)
            file.write(
                archive.dump_line(
                    line if number else replace(line, questions=settled, versions=versions, pools=pools)
                )
            )
    else:
        for name in questions.keys() & live.keys():
            _retire_shown(
                store, name, {trace.trace_id for trace in traces if verdict_assessments(trace, name)}
            )
        cells = {trace.trace_id: _answer_cells(trace, names, questions, versions) for trace in traces}
        for name, each in weights.items():
            for trace_id in each.keys() & cells.keys():
                cells[trace_id][names.index(name), 0, "", name + WEIGHT_ENDING] = round(each[trace_id], 4)
        header = [
            *CONTENT,
            *(title for *_, title in sorted({key for each in cells.values() for key in each})),
        ]
        rows = (_row(trace, case, cells[trace.trace_id], header) for trace, case, _ in whole)
        (write_csv if extension == "csv" else write_excel)(file, header, rows)
    return done


def _versions(store: Store, name: str) -> list[CopiedVersion]:
    """What each version was taught is kept beside the traces, so a file of them must bring it along."""
    found = {(each.digest, each.number): each for each in imports.copied_versions(store, name)}
    if versions := registry.versions(store, name):
        judge = find_judge(store, name)
        traces = [item.trace for item in evidence_for(store, judge).labelled]
        sources = {source.digest: source for source in find_sources(store, judge, traces)}
        for version in versions:
            digest, taught = version.definition.digest, off_limits(store, version.definition, traces)
            source = sources[digest]
            lapsed = frozenset(
                trace.trace_id
                for trace in traces
                if trace.trace_id not in source.verdicts
                and any(
                    assessment.metadata.get(JUDGE_DIGEST) == digest
                    for assessment in verdict_assessments(trace, name)
                )
            )
            unfair = replace(taught, trace_ids=taught.trace_ids | (source.unfair - source.retired))
            copied = CopiedVersion(name, version.number, digest, version.definition.model, unfair, lapsed)
            found[digest, version.number] = copied
    return list(found.values())


def _retire_shown(store: Store, name: str, with_verdicts: set[str]) -> None:
    """A spreadsheet is made to be read, and it shows which held-out traces the judge got wrong."""
    judge = find_judge(store, name)
    shown = {item.group for item in evidence_for(store, judge).labelled if item.trace_id in with_verdicts}
    retire_draw(store, judge, shown)


def _weights(store: Store, name: str, only: Sequence[TraceInfo] | None) -> dict[str, float]:
    """By trace id, the weights of the held-out labels that count. Empty where all were drawn alike.

    Weights and their pools tell of verdicts, so among `only` they go with the labels that are shown.
    """
    if not (sampling := label_sampling(store, name)).drawn:
        return {}
    held_out = evidence_for(store, find_judge(store, name)).held_out
    weights = sampling.weights(list(filter(sampling.counts, held_out)))
    if only is None:
        return weights
    shown = {
        trace.trace_id for trace in only if any(assessment.name == name for assessment in trace.assessments)
    }
    return {trace_id: weights[trace_id] for trace_id in weights.keys() & shown}


def _with_content(
    store: Store, traces: Sequence[TraceInfo], done: ExportedTraces, progress: Progress
) -> Iterator[tuple[TraceInfo, Case, Trace | None]]:
    for start in range(0, len(traces), _BATCH):
        batch = traces[start : start + _BATCH]
        progress("Writing traces", start + len(batch), len(traces))
        loaded = {each.info.trace_id: each for each in load_traces(store, [t.trace_id for t in batch])}
        for trace in batch:
            if (found := loaded.get(trace.trace_id)) and found.data.spans:
                yield trace, case_of(found), found
            else:  # Its spans are gone or yet to come, but its labels still count.
                done.without_spans.append(trace.trace_id)
                yield trace, Case(trace.trace_id), None


def _consensus(trace: TraceInfo, questions: Mapping[str, Question]) -> dict[str, Value | None]:
    """By judge, where the trace has labels. None is a tie."""
    return {
        name: consensus(labels, question.scale)
        for name, question in questions.items()
        if (labels := current_labels(trace, name, question.scale))
    }


def _line(trace: TraceInfo, case: Case, questions: Mapping[str, Question]) -> archive.ArchivedTrace:
    return archive.ArchivedTrace(
        trace_id=trace.trace_id,
        time_ms=trace.time_ms,
        inputs=case.inputs,
        outputs=case.outputs,
        passages=case.passages,
        tool_calls=case.tool_calls,
        error=case.error,
        conversation=trace.conversation,
        tags=_tags(trace),
        consensus=_consensus(trace, questions),
        notes=(*trace.assessments, *trace.step_assessments),
    )


def _tags(trace: TraceInfo) -> dict[str, str]:
    return {**({"app_version": trace.app_version} if trace.app_version else {}), **trace.tags}


def _row(trace: TraceInfo, case: Case, answers: Cells, header: list[str]) -> list[Any]:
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
    """The passages, or on a step's row the step itself."""
    if case.tool_call:
        return {key: marked(value) for key, value in asdict(case.tool_call).items() if value is not None}
    if case.passage:
        return case.passage.text
    return [] if case.passages == () else BETWEEN_PASSAGES.join(each.text for each in case.passages or ())


def _request_text(inputs: Any) -> str | None:
    if isinstance(inputs, dict) and len(inputs) == 1 and isinstance(only := next(iter(inputs.values())), str):
        return str(marked(only))
    return None if inputs is None else plain_text(inputs)


def _answer_cells(
    trace: TraceInfo,
    names: Sequence[str],
    questions: Mapping[str, Question],
    versions: Sequence[CopiedVersion],
) -> Cells:
    """Each key sorts its column into place and ends with its title.

    Newer assessments overwrite older ones.
    """
    cells: Cells = {}
    agreed = _consensus(trace, questions)
    for place, name in enumerate(names):
        if name in agreed:
            cells[place, 0, "", f"{name}: consensus"] = "(tie)" if agreed[name] is None else agreed[name]
            if origin := picked_by(labels_with_origins(trace, questions[name])):
                cells[place, 0, "", name + PICKED_ENDING] = origin
        labels = [
            assessment
            for assessment in trace.assessments
            if assessment.name == name and is_human_feedback(assessment)
        ]
        newest = {
            _speaker(assessment): assessment
            for assessment in (*reversed(verdict_assessments(trace, name)), *labels)
        }
        for (order, kind, who), assessment in newest.items():
            value = questions[name].scale.read(assessment.value) if name in questions else None
            cells[place, order, who, f"{name}: {kind} by {who}"] = (
                assessment.value if value is None else value
            )
            if assessment.rationale:
                cells[place, order, who, f"{name}: {kind} by {who}{RATIONALE_ENDING}"] = assessment.rationale
            taught = (
                each.taught for each in versions if each.digest == assessment.metadata.get(JUDGE_DIGEST)
            )
            if TAUGHT in assessment.metadata or any(trace.trace_id in each.trace_ids for each in taught):
                cells[place, order, who, f"{name}: {kind} by {who}{TAUGHT_ENDING}"] = True
    own_tags = {tag: value for tag, value in _tags(trace).items() if not tag.startswith("samepage.")}
    return cells | {(len(names), 0, "", TAG_START + tag): value for tag, value in own_tags.items()}


def _speaker(assessment: Assessment) -> tuple[int, str, str]:
    if not is_human_feedback(assessment):
        version = assessment.metadata.get(JUDGE_VERSION)
        return 1, "verdict", f"v{version}" if version else assessment.source_id
    kind = "final label" if ADJUDICATION in assessment.metadata else "label"
    return (
        2,
        f"model-labelled {kind}" if MODEL_LABELLED in assessment.metadata else kind,
        rater_key(assessment.source_id),
    )
