"""Exporting traces with their labels, consensus and verdicts, without showing held-out verdicts unnoticed."""

import io
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import IO

from mlflow.entities import Trace

from alignment.aligning.retired_labels import groups_at_stake, off_limits, retire_draw
from alignment.aligning.sampling import dump_pools, label_sampling
from alignment.data.spreadsheet_rows import answer_cells, consensus_by_judge, header_of, row_of
from alignment.discovery.modes import modes_by_trace
from alignment.domain.case import Case, Part, step_part
from alignment.domain.copied_version import CopiedVersion
from alignment.domain.flags import FLAG_NAME
from alignment.domain.open_question import open_answers
from alignment.domain.records import TraceInfo
from alignment.domain.step_ids import trace_id_of
from alignment.domain.steps import all_assessments, as_traces
from alignment.domain.verdict import verdict_assessments
from alignment.errors import SamepageError
from alignment.files import jsonl_export
from alignment.files.spreadsheets import write_csv, write_excel
from alignment.judging.judges import (
    JudgeOrName,
    JudgeState,
    evidence_for,
    find_judge,
    name_of,
    settled_scale,
)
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

_BATCH = 500


@dataclass(frozen=True)
class ExportedTraces:
    """What an export wrote.

    `without_spans` and `without_attachments` name the traces of which these could not be downloaded.
    The held-out verdicts of the `sealed` judges can be read only by an import. Those of the `retired` judges
    are shown, so later edits need fresh held-out labels.
    """

    path: Path
    traces: int
    without_spans: list[str] = field(default_factory=list)
    without_attachments: list[str] = field(default_factory=list)
    sealed: list[str] = field(default_factory=list)
    retired: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        sentences = [f"Wrote {counted(self.traces, 'trace')} to {self.path}."]
        for what, ids in (("text", self.without_spans), ("attachments", self.without_attachments)):
            if ids:
                count = counted(len(ids), "trace")
                sentences.append(f"The {what} of {count} could not be downloaded, such as {ids[0]}.")
        if names := ", ".join(self.sealed):
            sentences.append(
                f"The held-out verdicts of {names} are sealed, so that only an import reads them. To read "
                "them yourself, export their judge with --held-out (held_out=True); later edits of it then "
                "need fresh labels."
            )
        if names := ", ".join(self.retired):
            sentences.append(f"It shows held-out verdicts of {names}, so later edits need fresh labels.")
        return " ".join(sentences)

    def __repr__(self) -> str:
        return f"<ExportedTraces: {self.summary}>"


def export(
    store: Store,
    path: str | PathLike[str],
    judge: JudgeOrName | None = None,
    progress: Progress = silent,
    *,
    held_out: bool = False,
) -> ExportedTraces:
    """Write a .csv, .xlsx or .jsonl file: every trace, or only those with answers under `judge`.

    A spreadsheet shows held-out verdicts, and so retires their draw. JSON Lines seals them and retires
    nothing, unless `held_out` asks for them in plain text: those of `judge` alone, if one is named.
    """
    path = Path(path)
    if path.suffix.lower().removeprefix(".") not in FORMATS:
        raise SamepageError(f"Name a file that ends in .{', .'.join(FORMATS)}, not '{path.name}'.")
    if not path.parent.is_dir():
        raise SamepageError(f"There is no folder '{path.parent}'.")
    # An export that fails half way must not spoil an earlier file of that name.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with (draft := Path(folder, path.name)).open("wb") as file:
            export = _Export(store.fresh(), path, name_of(judge) if judge else None, None, progress)
            export.write(file, held_out)
        draft.replace(path)
    return export.result


def export_bytes(
    store: Store, extension: str, judge: str | None = None, only: Sequence[TraceInfo] | None = None
) -> bytes:
    """Return an export for a download. `only` chooses the traces, each with just the assessments it has."""
    file = io.BytesIO()
    _Export(store.fresh(), Path(f"traces.{extension}"), judge, only, silent).write(file, held_out=False)
    return file.getvalue()


class _Export:
    """The traces of one export, and what is known of their judges."""

    def __init__(
        self,
        store: Store,
        path: Path,
        judge: str | None,
        only: Sequence[TraceInfo] | None,
        progress: Progress,
    ) -> None:
        progress("Reading labels", 0, 0)
        self.store, self.progress, self.extension = store, progress, path.suffix.lower().removeprefix(".")
        self.traces, self.names = _chosen(store, judge, only, is_whole=self.extension == "jsonl")
        self.judges = {name: found for name in self.names if (found := _with_scale(store, name))}
        self.questions = {name: each.question for name, each in self.judges.items()}
        self.versions = tuple(version for each in self.judges.values() for version in _versions(store, each))
        self.weights = {
            name: weights for name, each in self.judges.items() if (weights := _weights(store, each, only))
        }
        self.modes = modes_by_trace(store, [label for t in self.traces for label in open_answers(t)])
        self.result = ExportedTraces(path, len(self.traces))

    def write(self, file: IO[bytes], held_out: bool) -> None:
        is_lines = self.extension == "jsonl"
        # A line holds every judge's verdicts on its trace, and not only those of the judges asked for.
        names = (name for name in registry.live_versions(self.store) if is_lines or name in self.judges)
        at_stake = {name: found for name in names if (found := self._at_stake(name))}
        for name in sorted(at_stake.keys() & self.judges.keys()) if held_out or not is_lines else ():
            retire_draw(self.store, self.judges[name], set(at_stake.pop(name).values()))
            self.result.retired.append(name)
        self.result.sealed.extend(sorted(at_stake))
        if is_lines:
            self._write_lines(file, at_stake)
        else:
            self._write_rows(file)

    def _at_stake(self, name: str) -> dict[str, str]:
        """Return the group of each exported trace whose verdict could not be read without retiring a draw."""
        judged = {
            trace_id_of(trace.trace_id)
            for trace in self.traces
            if any(jsonl_export.is_verdict(each, {name}) for each in all_assessments(trace))
        }
        if not (judged and (judge := _with_scale(self.store, name))):
            return {}
        groups = groups_at_stake(self.store, judge)
        return {
            trace_id: item.group
            for item in evidence_for(self.store, judge).labelled
            for turn in item.trace.turns or [item.trace]
            if item.group in groups and (trace_id := trace_id_of(turn.trace_id)) in judged
        }

    def _write_lines(self, file: IO[bytes], at_stake: Mapping[str, Mapping[str, str]]) -> None:
        for number, (trace, case, loaded) in enumerate(self._with_content()):
            files = download_attachments(loaded) if loaded else {}
            if None in files.values():
                self.result.without_attachments.append(trace.trace_id)
            line = jsonl_export.ExportLine(
                trace_id=trace.trace_id,
                time_ms=trace.time_ms,
                inputs=case.inputs,
                outputs=case.outputs,
                passages=case.passages,
                tool_calls=case.tool_calls,
                error=case.error,
                conversation=trace.conversation,
                tags=jsonl_export.tags_of(trace),
                consensus=consensus_by_judge(trace, self.questions),
                weights=self._weights_of(trace),
                failure_modes=self.modes.get(trace.trace_id, {}),
                notes=all_assessments(trace),
                spans=tuple(recorded_spans(loaded)) if loaded else (),
                attachments={
                    name: jsonl_export.encoded(data) for name, data in files.items() if data is not None
                },
            )
            if number == 0:
                line = self._with_judges(line)
            hidden = {name for name, ids in at_stake.items() if trace.trace_id in ids}
            file.write(jsonl_export.dump_line(jsonl_export.seal(line, hidden, at_stake.keys())))

    def _with_judges(self, line: jsonl_export.ExportLine) -> jsonl_export.ExportLine:
        """Add what the labels mean. Registered judges stay behind, so their scales go with the labels."""
        questions = (
            j.question for name, j in self.judges.items() if j.live or settled_scale(self.store, name)
        )
        pools = {name: dump_pools(self.store, name) for name in self.weights}
        return replace(line, questions=tuple(questions), versions=self.versions, pools=pools)

    def _write_rows(self, file: IO[bytes]) -> None:
        cells = {
            trace.trace_id: answer_cells(
                trace,
                self.names,
                self.questions,
                self.versions,
                self._weights_of(trace),
                self.modes.get(trace.trace_id, {}),
            )
            for trace in self.traces
        }
        header = header_of(cells.values())
        rows = (row_of(trace, case, cells[trace.trace_id], header) for trace, case, _ in self._with_content())
        (write_csv if self.extension == "csv" else write_excel)(file, header, rows)

    def _weights_of(self, trace: TraceInfo) -> dict[str, float]:
        return {name: each[trace.trace_id] for name, each in self.weights.items() if trace.trace_id in each}

    def _with_content(self) -> Iterator[tuple[TraceInfo, Case, Trace | None]]:
        for start in range(0, len(self.traces), _BATCH):
            batch = self.traces[start : start + _BATCH]
            self.progress("Writing traces", start + len(batch), len(self.traces))
            loaded = {t.info.trace_id: t for t in load_traces(self.store, [t.trace_id for t in batch])}
            for trace in batch:
                if (found := loaded.get(trace.trace_id)) and found.data.spans:
                    yield trace, case_of(found), found
                else:  # Its spans are gone or yet to come, but its labels still count.
                    self.result.without_spans.append(trace.trace_id)
                    yield trace, Case(trace.trace_id), None


def _with_scale(store: Store, name: str) -> JudgeState | None:
    """Return the judge, unless its answers are free text. Those have no consensus and measure nothing."""
    with suppress(SamepageError):
        return find_judge(store, name)
    return None


def _chosen(
    store: Store, judge: str | None, only: Sequence[TraceInfo] | None, is_whole: bool
) -> tuple[list[TraceInfo], list[str]]:
    """Return what to export, the oldest first, and the names of its answers.

    Unless the traces are wanted whole, each step that has answers comes apart from its trace.
    """
    reads = find_judge(store, judge).reads if judge else frozenset()
    traces = list(index.trace_infos(store, judge) if only is None else only)
    if only is None and Part.CONVERSATION in reads:  # Its answers are about all the turns.
        traces += list_turns(store, {trace.conversation for trace in traces if trace.conversation})
    on_steps = {each.name for trace in traces for each in trace.step_assessments}
    step_judges = {
        name: version.definition.reads
        for name, version in registry.live_versions(store).items()
        if name in on_steps and step_part(version.definition.reads)
    }
    traces = list({trace.trace_id: trace for trace in traces}.values())
    if is_whole:
        traces = as_traces(traces)
    elif step_part(reads):
        traces = [*judged_units(store, traces, reads)]
    elif not judge and only is None:
        for name, parts in step_judges.items():
            traces += judged_units(store, index.trace_infos(store, name), parts)
    traces = sorted({t.trace_id: t for t in traces}.values(), key=lambda t: (t.time_ms, t.trace_id))
    used = {each.name for trace in traces for each in trace.assessments if not each.is_expectation}
    return traces, [judge] if judge else sorted(used - {FLAG_NAME} | step_judges.keys())


def _versions(store: Store, judge: JudgeState) -> list[CopiedVersion]:
    """Return what each version was taught. That is kept beside the traces, so a file must bring it along."""
    found = {(each.digest, each.number): each for each in imports.copied_versions(store, judge.name)}
    if versions := registry.versions(store, judge.name):
        traces = [item.trace for item in evidence_for(store, judge).labelled]
        sources = {source.digest: source for source in find_sources(store, judge, traces)}
        for version in versions:
            digest, taught = version.definition.digest, off_limits(store, version.definition, traces)
            source = sources[digest]
            lapsed = frozenset(
                trace.trace_id
                for trace in traces
                if trace.trace_id not in source.verdicts and verdict_assessments(trace, judge.name, by=digest)
            )
            unfair = replace(taught, trace_ids=taught.trace_ids | (source.unfair - source.retired))
            found[digest, version.number] = CopiedVersion(
                judge.name, version.number, digest, version.definition.model, unfair, lapsed
            )
    return list(found.values())


def _weights(store: Store, judge: JudgeState, only: Sequence[TraceInfo] | None) -> dict[str, float]:
    """Return the weights of the held-out labels that count, by trace id. It is empty if all were drawn alike.

    Weights and their pools tell of verdicts, so among `only` they go with the labels that are shown.
    """
    if not (sampling := label_sampling(store, judge.name)).drawn:
        return {}
    weights = sampling.weights(list(filter(sampling.counts, evidence_for(store, judge).held_out)))
    if only is None:
        return weights
    shown = {trace.trace_id for trace in only if any(each.name == judge.name for each in trace.assessments)}
    return {trace_id: weights[trace_id] for trace_id in weights.keys() & shown}
