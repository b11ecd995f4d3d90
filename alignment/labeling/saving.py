"""Writing what people say about a trace. Nothing is deleted: an edit overrides its author's own assessment.

A second call with the same `key` stores nothing more, so a caller that gives one can safely try again.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from mlflow.exceptions import MlflowException

from alignment.domain.case import step_part
from alignment.domain.flags import FLAG_NAME, FLAGGED_JUDGE, FlagKind, answers_by, assessments_by, is_flag
from alignment.domain.label import ADJUDICATION, rater_key
from alignment.domain.provenance import (
    GUIDANCE_VERSION,
    ORIGIN,
    QUESTIONS,
    SECONDS,
    SESSION,
    SUGGESTED,
    seconds_taken,
)
from alignment.domain.records import HUMAN, LAST_TURN, Assessment, TraceInfo
from alignment.domain.scale import Value
from alignment.domain.step_ids import step_id, trace_id_of
from alignment.domain.steps import steps_in
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState
from alignment.labeling.tickets import Asked
from alignment.store import index
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.connection import Store
from alignment.store.traces import load_trace_info

MAX_RATER_CHARS = 100
MAX_TEXT_CHARS = 10_000

# The names that MLflow's own judges read. The facts and the guidelines are lists, one item a line.
EXPECTATIONS = ("expected_facts", "expected_response", "guidelines")

_STEPS_NAMED = 12
_HOW_CHOSEN = (ORIGIN, SESSION, QUESTIONS)

_trace_locks = [threading.Lock() for _ in range(64)]


def answered_traces(store: Store, judge: str) -> list[TraceInfo]:
    """The traces with a label under the judge's name, or with a flag."""
    return list({t.trace_id: t for name in (FLAG_NAME, judge) for t in index.labelled(store, name)}.values())


def checked_rater(name: str) -> str:
    name = " ".join(name.split())
    if not name or len(name) > MAX_RATER_CHARS or any(character < " " for character in name):
        raise SamepageError(f"Give the rater's name, in up to {MAX_RATER_CHARS} characters.")
    return name


def save_label(
    store: Store,
    judge: JudgeState,
    trace_id: str,
    rater: str,
    value: object,
    rationale: str = "",
    *,
    key: str | None = None,
    metadata: Mapping[str, str] | None = None,
    step: str | None = None,
) -> Assessment:
    """The rater's answer, in place of their earlier one. `metadata` takes the keys of `provenance`.

    A judge of steps needs the `step`: a span's id, or `SPAN_ID/N` for the Nth passage of a search.
    """
    trace_id = _unit_id(store, judge, trace_id, step)
    note = _note(judge.name, _on_scale(judge, value), rater, rationale, key)
    return _answer(store, judge, trace_id, note, metadata or {})


def save_cant_tell(
    store: Store,
    judge: JudgeState,
    trace_id: str,
    rater: str,
    rationale: str = "",
    *,
    key: str | None = None,
    metadata: Mapping[str, str] | None = None,
) -> Assessment:
    note = _flag(judge, FlagKind.CANT_TELL, rater, rationale, key)
    return _answer(store, judge, trace_id, note, metadata or {})


def withdraw_label(
    store: Store, judge: JudgeState, trace_id: str, rater: str, *, key: str | None = None
) -> None:
    """Take back the rater's label or "can't tell"."""
    with opened(store, trace_id) as trace:
        if standing := _standing(answers_by(trace, judge.name, rater)):
            _replace(store, judge, trace, standing, _flag(judge, FlagKind.WITHDRAWN, rater, "", key))


def set_discuss(
    store: Store,
    judge: JudgeState,
    trace_id: str,
    rater: str,
    raised: bool,
    rationale: str = "",
    *,
    key: str | None = None,
) -> None:
    """Raise or lower the rater's wish to discuss the trace. It stands beside their answer."""
    note = _flag(judge, FlagKind.DISCUSS if raised else FlagKind.WITHDRAWN, rater, rationale, key)
    with opened(store, trace_id) as trace:
        standing = _standing(
            n for n in assessments_by(trace, rater) if is_flag(n, judge.name, FlagKind.DISCUSS)
        )
        if raised or standing:
            _replace(store, judge, trace, standing, note)


def adjudicate(
    store: Store,
    judge: JudgeState,
    trace_id: str,
    by: str,
    value: object,
    rationale: str = "",
    *,
    key: str | None = None,
    metadata: Mapping[str, str] | None = None,
    step: str | None = None,
) -> Assessment:
    """Settle the trace's answer. Every rater's own label stays, that of `by` too."""
    trace_id = _unit_id(store, judge, trace_id, step)
    marks = {**(metadata or {}), ADJUDICATION: "true", GUIDANCE_VERSION: str(judge.question.version)}
    note = replace(_note(judge.name, _on_scale(judge, value), by, rationale, key), metadata=marks)
    with opened(store, trace_id) as trace:
        earlier = (
            n for n in assessments_by(trace, by) if n.name == judge.name and ADJUDICATION in n.metadata
        )
        return _replace(store, judge, trace, _standing(earlier), note)


def withdraw_adjudication(store: Store, judge: JudgeState, trace_id: str, by: str) -> None:
    """Take back how this person settled the trace."""
    with opened(store, trace_id) as trace:
        earlier = (
            n for n in assessments_by(trace, by) if n.name == judge.name and ADJUDICATION in n.metadata
        )
        if standing := _standing(earlier):
            _replace(store, judge, trace, standing, _flag(judge, FlagKind.WITHDRAWN, by, "", None))


def save_expectation(
    store: Store,
    judge: JudgeState,
    trace_id: str,
    rater: str,
    name: str,
    text: str,
    *,
    key: str | None = None,
) -> None:
    """One of `EXPECTATIONS`, as the rater typed it. A blank text takes theirs back."""
    if name not in EXPECTATIONS:
        raise SamepageError(f"An expectation is one of: {', '.join(EXPECTATIONS)}.")
    text = _checked_text(text)
    value = text if name == "expected_response" else list(filter(None, map(str.strip, text.splitlines())))
    if value:
        note = replace(_note(name, value, rater, "", key), is_expectation=True, metadata={SUGGESTED: "true"})
    else:
        note = _flag(judge, FlagKind.WITHDRAWN, rater, "", key)
    with opened(store, trace_id) as trace:
        standing = _standing(n for n in assessments_by(trace, rater) if n.is_expectation and n.name == name)
        if value and any(SUGGESTED not in each.metadata for each in standing):
            note = replace(note, metadata={})  # The author of a reference is correcting it.
        if value or standing:
            _replace(store, judge, trace, standing, note)


def requeue(
    store: Store, judge: JudgeState, trace_ids: Iterable[str], kind: FlagKind = FlagKind.ASK_AGAIN
) -> None:
    """Ask these traces' raters again, blind. Each label counts until its rater answers anew.

    A spot check asks for a first answer.
    """
    for trace_id in trace_ids:
        note = _flag(judge, kind, "samepage", "", None)
        with opened(store, trace_id) as trace:
            write_assessment(store, trace, replace(note, source_type="CODE"))


def provenance(guidance_version: int, seconds: float, asked: Asked) -> dict[str, str]:
    """The metadata of an answer from the Label screen."""
    known = {
        GUIDANCE_VERSION: guidance_version,
        SECONDS: f"{seconds:.1f}",
        SESSION: asked.session_id,
        ORIGIN: asked.origin,
        QUESTIONS: asked.questions if asked.questions > 1 else None,
        LAST_TURN: asked.last_turn or None,
    }
    return {name: str(value) for name, value in known.items() if value is not None}


def _unit_id(store: Store, judge: JudgeState, trace_id: str, step: str | None) -> str:
    """The id of what is labelled. An answer that its judge would never count is refused."""
    wanted, part = f"{trace_id}/{step.strip().lower()}" if step else trace_id, step_part(judge.reads)
    if not part:
        if step or step_id(wanted):
            raise SamepageError(
                f"'{judge.name}' is asked of whole traces. For labels on steps, create a judge with --each."
            )
        return wanted
    with opened(store, trace_id) as trace:
        [record] = index.records(store, [trace])
    steps = steps_in(trace_id_of(trace_id), record.content, judge.reads)
    named = [each for each in steps if wanted in (str(each), str(each._replace(passage=None)))]
    if len(named) == 1:
        return str(named[0])
    if not steps:
        raise SamepageError(record.why_unreadable(judge.reads) or f"The trace has no {part}.")
    choices = [str(each).removeprefix(f"{each.trace_id}/") for each in named or steps]
    raise SamepageError(
        f"'{judge.name}' is asked of each {part}. Name one with --step: "
        f"{', '.join(choices[:_STEPS_NAMED])}{', …' * (len(choices) > _STEPS_NAMED)}."
    )


def _answer(
    store: Store, judge: JudgeState, trace_id: str, assessment: Assessment, metadata: Mapping[str, str]
) -> Assessment:
    marks = {GUIDANCE_VERSION: str(judge.question.version), **metadata, **assessment.metadata}
    with opened(store, trace_id) as trace:
        earlier = answers_by(trace, judge.name, assessment.source_id)
        standing = _standing(earlier)
        if earlier and (standing or ORIGIN not in marks):
            # An edit does not change how the trace was chosen, and adds to the time that it took.
            before = (standing or earlier)[-1].metadata
            marks = {name: value for name, value in marks.items() if name not in _HOW_CHOSEN}
            marks |= {name: before[name] for name in _HOW_CHOSEN if name in before}
            if (seconds := seconds_taken(before)) is not None:
                marks[SECONDS] = f"{seconds + (seconds_taken(metadata) or 0):.1f}"
        return _replace(store, judge, trace, standing, replace(assessment, metadata=marks))


def _replace(
    store: Store, judge: JudgeState, trace: TraceInfo, standing: Sequence[Assessment], assessment: Assessment
) -> Assessment:
    if all(other.id != assessment.id for other in trace.assessments):
        # MLflow's own tools add a rater's assessments side by side, and an assessment can override only one.
        for older in standing[:-1]:
            gone = _flag(judge, FlagKind.WITHDRAWN, assessment.source_id, "", older.id)
            write_assessment(store, trace, replace(gone, overrides=older.id))
    return write_assessment(
        store, trace, replace(assessment, overrides=standing[-1].id if standing else None)
    )


@contextmanager
def opened(store: Store, trace_id: str) -> Iterator[TraceInfo]:
    """The trace's assessments as they are now, with this process's other writes to it kept waiting."""
    with _trace_locks[hash(trace_id) % len(_trace_locks)]:
        try:
            trace = load_trace_info(store, trace_id)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
                raise
            raise SamepageError(
                f"The trace {trace_id} is not in the store. It may have been deleted."
            ) from error
        yield trace


def _standing(assessments: Iterable[Assessment]) -> list[Assessment]:
    return [assessment for assessment in assessments if assessment.valid]


def _note(name: str, value: object, rater: str, rationale: str, key: str | None) -> Assessment:
    rater = checked_rater(rater)
    own_id = assessment_id_for(rater_key(rater), name, key) if key else assessment_id_for()
    return Assessment(own_id, name, value, HUMAN, rater, _checked_text(rationale))


def _flag(judge: JudgeState, kind: FlagKind, rater: str, rationale: str, key: str | None) -> Assessment:
    return replace(_note(FLAG_NAME, kind.value, rater, rationale, key), metadata={FLAGGED_JUDGE: judge.name})


def _checked_text(text: str) -> str:
    if len(text) > MAX_TEXT_CHARS:
        raise SamepageError(f"The text is longer than {MAX_TEXT_CHARS:,} characters.")
    return text.replace("\0", "").strip()  # PostgreSQL refuses that character.


def _on_scale(judge: JudgeState, answer: object) -> Value:
    scale = judge.scale
    if (value := scale.read(answer)) is not None:
        return value
    raise SamepageError(f"{str(answer)[:80]!r} is not an answer to '{judge.name}'. It takes {scale.allowed}.")
