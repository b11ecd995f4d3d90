"""Reading what OpenTelemetry and OpenInference record outside a span's inputs and outputs.

MLflow's store translates their main attributes. It leaves out events, and lists that are written as one
attribute for each item.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from alignment.domain.case import Step
from alignment.domain.reader.values import parsed, records

_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def outermost(steps: Sequence[Step], is_wanted: Callable[[Step], bool]) -> list[Step]:
    """Return the wanted steps that are not inside another wanted one."""
    found: list[Step] = []
    open_depth = None
    for step in steps:
        if open_depth is None or step.depth <= open_depth:
            open_depth = step.depth if is_wanted(step) else None
            found += [step] * (open_depth is not None)
    return found


def completed(step: Step) -> Step:
    """Return the step with the kind, inputs and outputs that its attributes and events give it."""
    details = step.details
    if not details or step.kind == "TOOL":
        return step
    if details.get("gen_ai.operation.name") == "retrieval":
        step = replace(step, kind="RETRIEVER")
    inputs, outputs = step.inputs, step.outputs
    # Of OpenLLMetry's messages MLflow takes the first alone, which is often the system prompt.
    is_cut = "gen_ai.prompt.1.content" in details and inputs == details.get("gen_ai.prompt.0.content")
    if inputs is None or is_cut:
        inputs = next(filter(None, _messages(details, "input", "prompt")), None)
    if outputs is None:
        outputs = next(filter(None, _messages(details, "output", "completion")), None)
    return replace(step, inputs=inputs, outputs=outputs)


def recorded_documents(step: Step) -> Any:
    """Return a retriever's documents, where they are in its attributes."""
    flattened = [each.get("document") for each in _unflattened(step.details, "retrieval.documents")]
    documents = [{**each, "metadata": parsed(each.get("metadata"))} for each in records(flattened)]
    return documents or step.details.get("gen_ai.retrieval.documents")


def _messages(details: Mapping[str, Any], side: str, older_name: str) -> Iterator[Any]:
    """Yield each place where one side's messages may be, the current convention first."""
    events = [pair for event in records(details.get("events")) for pair in event.items()]
    for attributes in (details, *(attributes for _, attributes in events)):
        yield parsed(attributes.get(f"gen_ai.{side}.messages") or attributes.get(f"gen_ai.{older_name}"))
    yield [_openinference(each.get("message")) for each in _unflattened(details, f"llm.{side}_messages")]
    role = "user" if side == "input" else "assistant"
    yield [{"role": role, **each} for each in _unflattened(details, f"gen_ai.{older_name}")]
    if side == "input":
        yield [_of_event(body, _EVENT_ROLES[name]) for name, body in events if name in _EVENT_ROLES]
    else:
        yield [_of_event(body, role) for name, body in events if name == "gen_ai.choice"]
    yield details.get(f"{side}.value")


def _of_event(attributes: Mapping[str, Any], role: str) -> Any:
    body = parsed(attributes.get("gen_ai.event.content", attributes))
    body = parsed(body.get("message", body)) if isinstance(body, dict) else body
    if not isinstance(body, dict):
        return {"role": role, "content": body}
    fields = {key: parsed(body[key]) for key in ("content", "tool_calls") if key in body}
    return {"role": role, "content": None, **fields}


def _openinference(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    rest = {key: value for key, value in message.items() if key not in ("contents", "tool_calls")}
    parts = [each.get("message_content") for each in records(message.get("contents"))]
    calls = [each.get("tool_call") for each in records(message.get("tool_calls"))]
    return {"role": "user", "content": parts, "tool_calls": calls, **rest}


def _unflattened(details: Mapping[str, Any], prefix: str) -> list[Mapping[Any, Any]]:
    """Return the list that is written as `prefix.0.a.b`, `prefix.1.a.b` and so on."""
    tree: dict[str, Any] = {}
    for key, value in details.items():
        if key.startswith(f"{prefix}."):
            *path, last = key.removeprefix(f"{prefix}.").split(".")[:12]
            branch = tree
            for name in path:
                if not isinstance(branch.get(name), dict):
                    branch[name] = {}
                branch = branch[name]
            branch[last] = value
    return records(_with_lists(tree))


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(isinstance(key, str) and key.isdecimal() for key in tree):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}
