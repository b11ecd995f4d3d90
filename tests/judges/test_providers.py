"""Each provider's request, reply and errors. The errors are worded as the providers word them."""

from dataclasses import replace

import pytest

from alignment.domain.case import Case
from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judges.answer import JudgeInput
from alignment.judges.convert import to_judge
from alignment.judges.models import choose_model, require_vision
from alignment.judges.parameters_sent import as_measured, require_sendable
from alignment.judges.provider_errors import is_too_long
from alignment.judges.runner import run_judge
from alignment.judges.usage import CallTally, Cap, CapReached, Meter, price_of
from alignment.optimizers.catalog import choose
from alignment.progress import silent
from alignment.store.traces import load_judge_inputs
from tests.judges.test_runner import JUDGE, own_address, run
from tests.support import scenario
from tests.support.model_server import Raw, completion, refusal, verdict
from tests.support.providers import APIS, KEY, answering, stand_in_for_all
from tests.support.traces import add_traces

YES, NO = verdict("yes"), verdict("no")
BY_PROVIDER = {uri.partition(":/")[0]: uri for uri in reversed(APIS)}
ONE_OF_EACH_FORM = [BY_PROVIDER[name] for name in ("openai", "anthropic", "gemini", "bedrock", "hosted_vllm")]
IMAGE = "iVBORw0KGgo="


@pytest.fixture(autouse=True)
def providers(model, monkeypatch):
    stand_in_for_all(model, monkeypatch)


def on(provider, **fields):
    return replace(JUDGE, model=BY_PROVIDER.get(provider, provider), **fields)


def error(status, message, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def aws(status, kind, message):
    return Raw(status, {"message": message}, {"x-amzn-ErrorType": kind})


@pytest.mark.parametrize("uri", APIS)
def test_a_provider_gets_what_plain_mlflow_sends_and_is_counted_and_capped(model, uri):
    judge = on(choose_model(uri)[0])
    model.answer = answering(APIS[uri], YES, thinking=f"A draft: {NO}")
    meter = Meter(Cap(calls=3))
    with meter.running():
        [answer] = run(definition=judge)
        with pytest.raises(CapReached):
            run(10, judge)
    assert (answer.value, answer.error) == ("yes", None)
    assert (len(model.requests), meter.usage.calls, meter.usage.tokens) == (3, 3, 300)

    candidate = as_measured(judge, [answer])
    assert candidate.inference_params == {"temperature": 0}
    model.answer = answering(APIS[uri], YES)
    assert to_judge(candidate)(inputs={"n": 0}, outputs="reply 0").value == "yes"
    ours, plain = model.requests[0].body, model.requests[-1].body
    assert ours.get("generationConfig", ours)["temperature"] == 0
    if uri.startswith("hosted_vllm"):  # LiteLLM words the schema itself when it is given a class.
        del ours["response_format"], plain["response_format"]
    assert ours == plain


@pytest.mark.parametrize("uri", ONE_OF_EACH_FORM)
def test_images_and_parameters_take_the_providers_form(model, uri):
    from alignment.judges.client import ModelClient
    from alignment.judges.mlflow_adapter import routed

    judge = on(uri, inference_params={"top_p": 0.5})
    model.answer = answering(APIS[uri], YES)
    with routed(ModelClient(judge, 1, 30), CallTally(), [("[Image 1]", f"data:image/png;base64,{IMAGE}")]):
        assert to_judge(judge)(inputs="See [Image 1].", outputs="A cat.").value == "yes"
    [sent] = model.requests
    form = {
        "openai": f'"image_url": {{"url": "data:image/png;base64,{IMAGE}"}}',
        "anthropic": f'"source": {{"type": "base64", "media_type": "image/png", "data": "{IMAGE}"}}',
        "gemini": f'"inlineData": {{"mimeType": "image/png", "data": "{IMAGE}"}}',
    }
    assert form[APIS[uri].form] in sent.text
    assert "temperature" not in sent.text and ('"top_p": 0.5' in sent.text or '"topP": 0.5' in sent.text)


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("openai:/gpt-3.5-turbo", None),
        ("ollama", Raw(200, {"capabilities": ["completion"]})),
        ("openrouter:/unlisted", error(404, "No endpoints found that support image input", code=404)),
        ("groq", error(500, "this model is missing data required for image input")),
    ],
)
def test_a_model_that_cannot_see_gives_no_verdict_and_the_job_goes_on(model, provider, reply):
    from alignment.judges.client import ModelClient
    from alignment.judges.mlflow_adapter import routed

    judge, model.answer = on(provider), lambda request: reply
    client, images = ModelClient(judge, 1, 30), [("[Image 1]", f"data:image/png;base64,{IMAGE}")]
    with pytest.raises(Exception, match="cannot see"), routed(client, CallTally(), images):
        require_vision(judge)
        to_judge(judge)(inputs="See [Image 1].", outputs="A cat.")
    assert not client.fatal and len(model.requests) == bool(reply)


def test_the_runner_sends_no_image_to_a_model_that_is_listed_without_vision(model):
    case = Case("tr-1", {"photo": f"data:image/png;base64,{IMAGE}"}, "A cat.")
    [(_, answer)] = run_judge(on("openai:/gpt-3.5-turbo"), None, [JudgeInput(case)])
    assert "cannot see" in answer.error and not model.requests


def test_a_judge_of_every_step_calls_tools_in_each_form(store, model):
    judge_inputs = load_judge_inputs(store, add_traces(store, scenario.rows(1)), [])
    for uri in (*ONE_OF_EACH_FORM, BY_PROVIDER["togetherai"]):
        model.requests.clear()
        model.answer = answering(APIS[uri], YES, tool="get_root_span")
        judge = on(uri, instructions="Is {{ trace }} fine?")
        [(_, answer)] = run_judge(judge, Scale.pass_fail(), judge_inputs, silent, lambda: None)
        assert (answer.value, answer.error, answer.input_tokens) == ("yes", None, 140), uri
        assert "reply 0000" in model.requests[1].text
        assert ("signed" in model.requests[1].text) == uri.startswith("gemini")


TOO_LONG = [
    ("openai", error(400, "This model's maximum context length is 128000 tokens.")),
    (
        "openai",
        error(429, "Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000.", type="tokens"),
    ),
    ("anthropic", error(400, "prompt is too long: 213462 tokens > 200000 maximum")),
    ("anthropic", error(413, "Request exceeds the maximum size", type="request_too_large")),
    ("gemini", error(400, "The input token count (1196265) exceeds the maximum number of tokens allowed")),
    ("bedrock", aws(400, "ValidationException", "Input is too long for requested model.")),
    ("groq", error(400, "Please reduce the length of the messages or completion.")),
    (
        "mistral",
        Raw(400, {"object": "error", "message": "too large for model with 131072 maximum context length"}),
    ),
    ("xai", Raw(400, {"code": "invalid", "error": "This model's maximum prompt length is 131072 but"})),
    ("togetherai", error(400, "The input (300000 tokens) is longer than the model's context length")),
    ("hosted_vllm", error(400, "This model's maximum context length is 4096 tokens.")),
]
ONE_TRACE = [
    (
        "openrouter",
        error(403, 'm requires moderation. Your input was flagged for "violence".', code=403),
        "filter",
    ),
    ("openrouter", error(200, "Provider returned error"), "Provider returned error"),
    ("azure", error(400, "The response was filtered.", code="content_filter"), "content filter"),
    ("gemini", Raw(200, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}), "content filter"),
    ("gemini", Raw(200, {"candidates": [{"content": {}, "finishReason": "MAX_TOKENS"}]}), "token limit"),
    (
        "openai",
        Raw(200, {"choices": [{"message": {"refusal": "I cannot help."}}]}),
        "refused to answer: I cannot",
    ),
    (
        "togetherai",
        Raw(200, {"choices": [{"message": {"content": NO}, "finish_reason": "length"}]}),
        "token limit",
    ),
    (
        "anthropic",
        Raw(
            200,
            {
                "id": "",
                "model": "",
                "role": "assistant",
                "content": [],
                "stop_reason": "refusal",
                "usage": {},
            },
        ),
        "refused to answer",
    ),
]


@pytest.mark.parametrize(
    ("provider", "reply", "cause"), [(*each, "too long") for each in TOO_LONG] + ONE_TRACE
)
def test_one_trace_never_ends_a_job(model, monkeypatch, provider, reply, cause):
    monkeypatch.setenv("SAMEPAGE_CONCURRENCY", "1")
    usual = answering(APIS[BY_PROVIDER[provider]], YES)
    model.answer = lambda request: reply if "reply 0" in request.text else usual(request)
    bad, good = run(2, on(provider))
    assert cause in bad.error and is_too_long(bad.error) == (cause == "too long")
    assert (bad.value, good.value, len(model.requests)) == (None, "yes", 2)


@pytest.mark.parametrize(
    ("provider", "reply", "cause"),
    [
        ("anthropic", error(400, "Your credit balance is too low to access the Anthropic API."), "no credit"),
        ("anthropic", error(400, "You have reached your specified API usage limits."), "spending limit"),
        ("openrouter", error(200, "Insufficient credits.", code=402), "no credit"),
        ("openrouter", error(400, "m is not a valid model ID", code=400), "not found"),
        ("openrouter", error(403, "Key limit exceeded", code=403), "refused access"),
        ("deepseek", error(402, "Insufficient Balance"), "no credit"),
        ("deepseek", error(400, "Model Not Exist"), "not found"),
        ("gemini", error(400, "API key not valid. Please pass a valid API key."), "key.*GEMINI_API_KEY"),
        (
            "gemini",
            error(429, "Quota.", details=[{"quotaId": "GenerateRequestsPerDayPerProject"}]),
            "the day",
        ),
        (
            "vertex_ai",
            Raw(403, [{"error": {"code": 403, "message": "Permission denied."}}]),
            "Permission denied",
        ),
        (
            "xai",
            Raw(400, {"code": "invalid", "error": f"Incorrect API key provided: {KEY}."}),
            "refused the key",
        ),
        ("azure", error(404, "The API deployment does not exist.", code="DeploymentNotFound"), "not found"),
        ("groq", error(400, "The model has been decommissioned."), "not found"),
        ("mistral", Raw(401, {"detail": "Unauthorized"}), "refused the key"),
        ("togetherai", error(402, "Credit limit exceeded."), "no credit"),
        (
            "bedrock",
            aws(403, "AccessDeniedException", "You don't have access to the model."),
            "refused access",
        ),
        (
            "bedrock",
            aws(400, "ValidationException", "The provided model identifier is invalid."),
            "not found",
        ),
        ("hosted_vllm", error(401, f"Bad key {KEY}"), "refused the key"),
        (
            "openai",
            error(400, "Unsupported parameter: 'max_tokens' is not supported."),
            "parameter max_tokens",
        ),
    ],
)
def test_a_lasting_refusal_ends_the_job(model, monkeypatch, provider, reply, cause):
    monkeypatch.setenv("SAMEPAGE_CONCURRENCY", "2")
    model.answer = lambda request: reply
    with pytest.raises(SamepageError, match=cause) as raised:
        run(50, on(provider, inference_params={"max_tokens": 500}))
    assert len(model.requests) <= 2 and KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        (
            "gemini",
            error(429, "Please check your plan and billing details.", details=[{"retryDelay": "0.1s"}]),
        ),
        ("bedrock", aws(429, "ThrottlingException", "Too many tokens, please wait before trying again.")),
        ("anthropic", error(529, "Overloaded", type="overloaded_error")),
        ("openrouter", Raw(200, {"choices": [{"error": {"code": 502, "message": "Provider disconnected"}}]})),
        ("hosted_vllm", error(429, "Slow down.", {"Retry-After": "0.1"})),
        ("anthropic", error(400, "'claude-sonnet-4-20250514' does not support output format.")),
    ],
)
def test_what_may_pass_is_tried_again(model, provider, reply):
    usual = answering(APIS[BY_PROVIDER[provider]], YES)
    model.answer = lambda request: usual(request) if model.requests[1:] else reply
    assert (run(definition=on(provider))[0].value, len(model.requests)) == ("yes", 2)


@pytest.mark.parametrize(
    "cut", [lambda n: min(n, 4096), lambda n: n if n <= 4096 else 2050, lambda n: min(n, 4000)]
)
def test_a_prompt_that_ollama_cut_gives_no_verdict(model, cut):
    def answer(request):
        return Raw(200, completion(request, YES) | {"usage": {"prompt_tokens": cut(len(request.user) // 4)}})

    model.answer = answer
    run(definition=on("ollama"))
    empty = len(model.requests[0].user) - len("reply 0")
    tokens = [300, 2048, 2050, 3999, 4200, 40_000]  # Some of those that fit have a count that could be a cut.
    judge_inputs = [JudgeInput(Case("t", {"n": 0}, "x" * (4 * count - empty))) for count in tokens]
    answers = dict(run_judge(on("ollama"), Scale.pass_fail(), judge_inputs, silent, lambda: None))
    assert [answers[n].value for n in range(6)] == ["yes"] * 4 + [None] * 2
    assert "OLLAMA_CONTEXT_LENGTH" in answers[4].error and not is_too_long(answers[4].error)


def test_a_withheld_key_is_named_with_the_flag_that_sends_it(model, monkeypatch):
    model.answer, judge = (lambda request: refusal(401, "Unauthorized")), own_address(model.address)
    with pytest.raises(SamepageError, match=r"none was sent.*Set SAMEPAGE_MODEL_KEY.*--allow-address"):
        run(definition=judge)
    monkeypatch.setenv("SAMEPAGE_MODEL_KEY", KEY)
    with pytest.raises(SamepageError, match=f"withheld.*SAMEPAGE_MODEL_KEY.*--allow-address {model.address}"):
        run(definition=judge)
    monkeypatch.setenv("SAMEPAGE_ALLOWED_ADDRESSES", model.address)
    with pytest.raises(SamepageError, match=r"refused the key.*Check SAMEPAGE_MODEL_KEY"):
        run(definition=judge)


def test_a_candidate_records_only_the_parameters_that_were_sent(model, monkeypatch):
    gemini = on("gemini", inference_params={"seed": 1, "reasoning_effort": "low"})
    model.answer = answering(APIS[gemini.model], YES)
    assert as_measured(gemini, run(1, gemini)).inference_params == {
        "temperature": 0,
        "reasoning_effort": "low",
    }
    assert model.requests[0].body["generationConfig"]["thinkingConfig"] == {"thinkingBudget": 1024}
    with pytest.raises(SamepageError, match="cannot send seed"):
        require_sendable(gemini)

    unsupported = refusal(
        400, "Unsupported value: 'temperature' does not support this value with this model."
    )
    model.answer = lambda request: unsupported if "temperature" in request.body else YES
    cold = on("openai", inference_params={"temperature": 0})
    assert as_measured(cold, run(1, cold)).inference_params == {}
    with pytest.raises(SamepageError, match="parameter temperature"):
        run(1, on("openai", inference_params={"temperature": 0.7}))

    monkeypatch.setenv("OPENAI_API_BASE", model.address)
    decided = {"name": "evaluation", "type": "predicate", "probability": 0.9}
    used = {"input_tokens": 9, "output_tokens": 0}
    model.answer = lambda request: Raw(200, {"model": "m", "answers": [decided], "usage": used})
    decisions = on("openai", value_type=bool, options={"model_api": "decisions"})
    [answer] = run(1, decisions)
    assert (answer.value, answer.input_tokens, as_measured(decisions, [answer])) == ("yes", 9, decisions)
    model.answer = lambda request: refusal(401, "No.")
    with pytest.raises(SamepageError, match="HTTP 401"):
        run(3, decisions)


def test_models_that_cannot_be_used_are_refused_before_any_call(model, monkeypatch):
    with pytest.raises(SamepageError, match="--reflection-model"):
        choose(on("databricks"))
    assert choose(on("databricks"), reflection_model="openai:/gpt-4.1-mini").optimizer == "guidelines"
    for uri in ("opnai:/gpt-4.1", "cohere:/command", "huggingface:/http://127.0.0.1/m", "gemini:/"):
        with pytest.raises(SamepageError, match="is not a model"):
            choose_model(uri)
    with pytest.raises(SamepageError, match="only Anthropic's models"):
        run(definition=on("bedrock:/us.amazon.nova-lite-v1:0"))
    monkeypatch.delenv("AZURE_API_VERSION")
    with pytest.raises(SamepageError, match="Set AZURE_API_VERSION"):
        run(definition=on("azure"))
    assert not model.requests and price_of("togetherai:/openai/gpt-oss-120b")
