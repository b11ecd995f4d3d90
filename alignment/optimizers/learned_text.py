"""The learned part of a judge's instructions: guidelines, then examples.

It is the same text for every trace and comes before the trace in the request, so providers can cache it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from alignment.judges.builtin_as_prompt import restated
from alignment.judges.convert import definition_of
from alignment.judges.definition import LEARNED_HEADING, Definition, as_plain_text
from alignment.optimizers.interface import Guideline, Shown

REWRITTEN = "The instructions above were rewritten from labelled cases."  # All that GEPA leaves here.

_EXAMPLE = "\nExample\n"
_LINE = re.compile(r"^[ \t]*(?:- )?(\S.*)$", re.MULTILINE)


def with_learned(base: Definition, guidelines: Sequence[Guideline], examples: Sequence[Shown]) -> Definition:
    """Return `base` with these in place of what it had learned. With neither, it is the owner's text."""
    rules = [f"- {text}\n" for guideline in guidelines if (text := " ".join(guideline.text.split()))]
    shown = [f"{_EXAMPLE}{example.text.strip()}\n" for example in examples if example.text.strip()]
    learned = as_plain_text("".join(rules + shown))
    own = base.instructions.partition(LEARNED_HEADING)[0]
    return replace(base, instructions=own + LEARNED_HEADING + learned if learned else own)


def guidelines_in(definition: Definition) -> tuple[Guideline, ...]:
    """Return each line before the examples, also one that an owner typed without its dash.

    Only the alignment that made the judge knows which labels they came from.
    """
    rules = definition.instructions.partition(LEARNED_HEADING)[2].partition(_EXAMPLE)[0]
    return tuple(Guideline(text) for text in _LINE.findall(rules) if text != REWRITTEN)


def with_sources(guidelines: Sequence[Guideline], earlier: Iterable[Guideline]) -> tuple[Guideline, ...]:
    """Return the guidelines, also linked to the labels of the `earlier` ones that they keep or replace."""
    sources: dict[str, list[str]] = defaultdict(list)
    for guideline in earlier:
        sources[as_stored(guideline.text)] += guideline.trace_ids

    def linked(guideline: Guideline) -> Guideline:
        inherited = (sources[as_stored(text)] for text in (guideline.text, *guideline.replaces))
        return replace(guideline, trace_ids=tuple(dict.fromkeys(chain(guideline.trace_ids, *inherited))))

    return tuple(map(linked, guidelines))


def as_stored(text: str) -> str:
    return as_plain_text(" ".join(text.split()))


def examples_in(definition: Definition) -> tuple[str, ...]:
    _, *examples = definition.instructions.partition(LEARNED_HEADING)[2].split(_EXAMPLE)
    return tuple(text.strip() for text in examples)


def without_memory(definition: Definition) -> Definition:
    """Turn a judge from MLflow's MemAlign into a plain one with its guidelines, and no teach labels."""
    from mlflow.genai.scorers import Scorer

    base = definition_of(Scorer.model_validate(definition.memory["base_judge"]))
    assert base
    guidelines = [Guideline(found["guideline_text"]) for found in definition.memory["semantic_memory"]]
    return with_learned(restated(base), guidelines, ())


def room_for_learning(case_chars: float) -> int:
    """Return the most characters of rules and examples that `guidelines` adds.

    Each verdict pays for them, so short cases get few. MemAlign adds five cases and all its guidelines.
    """
    return int(min(case_chars + 700, 2000))
