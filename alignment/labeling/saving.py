"""Writing what people say about a trace. Nothing is deleted: an edit overrides its author's own assessment.

A second call with the same `key` stores nothing more, so a caller that gives one can safely try again.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping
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
from alignment.judging.judges import JudgeOrName, JudgeState, find_judge
from alignment.labeling.signed_tickets import Ticket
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


class _TraceLocks:
    def __init__(self) -> None:
        self._locks = [threading.Lock() for _ in range(64)]

    def of(self, trace_id: str) -> threading.Lock:
        return self._locks[hash(trace_id) % len(self._locks)]


def answered_traces(store: Store, judge: str) -> list[TraceInfo]:
    """Return the traces with a label under the judge's name, or with a flag."""
    return list({t.trace_id: t for name in (FLAG_NAME, judge) for t in index.labelled(store, name)}.values())


def checked_rater(name: str) -> str:
    name = " ".join(name.split())
    if not name or len(name) > MAX_RATER_CHARS or any(character < " " for character in name):
        raise SamepageError(f"Give the rater's name, in up to {MAX_RATER_CHARS} characters.")
    return name


def save_label(
    store: Store,
    judge: JudgeOrName,
    trace_id: str,
    rater: str,
    value: object,
    rationale: str = "",
    *,
    key: str | None = None,
    metadata: Mapping[str, str] | None = None,
    step: str | None = None,
) -> Assessment:
    """Save the rater's answer, in place of their earlier one. `metadata` takes the keys of `provenance`.

    A judge of steps needs the `step`: a span's id, or `SPAN_ID/N` for the Nth passage of a search.
    """
    judge = judge if isinstance(judge, JudgeState) else find_judge(store, judge)
    trace_id = _unit_id(store, judge, trace_id, step)
    label = _assessment(judge.name, _on_scale(judge, value), rater, rationale, key)
    return _answer(store, judge, trace_id, label, metadata or {})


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
    """Save that the rater cannot tell, in place of their earlier answer."""
    flag = new_flag(judge, FlagKind.CANT_TELL, rater, rationale, key)
    return _answer(store, judge, trace_id, flag, metadata or {})


def withdraw_label(
    store: Store, judge: JudgeState, trace_id: str, rater: str, *, key: str | None = None
) -> None:
    """Take back the rater's label or "can't tell"."""
    with opened(store, trace_id) as trace:
        withdrawal = new_flag(judge, FlagKind.WITHDRAWN, rater, "", key)
        _override(store, judge, trace, answers_by(trace, judge.name, rater), withdrawal)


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
    flag = new_flag(judge, FlagKind.DISCUSS if raised else FlagKind.WITHDRAWN, rater, rationale, key)
    with opened(store, trace_id) as trace:
        earlier = [a for a in assessments_by(trace, rater) if is_flag(a, judge.name, FlagKind.DISCUSS)]
        _override(store, judge, trace, earlier, flag)


def adjudicate(
    store: Store,
    judge: JudgeOrName,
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
    judge = judge if isinstance(judge, JudgeState) else find_judge(store, judge)
    trace_id = _unit_id(store, judge, trace_id, step)
    metadata = {**(metadata or {}), ADJUDICATION: "true", GUIDANCE_VERSION: str(judge.question.version)}
    label = replace(_assessment(judge.name, _on_scale(judge, value), by, rationale, key), metadata=metadata)
    with opened(store, trace_id) as trace:
        return _override(store, judge, trace, _adjudications(trace, judge, by), label)


def withdraw_adjudication(store: Store, judge: JudgeState, trace_id: str, by: str) -> None:
    """Take back how this person settled the trace."""
    with opened(store, trace_id) as trace:
        withdrawal = new_flag(judge, FlagKind.WITHDRAWN, by)
        _override(store, judge, trace, _adjudications(trace, judge, by), withdrawal)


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
    """Save one of `EXPECTATIONS`, as the rater typed it. A blank text takes theirs back."""
    if name not in EXPECTATIONS:
        raise SamepageError(f"An expectation is one of: {', '.join(EXPECTATIONS)}.")
    text = _checked_text(text)
    value = text if name == "expected_response" else list(filter(None, map(str.strip, text.splitlines())))
    with opened(store, trace_id) as trace:
        earlier = [a for a in assessments_by(trace, rater) if a.is_expectation and a.name == name]
        # The author of a reference corrects it. Anyone else makes a suggestion.
        is_author = any(each.valid and SUGGESTED not in each.metadata for each in earlier)
        metadata = {} if is_author else {SUGGESTED: "true"}
        new = replace(_assessment(name, value, rater, "", key), is_expectation=True, metadata=metadata)
        withdrawal = new_flag(judge, FlagKind.WITHDRAWN, rater, "", key)
        _override(store, judge, trace, earlier, new if value else withdrawal)


def requeue(
    store: Store, judge: JudgeState, trace_ids: Iterable[str], kind: FlagKind = FlagKind.ASK_AGAIN
) -> None:
    """Ask these traces' raters again, blind. Each label counts until its rater answers anew.

    A spot check asks for a first answer.
    """
    for trace_id in trace_ids:
        with opened(store, trace_id) as trace:
            write_assessment(store, trace, replace(new_flag(judge, kind, "samepage"), source_type="CODE"))


def provenance(guidance_version: int, seconds: float, ticket: Ticket) -> dict[str, str]:
    """Return the metadata of an answer from the Label screen."""
    metadata = {
        GUIDANCE_VERSION: guidance_version,
        SECONDS: f"{seconds:.1f}",
        SESSION: ticket.session_id,
        ORIGIN: ticket.origin,
        QUESTIONS: ticket.questions if ticket.questions > 1 else None,
        LAST_TURN: ticket.last_turn or None,
    }
    return {name: str(value) for name, value in metadata.items() if value is not None}


def new_flag(
    judge: JudgeState, kind: FlagKind, rater: str, rationale: str = "", key: str | None = None
) -> Assessment:
    """Return a flag of this rater's, not yet stored."""
    flag = _assessment(FLAG_NAME, kind.value, rater, rationale, key)
    return replace(flag, metadata={FLAGGED_JUDGE: judge.name})


def _unit_id(store: Store, judge: JudgeState, trace_id: str, step: str | None) -> str:
    """Return the id of what is labelled. An answer that its judge would never count is refused."""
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
    merged = {GUIDANCE_VERSION: str(judge.question.version), **metadata, **assessment.metadata}
    with opened(store, trace_id) as trace:
        earlier = answers_by(trace, judge.name, assessment.source_id)
        standing = [each for each in earlier if each.valid]
        if earlier and (standing or ORIGIN not in merged):
            # An edit does not change how the trace was chosen, and adds to the time that it took.
            before = (standing or earlier)[-1].metadata
            merged = {name: value for name, value in merged.items() if name not in _HOW_CHOSEN}
            merged |= {name: before[name] for name in _HOW_CHOSEN if name in before}
            if (seconds := seconds_taken(before)) is not None:
                merged[SECONDS] = f"{seconds + (seconds_taken(metadata) or 0):.1f}"
        return _override(store, judge, trace, earlier, replace(assessment, metadata=merged))


def _override(
    store: Store, judge: JudgeState, trace: TraceInfo, earlier: Iterable[Assessment], new: Assessment
) -> Assessment:
    """Store `new` in place of those `earlier` ones that stand. With none, a withdrawal is not stored."""
    standing = [each for each in earlier if each.valid]
    if not standing and is_flag(new, judge.name, FlagKind.WITHDRAWN):
        return new
    if all(other.id != new.id for other in trace.assessments):
        # MLflow's own tools add a rater's assessments side by side, and an assessment can override only one.
        for older in standing[:-1]:
            withdrawal = new_flag(judge, FlagKind.WITHDRAWN, new.source_id, "", older.id)
            write_assessment(store, trace, replace(withdrawal, overrides=older.id))
    return write_assessment(store, trace, replace(new, overrides=standing[-1].id if standing else None))


@contextmanager
def opened(store: Store, trace_id: str) -> Iterator[TraceInfo]:
    """Read the trace's assessments as they are now, and keep this process's other writes to it waiting."""
    with store.state.part(_TraceLocks).of(trace_id):
        try:
            trace = load_trace_info(store, trace_id)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
                raise
            raise SamepageError(
                f"The trace {trace_id} is not in the store. It may have been deleted."
            ) from error
        yield trace


def _adjudications(trace: TraceInfo, judge: JudgeState, by: str) -> list[Assessment]:
    return [a for a in assessments_by(trace, by) if a.name == judge.name and ADJUDICATION in a.metadata]


def _assessment(name: str, value: object, rater: str, rationale: str, key: str | None) -> Assessment:
    rater = checked_rater(rater)
    own_id = assessment_id_for(rater_key(rater), name, key) if key else assessment_id_for()
    return Assessment(own_id, name, value, HUMAN, rater, _checked_text(rationale))


def _checked_text(text: str) -> str:
    if len(text) > MAX_TEXT_CHARS:
        raise SamepageError(f"The text is longer than {MAX_TEXT_CHARS:,} characters.")
    return text.replace("\0", "").strip()  # PostgreSQL refuses that character.


def _on_scale(judge: JudgeState, answer: object) -> Value:
    scale = judge.scale
    if (value := scale.read(answer)) is not None:
        return value
    raise SamepageError(f"{str(answer)[:80]!r} is not an answer to '{judge.name}'. It takes {scale.allowed}.")
