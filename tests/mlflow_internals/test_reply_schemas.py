"""A judge's reply schema is built once, and is still the one that MLflow would build."""

from typing import Literal

from mlflow.genai.judges import make_judge

from alignment.mlflow_internals.judges import intercepted, pydantic_to_response_format


def test_a_schema_is_reused_only_for_the_same_values_in_the_same_order():
    calls = []

    def answer(call):
        calls.append(call)
        return '{"result": "a", "rationale": ""}', 0, 0

    for values in (Literal["a", "b"], Literal["b", "a"]):
        judge = make_judge("j", "{{ outputs }}", "openai:/x", feedback_value_type=values)
        judge.timeout = 0
        plain = pydantic_to_response_format(judge._create_response_format_model())
        with intercepted(answer):
            for _ in range(2):
                judge(outputs="x")
                sent = calls[-1].request([])["response_format"]
                assert sent == plain
                sent["json_schema"].clear()
    assert [call.response_format is calls[0].response_format for call in calls] == [True, True, False, False]
