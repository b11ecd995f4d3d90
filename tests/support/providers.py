"""Each provider's API as its documentation gives it, on the scripted model's loopback server."""

import json
from dataclasses import dataclass
from types import SimpleNamespace
from urllib.parse import urlsplit

from requests.adapters import HTTPAdapter

from tests.support.model_server import Raw, completion, refusal

KEY = "key-0123456789"
BEARER = ("Authorization", f"Bearer {KEY}")
_VERTEX = "aiplatform.googleapis.com/v1/projects/p/locations/global/publishers"
_CLAUDE = "us.anthropic.claude-haiku-4-5-20251001-v1"


@dataclass(frozen=True)
class Api:
    form: str
    url: str
    header: tuple[str, str] = BEARER


APIS = {
    "openai:/gpt-4.1-mini": Api("openai", "api.openai.com/v1/chat/completions"),
    "azure:/mine": Api(
        "openai",
        "mine.openai.azure.com/openai/deployments/mine/chat/completions?api-version=2024-10-21",
        ("api-key", KEY),
    ),
    "anthropic:/claude-haiku-4-5": Api("anthropic", "api.anthropic.com/v1/messages", ("x-api-key", KEY)),
    "gemini:/gemini-2.5-flash": Api(
        "gemini",
        "generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent",
        ("x-goog-api-key", KEY),
    ),
    "vertex_ai:/gemini-2.5-flash": Api("gemini", f"{_VERTEX}/google/models/gemini-2.5-flash:generateContent"),
    "vertex_ai:/claude-haiku-4-5": Api(
        "anthropic", f"{_VERTEX}/anthropic/models/claude-haiku-4-5:rawPredict"
    ),
    f"bedrock:/{_CLAUDE}:0": Api(
        "anthropic", f"/model/{_CLAUDE}%3A0/invoke", ("Authorization", "AWS4-HMAC-SHA256 Credential=id")
    ),
    "openrouter:/openai/gpt-4.1-mini": Api("openai", "openrouter.ai/api/v1/chat/completions"),
    "groq:/m": Api("openai", "api.groq.com/openai/v1/chat/completions"),
    "mistral:/m": Api("openai", "api.mistral.ai/v1/chat/completions"),
    "deepseek:/m": Api("openai", "api.deepseek.com/v1/chat/completions"),
    "xai:/m": Api("openai", "api.x.ai/v1/chat/completions"),
    "togetherai:/m": Api("openai", "api.together.xyz/v1/chat/completions"),
    "ollama:/m": Api("openai", "localhost:11434/v1/chat/completions", ("Authorization", "")),
    "hosted_vllm:/m": Api("openai", "/v1/chat/completions"),  # Only LiteLLM knows it.
}
_FIELDS = {
    "gemini": {"contents", "system_instruction", "generationConfig", "tools", "toolConfig"},
    "anthropic": {"model", "anthropic_version", "messages", "system", "max_tokens", "temperature", "top_p"}
    | {"thinking", "output_config", "tools", "tool_choice"},
}


def stand_in_for_all(model, monkeypatch):
    """Give every provider a key, and send all their requests to `model`. No SDK looks for credentials."""
    from mlflow.gateway.providers.vertex_ai import VertexAIProvider

    names = "OPENAI AZURE ANTHROPIC GEMINI OPENROUTER GROQ MISTRAL DEEPSEEK XAI TOGETHERAI HOSTED_VLLM"
    root = model.address.removesuffix("/v1")
    settings = {f"{name}_API_KEY": KEY for name in names.split()} | {
        "AZURE_API_BASE": "https://mine.openai.azure.com",
        "AZURE_API_VERSION": "2024-10-21",
        "VERTEX_PROJECT": "p",
        "HOSTED_VLLM_API_BASE": model.address,
        "AWS_ENDPOINT_URL": root,
        "AWS_ACCESS_KEY_ID": "id",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_REGION": "us-east-1",
        "AWS_CONFIG_FILE": "none",
        "AWS_SHARED_CREDENTIALS_FILE": "none",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    for name in (
        "OPENAI_API_BASE",
        "OLLAMA_API_KEY",
        "VERTEX_LOCATION",
        "AWS_ROLE_ARN",
        "AWS_PROFILE",
        "AWS_BEARER_TOKEN_BEDROCK",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(VertexAIProvider, "_get_credentials", lambda self: SimpleNamespace(token=KEY))
    send = HTTPAdapter.send

    def to_loopback(self, request, **options):
        request.headers["X-Meant-For"] = urlsplit(request.url).netloc
        request.url = root + request.path_url
        return send(self, request, **{**options, "proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", to_loopback)


def url_of(request):
    return request.headers.get("X-Meant-For", "") + request.path


def answering(api, text, thinking="", tool=None):
    """A script that refuses what the provider would, and else answers in its form, with 70 and 30 tokens."""

    def answer(request):
        if request.path == "/api/show":
            return Raw(200, {"capabilities": ["completion", "vision"]})
        if url_of(request) != api.url:
            return refusal(404, f"No route {url_of(request)}.")
        if request.headers.get(api.header[0], "").partition("/")[0] != api.header[1]:
            return refusal(401, "No key.")
        if unknown := request.body.keys() - _FIELDS.get(api.form, request.body.keys()):
            return refusal(400, f"Unknown name {min(unknown)}.")
        calls = None if _has_tool_result(request) else tool
        return Raw(200, _REPLIES[api.form](request, text, thinking, calls))

    return answer


def _has_tool_result(request):
    marks = ('"role": "tool"', '"type": "tool_result"', '"functionResponse"')
    return any(mark in request.text for mark in marks)


def _openai(request, text, thinking, tool):
    reply = completion(request, text) | {
        "usage": {"prompt_tokens": 70, "completion_tokens": 30, "total_tokens": 100}
    }
    reply["choices"][0]["message"]["reasoning_content"] = thinking
    if tool:
        call = {"id": "c1", "type": "function", "function": {"name": tool, "arguments": json.dumps({})}}
        reply["choices"][0]["message"] |= {"content": None, "tool_calls": [call]}
    return reply


def _anthropic(request, text, thinking, tool):
    thought = [{"type": "thinking", "thinking": thinking, "signature": "s"}] if thinking else []
    said = (
        {"type": "tool_use", "id": "c1", "name": tool, "input": {}}
        if tool
        else {"type": "text", "text": text}
    )
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude",
        "content": [*thought, said],
        "stop_reason": "tool_use" if tool else "end_turn",
        "usage": {"input_tokens": 70, "output_tokens": 30},
    }


def _gemini(request, text, thinking, tool):
    thought = [{"text": thinking, "thought": True}] if thinking else []
    said = (
        {"functionCall": {"name": tool, "args": {}}, "thoughtSignature": "signed"} if tool else {"text": text}
    )
    counts = {"promptTokenCount": 70, "candidatesTokenCount": 10, "thoughtsTokenCount": 20}
    return {
        "candidates": [{"content": {"role": "model", "parts": [*thought, said]}, "finishReason": "STOP"}],
        "usageMetadata": counts | {"totalTokenCount": 100},
    }


_REPLIES = {"openai": _openai, "anthropic": _anthropic, "gemini": _gemini}
