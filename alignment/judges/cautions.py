"""Reasons to think twice about a judge's model."""

import re
from collections.abc import Iterable

from alignment.domain.case import Case

MLFLOW_DEFAULT_MODEL = "openai:/gpt-4.1-mini"

_FAMILIES = {
    "GPT": r"gpt|\bo[134]\b",
    "Claude": r"claude",
    "Gemini": r"gemini|gemma",
    "Llama": r"(?<!o)llama",
    "Mistral": r"mi[sx]tral|ministral|magistral",
    "Qwen": r"qwen",
    "DeepSeek": r"deepseek",
    "Grok": r"grok",
    "Phi": r"\bphi-?\d",
    "T5": r"\bt5\b",
}
# By provider. Later Claude models are mostly listed under one name, with no dated form to choose.
_ALIASES = {
    "openai": r"^(gpt|chatgpt|o\d)(?!.*-(\d{4}-\d\d-\d\d|\d{4})(-|$))",
    "anthropic": r"^claude-(3\D*|3-[57]\D*|[a-z]+-4-[015])$",
    "ollama": r"^[^:]*$",
}


def family_of(model: str) -> str | None:
    name = model.rpartition(":/")[2].casefold()
    return next((family for family, pattern in _FAMILIES.items() if re.search(pattern, name)), None)


def is_alias(model: str) -> bool:
    provider, _, name = model.partition(":/")
    return name.endswith("latest") or bool(provider in _ALIASES and re.search(_ALIASES[provider], name))


def models_in(cases: Iterable[Case]) -> set[str]:
    """Return the models that wrote these traces, as far as their steps say."""
    named = (
        step.details.get("model") or (isinstance(step.inputs, dict) and step.inputs.get("model"))
        for case in cases
        for step in case.steps
        if step.kind in ("LLM", "CHAT_MODEL")
    )
    return {name for name in named if isinstance(name, str)}


def cautions(model: str, app_models: Iterable[str], *, was_named: bool = False) -> list[str]:
    found = []
    family = family_of(model)
    if family and (related := sorted(name for name in app_models if family_of(name) == family)):
        found.append(
            f"The judge and the app ({related[0]}) are both {family} models, and a model tends to favour its "
            "own family's writing. Watch for failures that it lets pass, or try another family."
        )
    if is_alias(model):
        pinned = "an exact tag" if model.startswith("ollama:/") else "a dated snapshot"
        found.append(
            f"{model} is an alias: the model behind it can change, and the figures would then no longer "
            f"hold. Name {pinned} if there is one."
        )
    if model == MLFLOW_DEFAULT_MODEL and not was_named:
        found.append(
            "MLflow fills in this model when a judge is made with none. If you did not choose it, change it "
            "before any trace is sent."
        )
    return found
