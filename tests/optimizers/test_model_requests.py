from dataclasses import replace

import pytest

from alignment.errors import SamepageError
from alignment.judges.model_requests import ChatRequest, EmbeddingRequest
from tests.support.faults import JUDGE, ask, scripted

MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello."}]
SCHEMA = {"type": "object", "properties": {"result": {"type": "string"}}, "additionalProperties": False}


def test_a_chat_request_takes_anthropics_form_and_not_the_judges_length_limit(model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", model.key)
    model.answer = lambda request: "<think>Be brief.</think>Hi."
    monkeypatch.setenv("SAMEPAGE_ALLOWED_ADDRESSES", url := f"{model.address}/messages")
    judge = replace(
        JUDGE, model="anthropic:/claude", inference_params={"max_tokens": 5}, options={"base_url": url}
    )
    wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA, "strict": True}}
    [answer] = ask(judge, None, [ChatRequest(MESSAGES, response_format=wanted)], "")
    [sent] = model.requests
    assert (answer.value, sent.system, sent.headers["x-api-key"]) == ("Hi.", "Be brief.", model.key)
    assert sent.body["max_tokens"] > 1000
    assert "response_format" not in sent.body


def test_databricks_is_asked_at_its_serving_endpoints(model, monkeypatch):
    monkeypatch.setenv("DATABRICKS_HOST", model.address.removesuffix("/v1"))
    monkeypatch.setenv("DATABRICKS_TOKEN", model.key)
    model.answer = scripted
    judge = replace(JUDGE, model="databricks:/endpoint")
    [chat] = ask(judge, None, [ChatRequest(MESSAGES)], "")
    [vectors] = ask(judge, None, [EmbeddingRequest(["order", "card"])], "")
    assert (chat.error, len(vectors.value)) == (None, 2)
    paths = [sent.path.removeprefix("/serving-endpoints") for sent in model.requests]
    assert paths == ["/chat/completions", "/embeddings"]


def test_a_provider_that_nobody_knows_is_refused():
    with pytest.raises(SamepageError, match="knows the provider of elsewhere:/model"):
        ask(
            replace(JUDGE, model="elsewhere:/model"),
            None,
            [ChatRequest(MESSAGES)],
            "",
        )


def test_a_reply_that_0_2_0_logged_is_found_again():
    judge = replace(JUDGE, model="openai:/m", inference_params={"seed": 1, "max_tokens": 5})
    assert ChatRequest(MESSAGES[1:], {"type": "json_object"}).key(judge) == "2bfc8e9883f4df63c3bcc52d7aa08cb6"
