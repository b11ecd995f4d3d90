import pytest

from alignment.aligning.aligning import align
from alignment.aligning.alignments import alignment_records
from alignment.aligning.forecasting import forecast_alignment
from alignment.errors import SamepageError
from alignment.judges.usage import Cap, CapReached, Usage, price_of
from alignment.judging.scoring import score
from alignment.store.runs import usage_of
from tests.support import scenario
from tests.support.model_server import Raw
from tests.support.scenario import JUDGE, scripted_judge

PRICED = "openai:/gpt-4.1-mini"  # $0.40 a million tokens read, and $1.60 a million written.


def test_the_forecast_is_near_the_real_use_and_leaves_out_stored_verdicts(store, model):
    scenario.set_up(store, model, 60, model=PRICED)
    whole = forecast_alignment(store, JUDGE)
    score(store, JUDGE)
    rest = forecast_alignment(store, JUDGE)
    assert whole.calls - rest.calls == len(model.requests) == 60

    model.requests.clear()
    used = align(store, JUDGE).usage
    assert (used.calls, used.input_tokens) == (
        len(model.requests),
        sum(len(r.text) // 4 for r in model.requests),
    )
    assert used.dollars == pytest.approx(used.input_tokens * 0.4e-6 + used.output_tokens * 1.6e-6)
    assert 0.5 < used.calls / rest.calls <= 1.1
    assert forecast_alignment(store, JUDGE).calls == align(store, JUDGE).usage.calls == 0


def test_a_cap_on_calls_is_exact_at_every_stage_and_resuming_pays_nothing_twice(store, model):
    scenario.set_up(store, model, 40)
    found, forecasts = None, []
    while found is None:
        sent = len(model.requests)
        forecasts.append(forecast_alignment(store, JUDGE).calls)
        try:
            found = align(store, JUDGE, cap=Cap(calls=23))
        except CapReached as stop:
            assert "cap of 23 calls" in str(stop)
            record = alignment_records(store, JUDGE)[0]
            assert (record.status, usage_of(record).calls, len(model.requests) - sent) == ("KILLED", 23, 23)
    assert found.changed and len(forecasts) > 2
    assert forecasts == [forecasts[0] - 23 * stops for stops in range(len(forecasts))]
    assert len({request.text for request in model.requests}) == len(model.requests)


@pytest.mark.parametrize("cap", [Cap(tokens=2000), Cap(dollars=0.0008)])
def test_other_caps_overshoot_by_the_calls_in_flight_even_if_no_usage_is_reported(
    store, model, monkeypatch, cap
):
    monkeypatch.setenv("SAMEPAGE_CONCURRENCY", "2")
    scenario.set_up(store, model, 40, model=PRICED)

    def with_no_usage(request):
        message = {"role": "assistant", "content": scripted_judge(request)}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return Raw(
            200, {"id": "x", "object": "chat.completion", "created": 0, "model": "x", "choices": [choice]}
        )

    model.answer = with_no_usage
    with pytest.raises(CapReached):
        align(store, JUDGE, cap=cap)
    used = usage_of(alignment_records(store, JUDGE)[0])
    spent, most = (used.tokens, cap.tokens) if cap.tokens else (used.dollars, cap.dollars)
    assert used.calls == len(model.requests)
    assert spent * (used.calls - 2) / used.calls < most * 1.01 and most <= spent


def test_an_unknown_price_is_unknown_and_takes_no_cap_in_dollars(store, model):
    scenario.set_up(store, model, 40)
    forecast = forecast_alignment(store, JUDGE, reflection_model=PRICED)
    assert forecast.dollars is None and "cost unknown (no price for openai:/scripted)" in str(forecast)
    with pytest.raises(SamepageError, match="No price is known for openai:/scripted"):
        align(store, JUDGE, cap=Cap(dollars=1))
    assert not model.requests
    # The catalogue lists the first at zero. The second only shares a name with a priced model.
    assert price_of("ollama:/codegemma") is price_of("llamafile:/gpt-4.1-mini") is None
    assert Usage.of("openai:/text-embedding-3-small", 1, 10**6, 0).dollars == pytest.approx(0.02)


@pytest.mark.parametrize("most", [0, -1, float("nan"), float("inf")])
def test_a_cap_that_could_not_hold_is_refused(most):
    with pytest.raises(SamepageError, match="above zero"):
        Cap(dollars=most)
