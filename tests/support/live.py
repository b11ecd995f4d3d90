"""Live traffic for a judge that fails rude replies, as its raters do."""

import itertools

from alignment.clock import now_ms
from alignment.domain.case import Case
from alignment.domain.records import HUMAN, Assessment
from alignment.domain.sides import Side, conversation_group, side_of_group
from alignment.judging.judges import create_judge, draft_judge
from alignment.store.assessments import assessment_id_for
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from tests.support.model_server import verdict

JUDGE = "polite"
GOOD, CURT, RUDE = "Here is how.", "See the manual.", "Go away."
MINUTE = 60_000

_numbers = itertools.count()


def failing(*replies):
    return lambda request: verdict("no" if any(reply in request.user for reply in replies) else "yes")


def add_judge(store, server, /, **options):
    server.answer = failing(RUDE)
    return create_judge(
        store, draft_judge(JUDGE, "Is it polite?", **{"model": "openai:/scripted", **options})
    )


def traffic(store, replies, minutes_ago=1, *, now=None, side=None, labelled=False, **fields):
    """A trace for each reply, a millisecond apart. Gives the replies by trace id."""
    start, traces = (now or now_ms()) - round(minutes_ago * MINUTE), []
    for place, reply in enumerate(replies):
        n = next(n for n in _numbers if side in (None, side_of_group(conversation_group(f"c{n}"))))
        label = Assessment(assessment_id_for(), JUDGE, "no" if reply == RUDE else "yes", HUMAN, "rater_1")
        case = Case(trace_id_for(store, n), {"question": f"Question {n}?"}, reply)
        own = {"conversation": side and f"c{n}", "time_ms": start + place, "assessments": (label,) * labelled}
        traces.append(NewTrace(case, **own | fields))
    write_traces(store, traces)
    return {trace.case.trace_id: trace.case.outputs for trace in traces}


def released(store, server):
    """A judge with 30 held-out labels from last month, all of which it agrees with. It passes 20."""
    judge = add_judge(store, server)
    traffic(store, [GOOD, CURT, RUDE] * 10, 30 * 24 * 60, side=Side.HELD_OUT, labelled=True)
    return judge
