"""Python that runs an exported judge with MLflow alone."""

import textwrap
from typing import Literal, get_args, get_origin

from alignment.domain.case import Part, step_part
from alignment.judges.convert import own_aggregations
from alignment.judges.definition import Definition
from alignment.judges.models import address_of

_EXPECTED = """\
expectations = {{e.name: e.value for e in {first}.search_assessments(type="expectation")}}"""
_TRACE = """\
trace = mlflow.get_trace(TRACE_ID)"""
_SESSION = """\
session = mlflow.search_traces(
    locations=[EXPERIMENT_ID],
    filter_string=f"metadata.`mlflow.trace.session` = '{SESSION_ID}'",
    order_by=["timestamp_ms"],
    return_type="list",
)"""
_TURN_TOOLS = """\
expectations["tool_calls"] = [
    [{"name": s.name, "arguments": s.inputs, "result": s.outputs} for s in turn.search_spans("TOOL")]
    for turn in session
]"""
_OF_STEPS = """\
# Plain MLflow would ask once about the whole trace. This scorer gives feedback on each step.
# Register the file first, with `samepage judges import`.
import mlflow

import alignment

judge = alignment.scorer(alignment.connect(), {name!r})
feedback = judge(trace=mlflow.get_trace(TRACE_ID))
"""
_NO_LABELS = """\
# The judge's tools could otherwise look up people's labels.
trace.info.assessments = trace.search_assessments(type="expectation")"""


def snippet_for(definition: Definition, file_name: str, caution: str | None = None) -> str:
    """Write the code, under any `caution`. It leaves TRACE_ID, or SESSION_ID and EXPERIMENT_ID, to be set."""
    if definition.is_embedded:
        return "# The embedded model runs only in Samepage. Use `samepage judges import` on the file.\n"
    if step_part(definition.reads) and not definition.builtin:
        return _OF_STEPS.format(name=definition.name)
    maker, typed = definition.builtin or "make_judge", ""
    imports = ["import mlflow", "import yaml"]
    imports.append(f"from mlflow.genai.{'scorers' if definition.builtin else 'judges'} import {maker}")
    if not definition.builtin:
        kind = definition.value_type
        is_listed = get_origin(kind) is Literal
        written = f"Literal{list(get_args(kind))!r}" if is_listed else type_name(kind)
        typed = f", feedback_value_type={written}"
        imports = ["from typing import Literal", ""] * is_listed + imports
    address = address_of(definition)
    load = [f"# Install litellm, and set LLAMAFILE_API_BASE to {address!r}."] * bool(address) + [
        f'with open({file_name!r}, encoding="utf-8") as file:',
        f'    judge = {maker}(**yaml.safe_load(file)["judge"]{typed})',
    ]
    if (aggregations := own_aggregations(definition)) is not None:
        load.append(f"judge.aggregations = {aggregations!r}")
    heading = textwrap.wrap(caution or "", 100, initial_indent="# ", subsequent_indent="# ")
    return "\n".join([*heading, *imports, "", *load, "", *_call(definition), ""])


def type_name(kind: object) -> str:
    return kind.__name__ if isinstance(kind, type) else str(kind)


def _call(definition: Definition) -> list[str]:
    reads = definition.reads
    if Part.CONVERSATION in reads:
        lines, first, given = [_SESSION], "session[0]", "session=session"
    else:
        lines, first, given = [_TRACE], "trace", "trace=trace"
    if Part.EXPECTATIONS in reads:
        lines.append(_EXPECTED.format(first=first))
    if reads >= {Part.CONVERSATION, Part.TOOLS} and not definition.builtin:
        lines += [_TURN_TOOLS] if Part.EXPECTATIONS in reads else ["expectations = {}", _TURN_TOOLS]
    if len(lines) > 1:
        given += ", expectations=expectations"
    if Part.CONVERSATION not in reads:
        lines.append(_NO_LABELS)
    return [*lines, f"feedback = judge({given})"]
