"""Verdicts from the embedded model, with or without a fitted head."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from alignment.domain.case import Case, Part
from alignment.domain.scale import Kind, Scale, Value
from alignment.errors import SamepageError
from alignment.judges.answer import Answer
from alignment.judges.definition import EACH_PASSAGE_LINE, EACH_TOOL_LINE, PASSAGES_LINE, VARIABLE, Definition
from alignment.judges.embedded.head import Head, head_of
from alignment.judges.embedded.model import Floats, load_model
from alignment.judges.embedded.prompt import EmbeddedPrompt, Template
from alignment.progress import Progress

STAGE = "Judging traces"


@dataclass(frozen=True, eq=False)
class ModelOutput:
    """The model's output on one prompt.

    `features` is its own probability for each value of the scale, then its state.
    """

    features: Floats
    prompt: EmbeddedPrompt


def check_judge(definition: Definition, scale: Scale) -> None:
    """Raise for a kind of judge that the embedded model cannot be. Nothing is loaded."""
    if scale.kind is Kind.NUMBER:
        raise SamepageError(
            "The embedded model chooses among listed answers and cannot give a number. "
            "Use pass/fail, categories or grades, or another model."
        )
    if definition.builtin or definition.native:
        raise SamepageError(
            "The embedded model runs only judges made from instructions, not MLflow's built-in or "
            "memory judges. Choose another model."
        )
    rest = definition.instructions
    for line in (PASSAGES_LINE, EACH_PASSAGE_LINE, EACH_TOOL_LINE):
        rest = rest.replace(line, "")
    if definition.reads & {Part.TRACE, Part.TOOLS} or {"trace", "conversation"} & {*VARIABLE.findall(rest)}:
        raise SamepageError(
            "The embedded model cannot read a whole trace, a conversation or tool calls. "
            "Have the judge read the request, reply, passages or expectations, or use another model."
        )


def answer_cases(
    definition: Definition, scale: Scale, cases: Sequence[Case], progress: Progress
) -> Iterator[tuple[int, Answer]]:
    """Yield each case's index and answer, as soon as it is known."""
    head = head_of(definition, scale)
    for index, output in read_cases(definition, scale, cases, progress):
        yield index, Answer(error=output) if isinstance(output, str) else _answer(output, scale, head)


def read_cases(
    definition: Definition, scale: Scale, cases: Sequence[Case], progress: Progress
) -> Iterator[tuple[int, ModelOutput | str]]:
    """Yield each case's index with the model's output, or with the reason why it cannot be read."""
    check_judge(definition, scale)
    if not cases:
        return
    model = load_model(definition.model, progress)
    template = Template(definition.instructions, scale, model.tokenizer)
    words = [model.word_weights(tokens) for tokens in template.answer_tokens]
    for index, case in enumerate(cases):
        try:
            prompt = template.fill(case)
        except SamepageError as error:
            yield index, str(error)
        else:
            state = model.state(prompt.tokens)
            own = softmax([np.logaddexp.reduce(rows @ state[0]) for rows in words])
            yield index, ModelOutput(np.concatenate([own, *state]), prompt)
        progress(STAGE, index + 1, len(cases))


def probabilities_of(features: Floats, scale: Scale, head: Head | None) -> Floats:
    """Return the probability of each value, for one case's features or for a row of them for each case."""
    return head.probabilities(features, scale) if head else features[..., : len(scale.values)]


def verdict_of(probabilities: Floats, scale: Scale) -> Value:
    """Return the likeliest value; for grades, the median."""
    if scale.kind is Kind.GRADES:
        return scale.values[int(np.searchsorted(probabilities.cumsum(), 0.5))]
    return scale.values[int(probabilities.argmax())]


def _answer(output: ModelOutput, scale: Scale, head: Head | None) -> Answer:
    probabilities = probabilities_of(output.features, scale, head)
    likeliest = np.argsort(-probabilities, kind="stable")[:5]
    shares = ", ".join(f"{scale.caption(scale.values[at])} {probabilities[at]:.0%}" for at in likeliest)
    source = f"a head fitted to {head.labels} labels" if head else "the embedded model"
    rationale = f"Likelihoods from {source}: {shares}."
    if scale.kind is Kind.GRADES:
        rationale += " The verdict is the median grade."
    if output.prompt.cut:
        rationale += f" Too long to read in full: the {' and the '.join(output.prompt.cut)}."
    return Answer(
        verdict_of(probabilities, scale),
        f"{rationale} This model gives no reasons.",
        probabilities=tuple(probabilities.tolist()),
        input_tokens=len(output.prompt.tokens),
    )
