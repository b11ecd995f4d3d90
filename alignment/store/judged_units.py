"""What a judge gives one verdict on: a trace, a whole conversation, or one step."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from alignment.domain.case import Part, step_part
from alignment.domain.conversation import whole_content, whole_conversation
from alignment.domain.records import Content, TraceInfo, TraceRecord
from alignment.domain.step_ids import step_id
from alignment.domain.steps import step_records
from alignment.judges.answer import JudgeInput
from alignment.store import index
from alignment.store.connection import Store
from alignment.store.traces import list_turns


def judged_units(store: Store, traces: Iterable[TraceInfo], reads: Collection[Part]) -> list[TraceRecord]:
    """Return a record for each trace, in order. If `reads` has the conversation, its turns become one.

    A conversation that is given as one record already keeps the turns that it has. For a judge of steps,
    a trace becomes a record for each of its steps. To any other judge a step is nothing.
    """
    if step_part(reads):
        steps = (step for each in index.records(store, traces) for step in step_records(each, reads))
        return list({step.trace_id: step for step in steps}.values())
    traces = [trace for trace in traces if not step_id(trace.trace_id)]
    if Part.CONVERSATION not in reads:
        return index.records(store, traces)
    whole = {_unit(trace): trace for trace in traces if isinstance(trace, TraceRecord) and trace.turns}
    loose = [trace for trace in traces if _unit(trace) not in whole]
    wanted = {trace.conversation for trace in loose if trace.conversation}
    stored = index.so_far(store).turns(wanted) if store.max_age else list_turns(store, wanted)
    # Where a trace comes twice the given one wins, since it may be newer than the cached list.
    infos = {trace.trace_id: trace for trace in (*stored, *loose)}
    turns = defaultdict(list)
    for turn in sorted(index.records(store, infos.values()), key=lambda t: (t.time_ms, t.trace_id)):
        turns[_unit(turn)].append(turn)
    return [whole.get(unit) or whole_conversation(turns[unit]) for unit in dict.fromkeys(map(_unit, traces))]


def content_read(judge_input: JudgeInput) -> Content:
    """Return the `content` of the unit that the judge is given."""
    if judge_input.turns:
        return whole_content([index.content_of(turn) for turn in judge_input.turns])
    return index.content_of(judge_input.case)


def _unit(trace: TraceInfo) -> tuple[str | None, str]:
    return trace.conversation, "" if trace.conversation else trace.trace_id
