"""The rubric in a judge's prompt: the question and the guidance that its experts are given."""

import re
from dataclasses import replace

from alignment.domain.question import Question
from alignment.judges.builtin_as_prompt import restated
from alignment.judges.builtins import BUILTINS, PASSAGE_RELEVANCE
from alignment.judges.definition import (
    GUIDANCE,
    LEARNED_HEADING,
    VARIABLE,
    Definition,
    as_plain_text,
    guidance_block,
)

_BUILTIN_QUESTIONS = {each.question for each in (*BUILTINS.values(), PASSAGE_RELEVANCE)}
# A built-in's guidelines, as `guidance_of` lists them and as MLflow's judge of conversations does.
_LISTED = re.compile(r"\nThe guidelines:(?:\n- .*)+")
_TAGGED = re.compile(r"\n\n<guidelines>\n<guideline>(.*)</guideline>\n</guidelines>", re.DOTALL)


def rubric_gaps(definition: Definition, question: Question) -> tuple[str, ...]:
    """Name what the judge is not told as its experts are: "question", "guidance", both or neither."""
    if not question.version:  # Nobody wrote it: it follows from the judge.
        return ()
    definition = restated(definition)
    own = definition.instructions.partition(LEARNED_HEADING)[0]
    told = {
        "question": _with_question(own, definition, question.text),
        "guidance": _with_guidance(own, definition, question.guidance),
    }
    return tuple(part for part, text in told.items() if text != own)


def with_rubric(definition: Definition, question: Question) -> Definition:
    """Return the judge with the experts' question and guidance in place of its own. All else stays."""
    if not rubric_gaps(definition, question):
        return definition
    base = restated(definition)
    own, heading, learned = base.instructions.partition(LEARNED_HEADING)
    own = _with_guidance(_with_question(own, base, question.text), base, question.guidance)
    return replace(base, instructions=own + heading + learned, description=question.text.strip())


def _with_question(own: str, definition: Definition, question: str) -> str:
    """A judge's description is the question that it was last given."""
    new, old = (as_plain_text(text.strip()) for text in (question, definition.description or ""))
    block = GUIDANCE.search(own)
    before, after = (own[: block.start()], own[block.start() :]) if block else (own, "")
    if old and (found := _as_lines(old, before)):
        return before[: found.start()] + new + before[found.end() :] + after
    if (new == old and old in _BUILTIN_QUESTIONS) or new in VARIABLE.sub("", GUIDANCE.sub("", own)):
        return own
    return f"{before.rstrip()}\n\n{new}{after}"


def _with_guidance(own: str, definition: Definition, guidance: str) -> str:
    if GUIDANCE.search(own):
        return GUIDANCE.sub(lambda _: guidance_block(guidance), own)
    text, is_builtins = as_plain_text(guidance.strip()), definition.description in _BUILTIN_QUESTIONS
    if is_builtins and (tagged := _TAGGED.search(own)):
        listed = "\n- ".join(["The guidelines:", *tagged[1].split("</guideline>\n<guideline>")])
        return own if listed == text else own.replace(tagged[0], guidance_block(guidance))
    if is_builtins and (found := _LISTED.search(own)) and not text.startswith(found[0].strip()):
        return own.replace(found[0], "") + guidance_block(guidance)
    return own if _as_lines(text, own) else own + guidance_block(guidance)


def _as_lines(text: str, within: str) -> re.Match[str] | None:
    return re.search(f"^{re.escape(text)}$", within, re.MULTILINE)
