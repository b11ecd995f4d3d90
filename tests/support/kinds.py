"""A world that every kind of judge can read, and a model that every kind can talk to.

As in `scenario`, raters fail refunds, and the judge does so only once it is sent RULE.
"""

import json
import re
import uuid

from alignment.domain.case import Case, Passage, ToolCall
from alignment.domain.records import HUMAN, Assessment
from alignment.store.assessments import assessment_id_for
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from tests.support import scenario
from tests.support.model_server import Raw, verdict

MODEL = "openai:/scripted"


def turn(store, n, text, labels=(), conversation=None, time_ms=None, **changes):
    """Every part holds `text`. `labels` are (judge, value)."""
    parts = {
        "inputs": {"question": f"Question {n:04d}?"},
        "outputs": f"{text} (reply {n:04d})",
        "passages": (Passage(f"{text} (passage {n:04d})"),),
        "tool_calls": (ToolCall("look_up", {"about": f"{text} (call {n:04d})"}, "found"),),
        "expectations": {"expected_response": f"Expected {n:04d}.", "guidelines": [f"Be brief {n:04d}."]},
    }
    notes = tuple(
        Assessment(assessment_id_for(), judge, value, HUMAN, "rater_1", f"Because of reason-{n:04d}.")
        for judge, value in labels
    )
    case = Case(trace_id_for(store, uuid.uuid4().hex), **parts | changes)
    return NewTrace(case, notes, {}, conversation, time_ms or 1_700_000_000_000 + n)


def add(store, *turns):
    write_traces(store, turns)
    return [each.case.trace_id for each in turns]


def register(store, scorer):
    """As a user of plain MLflow would."""
    store.activate()
    scorer.register(experiment_id=store.experiment_id)


def tool_calls(*calls):
    """The model's reply that calls these tools, each a (name, arguments)."""
    listed = [
        {"id": f"call_{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for n, (name, given) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": None, "tool_calls": listed}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
    return Raw(
        200,
        {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": "scripted",
            "choices": [choice],
        },
    )


def tool_results(request):
    return [message["content"] for message in request.body["messages"] if message["role"] == "tool"]


def answering(good="yes", bad="no"):
    def answer(request):
        if "ExtractedToolsFromTrace" in request.text:
            return json.dumps({"tools": []})
        if scenario.asks_for_guidelines(request):
            return scenario.scripted_judge(request)
        if request.body.get("tools") and not tool_results(request):
            return tool_calls(("get_root_span", {}))
        read = request.user + "".join(tool_results(request))
        return verdict(bad if scenario.RULE in request.system and "refund" in read else good)

    return answer


def numbers_in(requests):
    """The traces whose text or reasons these requests hold."""
    pattern = r"(?:Question |reply |passage |call |reason-|Expected )(\d{4})"
    return {int(n) for request in requests for n in re.findall(pattern, request.text)}
