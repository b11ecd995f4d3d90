"""Running a registered judge on traces. Each verdict is stored as it arrives, and paid for once."""

import json
import threading
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mlflow.exceptions import MlflowException

from alignment.domain.case import Part, step_part
from alignment.domain.digest import digest
from alignment.domain.records import FIRST_ID_TAG, LLM_JUDGE, Assessment, Content, TraceRecord
from alignment.domain.step_ids import id_in_copy, trace_id_of
from alignment.domain.verdict import (
    JUDGE_DIGEST,
    JUDGE_VERSION,
    MISREAD,
    PROBABILITIES,
    TAUGHT,
    VERDICT_KEY,
    Verdict,
    verdict_assessments,
    verdict_of,
    what_was_read,
)
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.definition import Definition
from alignment.judges.refusals import is_too_long
from alignment.judges.runner import keep_answers
from alignment.judges.usage import NO_CAP, NOTHING, Cap, Meter, Usage
from alignment.judging.drafts import drafted_verdicts
from alignment.judging.judges import JudgeOrName, JudgeState, evidence_for, find_judge
from alignment.judging.lineage import ALIGNMENT, taught_to
from alignment.judging.logged_answers import read_answers
from alignment.judging.spending import metered_run
from alignment.progress import Progress, silent
from alignment.store import database, index, locks, runs
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.batches import in_batches
from alignment.store.connection import Store
from alignment.store.judged_content import content_metadata
from alignment.store.judged_units import judged_units
from alignment.store.registry import Version
from alignment.store.traces import SESSION_KEY, load_judge_inputs

SCORING = "scoring"
_RETRIED = "retried"
_WRITERS = 16  # Through a server, where each write is a round trip.
_DELETED = "The trace was deleted."


@dataclass
class Scored:
    """`verdicts` and `errors` are by trace id. `scored` counts the new verdicts, `reused` the others.

    `usage` is given by `score`, and includes that of the stopped runs which it resumed.
    """

    verdicts: dict[str, Verdict] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    scored: int = 0
    usage: Usage = NOTHING

    @property
    def reused(self) -> int:
        return len(self.verdicts) - self.scored

    def __repr__(self) -> str:
        return f"Scored(scored={self.scored}, reused={self.reused}, errors={len(self.errors)}, {self.usage})"


def score(
    store: Store,
    name: JudgeOrName,
    *,
    all_traces: bool = False,
    cap: Cap = NO_CAP,
    retry_errors: bool = False,
    progress: Progress = silent,
) -> Scored:
    """Give the live version's verdict to the labelled traces, or to all.

    A trace that was too long for the model is not sent again, except with `retry_errors`. A second `score`
    of the judge waits for the first, and then reuses its verdicts.
    """
    store = store.fresh()
    name = find_judge(store, name).name
    with locks.work_lock(
        store, locks.SCORING, name, lambda: progress(f"Waiting for another job of {name}", 0, 0)
    ):
        return _score(store, find_judge(store, name), all_traces, cap, retry_errors, progress)


def _score(
    store: Store, judge: JudgeState, all_traces: bool, cap: Cap, retry_errors: bool, progress: Progress
) -> Scored:
    definition = judge.require_live().definition
    cap.require_prices([definition.model])
    tags = {"traces": "all" if all_traces else "labelled", "original": definition.digest}
    tags |= {_RETRIED: "true"} if retry_errors else {}
    meter, title = Meter(cap), f"Score with {judge.name}"
    with metered_run(store, SCORING, judge.name, title, tags, meter, progress) as (_, report):
        report("Reading traces", 0, 0)
        if all_traces:
            traces = index.records(store, index.trace_infos(store))
        else:
            traces = [item.trace for item in evidence_for(store, judge).labelled]
        scored = score_traces(store, judge, traces, report, retry_errors=retry_errors)
    return replace(scored, usage=meter.usage)


def score_traces(
    store: Store,
    judge: JudgeState,
    traces: Sequence[TraceRecord],
    progress: Progress = silent,
    *,
    retry_errors: bool = False,
) -> Scored:
    """Give these traces the live version's verdict. A conversation's goes under the id of its first turn."""
    version = judge.require_live()
    traces = (
        judged_units(store, traces, judge.reads)
        if Part.CONVERSATION in judge.reads or step_part(judge.reads)
        else traces
    )
    result = Scored(stored_verdicts(judge, traces), {} if retry_errors else stored_errors(judge, traces))
    known: dict[str, Verdict | str] = {**drafted_verdicts(store, version.definition)}
    alike: dict[str, list[TraceRecord]] = defaultdict(list)
    for trace in traces:
        if problem := cannot_read(judge, trace):
            result.errors[trace.trace_id] = problem
        elif verdict := result.verdicts.get(trace.trace_id):
            known[key_of(version.definition, trace)] = verdict
        elif error := result.errors.get(trace.trace_id):
            known.setdefault(key_of(version.definition, trace), error)
        else:
            alike[key_of(version.definition, trace)].append(trace)
    if alike.keys() - known.keys():
        known = _verdicts_as_candidate(store, version.definition, alike) | known
    taught = taught_to(store, version.definition)
    writers = 1 if database.is_direct(store) else _WRITERS
    writing, counting = threading.Semaphore(writers), threading.Lock()

    def write(trace: TraceRecord, outcome: Verdict | str) -> None:
        try:
            with writing:
                if isinstance(outcome, Verdict):
                    write_verdict(store, version, trace, outcome, was_taught=taught.covers(trace))
                elif is_too_long(outcome):
                    _write_error(store, version, trace, outcome)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            outcome = _DELETED
        if isinstance(outcome, Verdict):
            result.verdicts[trace.trace_id] = outcome
        else:
            result.errors[trace.trace_id] = outcome

    def report() -> None:
        done = len(result.verdicts) + len(result.errors)
        progress(f"Scoring with {judge.name} v{version.number}", done, len(traces))

    keys = {first.trace_id: key for key, (first, *_) in alike.items() if key not in known}
    asked: list[str] = []

    def judge_inputs() -> Iterator[JudgeInput]:
        load = partial(load_judge_inputs, store, reads=judge.reads)
        firsts = [alike[key][0] for key in keys.values()]
        for reading in in_batches(firsts, load, lambda r: r.session or filter(None, [r.trace])):
            asked.append(keys[reading.case.trace_id])
            yield reading

    def keep(place: int, answer: Answer) -> None:
        key, outcome = asked[place], answer.error or verdict_from(answer)
        known[key], first = outcome, alike[key].pop(0)
        write(first, outcome)
        with counting:
            result.scored += first.trace_id in result.verdicts

    keep_answers(version.definition, judge.scale, judge_inputs(), progress, report, keep)
    # Traces with the same content share the answer. These cost nothing, so a stop loses nothing.
    rest = [(trace, known.get(key, _DELETED)) for key, left in alike.items() for trace in left]
    pool = ThreadPoolExecutor(writers)
    try:
        for _ in pool.map(lambda each: write(*each), rest):
            report()
    finally:
        pool.shutdown(cancel_futures=True)
    report()
    return result


def _verdicts_as_candidate(
    store: Store, definition: Definition, keys: Container[str]
) -> dict[str, Verdict | str]:
    """The verdicts under these keys that were paid for before the judge was adopted."""
    alignments = runs.find(store, ALIGNMENT, definition.name)
    logs = (
        read_answers(store, each) for each in alignments if each.tags.get("candidate") == definition.digest
    )
    return {key: verdict_from(a) for log in logs for key, a in log.items() if key in keys and not a.error}


def stored_verdicts(judge: JudgeState, traces: Iterable[TraceRecord]) -> dict[str, Verdict]:
    """The verdicts that `judge.live` has already given on what these traces now hold."""
    found: dict[str, Verdict] = {}
    for trace in traces:
        if judge.live and (assessments := verdict_assessments(trace, judge.name)):
            key = key_of(judge.live.definition, trace)
            assessment = next(
                (assessment for assessment in assessments if assessment.metadata.get(VERDICT_KEY) == key),
                None,
            )
            if assessment and (verdict := verdict_of(assessment, judge.scale)):
                found[trace.trace_id] = verdict
    return found


def stored_errors(judge: JudgeState, traces: Iterable[TraceRecord]) -> dict[str, str]:
    """The errors of the traces that were too long for `judge.live`, and have no verdict of it since."""
    found: dict[str, str] = {}
    for trace in traces:
        assessments = [
            assessment
            for assessment in trace.assessments
            if assessment.name == judge.name and is_too_long(assessment.error)
        ]
        if judge.live and assessments and not stored_verdicts(judge, [trace]):
            key = key_of(judge.live.definition, trace)
            if error := next(
                (
                    assessment.error
                    for assessment in assessments
                    if assessment.metadata.get(VERDICT_KEY) == key
                ),
                None,
            ):
                found[trace.trace_id] = error
    return found


def errors_retried_at(store: Store) -> int:
    """When `score` was last told to retry errors, in milliseconds. Candidates' older errors are void too."""
    return max((each.time_ms for each in runs.find(store, SCORING) if _RETRIED in each.tags), default=0)


def _write_error(store: Store, version: Version, trace: TraceRecord, error: str) -> None:
    definition = version.definition
    metadata = verdict_metadata(version, trace, Verdict(""), was_taught=False)
    identity, source = (
        assessment_id_for(trace.trace_id, metadata[VERDICT_KEY]),
        definition.model or definition.name,
    )
    write_assessment(
        store,
        trace,
        Assessment(identity, definition.name, None, LLM_JUDGE, source, metadata=metadata, error=error),
    )


def write_verdict(
    store: Store, version: Version, trace: TraceRecord, verdict: Verdict, *, was_taught: bool
) -> None:
    definition = version.definition
    metadata = verdict_metadata(version, trace, verdict, was_taught=was_taught)
    identity = assessment_id_for(trace.trace_id, metadata[VERDICT_KEY], verdict.value)
    source = definition.model or definition.name
    assessment = Assessment(
        identity, definition.name, verdict.value, LLM_JUDGE, source, verdict.rationale, metadata=metadata
    )
    write_assessment(store, trace, assessment)


def verdict_metadata(
    version: Version, trace: TraceRecord, verdict: Verdict, *, was_taught: bool
) -> dict[str, str]:
    definition = version.definition
    key = key_of(definition, trace)
    metadata = {JUDGE_DIGEST: definition.digest, JUDGE_VERSION: str(version.number), VERDICT_KEY: key}
    metadata |= content_metadata(trace)
    if verdict.probabilities:
        metadata[PROBABILITIES] = json.dumps([round(chance, 4) for chance in verdict.probabilities])
    if verdict.is_misread_by_mlflow:
        metadata[MISREAD] = "true"
    if was_taught:
        metadata[TAUGHT] = "true"
    if Part.CONVERSATION in definition.reads and trace.conversation:
        metadata[SESSION_KEY] = trace.conversation  # MLflow's UI then shows it for the whole session.
    return metadata


def cannot_read(judge: JudgeState, trace: TraceRecord) -> str | None:
    return trace.why_unreadable(judge.reads)


def verdict_from(answer: Answer) -> Verdict:
    return Verdict(answer.value, answer.rationale, answer.probabilities, answer.is_misread_by_mlflow)


def key_of(definition: Definition, trace: TraceRecord) -> str:
    return verdict_key(definition, trace.trace_id, trace.tags, trace.content, trace.expectations)


def verdict_key(
    definition: Definition,
    trace_id: str,
    tags: Mapping[str, str],
    content: Content,
    expectations: Mapping[str, Any],
) -> str:
    """A digest of the whole judge and of what it reads. Version numbers will not do: MLflow reuses them."""
    if first_id := tags.get(FIRST_ID_TAG):  # A copy has the same spans, so its verdicts hold.
        trace_id = id_in_copy(trace_id, {trace_id_of(trace_id): first_id})
    read = what_was_read(definition.reads, trace_id, content, expectations, as_text=definition.is_embedded)
    return digest(definition.digest, read)
