"""Converting a provider's or framework's request or response to `messages`, with the rest as settings.

Each converter returns the very record that it was given unless the record is plainly in its format, since an
app's own fields may have any name. MLflow has these conversions only in its web interface.
"""

from collections.abc import Callable
from typing import Any, cast

from alignment.domain.reader.items import ASSISTANT, FOLDED, ROLES, SETTINGS, USER
from alignment.domain.reader.message_parts import Record, folding, message
from alignment.domain.reader.values import is_empty, parsed, records, word

HISTORY_KEYS = ("history", "chat_history", "message_history", "conversation_history", "conversation")

QUESTION_KEYS = ("question", "query", "message", "input", "prompt", "user_input", "user_message", "text")
_REQUEST_OPTIONS = frozenset(
    """anthropic_version api_base api_version base_url betas container context_management extra_body
    extra_headers extra_query keep_alive logit_bias max_tool_calls mcp_servers metadata modalities
    output_config prompt_cache_key prompt_cache_retention safety_identifier stop_sequences think timeout
    verbosity web_search_options""".split()  # noqa: SIM905
)
_OPTION_RECORDS = ("audio", "options", "prediction", "reasoning", "text", "thinking")  # Else the app's own.
_GEMINI_OPTIONS = {"config", "generation_config", "generationConfig", "safety_settings", "safetySettings"}
_GEMINI_OPTIONS |= {"request_options", "system_instruction", "systemInstruction", "tool_config"}
# All else in a model's response is about the call. Providers keep adding such fields.
_OF_A_RESPONSE = SETTINGS | {
    *("choices", "delta", "message", "messages", "output", "custom_outputs", FOLDED),
    *("error", "incomplete_details", "status", "instructions", "reasoning", "text"),
}
_LLAMA_INDEX_REQUESTS = ("str_or_query_bundle", "query_bundle", "user_msg")
_PAIRS = (("user", "assistant"), ("human", "ai"), ("user", "bot"), ("question", "answer"))


def convert(value: Any) -> Any:
    """Return the value in the form that `messages` reads, or the same object if it needs no converting."""
    if isinstance(value, dict):
        for converter, keys in _CONVERTERS.items():
            if not keys.isdisjoint(value):
                value = converter(value)
    return value


def convert_reply(outputs: Any) -> Any:
    """Return LangGraph's state with its workers as assistants, unnamed where only one agent answers.

    A worker often reports as a human, so that the next agent reads the report as a request.
    """
    given = outputs.get("messages") if isinstance(outputs, dict) else None
    if not isinstance(given, list) or len(records(given)) != len(given):
        return outputs
    messages = [_langchain(each) for each in given]
    users = [word(each, "name") for each in messages if _is_human(each)]
    changed = [
        {**each, "role": ASSISTANT} if _is_human(each) and word(each, "name") not in (users[0], "") else each
        for each in messages
    ]
    if len(messages) > 1 and all(map(_is_human, messages[-2:])):
        changed[-1] = {**messages[-1], "role": ASSISTANT}
    replies = [each for each in changed if ROLES.get(word(each, "role") or word(each, "type")) == ASSISTANT]
    if len({word(each, "name") for each in replies if each.get("content")}) == 1:
        named = {id(each) for each in replies}
        changed = [folding(each, {"name"}) if id(each) in named else each for each in changed]
    is_same = all(new is old for new, old in zip(changed, messages, strict=True))
    return outputs if is_same else {**outputs, "messages": changed}


def _is_human(record: Record) -> bool:
    return word(record, "type") == "human"


def _envelope(record: Record, messages: Any, *used: str, shown: tuple[str, ...] = ()) -> Record:
    """Return the `messages`, made of the `used` keys, with the `shown` keys. The rest become settings."""
    rest = {key: value for key, value in record.items() if key not in used and not is_empty(value)}
    beside = {key: rest.pop(key) for key in list(rest) if key in shown}
    return {"messages": messages or [_message(ASSISTANT, "")], **beside, FOLDED: rest}


def _message(role: str, content: Any) -> Record:
    """Return a message with this content, which may be a whole message already."""
    if isinstance(content, dict) and (content.keys() & {"parts", "blocks"}):
        return {**content, "role": content.get("role") or role}
    return {"role": role, "content": content}


def _openai(record: Record) -> Record:
    """Convert OpenAI's format and those that follow it, Anthropic's requests, and Ollama's replies."""
    is_choice = "finish_reason" in record and any(
        isinstance(record.get(k), dict) for k in ("message", "delta")
    )
    choices = records(record.get("choices"))
    if choices and all(word(each, "text") and "finish_reason" in each for each in choices):
        return _envelope(record, [_message(ASSISTANT, each["text"]) for each in choices], "choices")
    key = "message" if "message" in record else "response"
    if record.keys() >= {"model", "done", key}:
        reply = record[key]
        return _envelope(record, [reply if isinstance(reply, dict) else _message(ASSISTANT, reply)], key)
    is_completion = any("finish_reason" in each for each in choices) and "model" in record
    if is_choice or is_completion or word(record, "object").startswith(("response", "chat.completion")):
        return folding(record, record.keys() - _OF_A_RESPONSE)
    if record.keys() & {"model", "anthropic_version"} and record.keys() & {"messages", "input"}:
        options = {key for key in _OPTION_RECORDS if isinstance(record.get(key), dict)}
        return folding(record, _REQUEST_OPTIONS | options)
    return record


def _gemini(record: Record) -> Record:
    candidates = records(record.get("candidates"))
    contents = [each["content"] for each in candidates if isinstance(each.get("content"), dict)]
    is_response = "candidates" in record and record.keys() & {"usage_metadata", "usageMetadata"}
    if is_response or any("parts" in each for each in contents):
        messages = [_message(ASSISTANT, {**each, "parts": each.get("parts") or []}) for each in contents]
        about = [
            {key: v for key, v in each.items() if key != "content" and v is not None} for each in candidates
        ]
        return _envelope(
            {**record, "candidates": about}, messages, shown=("prompt_feedback", "promptFeedback")
        )
    for key in ("content", "new_message"):  # The Agent Development Kit's event, and its request.
        if isinstance(inner := record.get(key), dict) and inner.keys() >= {"role", "parts"}:
            return _envelope(record, [inner], key)
    if "contents" not in record:
        return record
    given = record["contents"] if isinstance(record["contents"], list) else [record["contents"]]
    has_messages = any("parts" in each for each in records(given))
    if not (has_messages or record.keys() & {"model", "config", "generation_config"}):
        return record
    config = record["config"] if isinstance(record.get("config"), dict) else record
    rules = config.get("system_instruction") or config.get("systemInstruction")
    system = [{**_message("system", rules), "role": "system"}] if rules else []
    asked = [_message(USER, each) for each in given] if has_messages else [_message(USER, given)]
    return _envelope(record, system + asked, "contents", shown=tuple(record.keys() - _GEMINI_OPTIONS))


def _bedrock(record: Record) -> Record:
    is_request = "modelId" in record
    if not (is_request or "ResponseMetadata" in record or record.keys() >= {"stopReason", "output"}):
        return record
    role = USER if is_request else ASSISTANT
    if isinstance(body := parsed(record.get("body")), dict):  # InvokeModel, in the model's own format.
        results = records(body.get("results")) or records(body.get("outputs")) or [body]
        keys = ("prompt", "inputText", "generation", "completion", "outputText", "text")
        if text := next((word(results[0], key) for key in keys if word(results[0], key)), None):
            return _envelope({**record, "body": body}, [_message(role, text)])
        is_chat = body.keys() & {"messages", "choices", "role", "output"}
        return _envelope(record, [body], "body") if is_chat else record
    if is_request and records(record.get("messages")):
        system = [_message("system", record["system"])] if record.get("system") else []
        return _envelope(record, system + record["messages"], "messages", "system")
    if isinstance(output := record.get("output"), dict):
        return _envelope(record, [output.get("message") or _message(role, output)], "output")
    return record


def _llama_index(record: Record) -> Record:
    result = record.get("result") if len(record) == 1 else None
    if isinstance(result, dict) and result.keys() >= {"response", "current_agent_name"}:
        record = result
    for key in ("response", "response_txt", "message", "text"):
        is_model = record.keys() >= {"raw", "additional_kwargs"} or "current_agent_name" in record
        if key in record and (is_model or "source_nodes" in record):
            reply = record[key]
            if not (isinstance(reply, dict) and "role" in reply):
                reply = _message(ASSISTANT, reply)
            return _envelope(record, [reply], key, shown=("structured_response",))
    for key in _LLAMA_INDEX_REQUESTS:
        if not is_empty(asked := record.get(key)):
            text = asked.get("query_str", asked) if isinstance(asked, dict) else asked
            messages = [*records(record.get("chat_history")), _message(USER, text)]
            shown = () if key != "user_msg" else tuple(record)
            return _envelope(record, messages, key, "chat_history", shown=shown)
    return record


def _pydantic_ai(record: Record) -> Record:
    key = "output" if "output" in record else "data"
    if isinstance(record.get("_state"), dict) and key in record:
        return _envelope(record, [_message(ASSISTANT, record[key])], key)
    own = {"user_prompt", "message_history", "deps", "infer_name", "compact", "model", "model_settings"}
    own |= {"output_type", "usage", "usage_limits", "toolsets", "conversation_id"}
    filled = {key for key, value in record.items() if value is not None}
    if "user_prompt" in filled and filled <= own:
        messages = [*records(record.get("message_history")), _message(USER, record["user_prompt"])]
        return _envelope(record, messages, "user_prompt", "message_history", shown=("deps",))
    return record


def _langchain(record: Record) -> Record:
    """Convert a message as LangChain serialises it, which is how OpenInference records it."""
    if "lc" in record and isinstance(record.get("kwargs"), dict) and "content" in record["kwargs"]:
        return cast(Record, record["kwargs"])
    is_wrapped = record.keys() == {"type", "data"} and isinstance(record["data"], dict)
    if is_wrapped and word(record, "type") in ROLES:
        return {**record["data"], "type": record["type"]}
    return record


def _with_history(record: Record) -> Record:
    """Convert a question with the chat so far beside it. A `history` of another shape may be a patient's."""
    key = next((key for key in HISTORY_KEYS if isinstance(record.get(key), list) and record[key]), None)
    asked = key and next((key for key in QUESTION_KEYS if word(record, key)), None)
    if not (key and asked):
        return record
    may_be_pairs = key != "history" or asked == "message"
    history = [_earlier(each, may_be_pairs) for each in record[key]]
    if not all(history):
        return record
    messages = [each for turn in history for each in turn] + [_message(USER, record[asked])]
    return _envelope(record, messages, key, asked, shown=tuple(record))


def _earlier(entry: Any, may_be_pair: bool) -> list[Any]:
    if isinstance(entry, dict):
        if word(entry, "role") or word(entry, "type") in ROLES or "parts" in entry:
            return [entry]
        names = next((names for names in _PAIRS if entry.keys() == set(names)), None)
        entry, may_be_pair = names and [entry[name] for name in names], True
    if not (isinstance(entry, list | tuple) and len(entry) == 2):
        return []
    if isinstance(entry[0], str) and entry[0] in ROLES:
        return [_message(*entry)]
    return [_message(USER, entry[0]), _message(ASSISTANT, entry[1])] if may_be_pair else []


# In the order in which they apply, each with the keys of which a record in its format has at least one.
_CONVERTERS: dict[Callable[[Record], Record], set[str]] = {
    _langchain: {"lc", "data"},
    _gemini: {"candidates", "content", "new_message", "contents"},
    _bedrock: {"modelId", "ResponseMetadata", "stopReason"},
    _llama_index: {"result", "raw", "current_agent_name", "source_nodes", *_LLAMA_INDEX_REQUESTS},
    _pydantic_ai: {"_state", "user_prompt"},
    _with_history: {*HISTORY_KEYS},
    _openai: {"finish_reason", "choices", "model", "object", "anthropic_version"},
    message: {"kind", "role", "type"},
}
