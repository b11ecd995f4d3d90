"""Forecasts against what a model is really sent."""

import json

import pytest
from mlflow.genai.judges import make_judge

import alignment
from tests.support.kinds import MODEL, add, register, tool_calls, tool_results, turn
from tests.support.model_server import verdict


def test_a_judge_of_the_whole_trace_is_forecast_with_its_tools_and_their_calls(store, model):
    add(store, *(turn(store, n, "Here is how. " * 40, [("fine", True)]) for n in range(2)))
    register(store, make_judge("fine", "Is {{ trace }} fine?", MODEL, feedback_value_type=bool))
    replies = tool_calls(("list_spans", {})), tool_calls(("get_root_span", {})), verdict(True)
    model.answer = lambda request: replies[len(tool_results(request))]

    forecast = alignment.forecast_score(store, "fine")
    assert forecast.calls == alignment.score(store, "fine").usage.calls == 6
    sent = sum(len(json.dumps(request.body)) for request in model.requests)
    assert forecast.input_tokens == pytest.approx(sent / 4, rel=0.2)
