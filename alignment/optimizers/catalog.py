"""The optimizers on offer: choosing one that suits a judge, and running it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version

from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judges.answer import Answer
from alignment.judges.builtin_as_prompt import restated
from alignment.judges.definition import Definition
from alignment.judges.model_requests import EMBEDDING_PROVIDERS, takes_requests
from alignment.judges.models import OWN_ADDRESS, address_of, require_key, with_model
from alignment.optimizers.interface import Asked, AskModel, Lesson, TeachExample
from alignment.optimizers.learned_text import without_memory
from alignment.progress import Progress

OPTIMIZERS = {
    "guidelines": "Learns where the experts draw the line, and adds guidelines from their reasons.",
    "head": "Learns from the labels how to weigh the embedded model's answers.",
    "memalign": "MLflow's default. Distils guidelines from all the labels. Needs an embedding model.",
    "gepa": "From MLflow. Rewrites the prompt by trial, without the raters' reasons.",
    "simba": "From MLflow. Adds examples and advice by trial. It makes the most calls.",
}
_FROM_MLFLOW = ("memalign", "gepa", "simba")


@dataclass(frozen=True)
class Settings:
    """An optimizer and the models that it may use, as the user named them.

    Without a `reflection_model`, the judge's own model writes. Beside a judge that has an address of its
    own, a bare name means a model at that address.
    """

    optimizer: str
    reflection_model: str | None = None
    embedding_model: str | None = None


def optimizers_for(definition: Definition) -> list[str]:
    """Return the optimizers that can align this judge, the default first."""
    if definition.native and not definition.memory:
        return []
    return ["head"] if definition.is_embedded else ["guidelines", *_FROM_MLFLOW]


def choose(
    definition: Definition,
    optimizer: str | None = None,
    reflection_model: str | None = None,
    embedding_model: str | None = None,
) -> Settings:
    """Return the settings, once they are known to suit the judge. Nothing is sent to a model."""
    usable = optimizers_for(definition)
    if not usable:
        raise SamepageError(
            f"'{definition.name}' can be labelled for and scored, but no optimizer can align its kind."
        )
    optimizer = optimizer or usable[0]
    if optimizer not in usable:
        raise SamepageError(
            f"'{definition.name}' cannot be aligned with '{optimizer}'. Choose: {', '.join(usable)}."
        )
    if optimizer in _FROM_MLFLOW:
        _require_dspy(optimizer)
    settings = Settings(
        optimizer,
        (optimizer != "head" and reflection_model) or None,
        (optimizer == "memalign" and embedding_model) or None,
    )
    if optimizer != "head":
        _require_writer(definition, settings.reflection_model)
    if optimizer == "memalign":
        _require_embedder(definition, settings.embedding_model)
    return settings


def _require_dspy(optimizer: str) -> None:
    try:
        found = version("dspy")
    except PackageNotFoundError:
        found = ""
    if not found.startswith(("3.3.", "3.4.")):  # On 3.5 MemAlign learns nothing, and does not say so.
        has = f", and {found} is installed" if found else ""
        raise SamepageError(
            f"{optimizer} needs DSPy 3.3 or 3.4{has}. Install Samepage with the extra `optimizers`."
        )


def _require_writer(definition: Definition, model: str | None) -> None:
    writer = on_model(definition, model)
    if writer.is_embedded:
        raise SamepageError("The embedded model cannot write guidelines. Name another reflection model.")
    if writer.model and not takes_requests(writer):
        raise SamepageError(
            f"'{writer.model}' gives verdicts, and cannot write guidelines. Name a chat model as the "
            "reflection model (--reflection-model), such as databricks:/ENDPOINT."
        )
    if model:
        require_key(writer)


def _require_embedder(definition: Definition, model: str | None) -> None:
    if not model:
        raise SamepageError(
            "memalign sends the teach traces to an embedding model, and Samepage will not pick one for you. "
            "Name an embedding model (--embedding-model), such as openai:/text-embedding-3-small."
        )
    embedder = on_model(definition, model)
    if embedder.model.partition(":/")[0] not in EMBEDDING_PROVIDERS:
        named = ", ".join(each for each in EMBEDDING_PROVIDERS if each != OWN_ADDRESS)
        raise SamepageError(
            f"{model} cannot give embeddings. Name a model of {named}, or one at the judge's own address."
        )
    require_key(embedder)


def on_model(definition: Definition, model: str | None) -> Definition:
    """Return the judge on a model of the settings, or as it is where none was named."""
    if not model:
        return definition
    is_beside = ":/" not in model or model.startswith(f"{OWN_ADDRESS}:/")
    return with_model(replace(definition, native=None), model, address_of(definition) if is_beside else None)


def learn(
    original: Definition,
    settings: Settings,
    scale: Scale,
    examples: Sequence[TeachExample],
    ask: AskModel,
    progress: Progress,
) -> Lesson:
    """Run the optimizer of these `settings` on the examples."""
    if original.memory or original.builtin:
        start = without_memory(original) if original.memory else restated(original)
        # The mistakes to study, and the score to beat, are the real built-in's.
        to_beat = start if original.memory else original

        def ask_original(
            definition: Definition, scale: Scale | None, judge_inputs: Asked, stage: str
        ) -> list[Answer]:
            return ask(to_beat if definition == start else definition, scale, judge_inputs, stage)

        lesson = learn(start, settings, scale, examples, ask_original, progress)
        return replace(lesson, definition=original) if lesson.definition == start else lesson
    if settings.optimizer == "head":
        from alignment.optimizers.linear_head import learn_head

        return learn_head(original, scale, examples, progress)
    writer = on_model(original, settings.reflection_model)
    if settings.optimizer == "guidelines":
        from alignment.optimizers.guidelines import learn_guidelines

        return learn_guidelines(original, scale, examples, ask, writer)
    progress("Loading DSPy", 0, 0)
    if settings.optimizer == "memalign":
        from alignment.optimizers.from_mlflow.memalign import learn_memalign

        return learn_memalign(original, examples, ask, writer, on_model(original, settings.embedding_model))
    from alignment.optimizers.from_mlflow.searches import learn_by_search

    return learn_by_search(settings.optimizer, original, scale, examples, ask, writer)
