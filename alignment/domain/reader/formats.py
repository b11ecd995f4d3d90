"""Converts a provider's or framework's request or response to `messages`, with the rest as settings.

Each converter returns the very record that it was given unless the record is plainly in its format, since an
app's own fields may have any name. MLflow has these conversions only in its web interface.
"""

from collections.abc import Mapping
from typing import Any, cast

from alignment.domain.reader.items import ASSISTANT, FOLDED, ROLES, SETTINGS, USER
from alignment.domain.reader.parts import Record, folding, message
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
_PAIRS = (("user", "assistant"), ("human", "ai"), ("user", "bot"), ("question", "answer"))


def convert(value: Any) -> Any:
    """The value in the form that `messages` reads, or the same object if it needs no converting."""
    if isinstance(value, Mapping):
        for converter in _CONVERTERS:
            value = converter(value)
    return value


def convert_reply(outputs: Any) -> Any:
    """LangGraph's state, with its workers as assistants, and with no speaker where only one agent answers.

    A worker often reports as a human, so that the next agent reads the report as a request.
    """
    listed = outputs.get("messages") if isinstance(outputs, Mapping) else None
    if not isinstance(listed, list) or len(records(listed)) != len(listed):
        return outputs
    messages = [_langchain(each) for each in listed]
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


def _envelope(record: Record, messages: Any, *used: str, kept: tuple[str, ...] = ()) -> Record:
    """`used` are the keys that went into `messages`, and `kept` those that stay in view beside them."""
    rest = {key: value for key, value in record.items() if key not in used and not is_empty(value)}
    shown = {key: rest.pop(key) for key in list(rest) if key in kept}
    return {"messages": messages or [_said(ASSISTANT, "")], **shown, FOLDED: rest}


def _said(role: str, content: Any) -> Record:
    """`content` may be a whole message already."""
    if isinstance(content, Mapping) and (content.keys() & {"parts", "blocks"}):
        return {**content, "role": content.get("role") or role}
    return {"role": role, "content": content}


def _openai(record: Record) -> Record:
    """And every API that follows it, with Anthropic's requests and Ollama's own replies."""
    is_choice = "finish_reason" in record and any(
        isinstance(record.get(k), Mapping) for k in ("message", "delta")
    )
    choices = records(record.get("choices"))
    if choices and all(word(each, "text") and "finish_reason" in each for each in choices):
        return _envelope(record, [_said(ASSISTANT, each["text"]) for each in choices], "choices")
    if (
        "model" in record
        and "done" in record
        and (key := "message" if "message" in record else "response") in record
    ):
        said = record[key]
        return _envelope(record, [said if isinstance(said, Mapping) else _said(ASSISTANT, said)], key)
    is_completion = any("finish_reason" in each for each in choices) and "model" in record
    if is_choice or is_completion or word(record, "object").startswith(("response", "chat.completion")):
        return folding(record, record.keys() - _OF_A_RESPONSE)
    if record.keys() & {"model", "anthropic_version"} and record.keys() & {"messages", "input"}:
        options = {key for key in _OPTION_RECORDS if isinstance(record.get(key), Mapping)}
        return folding(record, _REQUEST_OPTIONS | options)
    return record


def _gemini(record: Record) -> Record:
    candidates = records(record.get("candidates"))
    contents = [each["content"] for each in candidates if isinstance(each.get("content"), Mapping)]
    is_response = "candidates" in record and record.keys() & {"usage_metadata", "usageMetadata"}
    if is_response or any("parts" in each for each in contents):
        messages = [_said(ASSISTANT, {**each, "parts": each.get("parts") or []}) for each in contents]
        about = [
            {key: v for key, v in each.items() if key != "content" and v is not None} for each in candidates
        ]
        return _envelope(
            {**record, "candidates": about}, messages, kept=("prompt_feedback", "promptFeedback")
        )
    for key in ("content", "new_message"):  # The Agent Development Kit's event, and its request.
        if isinstance(inner := record.get(key), Mapping) and inner.keys() >= {"role", "parts"}:
            return _envelope(record, [inner], key)
    if "contents" not in record:
        return record
    given = record["contents"] if isinstance(record["contents"], list) else [record["contents"]]
    has_messages = any("parts" in each for each in records(given))
    if not (has_messages or record.keys() & {"model", "config", "generation_config"}):
        return record
    config = record["config"] if isinstance(record.get("config"), Mapping) else record
    rules = config.get("system_instruction") or config.get("systemInstruction")
    system = [{**_said("system", rules), "role": "system"}] if rules else []
    asked = [_said(USER, each) for each in given] if has_messages else [_said(USER, given)]
    return _envelope(record, system + asked, "contents", kept=tuple(record.keys() - _GEMINI_OPTIONS))


def _bedrock(record: Record) -> Record:
    is_request = "modelId" in record
    if not (is_request or "ResponseMetadata" in record or record.keys() >= {"stopReason", "output"}):
        return record
    role = USER if is_request else ASSISTANT
    if isinstance(body := parsed(record.get("body")), Mapping):  # InvokeModel, in the model's own format.
        results = records(body.get("results")) or records(body.get("outputs")) or [body]
        keys = ("prompt", "inputText", "generation", "completion", "outputText", "text")
        if text := next((word(results[0], key) for key in keys if word(results[0], key)), None):
            return _envelope({**record, "body": body}, [_said(role, text)])
        is_chat = body.keys() & {"messages", "choices", "role", "output"}
        return _envelope(record, [body], "body") if is_chat else record
    if is_request and records(record.get("messages")):
        system = [_said("system", record["system"])] if record.get("system") else []
        return _envelope(record, system + record["messages"], "messages", "system")
    if isinstance(output := record.get("output"), Mapping):
        return _envelope(record, [output.get("message") or _said(role, output)], "output")
    return record


def _llama_index(record: Record) -> Record:
    result = record.get("result") if len(record) == 1 else None
    if isinstance(result, Mapping) and result.keys() >= {"response", "current_agent_name"}:
        record = result
    for key in ("response", "response_txt", "message", "text"):
        is_model = record.keys() >= {"raw", "additional_kwargs"} or "current_agent_name" in record
        if key in record and (is_model or "source_nodes" in record):
            said = record[key]
            is_message = isinstance(said, Mapping) and "role" in said
            return _envelope(
                record, [said if is_message else _said(ASSISTANT, said)], key, kept=("structured_response",)
            )
    for key in ("str_or_query_bundle", "query_bundle", "user_msg"):
        if not is_empty(asked := record.get(key)):
            text = asked.get("query_str", asked) if isinstance(asked, Mapping) else asked
            messages = [*records(record.get("chat_history")), _said(USER, text)]
            kept = () if key != "user_msg" else tuple(record)
            return _envelope(record, messages, key, "chat_history", kept=kept)
    return record


def _pydantic_ai(record: Record) -> Record:
    if (
        isinstance(record.get("_state"), Mapping)
        and (key := "output" if "output" in record else "data") in record
    ):
        return _envelope(record, [_said(ASSISTANT, record[key])], key)
    own = {"user_prompt", "message_history", "deps", "infer_name", "compact", "model", "model_settings"}
    own |= {"output_type", "usage", "usage_limits", "toolsets", "conversation_id"}
    filled = {key for key, value in record.items() if value is not None}
    if "user_prompt" in filled and filled <= own:
        messages = [*records(record.get("message_history")), _said(USER, record["user_prompt"])]
        return _envelope(record, messages, "user_prompt", "message_history", kept=("deps",))
    return record


def _langchain(record: Record) -> Record:
    """A message as LangChain serialises it, which is how OpenInference records it."""
    if "lc" in record and isinstance(record.get("kwargs"), Mapping) and "content" in record["kwargs"]:
        return cast(Record, record["kwargs"])
    is_wrapped = record.keys() == {"type", "data"} and word(record, "type") in ROLES
    return (
        {**record["data"], "type": record["type"]}
        if is_wrapped and isinstance(record["data"], Mapping)
        else record
    )


def _with_history(record: Record) -> Record:
    """A question with the chat so far beside it. A `history` of any other shape may be a patient's."""
    key = next((key for key in HISTORY_KEYS if isinstance(record.get(key), list) and record[key]), None)
    asked = key and next((key for key in QUESTION_KEYS if word(record, key)), None)
    if not (key and asked):
        return record
    may_be_pairs = key != "history" or asked == "message"
    history = [_earlier(each, may_be_pairs) for each in record[key]]
    if not all(history):
        return record
    messages = [each for turn in history for each in turn] + [_said(USER, record[asked])]
    return _envelope(record, messages, key, asked, kept=tuple(record))


def _earlier(entry: Any, may_be_pair: bool) -> list[Any]:
    if isinstance(entry, Mapping):
        if word(entry, "role") or word(entry, "type") in ROLES or "parts" in entry:
            return [entry]
        names = next((names for names in _PAIRS if entry.keys() == set(names)), None)
        entry, may_be_pair = names and [entry[name] for name in names], True
    if not (isinstance(entry, list | tuple) and len(entry) == 2):
        return []
    if isinstance(entry[0], str) and entry[0] in ROLES:
        return [_said(*entry)]
    return [_said(USER, entry[0]), _said(ASSISTANT, entry[1])] if may_be_pair else []


_CONVERTERS = (_langchain, _gemini, _bedrock, _llama_index, _pydantic_ai, _with_history, _openai, message)
