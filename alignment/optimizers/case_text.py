"""A labelled case as text for a prompt: what the judge reads of it, within a given length."""

import json
from collections.abc import Iterable, Sequence

from alignment.domain.case import Case, Part, ToolCall
from alignment.domain.reader import exchange_of, items_text, marked, plain_text, reply_text, unrepeated
from alignment.judges.answer import JudgeInput
from alignment.judges.definition import Definition, as_plain_text
from alignment.optimizers.interface import Shown, TeachExample

SHORT_CHARS = 260  # An example that `guidelines` adds.
WHOLE_CHARS = 6000  # One that MLflow's optimizers add. They would cut nothing.


def case_text(judge_input: JudgeInput, reads: frozenset[Part], chars: int) -> str:
    return "\n".join(f"{title}: {text}" for title, text in cut_parts(judge_input, reads, chars).items())


def cut_parts(judge_input: JudgeInput, reads: frozenset[Part], chars: int) -> dict[str, str]:
    """Return the parts by title, cut to `chars` in all."""
    parts = parts_of(judge_input, reads)
    sizes = fair_shares([*map(len, parts.values())], chars)
    return {title: cut(text, size) for (title, text), size in zip(parts.items(), sizes, strict=True)}


def fair_shares(sizes: Sequence[int], total: int) -> list[int]:
    """Divide `total`, so that small sizes stay whole and large ones share equally what is left."""
    shares, left = list(sizes), max(total, 0)
    for done, place in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[place] = min(sizes[place], left // (len(sizes) - done))
        left -= shares[place]
    return shares


def parts_of(judge_input: JudgeInput, reads: frozenset[Part]) -> dict[str, str]:
    """Return each part's text on one line, so that a trace cannot pass for a heading or another case."""
    case, turns = judge_input.case, judge_input.turns or (judge_input.case,)
    if Part.TRACE in reads:
        reads |= {Part.REQUEST, Part.PASSAGES, Part.TOOLS, Part.REPLY}
    parts = {
        "Conversation": Part.CONVERSATION in reads and _conversation(turns),
        "Request": Part.REQUEST in reads and plain_text(case.inputs),
        "Passages": Part.PASSAGES in reads
        and " / ".join(plain_text(passage.text) for passage in case.passages or ()),
        "Tool calls": Part.TOOLS in reads and (_calls(c for t in turns for c in t.tool_calls) or "none"),
        "Earlier tool calls": Part.EACH_TOOL in reads
        and Part.TOOLS not in reads
        and _calls(case.tool_calls[: case.tool_at or 0]),
        "The tool call to judge": Part.EACH_TOOL in reads and case.tool_call and _calls([case.tool_call]),
        "The passage to judge": Part.EACH_PASSAGE in reads and case.passage and plain_text(case.passage.text),
        "Expectations": Part.EXPECTATIONS in reads and case.expectations and plain_text(case.expectations),
        "Reply": Part.REPLY in reads and reply_text(case.outputs),
    }
    return {title: " ".join(text.split()) for title, text in parts.items() if isinstance(text, str) and text}


def chars_read(judge_input: JudgeInput, reads: frozenset[Part]) -> int:
    return sum(map(len, parts_of(judge_input, reads).values()))


def as_shown(example: TeachExample, reads: frozenset[Part], chars: int) -> Shown:
    reasons = cut(" ".join(example.rationales), chars // 2)
    lines = [case_text(example.judge_input, reads, chars), f"The right answer: {example.value}"]
    return Shown("\n".join(lines + [f"Why: {reasons}"] * bool(reasons)), example.trace_id)


def is_shown(judge_input: JudgeInput, definition: Definition) -> bool:
    """Tell whether the judge's prompt holds this case, or one that reads the same, with its answer."""
    return "\nThe right answer: " in definition.instructions and any(
        as_plain_text(f"\n{case_text(judge_input, definition.reads, chars)}\nThe right answer: ")
        in definition.instructions
        for chars in (SHORT_CHARS, WHOLE_CHARS)
    )


def cut(text: str, chars: int) -> str:
    """Shorten the text to one line. The middle goes first, since replies often turn at the end."""
    text = " ".join(text.split())
    if len(text) <= chars:
        return text
    tail = chars // 3
    return f"{text[: max(chars - tail - 3, 0)]} … {text[len(text) - tail :]}"


def _conversation(turns: Iterable[Case]) -> str:
    return " ".join(
        f"[User] {items_text(exchange.asked)} [App] {reply_text(exchange.case.outputs)}"
        for exchange in unrepeated([exchange_of(turn) for turn in turns])
    )


def _calls(calls: Iterable[ToolCall]) -> str:
    return "; ".join(
        f"{call.name}({json.dumps(marked(call.arguments), ensure_ascii=False, default=str)}) → "
        + (f"failed: {call.error}" if call.error else plain_text(call.result))
        for call in calls
    )
