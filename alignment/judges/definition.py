"""A judge as plain data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_args

from alignment.domain.case import Part, step_part
from alignment.domain.digest import digest
from alignment.judges.builtins import builtin_of

EMBEDDED_MODEL = "local:/google/flan-t5-base"

# MLflow has no template variable for passages or tool calls. In plain MLflow these lines make the judge fetch
# them with its trace tools; Samepage swaps the lines and hands them over in the request, in one call.
PASSAGES_LINE = "Retrieved passages: the outputs of the RETRIEVER spans in {{ trace }}"
TOOLS_LINE = "Tool calls: the TOOL spans in {{ trace }}, where the model's spans list the tools offered"
EXPECTED_CALLS_LINE = "Expected tool calls, if any: `expected_tool_calls` in the info of {{ trace }}"
# Plain MLflow cannot ask about one step. Samepage swaps these lines too, and asks once for each step.
EACH_TOOL_LINE = "The tool call to judge: each TOOL span of {{ trace }}, one at a time"
EACH_PASSAGE_LINE = "The passage to judge: each output of a RETRIEVER span in {{ trace }}, one at a time"
# A conversation leaves tool calls out, and MLflow allows only this variable beside it.
TURN_TOOLS_LINE = "Tool calls, in one list for each turn: under `tool_calls` in {{ expectations }}"

# What an optimizer adds to the instructions follows this line, so that the next one can replace it.
LEARNED_HEADING = "\n\n## Learned from labelled cases\n"

# The experts' guidance is marked, so that an edit of it can be found and made in the judge's prompt too.
GUIDANCE = re.compile(r"\n\n<guidance>\n(.*?)\n</guidance>", re.DOTALL)

VARIABLE = re.compile(r"\{\{\s*(inputs|outputs|expectations|trace|conversation)\s*\}\}")
_PARTS = {
    "inputs": Part.REQUEST,
    "outputs": Part.REPLY,
    "expectations": Part.EXPECTATIONS,
    "trace": Part.TRACE,
    "conversation": Part.CONVERSATION,
}
_LINES = {
    Part.CONVERSATION: "Conversation: {{ conversation }}",
    Part.TRACE: "Every step: {{ trace }}",
    Part.REQUEST: "Request: {{ inputs }}",
    Part.PASSAGES: PASSAGES_LINE,
    Part.TOOLS: TOOLS_LINE,
    Part.EACH_TOOL: EACH_TOOL_LINE,
    Part.EACH_PASSAGE: EACH_PASSAGE_LINE,
    Part.EXPECTATIONS: "Expectations: {{ expectations }}",
    Part.REFERENCE: "The reference answer is `expected_response` there, or else `expected_facts`.",
    Part.RULES: "The guidelines are under `guidelines` there.",
    Part.REPLY: "Reply: {{ outputs }}",
}
_PART_OF_LINE = {
    **{_LINES[part]: part for part in (Part.PASSAGES, Part.TOOLS, Part.REFERENCE, Part.RULES)},
    EACH_TOOL_LINE: Part.EACH_TOOL,
    EACH_PASSAGE_LINE: Part.EACH_PASSAGE,
    EXPECTED_CALLS_LINE: Part.EXPECTATIONS,
    TURN_TOOLS_LINE: Part.TOOLS,
}


@dataclass(frozen=True)
class Definition:
    """Everything that decides a verdict. `value_type` is `bool`, `int`, `float`, `str` or a `Literal`.

    `builtin` is the name of MLflow's class, and `options` are further arguments of it or of `make_judge`.
    `native` is MLflow's own serialised form of any other judge, such as MemAlign's; it runs as it is.
    `model` is empty for a built-in that names none. `aggregations` are the metrics that
    `mlflow.genai.evaluate` reports, or None for MLflow's default. They decide no verdict.
    """

    name: str
    instructions: str
    model: str
    value_type: Any = str
    inference_params: Mapping[str, Any] = field(default_factory=dict)
    description: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    native: Mapping[str, Any] | None = None
    builtin: str | None = None
    aggregations: tuple[str, ...] | None = field(default=None, compare=False)

    @cached_property
    def digest(self) -> str:
        value_type = get_args(self.value_type) or self.value_type.__name__
        native = self.native and {
            key: value for key, value in self.native.items() if key.endswith("_data") and value
        }
        kind: object = self.builtin or native
        if self.builtin and (step := step_part(self.reads)):
            kind = (kind, step)
        return digest(
            self.name, self.instructions, self.model, value_type, self.inference_params, self.options, kind
        )

    @cached_property
    def reads(self) -> frozenset[Part]:
        if self.builtin:
            return builtin_of(self.builtin, self.description).reads
        parts, rest = set(), self.instructions.partition(LEARNED_HEADING)[0]
        for line, part in _PART_OF_LINE.items():
            if line in rest:
                parts.add(part)
                rest = rest.replace(line, "")
        parts |= {_PARTS[name] for name in VARIABLE.findall(rest)}
        return frozenset(parts or {Part.REQUEST, Part.REPLY, Part.TRACE})

    @property
    def memory(self) -> Mapping[str, Any]:
        """What a judge from MLflow's MemAlign stores. It is empty for any other."""
        return (self.native or {}).get("memory_augmented_judge_data") or {}

    @property
    def remembered(self) -> list[str]:
        """The ids of the traces whose labels a judge from MLflow's MemAlign looks up as it runs."""
        return list(self.memory.get("episodic_trace_ids") or [])

    @property
    def has_learned(self) -> bool:
        return LEARNED_HEADING in self.instructions or "head" in self.inference_params

    @property
    def is_embedded(self) -> bool:
        return self.model.startswith("local:/")


def as_plain_text(text: str) -> str:
    """Break up double braces, which MLflow would take for a template variable."""
    return re.sub(r"\{(?=\{)", "{ ", text)


def guidance_block(guidance: str) -> str:
    """Return the experts' guidance as it stands in a prompt. Nothing in it acts as one of our marks."""
    text = as_plain_text(guidance.strip())
    for mark in (LEARNED_HEADING.strip(), "</guidance>", *_PART_OF_LINE):
        text = text.replace(mark, f"{mark[:2]} {mark[2:]}")
    return f"\n\n<guidance>\n{text}\n</guidance>" if text else ""


def instructions_for(question: str, reads: frozenset[Part], guidance: str = "") -> str:
    """Return the instructions for a question: a line for each part, the question, then the guidance."""
    worded = dict(_LINES)
    if Part.TOOLS in reads:
        is_whole = Part.CONVERSATION in reads
        worded |= {Part.TOOLS: TURN_TOOLS_LINE} if is_whole else {Part.EXPECTATIONS: EXPECTED_CALLS_LINE}
    lines = [line for part, line in worded.items() if part in reads]
    return "\n".join([*lines, "", as_plain_text(question.strip())]) + guidance_block(guidance)
